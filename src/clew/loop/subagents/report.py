"""What a parent gets back: the facts in the subagent's log, and then the subagent's own report."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from clew.engine.events import JobBegun, Notice, Reply, ToolResult, TurnEnded
from clew.engine.facts import Apart, Fact, FileChanged, UnknownEffects
from clew.engine.handoff.ledger import Ledger
from clew.engine.handoff.ledger_text import changed_files, commands_run
from clew.engine.handoff.surroundings import Surroundings
from clew.engine.progress import Note
from clew.engine.quoting import counted, escape, is_reply, one_line
from clew.engine.state import Rewrite, State, fold
from clew.loop.turn import DECLINED
from clew.providers.variables import whole_number
from clew.session.output import Output
from clew.session.session import Session
from clew.store.log import events_from, load
from clew.workspace.worktree import Worktree

if TYPE_CHECKING:
    from clew.loop.worktrees.worktrees import Kept

_TOKENS = 1_800  # so that a result, with its call, costs the parent under 2,000
_CHARACTERS_PER_TOKEN = 4
_TOKENS_PER_WORD = 3  # paths and code are dear, and the lines from code need room too
_LISTED_FILES, _LISTED_CHECKS = 8, 5


class Trouble(NamedTuple):
    """Why a subagent gave no report."""

    word: str
    why: str = ""


def report_limit(env: Mapping[str, str]) -> int:
    characters = whole_number(env, "TASK_MAX_OUTPUT_LENGTH", least=1)
    return max(1, characters // _CHARACTERS_PER_TOKEN) if characters else _TOKENS


def report_words(parent: Session, env: Mapping[str, str]) -> int:
    return max(50, min(report_limit(env), parent.budgets.window // 16) // _TOKENS_PER_WORD)


def worktree_name(agent: str) -> str:
    return f"agent-{agent}"


def has_unread(state: State) -> bool:
    """Whether its model has yet to be shown the latest of its parent's messages."""
    told = state.told.get("assignment", {})
    unsent = takewhile(lambda message: not is_reply(message), reversed(state.view))
    return any(f"assignment {each.address}" not in told for each in state.assigned[-1:]) or any(
        isinstance(message, Notice) and message.kind == "assignment" for message in unsent
    )


class Activity:
    """What a subagent has done since it was last started. It is read from the log, so no ending loses it."""

    def __init__(self, begun: JobBegun) -> None:
        self.begun, self.agent, log = begun, begun.job, Path(begun.record)
        self.state = fold(load(log).events) if log.exists() else State()
        self.ledger = Ledger(self.state.start)
        self.edits: list[FileChanged] = []
        self.steps, self.last_words = 0, ""
        self.ended: TurnEnded | None = None
        earlier = Ledger(self.state.start)
        for event in events_from(log, 1) if log.exists() else ():
            match event:
                case Rewrite():
                    self.ledger.cwd = earlier.cwd = event.state.ledger.cwd
                case ToolResult() | Notice() if event.at < begun.at:
                    earlier.note(event)
                    self.ledger.cwd = earlier.cwd
                case ToolResult() | Notice():
                    self._note(event)
                case Reply() if event.at >= begun.at:
                    self.steps, self.ended = self.steps + 1, None
                    self.last_words = event.text.strip() or self.last_words
                    self.ledger.delegated = self.ledger.last_delegation([event])
                case TurnEnded() if event.at >= begun.at and (self.steps or event.ending != "interrupted"):
                    self.ended = event
        self._note_what_a_kill_left_open()

    def _note(self, event: ToolResult | Notice) -> None:
        self.ledger.note(event)
        self.edits += [fact for fact in event.facts if isinstance(fact, FileChanged)]

    def _note_what_a_kill_left_open(self) -> None:
        for call in filter(None, self.state.unanswered.values()):
            self._note(Notice("", "", facts=(*call.if_stopped, UnknownEffects()), id=call.id, at=call.at))
        for job in self.state.ledger.jobs.values():
            theirs = Activity(job).facts(self.ledger) if job.kind == "agent" else ()
            self._note(Notice("", "", facts=(*theirs, UnknownEffects()), id=job.id, at=job.at))

    def facts(self, parent: Ledger, *, elsewhere: bool = False) -> Iterator[Fact]:
        """For the parent's ledger, where they all arrive in one event, and so lose their order.

        Checks that ran `elsewhere`, in another checkout, are older than any change to the parent's.
        """
        begun = self.begun.id
        yield from (replace(edit, by=edit.by or self.agent) for edit in self.edits)
        last_edit = max(self.ledger.changed.values(), default=0)
        overtaken = max(parent.changed.values(), default=0) > begun
        for run in self.ledger.runs.values():
            if run.ran.exit_code and not run.is_error:
                continue  # a search that found nothing, which the parent would take for a failure
            is_fresh = self.edits and last_edit <= run.since and not overtaken
            apart = Apart(0, 1) if elsewhere else Apart(run.at, 0 if is_fresh else begun)
            yield replace(run.ran, cwd=run.cwd, apart=apart)
        if self.ledger.delegated:
            yield UnknownEffects()

    def findings(self, around: Surroundings, start: str) -> tuple[str, list[str]]:
        """Counts for the outcome, and lines for the report. `start` is the parent's directory."""
        ledger, runs = self.ledger, self.ledger.ranked_runs()
        notable = [run for run in runs if run.failed or run.is_check]
        # Git cannot say whose a change is, but a file that only it shows may be a command's doing.
        others = [
            one for one in around.git_changes if one.at >= self.begun.at and one.path not in ledger.changed
        ]
        files = changed_files(ledger, Surroundings(), start)
        lines = [self._listed("Files changed", files, _LISTED_FILES)]
        if others:
            names = [one_line(one.path.removeprefix(f"{start}/"), 120) for one in others]
            lines.append(
                self._listed("Also changed meanwhile, by its commands or others", names, _LISTED_FILES)
            )
        checks = commands_run(ledger, replace(around, git_changes=tuple(others)), start)[: len(notable)]
        lines.append(self._listed("Checks and failed commands", checks, _LISTED_CHECKS))
        counts = {"files changed": len(files), "commands failed": sum(run.failed for run in runs)}
        return "".join(f", {what}: {number}" for what, number in counts.items() if number), lines

    def _listed(self, heading: str, items: Sequence[str], most: int) -> str:
        shown = [re.sub(r" \((?=e\d+\))", f" ({self.agent}:", item) for item in items[:most]]
        more = [f"and {len(items) - most} more"] if items[most:] else []
        return f"{heading}: {'; '.join([*shown, *more]) or 'none'}."


