"""Owns the terminal while Clew runs: reads its keys, composes each frame, and always gives it back."""

import asyncio
import signal
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, redirect_stderr
from functools import lru_cache
from typing import Protocol

from prompt_toolkit.application import Application, in_terminal
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.key_binding.key_bindings import DynamicKeyBindings, KeyBindingsBase, merge_key_bindings
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import Layout, Window
from prompt_toolkit.output import DummyOutput

from clew.commands import editor
from clew.engine.progress import Progress
from clew.engine.state import LogEvent
from clew.loop.menus import Picked
from clew.terminal.alerts import alert
from clew.terminal.canvas import Canvas, DumbCanvas, Frame
from clew.terminal.cells import cut, shown, unpainted
from clew.terminal.dialog import Dialog
from clew.terminal.editing.draft import Draft
from clew.terminal.focus import Cause, Focus
from clew.terminal.keys import dialog_keys, draft_keys, unknown_sequences
from clew.terminal.strays import Strays
from clew.terminal.text import inert
from clew.terminal.transcript import Transcript

# All in seconds.
_FRAME = 0.04
_ANIMATION_FRAME = 0.1
_LONE_ESCAPE = 0.04  # after which an Escape is a key, and not the start of a sequence
# How long a busy thread may keep the interpreter. A key's echo has to get it back after each system call,
# so Python's own 5 ms adds up to a visible delay.
_THREAD_TURN = 0.0005


class Surround(Protocol):
    """What a conversation adds to the bare input."""

    keys: KeyBindingsBase

    def above(self, width: int, height: int) -> list[str]: ...
    def below(self, width: int, height: int) -> list[str]: ...


