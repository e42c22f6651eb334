"""What Clew asks of git. No call runs a program that a repository configures, takes a lock or waits long.

Where git or a repository is missing, the answer is None or nothing. Only `run` waits, and raises.
"""

import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct

from clew.errors import ClewError
from clew.system.environment import child_environment, find_program

_TIME_LIMIT = 10  # seconds; a cold `git status` of a very large checkout takes a few
_OPTIONS = ("--no-pager", "--no-optional-locks", "-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null")
_OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}  # a partial clone fetches with its own helper
_USER_SETTINGS = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH")
_BRANCHES = "refs/heads/"
_NEW = ("??", "A ", " A", "AM", "AD", "AT")  # in `git status`: untracked, or added
_BLANK = "CLEW_BLANK"  # an empty variable, for `--config-env`


class GitError(ClewError):
    pass


class Head(Struct, frozen=True):
    branch: str | None
    commit: str | None


class Change(Struct, frozen=True):
    path: Path
    status: Literal["added", "modified", "deleted"]


def repository_root(folder: Path) -> Path | None:
    """The checkout or worktree that holds a folder."""
    for candidate in (folder, *folder.parents):
        if os.access(f"{candidate}/.git/HEAD", os.F_OK) or _first_line(candidate / ".git"):
            return candidate
    return None


def main_root(root: Path) -> Path:
    """The main checkout that a worktree belongs to, or else `root`.

    Trust is keyed on this, and anyone can write a `.git` file. So the checkout must name the worktree too.
    """
    record = _git_folder(root)
    if record.parts[-3:-1] != (".git", "worktrees"):
        return root
    named = _follow(record, _first_line(record / "gitdir"))
    return record.parents[2] if named == root.resolve() / ".git" else root


def head(root: Path, env: Mapping[str, str]) -> Head:
    # This runs at every start, and in the usual case two small files hold the answer.
    folder = _git_folder(root)
    ref = _first_line(folder / "HEAD").removeprefix("ref: ")
    branch = ref.removeprefix(_BRANCHES) if re.fullmatch(rf"{_BRANCHES}[^.\s]\S*", ref) else None
    commit = _first_line(folder / ref) if branch else ref
    if re.fullmatch("[0-9a-f]{40,64}", commit):
        return Head(branch, commit)
    answer = _ask(root, env, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD") if ref else None
    if not answer:
        return Head(branch, None)
    commit, _, ref = answer.strip().partition("\n")
    return Head(ref.removeprefix(_BRANCHES) if ref.startswith(_BRANCHES) else None, commit)


def changes_since(root: Path, commit: str | None, env: Mapping[str, str]) -> list[Change]:
    """Committed since, staged, unstaged and untracked. With no commit to start from, every file is new."""
    if commit is None:
        listed = _ask(root, env, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        existed = dict.fromkeys(records(listed), False)
    else:
        # `git diff` would say it all at once, but it locks and rewrites the index even when told not to.
        history = ("-r", "-z", "--name-status", "--no-renames", "--end-of-options", commit, "HEAD", "--")
        committed = records(_ask(root, env, "diff-tree", *history))
        existed = {name: code != "A" for code, name in zip(committed[::2], committed[1::2], strict=True)}
        for record in _status(root, env):
            existed.setdefault(record[3:], record[:2] not in _NEW)
    changes = []
    for name in sorted(existed):
        if os.path.lexists(root / name):
            changes.append(Change(root / name, "modified" if existed[name] else "added"))
        elif existed[name]:
            changes.append(Change(root / name, "deleted"))
    return changes


def is_ignored(folder: Path, env: Mapping[str, str]) -> bool:
    return bool(_ask(folder, env, "check-ignore", "--no-index", str(folder.resolve())))


def ignored_folders(folder: Path, env: Mapping[str, str]) -> set[str]:
    """The absolute path of each topmost one below a folder."""
    listed = _ask(folder, env, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    return {f"{folder}/{name[:-1]}" for name in records(listed) if name.endswith("/")}


def git_command(folder: Path, env: Mapping[str, str]) -> tuple[list[str], dict[str, str]] | None:
    """The start of a command line, and its environment. Safe for subcommands that apply no filter."""
    if not (git := find_program("git", env)):
        return None
    # Started from a git hook, Clew inherits variables that point at another repository or index.
    inherited = {
        name: value
        for name, value in child_environment(env, folder).items()
        if not name.startswith("GIT_") or name in _USER_SETTINGS
    }
    return [git, "-C", str(folder), *_OPTIONS], inherited | _OFFLINE


def run(folder: Path, env: Mapping[str, str], *arguments: str, time_limit: float | None = None) -> str:
    """What git prints. Raises GitError with its complaint."""
    if not (command := git_command(folder, env)):
        raise GitError("git is not on PATH")
    start, child_env = command
    try:
        done = subprocess.run(
            [*start, *arguments],
            env=child_env | {_BLANK: ""},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=time_limit,
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise GitError(str(error)) from None
    if done.returncode:
        raise GitError(" ".join(done.stderr.decode(errors="replace").split()) or "git failed")
    return os.fsdecode(done.stdout)


def without_filters(root: Path, env: Mapping[str, str]) -> list[str]:
    """Options for `run`. Git has no switch that turns filters off, so each is blanked by name."""
    settings = records(run(root, env, "config", "-z", "--list", "--name-only", time_limit=_TIME_LIMIT))
    return [f"--config-env={key}={_BLANK}" for key in settings if key.startswith("filter.")]


def records(answer: str | None) -> list[str]:
    return (answer or "").split("\0")[:-1]


def _status(root: Path, env: Mapping[str, str]) -> list[str]:
    try:
        blanked = without_filters(root, env)  # git compares a touched file through its filter
    except GitError:
        return []
    # A submodule has settings of its own, so git must not look inside one.
    options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=dirty")
    return records(_ask(root, env, *blanked, "--work-tree=.", "status", *options))


def _ask(folder: Path, env: Mapping[str, str], *arguments: str) -> str | None:
    try:
        return run(folder, env, *arguments, time_limit=_TIME_LIMIT)
    except GitError:
        return None


def _git_folder(root: Path) -> Path:
    pointer = _first_line(root / ".git")
    return _follow(root, pointer.removeprefix("gitdir: ")) if pointer else root / ".git"


def _follow(folder: Path, pointer: str) -> Path:
    return Path(os.path.realpath(folder / pointer))  # unlike `resolve`, it survives a loop of links


def _first_line(path: Path) -> str:
    """Empty unless it is a readable, regular file."""
    try:
        if not path.is_file():
            return ""
        with path.open("rb") as file:
            return os.fsdecode(file.readline(4096).partition(b"\0")[0]).strip()
    except OSError:
        return ""
