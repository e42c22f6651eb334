"""What Clew remembers of a worktree that it made. The record lies beside it, where no tool writes unasked."""

import os
import re
from pathlib import Path

import msgspec
from msgspec import Struct

from clew.errors import ClewError

FOLDER = "worktrees"
_NAME = r"(?!.*\.\.)[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}(?<!\.)(?<!\.lock)"  # fit for both a folder and a branch


class WorktreeError(ClewError):
    pass


class Worktree(Struct, frozen=True):
    root: Path
    origin: Path
    """The user's own checkout, whose settings apply here."""
    off_limits: tuple[Path, ...]
    """The checkouts that it was made to keep work away from."""
    copied: dict[str, str] = {}
    """The stamp of each untracked file that Clew put there."""
    unfiltered: bool = False
    """Some files were checked out as git stores them, for want of trust."""

    @property
    def name(self) -> str:
        return self.root.name

    @property
    def branch(self) -> str:
        return f"worktree-{self.name}"

    def at_origin(self, path: Path) -> Path:
        """The same place in the user's own checkout. A path outside the worktree stays as it is."""
        return self.origin / path.relative_to(self.root) if path.is_relative_to(self.root) else path

    def encode(self) -> bytes:
        return msgspec.json.encode(self, enc_hook=str)


def folder_for(project_folder: Path, name: str) -> Path:
    if not re.fullmatch(_NAME, name):
        raise WorktreeError(
            f"{name!r} cannot name a worktree. Use up to 64 letters, digits, underscores, hyphens and single "
            "dots, starting with a letter or a digit and not ending in a dot or .lock."
        )
    return Path(os.path.realpath(project_folder / FOLDER)) / name


def record_of(root: Path) -> Path:
    return root.parent / ".records" / f"{root.name}.json"


def worktree_at(root: Path, clew_home: Path) -> Worktree | None:
    """None unless Clew made it. A damaged record is an error, as it says what must not be written to."""
    projects = root.parent.parent.parent  # it lies at projects/<project>/worktrees/<name>
    if root.parent.name != FOLDER or str(projects) != os.path.realpath(clew_home / "projects"):
        return None
    try:
        record = record_of(root).read_bytes()
        found = msgspec.json.decode(record, type=Worktree, dec_hook=lambda _, text: Path(text))
    except FileNotFoundError:
        return None
    except (OSError, msgspec.DecodeError) as error:
        raise WorktreeError(
            f"Cannot read {record_of(root)} ({error}). Remove that file to use {root} as a plain checkout."
        ) from None
    return msgspec.structs.replace(found, root=root)
