"""Stands in for standard error, so that a warning or a download's progress cannot tear the frame."""

import asyncio
import io
from collections.abc import Callable

from clew.terminal.cells import ESCAPES


class Strays(io.TextIOBase):
    encoding = "utf-8"

    def __init__(self, on_line: Callable[[str], None], on_change: Callable[[], None]) -> None:
        self.unfinished = ""
        """The line that has no newline yet, which the live area shows."""
        self._on_line, self._on_change = on_line, on_change
        self._loop = asyncio.get_running_loop()

    def write(self, text: str) -> int:
        """From any thread."""
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._take, ESCAPES.sub("", text))
        return len(text)

    def _take(self, text: str) -> None:
        lines = (self.unfinished + text).replace("\r\n", "\n").split("\n")
        *finished, self.unfinished = (line.rpartition("\r")[2] for line in lines)
        for line in filter(str.strip, finished):
            self._on_line(line)
        self._on_change()
