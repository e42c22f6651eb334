"""Puts a mark directly after each claim that the log contradicts. Only code writes a mark."""

import re
from collections.abc import Sequence

from clew.engine.check.checks import check_findings
from clew.engine.check.evidence import Evidence
from clew.engine.check.files import file_findings
from clew.engine.check.prose import Sentence, sentences
from clew.engine.check.user import user_findings
from clew.engine.quoting import one_line

__all__ = ["MARKS_LENGTH", "Evidence", "claim_at", "contradictions", "marked"]

MARKS_LENGTH = 2_400
"""The most characters that marks add to a summary: a twentieth of the largest one."""

_FULL_NOTES = 1_600  # of those characters; the rest are for short marks
_LAST_MARK = 80  # characters, kept for the mark that counts the rest
_SHORT = "not shown by the log"
_CLAIM_LENGTH = 120
_OPENING = r"\[(?=[\s*_]{0,3}clew[\s*_]{0,3}[:\uff1a])"
_MARK = rf"(?i) ?{_OPENING}(?:[^\[\]\n]|\[[^\[\]\n]{{0,80}}\]){{0,400}}+\]"


def marked(summary: str, evidence: Evidence) -> tuple[str, list[str]]:
    """The text with marks in place, and each marked claim with its mark as one line."""
    text = _unmarked(summary)
    notes = contradictions(list(sentences(text)), evidence)
    pieces: list[str] = []
    lines: list[str] = []
    given: set[str] = set()
    done = spent = 0
    for start, end in sorted(notes, key=lambda place: place[::-1]):
        note = notes[start, end].replace("[", "(").replace("]", ")")
        lines.append(f"{claim_at(text, start, end)} [Clew: {note}]")
        if note in given and (addresses := re.findall(r"\((e\d+)\)", note)):
            mark = f" [Clew: as above ({addresses[0]})]"
        elif spent + len(note) <= _FULL_NOTES:
            mark = f" [Clew: {note}]"
            given.add(note)
        else:
            mark = f" [Clew: {_SHORT}]"
        is_last = spent + len(mark) > MARKS_LENGTH - _LAST_MARK
        if is_last:
            mark = f" [Clew: {_SHORT}, nor are {len(notes) - len(lines)} later claims]"
        pieces += [text[done:end], mark]
        done, spent = end, spent + len(mark)
        if is_last:
            break
    return "".join([*pieces, text[done:]]), lines


def contradictions(parsed: Sequence[Sentence], evidence: Evidence) -> dict[tuple[int, int], str]:
    """What the log shows instead, by the start and end of each claim that it contradicts."""
    notes: dict[tuple[int, int], list[str]] = {}
    for find in (check_findings, file_findings, user_findings):
        for finding in find(parsed, evidence):
            notes.setdefault((finding.start, finding.end), []).append(finding.note)
    return {place: "; ".join(dict.fromkeys(found)) for place, found in notes.items()}


def _unmarked(summary: str) -> str:
    # What still opens like a mark was unclosed, or was made by the removal of another.
    return re.sub(f"(?i){_OPENING}", "(", re.sub(_MARK, "", summary))


def claim_at(text: str, start: int, end: int) -> str:
    claim = text[start:end] if end - start <= _CLAIM_LENGTH else "…" + text[end - _CLAIM_LENGTH + 1 : end]
    return one_line(claim, _CLAIM_LENGTH)
