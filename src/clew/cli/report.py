"""The final report of a headless run: what the log shows, apart from what the agent only says."""

from collections.abc import Iterator

from msgspec import Struct

from clew.engine.check.report import Claimed, report_on
from clew.engine.handoff.surroundings import DRIFTED, Surroundings
from clew.engine.state import State
from clew.engine.unattended import Goal
from clew.loop.context.repository import repository_state
from clew.loop.unattended.evidence import evidence_of
from clew.workspace.workspace import Workspace

_SHOWN = 8  # lines of each kind, in text


class FinalReport(Struct, frozen=True):
    verified: list[str]
    not_passing: list[str]
    claimed: list[Claimed]
    files_changed: list[str]

    def lines(self) -> Iterator[str]:
        kinds = {
            "Verified": self.verified,
            "Not passing": self.not_passing,
            "Only claimed": [f'"{one.claim}": {one.log_shows}' for one in self.claimed],
        }
        for heading, items in kinds.items():
            yield from (f"{heading}: {item}" for item in items[:_SHOWN])
            if items[_SHOWN:]:
                yield f"{heading}: {len(items) - _SHOWN} more, which --output-format json lists"


def final_report(
    workspace: Workspace, state: State, answer: str, goal: Goal | None, since: int
) -> FinalReport:
    """Of the work after the event `since`. For a goal, that is all of it, in however many processes."""
    since = min(since, goal.id) if goal else since
    # Git is spared if no call could have changed a file.
    around = Surroundings() if state.already_deleted is None else repository_state(workspace, state)
    report = report_on(
        answer, evidence_of(state, around), since=since, condition=goal.condition if goal else ""
    )
    claimed = report.claimed
    if goal and goal.verdict == "met" and not report.verified:
        claimed = [
            Claimed(goal.condition, "a model judged this met, and no check has passed", False),
            *claimed,
        ]
    changed = {*state.ledger.changed, *(one.path for one in around.git_changes if one.status != DRIFTED)}
    files = sorted(path.removeprefix(f"{state.start}/") for path in changed)
    return FinalReport(report.verified, report.not_passing, claimed, files)
