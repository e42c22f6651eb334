"""Runs the calls of one reply. Neighbours that only read run side by side; results are recorded in order."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from clew.engine.events import Allowed, CallStarted, Changing, Section, ToolCall, ToolResult
from clew.engine.facts import CommandRan
from clew.engine.progress import Printing
from clew.errors import ClewError
from clew.hooks.hooks import Outcome
from clew.loop.context.repository import note_prior_deletions
from clew.loop.gate import Answer, Refusal
from clew.loop.unsaved_changes import objection_to_change
from clew.permissions.access import Access, EditsPath, ReadsPath, RunsCommand
from clew.providers.variables import whole_number
from clew.session.output import Output
from clew.session.session import Session
from clew.store.home import StoreError
from clew.tools import jobs
from clew.tools.base import CallContext, Tool, ToolError

if TYPE_CHECKING:
    from clew.loop.loop import Loop

_AT_ONCE = 20  # as many as there may be subagents
_UNSCREENED = "The call ran. Its output is withheld, as the turn was stopped before the hooks had seen it."


class _Ready(Struct, frozen=True):
    call: ToolCall
    """As it will run: out of any ToolCall wrapper, and with a hook's changes."""
    tool: Tool[Any]
    input: object
    access: Access


_Step = tuple[ToolCall, _Ready | Output]
"""A call as the model made it, and what will run, or else the result that says why nothing will."""