def report(
    activity: Activity,
    parent: Session,
    *,
    limit: int,
    around: Surroundings,
    trouble: Trouble | None = None,
    kept: "Kept | None" = None,
) -> Output:
    """`trouble` is for an ending that the log does not show."""
    agent, ended = activity.agent, activity.ended
    completed = not trouble and ended is not None and ended.ending == "completed"
    word, why = ("Completed", "") if completed else trouble or _trouble(ended)
    counts, lines = activity.findings(around, parent.state.start)
    elsewhere = activity.state.start not in ("", parent.state.start)
    facts = tuple(activity.facts(parent.state.ledger, elsewhere=elsewhere))
    if has_unread(activity.state):
        lines.append("It ended before it read your last message.")
    if elsewhere:
        lines.append("It worked in a checkout of its own, made from a commit: it saw nothing uncommitted.")
    if kept:
        lines.append(f"{kept} None of it is in your own checkout.")
        facts += (FileChanged(str(kept.folder), by=agent),)  # so that every handoff says where the work is
        parent.journal.listener(Note(str(kept)))
    text = [
        f"Subagent {agent}: {word.lower()} after {counted(activity.steps, 'step')}. {why}".strip(),
        *lines,
        f"Recall searches all that it saw, and {agent} lists it. SendMessage resumes it.",
    ]
    if completed:
        text += ["The above is from code. Its own report follows:", activity.state.answer]
    elif activity.last_words:
        text += ["The above is from code. It gave no report, and last said:", activity.last_words]
    return Output(escape("\n".join(text)), word + counts, not completed, facts, limit=limit, head_share=0.9)


def report_after_kill(parent: Session, begun: JobBegun) -> Output:
    """For a subagent whose result never came, as Clew was killed."""
    activity = Activity(begun)
    trouble = None if activity.ended else Trouble("Lost", "Clew was killed while it ran.")
    start, kept = Path(activity.state.start), None
    if root := next(
        (one for one in (start, *start.parents) if one.name == worktree_name(activity.agent)), None
    ):
        from clew.loop.worktrees.worktrees import Kept

        kept = Kept(root, Worktree(root, root, ()).branch, "it may hold work") if root.exists() else None
    return report(activity, parent, limit=_TOKENS, around=Surroundings(), trouble=trouble, kept=kept)


def _trouble(ended: TurnEnded | None) -> Trouble:
    match ended:
        case None:
            return Trouble("Stopped")
        case TurnEnded("interrupted", detail) if detail == DECLINED:
            return Trouble("Stopped", "The user declined one of its calls. Do not work around that.")
        case TurnEnded("interrupted", detail):
            return Trouble("Stopped", one_line(detail, 400))
        case TurnEnded("max_turns"):
            return Trouble("Unfinished", "It reached its maxTurns.")
    return Trouble("Failed", one_line(ended.detail, 400))
