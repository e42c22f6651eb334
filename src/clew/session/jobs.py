"""Work that goes on beside the conversation. The ledger lists a job until its result is in the log.

A result can be taken only once, and no part of a job's output is given twice.
"""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable, Coroutine
from pathlib import Path
from typing import IO, Any

from msgspec import Struct
from msgspec.structs import replace

from clew.engine.events import JobBegun
from clew.engine.facts import JobDone
from clew.engine.quoting import one_line
from clew.errors import ClewError
from clew.session.journal import Journal
from clew.session.output import Output

_IN_MEMORY = 256_000  # bytes; more than any result may put in the view
_LULL = 0.2  # seconds without another ending, after which a request is worth its cost
_LONGEST_GATHERING = 1.0

Screen = Callable[[Output], Awaitable[Output]]
"""Gives what the model is to get in place of an output."""


class Job(Struct):
    begun: JobBegun
    work: asyncio.Task[Output]
    task: asyncio.Task[Output]
    """It ends when the work has, and its result is fit to be shown."""
    so_far: Callable[[], str] | IO[bytes]
    """All that it has to show yet. A command's is a masked file that only grows, and may have no name."""
    screen: Screen | None
    shown_text: str = ""
    shown_bytes: int = 0
    stopped: str = ""
    """By whom or why, once it has been told to stop."""


class Jobs:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.open: dict[str, Job] = {}
        """Those of this process whose results have not been taken."""
        self.outcomes: dict[str, str] = {}
        """Of those whose results have been."""
        self._ended = asyncio.Event()
        self._waits: set[asyncio.Future[None]] = set()

    @property
    def running(self) -> list[JobBegun]:
        return [job.begun for job in self.open.values() if not job.task.done()]

    @property
    def finished(self) -> list[JobBegun]:
        return [job.begun for job in self.open.values() if job.task.done()]

    @property
    def lost(self) -> list[JobBegun]:
        """Those that another process began, and whose results it never logged."""
        known = self.open.keys() | self.outcomes.keys()
        return [begun for job, begun in self._journal.state.ledger.jobs.items() if job not in known]

    @property
    def next_event(self) -> int:
        return self._journal.next_id

    def model_has(self, tool: str) -> bool:
        """A small model has no TaskOutput, and a rule or a subagent's definition may take it away too."""
        preamble = self._journal.state.preamble
        deferred = " ".join(section.text for section in preamble.sections if section.kind == "tools")
        return any(spec.name == tool for spec in preamble.tools) or bool(re.search(rf"\b{tool}\b", deferred))

    def start(
        self,
        begun: JobBegun,
        work: Coroutine[Any, Any, Output],
        so_far: Callable[[], str] | IO[bytes],
        screen: Screen | None = None,
    ) -> None:
        """When cancelled, `work` ends all that it started, and still returns what it has to show."""
        try:
            if begun.job in self.open:
                raise ClewError(f"The result of {begun.job} has yet to arrive. Read that first.")
            begun = self._journal.record(begun)
        except BaseException:
            work.close()
            raise
        working, task = asyncio.create_task(work), asyncio.create_task(self._result(begun.job))
        task.add_done_callback(lambda _: self._ended.set())
        self.open[begun.job] = Job(begun, working, task, so_far, screen)

    async def wait(self, task: asyncio.Future[Any], seconds: float | None) -> bool:
        """Until `task` is done or the time is up, or else True if `release` is called. `task` goes on."""
        released: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waits.add(released)
        try:
            await asyncio.wait([task, released], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._waits.discard(released)
        return released.done()

    def release(self) -> bool:
        """Whatever the agent is waiting for goes on in the background. False if there is nothing."""
        waits, self._waits = self._waits, set()
        for wait in waits:
            wait.set_result(None)
        return bool(waits)

    async def any_finished(self, *, unless_stopped: bool = False) -> None:
        """Lingers for those that end just afterwards, so that one request can carry them all."""
        while not any(job.task.done() and not (unless_stopped and job.stopped) for job in self.open.values()):
            await self._next_ending(None)
        clock = asyncio.get_running_loop().time
        deadline = clock() + _LONGEST_GATHERING
        while self.running and await self._next_ending(min(_LULL, deadline - clock())):
            pass

    async def stop(self, job: str, why: str = "by the user") -> None:
        """Its result is then ready to take."""
        if not (found := self.open.get(job)):
            raise ClewError(self.no_such(job))
        await asyncio.sleep(0)  # work that is cancelled before its first step has no chance to clean up
        if not found.stopped and found.work.cancel():
            found.stopped = why
        await asyncio.wait([found.task])

    def no_such(self, job: str) -> str:
        running = ", ".join(begun.job for begun in self.running) or "none"
        return f"No background job {one_line(job, 60)!r} is running. Those that are: {running}."

    def fresh(self, job: str) -> str | Path:
        """What a running job has to show that it had not when last asked. A path is a new spool."""
        found = self.open[job]
        if not callable(found.so_far):
            return self._unread(found, found.so_far)
        whole = self._journal.masker.mask(found.so_far())
        fresh, found.shown_text = whole.removeprefix(found.shown_text), whole
        return fresh

    async def peek(self, job: str) -> Output:
        """The same, once it has been screened."""
        found = self.open[job]
        shown, output = found.shown_bytes, Output(self.fresh(job), "Still running")
        try:
            return await found.screen(output) if found.screen and output.body else output
        except asyncio.CancelledError:
            found.shown_bytes = shown  # nobody has had it
            raise

    def take(self, job: str) -> Output:
        """The result of a finished job. The caller must record it."""
        output = self.open.pop(job).task.result()
        self.outcomes[job] = output.outcome
        return replace(output, facts=(*output.facts, JobDone(job)))

    async def _result(self, job: str) -> Output:
        found = self.open[job]
        try:
            output = await found.work
            if found.stopped and output.outcome.partition(",")[0] == "Stopped":
                output = replace(
                    output, outcome=output.outcome.replace("Stopped", f"Stopped {found.stopped}", 1)
                )
            if not callable(found.so_far):
                output = replace(output, body=self._unread(found, found.so_far))
            return await found.screen(output) if found.screen else output
        except asyncio.CancelledError:
            return Output("", f"Stopped {found.stopped}".strip(), is_error=True)
        except Exception as error:
            expected = isinstance(error, ClewError | OSError)
            return Output(str(error) if expected else repr(error), "Failed", is_error=True)
        finally:
            if not callable(found.so_far):
                found.so_far.close()

    async def _next_ending(self, seconds: float | None) -> bool:
        self._ended.clear()
        try:
            async with asyncio.timeout(seconds):
                return await self._ended.wait()
        except TimeoutError:
            return False

    def _unread(self, job: Job, file: IO[bytes]) -> str | Path:
        """The command may be writing meanwhile, so the file's position is left alone."""
        start, end = job.shown_bytes, os.fstat(file.fileno()).st_size
        unread: str | Path
        if end - start < _IN_MEMORY:
            unread = os.pread(file.fileno(), max(end - start, 0), start).decode(errors="replace")
        else:
            unread = self._journal.files.new_spool()
            with unread.open("ab") as copy:
                for at in range(start, end, _IN_MEMORY):
                    copy.write(os.pread(file.fileno(), min(_IN_MEMORY, end - at), at))
        job.shown_bytes = end
        return unread