class Batch:
    def __init__(self, loop: "Loop") -> None:
        self._loop, self._gate, self._hooks, self._toolbox = loop, loop.gate, loop.hooks, loop.toolbox
        self._session, self._journal = loop.session, loop.session.journal
        self._budgets = loop.session.budgets
        self._left = self._budgets.batch
        self._at_once = whole_number(loop.workspace.env, "CLAUDE_CODE_MAX_TOOL_USE_CONCURRENCY") or _AT_ONCE
        self.results: list[tuple[ToolCall, ToolResult]] = []
        # These wait for the end of the batch, since nothing may come between a reply and its results.
        self.sections: dict[Section, Path | None] = {}
        """Standing context that came into use, and the file that brought it."""
        self.hooked: list[Outcome] = []
        self.declined: Answer | None = None
        """The user's refusal of a call, after which no other was run."""

    async def run(self, calls: Sequence[ToolCall]) -> None:
        try:
            readers: list[_Step] = []
            for call in calls:
                step = await self._prepare(call)
                alone = len(calls) == 1 or not self._only_reads(step)
                if alone or len(readers) == self._at_once:
                    await self._run_together(readers)
                    readers = []
                if isinstance(step, _Ready) and not self._journal.state.queued:
                    step = await self._admit(step)
                if self._journal.state.queued and not self.declined:  # the user has spoken meanwhile
                    readers = []
                    break
                if not (alone or self._only_reads(step)):  # a hook has changed it
                    await self._run_together(readers)
                    readers, alone = [], True
                if alone:
                    await self._run_alone(call, step)
                else:
                    readers.append((call, step))
                if self.declined or any(outcome.stop is not None for outcome in self.hooked):
                    break
            await self._run_together(readers)
        finally:
            self._session.abandon_calls()

    def _only_reads(self, step: _Ready | Output) -> bool:
        return isinstance(step, Output) or self._gate.only_reads(step.call, step.access)

    async def _prepare(self, call: ToolCall) -> _Ready | Output:
        try:
            call, tool = await self._toolbox.resolve(call)
            parsed = self._toolbox.parse(call, tool)
            return _Ready(call, tool, parsed, tool.access(parsed, call_context(self._loop)))
        except Exception as error:
            return _failure(error)

    async def _admit(self, ready: _Ready) -> _Ready | Output:
        """Hooks and rules in turn. Whatever a hook changes is judged afresh."""
        hooked = await self._hooks.pre_tool_use(ready.call, call_context(self._loop))
        if isinstance(step := await self._amended(ready, hooked), Output):
            return step
        decision = self._gate.decision(step.call, step.access, hooked)
        if decision.verdict == "ask":
            hooked = await self._hooks.permission_request(step.call, call_context(self._loop), decision.rules)
            for rule in hooked.rules:
                self._journal.record(Allowed(rule))
            if isinstance(step := await self._amended(step, hooked), Output):
                return step
            if hooked.permission or hooked.block is not None:
                decision = self._gate.decision(step.call, step.access, hooked)
        settled = await self._gate.settle(step.call, decision)
        if isinstance(settled, ToolCall) and settled != step.call:
            if isinstance(step := await self._prepare(settled), Output):
                return step
            if (decision := self._gate.decision(step.call, step.access, Outcome())).verdict == "deny":
                settled = await self._gate.settle(step.call, decision)
        if isinstance(settled, Refusal):
            self.declined = settled.answer
            return Output(settled.text, is_error=True)
        if isinstance(step.access, EditsPath) and (why := await objection_to_change.get()(step.access.path)):
            return Output(f"Nothing was changed. {why}", is_error=True)
        return step

    async def _amended(self, ready: _Ready, hooked: Outcome) -> _Ready | Output:
        self.hooked.append(replace(hooked, block=None))  # the refusal gives that reason
        if hooked.stop is not None:
            return Output("Not started: a hook stopped the turn.", is_error=True)
        return ready if hooked.input is None else await self._prepare(replace(ready.call, input=hooked.input))

    async def _run_alone(self, call: ToolCall, step: _Ready | Output) -> None:
        if isinstance(step, _Ready) and isinstance(step.access, EditsPath | RunsCommand):
            note_prior_deletions(self._loop.workspace, self._journal)
        await self._run_together([(call, step)])

    async def _run_together(self, steps: Sequence[_Step]) -> None:
        if not steps:
            return
        share = self._session.share_of(self._left)
        context = call_context(self._loop, min(share, self._budgets.page))
        tasks = [
            asyncio.create_task(self._execute(step, replace(context, call_id=call.id)))
            for call, step in steps
        ]
        try:
            await asyncio.gather(*tasks)
        finally:
            if unfinished := [task for task in tasks if not task.done()]:
                await asyncio.wait(unfinished)
            for (call, step), task in zip(steps, tasks, strict=True):
                if not task.cancelled():
                    self._record(step.call if isinstance(step, _Ready) else call, task.result(), share)

    async def _execute(self, step: _Ready | Output, context: CallContext) -> Output:
        if isinstance(step, Output):
            return step
        access = step.access
        if_stopped = (CommandRan(access.command, str(access.cwd)),) if isinstance(access, RunsCommand) else ()
        self._journal.record(CallStarted(step.call.id, if_stopped))
        context = replace(
            context, before_change=lambda file: self._journal.record(Changing(step.call.id, file))
        )
        if self._loop.attended:
            context = with_live_output(context, self._session)
        began = time.monotonic()
        screen = partial(self._hooks.post_job_output, step.call, context, began)
        may_be_hidden = partial(self._hooks.may_replace_output, step.call, context)
        try:
            output = await step.tool.run(
                step.input, replace(context, screen=screen, may_be_hidden=may_be_hidden)
            )
        except Exception as error:
            output = _failure(error)
        if output.facts and isinstance(access, ReadsPath | EditsPath):
            self.sections |= dict.fromkeys(self._loop.workspace.scoped_instructions(access.path), access.path)
        return await self._after_call(step, context, output, time.monotonic() - began)

    async def _after_call(self, step: _Ready, context: CallContext, output: Output, seconds: float) -> Output:
        """Hooks, then diagnostics. The call has had its effect, so even an interrupt must leave a result."""
        result = Output(_UNSCREENED, output.outcome, output.is_error, output.facts)
        with suppress(asyncio.CancelledError):
            result, hooked = await self._hooks.post_tool_use(step.call, context, output, seconds)
            self.hooked.append(hooked)
            if isinstance(step.access, EditsPath):  # only now, as a hook may have formatted the file
                result = await self._loop.resources.diagnostics.added_to(result, context)
        return result

    def _record(self, call: ToolCall, output: Output, share: int) -> None:
        result = self._session.add_result(call.id, output, share)
        self._left -= self._session.state.meter.count_messages([result])
        self.sections |= dict.fromkeys(output.sections)
        self.results.append((call, result))


def call_context(loop: "Loop", budget: int = 0) -> CallContext:
    session, role, workspace, policy = loop.session, loop.resources.role, loop.workspace, loop.gate.policy
    state = session.state
    return CallContext(
        cwd=Path(state.ledger.cwd or workspace.cwd),
        start=workspace.cwd,
        env=loop.hooks.env,
        budget=budget,
        count=state.meter.count,
        seen=state.ledger.seen,
        files=session.journal.files,
        may_read=lambda path: policy.may_read(path) and role.may_read(path),
        withholds=policy.withholds or role.withholds,
        memory=role.memory or workspace.auto_memory,
        jobs=session.jobs if jobs.allowed(workspace.env) else None,
    )


def with_live_output(context: CallContext, session: Session) -> CallContext:
    return replace(context, on_output=lambda text: session.journal.listener(Printing(context.call_id, text)))


def _failure(error: Exception) -> Output:
    """Whatever a model's input provokes in a tool costs that call, never the session."""
    if isinstance(error, StoreError):
        raise error
    expected = isinstance(error, ToolError | ClewError | OSError)
    return Output(str(error) if expected else f"The call failed: {error!r}", is_error=True)
