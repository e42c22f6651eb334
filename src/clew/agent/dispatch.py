"""Holds the current session, and hands each input to a command or to the loop."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

from clew.agent.open_session import OpenSession, Run
from clew.agent.result import Result
from clew.commands.effects import Refill, Show, Switch, Work
from clew.commands.registry import Command, command_named, parse_command, unknown_command
from clew.engine.events import Notice
from clew.engine.quoting import from_clew
from clew.engine.unattended import Repeat
from clew.errors import ClewError
from clew.loop.unattended import schedule
from clew.workspace.workspace import UnknownSkillError

if TYPE_CHECKING:
    from clew.loop.input.attachments import Attachment

_GO_ON = Notice("nudge", from_clew("The session was resumed. Go on with the work in progress."))
_NOTHING_WAITS = 'This session has no work in progress. Give a prompt, as in: clew -p -c "now add a test".'


class Dispatch:
    def __init__(self, run: Run, first: OpenSession) -> None:
        self.open = first
        self._run, self._skills = run, run.workspace.skills
        self._is_unprompted = not first.log.exists()
        """The session that this run began is new, and has had no message."""
        self._is_stuck = False
        """A turn could not be begun, so nothing wakes the agent until the user has spoken."""

    def invocation(self, text: str) -> tuple[str, str] | None:
        """The name and arguments, unless the text is a plain message."""
        name, arguments = parse_command(text, self._skills)
        return (name, arguments) if name else None

    def command_in(self, text: str) -> Command | None:
        name, arguments = parse_command(text, self._skills)
        command = command_named(name, self._skills)
        return command.with_arguments(arguments) if command else None

    async def handle(
        self, text: str, piped: str = "", attachments: "Sequence[Attachment]" = (), *, literal: bool = False
    ) -> Result:
        self._is_stuck = False
        if not literal and (command := self.command_in(text)):
            return await self.run_command(command, text, piped)
        idle, invoked = self.open.idle, None if literal else self.invocation(text)
        await self._receive(text, piped, invoked, attachments, literal=literal)
        if await idle.wants_summary():  # only now, so that the message is saved
            self.open.loop.ladder.compact_soon("")
        return await self._turn()

    async def run_command(
        self, command: Command, text: str, piped: str = "", *, in_mid_turn: bool = False
    ) -> Result:
        if command.needs_history and not self.open.log.exists():
            raise ClewError(
                f"This session is new, so /{command.name} has nothing to work on. See --continue."
            )
        loop = self.open.loop
        if not (in_mid_turn or (command.keeps_view and loop.session.state.view)):
            await self.open.intake.prepare()
        outcome = await command.run(loop, self._run.masker.mask(parse_command(text)[1]))
        if piped and not (isinstance(outcome, Work) and outcome.message):
            self._run.warn(f"/{command.name} takes no piped input, so that was not sent.")
        match outcome:
            case Work(message=""):
                return await self.wake()
            case Work():
                await self._receive(outcome.message, piped, None)
                outcome.then()
                return await self._turn()
            case Switch():
                await self._switch(outcome)
                return _command_result(outcome.text)
            case Show():
                return Result("completed", outcome.text, from_command=True, view=outcome.view)
            case Refill():
                return Result("completed", outcome.text, from_command=True, draft=outcome.draft)
            case str():
                return _command_result(outcome)

    async def wait_for_work(self) -> None:
        if self._initial_prompt:
            return
        if self._is_stuck or not (self.open.is_begun or self.open.log.exists()):
            await asyncio.Future()
        loop = self.open.loop
        # Answers alone are left over from a turn that the user stopped, and go with their next message.
        if any(not each.asked for each in loop.session.state.queued):
            return
        waits = [
            asyncio.create_task(loop.background.until_result()),
            asyncio.create_task(self.open.idle.until_work()),
            asyncio.create_task(schedule.until_due(loop.session.state, self._run.clock)),
        ]
        try:
            done, _ = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for wait in waits:
                wait.cancel()

    async def wake(self) -> Result:
        """Begins whatever is due without a message from the user."""
        intake, state = self.open.intake, self.open.loop.session.state
        has_news = state.queued or intake.loop.jobs.finished
        if not has_news and (repeat := schedule.due_now(state, self._run.clock)):
            return await self._repeat(repeat)  # a run that fails is put off, so it cannot spin
        if self._initial_prompt:
            return await self._send_initial_prompt()
        if not has_news and self.open.idle.has_work:
            return _command_result(await self.open.idle.work())
        self._is_stuck = True
        is_finished = not state.words.said or state.words.said[-1].status == "finished"
        if is_finished and not (has_news or state.woken or state.unattended.goal):
            raise ClewError(_NOTHING_WAITS)
        await (intake.wake("news") if has_news else intake.wake("resumed", [_GO_ON]))
        self._is_stuck = False
        return await self._turn()

    @property
    def _initial_prompt(self) -> str:
        """That of `--agent`, for as long as it has yet to be sent."""
        definition = self.open.resources.role.definition
        return definition.initial_prompt if definition and self._is_unprompted else ""

    async def _send_initial_prompt(self) -> Result:
        initial, self._is_unprompted = self._initial_prompt, False
        return await self.handle(initial)

    async def _receive(
        self,
        text: str,
        piped: str,
        invoked: tuple[str, str] | None,
        attachments: "Sequence[Attachment]" = (),
        *,
        literal: bool = False,
    ) -> None:
        """Adds a message to the conversation. The first is put after the agent's initial prompt."""
        if initial := self._initial_prompt:
            if self.command_in(initial) or (invoked and self.invocation(initial)):
                await self._send_initial_prompt()  # the two cannot share a message
            else:
                text = f"{initial}\n\n{text}"
                invoked = invoked or self.invocation(initial)
        try:
            await self.open.intake.receive(text, piped, invoked, attachments, literal=literal)
        except UnknownSkillError:
            assert invoked
            raise unknown_command(invoked[0], self._skills) from None
        self._is_unprompted = False

    async def _repeat(self, repeat: Repeat) -> Result:
        from clew.loop.unattended.repeat_run import RepeatRun

        run = RepeatRun(self.open.intake, repeat, self._run.clock)
        if told := run.if_expired():
            return _command_result(told)
        with run:
            if command := self.command_in(repeat.prompt):
                result = await self.run_command(command, repeat.prompt)
            else:
                await run.begin(self.invocation(repeat.prompt))
                result = await self._turn()
            run.ended(result.ending, result.text)
        return result

    async def _turn(self) -> Result:
        self._run.warn()
        loop = self.open.loop
        ended = await loop.turn(self._run.options.max_turns)
        if ended.ending != "completed":
            return Result(ended.ending, ended.detail)
        form = loop.resources.structured_output
        return Result("completed", form.text if form else loop.session.state.answer)

    async def _switch(self, switch: Switch) -> None:
        """The other session is opened first, so that a failure leaves the user where they were."""
        left, other = self.open, OpenSession(self._run, switch.log, switch.source)
        try:
            if switch.source == "resume":
                await other.start()
            else:
                await other.start(left.models.choice, left.mode)
        except BaseException:
            await other.close("other")
            raise
        self.open, self._is_unprompted = other, False
        await left.close("clear" if switch.source == "clear" else "resume")


def _command_result(text: str) -> Result:
    return Result("completed", text, from_command=True)
