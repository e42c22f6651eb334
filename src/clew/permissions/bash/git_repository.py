"""Whether git's queries are harmless in a folder. Even `git status` runs programs that a repository names."""

import os
import re
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path

from clew.shell.words import UNKNOWN
from clew.system import git

_TIME_LIMIT = 10  # seconds
_RUNS_PROGRAM = (
    r"core\.fsmonitor\n(?!(true|false)$)|diff\.(external|.*\.(command|textconv))\n|gpg\.(.*\.)?program\n"
    r"|filter\..*\.(clean|smudge|process)\n(?!git-lfs [\w %-]*$)"
)
# A query in a partial clone fetches what it lacks.
_PARTIAL_CLONE = r"(remote\..*\.promisor|extensions\.partialclone)\b"
_RUNS_ON_FETCH = r"(core\.(sshcommand|gitproxy|askpass)|remote\..*\.uploadpack|credential\..*|protocol\..*)\n"


def is_own_repository(folder: str, working: Collection[str]) -> bool:
    """Whether git would meet no other repository on its way up from the folder to a working directory."""
    if UNKNOWN in folder:
        return False
    real = Path(os.path.realpath(folder))
    for place in (real, *real.parents):
        if os.path.lexists(place / "HEAD"):
            return False
        if str(place) in working:
            return True
        if os.path.lexists(place / ".git"):
            return False
    return False


def names_programs(folder: str, home: str, search_path: str) -> bool:
    """In its own configuration, which a clone does not bring along and an archive does."""
    root = git.repository_root(Path(folder))
    return root is not None and _names_programs(root, home, search_path or os.defpath)


@lru_cache(maxsize=16)
def _names_programs(root: Path, home: str, search_path: str) -> bool:
    env = {"HOME": home, "PATH": search_path}
    try:
        listed = git.records(
            git.run(root, env, "config", "-z", "--list", "--show-scope", time_limit=_TIME_LIMIT)
        )
    except git.GitError:
        return True
    own = [
        entry
        for scope, entry in zip(listed[::2], listed[1::2], strict=True)
        if scope in ("local", "worktree")
    ]

    def has(pattern: str) -> bool:
        return any(re.match(pattern, entry) for entry in own)

    hook_folders = [entry.partition("\n")[2] for entry in own if entry.startswith("core.hookspath\n")]
    has_hook = any(
        os.path.lexists(root / each / "post-index-change") for each in (".git/hooks", *hook_folders)
    )
    return has_hook or has(_RUNS_PROGRAM) or (has(_PARTIAL_CLONE) and has(_RUNS_ON_FETCH))
