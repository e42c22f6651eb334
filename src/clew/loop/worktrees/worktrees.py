"""Gives work a checkout of its own. One that holds changes, or may, is never removed unasked.

These calls block while git works, and may be made from several threads and processes at once.
"""

import fcntl
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from msgspec import Struct
from msgspec.structs import replace

from clew.engine.quoting import counted
from clew.loop.worktrees.copies import copy_untracked, is_untouched_copy
from clew.store.home import make_private
from clew.system.atomic import write_atomically
from clew.system.git import GitError, head, main_root
from clew.system.worktrees import Checkout
from clew.workspace.findings import printable_line
from clew.workspace.workspace import Workspace
from clew.workspace.worktree import Worktree, WorktreeError, folder_for, record_of, worktree_at

_NAMED = 3
# What merely running the checks leaves. A tool makes each again from the sources, so none can be work.
_CACHE = (
    r"(?s)(.*/)?(__pycache__/[^/]+\.pyc|(\.(pytest|mypy|ruff)_cache|node_modules/\.(cache|vite))/.+"
    r"|\.eslintcache|[^/]+\.tsbuildinfo|\.DS_Store)"
)
_in_use: dict[Path, int] = {}
"""For each worktree that this process works in, a descriptor with a shared lock. A kill releases it."""


class Kept(Struct, frozen=True):
    folder: Path
    branch: str | None
    reason: str
    """Such as "it holds 2 commits found nowhere else"."""

    def __str__(self) -> str:
        on = f"branch {self.branch}" if self.branch else "a detached HEAD"
        return printable_line(f"The worktree {self.folder}, on {on}, is kept: {self.reason}.")


def new_name() -> str:
    return f"session-{secrets.token_hex(4)}"


def check_out(
    workspace: Workspace, name: str, *, from_head: bool = False, subfolder: Path | None = None
) -> Workspace:
    """A workspace in the worktree of this name, which is made if need be. Raises WorktreeError.

    A new one starts where `worktree.baseRef` says or, with `from_head`, at this workspace's HEAD.
    It is entered at `subfolder`, or else at the one that this workspace is in.
    """
    root = folder_for(workspace.project_folder, name)
    if not workspace.scopes.places.in_repository:
        raise WorktreeError(f"A worktree needs a git repository, and {workspace.cwd} is not in one.")
    try:
        with _one_at_a_time(root):
            if not os.path.lexists(root):
                _make(workspace, root, _base(workspace, from_head))
            elif not (worktree_at(root, workspace.clew_home) and (root / ".git").is_file()):
                raise WorktreeError(f"{root} is not a worktree of Clew's. Move it, or choose another name.")
            cwd = root / (subfolder or workspace.cwd.relative_to(workspace.root))
            cwd.mkdir(parents=True, exist_ok=True)  # git does not know a folder with no tracked file
            if not cwd.resolve().is_relative_to(root):
                raise WorktreeError(f"{cwd} is a link that leaves the worktree. Start in another folder.")
            hold(root)
    except (GitError, OSError) as error:
        raise WorktreeError(printable_line(f"Cannot make the worktree {name}: {error}")) from None
    return workspace.moved_to(cwd)


def changes(workspace: Workspace) -> str | None:
    """What removing the workspace's worktree would lose. None only if it is certain that nothing would be."""
    worktree = _worktree(workspace)
    try:
        found = " and ".join(_changes(workspace, worktree))
    except (GitError, OSError) as error:
        return printable_line(f"git cannot tell whether it holds changes ({error})")
    return printable_line(f"it holds {found}") if found else None


def remove_if_unchanged(workspace: Workspace) -> Kept | None:
    """For a workspace from `check_out`, when the work is over. None if the worktree is gone."""
    return _remove(workspace, asked=False)


def discard(workspace: Workspace) -> Kept | None:
    """Only on the user's word. Even so, a branch with commits of its own stays."""
    return _remove(workspace, asked=True)


def kept(workspace: Workspace, reason: str) -> Kept:
    return Kept(workspace.root, head(workspace.root, workspace.env).branch, reason)


