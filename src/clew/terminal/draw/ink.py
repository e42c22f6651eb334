"""The one place where escape sequences are made. Any that a text holds already are shown as text."""

import textwrap
from collections.abc import Callable, Iterator
from functools import cache

from clew.terminal.text import inert

_ATTRIBUTES = {"bold": 1, "dim": 2, "italic": 3, "underline": 4, "reverse": 7, "strike": 9}
# The user's theme has made these legible on its background, which no fixed colour can know.
_COLOURS = {"red": 31, "green": 32, "yellow": 33, "blue": 34, "magenta": 35, "cyan": 36}
_COLOURS |= {f"color({code - 30})": code for code in _COLOURS.values()}  # as rich reads them back
_NARROWEST = 20


class Ink:
    def __init__(self, width: Callable[[], int], *, colour: bool) -> None:
        self._width = width
        self.colour = colour

    @property
    def width(self) -> int:
        return max(_NARROWEST, self._width())

    def paint(self, text: str, style: str = "") -> str:
        codes = _codes(style, self.colour)
        return f"\x1b[{codes}m{inert(text)}\x1b[0m" if codes and text else inert(text)

    def fill(self, text: str, style: str = "", mark: str = "", mark_style: str = "") -> Iterator[str]:
        """Wrapped between words only, so that a path stays whole. `mark` goes before the first row."""
        margin, room = self.paint(mark, mark_style or style), self.width - len(mark)
        for line in inert(text).split("\n"):
            for row in _wrapped(line, room):
                yield (margin + self.paint(row, style)).rstrip(" ")
                margin = " " * len(mark)

    def bar(self, share: float, length: int, style: str = "") -> str:
        full = round(min(1.0, max(0.0, share)) * length)
        return self.paint("▰" * full, style) + self.paint("▱" * (length - full), "dim")


def _wrapped(line: str, width: int) -> list[str]:
    """Each row keeps the line's indent."""
    if len(line) <= width:
        return [line]
    indent = " " * min(len(line) - len(line.lstrip(" ")), width // 2)
    rows = textwrap.wrap(
        line, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
    return rows or [""]


@cache
def _codes(style: str, colour: bool) -> str:
    known = _ATTRIBUTES | _COLOURS if colour else _ATTRIBUTES
    return ";".join(str(known[word]) for word in style.split() if word in known)
