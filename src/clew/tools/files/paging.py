"""One page of a text file: whole numbered lines within a budget, found in bounded memory."""

import codecs
import math
import os
from bisect import bisect_right
from typing import BinaryIO

from msgspec import Struct

from clew.engine.masking import Masker
from clew.engine.quoting import counted
from clew.engine.size.counting import Count
from clew.system.threads import Stop
from clew.tools.base import ToolError
from clew.tools.files.contents import LARGEST_EDITED
from clew.tools.files.lines import numbered, split_lines

_CHUNK = 1 << 18
_BYTES_PER_TOKEN = 8  # more than any text has, so a page is never short of material
_FOOTER_TOKENS = 60


class Page(Struct, frozen=True):
    text: str
    """With a footer that says how to read on."""
    outcome: str
    whole_lines: range
    """The numbers of the lines that it shows from start to end."""
    total: int | None
    """The lines in the file. None where counting them would mean reading through a huge one."""


class Pager:
    def __init__(
        self, file: BinaryIO, size: int, budget: int, count: Count, masker: Masker, stop: Stop
    ) -> None:
        self._file, self._size = file, size
        self._count, self._masker, self._stop = count, masker, stop
        self._budget = max(budget - _FOOTER_TOKENS, 1)

    def page(self, first: int, column: int, limit: int) -> Page:
        """`first` counts lines from 1, and `column` is a byte of that line. A `limit` of 0 is none."""
        start = self._go_to(first, column)
        window = _Window(self._file, self._budget * _BYTES_PER_TOKEN, self._masker)
        if not window.raw:
            return Page("[The file is empty.]", "empty", range(1, 1), total=0)
        lines = window.whole_lines()
        text, shown = self._fit(lines[: limit or None], first)
        if not shown:
            part = self._part_of_line(window, first, column)
            return Page(part, f"part of line {first}", range(first, first), total=None)

        last = first + shown - 1
        whole_lines = range(first, first if column else last + 1)
        if window.reaches_end and shown == len(lines):
            is_all = first == 1 and not column
            outcome = counted(shown, "line") if is_all else f"lines {first} to {last} of {last}"
            return Page(text, outcome, whole_lines, total=last)
        total = None
        if self._size <= LARGEST_EDITED:
            self._file.seek(start)
            total = first - 1 + self._skip_lines(math.inf)
        extent = total or f"a file of {self._size >> 20:,} MB"
        outcome = f"lines {first} to {last} of {extent}"
        return Page(
            f"{text}\n[Showing {outcome}. Read on with offset={last + 1}.]", outcome, whole_lines, total
        )

    def _go_to(self, line: int, column: int) -> int:
        """Leaves the file there, and gives the position."""
        file = self._file
        file.seek(0)
        if file.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
            file.seek(0)
        skipped = self._skip_lines(line - 1)
        if line > 1 and self._is_at_end():
            raise ToolError(
                f"Offset {line} is past the end of the file, which has {counted(skipped, 'line')}."
            )
        left = column
        while left and (part := file.readline(min(left, _CHUNK))) and not part.endswith(b"\n"):
            left -= len(part)
        if left or (column and self._is_at_end()):
            raise ToolError("`column` is past the end of that line. Leave it out to read from the start.")
        return file.tell()

    def _skip_lines(self, most: float) -> int:
        """Gives how many there were to skip."""
        skipped, in_mid_line = 0, False
        while skipped < most and (chunk := self._file.read(_CHUNK)):
            self._stop.check()
            breaks = chunk.count(b"\n")
            if skipped + breaks >= most:
                beyond = chunk.split(b"\n", int(most) - skipped)[-1]
                self._file.seek(-len(beyond), os.SEEK_CUR)
                return int(most)
            skipped, in_mid_line = skipped + breaks, not chunk.endswith(b"\n")
        return skipped + in_mid_line

    def _is_at_end(self) -> bool:
        position = self._file.tell()
        is_at_end = not self._file.read(1)  # the size would not tell: the files in /proc have none
        self._file.seek(position)
        return is_at_end

    def _fit(self, lines: list[str], first: int) -> tuple[str, int]:
        """The most lines that the budget holds, numbered, and how many they are."""
        budget, count = self._budget, self._count
        text = numbered(lines[:budget], first)  # a line costs a token at least
        if len(lines) <= budget and count(text) <= budget:
            return text, len(lines)
        rows = text.split("\n")
        fitting = bisect_right(
            range(1, len(rows) + 1), budget, key=lambda size: count("\n".join(rows[:size]))
        )
        return "\n".join(rows[:fitting]), fitting

    def _part_of_line(self, window: "_Window", number: int, column: int) -> str:
        line = window.raw.partition(b"\n")[0]

        def start_of(size: int) -> tuple[str, int]:
            """Whole characters only, and the bytes that they took."""
            _, used = codecs.utf_8_decode(line[:size], "replace", False)
            return window.masked(used).decode(errors="replace"), used

        fitting = bisect_right(
            range(1, len(line)), self._budget, key=lambda size: self._count(start_of(size)[0])
        )
        text, used = start_of(fitting)
        onward = f"offset={number}, column={column + used}"
        return f"{number}\t{text}\n[Line {number} is too long to show whole. Read on with {onward}.]"


class _Window:
    """The next bytes of a file, with enough on either side to mask a secret that an end of them splits."""

    def __init__(self, file: BinaryIO, size: int, masker: Masker) -> None:
        self._masker = masker
        self._start = min(masker.reach, file.tell())
        file.seek(-self._start, os.SEEK_CUR)
        self._around = file.read(self._start + size + masker.reach + 1)
        self.raw = self._around[self._start : self._start + size]
        self.reaches_end = self._start + len(self.raw) == len(self._around)

    def masked(self, size: int) -> bytes:
        return self._masker.part(self._around, self._start, self._start + size)

    def whole_lines(self) -> list[str]:
        return split_lines(self.masked(len(self.raw) if self.reaches_end else self.raw.rfind(b"\n") + 1))
