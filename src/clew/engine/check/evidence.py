"""What a summary is checked against, and what comes of it."""

from collections.abc import Sequence

from msgspec import Struct

from clew.engine.events import Message
from clew.engine.handoff.ledger import Ledger
from clew.engine.handoff.surroundings import GitChange
from clew.engine.handoff.words import Words


class Evidence(Struct, frozen=True):
    ledger: Ledger
    git_changes: Sequence[GitChange]
    start: str
    """The session's own directory."""
    words: Words
    history: Sequence[Message]
    """The view that is being compacted."""
    is_strict: bool = False
    """A run stands even where a later call, whose effects the ledger cannot see, may have repeated it."""


class Finding(Struct, frozen=True):
    start: int
    end: int
    """Of the claim, in the summary."""
    note: str
    """What the log shows instead."""