def hold(root: Path) -> None:
    """Until it is released, no other process removes this worktree."""
    if root not in _in_use:
        _in_use[root] = os.open(root, os.O_RDONLY)
        fcntl.flock(_in_use[root], fcntl.LOCK_SH)


def release(root: Path) -> None:
    if root in _in_use:
        # Closing is not enough: a child that another thread is starting shares the lock until it execs.
        fcntl.flock(_in_use[root], fcntl.LOCK_UN)
        os.close(_in_use.pop(root))


def _base(workspace: Workspace, from_head: bool) -> str:
    if not (commit := head(workspace.root, workspace.env).commit):
        raise WorktreeError(f"A worktree starts from a commit, and {workspace.root} has none. Commit first.")
    if from_head or workspace.scopes.first(lambda values: values.worktree.base_ref) == "head":
        return commit
    return _checkout(workspace, workspace.root).remote_default() or commit


def _make(workspace: Workspace, root: Path, commit: str) -> None:
    """It is filled under another name, so that a kill leaves no half-made worktree to work in."""
    source, outer = _checkout(workspace, workspace.root), workspace.worktree
    others = (workspace.root, *(outer.off_limits if outer else [main_root(workspace.root)]))
    worktree = Worktree(root, outer.origin if outer else workspace.root, tuple(dict.fromkeys(others)))
    draft = root.parent / ".drafts" / root.name

    def clear_draft() -> None:
        shutil.rmtree(draft, ignore_errors=True)
        source.forget(draft)

    clear_draft()
    source.forget(root)
    try:
        source.add(draft, worktree.branch, commit)
        worktree = replace(
            worktree,
            copied=copy_untracked(source, workspace.scopes.places, draft),
            unfiltered=_checkout(workspace, draft).skips_filters(),
        )
        write_atomically(record_of(root), worktree.encode(), mode=0o600)
        source.move(draft, root)
    except BaseException:
        clear_draft()
        source.delete_spent_branch(worktree.branch)
        raise


def _changes(workspace: Workspace, worktree: Worktree) -> Iterator[str]:
    root = worktree.root
    checkout = _checkout(workspace, root)
    untracked = (name for name in checkout.untracked() if not re.fullmatch(_CACHE, name))
    new = [name for name in untracked if not is_untouched_copy(root, name, worktree.copied)]
    if files := list(dict.fromkeys([*checkout.edited(), *new])):
        more = f" and {len(files) - _NAMED:,} more" if len(files) > _NAMED else ""
        yield f"changes to {', '.join(files[:_NAMED])}{more}"
    # Work on a branch of another name would survive, but no one would be told of it.
    branches = [worktree.branch, *filter(None, [head(root, workspace.env).branch])]
    if count := _checkout(workspace, worktree.origin).commits_only_in(checkout.visited(), branches):
        yield f"{counted(count, 'commit')} found nowhere else"


def _remove(workspace: Workspace, *, asked: bool) -> Kept | None:
    worktree = _worktree(workspace)
    root, origin = worktree.root, _checkout(workspace, worktree.origin)
    try:
        with _one_at_a_time(root):
            release(root)
            if not os.path.lexists(root):
                return None
            if _is_in_use(root):
                return kept(workspace, "another session is working in it")
            if not asked and (held := changes(workspace)):
                return kept(workspace, held)
            origin.remove(root)
            origin.delete_spent_branch(worktree.branch)
            record_of(root).unlink(missing_ok=True)
    except (GitError, OSError) as error:
        return kept(workspace, f"it cannot be removed ({error})")
    return None


def _worktree(workspace: Workspace) -> Worktree:
    if not workspace.worktree:
        raise WorktreeError(f"{workspace.root} is not a worktree of Clew's.")
    return workspace.worktree


def _checkout(workspace: Workspace, root: Path) -> Checkout:
    return Checkout(root, workspace.env, trusted=workspace.trusted)


@contextmanager
def _one_at_a_time(root: Path) -> Iterator[None]:
    """For all of a project's worktrees: git fails if it meets one that is half made."""
    with FileLock(make_private(record_of(root).parent) / ".lock", mode=0o600):
        yield


def _is_in_use(root: Path) -> bool:
    descriptor = os.open(root, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False
