"""The untracked files that a new worktree is given: the user's set-up, and what `.worktreeinclude` lists."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from clew.system.worktrees import Checkout
from clew.workspace.instructions import FILE_NAMES
from clew.workspace.places import Places, real

_INCLUDE = ".worktreeinclude"
_READ_IN_PLACE = (".claude/settings.json", ".claude/settings.local.json")


def copy_untracked(source: Checkout, places: Places, to: Path) -> dict[str, str]:
    """The stamp of each copy. Nothing that is checked out is replaced, or followed out of the worktree."""
    copied = {}
    for name in sorted({*_set_up(source, places), *_included(source)}):
        original, copy = source.root / name, to / name
        if name.endswith(_READ_IN_PLACE) or not (original.is_symlink() or original.is_file()):
            continue
        if os.path.lexists(copy) or not real(copy).is_relative_to(to):
            continue
        copy.parent.mkdir(parents=True, exist_ok=True)
        if original.is_symlink() and not real(original).is_relative_to(source.root):
            copy.symlink_to(real(original))  # a relative link would lead elsewhere from here
        else:
            shutil.copy2(original, copy, follow_symlinks=False)
        copied[_key(name)] = _stamp(copy)
    return copied


def is_untouched_copy(root: Path, name: str, copied: dict[str, str]) -> bool:
    return copied.get(_key(name)) == _stamp(root / name)


def _set_up(source: Checkout, places: Places) -> list[str]:
    """Tracked files too: a hook's script may be newer than the commit that the worktree starts from."""

    def paths() -> Iterator[Path]:
        for folder in (each for each in places.chain if each.is_relative_to(places.root)):
            yield from (folder / name for name in (*FILE_NAMES, ".mcp.json"))
            if config := places.project_config(folder):
                yield config

    return source.untracked("--cached", "--", *map(str, paths()))


def _included(source: Checkout) -> set[str]:
    if not (source.root / _INCLUDE).is_file():
        return set()
    listed = source.untracked("--ignored", f"--exclude-from={_INCLUDE}")
    return set(listed) & set(source.untracked("--ignored", "--exclude-standard"))


def _key(name: str) -> str:
    """JSON cannot hold a name that is not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _stamp(path: Path) -> str:
    status = path.lstat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
