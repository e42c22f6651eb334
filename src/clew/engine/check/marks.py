"""Puts a mark directly after each claim that the log contradicts. Only code writes a mark."""

import re
from collections.abc import Iterator, Sequence

from clew.engine.check.evidence import Evidence
from clew.engine.check.files.record import file_findings
from clew.engine.check.prose.sentences import Sentence, sentences
from clew.engine.check.results.record import result_findings
from clew.engine.check.user.record import user_findings
from clew.engine.quoting import one_line

__all__ = ["MARKS_LENGTH", "Evidence", "claim_at", "contradictions", "marked"]

MARKS_LENGTH = 2_400
"""The most characters that marks add to a summary: a twentieth of the largest one."""

_ROOM_FOR_FULL_NOTES = 1_600  # of those characters; the rest are for short marks
_ROOM_FOR_LAST_MARK = 80  # which counts the claims that got none
_SHORT_NOTE = "not shown by the log"
_LONGEST_CLAIM = 120  # characters, where it is quoted

# These match whatever a reader would take for a mark, such as "[**clew** : ok]".
_OPENING = r"\[(?=[\s*_]{0,3}clew[\s*_]{0,3}[:\uff1a])"
_MARK = rf"(?i) ?{_OPENING}(?:[^\[\]\n]|\[[^\[\]\n]{{0,80}}\]){{0,400}}+\]"


def marked(summary: str, evidence: Evidence) -> tuple[str, list[str]]:
    """The text with marks in place, and each marked claim with its mark as one line."""
    text = _unmarked(summary)
    found = contradictions(list(sentences(text)), evidence)
    places = sorted(found, key=lambda place: (place[1], place[0]))
    notes = [found[place].replace("[", "(").replace("]", ")") for place in places]
    pieces, lines, copied = [], [], 0
    for (start, end), note, mark in zip(places, notes, _marks_within_budget(notes), strict=False):
        pieces += [text[copied:end], mark]
        lines.append(claim_at(text, start, end) + _mark(note))
        copied = end
    return "".join([*pieces, text[copied:]]), lines


def contradictions(parsed: Sequence[Sentence], evidence: Evidence) -> dict[tuple[int, int], str]:
    """What the log shows instead, by the start and end of each claim that it contradicts."""
    notes: dict[tuple[int, int], list[str]] = {}
    for find in (result_findings, file_findings, user_findings):
        for finding in find(parsed, evidence):
            notes.setdefault((finding.start, finding.end), []).append(finding.note)
    return {place: "; ".join(dict.fromkeys(found)) for place, found in notes.items()}


def claim_at(text: str, start: int, end: int) -> str:
    """On one line. A long one loses its start, since a claim is nearest to its mark."""
    claim = text[start:end]
    if len(claim) > _LONGEST_CLAIM:
        claim = "…" + claim[-(_LONGEST_CLAIM - 1) :]
    return one_line(claim, _LONGEST_CLAIM)


def _marks_within_budget(notes: Sequence[str]) -> Iterator[str]:
    """A mark for each note: in full at first, then short, and at last one for all that are left."""
    given_in_full: set[str] = set()
    spent = 0
    for number, note in enumerate(notes, start=1):
        if note in given_in_full and (cited := re.search(r"\(e\d+\)", note)):
            mark = _mark(f"as above {cited[0]}")
        elif spent + len(note) <= _ROOM_FOR_FULL_NOTES:
            mark = _mark(note)
            given_in_full.add(note)
        else:
            mark = _mark(_SHORT_NOTE)
        spent += len(mark)
        if spent > MARKS_LENGTH - _ROOM_FOR_LAST_MARK:
            yield _mark(f"{_SHORT_NOTE}, nor are {len(notes) - number} later claims")
            return
        yield mark


def _mark(note: str) -> str:
    return f" [Clew: {note}]"


def _unmarked(summary: str) -> str:
    # What still opens like a mark was unclosed, or was made by the removal of another.
    return re.sub(f"(?i){_OPENING}", "(", re.sub(_MARK, "", summary))
