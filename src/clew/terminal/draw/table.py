"""A Markdown table. Its first rows are held to choose the widths, and those of a long one then stream."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from msgspec import Struct
from msgspec.structs import replace
from rich.text import Text

from clew.terminal.draw.inline import inline
from clew.terminal.draw.page import Page, Part, styled, wrap

_HELD_ROWS, _HELD_LENGTH = 30, 2_500  # what is held is laid out again at each redraw
_NARROWEST = 9  # cells; with less for each column that has to wrap, rows become lists of fields
_BETWEEN = " │ "
_DELIMITER = re.compile(r":?-+:?")
_Row = tuple[Text, ...]


def cells(line: str) -> list[str]:
    inner = re.sub(r"^\||(?<!\\)\|$", "", line.strip())
    return [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", inner)]


def opens_table(header: str, delimiter: str) -> bool:
    marks = cells(delimiter)
    return "|" in delimiter and len(marks) == len(cells(header)) and all(map(_DELIMITER.fullmatch, marks))


class Table(Struct, frozen=True):
    marks: tuple[str, ...]
    """The cells of the delimiter row, whose colons give the alignment."""
    header: _Row
    wanted: tuple[int, ...]
    """The widest cell of each column so far."""
    held: tuple[_Row, ...] = ()
    is_streaming: bool = False

    @classmethod
    def of(cls, header: str, delimiter: str, page: Page) -> "Table":
        row = _row(cells(header), page, "bold")
        return cls(tuple(cells(delimiter)), row, tuple(map(_width, row)))

    def adding(self, line: str, page: Page) -> "Table":
        found, last = cells(line), len(self.header) - 1
        # Surplus cells come of a bare | in the text, so they are kept.
        row = _row([*found[:last], *[""] * (last - len(found)), " | ".join(found[last:])], page)
        return replace(self, held=(*self.held, row), wanted=tuple(map(max, self.wanted, map(_width, row))))

    @property
    def is_due(self) -> bool:
        length = sum(len(cell) + len(_BETWEEN) for row in self.held for cell in row)
        return self.is_streaming or len(self.held) >= _HELD_ROWS or length >= _HELD_LENGTH

    def drawn(self) -> "Table":
        return replace(self, held=(), is_streaming=True)

    def rows(self, width: int) -> Iterator[Text]:
        widths = self._widths(width)
        if not widths:
            yield from self._as_fields(width)
            return
        rule = styled(("─┼─".join("─" * each for each in widths), "dim"))
        if not self.is_streaming:
            yield from self._across(self.header, widths)
        for position, row in enumerate(self.held):
            if widths != self.wanted or not (position or self.is_streaming):
                yield rule
            yield from self._across(row, widths)

    def _widths(self, width: int) -> tuple[int, ...]:
        """Narrow columns get what they want, and the others share the rest. Empty if that is too little."""
        left, widths = width - len(_BETWEEN) * (len(self.wanted) - 1), list(self.wanted)
        for done, column in enumerate(sorted(range(len(widths)), key=widths.__getitem__)):
            share = left // (len(widths) - done)
            if share < min(widths[column], _NARROWEST):
                return ()
            widths[column] = min(widths[column], share)
            left -= widths[column]
        return tuple(widths)

    def _across(self, row: _Row, widths: Sequence[int]) -> Iterator[Text]:
        for pieces in zip_longest(*map(wrap, row, widths), fillvalue=Text()):
            parts: list[Part] = []
            for piece, width, mark in zip(pieces, widths, self.marks, strict=True):
                spare = width - piece.cell_len
                before = 0
                if mark.endswith(":"):
                    before = spare // 2 if mark.startswith(":") else spare
                parts += [(_BETWEEN, "dim"), " " * before, piece, " " * (spare - before)]
            line = styled(*parts[1:])
            line.rstrip()
            yield line

    def _as_fields(self, width: int) -> Iterator[Text]:
        if not (self.held or self.is_streaming):
            yield from wrap(Text(_BETWEEN).join(self.header), width)
        for position, row in enumerate(self.held):
            if position or self.is_streaming:
                yield Text()
            for name, value in zip(self.header, row, strict=True):
                first, *others = wrap(styled(name, ": ", value), width - 2)
                yield from (first, *(styled("  ", other) for other in others))


def _row(sources: Sequence[str], page: Page, style: str = "") -> _Row:
    unbroken = (re.sub(r"<br ?/?>", "\n", source.replace("\t", " ")) for source in sources)
    return tuple(inline(source, colour=page.ink.colour, style=style) for source in unbroken)


def _width(cell: Text) -> int:
    return max(2, *(line.cell_len for line in cell.split())) if "\n" in cell.plain else max(2, cell.cell_len)
