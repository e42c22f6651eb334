"""`clew -p`: a message in, a result out. What a script reads goes to stdout, and all else to stderr."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Self

import click
import msgspec

from clew.agent.agent import Agent, Result
from clew.agent.options import Options
from clew.cli.printing import complain, remark, say
from clew.cli.result import Json, Tally, goal_object
from clew.cli.script import Script
from clew.engine.events import Reply
from clew.engine.progress import Progress
from clew.engine.quoting import subject
from clew.engine.state import LogEvent, State
from clew.engine.unattended import Goal
from clew.errors import ClewError
from clew.loop.failures import ending_for
from clew.loop.unattended.schedule import Clock
from clew.session.journal import Listener
from clew.terminal.text import announcement

if TYPE_CHECKING:
    from clew.cli.stream.approvals import Approver
    from clew.cli.stream.messages import Messages

_INTERRUPTED = Result("interrupted", "Interrupted. Use --continue to go on.")


async def run_headless(
    options: Options, message: str, piped: str, script: Script, *, clock: Clock | None = None
) -> int:
    """With no message, it goes on with what the session was doing."""
    messages = approver = None
    if script.output_format == "stream-json" or (script.output_format == "json" and script.verbose):
        from clew.cli.stream.lines import Lines
        from clew.cli.stream.messages import Messages

        messages = Messages(Lines(as_array=script.output_format == "json"), script)
    if script.permission_prompt_tool:
        from clew.cli.stream.approvals import Approver

        approver = Approver(script.permission_prompt_tool)
    async with Run(options, script, messages, approver, clock=clock) as run:
        work = run.answer(lambda: run.work(message, piped))
        await (messages.lines.while_read(work) if messages else work)
    return run.status


class Run:
    """An agent whose events and results are printed in the script's format."""

    def __init__(
        self,
        options: Options,
        script: Script,
        messages: "Messages | None",
        approver: "Approver | None",
        *,
        listener: Listener | None = None,
        clock: Clock | None = None,
    ) -> None:
        self.status = 0
        """The exit status that the latest result calls for."""
        self._script, self._messages, self._approver, self._listener = script, messages, approver, listener
        self._tally = Tally()
        self._cannot_go_on = False
        self.agent = Agent(
            approver.hidden_from_model(options) if approver else options,
            self.listen,
            ask=approver.ask if approver else None,
            choose=approver.choose if approver else None,
            clock=clock,
        )

    async def __aenter__(self) -> Self:
        await self.agent.__aenter__()
        try:
            if self._approver:
                self._approver.serve(self.agent, self.listen)
            if self._messages:
                self._messages.follow(self.agent)
        except BaseException:
            await self.agent.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self.agent.__aexit__()
        finally:
            if self._messages:
                self._messages.lines.close()

    def listen(self, event: LogEvent | Progress) -> None:
        self._tally(event)
        if line := announcement(event):
            remark(line)
        if self._messages:
            self._messages(event)
        elif self._script.verbose and isinstance(event, Reply):
            for call in event.calls:
                remark(subject(call))
        if self._listener:
            self._listener(event)

    async def answer(self, work: Callable[[], Awaitable[Result]], more: Callable[[], Json] = dict) -> None:
        """However the work ends, there is one result. `more` gives further fields for it."""
        self._tally.restart()
        result = _INTERRUPTED
        try:
            if self._messages:
                await self._messages.begin()
            result = await work()
        except ClewError as error:
            result = Result(ending_for(error), str(error))
        except asyncio.CancelledError:
            self._report(result, more())
            raise
        self._report(result, more())

    async def work(self, message: str, piped: str) -> Result:
        """One turn, and then the runs of any `/loop` that it sets or that a resumed session has."""
        agent, tally = self.agent, self._tally
        result = None
        if message:
            result = await self._turn(agent.send(message, piped=piped))
            if not tally.has_set_loop:
                return result
        elif settled := _settled_goal(agent.state):
            return await self._turn(self._retold(settled))
        elif agent.state.unattended.goal or not agent.state.unattended.loops:
            result = await self._turn(agent.go_on())
        while agent.state.unattended.loops and not self._cannot_go_on:
            if result and result.ending != "completed":
                remark(result.text)
            result = await self._turn(self._next_run())
        assert result
        if tally.failed_loops and result.ending == "completed":
            return Result("stalled", tally.failed_loops[-1].detail)
        return result

    async def _turn(self, work: Awaitable[Result]) -> Result:
        """Each answer is printed as it comes, since a loop may run for days."""
        try:
            result = await work
        except ClewError as error:
            result, self._cannot_go_on = Result(ending_for(error), str(error)), True
        self._cannot_go_on |= result.ending == "max_budget"
        if result.ending == "completed" and self._script.output_format == "text":
            say(result.text)
        return result

    async def _next_run(self) -> Result:
        self.agent.loop.models.connections.costs.require_budget(self.agent.model)  # before hours of waiting
        await self.agent.wait_for_work()
        return await self.agent.go_on()

    async def _retold(self, goal: Goal) -> Result:
        """A kill may have come between the verdict and the report, so the outcome can be asked for again."""
        from clew.loop.unattended.goal import standing

        self._tally.judged = goal
        if goal.verdict != "met":
            return Result("goal_not_met", standing(goal))
        remark(standing(goal))
        return Result("completed", self.agent.state.answer)

    def _report(self, result: Result, fields: Json) -> None:
        tally, self.status = self._tally, int(result.ending != "completed")
        if self.status:
            complain(result.text)
        if self._script.output_format == "text" and tally.lacked_approval:
            remark('To allow such calls, give rules, as in: --allowedTools Edit "Bash(pytest *)"')
        if tally.steps or tally.judged:
            fields |= self._check_claims()
        if self._messages:
            self._messages.end(tally.result_object(result, self.agent) | fields)
        elif self._script.output_format == "json":
            click.echo(msgspec.json.encode(tally.result_object(result, self.agent) | fields))

    def _check_claims(self) -> Json:
        """Compares the answer with the log. Gives fields for the result, and prints them in text format."""
        from clew.engine.check.screening import may_claim

        tally, state = self._tally, self.agent.state
        goal = state.unattended.goal or tally.judged
        has_run = any(run.id >= tally.first_event for run in state.ledger.runs.values())
        if not (goal or has_run or state.ledger.changed or may_claim(state.answer)):
            return {}
        from clew.cli.report import final_report
        from clew.loop.unattended.goal import up_to_date

        since = tally.first_event or (goal.id if goal else 0)
        report = final_report(self.agent.workspace, state, state.answer, goal, since)
        if self._script.output_format == "text":
            for line in report.lines():
                remark(line)
        fields: Json = {"report": report} if any(msgspec.structs.astuple(report)) else {}
        return fields | ({"goal": goal_object(up_to_date(goal, state))} if goal else {})


def _settled_goal(state: State) -> Goal | None:
    """The goal, if it is settled and nothing has been asked for since."""
    unattended, latest = state.unattended, max((said.id for said in state.words.said), default=0)
    goal = None if unattended.loops or state.queued else unattended.settled
    return goal if goal and goal.judged_at > latest else None
