"""Whether git's queries are harmless in a folder.

Even `git status` runs programs that a repository names, and `git diff` shows files that it is not told to.
"""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from clew.shell.words import UNKNOWN
from clew.system import git

_TIME_LIMIT = 10  # seconds
_RUNS_PROGRAM = (
    r"core\.fsmonitor\n(?!(true|false)$)|diff\.(external|.*\.(command|textconv))\n|gpg\.(.*\.)?program\n"
    r"|filter\..*\.(clean|smudge|process)\n(?!git-lfs [\w %-]*$)"
    r"|diff\.submodule\ndiff$"  # it opens submodules that are no longer checked out
)
# A query in a partial clone fetches what it lacks.
_PARTIAL_CLONE = r"(remote\..*\.promisor|extensions\.partialclone)\b"
_RUNS_ON_FETCH = r"(core\.(sshcommand|gitproxy|askpass)|remote\..*\.uploadpack|credential\..*|protocol\..*)\n"
# The query itself would fail in the same way. `git grep` fails in silence if nothing matches.
_SHOWS_NOTHING = r"(?i)^git failed$|not a git repository|ambiguous argument|bad revision|have any commits"
_SUBMODULE_ENTRY = r"\x00160000 [^\t]*\t([^\0]*)"  # in `git ls-files -z --stage`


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
    """In its own configuration or a submodule's, which a clone does not bring along and an archive does."""
    root = git.repository_root(Path(folder))
    return root is not None and _names_programs(root, home, search_path or os.defpath)


def files_shown(folder: str, naming_query: Sequence[str], home: str, search_path: str) -> set[str] | None:
    """The paths that a query lists, with stray words such as commits' subjects. None if git does not say."""
    if not (root := git.repository_root(Path(folder))):
        return set()
    try:
        listed = _ask(Path(folder), {"HOME": home, "PATH": search_path or os.defpath}, *naming_query)
    except git.GitError as error:
        return set() if re.search(_SHOWS_NOTHING, str(error)) else None
    # A name ends at a NUL. It may follow a commit's message, or a revision as in `HEAD:notes.txt`.
    lines = {record.rpartition("\n")[2] for record in git.records(listed)}
    names = lines | {line.partition(":")[2] for line in lines}
    bases = {str(root), folder} if "--relative" in " ".join(naming_query) else {str(root)}
    return {f"{base}/{name}" for base in bases for name in names if name}


@lru_cache(maxsize=16)
def _names_programs(root: Path, home: str, search_path: str) -> bool:
    env = {"HOME": home, "PATH": search_path}
    pending, seen = {root}, set[Path]()
    try:
        while pending:
            seen.add(checkout := pending.pop())
            if _configures_program(checkout, env):
                return True
            pending |= set(_submodules(checkout, env)) - seen
    except git.GitError:
        return True
    return False


def _configures_program(root: Path, env: Mapping[str, str]) -> bool:
    listed = git.records(_ask(root, env, "config", "-z", "--list", "--show-scope"))
    own = [
        entry
        for scope, entry in zip(listed[::2], listed[1::2], strict=True)
        if scope in ("local", "worktree")
    ]

    def has(pattern: str) -> bool:
        return any(re.match(pattern, entry) for entry in own)

    hook_folders = [entry.partition("\n")[2] for entry in own if entry.startswith("core.hookspath\n")]
    hook_folders.append(f"{_where(root, env, '--git-common-dir')}/hooks")
    has_hook = any(os.path.lexists(root / each / "post-index-change") for each in hook_folders)
    return has_hook or has(_RUNS_PROGRAM) or (has(_PARTIAL_CLONE) and has(_RUNS_ON_FETCH))


def _submodules(root: Path, env: Mapping[str, str]) -> Iterator[Path]:
    """Those that are checked out. A query looks into each, under its own configuration."""
    top = _where(root, env, "--show-toplevel")
    staged = _ask(root, env, "ls-files", "-z", "--stage", "--full-name")
    for name in re.findall(_SUBMODULE_ENTRY, f"\0{staged}"):
        if os.path.lexists(top / name / ".git"):
            yield Path(os.path.realpath(top / name))


def _where(root: Path, env: Mapping[str, str], option: str) -> Path:
    return root / _ask(root, env, "rev-parse", option).removesuffix("\n")


def _ask(root: Path, env: Mapping[str, str], *arguments: str) -> str:
    return git.run(root, env, *arguments, time_limit=_TIME_LIMIT)
