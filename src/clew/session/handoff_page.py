"""handoff.md. Its last line names a snapshot of the page as Clew wrote it.

So an edit is measured against the page that the user was looking at, even if a compaction has come since.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from clew.engine.handoff.page import render_handoff_page
from clew.engine.handoff.surroundings import Surroundings
from clew.engine.progress import Note
from clew.engine.state import State
from clew.session.journal import Journal
from clew.session.session import Session
from clew.store.files import SessionFiles

if TYPE_CHECKING:
    from clew.engine.handoff.edits import Edit

_FOOTER = "<!-- Edit freely: what you add is pinned, and what you delete leaves the summary. Page {} -->\n"
_ANY_FOOTER = r"<!-- Edit freely: .*?Page ([0-9a-f]+) -->"


def handoff_path(files: SessionFiles) -> Path:
    return files.folder / "handoff.md"


def write_handoff_page(journal: Journal, around: Surroundings) -> str:
    page = journal.masker.mask(render_handoff_page(journal.state, around))
    name = journal.files.keep_snapshot(page.encode(errors="replace"))
    journal.files.keep_handoff(f"{page}\n{_FOOTER.format(name)}")
    return page


def read_edit(
    files: SessionFiles, state: State, surroundings: Callable[[State], Surroundings]
) -> "Edit | None":
    """What the user has changed in the page, if anything."""
    if not (text := files.masker.mask(_read(handoff_path(files)))).strip():
        return None
    page = footer[1] if (footer := re.search(_ANY_FOOTER, text)) else ""
    written, text = _read(files.snapshot_path(page)), re.sub(_ANY_FOOTER, "", text)
    if written.strip() == text.strip():
        return None
    from clew.engine.handoff.edits import Edit

    return Edit.between(written or render_handoff_page(state, surroundings(state)), text, page, state.summary)


def apply_edit(session: Session, surroundings: Callable[[State], Surroundings]) -> State | None:
    """Records what the user has added to the page as pins. None if there is no edit to take in.

    Their changes to the summary are only in the state that is returned, since those need a rewrite.
    """
    journal, files = session.journal, session.journal.files
    if not (edit := read_edit(files, session.state, surroundings)):
        return None
    if session.state.pinned_tokens(*edit.added, *edit.corrected) > (limit := session.budgets.words):
        kept = handoff_path(files).replace(files.folder / "handoff.refused.md")
        too_long = f"Your edit to the handoff was not taken in: pins may hold {limit:,} tokens in all."
        journal.listener(Note(f"{too_long} Your version is in {kept}"))
        return None
    for event in list(edit.pins(session.state)):
        journal.record(event)
    return edit.summary_in(session.state)


def _read(path: Path) -> str:
    return path.read_text("utf-8-sig", "replace") if path.is_file() else ""
