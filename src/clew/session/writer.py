"""Gets the view summarised, in the background where it can.

Each usable reply is logged as the state's draft, so a failure, a cancellation or a kill loses only the part
that was being written. Nothing here changes the view.
"""

import asyncio
import time
from contextlib import suppress

from msgspec.structs import replace

from clew.engine.events import Overflowed, SummaryWritten
from clew.engine.handoff import summary_requests as requests
from clew.engine.handoff.summary import fault_in
from clew.engine.progress import Summarising, SummaryFailed
from clew.engine.request import Request
from clew.engine.rewrites.policy import SHRINK
from clew.session.host import Host, SummariserError, SummaryRefusedError, SummaryTooLargeError
from clew.session.session import Session

_ATTEMPTS = 3
_RETRY_SECONDS = 10.0  # in all: the rung without a model is always there, so waiting longer buys little
_PROGRESS_SECONDS = 10.0


class SummaryWriter:
    def __init__(self, session: Session, host: Host) -> None:
        self._session = session
        self._journal = session.journal
        self._host = host
        self._task: asyncio.Task[None] | None = None
        self._progress = asyncio.Event()
        self._patience = _RETRY_SECONDS
        self._gave_up = False
        """No more is asked for this view."""
        self._failed_early = False
        """It gave up below the trigger, and so has one more chance."""
        self._is_down = False
        """The latest attempt failed, for this view or an earlier one."""

    @property
    def is_running(self) -> bool:
        if self._task and self._task.done():
            finished, self._task = self._task, None
            finished.result()  # a failure to save must not pass unseen
        return self._task is not None

    def is_finished(self, focus: str | None = None, end: int | None = None) -> bool:
        """Whether there is no more to wait for. None accepts a draft with any focus."""
        if self.is_running:
            return False
        return self._gave_up or (self._covered(focus) is not None and not self._is_overtaken(focus, end))

    def forgive_early_failure(self) -> None:
        """At the trigger, allow another attempt: the one that failed may have been hours ago."""
        if self._failed_early and not self.is_running:
            self._gave_up = self._failed_early = False

    def start(self, end: int, focus: str | None = None) -> None:
        """Summarise `view[:end]`, unless that is done or under way."""
        if not self.is_running and not self.is_finished(focus):
            self._task = asyncio.create_task(self._write(end, focus))

    async def finish(self, focus: str | None = None, end: int | None = None) -> None:
        """Wait until `view[:end]` is summarised or cannot be. Cancelling the wait cancels no summary."""
        began, meter = time.monotonic(), self._journal.state.meter
        while not self.is_finished(focus, end):
            self.start(len(self._journal.state.view[:end]), focus)
            done = meter.count_messages(self._journal.state.view[: self._covered(focus) or 0])
            self._journal.listener(Summarising(meter.size, done, time.monotonic() - began))
            self._progress.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._progress.wait(), _PROGRESS_SECONDS)

    def cancel(self) -> None:
        """The view is about to change, or the summary is to be asked for afresh."""
        if self._task:
            self._task.cancel()
        self._task, self._gave_up = None, False

    async def close(self) -> None:
        task = self._task
        self.cancel()
        if task:
            await asyncio.wait([task])

    def _covered(self, focus: str | None) -> int | None:
        """How many messages the draft stands for, if there is one with this focus."""
        draft = self._journal.state.draft
        return draft.covers if draft and focus in (None, draft.focus) else None

    def _is_overtaken(self, focus: str | None, end: int | None) -> bool:
        left = requests.uncovered(self._journal.state, self._covered(focus) or 0, end)
        return left > self._session.budgets.overtaken

    async def _write(self, end: int, focus: str | None) -> None:
        # One that was down last time gets a single try, so that it does not cost ten seconds each time.
        self._patience = 0 if self._is_down else _RETRY_SECONDS
        try:
            for refits in reversed(range(_ATTEMPTS)):
                try:
                    return await self._cover(end, focus)
                except SummaryTooLargeError as error:
                    if not refits:
                        raise
                    window = self._session.budgets.window
                    stated = error.window if error.window and error.window < window else None
                    self._journal.record(Overflowed(0, stated or int(window * SHRINK)))
        except SummariserError as error:
            self._gave_up = self._is_down = True
            self._failed_early = self._journal.state.meter.size < self._session.budgets.trigger
            self._journal.listener(
                SummaryFailed(f"No summary could be written: {error} Work goes on without one.")
            )
        finally:
            self._progress.set()

    async def _cover(self, end: int, focus: str | None) -> None:
        """As much as fits in one request on the warm cache, and then the rest in chunks."""
        state, budgets = self._journal.state, self._session.budgets
        count, shown = state.meter.count, requests.before_unbegun_request(state, end, budgets)
        asking = requests.instruction(state, budgets, focus or "")
        drops = state.server_drops(self._session.capacity)
        if self._covered(focus) is None and (
            request := requests.on_warm_cache(state, shown, budgets, asking, server_drops=drops)
        ):
            # Some chat templates refuse two user messages in a row, and some models call a tool whenever
            # they have one. A chunk's request has one message and no tools, so it is the fallback.
            with suppress(SummaryRefusedError):
                await self._ask(request, len(request.messages), focus)
        covered = self._covered(focus)
        if covered is not None and requests.uncovered(state, covered, end) <= budgets.uncovered:
            return
        so_far = state.draft.reply.text if state.draft and covered is not None else ""
        for chunk, covers in requests.chunks(state.view[:shown], covered or 0, budgets, asking, count):
            so_far = await self._ask(requests.for_chunk(chunk, so_far, budgets, asking, count), covers, focus)

    async def _ask(self, request: Request, covers: int, focus: str | None) -> str:
        meter = self._journal.state.meter
        given = meter.count_messages(request.messages) or meter.count(request.instruction)
        for _ in range(_ATTEMPTS):
            began = time.monotonic()
            reply = await self._host.summarise(
                replace(request, media=self._journal.files.media), self._patience
            )
            fault = fault_in(reply, given, meter.count)
            written = self._journal.record(SummaryWritten(reply, None if fault else covers, focus or ""))
            if not fault:
                self._is_down = False
                self._progress.set()
                return written.reply.text
            if reply.calls and request.preamble.tools:
                raise SummaryRefusedError(f"it {fault}.")
            self._patience -= time.monotonic() - began
            if reply.stop == "length" or self._patience <= 0:
                break
        raise SummariserError(f"it {fault}.")
