"""Reads what was spent out of the logs. Only what was written in the period is read."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from clew.engine.cost.spending import EVENTS, Billed, Owner, billed
from clew.store.catalogue import latest_first
from clew.store.log import events_since
from clew.store.subagents import logs_of_subagents, own_card


def logs_used_since(project: Path, moment: float) -> list[Path]:
    """Of every project. The oldest first, so that copied history tends to count for its original."""
    return list(latest_first(project, everywhere=True, since=moment))[::-1]


def requests_of(log: Path, since: float) -> Iterator[Billed]:
    """A session's own, and then each subagent's."""
    yield from _in(log, since)
    for each in logs_of_subagents(log):
        if _modified(each) >= since:
            card = own_card(each)
            skill: list[Owner] = [("skill", card.skill)] if card and card.skill else []
            yield from _in(each, since, ("subagent", card.type if card else "unknown"), *skill)


def _in(log: Path, since: float, *owners: Owner) -> Iterator[Billed]:
    with suppress(FileNotFoundError):  # removed meanwhile, or not yet begun
        yield from billed(events_since(log, EVENTS, since), owners)


def _modified(log: Path) -> float:
    try:
        return log.stat().st_mtime
    except FileNotFoundError:
        return 0.0
