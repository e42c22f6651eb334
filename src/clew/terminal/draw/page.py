"""Styled text, fitted to a width. No string is ever read as rich's markup."""

from collections.abc import Iterator
from itertools import accumulate

from rich.cells import chop_cells
from rich.console import Console
from rich.text import Text

from clew.terminal.draw.ink import Ink
from clew.terminal.text import inert

Part = str | tuple[str, str] | Text
"""A text, alone or with its style."""

TAB = 4
_CONSOLE = Console(_environ={}, width=80, height=25)  # it only resolves styles, and prints nothing


def styled(*parts: Part) -> Text:
    whole = Text(tab_size=TAB)
    for part in parts:
        if isinstance(part, Text):
            whole.append_text(part)
        else:
            text, style = (part, "") if isinstance(part, str) else part
            whole.append(inert(text), style)
    return whole


def wrap(text: Text, width: int) -> list[Text]:
    """Between words where it can, and with no space left at the end of a row."""
    fits = text.plain.isprintable() and text.cell_len <= width
    rows = [text.copy()] if fits else list(text.wrap(_CONSOLE, max(2, width), overflow="fold", tab_size=TAB))
    for row in rows:
        row.rstrip()
    return rows


def fold(text: Text, width: int) -> list[Text]:
    """At the last cell of each row, with every space kept."""
    text.expand_tabs()
    return list(text.divide(list(accumulate(map(len, chop_cells(text.plain, max(2, width))[:-1])))))


class Page:
    def __init__(self, ink: Ink, margin: int = 0) -> None:
        self.ink = ink
        self._margin = margin

    @property
    def width(self) -> int:
        return self.ink.width - self._margin

    def ansi(self, *parts: Part) -> str:
        text = parts[0] if len(parts) == 1 and isinstance(parts[0], Text) else styled(*parts)
        return "".join(self.ink.paint(run.text, str(run.style or "")) for run in text.render(_CONSOLE))

    def fit(self, *parts: Part, tail: Part = "") -> str:
        """One row. `tail` is kept, and what precedes it is cut."""
        end = styled(tail)
        end.truncate(self.width // 2, overflow="ellipsis")
        text = styled(*parts)[: self.width * 2]
        text.plain = text.plain.replace("\n", " ")
        text.expand_tabs()
        text.truncate(self.width - end.cell_len, overflow="ellipsis")
        return self.ansi(text, end)

    def hang(self, first: Part, *parts: Part, rest: Part | None = None) -> Iterator[str]:
        """Wrapped, with `first` before the first row, and `rest` or as many spaces before the others."""
        margin = styled(first)
        for row in wrap(styled(*parts), self.width - margin.cell_len):
            yield self.ansi(margin, row).rstrip(" ")
            margin = styled(" " * margin.cell_len if rest is None else rest)

    def folded(self, line: str) -> list[str]:
        """Breaks a line of ANSI text into rows, for the live area, where the terminal does not wrap."""
        if len(line) <= self.width // 2 and "\t" not in line:
            return [line]
        return [self.ansi(row) for row in fold(Text.from_ansi(line, tab_size=TAB), self.width)]

    def rule(self, label: str = "") -> str:
        label = inert(f"── {label} " if label else "")
        return self.fit((label.ljust(min(self.width, 40), "─"), "dim"))
