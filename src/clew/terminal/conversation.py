"""Hands what the user sends to the agent, one piece of work at a time, and wakes it when it has news."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any

from msgspec import Struct

from clew.agent.agent import Agent, Result
from clew.commands.registry import parse_command
from clew.engine.events import UserMessage
from clew.engine.progress import Printing, Progress, ReasoningDelta, TextDelta
from clew.engine.state import LogEvent
from clew.errors import ClewError
from clew.loop.menus import Menu, Option
from clew.terminal.cells import unpainted
from clew.terminal.console import Console
from clew.terminal.editing.completion import EXITS
from clew.terminal.editing.history import History
from clew.terminal.footer import Footer
from clew.terminal.keys import help_lines
from clew.terminal.questions import Questions
from clew.terminal.status_line import StatusLine

_LONG_TURN = 20  # seconds, after which the user has probably looked away
# A message that is typed after one of these is meant for the conversation that it leads to.
_LEAD_ELSEWHERE = ("clear", "resume", "branch", "rewind")


class Conversation:
    def __init__(self, console: Console, questions: Questions, agent: Agent) -> None:
        self.agent = agent
        self.history = History(agent.workspace.project_folder)
        self.waiting: list[str] = []
        """Sent, but not to be handed over until the work in progress has ended."""
        self.is_busy = False
        self.status = StatusLine(agent, console.size, console.changed)
        self.view: Struct | None = None
        """What the latest command showed, until something else is sent."""
        self._console, self._questions, self._transcript = console, questions, console.transcript
        self._current = ""
        """What the user sent to begin the work in progress."""
        self._is_unheard = False
        """`_current` is a message that has yet to reach the log, so no other may go before it."""
        self._footer: Footer | None = None
        self._sent = asyncio.Event()
        self._is_leaving = self._has_left = False
        self._asides: set[asyncio.Task[None]] = set()

    @property
    def footer(self) -> Footer:
        self._footer = self._footer or Footer.of(self.agent)
        return self._footer

    def listen(self, event: LogEvent | Progress) -> None:
        self._console.listen(event)
        if not isinstance(event, TextDelta | ReasoningDelta | Printing):
            self.refresh()
            with self._console.guard():
                self.status.hear(event)
        if not isinstance(event, UserMessage) or event.queued or event.asked:
            return
        if self._is_unheard:
            self._is_unheard = False
            self._save_in_history(self._current)
            asyncio.get_running_loop().call_soon(self._deliver_early)
        elif event.text not in self.agent.mask(self._current):  # it was typed at a question
            with self._console.guard():
                self._transcript.user(event.text)

    def refresh(self) -> None:
        self._footer = None
        self._console.changed()

    def submit(self, text: str) -> None:
        if not text.strip().removeprefix("!"):
            return
        self.view = None
        self.agent.user_is_back()
        if parse_command(text)[0] in EXITS or text.strip() in EXITS:
            self.leave()
            return
        self.history.add(text)
        self.waiting.append(text)
        self._deliver_early()
        if self.is_busy and text in self.waiting:  # a kill before its turn must not lose it
            self._save_in_history(text)
        self._sent.set()

    @property
    def has_undelivered(self) -> bool:
        return bool(self.waiting or self.footer.queued)

    def take_back(self) -> str:
        """Withdraws what was sent but not delivered: the last command that waits, or else all messages."""
        return self.waiting.pop() if self.waiting else "\n".join(self.agent.unqueue())

    def interrupt(self) -> None:
        self.agent.interrupt()
        for aside in self._asides:
            aside.cancel()

    @property
    def can_be_interrupted(self) -> bool:
        return self.is_busy or bool(self._asides)

    def aside(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs it beside the agent's work, until an interrupt."""
        task = asyncio.create_task(work)
        self._asides.add(task)
        task.add_done_callback(self._asides.discard)

    def leave(self) -> None:
        """At once if nothing runs. Otherwise when the user agrees, or the work ends before they answer."""
        self._is_leaving = True
        self._sent.set()
        if self.is_busy or self.waiting or self.agent.jobs:
            self.aside(self._confirm_leaving())

    async def run(self) -> None:
        """Until the user leaves."""
        status = asyncio.create_task(self.status.keep_up())
        try:
            while not self._has_left:
                if self.waiting:
                    await self._work(self.waiting.pop(0))
                elif self._is_leaving and not self.agent.jobs:
                    return
                elif await self._is_stirred():
                    await self._work("")
        finally:
            tasks = [status, *self._asides]
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def _confirm_leaving(self) -> None:
        running = ["The work in progress"] if self.is_busy or self.waiting else []
        running += [f"{job.job}: {job.label}" for job in self.agent.jobs]
        menu = Menu("Leave now?", (Option("Yes, stop and leave"), Option("No, stay")))
        try:
            self._has_left = await self._questions.plainly("Still running", "\n".join(running), menu) == 0
        finally:
            self._is_leaving = False
        if self._has_left:
            self.agent.interrupt()
            self._sent.set()

    async def _is_stirred(self) -> bool:
        """Waits until the user sends something (False) or the agent has work of its own (True)."""
        self._sent.clear()
        sent, stirred = (
            asyncio.create_task(self._sent.wait()),
            asyncio.create_task(self.agent.wait_for_work()),
        )
        try:
            await asyncio.wait([sent, stirred], return_when=asyncio.FIRST_COMPLETED)
            if not self._sent.is_set() and (error := stirred.exception()):
                self._transcript.error(str(error))
                await sent
            return not self._sent.is_set()
        finally:
            sent.cancel()
            stirred.cancel()

    async def _work(self, text: str) -> None:
        """Hands a text over and shows the result. With no text, the agent goes on with its own work."""
        began, place = time.monotonic(), self._place
        self.is_busy, self._current = True, text
        self._is_unheard = self._begins_turn(text)
        self._questions.follows_command = bool(text) and not self._is_unheard
        asyncio.get_running_loop().call_soon(self._deliver_early)
        try:
            result = await self._outcome(text)
        finally:
            self.is_busy = self._questions.follows_command = False
        if self._is_unheard and not (result and result.ending == "completed"):
            self._console.draft.restore(text)
        self._is_unheard = False
        if self._place != place:
            with self._console.guard():
                if self.agent.state.view:
                    self._transcript.line("The conversation so far:", "dim")
                self._transcript.replay(self.agent.state)
        self.show(result)
        was_stopped = result and result.ending == "interrupted"
        was_housekeeping = result and result.from_command and not text
        if time.monotonic() - began > _LONG_TURN and not (was_stopped or was_housekeeping):
            self._console.alert("Waiting for you")

    @property
    def _place(self) -> object:
        """It changes with a move to another session, and with a rewind."""
        return self.agent.log, self.agent.state.rewound if self.agent.log.exists() else ()

    async def _outcome(self, text: str) -> Result | None:
        """None after an error, which has been shown."""
        self.refresh()
        try:
            if not text:
                return await self.agent.go_on()
            with self._console.guard():
                self._transcript.user(self.agent.mask(text))
            if self._begins_turn(text):
                return await self.agent.send(text)  # kept once it is heard, as a hook may refuse it
            self._save_in_history(text)
            return await (self.agent.shell(text[1:]) if text.startswith("!") else self.agent.send(text))
        except (ClewError, OSError) as error:
            with self._console.guard():
                self._transcript.error(str(error))
            return None

    def show(self, result: Result | None) -> None:
        if result:
            with self._console.guard():
                self._transcript.result(result)
                self._add_keys(result.view)
            self.view = result.view
            if result.draft:
                self._console.draft.restore(result.draft)
        self.status.refresh()
        self.refresh()
        self._console.redraw()

    def _add_keys(self, view: Struct | None) -> None:
        """/help is written for every front end, so it cannot list this one's keys."""
        if view:
            from clew.commands.views import Help

            if isinstance(view, Help):
                self._transcript.line("Keys", "bold")
                for line in help_lines(self._console.width(), unpainted):
                    self._transcript.line(line)

    def _deliver_early(self) -> None:
        """Of what waits, queues each message and runs each command that may run in mid-turn."""
        if not self.is_busy or self._is_unheard or self._leads_elsewhere(self._current):
            return
        for text in list(self.waiting):
            if self._leads_elsewhere(text):
                return
            command = self.agent.command_in(text)
            if command and command.any_time:
                self.waiting.remove(text)
                self.aside(self._run_now(text))
            elif not text.startswith("!") and self.agent.is_message(text):
                self.waiting.remove(text)
                self._queue(text)

    def _queue(self, text: str) -> None:
        try:
            self.agent.queue(text)
            self._save_in_history(text)
        except ClewError as error:
            self._transcript.error(str(error))
            self._console.draft.restore(text)

    async def _run_now(self, text: str) -> None:
        self.show(await self._outcome(text))

    def _begins_turn(self, text: str) -> bool:
        """A message, a skill or an MCP prompt."""
        return bool(text) and not text.startswith("!") and not self.agent.command_in(text)

    def _leads_elsewhere(self, text: str) -> bool:
        return (command := self.agent.command_in(text)) is not None and command.name in _LEAD_ELSEWHERE

    def _save_in_history(self, text: str) -> None:
        self.history.keep(text, self.agent.mask(text), self.agent.log)
