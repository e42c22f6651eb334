"""Makes a session of the current project out of a Claude Code transcript. No model is called."""

from clew.replay.importing.importer import Imported, import_transcript

__all__ = ["Imported", "import_transcript"]
