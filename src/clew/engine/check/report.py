"""Separates what the log shows of some work from what the agent's answer only says of it."""

import re
from collections.abc import Iterator

from msgspec import Struct

from clew.engine.check.commands import CheckRun, check_runs
from clew.engine.check.conditions import named_runs
from clew.engine.check.evidence import Evidence
from clew.engine.check.files.record import unseen_changes
from clew.engine.check.marks import claim_at, contradictions
from clew.engine.check.programs import TOOLS
from clew.engine.check.prose.sentences import sentences
from clew.engine.check.results.claims import claims_of_success
from clew.engine.check.results.record import RunRecord, how_it_ended

_UNPROVED = "the log neither shows nor refutes this"


class Claimed(Struct, frozen=True):
    claim: str
    log_shows: str
    contradicted: bool


class Report(Struct, frozen=True):
    verified: list[str]
    """Checks that passed, with no change to the code since."""
    not_passing: list[str]
    """Checks that failed, were stopped, hid their status or have gone stale."""
    claimed: list[Claimed]


def report_on(answer: str, evidence: Evidence, *, since: int, condition: str = "") -> Report:
    """Lists the checks that ran after the event `since`. Claims are held against the whole ledger."""
    record = RunRecord(evidence)
    verified, not_passing = [], []
    for found in (*named_runs(condition, evidence), *_latest_checks(evidence)):
        if found.run.id <= since or found.outcome == "unclear":
            continue
        if found.outcome != "passed":
            not_passing.append(how_it_ended(found))
        elif stale := record.staleness(found):
            not_passing.append(stale)
        else:
            verified.append(how_it_ended(found))
    return Report(verified[::-1], not_passing[::-1], _only_claimed(answer, evidence, record))


def _latest_checks(evidence: Evidence) -> Iterator[CheckRun]:
    newer: list[CheckRun] = []
    for found in check_runs(evidence.ledger.runs.values()):
        if found.check.kind != "unknown" and not any(_supersedes(one, found) for one in newer):
            newer.append(found)
            yield found


def _supersedes(new: CheckRun, old: CheckRun) -> bool:
    """`pytest` answers for `pytest -k dates`, and `npm test` for `jest`, but `ruff` not for `eslint`."""
    programs = {
        word for one in (new, old) for word in re.findall(r"[\w-]+", one.check.command) if word in TOOLS
    }
    is_same_check = (new.check.kind, new.run.cwd) == (old.check.kind, old.run.cwd) and len(programs) <= 1
    return is_same_check and new.run is not old.run and new.check.targets in ((), old.check.targets)


def _only_claimed(answer: str, evidence: Evidence, record: RunRecord) -> list[Claimed]:
    parsed = list(sentences(answer))
    unproved = [
        (claim.start, claim.end)
        for claim in claims_of_success(parsed)
        if claim.says == "passed" and not record.proves(claim)
    ]
    notes = contradictions(parsed, evidence)
    places = sorted({*unproved, *unseen_changes(parsed, evidence), *notes})
    return [
        Claimed(claim_at(answer, *place), notes.get(place, _UNPROVED), place in notes) for place in places
    ]
