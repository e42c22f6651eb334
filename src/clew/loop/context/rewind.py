"""Takes a session back to a moment: its files, its conversation, or both. The model is told what differs.

The log only grows, and a rewind is a moment like any other, so each one can be undone.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from clew.engine.events import Notice, Restoring, Rewound, Withdrawn
from clew.engine.facts import FileChanged
from clew.engine.handoff.ledger_text import running_jobs
from clew.engine.quoting import from_clew, one_line
from clew.engine.reasoning import fit_for_rewrite, without_reasoning
from clew.engine.rewrites.partial import Part, position_of
from clew.engine.rewrites.rewinding import as_edited_since, rewound
from clew.engine.search.texts import text_of
from clew.engine.state import State
from clew.engine.unattended import GoalCleared, LoopEnded
from clew.errors import ClewError
from clew.loop.context.repository import repository_state
from clew.loop.loop import Loop
from clew.session import timeline
from clew.session.handoff_page import handoff_path, write_handoff_page
from clew.session.restore import Found, UnrestorableError, restore
from clew.session.timeline import Moment
from clew.store.tasks import TaskList
from clew.system import folders

_NAMED_FILES = 40


class Restored(Struct, frozen=True):
    address: str
    """Of the rewind. Empty if it changed nothing."""
    files: tuple[FileChanged, ...]
    left: dict[str, str]
    """The files that the agent has changed and that stay so, each with the reason."""
    remarks: tuple[str, ...] = ()
    """For the user, on the goal, the loops and the mode."""


class Rewind:
    def __init__(self, loop: Loop, moment: Moment) -> None:
        self.moment = moment
        self._loop, self._journal = loop, loop.session.journal
        self._tasks = TaskList.of(self._journal.path, loop.workspace.env)
        self.since = timeline.since(self._journal.path, moment)
        self.files: list[Found] = []
        """Those that are no longer as they were, and can be put back."""
        self.unrestorable: dict[str, str] = {}
        for path, history in self.since.files.items():
            try:
                if (found := Found.of(history)).differs:
                    self._require_own(found.path)
                    self.files.append(found)
            except UnrestorableError as error:
                self.unrestorable[path] = str(error)

    def tasks_changed(self) -> bool:
        return self._tasks.path.exists() and self._tasks.path.stat().st_mtime > self.moment.at

    def changed_otherwise(self) -> list[str]:
        """Files of which there is no snapshot, as far as git and the model's reads show them."""
        changes = repository_state(self._loop.workspace, self._journal.state).git_changes
        return [one.path for one in changes if one.at > self.moment.at and one.path not in self.since.files]

    def go_back(self, files: Sequence[Found], *, conversation: bool) -> Restored:
        """Nothing here waits, so no interrupt can leave it half done."""
        left, facts = dict(self.unrestorable), []
        if files:
            self._journal.record(Restoring(self.moment.id, tuple(found.change for found in files)))
        for found in files:
            try:
                facts.append(restore(found, self.since.stores))
            except UnrestorableError as error:
                left[str(found.path)] = str(error)
        # Afterwards, since a folder that was made for one file may have held others.
        for fact in (fact for fact in reversed(facts) if not fact.digest):
            folders.remove_above(Path(fact.path), self.since.files[fact.path].first.folders)
        if not (facts or conversation):
            if files:  # or the log would end as if it had been cut off
                self._journal.record(Withdrawn(self._journal.next_id - 1))
            return Restored("", (), left)
        event = self._journal.record(Rewound(self.moment.id, tuple(facts)))
        remarks: tuple[str, ...] = ()
        if (settled := self._journal.state.unattended.settled) and settled.judged_at > self.moment.id:
            self._journal.record(GoalCleared())  # the verdict was on work that is now undone
        if conversation:
            then = self._then()
            remarks = tuple(self._end_later_goal_and_loops(then))
            edited = [*self.unrestorable, *(str(found.path) for found in self.files)]
            restored = {fact.path for fact in facts}
            self._take_back(then, [path for path in edited if path not in restored])
        else:
            when = f"as they were before {self.moment.address}, which undid the edits to them since"
            self._tell_of(f"The user has put these files back {when}", [fact.path for fact in facts])
        return Restored(event.address, event.files, left, remarks)

    async def summarise(self, focus: str, *, later: bool) -> bool:
        """Compacts all from the moment on if `later`, or else all before it. False if nothing is gained."""
        session, moment = self._loop.session, self.moment
        view = session.state.view
        at = position_of(moment.id, view)
        if not later:
            if at is None:  # it is inside a handoff
                at = next((at for at, message in enumerate(view) if message.id > moment.id), 0)
            return await self._loop.ladder.compact(focus, part=Part(moment.id, at))
        before = view[:at] if at is not None else self._then().view
        if session.state.meter.count_messages(before) >= session.budgets.room:
            raise ClewError("What came before that prompt would fill the window by itself. Use /compact.")
        opening = one_line(text_of(moment), 80)
        stretch = f"all from the user's message «{opening}» on. What came before that stays in view"
        part = Part(moment.id, len(view), before)
        return await self._loop.ladder.compact(f"{stretch}. {focus}".strip(), part=part)

    def _require_own(self, path: Path) -> None:
        workspace, log = self._loop.workspace, self._journal.path
        project = workspace.project_folder.resolve()
        if path.is_relative_to(project / "worktrees"):
            if not path.is_relative_to(workspace.root):
                raise UnrestorableError("it is in a subagent's worktree")
        elif path.parent.parent == project and path.parent.name not in (log.stem, "memory", "plans"):
            raise UnrestorableError("it belongs to the session that this one was copied from")

    def _then(self) -> State:
        """The state before the moment. If possible its view is exactly the one sent, which may be cached."""
        now, then = self._journal.state, timeline.state_before(self._journal.path, self.moment)
        edited = as_edited_since(then, now)
        if then.model and now.model and then.model.model != now.model.model:
            edited.view = without_reasoning(fit_for_rewrite(edited.view, server_drops=False))
        return edited if edited.view == then.view else self._loop.ladder.rewritten(edited)

    def _end_later_goal_and_loops(self, then: State) -> Iterator[str]:
        """Ends a goal or loop that was set since, as it would redo the work. Yields remarks for the user."""
        journal, now = self._journal, self._journal.state
        for answer in (each for each in now.queued if each.asked):
            journal.record(Withdrawn(answer.id))
        if (goal := now.unattended.goal) and goal.id > self.moment.id:
            journal.record(GoalCleared())
            yield f"Cleared the goal, which was set since: {one_line(goal.condition, 200)}"
        begun = {repeat.id for repeat in then.unattended.loops if repeat.runs}
        for repeat in (one for one in now.unattended.loops if one.id not in begun):
            journal.record(LoopEnded(repeat.id, "stopped"))
            yield f"Stopped the loop {repeat.address}, which was set since."
        if then.mode == "plan" and now.mode != "plan":
            yield f"Plan mode was on then, and the mode is now {now.mode}. /plan turns it on again."

    def _take_back(self, then: State, still_edited: Sequence[str]) -> None:
        loop, journal, moment = self._loop, self._journal, self.moment
        news = list(self._news(then))
        state = rewound(journal.state, then, first=moment.id, last=journal.next_id)
        loop.ladder.record("rewind", state, f"the conversation is as it was before {moment.address}")
        loop.session.abandon_calls()
        for notice in news:
            loop.session.add_notice(notice)
        if still_edited:
            self._tell_of("These files hold later edits, from work that the user has rewound", still_edited)
        if handoff_path(journal.files).exists():
            write_handoff_page(journal, loop.resources.sources.surroundings(journal.state))

    def _news(self, then: State) -> Iterator[Notice]:
        """What the earlier view has wrong about things that are not rewound."""
        log, now = self._journal.path, self._journal.state
        if ended := then.ledger.jobs.keys() - now.ledger.jobs.keys():
            for event in timeline.results_of(log, ended, self.moment):
                facts = tuple(fact for fact in event.facts if not isinstance(fact, FileChanged))
                quoted = from_clew(f"A job has ended. Its result follows as data.\n{event.text}")
                yield Notice("job", event.text if isinstance(event, Notice) else quoted, facts=facts)
        if now.ledger.jobs.keys() - then.ledger.jobs.keys():
            yield _notice("Running in the background:", *running_jobs(now.ledger))
        if self.tasks_changed():
            yield _notice("The task list is not rewound. It now has:", *(self._tasks.lines() or ["no tasks"]))

    def _tell_of(self, what: str, paths: Sequence[str]) -> None:
        """The facts make earlier checks stale. The model's reads stay as they were, so an edit needs one."""
        names = [
            one_line(path, 300) + ("" if Path(path).exists() else " (gone)") for path in paths[:_NAMED_FILES]
        ]
        if len(paths) > _NAMED_FILES:
            names.append(f"and {len(paths) - _NAMED_FILES} more")
        notice = _notice(f"{what}. Read one again before you rely on it:", *names)
        self._loop.session.add_notice(replace(notice, facts=tuple(map(FileChanged, paths))))


def _notice(heading: str, *items: str) -> Notice:
    return Notice("rewind", from_clew("\n- ".join([heading, *items])))
