"""Puts the events that match a query in order, and words the answer. It holds a bounded number of them.

In order of weight: the exact phrase; how many terms match, and how rare they are; how many share a line;
what has left the view; the same case; originals before what quotes them; how much of the text is the match.
"""

import math
from collections.abc import Iterable, Iterator

from msgspec import Struct

from clew.engine.events import address
from clew.engine.quoting import one_line
from clew.engine.search.matching import MOST_COUNTED, WHOLE, Matches
from clew.engine.search.query import Query
from clew.engine.size.counting import Count

_RESULTS = 8
_LISTED_ADDRESSES = 12
_HELD = 500


class Hit(Struct, frozen=True):
    id: int
    label: str
    original: bool
    """The user's words or a tool's output, which replies and summaries only repeat."""
    in_view: bool
    matches: Matches
    within: str = ""
    """What goes before an address in a subagent's record."""

    @property
    def address(self) -> str:
        return self.within + address(self.id)

    @property
    def standing(self) -> tuple[float, ...]:
        """Among hits on the same terms."""
        matches = self.matches
        beside = max(line.merit[:2] for line in matches.lines.values())
        density = sum(matches.counts) / matches.size
        return (*beside, not self.in_view, matches.same_case, self.original, density, self.id)


class _Result(Struct):
    """Events whose matching lines are the same."""

    best: Hit
    places: list[tuple[str, int]]
    """The `within` and id of the latest few."""
    events: int = 0

    def render(self, most_lines: int) -> str:
        hit, total = self.best, sum(self.best.matches.counts)
        lines = sorted([*hit.matches.lines.values()][:most_lines], key=lambda line: line.offset)
        notes = [hit.label]
        if total > len(lines) * len(hit.matches.counts):
            notes.append(f"{MOST_COUNTED}+ matches" if total >= MOST_COUNTED else f"{total} matches")
        if hit.in_view:
            notes.append("in view")
        others = [one for one in self.places if one != (hit.within, hit.id)]
        if same := others[-_LISTED_ADDRESSES * most_lines // 3 :]:
            unlisted = self.events - 1 - len(same)
            listed = ", ".join(within + address(one) for within, one in sorted(same))
            notes.append(f"also in {listed} and {unlisted:,} more" if unlisted else f"also in {listed}")
        where = hit.address
        return "\n".join(
            [f"[{where}: {'; '.join(notes)}]", *(f"{where}@{one.offset}: {one.text}" for one in lines)]
        )


class Ranking:
    def __init__(self, query: Query) -> None:
        self._query = query
        self._results: dict[object, _Result] = {}
        self._holders = [0] * len(query.terms)
        """How many events hold each term."""
        self.events = 0

    def add(self, hit: Hit) -> None:
        self.events += 1
        self._holders = [n + bool(level) for n, level in zip(self._holders, hit.matches.levels, strict=True)]
        result = self._results.setdefault((*hit.matches.levels, *hit.matches.lines), _Result(hit, []))
        result.events += 1
        result.places = [*result.places[-_LISTED_ADDRESSES:], (hit.within, hit.id)]
        if result.events > 1 and hit.standing > result.best.standing:
            result.best = hit
        if len(self._results) > 2 * _HELD:
            self._results = dict(self._ranked()[:_HELD])

    def render(self, opening: str, limit: int, count: Count) -> str:
        """As much as fits, and at least the address of the best hit."""
        ranked = _without_repeats(result for _, result in self._ranked())
        answer = ""
        for answer in self._answers(opening, ranked):
            if count(answer) <= limit:
                break
        return answer

    def _answers(self, opening: str, ranked: list[_Result]) -> Iterator[str]:
        """The fullest first."""
        absent = [term.text for term, n in zip(self._query.terms, self._holders, strict=True) if not n]
        notes = [opening, f"[Not found: {one_line(', '.join(absent), 100)}]" if absent else ""]
        lines = max(len(result.best.matches.lines) for result in ranked[:_RESULTS])
        fewer_lines = [(_RESULTS, n) for n in range(max(lines, 3), 1, -1)]
        fewer_results = [(n, 1) for n in range(_RESULTS, 0, -1)]
        for results, most_lines in (*fewer_lines, *fewer_results):
            shown = [result.render(most_lines) for result in ranked[:results]]
            yield "\n".join(filter(None, [*notes, *shown, self._closing(ranked, results)]))
        best = ranked[0].best
        place = next(iter(best.matches.lines.values())).offset
        yield f"[The best of {self.events:,}: Recall {best.address}@{place}]"

    def _closing(self, ranked: list[_Result], shown: int) -> str:
        if more := self.events - sum(result.events for result in ranked[:shown]):
            following = ", ".join(one.best.address for one in ranked[shown : shown + min(shown, 8)])
            return f"[{more:,} more, the best in {following}. To narrow, add words, or in:e1-e40 or in:e12.]"
        matches = ranked[0].best.matches
        if len(ranked) == 1 and max(matches.counts) > len(matches.lines):
            where = ranked[0].best.address
            return f"[To search further inside it, add in:{where}, or in:{where}@BYTE.]"
        return ""

    def _ranked(self) -> list[tuple[object, _Result]]:
        weights = [1 + math.log(self.events / max(1, holders)) for holders in self._holders]

        def rank(item: tuple[object, _Result]) -> tuple[float, ...]:
            hit = item[1].best
            found = zip(weights, hit.matches.levels, strict=True)
            return (hit.matches.phrase, sum(weight * level / WHOLE for weight, level in found), *hit.standing)

        return sorted(self._results.items(), key=rank, reverse=True)


def _without_repeats(ranked: Iterable[_Result]) -> list[_Result]:
    """A result that would add no line to a better one is only named beside it."""
    kept: list[_Result] = []
    for result in ranked:
        lines = result.best.matches.lines.keys()
        for place, better in enumerate(kept[:_RESULTS]):
            if lines <= better.best.matches.lines.keys():
                places = [*result.places, *better.places]
                kept[place] = _Result(better.best, places, better.events + result.events)
                break
        else:
            kept.append(result)
    return kept
