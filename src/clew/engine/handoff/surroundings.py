"""What a compaction needs from outside the log, read afresh by whoever drives the engine."""

from msgspec import Struct

from clew.engine.events import Preamble, Section
from clew.engine.facts import FileSeen

CANDIDATE_FILES = 20  # the latest few may be images, or too large
RESTORED_BYTES = 24_000  # no larger file fits the budget of a restored one

DRIFTED = "not as you last saw it"
"""The status of a change that git does not show."""


class WorkingFile(Struct, frozen=True):
    text: str
    seen: FileSeen


class GitChange(Struct, frozen=True):
    path: str
    status: str
    at: float


class Surroundings(Struct, frozen=True):
    preamble: Preamble = Preamble()
    log_path: str = ""
    in_use: tuple[Section, ...] = ()
    """Scoped instructions and skill bodies, the most recently loaded first."""
    files: tuple[WorkingFile, ...] = ()
    """The most recently used first."""
    branch: str | None = None
    git_changes: tuple[GitChange, ...] = ()
    """Since the session began."""
    plan: str = ""
    """The plan's file and whether it is approved, if there is a plan."""
    tasks: tuple[str, ...] = ()
    """A line for each, the unfinished first."""
