"""Writes drawings in the order they were given, a slice at a time, so that keys are read in between."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from clew.terminal.text import inert

GAP = None
"""A blank line, unless the last one was blank."""
Slow = Callable[[], object]
"""Work that caches its result, which the drawing needs next. It is done in a thread, except in a flush."""
Item = str | Slow | None
"""A line of ANSI text, slow work, or GAP."""
Drawing = Iterator[Item]

_SLICE = 0.002  # seconds


class Scrollback:
    def __init__(self, write: Callable[[str], None], changed: Callable[[], None]) -> None:
        self._write = write
        self._changed = changed
        self._waiting: deque[Drawing] = deque()
        self._task: asyncio.Task[None] | None = None
        self.ends_blank = True

    def add(self, drawing: Iterable[Item], *, at_once: bool = False) -> None:
        """`at_once` writes it before returning, unless earlier drawings still wait."""
        self._waiting.append(iter(drawing))
        if (at_once and len(self._waiting) == 1) or not _loop_is_running():
            self.flush()
        elif not self._task:
            self._task = asyncio.create_task(self._drain())
            self._task.add_done_callback(self._drained)

    def flush(self) -> None:
        while self._waiting:
            self._draw_until(math.inf)

    async def settled(self) -> None:
        while self._task:
            await asyncio.wait([self._task])

    async def _drain(self) -> None:
        while self._waiting:
            if slow := self._draw_until(time.perf_counter() + _SLICE):
                with suppress(Exception):  # the drawing meets the same error, and reports it
                    await asyncio.to_thread(slow)
            else:
                await asyncio.sleep(0)

    def _drained(self, task: asyncio.Task[None]) -> None:
        self._task = None
        if task.cancelled():  # the program is ending
            self.flush()
        elif self._waiting and not task.exception():
            self.add(())

    def _draw_until(self, deadline: float) -> Slow | None:
        lines: list[str] = []
        slow = None
        while self._waiting and not slow and time.perf_counter() < deadline:
            try:
                item = next(self._waiting[0])
            except StopIteration:
                self._waiting.popleft()
                continue
            except Exception as error:  # hours of work must not end over a line that cannot be drawn
                item = inert(f"[Something could not be drawn: {error!r}]")
            if callable(item):
                slow = item
            elif item is not GAP or not self.ends_blank:
                lines.append(f"{item or ''}\n")
                self.ends_blank = not item
        if lines:
            self._write("".join(lines))
        self._changed()
        return slow


def _loop_is_running() -> bool:
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False