class Console:
    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self.is_dumb = env.get("TERM") in ("dumb", "unknown")
        self._canvas = (DumbCanvas if self.is_dumb else Canvas)(self._frame, env)
        self.transcript = Transcript(
            self._write, self.width, {**env, "NO_COLOR": "1"} if self.is_dumb else env
        )
        self.transcript.on_change = self.changed
        self.draft = Draft()
        self.surround: Surround | None = None
        self.entered: list[str] = []
        """What was sent before there was a conversation to take it."""
        self.on_interrupt: Callable[[], None] = self.quit
        self.alert_channel = "auto"
        self.focus = Focus(self.draft, self.redraw)
        self._next_frame: asyncio.TimerHandle | None = None
        self._owner: asyncio.Task[object] | None = None
        self._asking = asyncio.Lock()
        self._is_lent = False
        self._ends_blank = True
        self._faults: set[str] = set()
        # The live area is drawn again after a change or a resize, but not for each key.
        self._live = lru_cache(1)(lambda _width, height: self.transcript.live(height))
        self._strays = Strays(lambda line: self.transcript.line(line, "dim"), self.changed)
        added = DynamicKeyBindings(lambda: self.surround.keys if self.surround else None)
        self._app = Application[None](
            Layout(Window(self.focus.control)),
            key_bindings=merge_key_bindings(
                [draft_keys(self), added, dialog_keys(self), unknown_sequences()]
            ),
            input=Vt100Input(sys.stdin),
            output=DummyOutput(),
            erase_when_done=True,
            max_render_postpone_time=None,
            terminal_size_polling_interval=None,
        )
        self._app.renderer, self._app.ttimeoutlen = self._canvas, _LONE_ESCAPE
        self._app.key_processor.after_key_press += lambda _: self._after_key()

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """The block is cancelled if the terminal goes away."""
        loop, started = asyncio.get_running_loop(), asyncio.Event()
        loop.add_signal_handler(signal.SIGINT, lambda: None if self._is_lent else self.on_interrupt())
        loop.set_exception_handler(
            lambda _, context: self._report(context.get("exception") or context["message"])
        )
        self._owner = asyncio.current_task()
        editor.lend_terminal.set(self.lent)
        sys.setswitchinterval(_THREAD_TURN)
        with redirect_stderr(self._strays), self._app.input.raw_mode():
            running = asyncio.create_task(self._run(started))
            try:
                await started.wait()
                self._take_early_keys()
                yield
            finally:
                self.focus.dialog = self.surround = None
                self.transcript.flush()
                if unsent := "\n".join(filter(None, [*self.entered, self.draft.whole])):
                    self._write(f"Not sent:\n{inert(unsent)}\n")
                running.cancel()
                try:
                    await asyncio.wait([running])
                finally:
                    self._canvas.erase()
                    loop.set_exception_handler(None)

    @asynccontextmanager
    async def lent(self) -> AsyncIterator[None]:
        """Hands the terminal to another program. What happens meanwhile is drawn afterwards."""
        await self.transcript.settled()
        async with in_terminal():
            self._is_lent = True
            self.focus.to_draft()
            try:
                yield
            finally:
                # A Ctrl-C that was meant for the other program may still be on its way here.
                asyncio.get_running_loop().call_later(_FRAME, setattr, self, "_is_lent", False)
                self.focus.to_draft()

    def width(self) -> int:
        return self._canvas.size.columns

    def size(self) -> tuple[int, int]:
        return self._canvas.size

    def listen(self, event: LogEvent | Progress) -> None:
        with self.guard():
            self.transcript(event)

    @contextmanager
    def guard(self) -> Iterator[None]:
        """A fault in drawing never ends the session."""
        try:
            yield
        except Exception as error:
            self._report(error)

    def changed(self, within: float = _FRAME) -> None:
        """Asks for a redraw soon. Any number of changes share it."""
        if not self._next_frame:
            self._next_frame = asyncio.get_running_loop().call_later(within, self.redraw)

    def redraw(self) -> None:
        if self._next_frame:
            self._next_frame.cancel()
        self._next_frame = None
        self._live.cache_clear()
        self._app.invalidate()

    def alert(self, text: str) -> None:
        if not self._is_lent:
            self._canvas.send(alert(text, self.alert_channel, self._env))

    def quit(self) -> None:
        if self._owner and not self._owner.cancelling():
            self._owner.cancel()

    async def ask(self, dialog: Dialog, cause: Cause, *, alert: str = "") -> Picked | None:
        """One question at a time. An `alert` calls the user back to it."""
        async with self._asking:
            await self.transcript.settled()  # what led to the question comes first
            with self.focus.asking(dialog, cause):
                if alert:
                    self.alert(alert)
                return await dialog.answer

    async def _run(self, started: asyncio.Event) -> None:
        try:
            await self._app.run_async(started.set, set_exception_handler=False, handle_sigint=False)
        except Exception:  # the terminal has gone, and no signal has said so
            self.quit()

    def _take_early_keys(self) -> None:
        """Keys typed before raw mode began. The terminal has turned an Enter at their end into a newline."""
        if (keys := self._app.input.read_keys()) and keys[-1].key == Keys.ControlJ:
            keys[-1] = KeyPress(Keys.Enter, "\r")
        self._app.key_processor.feed_multiple(keys)
        self._app.key_processor.process_keys()

    def _write(self, text: str) -> None:
        self._canvas.settle(text)
        self._ends_blank = text == "\n" or text.endswith("\n\n")
        self.changed()

    def _report(self, fault: object) -> None:
        if (text := shown(repr(fault))) not in self._faults:
            self._faults.add(text)
            self._write(f"Clew could not show something, and goes on: {text}\n")

    def _after_key(self) -> None:
        was_for_dialog = self.focus.is_on_dialog
        self.focus.after_key()
        is_last = not self._app.key_processor.input_queue
        if is_last and self.draft.text and not (self._is_lent or was_for_dialog):
            # prompt_toolkit would draw two rounds of the event loop later, behind the agent's work.
            self._canvas.render(self._app, self._app.layout)

    def _frame(self) -> Frame:
        width, height = self._canvas.size
        with self.guard():
            if dialog := self.focus.dialog:
                return self._question_frame(dialog, width, height - 1)
            return self._prompt_frame(width, height - 1)
        return self.draft.frame(width, 1, unpainted)

    def _question_frame(self, dialog: Dialog, width: int, height: int) -> Frame:
        paint, focus = self.transcript.paint, self.focus
        draft = self.draft.frame(width, 1, paint) if self.draft.text else Frame([])
        if not self._ends_blank:
            self.transcript.line("")
        question = dialog.frame(
            width,
            height - 1,
            paint,
            self._canvas.settle,
            has_keys=focus.is_on_dialog,
            waits_for_tab=focus.waits_for_tab,
        )
        focus.on_dialog_drawn()
        if self.is_dumb and focus.is_on_dialog:
            return question
        if self.is_dumb and not focus.waits_for_tab:  # or it would be printed twice
            return draft
        lines = [*question.lines, *draft.lines]
        if focus.is_on_dialog:
            return Frame(lines, question.cursor)
        return Frame(lines, (len(question.lines), draft.cursor[1]) if draft.cursor else None)

    def _prompt_frame(self, width: int, height: int) -> Frame:
        """Each part has a guard of its own, so that a fault in one leaves the others on the screen."""
        paint, surround = self.transcript.paint, self.surround
        draft = self.draft.frame(width, 1 if self.is_dumb else max(height // 2, 1), paint)
        room = max(height - len(draft.lines) - 3, 1)  # less two rules and a gap
        above: list[str] = []
        below = [] if self.is_dumb else [""]
        if surround:
            with self.guard():
                below = surround.below(width, room)
            with self.guard():
                above = surround.above(width, room - len(below))
        if self.is_dumb:
            return Frame([*below, *draft.lines], (len(below), 0))
        if self._strays.unfinished.strip():
            above.append(paint(cut(self._strays.unfinished, width), "dim"))
        with self.guard():
            above = [*self._live(width, max(room - len(below) - len(above), 1)), *above]
            if self.transcript.is_animated:
                self.changed(_ANIMATION_FRAME)
        follows_text = above[-1] != "" if above else not self._ends_blank
        if follows_text:
            above.append("")
        rule = paint("─" * width, "magenta" if self.draft.is_shell else "dim")
        row, column = draft.cursor or (0, 0)
        return Frame([*above, rule, *draft.lines, rule, *below], (len(above) + 1 + row, column))
