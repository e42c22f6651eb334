"""Puts frames on the terminal, below its scrollback.

It stands in for prompt_toolkit's renderer, which lays out every cell of every frame, and erases it to add to
scrollback. Our frames are lines of ANSI text already, so only those that changed are written, in one write.
"""

import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from msgspec import Struct
from prompt_toolkit.application import Application
from prompt_toolkit.layout import Layout
from prompt_toolkit.output import DummyOutput
from prompt_toolkit.renderer import Renderer
from prompt_toolkit.styles import DummyStyle

from clew.terminal.cells import ESCAPES, width_of

_BEGIN, _END = "\x1b[?2026h\x1b[?25l", "\x1b[?2026l"  # shown all at once, where the terminal can
_NO_WRAP, _WRAP = "\x1b[?7l", "\x1b[?7h"
_MARK_PASTES, _PLAIN_PASTES = "\x1b[?2004h", "\x1b[?2004l"
_CURSOR = "\x1b[?25h"
_ERASE_LINE, _ERASE_BELOW = "\x1b[2K", "\x1b[J"


class Frame(Struct, frozen=True):
    lines: list[str]
    cursor: tuple[int, int] | None = None
    """Its row and column."""


class Canvas(Renderer):
    def __init__(self, frame: Callable[[], Frame], env: Mapping[str, str]) -> None:
        self._frame = frame
        self._settled: list[str] = []
        self._lines: list[str] = []
        self._cursor = (0, 0)
        self._painted_at: os.terminal_size | None = None
        self._rewraps = "XTERM_VERSION" not in env and env.get("TERM") != "linux"
        """Most terminals fold the lines that are on the screen when they are narrowed."""
        super().__init__(DummyStyle(), DummyOutput())

    @property
    def size(self) -> os.terminal_size:
        with suppress(OSError):
            if all(size := os.get_terminal_size(sys.stdout.fileno())):
                return size
        return os.terminal_size((80, 24))

    def settle(self, text: str) -> None:
        """Whole lines, which go to scrollback with the next frame."""
        self._settled.append(text)

    def send(self, text: str) -> None:
        data = text.encode(sys.stdout.encoding, "replace")
        with suppress(OSError):  # the terminal has gone, and the session is about to learn of it
            while data:
                data = data[os.write(sys.stdout.fileno(), data) :]

    def render(self, app: Application[Any], layout: Layout, is_done: bool = False) -> None:
        frame, size = self._frame(), self.size
        excess = max(0, len(frame.lines) - size.lines)  # the cursor cannot go up past the screen's top
        lines = frame.lines[excess:] or [""]
        row, column = frame.cursor or (len(frame.lines) - 1, 0)
        out = [_BEGIN]
        if self._painted_at is None:
            out.append(_MARK_PASTES)
        if self._settled or size != self._painted_at:
            out.append(self._erased())
        out.append(_NO_WRAP)
        at = self._cursor[0]
        for number, line in enumerate(lines):
            if self._lines[number : number + 1] != [line]:
                out += [_moved(at, number), _ERASE_LINE, line]
                at = number
        if len(lines) < len(self._lines):
            out += [_moved(at, len(lines)), _ERASE_BELOW]
            at = len(lines)
        self._lines, self._cursor, self._painted_at = lines, (max(row - excess, 0), column), size
        out += [_moved(at, self._cursor[0]), f"\x1b[{column + 1}G", _WRAP]
        if frame.cursor:
            out.append(_CURSOR)
        self.send("".join(out) + _END)

    def erase(self, leave_alternate_screen: bool = True) -> None:
        """Leaves the terminal as it was found, but for what has settled."""
        self.send(self._erased() + _PLAIN_PASTES + _CURSOR)
        self._painted_at = None

    def clear(self) -> None:
        self.send(self._erased() + "\x1b[2J\x1b[H")

    def _erased(self) -> str:
        """What to send to erase the frame, and to put the settled lines in its place."""
        up, columns = self._cursor[0], self.size.columns
        if self._rewraps and self._painted_at and self._painted_at.columns > columns:
            folded = (max(width_of(line) - 1, 0) // columns for line in self._lines[:up])
            up += sum(folded) + self._cursor[1] // columns
        self._lines, self._cursor = [], (0, 0)
        # Not from the corner: tmux would take that for a cleared screen, and save the frame in its history.
        return f"{_moved(up, 0)}{_ERASE_LINE}\x1b[2G{_ERASE_BELOW}\r{self._take_settled()}"

    def _take_settled(self) -> str:
        settled, self._settled = self._settled, []
        return "".join(settled)


class DumbCanvas(Canvas):
    """TERM=dumb has only the carriage return, so all but the input is printed anew when it changes."""

    _typed = ""

    def send(self, text: str) -> None:
        super().send(ESCAPES.sub("", text))

    def render(self, app: Application[Any], layout: Layout, is_done: bool = False) -> None:
        frame = self._frame()
        row = frame.cursor[0] if frame.cursor else len(frame.lines)
        others, typed = frame.lines[:row] + frame.lines[row + 1 :], "".join(frame.lines[row : row + 1])
        if others != self._lines:
            self.settle("".join(f"{line}\n" for line in others))
        if any(self._settled) or not typed.startswith(self._typed):
            self.erase()
        self.send(typed.removeprefix(self._typed))
        self._lines, self._typed = others, typed

    def erase(self, leave_alternate_screen: bool = True) -> None:
        self.send(f"\r{' ' * width_of(self._typed)}\r{self._take_settled()}")
        self._typed = ""

    def clear(self) -> None:
        self.erase()


def _moved(source: int, target: int) -> str:
    """To the start of a row. Going down is by newlines, which make room at the bottom of the screen."""
    return f"\r\x1b[{source - target}A" if target < source else "\r" + "\n" * (target - source)
