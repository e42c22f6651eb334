"""The input while there is a conversation: what its keys do, and what is shown around it."""

import asyncio
import time
from collections.abc import Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace
from prompt_toolkit.filters import Condition
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.key_binding.key_bindings import ConditionalKeyBindings, KeyBindingsBase

from clew.agent.agent import Result
from clew.commands.editor import edit
from clew.errors import ClewError
from clew.loop.menus import Menu, Option
from clew.terminal.cells import cut, cut_styled
from clew.terminal.console import Console
from clew.terminal.conversation import Conversation
from clew.terminal.dialog import Dialog
from clew.terminal.editing.completion import Completion
from clew.terminal.editing.images import from_clipboard
from clew.terminal.keys import bind, help_lines

if TYPE_CHECKING:
    from clew.commands.views import UsageReport

# In seconds.
_DOUBLE_PRESS = 1.0
_NOTICE = 3.0
_LONE_LETTER = 0.5  # after which a letter is taken as a key, and not the start of a word

_PERIODS = {"d": "day", "w": "week"}
_MOST_WAITING = 5
_MODES = ("default", "acceptEdits", "plan")


class Prompt:
    def __init__(self, console: Console, conversation: Conversation, scratch: Path) -> None:
        """`scratch` is a private folder that lasts as long as the run."""
        self._console, self._conversation, self._scratch = console, conversation, scratch
        self._agent, self._draft = conversation.agent, console.draft
        self._completion = Completion(self._draft.buffer, self._agent, console.redraw)
        # Skipping permissions is within reach only of a run that began with it.
        self._modes = list(dict.fromkeys([*_MODES, self._agent.mode]))
        self._width = console.width()
        self._shows_help = False
        self._notice, self._notice_ends = "", 0.0
        self._escaped_at = -_DOUBLE_PRESS
        self._draft.buffer.on_text_changed += lambda _: self._on_typing()
        self._draft.buffer.on_cursor_position_changed += lambda _: self._on_moving()
        self.keys = self._bindings()

    def above(self, width: int, height: int) -> list[str]:
        """What waits for the turn to end. The transcript itself shows the agent's queue of messages."""
        paint, waiting = self._console.transcript.paint, self._conversation.waiting
        shown = waiting[: min(height // 2, _MOST_WAITING)] if self._conversation.is_busy else []
        return [paint(f"> {cut(text, width - 12)} · waiting", "dim") for text in shown]

    def below(self, width: int, height: int) -> list[str]:
        transcript = self._console.transcript
        notice = self._notice if time.monotonic() < self._notice_ends else ""
        if self._shows_help:
            return help_lines(width, transcript.paint)[:height]
        if self._console.is_dumb:
            return [notice] if notice else []
        if self._completion.is_open:
            return self._completion.lines(width, height, transcript.paint)
        conversation = self._conversation
        if width != self._width:
            self._width = width
            conversation.status.refresh()
        footer = conversation.footer.line(width, notice or self._hint, transcript, is_urgent=bool(notice))
        return [footer, *(f"  {cut_styled(line, width - 2)}" for line in conversation.status.lines)][:height]

    def interrupt(self) -> None:
        """Ctrl-C, which never ends the session."""
        if self._conversation.can_be_interrupted:
            self._conversation.interrupt()
        elif self._draft.text:
            self._clear()
        else:
            self._tell("Ctrl+D or /exit leaves")

    @property
    def _hint(self) -> str:
        if self._draft.is_shell:
            return "runs in your shell"
        if self._usage:
            return "d for the day, w for the week"
        if not self._conversation.is_busy:
            return "" if self._draft.text else "? for keys"
        if self._draft.text:
            return "Enter queues it"
        return "↑ edits the queue" if self._conversation.has_undelivered else ""

    @property
    def _usage(self) -> "UsageReport | None":
        if not (view := self._conversation.view):
            return None
        from clew.commands.views import UsageReport

        return view if isinstance(view, UsageReport) else None

    def _bindings(self) -> KeyBindingsBase:
        keys, console, conversation = KeyBindings(), self._console, self._conversation
        focus = console.focus

        def is_blank() -> bool:
            return not (self._draft.text or focus.dialog)

        bind(keys, "enter", to=self._enter)
        bind(keys, "c-j", to=self._enter, when=lambda: console.is_dumb)  # as an editor's shell sends it
        bind(keys, "escape", to=self._escape)
        bind(keys, "c-c", to=self.interrupt)
        bind(keys, "up", "c-p", to=lambda: self._vertical(-1))
        bind(keys, "down", "c-n", to=lambda: self._vertical(1))
        bind(keys, "tab", to=self._completion.accept, when=lambda: not focus.dialog)
        bind(keys, "s-tab", to=self._next_mode)
        bind(keys, "c-o", to=self._expand)
        bind(keys, "c-t", to=self._toggle_tasks)
        bind(keys, "c-b", to=self._to_background, when=lambda: conversation.is_busy)
        bind(keys, "c-r", to=lambda: self._start(self._search()), when=lambda: not focus.dialog)
        bind(keys, "c-g", "c-x c-e", to=lambda: self._start(self._edit()))
        bind(keys, "c-v", "escape v", to=lambda: self._start(self._paste_image()))
        bind(keys, "c-d", to=conversation.leave, when=is_blank)
        bind(keys, "?", to=self._toggle_help, when=is_blank)
        return ConditionalKeyBindings(keys, Condition(lambda: not focus.is_on_dialog))

    def _on_typing(self) -> None:
        self._shows_help, self._notice, self._escaped_at = False, "", -_DOUBLE_PRESS
        if self._usage and self._draft.text in _PERIODS:
            asyncio.get_running_loop().call_later(_LONE_LETTER, self._show_period)
        elif self._draft.text:
            self._conversation.view = None
        if self._draft.is_recalled or self._console.is_dumb or self._console.focus.dialog:
            self._completion.close()
        else:
            self._completion.update()

    def _show_period(self) -> bool:
        """After /usage, a lone `d` or `w` shows the day or the week. False if there is none."""
        usage = self._usage
        if not usage or self._draft.text not in _PERIODS:
            return False
        view = replace(usage, shown=_PERIODS[self._draft.take()])
        self._conversation.show(Result("completed", "", from_command=True, view=view))
        return True

    def _on_moving(self) -> None:
        if self._completion.is_open:
            self._completion.update()

    def _enter(self) -> None:
        buffer, offer = self._draft.buffer, self._completion.chosen
        if not self._console.focus.may_send or self._show_period():
            return
        if offer and not self._completion.is_typed_out:
            self._completion.accept()
            if not offer.is_whole:
                return
            self._draft.replace(self._draft.text.rstrip())
        if buffer.document.char_before_cursor == "\\" and buffer.cursor_position:
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        else:
            self._completion.close()
            self._conversation.submit(self._draft.take())

    def _escape(self) -> None:
        if self._completion.is_open or self._shows_help:
            self._completion.close()
            self._shows_help = False
        elif self._conversation.can_be_interrupted:
            self._conversation.interrupt()
        elif time.monotonic() - self._escaped_at > _DOUBLE_PRESS:
            self._escaped_at = time.monotonic()
            self._tell(f"Esc again {'clears it' if self._draft.text else 'rewinds'}", _DOUBLE_PRESS)
        elif self._draft.text:
            self._clear()
        else:
            self._notice, self._escaped_at = "", -_DOUBLE_PRESS
            self._conversation.submit("/rewind")

    def _clear(self) -> None:
        self._completion.close()
        self._conversation.history.add(self._draft.take())
        self._escaped_at = -_DOUBLE_PRESS
        self._tell("↑ brings it back")

    def _vertical(self, step: int) -> None:
        if self._completion.is_open:
            self._completion.move(step)
        elif self._draft.move(step, self._console.width()) or self._console.focus.dialog:
            return
        elif step < 0 and not self._draft.text and self._conversation.has_undelivered:
            self._draft.restore(self._conversation.take_back())
        else:
            self._draft.recall(-step, self._conversation.history.entries)

    def _next_mode(self) -> None:
        mode = self._agent.mode
        following = self._modes.index(mode) + 1 if mode in self._modes else 0
        try:
            self._agent.set_mode(self._modes[following % len(self._modes)])
        except ClewError as error:
            self._tell(str(error))
        if self._console.is_dumb:
            self._tell(f"{self._agent.mode} mode")
        self._conversation.refresh()

    def _expand(self) -> None:
        with self._console.guard():
            self._console.transcript.expand()

    def _to_background(self) -> None:
        if not self._agent.to_background():
            self._tell("No command is running")

    def _toggle_tasks(self) -> None:
        self._console.transcript.tasks_shown = not self._console.transcript.tasks_shown
        self._console.redraw()

    def _toggle_help(self) -> None:
        self._shows_help = not self._shows_help

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        """In the background, with any failure as a notice in the footer."""

        async def reported() -> None:
            try:
                await work
            except (ClewError, OSError) as error:
                self._tell(str(error))
            self._console.redraw()

        self._conversation.aside(reported())

    async def _search(self) -> None:
        entries = self._conversation.history.entries
        menu = Menu("Search the history", tuple(map(Option, entries)), searchable=True)
        if picked := await self._console.ask(Dialog(menu, list), "key"):
            if self._draft.text:
                self._conversation.history.add(self._draft.take())
            self._draft.replace(entries[picked.positions[0]])
            self._completion.close()

    async def _edit(self) -> None:
        path = self._scratch / "message.md"
        path.write_bytes(self._draft.whole.encode(errors="surrogateescape"))
        if not await edit(path, self._agent.workspace):
            raise ClewError("EDITOR is not set")
        text = path.read_text("utf-8-sig", errors="replace").rstrip("\n")
        if text != self._draft.whole:
            self._draft.replace(text)

    async def _paste_image(self) -> None:
        self._draft.attach(await from_clipboard(self._scratch, self._agent.workspace.env))

    def _tell(self, notice: str, seconds: float = _NOTICE) -> None:
        self._notice, self._notice_ends = notice, time.monotonic() + seconds
        asyncio.get_running_loop().call_later(seconds, self._console.changed)
