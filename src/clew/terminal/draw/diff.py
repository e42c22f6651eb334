"""A change to a file, with line numbers. Signs carry the meaning, and colour only repeats it."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import starmap, takewhile

from msgspec import Struct
from rich.cells import cell_len
from rich.text import Text

from clew.terminal.draw.page import TAB, Page, fold, styled
from clew.terminal.text import inert

_AROUND = 3
_LONGEST_MARKED = 1_000  # characters
_STYLES = {"+": "green", "-": "red", " ": "dim"}
_LARGEST = 5_000  # lines between the first change and the last; matching more could take minutes


class Row(Struct, frozen=True):
    sign: str
    number: int | None
    """In the old file for a removed line, and otherwise in the new."""
    text: str
    counterpart: str | None = None
    """The line that it replaces, or is replaced by."""


_BREAK = Row("…", None, "")


def compare(before: str, after: str) -> list[Row]:
    old, new = (text.removesuffix("\n").split("\n") if text else [] for text in (before, after))
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    skipped, spare = max(0, head - _AROUND), max(0, tail - _AROUND)
    old, new = old[skipped : len(old) - spare], new[skipped : len(new) - spare]
    rows: list[Row] = []
    for hunk in _hunks(old, new):
        if rows:
            rows.append(_BREAK)
        for kind, old_start, old_end, new_start, new_end in hunk:
            removed, added = old[old_start:old_end], new[new_start:new_end]
            if kind == "equal":
                rows += _rows(" ", skipped + new_start, added, ())
            else:
                rows += _rows("-", skipped + old_start, removed, added)
                rows += _rows("+", skipped + new_start, added, removed)
    if before and after and (ends := after.endswith("\n")) != before.endswith("\n"):
        rows.append(Row("\\", None, f"The last newline is {'added' if ends else 'removed'}."))
    return rows


def tally(rows: Sequence[Row]) -> Text:
    counts = {sign: sum(row.sign == sign for row in rows) for sign in "+-"}
    return Text(" ").join(
        styled((f"{sign}{count:,}", _STYLES[sign])) for sign, count in counts.items() if count
    )


def diff_lines(rows: Sequence[Row], page: Page, *, indent: int = 2, whole: bool = True) -> Iterator[str]:
    """Unless `whole`, each row is cut to one line."""
    digits = indent + len(str(max((row.number or 0 for row in rows), default=0)))
    for row in rows:
        if row.sign not in _STYLES:
            yield page.fit((f"{row.sign:>{digits}} {row.text}".rstrip(), "dim"))
            continue
        number, style = f"{row.number or '':>{digits}} ", _STYLES[row.sign]
        margin = [(number, "dim"), (f"{row.sign} ", style)]
        text = _as_shown(row.text if whole else row.text[:_LONGEST_MARKED])
        parts = _with_change_marked(text, _as_shown((row.counterpart or "")[:_LONGEST_MARKED]), style)
        room = page.width - len(number) - 2
        if cell_len(text) <= room:  # most do, and rich would take ten times as long over them
            yield "".join(starmap(page.ink.paint, [*margin, *parts]))
        elif not whole:
            yield page.fit(*margin, *parts)
        else:
            for piece in fold(styled(*parts), room):
                yield page.ansi(*margin, piece)
                margin[0] = (f"{'↳':>{digits}} ", "dim")


def _as_shown(line: str) -> str:
    return inert(line).expandtabs(TAB)


def _rows(sign: str, start: int, lines: Sequence[str], others: Sequence[str]) -> Iterator[Row]:
    are_paired = len(lines) == len(others)
    for at, line in enumerate(lines):
        yield Row(sign, start + at + 1, line, others[at] if are_paired else None)


def _with_change_marked(line: str, other: str, style: str) -> list[tuple[str, str]]:
    """The whole words in which it differs from the other line are in reverse video."""
    if not other or max(len(line), len(other)) >= _LONGEST_MARKED:
        return [(line, style)]
    start = _shared(line, other)
    end = len(line) - _shared(line[start:][::-1], other[start:][::-1])
    while 0 < start < end and line[start - 1 : start + 1].isalnum():
        start -= 1
    while start < end < len(line) and line[end - 1 : end + 1].isalnum():
        end += 1
    kept = len(line[:start].lstrip()) + len(line) - end
    if 5 * kept < max(len(line.strip()), len(other.strip())):  # too little is left for a mark to help
        return [(line, style)]
    return [(line[:start], style), (line[start:end], f"reverse {style}"), (line[end:], style)]


def _shared(one: Sequence[str], other: Sequence[str]) -> int:
    """The length of their common start."""
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))


def _hunks(old: Sequence[str], new: Sequence[str]) -> Sequence[Sequence[tuple[str, int, int, int, int]]]:
    """As difflib's opcodes. A change that is too large for it is compared line by line, or shown whole."""
    if min(len(old), len(new)) <= _LARGEST:
        return list(SequenceMatcher(None, old, new).get_grouped_opcodes(_AROUND))
    if len(old) == len(new):
        changed = [at for at, line in enumerate(old) if line != new[at]]
        if 10 * len(changed) < len(old):
            return [[("replace", at, at + 1, at, at + 1)] for at in changed]
    return [[("replace", 0, len(old), 0, len(new))]]
