"""The first results of a search, among the files that the model may read.

To check 100,000 matches against the rules takes twice as long as to find them, so only the first are checked.
Nothing that is reported depends on a withheld file: even a count would reveal it, one guess at a time.
"""

from collections.abc import Callable, Iterable
from functools import cache
from itertools import islice
from typing import Any, TypeVar

Match = TypeVar("Match", bound=tuple[Any, ...])

MOST_COUNTED = 1_000
"""Under rules, a search counts its files up to this, and beyond it says only that there are more."""
_BATCH = 20_000  # matches held at once: a few megabytes


def shortlist(matches: Iterable[Match], size: int, may_read: Callable[[Match], bool]) -> list[Match]:
    """The lowest `size` that may be read, in order."""
    remaining, may_read = iter(matches), cache(may_read)
    lowest: list[Match] = []
    while batch := list(islice(remaining, _BATCH)):
        if len(lowest) == size:
            batch = [match for match in batch if match < lowest[-1]]
        lowest = list(islice(filter(may_read, sorted(lowest + batch)), size))
    return lowest
