"""Why an edit's old text was not found, and where the nearest thing to it is. Nothing is applied by guess."""

import re
import unicodedata
from bisect import bisect_right
from collections import defaultdict
from itertools import accumulate, islice

from clew.tools.files.lines import excerpt

_SHOWN_LINES = 40
_NUMBER_PREFIX = r"(?m)^ *\d+(?:\t|→|: ?|\| ?|$)"
_HARD_TO_SEE = ("Cc", "Cf", "Zs", "Zl", "Mn")  # Unicode's controls, invisible marks, spaces and loose accents

# These bound the search at a few dozen scans of the file, and a few comparisons.
_PROBES = 40
_PROBE_LENGTH = 8
_HITS_PER_PROBE = 200
_CANDIDATES = 8
_COMPARED_CHARACTERS = 1000
_SIMILAR = 0.6  # difflib's own threshold for a close match


def explain_miss(lines: list[str], old: str, new: str) -> str:
    file = _Squeezed(lines)
    if found := file.find(old):
        return f"Only whitespace differs (check tabs, spaces and blank lines). {_quote(lines, found, old)}"
    if found := file.find(re.sub(_NUMBER_PREFIX, "", old)):
        return f"It includes Read's line numbers: leave them out of both strings. {_quote(lines, found, old)}"
    if not (found := file.nearest(old)):
        return "Nothing in the file is close to it. Check the path, or Read the file again."
    nearby = "\n".join(lines[found.start : found.stop + new.count("\n")])
    if new.strip() and new.strip() not in old and new.strip() in nearby:
        return f"new_string is there already, so this edit may have been made. {_quote(lines, found, old)}"
    if "\ufffd" in old:
        return "Each \ufffd stands for a byte that is not UTF-8. Edit the text around it, or use Bash."
    return f"This is the nearest match. {_quote(lines, found, old)}"


def _quote(lines: list[str], found: range, old: str) -> str:
    quoted = excerpt(lines[found.start : found.stop], found.start + 1, _SHOWN_LINES)
    lacking = sorted(set(quoted) - set(old) - set(" \t\n"))
    unseen = [each for each in lacking if unicodedata.category(each) in _HARD_TO_SEE]
    names = ", ".join(f"U+{ord(each):04X} {unicodedata.name(each, '')}".strip() for each in unseen)
    note = (
        f"\n[It holds characters that are hard to see, and that old_string lacks: {names}.]" if names else ""
    )
    return f"The file has:\n{quoted}{note}"


def _squeeze(text: str) -> str:
    return "".join(text.split())


class _Squeezed:
    """A file without its whitespace. Results are ranges of line indexes."""

    def __init__(self, lines: list[str]) -> None:
        self._lines = [_squeeze(line) for line in lines]
        self._text = "".join(self._lines)
        self._ends = list(accumulate(map(len, self._lines)))

    def find(self, wanted: str) -> range | None:
        wanted = _squeeze(wanted)
        # What is shown as a replacement character would be found, though it can never match.
        if not wanted or "\ufffd" in wanted or (start := self._text.find(wanted)) < 0:
            return None
        return range(self._line_at(start), self._line_at(start + len(wanted) - 1) + 1)

    def nearest(self, wanted: str) -> range | None:
        """Each place where a short piece of `wanted` occurs is a vote for a starting line.

        A rare piece's vote counts for more. Only the lines with the most votes are compared in full.
        """
        from difflib import SequenceMatcher

        rows = [_squeeze(row) for row in wanted.strip().split("\n")]
        compared = "".join(rows)[:_COMPARED_CHARACTERS]
        votes: defaultdict[int, float] = defaultdict(float)
        for row, probe in _probes(rows):
            hits = list(islice(re.finditer(re.escape(probe), self._text), _HITS_PER_PROBE))
            for hit in hits:
                votes[max(self._line_at(hit.start()) - row, 0)] += 1 / len(hits)

        def similarity(first: int) -> float:
            candidate = "".join(self._lines[first : first + len(rows)])[:_COMPARED_CHARACTERS]
            return SequenceMatcher(None, compared, candidate, autojunk=False).ratio()

        leaders = sorted(votes, key=votes.__getitem__, reverse=True)[:_CANDIDATES]
        score, best = max(((similarity(first), first) for first in leaders), default=(0, 0))
        return range(best, best + len(rows)) if score >= _SIMILAR else None

    def _line_at(self, position: int) -> int:
        return bisect_right(self._ends, position)


def _probes(rows: list[str]) -> list[tuple[int, str]]:
    """Pieces from all over the text, each with the index of its row."""
    length = min(_PROBE_LENGTH, max(map(len, rows)) // 3 + 1)
    pieces = [
        (index, row[start : start + length])
        for index, row in enumerate(rows)
        for start in range(0, len(row) - length + 1, length)
    ]
    return pieces[:: len(pieces) // _PROBES + 1]
