"""`--input-format stream-json`: any number of turns, until the input ends.

Each message gets a turn and a result of its own, unless it is sent into a turn that has another step to go.
"""

import asyncio
from collections import deque
from contextlib import AsyncExitStack, suppress
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from clew.agent.agent import Result
from clew.agent.options import Options
from clew.cli.headless import Run
from clew.cli.result import Json
from clew.cli.script import Script
from clew.cli.stream import setup
from clew.cli.stream.approvals import Approver
from clew.cli.stream.channel import Arrival, Channel
from clew.cli.stream.controls import Controls, message_id
from clew.cli.stream.host import Host
from clew.cli.stream.incoming import ControlRequest, UserLine, contents
from clew.cli.stream.lines import Lines
from clew.cli.stream.messages import Messages
from clew.engine.events import ToolResult, UserMessage
from clew.engine.progress import Note, Progress
from clew.engine.state import LogEvent
from clew.errors import ClewError
from clew.system.cancelling import cancel_once


class _Prompt(Struct):
    line: UserLine
    came_in: int | None
    """The number of the turn that was under way when it arrived."""
    is_called_off: bool = False


async def converse(options: Options, script: Script, first_message: str) -> int:
    lines = Lines()
    channel = Channel(lines)
    early: list[Arrival] = [UserLine({"content": first_message})] if first_message else []
    # What `initialize` brings must be known before the agent is made.
    opening = None
    match first := await channel.arrivals.get():
        case ControlRequest(request={"subtype": "initialize"}):
            opening = first
        case _:
            early.append(first)
    async with AsyncExitStack() as stack:
        try:
            host = Host(channel, opening.request if opening else {})
            script = replace(
                script, forward_subagent_text=script.forward_subagent_text or host.asked.forward_subagent_text
            )
            conversation = _Conversation(
                replace(options, flags=host.added_to(options.flags)), script, lines, channel
            )
            run = await stack.enter_async_context(conversation.run)
        except ClewError as error:
            if opening:
                channel.respond(opening, error)
            raise
        if host.ignored:
            run.listen(Note(f"Not supported in initialize, so ignored: {', '.join(host.ignored)}"))
        if opening:
            channel.respond(opening, setup.greeting(run.agent))
        await lines.while_read(conversation.serve(early))
    return run.status


class _Conversation:
    def __init__(self, options: Options, script: Script, lines: Lines, channel: Channel) -> None:
        self._script, self._channel = script, channel
        self._messages = Messages(lines, script)
        tool = script.permission_prompt_tool
        self.run = Run(
            options, script, self._messages, Approver(tool, channel) if tool else None, listener=self._listen
        )
        self._agent = self.run.agent
        self._waiting: deque[_Prompt] = deque()
        self._turns = 0
        self._current: _Prompt | None = None
        self._joined: dict[int, _Prompt] = {}
        """Those that were sent into this turn, by the event that holds each."""
        self._message_ids: dict[str, str] = {}
        """From the host's own id for each message to Clew's."""
        self._has_ended = False
        self._news = asyncio.Event()

    async def serve(self, early: list[Arrival]) -> None:
        tasks = [asyncio.create_task(self._receive(early)), asyncio.create_task(self._work())]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                cancel_once(task)
            await asyncio.wait(tasks)

    async def _receive(self, early: list[Arrival]) -> None:
        """In order, so that a message never overtakes a change of model or mode."""
        controls = Controls(self._agent, self._interrupt, self._message_ids)
        while (arrival := early.pop(0) if early else await self._channel.arrivals.get()) is not None:
            match arrival:
                case UserLine():
                    self._waiting.append(_Prompt(arrival, self._turns if self._agent.is_busy else None))
                    self._news.set()
                case ControlRequest():
                    try:
                        self._channel.respond(arrival, await controls.obey(arrival.request))
                    except ClewError as error:
                        self._channel.respond(arrival, error)
                case ClewError():
                    self.run.listen(Note(str(arrival)))
                    self._messages.system("input_error", error=str(arrival))
        self._has_ended = True
        self._news.set()

    async def _work(self) -> None:
        while self._waiting or not self._has_ended:
            if self._waiting:
                self._turns, self._current, self._joined = self._turns + 1, self._waiting.popleft(), {}
                await self.run.answer(partial(self._turn, self._current), self._answered)
                self._current = None
            elif await self._loop_is_due():
                self._turns, self._joined = self._turns + 1, {}
                await self.run.answer(self._agent.go_on, self._answered)

    async def _loop_is_due(self) -> bool:
        """Waits until a `/loop` is due, or the host sends something."""
        self._news.clear()
        waits: list[asyncio.Task[object]] = [asyncio.create_task(self._news.wait())]
        if self._turns and self._agent.state.unattended.loops:
            waits.append(asyncio.create_task(self._agent.wait_for_work()))
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()
        return not self._news.is_set()

    async def _turn(self, prompt: _Prompt) -> Result:
        if prompt.is_called_off:
            return Result("interrupted", "Interrupted.")
        text, attachments = contents(prompt.line)
        return await self._agent.send(text, attachments=attachments, literal=prompt.line.client_composed)

    def _answered(self) -> Json:
        """Fields for a turn's result. A message that joined it but was never heard gets a turn of its own."""
        unheard = [self._joined.pop(one.id) for one in self._agent.state.queued if one.id in self._joined]
        if unheard:
            self._agent.unqueue()
            self._waiting.extendleft(reversed(unheard))
        prompts = filter(None, [self._current, *self._joined.values()])
        ids = [prompt.line.uuid for prompt in prompts if prompt.line.uuid]
        return {"queued_turn_count": len(self._waiting)} | ({"user_message_uuids": ids} if ids else {})

    def _interrupt(self) -> None:
        if self._agent.is_busy:
            self._agent.interrupt()
        elif about_to_begin := self._current or next(iter(self._waiting), None):
            about_to_begin.is_called_off = True

    def _listen(self, event: LogEvent | Progress) -> None:
        match event:
            case ToolResult() if not self._agent.state.unanswered:
                self._send_into_turn()
            case UserMessage(asked=""):
                if prompt := self._joined.get(event.queued) if event.queued else self._current:
                    self._acknowledge(prompt.line, event)

    def _send_into_turn(self) -> None:
        """At the end of a step, so that no call of the model's is cut off. Only plain words can join."""
        with suppress(ClewError):  # the message's own turn will report it
            while self._waiting and (prompt := self._waiting[0]).came_in == self._turns:
                text, attachments = contents(prompt.line)
                if attachments or prompt.line.client_composed or not self._agent.is_message(text):
                    return
                self._agent.queue(text)
                self._joined[self._agent.state.queued[-1].id] = self._waiting.popleft()

    def _acknowledge(self, line: UserLine, saved: UserMessage) -> None:
        own = message_id(self._agent, saved.id)
        self._message_ids[line.uuid or own] = own
        if self._script.replay_user_messages:
            self._messages.replay(contents(line)[0], line.uuid or own)
