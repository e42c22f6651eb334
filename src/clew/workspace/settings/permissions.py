"""The settings in force, after every scope is merged and the trust gate applied."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from clew.workspace.worktree import Worktree

Verdict = Literal["allow", "ask", "deny"]


class WrittenRule(Struct, frozen=True):
    """A permission rule as the user wrote it, such as `Bash(git push *)`."""

    verdict: Verdict
    text: str
    source: str
    """The file or flag that it came from."""
    anchor: Path
    """What a leading `/` in a path pattern stands for."""
    start: Path | None = None
    """Where a relative path pattern starts, if not in the start directory."""


class PermissionSettings(Struct, frozen=True):
    rules: tuple[WrittenRule, ...] = ()
    default_mode: str | None = None
    additional_directories: tuple[Path, ...] = ()
    bypass_disabled: bool = False
    wants_sandbox: bool = False
    worktree: Worktree | None = None
    trusted: bool = False
    """The user has trusted the repository."""
