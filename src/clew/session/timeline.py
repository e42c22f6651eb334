"""Reads the past out of a log: the moments to go back to, the state at one, and what has happened since."""

from collections.abc import Container, Iterator
from heapq import merge
from itertools import takewhile
from pathlib import Path

from msgspec import Struct

from clew.engine.events import Changing, Notice, Rewound, ToolResult, UserMessage
from clew.engine.facts import CommandRan, JobDone
from clew.engine.state import LogEvent, State, fold
from clew.engine.versions import History, changes_in, histories
from clew.store.files import SessionFiles
from clew.store.log import events_from, events_leading_to, events_of, events_since
from clew.store.subagents import logs_of_subagents

Moment = UserMessage | Rewound
"""To go back to one is to go to just before it. For a rewind, that undoes it."""


class Since(Struct, frozen=True):
    """In the conversation and all its subagents, whether or not it has been rewound since."""

    files: dict[str, History]
    commands: list[str]
    stores: list[SessionFiles]
    """Where the snapshots are."""


def moments(log: Path) -> list[Moment]:
    """The user's prompts and rewinds. An answer to a tool's question is none: it comes in mid-step."""
    return [one for one in events_of(log, UserMessage, Rewound) if isinstance(one, Rewound) or not one.asked]


def state_before(log: Path, moment: Moment) -> State:
    return fold(takewhile(lambda event: event.id < moment.id, events_leading_to(log, moment.id)))


def results_of(log: Path, jobs: Container[str], moment: Moment) -> Iterator[ToolResult | Notice]:
    """For each job, the first event since then that brings its result. Any later one is a rewind's copy."""
    found: set[str] = set()
    for event in events_of(log, ToolResult, Notice, first=moment.id):
        done = {fact.job for fact in event.facts if isinstance(fact, JobDone) and fact.job in jobs}
        if done - found:
            found |= done
            yield event


def since(log: Path, moment: Moment) -> Since:
    logs = [log, *logs_of_subagents(log)]

    def events(each: Path) -> Iterator[LogEvent]:
        """Ids order one log, and only the clock orders one against another."""
        if each == log:
            return events_from(log, moment.id)
        return events_since(each, (Changing, ToolResult), moment.at)

    changes = merge(*(changes_in(events(each)) for each in logs), key=lambda change: change.at)
    facts = (
        fact for each in logs for one in events(each) if isinstance(one, ToolResult) for fact in one.facts
    )
    return Since(
        histories(changes),
        list(dict.fromkeys(fact.command for fact in facts if isinstance(fact, CommandRan))),
        [SessionFiles(each.with_suffix("")) for each in logs],
    )
