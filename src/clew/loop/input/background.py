"""Brings the results of jobs into the conversation, each exactly once, and tells the user how each ended."""

import asyncio
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path

from msgspec.structs import replace

from clew.engine.events import JobBegun, Notice, Reply
from clew.engine.facts import JobDone
from clew.engine.progress import Note
from clew.engine.quoting import from_clew, is_reply, one_line
from clew.session.output import Output
from clew.session.session import Session

_LEAST_SHARE = 200  # tokens: the opening, a line or two, and an address
_FRAME = 15  # tokens of a notice's tags and its place in a message
_LOST = (
    "These jobs are lost: Clew was killed while they ran, or this session is a copy of theirs. "
    "No result will come. Check what they did before you start them again."
)


class Background:
    def __init__(self, session: Session, *, attended: bool) -> None:
        self._session, self._jobs = session, session.jobs
        self._attended = attended
        self._warned_of: set[str] = set()
        self._first_unjudged = 0
        """The id of the first answer since the goal was last judged."""

    def deliver(self) -> None:
        """Before each request. Of more results than one request has room for, the rest wait for the next."""
        self.report_lost()
        if finished := self._jobs.finished:
            room = self._room()
            fitting = finished[: max(1, room // _LEAST_SHARE)]
            self._record(fitting, room, self._taken)
            if self._attended:
                self._tell_of_endings(fitting)

    def report_lost(self) -> None:
        lost = self._jobs.lost
        if with_logs := [begun for begun in lost if begun.kind == "agent" and self._is_own(begun)]:
            self._record(with_logs, self._room(), self._recovered)
        if others := self._jobs.lost:
            lines = [_LOST, *(f"- {_named(begun)}{_kept_in(begun)}" for begun in others)]
            done = tuple(JobDone(begun.job) for begun in others)
            self._session.add_notice(Notice("lost jobs", from_clew("\n".join(lines)), facts=done))
        for begun in lost:
            self._tell_user(f"The background job {_named(begun)} is no longer running here{_kept_in(begun)}")

    async def keeps_turn_open(self, answer: Reply) -> bool:
        """When the agent has answered. True if there is more for it to read."""
        if self._is_verdict_overdue(answer):
            await self._collect_subagents()
            return False
        awaited = not self._attended and any(begun.kind == "agent" for begun in self._jobs.running)
        if awaited or self._jobs.finished:
            await self._jobs.any_finished()
            return True
        return not self._attended and self._warn_of_commands()

    async def until_result(self) -> None:
        """Between turns: returns when the agent should be woken. It may be cancelled at any time."""
        await self._jobs.any_finished(unless_stopped=True)  # whoever stopped it needs no comment on that

    async def close(self) -> None:
        running = self._jobs.running
        await asyncio.gather(*(self._jobs.stop(begun.job, "as the session ended") for begun in running))
        if finished := self._jobs.finished:
            self._session.abandon_calls()
            self._record(finished, self._room(), self._taken)
        self._tell_of_endings([begun for begun in finished if begun not in running])
        for begun in running:
            self._tell_user(f"Stopped the background job {_named(begun)}{_kept_in(begun)}")

    def _is_verdict_overdue(self, answer: Reply) -> bool:
        """A goal's verdict waits for the jobs that run at one answer. New ones cannot put it off again."""
        state = self._session.state
        if not (goal := state.unattended.goal):
            return False
        round_began = max(goal.id, goal.judged_at, *(said.id for said in state.words.said[-1:]))
        if self._first_unjudged < round_began:
            self._first_unjudged = answer.id
        return any(job.begun.id > self._first_unjudged for job in self._jobs.open.values())

    async def _collect_subagents(self) -> None:
        """So that the judge has their reports, and nothing changes after its verdict."""
        for job in list(self._jobs.open.values()):
            if job.begun.kind == "agent" and await self._jobs.wait(job.task, None):
                break  # the user has sent it to the background
        self.deliver()

    def _room(self) -> int:
        """Results share the budget of one batch with those of the step that they follow."""
        state, batch = self._session.state, self._session.budgets.batch
        unseen = list(takewhile(lambda message: not is_reply(message), reversed(state.view)))
        return max(batch // 4, batch - state.meter.count_messages(unseen))

    def _record(self, jobs: list[JobBegun], room: int, result_of: Callable[[JobBegun], Output]) -> None:
        meter = self._session.state.meter
        for position, begun in enumerate(jobs):
            output = result_of(begun)
            opening = _opening(begun, output)
            share = max(_LEAST_SHARE, room // (len(jobs) - position)) - meter.count(opening) - _FRAME
            room -= meter.count_messages([self._session.add_output("job", opening, output, max(1, share))])

    def _taken(self, begun: JobBegun) -> Output:
        return self._jobs.take(begun.job)

    def _recovered(self, begun: JobBegun) -> Output:
        """A subagent's log shows what it did, and may hold its whole report."""
        from clew.loop.subagents.report import report_after_kill

        output = report_after_kill(self._session, begun)
        return replace(output, facts=(*output.facts, JobDone(begun.job)))

    def _is_own(self, begun: JobBegun) -> bool:
        """False in a copy of the session that began it, where it may still be running."""
        record, journal = Path(begun.record), self._session.journal
        return record.is_relative_to(journal.files.folder) or record.parent == journal.path.parent

    def _tell_of_endings(self, jobs: list[JobBegun]) -> None:
        for begun in jobs:
            self._tell_user(f"The background job {_named(begun)} has ended: {self._jobs.outcomes[begun.job]}")

    def _warn_of_commands(self) -> bool:
        """Tells the model once of commands that exit would stop. To wait is no use: a server never ends."""
        running = self._jobs.running
        if self._warned_of.issuperset(begun.job for begun in running):
            return False
        self._warned_of.update(begun.job for begun in running)
        means = "TaskOutput" if self._jobs.model_has("TaskOutput") else "a `sleep` command"
        text = (
            f"Still running, and stopped when you finish: {'; '.join(map(_named, running))}. If you need a "
            f"result, wait for it with {means}. If not, give your whole answer again: only the last is kept."
        )
        self._session.add_notice(Notice("nudge", from_clew(text)))
        return True

    def _tell_user(self, text: str) -> None:
        self._session.journal.listener(Note(text))


def _named(begun: JobBegun) -> str:
    return f"{begun.job} ({one_line(begun.label, 80)})"


def _kept_in(begun: JobBegun) -> str:
    what = "output" if begun.kind == "command" else "record"
    return f". Its {what} so far is in {begun.record}" if begun.record else ""


def _opening(begun: JobBegun, output: Output) -> str:
    what = "Its output, less any given already," if begun.kind == "command" else "Its report"
    data = f" {what} follows as data." if output.body else ""
    return f"The background job {_named(begun)} has ended: {one_line(output.outcome, 200)}.{data}"
