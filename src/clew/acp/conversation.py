"""One session in an editor: hands its prompts to the agent, and wakes the agent when it has news."""

import asyncio
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from contextvars import copy_context
from typing import Any, TypeVar

from msgspec.structs import replace

from clew.acp import history, offers, prompts
from clew.acp.buffers import Buffers
from clew.acp.editor import Editor, escaped, fenced
from clew.acp.incoming import Block, Choice
from clew.acp.narrator import Narrator
from clew.acp.questions import Questions
from clew.acp.rpc import Json, RpcError
from clew.agent.agent import Agent
from clew.agent.consent import WITHHELD
from clew.agent.options import Options
from clew.agent.result import Result
from clew.engine.events import Ending, ModeSet, Reply
from clew.engine.progress import Note, Progress
from clew.engine.state import LogEvent
from clew.errors import ClewError
from clew.loop.unsaved_changes import objection_to_change
from clew.store import catalogue
from clew.system.cancelling import cancel_once

T = TypeVar("T")

_FAILURES: tuple[Ending, ...] = ("error", "prompt_too_long", "rapid_refill_breaker")


class Conversation:
    agent: Agent
    """Replaced once if the user trusts the repository, so that the settings that waited can load."""

    def __init__(self, options: Options, editor: Editor) -> None:
        self.editor, self._options = editor, options
        self.narrator = Narrator(editor, lambda: self.agent)
        self._questions = Questions(editor, self.narrator, self._turns)
        self._buffers = Buffers(editor, self._questions, options.cwd)
        self._cleanup = AsyncExitStack()
        self._is_closed = self._may_bypass = self._was_cut_off = False
        self._chosen: dict[str, str] = {}
        """In the editor's pickers, to be given to a replacement agent too."""
        self._told: dict[str, Json] = {}
        """The latest update of each kind that is sent only when it changes."""

        self._asking_trust = asyncio.Lock()
        self._is_trust_settled = False
        self._early_notes: set[str] = set()
        self._reopening: asyncio.Task[None] | None = None

        self._prompts: set[asyncio.Task[Result]] = set()
        self._watching: asyncio.Task[None] | None = None
        self._woken: asyncio.Task[Result] | None = None
        """The latest turn that no prompt began."""

    async def open(self) -> None:
        questions = self._questions
        self.agent = Agent(self._options, self._hear, ask=questions.permission, choose=questions.choose)
        await self._cleanup.enter_async_context(self.agent)
        self._may_bypass = self.agent.mode == "bypassPermissions"  # only where the user began with it
        self._tell_commands()

    async def close(self) -> None:
        self._is_closed = True
        work = list(filter(None, [*self._turns(), self._reopening, self._watching]))
        for task in work:
            cancel_once(task)
        await asyncio.gather(*work, return_exceptions=True)
        await self._cleanup.aclose()

    @property
    def settings(self) -> Json:
        return offers.settings(self._pickers)

    def first_settings(self) -> Json:
        """For the response that opens the session. From then on, each change is told."""
        self._told |= self._settings_as_updates()
        return self.settings

    async def set(self, choice: Choice) -> bool:
        """It binds the next call or request, in mid-turn too. False if it is not on offer."""
        if self._reopening:
            await asyncio.shield(self._reopening)
        name, value = choice.config_id, choice.value
        picker = self._pickers.get(name)
        if not (picker and isinstance(value, str) and value in picker.options):
            return False
        await self._apply(name, value)
        self._chosen[name] = value
        self._tell_settings()
        return True

    async def prompt(self, blocks: list[Block]) -> str:
        """Gives the stop reason."""
        work = self._spawn(self._answer(blocks))
        self._prompts.add(work)
        if self._watching:
            self._watching.cancel()
        try:
            result = await work
        except asyncio.CancelledError:
            return "cancelled"
        except Exception:
            if not work.cancelling():
                raise
        finally:
            self._prompts.discard(work)
            if not self._is_closed:
                self._after_work()
                # Not before a first prompt: a session that is opened only to be read must spend nothing.
                if self._is_trust_settled and not self._prompts:
                    self._watching = self._spawn(self._watch())
        # Whatever went wrong while it unwound, the protocol wants a cancelled turn reported as such.
        return "cancelled" if work.cancelling() else self._stop_reason(result)

    def cancel(self) -> None:
        for turn in self._turns():
            cancel_once(turn)

    def _turns(self) -> list[asyncio.Task[Result]]:
        return list(filter(None, [*self._prompts, self._woken]))

    @property
    def _pickers(self) -> dict[str, offers.Picker]:
        return offers.pickers(self.agent, may_bypass=self._may_bypass)

    def _spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        context = copy_context()
        context.run(objection_to_change.set, self._buffers.objection)
        return asyncio.create_task(work, context=context)

    def _hear(self, event: LogEvent | Progress) -> None:
        match event:
            case Note() if not self._is_trust_settled:
                # The question of trust says more than its warning, and a replacement agent repeats the rest.
                if event.text.startswith(WITHHELD) or event.text in self._early_notes:
                    return
                self._early_notes.add(event.text)
            case ModeSet():
                self._tell_settings()
            case Reply():
                self._was_cut_off = event.stop == "length"
        self.narrator.hear(event)

    async def _apply(self, name: str, value: str) -> None:
        agent = self.agent
        if name == "mode":
            agent.set_mode(value)
        elif not agent.is_busy:
            await agent.send(f"/clew:{name} {value}")
        elif name == "model":  # the command would wait for the turn to end
            await agent.set_model(value)
        else:
            agent.set_effort(value)

    async def _answer(self, blocks: list[Block]) -> Result:
        await self._settle_trust()
        agent = self.agent
        prompt = prompts.split(blocks, lambda path: agent.loop.gate.policy.may_read(path))
        command = agent.command_in(prompt.text)
        if command and (instead := offers.NOT_IN_AN_EDITOR.get(command.name)):
            raise RpcError(f"/{command.name} is not available in an editor. {instead}")
        for line in prompt.left_out:
            self.editor.say(escaped(line))
        if command and prompt.attachments:
            self.editor.say(f"/{command.name} takes no attachments, so they were not sent.")
        is_plain = prompt.text.strip() and agent.is_message(prompt.text) and not prompt.attachments
        if is_plain and self._woken and not self._woken.done():
            return await self._join(self._woken, prompt.text)
        result = await agent.send(prompt.text, attachments=prompt.attachments)
        self._show(result, is_markdown=bool(command and command.name == "btw"))
        return result

    def _stop_reason(self, result: Result) -> str:
        """Never "refusal": an editor takes that to mean that the turn is forgotten, and hides it."""
        if result.ending in _FAILURES:
            raise ClewError(result.text)
        if result.ending == "no_answer" and self._was_cut_off:
            return "max_tokens"
        return "max_turn_requests" if result.ending == "max_turns" else "end_turn"

    async def _join(self, woken: asyncio.Task[Result], text: str) -> Result:
        """A turn that no prompt began hears the message at its next step, and is then this prompt's."""
        self.agent.queue(text)
        try:
            result = await woken
        except asyncio.CancelledError:
            if not self._is_closed:
                self.agent.unqueue()
            raise
        if self.agent.state.queued:
            result = await self.agent.go_on()
            self._show(result)
        return result

    async def _settle_trust(self) -> None:
        """At the first prompt, since an editor can be asked nothing of a session that it has yet to show."""
        async with self._asking_trust:
            workspace = self.agent.workspace
            if not (self._is_trust_settled or self._reopening) and workspace.withheld:
                if await self._questions.trust(workspace):
                    workspace.remember_trust()
                    self._reopening = self._spawn(self._reopen())
                # If the editor cancelled the question, that takes effect here, and it is put again next time.
                await asyncio.sleep(0)
            if self._reopening:
                await asyncio.shield(self._reopening)
            self._is_trust_settled = True

    async def _reopen(self) -> None:
        await self._cleanup.aclose()
        if self.agent.log.exists():
            self._options = replace(self._options, resume=self.agent.session_id, session_id=None)
        await self.open()
        for name, value in self._chosen.items():
            await self._apply(name, value)
        self._tell_settings()

    async def _watch(self) -> None:
        while True:
            if self._woken:
                await asyncio.wait([self._woken])
            try:
                await self.agent.wait_for_work()
            except (ClewError, OSError) as error:
                self.editor.say(escaped(str(error)))
                return
            self._woken = self._spawn(self._go_on())

    async def _go_on(self) -> Result:
        try:
            result = await self.agent.go_on()
        except (ClewError, OSError) as error:
            result = Result("error", str(error))
        finally:
            self._after_work()
        if result.ending in _FAILURES and not self._prompts:
            self.editor.say(escaped(result.text))
        self._show(result)
        return result

    def _show(self, result: Result, *, is_markdown: bool = False) -> None:
        """What no event has shown: a command's output, or why a turn stopped early."""
        if result.text and (result.from_command or result.ending not in ("completed", *_FAILURES)):
            plain = fenced if "\n" in result.text else escaped
            self.editor.say(result.text if is_markdown else plain(result.text))
        if result.draft:
            self.editor.say(f"The prompt was:\n\n{fenced(result.draft)}")

    def _after_work(self) -> None:
        if not self.agent.is_busy:
            self.narrator.settle()
        self._tell_commands()
        self._tell_settings()
        for entry in catalogue.entries([self.agent.log]):
            if entry.name or entry.opening:
                self._tell("session_info_update", history.title_and_time(entry))

    def _tell_commands(self) -> None:
        self._tell("available_commands_update", {"availableCommands": offers.commands(self.agent)})

    def _tell_settings(self) -> None:
        if "config_option_update" in self._told:  # or else the response that opens the session will
            for kind, fields in self._settings_as_updates().items():
                self._tell(kind, fields)

    def _settings_as_updates(self) -> dict[str, Json]:
        return {
            "current_mode_update": {"currentModeId": self.agent.mode},
            "config_option_update": {"configOptions": self.settings["configOptions"]},
        }

    def _tell(self, kind: str, fields: Json) -> None:
        if self._told.get(kind) != fields:
            self._told[kind] = fields
            self.editor.update(kind, fields)
