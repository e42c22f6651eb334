"""How well one text matches a query, and its best lines. The text comes in passages, so memory is flat."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from msgspec import Struct

from clew.engine.search.query import Query, Term

PART, WHOLE = 1, 2
"""How a term was found: inside a longer word, or as a word of its own."""
MOST_COUNTED = 100

_LINE_BYTES = 260
_BYTES_BEFORE = 120
_EXAMINED_PER_LINE_KEPT = 6
_LINE_NUMBER = rb"\s*\d+(?:\t|:\s|\xe2\x86\x92)"


class Passage(Struct, frozen=True):
    """A match must begin in `data[start:end]`. The margins complete the words and lines at its edges."""

    data: bytes
    start: int
    end: int
    offset: int = 0
    """Of `data` in the whole text."""

    def matches(self, pattern: re.Pattern[bytes], lowered: bytes) -> Iterator[re.Match[bytes]]:
        return (found for found in pattern.finditer(lowered, self.start) if found.start() < self.end)


class Merit(NamedTuple):
    """Of a line. The fields are in order of weight."""

    phrase: int
    beside: int
    """How many other terms it holds."""
    level: int
    rarity: int


class Line(Struct, frozen=True):
    offset: int
    text: str
    """Exact, with … where a long line was cut."""
    merit: Merit


class Matches:
    """Those of one query in one text."""

    def __init__(self, query: Query, lines_kept: int) -> None:
        self._query = query
        self._lines_kept = lines_kept
        self.levels = [0] * len(query.terms)
        """For each term: 0, `PART` or `WHOLE`."""
        self.counts = [0] * len(query.terms)
        self.phrase = 0
        self.same_case = False
        self.size = 0
        self.lines: dict[bytes, Line] = {}
        """The best first, by their text without its indentation or line number."""

    def add(self, passage: Passage) -> None:
        query, lowered = self._query, passage.data.lower()
        self.size += passage.end - passage.start
        present: list[tuple[int, int, Term]] = []
        for index, term in enumerate(query.terms):
            if level := _level(term, passage, lowered):
                self.levels[index] = max(self.levels[index], level)
                self.counts[index] += len([*islice(passage.matches(term.anywhere, lowered), MOST_COUNTED)])
                present.append((level, -self.counts[index], term))
        if not present:
            return
        phrase = _level(query.phrase, passage, lowered) if query.phrase else 0
        self.phrase = max(self.phrase, phrase)
        self.same_case = self.same_case or query.text.encode(errors="replace") in passage.data
        if query.phrase and phrase:
            self._gather(passage, lowered, query.phrase, [], Merit(phrase, 0, phrase, 0))
        # The rarest term leads to the lines that hold several.
        level, rarity, rarest = max(present, key=lambda one: one[:2])
        others = [term for _, _, term in present if term is not rarest]
        self._gather(passage, lowered, rarest, others, Merit(0, len(others), level, rarity))

    def _gather(
        self, passage: Passage, lowered: bytes, term: Term, others: list[Term], at_best: Merit
    ) -> None:
        """Keeps the best lines that hold `term`. `at_best` is the merit of one with all the others too."""
        pattern = term.whole if at_best.level == WHOLE else term.anywhere
        place = passage.start
        for _ in range(self._lines_kept * _EXAMINED_PER_LINE_KEPT):
            if len(self.lines) == self._lines_kept and next(reversed(self.lines.values())).merit >= at_best:
                return
            found = pattern.search(lowered, place)
            if not found or found.start() >= passage.end:
                return
            start, place = line_around(passage.data, *found.span())
            line = passage.data[start:place]
            numbered = re.match(_LINE_NUMBER, line)
            key = line[numbered.end() if numbered else 0 :].strip()
            if key in self.lines:
                # A line that repeats a million times must not hide the one that differs.
                if line and lowered.count(copy := line.lower() + b"\n", place, place + 4_096) > 1:
                    lowered = lowered.replace(copy, b"\n" * len(copy))
                continue
            beside = sum(bool(other.anywhere.search(lowered, start, place)) for other in others)
            merit = at_best._replace(beside=beside)
            self.lines[key] = Line(passage.offset + start, shown(passage.data, start, place), merit)
            best = sorted(self.lines.items(), key=lambda item: item[1].merit, reverse=True)
            self.lines = dict(best[: self._lines_kept])


def line_around(
    data: bytes, start: int, end: int, before: int = _BYTES_BEFORE, length: int = _LINE_BYTES
) -> tuple[int, int]:
    """The line that holds `data[start:end]`, or as many whole characters of it as are near."""
    earliest = max(0, start - before)
    first = data.rfind(b"\n", earliest, start) + 1 or earliest
    latest = min(len(data), max(end, first + length))
    last = newline if (newline := data.find(b"\n", end, latest)) >= 0 else latest
    while first < start and _continues(data[first]):
        first += 1
    while end < last < len(data) and _continues(data[last]):
        last -= 1
    return first, last


def shown(data: bytes, start: int, end: int) -> str:
    opening = "" if data[start - 1 : start] in (b"", b"\n") else "…"
    closing = "" if data[end : end + 1] in (b"", b"\n") else "…"
    return opening + data[start:end].decode(errors="replace").rstrip("\r") + closing


def _continues(byte: int) -> bool:
    return byte & 0xC0 == 0x80


def _level(term: Term, passage: Passage, lowered: bytes) -> int:
    if term.needle not in lowered or not (first := next(passage.matches(term.anywhere, lowered), None)):
        return 0
    whole = term.whole.search(lowered, first.start())
    return WHOLE if whole and whole.start() < passage.end else PART
