"""A measured figure and its target, as a line on the screen and as a table in the manual."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    name: str
    value: float
    unit: str
    beside: float | None = None
    """What it is compared with, measured in turn with it: the bare loop, or Clew in an easy case."""
    limit: float | None = None
    times: float | None = None
    """The target as a multiple of `beside`."""

    headings = ("", "Clew", "Beside", "Ratio", "Target")

    @property
    def missed(self) -> bool:
        limit = self.times * self.beside if self.times else self.limit
        return limit is not None and self.value > limit

    @property
    def cells(self) -> tuple[str, ...]:
        limit = "" if self.limit is None else f"{round(self.limit):,} {self.unit}".strip()
        target = str(self.times or limit)
        return (
            self.name,
            f"{_number(self.value)} {self.unit}".strip(),
            f"{_number(self.beside)} {self.unit}" if self.beside else "",
            f"{self.value / self.beside:.2f}" if self.beside else "",
            f"{target} MISSED" if self.missed else target,
        )

    def __str__(self) -> str:
        return on_screen(self.cells)


@dataclass(frozen=True)
class Across:
    """One feature, by the way it is used: milliseconds at a usual size, and at ten times that."""

    name: str
    figures: Mapping[str, Sequence[float]]

    missed = False

    @property
    def headings(self) -> tuple[str, ...]:
        return ("", *self.figures)

    @property
    def cells(self) -> tuple[str, ...]:
        return (self.name, *(" → ".join(map(_number, pair)) for pair in self.figures.values()))


def on_screen(cells: Sequence[str]) -> str:
    name, *figures = cells
    return "".join([f"{name:<52}", *(f"{figure:>16}" for figure in figures)]).rstrip()


def table(rows: Sequence[Row | Across]) -> str:
    """Markdown, without the columns that hold nothing."""
    columns = zip(rows[0].headings, *(row.cells for row in rows), strict=True)
    headings, *body = zip(*(column for column in columns if any(column[1:])), strict=True)
    rule = ("---", *["--:"] * (len(headings) - 1))
    body = [(re.sub("^  ", "&emsp;", name), *figures) for name, *figures in body]
    return "\n".join(f"| {' | '.join(line)} |" for line in (headings, rule, *body))


def placed(page: str, name: str, text: str) -> str:
    """The page, with `text` in place of the paragraph below the comment `<!-- name -->`."""
    before, mark, rest = page.partition(f"<!-- {name} -->\n")
    if not mark:
        raise LookupError(f"The page has no <!-- {name} --> to say where its figures go.")
    return before + mark + text + "\n" + re.sub(r"\A(.+\n)*", "", rest)


def _number(value: float) -> str:
    if isinstance(value, int) or abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{value:.1f}" if abs(value) >= 10 else f"{value:.2f}"
