"""What a tool call established, reported by the tool's code. The ledger is folded from these alone."""

from msgspec import Struct


class _Fact(Struct, frozen=True, omit_defaults=True, tag_field="type"):
    pass


class FileSeen(_Fact, frozen=True, tag="seen"):
    """The model knows this version of a file, or a part of it."""

    path: str
    """Absolute, with links resolved."""
    digest: str
    known_lines: int | None = None
    """How many lines from the top it has been shown, if not all of them."""
    hidden: bool = False
    """A hook gave the model other text in its place, so no compaction may restore the file."""


class FileChanged(_Fact, frozen=True, tag="changed"):
    path: str
    snapshot: str | None = None
    """The name of the saved earlier contents. None for a file that was created."""
    by: str = ""
    """The subagent that changed it, in whose folder the snapshot is."""
    digest: str | None = None
    """Of the contents that it was left with. None if it was deleted."""
    mode: int | None = None
    """The permission bits that it had before."""
    folders: int = 0
    """How many of the folders above it were made for it."""


class Apart(Struct, frozen=True, omit_defaults=True):
    """Of a command that ran outside the session's own shell, as a job or in a subagent."""

    at: float
    """When it began."""
    after: int = 0
    """An edit that is logged later than this event makes it stale. 0 is the event that reports it."""
    printed: bool = False
    """The text of the event that reports it is the command's own output."""


class CommandRan(_Fact, frozen=True, tag="ran"):
    command: str
    cwd: str
    """Where the shell was left, and so where the next command starts."""
    exit_code: int | None = None
    """None if the command was stopped before it gave one."""
    pipe_status: tuple[int, ...] = ()
    """The status of each stage of the last pipeline that ran."""
    apart: Apart | None = None
    """If set, `cwd` is where it began, and the session's directory stays as it is."""
    unreported: bool = False
    """It has no exit code because someone else's tool ran it and gave none, not because it was stopped."""


class UnknownEffects(_Fact, frozen=True, tag="unknown_effects"):
    """Someone else's tool may have run or changed anything, so the log's silence proves nothing."""


class JobDone(_Fact, frozen=True, tag="job_done"):
    """It rides on the event that brings the job's result, so the two cannot be parted by a kill."""

    job: str


Fact = FileSeen | FileChanged | CommandRan | UnknownEffects | JobDone
