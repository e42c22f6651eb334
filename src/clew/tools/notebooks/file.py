"""A Jupyter notebook as it was saved. A change to one cell leaves every byte outside that cell as it was."""

import json
import re
from collections.abc import Iterator
from typing import Any

Cell = dict[str, Any]
_Span = tuple[int, int]

_FIRST_WITH_IDS = 5  # nbformat 4.5 requires a cell to have an id, and earlier versions forbid it
_BETWEEN = r"[\s,:]*"


class Notebook:
    def __init__(self, contents: bytes) -> None:
        """Raises ValueError, with the reason, for anything but a notebook in format 4."""
        self._text = contents.decode()
        try:
            parsed = json.loads(self._text.removeprefix("\ufeff"))
        except RecursionError:
            raise ValueError("it is nested too deeply") from None
        match parsed:
            case {"nbformat": int(version)} if version != 4:
                raise ValueError(f"it is in format {version}; `jupyter nbconvert --to notebook` makes it 4")
            case {"cells": list(cells)} if all(map(_is_cell, cells)):
                self.cells: list[Cell] = cells
            case _:
                raise ValueError("it has no list of cells, each with a type and a source")
        self.metadata: Any = parsed.get("metadata")
        ids = [cell["id"] for cell in cells if isinstance(cell.get("id"), str) and cell["id"]]
        self.has_ids = len(set(ids)) == len(cells)
        self.names: list[str] = ids if self.has_ids else [f"cell-{index}" for index in range(len(cells))]
        """What the model calls each cell: its id, or its position unless all have an id of their own."""
        minor = parsed.get("nbformat_minor")
        self.takes_ids = (isinstance(minor, int) and minor >= _FIRST_WITH_IDS) or (self.has_ids and bool(ids))
        """Whether a new cell must be given an id."""

    def replacing(self, at: int, cell: Cell) -> bytes:
        _, spans = self._spans()
        return self._spliced(*spans[at], self._written(cell))

    def inserting(self, at: int, cell: Cell) -> bytes:
        whole, spans = self._spans()
        written, comma = self._written(cell), "," + (self._margin(2) or " ")
        if not spans:
            return self._spliced(*whole, f"[{self._margin(2)}{written}{self._margin(1)}]")
        if at == 0:
            return self._spliced(spans[0][0], spans[0][0], written + comma)
        return self._spliced(spans[at - 1][1], spans[at - 1][1], comma + written)

    def deleting(self, at: int) -> bytes:
        whole, spans = self._spans()
        if len(spans) == 1:
            return self._spliced(*whole, "[]")
        if at == 0:
            return self._spliced(spans[0][0], spans[1][0], "")
        return self._spliced(spans[at - 1][1], spans[at][1], "")

    def _spans(self) -> tuple[_Span, list[_Span]]:
        """Where the list of cells lies in the text, and each cell."""
        text = self._text
        members = list(_values(text, text.index("{")))
        pairs = zip(members[::2], members[1::2], strict=True)
        whole = {json.loads(text[slice(*key)]): value for key, value in pairs}["cells"]
        return whole, list(_values(text, whole[0]))

    def _margin(self, depth: int) -> str:
        """A line ending and indentation like those before the first key. Empty for a file on one line."""
        found = re.match(r"[^{]*\{\s*?(\r?\n)([ \t]*)\"", self._text)
        return found[1] + found[2] * depth if found else ""

    def _written(self, cell: Cell) -> str:
        indent = self._margin(1).lstrip("\r\n") if self._margin(1) else None
        # Some programs save all that is not ASCII as \u escapes, and then so is the new cell.
        escapes = self._text.isascii() and bool(re.search(r"(?<!\\)\\u(?!00[0-7])", self._text))
        return json.dumps(cell, indent=indent, ensure_ascii=escapes).replace("\n", self._margin(2))

    def _spliced(self, start: int, end: int, new: str) -> bytes:
        # A lone surrogate in the cell's metadata goes back as the escape that it came from.
        return (self._text[:start] + new + self._text[end:]).encode(errors="backslashreplace")


def joined(text: Any) -> str:
    """The format allows text as one string or as a list of lines."""
    return "".join(map(str, text)) if isinstance(text, list) else str(text or "")


def _is_cell(cell: Any) -> bool:
    match cell:
        case {"cell_type": str(), "source": str() | list()}:
            return True
    return False


def _values(text: str, opening: int) -> Iterator[_Span]:
    """Where each item of a valid array lies, or in turn each key and value of an object."""
    decoder, between, end = json.JSONDecoder(), re.compile(_BETWEEN), opening + 1
    while (gap := between.match(text, end)) and text[gap.end()] not in "]}":
        _, end = decoder.raw_decode(text, gap.end())
        yield gap.end(), end
