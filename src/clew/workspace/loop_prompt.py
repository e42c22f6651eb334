"""The prompt that `/loop` repeats when it is given none."""

from pathlib import Path

from clew.errors import ClewError
from clew.workspace.places import Places
from clew.workspace.reader import Reader

_LARGEST = 25_000  # bytes, as in Claude Code


def find_loop_prompt(places: Places, reader: Reader) -> tuple[Path, str] | None:
    """The project's, or else the user's."""
    homes = [(places.project_config(folder), places.boundary(folder)) for folder in (places.cwd, places.root)]
    for home, boundary in (*homes, (places.config, None)):
        document = reader.read(home / "loop.md", boundary) if home else None
        if document and document.is_loaded and document.text.strip():
            if (size := len(document.text.encode())) > _LARGEST:
                raise ClewError(f"{document.path} has {size:,} bytes, and {_LARGEST:,} is the most.")
            return document.path, document.text.strip()
    return None
