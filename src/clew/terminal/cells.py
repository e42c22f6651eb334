"""Plain text measured in the terminal's cells, of which a wide character takes two."""

import re
from collections.abc import Callable
from functools import lru_cache

from prompt_toolkit.utils import get_cwidth

from clew.terminal.text import inert

Paint = Callable[[str, str], str]
"""Gives a text in a style, such as "bold cyan"."""

POINTER = "\N{HEAVY RIGHT-POINTING ANGLE QUOTATION MARK ORNAMENT}"
ESCAPES = re.compile(r"\x1b\[[0-9;:?]*[A-Za-z]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)")


def unpainted(text: str, _style: str) -> str:
    return text


def shown(text: str) -> str:
    """As it appears on one row: inert, with tabs and newlines as spaces."""
    return inert(text).replace("\t", "    ").replace("\n", " ")


def width_of(line: str) -> int:
    """In cells. Escape sequences take none."""
    plain = ESCAPES.sub("", line)
    return len(plain) if plain.isascii() else sum(map(get_cwidth, plain))


def fitting(text: str, width: int) -> int:
    """How many of its first characters fit."""
    for count, character in enumerate(text):
        if (width := width - _room_for(character)) < 0:
            return count
    return len(text)


def cut(text: str, width: int) -> str:
    if fitting(text, width) == len(text):
        return shown(text)
    return shown(text[: fitting(text, width - 1)]) + "…" * (width > 0)


def cut_styled(line: str, width: int) -> str:
    """Every escape sequence is kept, so that no style is left open."""
    kept = []
    for at, part in enumerate(re.split(f"({ESCAPES.pattern})", line)):
        kept.append(part if at % 2 else part[: fitting(part, width)])
        width -= width_of(part)
    return "".join(kept)


def padded(text: str, width: int) -> str:
    return text + " " * (width - width_of(text))


@lru_cache(1024)
def _row_starts(line: str, width: int) -> tuple[int, ...]:
    """Where each row of a wrapped line starts. Words stay whole where they can, and no space is dropped."""
    starts = [0]
    while True:
        rest = line[starts[-1] : starts[-1] + 4 * width]  # more than a row, even with combining marks
        count = fitting(rest, width)
        if count == len(rest):
            return tuple(starts)
        after_space = rest.rfind(" ", 0, count + 1) + 1
        starts.append(starts[-1] + (after_space or max(count, 1)))


def rows(text: str, width: int) -> list[tuple[int, int]]:
    """The start and end of each row of the wrapped text."""
    found, offset = [], 0
    for line in text.split("\n"):
        starts = _row_starts(line, max(width, 2))
        found += [
            (offset + start, offset + end)
            for start, end in zip(starts, (*starts[1:], len(line)), strict=True)
        ]
        offset += len(line) + 1
    return found


def wrapped(text: str, width: int) -> list[str]:
    return [shown(text[start:end]).rstrip() for start, end in rows(text, width)]


def window(count: int, chosen: int, room: int) -> range:
    """The positions to show of a list that may be too long, with the chosen one among them."""
    first = max(0, min(chosen - room // 2, count - room))
    return range(first, min(count, first + max(room, 1)))


@lru_cache(4096)
def _room_for(character: str) -> int:
    return width_of(shown(character))
