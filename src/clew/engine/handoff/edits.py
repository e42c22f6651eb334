"""What a person has changed in the handoff's page.

What they add becomes a pin, so it is theirs and outlives every compaction. A line that the model wrote and
they reword, of the summary or for a task, is kept as a correction, without their authority. What they delete
leaves the summary, or a pin. Their messages, the ledger and the task list are not changed by any edit.
"""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher, get_close_matches

from msgspec import Struct
from msgspec.structs import replace

from clew.engine.events import Pinned, Withdrawn
from clew.engine.handoff.page import SECTIONS
from clew.engine.handoff.summary import Summary
from clew.engine.markers import without_marks
from clew.engine.state import State

_TASK = r"- #\d+ \["


class _Line(Struct, frozen=True):
    section: str
    text: str


class Edit(Struct, frozen=True):
    page: str
    """The version of the page that was edited."""
    added: list[str]
    """Each run of new lines, whole."""
    corrected: list[str]
    removed: list[str]

    @classmethod
    def between(cls, before: str, after: str, page: str, summary: Summary) -> "Edit | None":
        old, new = list(_lines(before)), list(_lines(after))
        opcodes = SequenceMatcher(a=old, b=new, autojunk=False).get_opcodes()
        changes = [
            (old[old_start:old_end], new[new_start:new_end])
            for tag, old_start, old_end, new_start, new_end in opcodes
            if tag != "equal"
        ]
        still_there = {"", *(line.text.strip() for line in new)}
        removed = [
            text for gone, _ in changes for line in gone if (text := line.text.strip()) not in still_there
        ]
        by_the_model = [text for text in removed if summary.holds(text) or re.match(_TASK, text)]
        added: list[str] = []
        corrected: list[str] = []
        for _, written in changes:
            own = [line for line in written if not get_close_matches(line.text.strip(), by_the_model, 1)]
            corrected += [without_marks(line.text) for line in written if line not in own]
            if text := "\n".join(line.text for line in own).strip("\n"):
                section = own[0].section
                added.append(
                    text if section == "Pinned" else f"(Added to the handoff, under {section})\n{text}"
                )
        return cls(page, added, corrected, removed) if added or corrected or removed else None

    def pins(self, state: State) -> Iterator[Pinned | Withdrawn]:
        """The events that bring the pins into line with the page."""
        pinned = state.words.pins
        for pin in pinned:
            if self.page and pin.page == self.page and pin.text not in self.added:  # saved again, differently
                yield Withdrawn(pin.id)
            elif (kept := _without(pin.text, self.removed)) != pin.text.strip():
                yield Withdrawn(pin.id)
                if kept:
                    yield Pinned(kept)
        yield from (Pinned(text, self.page) for text in self.added if all(pin.text != text for pin in pinned))

    def summary_in(self, state: State) -> State:
        summary = state.summary.without(self.removed)
        corrections = tuple(dict.fromkeys((*summary.corrections, *self.corrected)))
        return state.with_summary(replace(summary, corrections=corrections))


def _lines(page: str) -> Iterator[_Line]:
    section = "Pinned"
    for line in page.strip().splitlines():
        if line.startswith("## ") and line[3:].strip() in SECTIONS:
            section = line[3:].strip()
        else:
            yield _Line(section, line.rstrip())


def _without(text: str, removed: Sequence[str]) -> str:
    return "\n".join(line for line in text.split("\n") if line.strip() not in removed).strip()
