"""Tells whether a text could claim a check or a change, without importing what reads it."""

import re

from clew.engine.check.files.vocabulary import DOCUMENTS, FILES_WITHOUT_EXTENSION
from clew.engine.check.results.vocabulary import CUES

# "ok" is too common an answer to pay the import for, and claims next to nothing without another cue.
_WORDS = (CUES - {"ok"}) | DOCUMENTS | frozenset(FILES_WITHOUT_EXTENSION)
_CODE_PATH_OR_TEST = r"`|[./]\w|test"


def may_claim(text: str) -> bool:
    """It errs towards yes."""
    text = text.lower()
    return bool(re.search(_CODE_PATH_OR_TEST, text)) or not _WORDS.isdisjoint(re.findall(r"[^\W_]+", text))
