"""/diff [path]"""

import difflib
import os
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from clew.commands.effects import Show
from clew.commands.views import Changes, FileDiff
from clew.engine.events import UserMessage
from clew.engine.handoff.surroundings import DRIFTED
from clew.engine.masking import Masker
from clew.engine.state import State
from clew.loop.context.repository import repository_state
from clew.loop.loop import Loop
from clew.session import timeline
from clew.system import git
from clew.system.threads import Stop, in_thread
from clew.tools.files.contents import is_binary
from clew.workspace.workspace import Workspace

_MOST_FILES = 100
_LARGEST_FILE = 256_000
_MOST_BYTES = 2_000_000  # of all the files whose contents are compared
_MOST_LINES = 2_000  # in plain text

Contents = bytes | str | None
"""A file's bytes, or a string that says why they cannot be read, or None if there is no file."""


async def diff(loop: Loop, typed: str) -> Show | str:
    journal, workspace = loop.session.journal, loop.workspace
    within = workspace.scopes.places.typed(typed) if typed else None
    changes = await in_thread(
        partial(_changes, workspace, journal.state.copy(), journal.path, journal.masker, within)
    )
    if not changes.files and not changes.more:
        return f"No file{f' at {typed}' if typed else ''} has changed since this session began."
    lines = await in_thread(lambda _: list(islice(_as_text(changes), _MOST_LINES + 1)))
    if len(lines) > _MOST_LINES:
        lines[-1] = "The rest is left out. /diff PATH shows one file or folder."
    return Show("\n".join(lines), changes)


def _changes(
    workspace: Workspace, state: State, log: Path, masker: Masker, within: Path | None, stop: Stop
) -> Changes:
    """Git knows what commands changed. For a file that it does not follow, the first snapshot serves."""
    seen = repository_state(workspace, state).git_changes
    in_git = {change.path: change.status for change in seen if change.status != DRIFTED}
    commit = state.started and state.started.commit
    edits = timeline.since(log, UserMessage("", id=1)) if state.ledger.changed else None

    def original(path: str) -> Contents:
        if commit and in_git.get(path, "added") != "added":
            return _committed(workspace, commit, Path(path))
        if not (edits and path in edits.files and (name := edits.files[path].original)):
            return None
        kept = (store.snapshot_path(name) for store in edits.stores)
        return next((_on_disk(each) for each in kept if each.exists()), "its snapshot is gone")

    paths = [
        path
        for path in sorted({*in_git, *(edits.files if edits else ())})
        if (not within or Path(path).is_relative_to(within))
        and not Path(path).is_relative_to(workspace.clew_home)
    ]
    files, left = [], _MOST_BYTES
    for path in paths[:_MOST_FILES]:
        stop.check()
        before, after = original(path), _on_disk(Path(path))
        if before != after or isinstance(after, str):
            files.append(_compared(path.removeprefix(f"{workspace.cwd}/"), before, after, masker, left))
            left -= len(files[-1].before) + len(files[-1].after)
    return Changes(tuple(files), len(paths[_MOST_FILES:]))


def _compared(path: str, before: Contents, after: Contents, masker: Masker, room: int) -> FileDiff:
    if before is None:
        named = partial(FileDiff, path, "added")
    else:
        named = partial(FileDiff, path, "deleted" if after is None else "modified")
    before, after = before or b"", after or b""
    if isinstance(before, str) or isinstance(after, str):
        return named(note=after if isinstance(after, str) else str(before))
    if is_binary(before) or is_binary(after):
        return named(note="binary")
    if len(before) + len(after) > room:
        return named(note="left out: /diff PATH shows it")
    # A checkout may have CRLF where git stores LF.
    old, new = (masker.mask(each.decode(errors="replace")).replace("\r\n", "\n") for each in (before, after))
    return named(note="only its line endings, or a secret, differ") if old and old == new else named(old, new)


def _on_disk(path: Path) -> Contents:
    try:
        if path.is_symlink():
            return os.fsencode(path.readlink())
        if not path.is_file():
            return "not a file" if path.exists() else None
        return path.read_bytes() if path.stat().st_size <= _LARGEST_FILE else "too large to show"
    except OSError as error:
        return f"cannot be read ({error.strerror})"


def _committed(workspace: Workspace, commit: str, path: Path) -> Contents:
    ask = partial(git.run, workspace.root, workspace.env, "cat-file", time_limit=10)
    name = f"{commit}:{path.relative_to(workspace.root)}"
    try:
        return (
            os.fsencode(ask("blob", name)) if int(ask("-s", name)) <= _LARGEST_FILE else "too large to show"
        )
    except git.GitError:
        return "git does not have its earlier contents"


def _as_text(changes: Changes) -> Iterator[str]:
    """Every file is named before any is shown, so that a long one hides none."""
    for file in changes.files:
        yield f"{file.status:<9}{file.path}" + (f" ({file.note})" if file.note else "")
    if changes.more:
        yield f"and {changes.more:,} more files"
    for file in changes.files:
        if file.before != file.after:
            yield ""
            old, new = (
                text.removesuffix("\n").split("\n") if text else [] for text in (file.before, file.after)
            )
            yield from difflib.unified_diff(old, new, f"a/{file.path}", f"b/{file.path}", lineterm="")
