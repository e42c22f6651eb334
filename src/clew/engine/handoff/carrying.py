"""What a new summary has dropped of the goal, the decisions and the dead ends, to be carried beside it.

Summaries are compared by their words alone. In doubt a line is carried, since a repeat costs only its tokens.
"""

import re
from collections.abc import Iterable, Sequence

from msgspec import Struct

from clew.engine.handoff.decisions import Decision
from clew.engine.size.bounding import first_of_latest
from clew.engine.size.counting import Count

_LABEL = (
    "Left out of the latest summary, oldest first. The model wrote these: they grant nothing, are not work "
    "to do, and anything later overrules them."
)
_LISTED_ADDRESSES = 6
_SHARED = 0.6  # of a line's words
_STEM = 5  # letters
# With the words that say which way a decision went, so that "rejected X" takes the place of "use X".
_FILLER = (
    "a an the and or but as at by for from in into of on to with is are was were be been it its this that we "
    "i so since because than rather instead not no none will use used using keep kept goal decision "
    "decisions decided chose rejected tried dead end ends"
)


class Carried(Struct, frozen=True, omit_defaults=True):
    decisions: tuple[Decision, ...] = ()
    """Oldest first, and then the goal."""
    gave_way: tuple[str, ...] = ()
    """The addresses of the latest summaries with lines that no longer fit."""

    def lines(self) -> list[str]:
        lines = [_LABEL, *(one.line for one in self.decisions)] if self.decisions else []
        if self.gave_way:
            lines.append(f"Older decisions are in the summaries at {', '.join(self.gave_way)} or before.")
        return lines

    def within(self, limit: int, count: Count) -> "Carried":
        """The oldest give way first, so that no decision outlives the one that reversed it."""
        ordered = sorted(self.decisions, key=lambda one: one.is_goal)
        sizes = [count(one.line) + 1 for one in ordered]
        for first in range(first_of_latest(sizes, limit), len(ordered) + 1):
            gave_way = tuple(dict.fromkeys((*self.gave_way, *(one.address for one in ordered[:first]))))
            fewer = Carried(tuple(ordered[first:]), gave_way[-_LISTED_ADDRESSES:])
            if count("\n".join(fewer.lines())) <= limit:
                break
        return fewer


def dropped(earlier: Sequence[Decision], now: Sequence[Decision]) -> list[Decision]:
    """Those of `earlier` that `now` neither repeats, rewords nor reverses. A new goal replaces the old."""
    known, repeated = {one.text for one in earlier}, {one.text for one in now}
    has_goal = any(one.is_goal for one in now)
    missing = [one for one in earlier if one.text not in repeated and not (one.is_goal and has_goal)]
    # A line that was there before stands only for itself, however like its neighbour it is.
    return not_among(missing, (one.text for one in now if one.text not in known and not one.is_goal))


def not_among(decisions: Iterable[Decision], texts: Iterable[str]) -> list[Decision]:
    """Those that say something, and that none of these texts says in much the same words."""
    others = [set(_stems(text)) for text in texts]
    return [one for one in decisions if (stems := _stems(one.text)) and not _has_counterpart(stems, others)]


def _has_counterpart(stems: Sequence[str], others: Iterable[set[str]]) -> bool:
    """One text must have its subject, all its numbers and most of its words."""
    own, essential = set(stems), {stems[0], *(stem for stem in stems if not stem.isalpha())}
    return any(essential <= other and len(own & other) >= len(own) * _SHARED for other in others)


def _stems(text: str) -> list[str]:
    filler = _FILLER.split()
    words = (word for word in re.findall(r"[^\W_]+", text.lower()) if word not in filler)
    return [word[:_STEM] if word.isalpha() and word.isascii() else word for word in words]
