"""Finds, names, lists, copies and removes sessions.

Only the start of a log is read, so its length costs nothing. That is why a name, which may be given at any
time, is a file beside the log.
"""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from clew.engine.quoting import one_line
from clew.store.home import StoreError, make_private
from clew.store.log import copy, header, lock, opening
from clew.system.atomic import write_atomically

LONGEST_NAME = 200
_OPENING = 60  # characters
_NAME = "name"
DRAFT = ".draft"  # the log of a copy, locked until the copy is whole
_NOT_COPIED = (".clew-*.tmp", "spool-*", "*.lock")


class Entry(Struct, frozen=True):
    log: Path
    modified: float
    name: str | None
    directory: str | None
    """None, like the opening of the first message, where the log is too damaged to tell."""
    opening: str | None
    interactive: bool

    @property
    def title(self) -> str:
        opening = self.opening or ("(no message)" if self.directory else "(damaged)")
        return f"[{self.name}] {opening}" if self.name else opening

    def size(self) -> int:
        """Bytes, of the log and the folder beside it."""
        folder = self.log.with_suffix("")
        with suppress(FileNotFoundError):  # removed meanwhile
            return self.log.stat().st_size + (0 if folder.is_symlink() else _size_of(folder))
        return 0


def new_log(project: Path, session_id: str | None = None) -> Path:
    log = project / f"{session_id or uuid.uuid4()}.jsonl"
    if log.exists():
        raise StoreError(f"There is already a session {session_id}. To go on with it, use --resume.")
    return log


def latest_log(project: Path, cwd: Path) -> Path:
    for log in latest_first(project, everywhere=False):
        if log.stat().st_size and _directory(log) in (str(cwd), None):
            return log
    raise StoreError(f"There is no session to continue in {cwd}. Start one without --continue.")


def named_log(project: Path, cwd: Path, name: str) -> Path:
    """`name` is a session's name, its id, or enough of the id's beginning."""
    found = _called(logs_in(project, everywhere=False), name)
    found = found or _called(logs_in(project, everywhere=True), name)
    log = _only(found, name, "Check the id or name, or use --continue for the latest one.")
    # Its history is full of that directory's paths. One that has been moved may be resumed anywhere.
    if (directory := _directory(log)) and directory != str(cwd) and Path(directory).is_dir():
        raise StoreError(f"Session {log.stem} belongs to {directory}. Resume it from there.")
    return log


def logs_in(project: Path, *, everywhere: bool) -> list[Path]:
    """A project's logs, or those of all projects."""
    return list(map(Path, _logs(project, everywhere)))


def latest_first(project: Path, *, everywhere: bool, since: float = 0.0) -> Iterator[Path]:
    """The logs used since then. Lazy, as making thousands of Paths takes longer than listing the files."""
    used = []
    for item in _logs(project, everywhere):
        try:
            used.append((item.stat().st_mtime_ns, item.path))
        except FileNotFoundError:  # removed meanwhile
            continue
    return (Path(path) for modified, path in sorted(used, reverse=True) if modified >= since * 1e9)


def _logs(project: Path, everywhere: bool) -> list[os.DirEntry[str]]:
    """A link is neither a log nor another project."""
    folders = {project}
    if everywhere:
        folders |= {Path(item) for item in _items(project.parent) if item.is_dir(follow_symlinks=False)}
    return [
        item
        for folder in folders
        for item in _items(folder)
        # The folder of a log named `...jsonl` would be `..`.
        if item.name.endswith(".jsonl") and item.name[0] != "." and item.is_file(follow_symlinks=False)
    ]


def entries(logs: Iterable[Path]) -> list[Entry]:
    """The most recently used first."""
    found = []
    for log in logs:
        with suppress(FileNotFoundError):  # removed meanwhile
            found.append(_entry(log))
    return sorted(found, key=lambda entry: entry.modified, reverse=True)


def choose(logs: Sequence[Path], name: str) -> Path:
    """The one log with this id, or else with this name, or else with an id that begins so."""
    return _only(_called(logs, name), name, "See `clew sessions --all`.")


def name_of(log: Path) -> str | None:
    try:
        with (log.with_suffix("") / _NAME).open("rb") as file:
            return _tidied(file.read(8 * LONGEST_NAME).decode("utf-8-sig", "replace")) or None
    except OSError:
        return None


def valid_name(name: str) -> str:
    if not 0 < len(name := _tidied(name)) <= LONGEST_NAME:
        raise StoreError(f"A session's name has 1 to {LONGEST_NAME} characters, and this has {len(name)}.")
    return name


def rename(log: Path, name: str) -> str:
    """Gives the name as it is kept. It need not be unique, so a script can give the same one each time."""
    name = valid_name(name)
    write_atomically(make_private(log.with_suffix("")) / _NAME, name.encode(errors="replace"), mode=0o600)
    return name


def branch(log: Path, session_id: str | None = None, into: Path | None = None) -> Path:
    """An independent copy of a session, without its name. The original may be open, in any process."""
    new = new_log(into or log.parent, session_id)
    draft, folder, copied = new.with_suffix(DRAFT), log.with_suffix(""), new.with_suffix("")
    sweep(new.parent)
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            lock(file.fileno(), new, otherwise="try again")
            # The log first: whatever it refers to was stored before it was written.
            copy(log, file)
            file.flush()
            if folder.is_dir():
                skip = shutil.ignore_patterns(*_NOT_COPIED)
                shutil.copytree(
                    folder, copied, symlinks=True, ignore=skip, copy_function=_copy_if_still_there
                )
                (copied / _NAME).unlink(missing_ok=True)
            return draft.replace(new)
    except OSError as error:
        raise StoreError(f"Cannot copy session {log.stem}: {error.strerror or error}.") from error
    finally:
        sweep(new.parent)


def remove(log: Path) -> None:
    """The log goes last, so a removal that fails half way is still listed, and can be repeated."""
    sweep(log.parent)
    try:
        with log.open("rb") as file:
            lock(file.fileno(), log, otherwise="try again when it has ended")
            _remove_folder(log)
            log.unlink()
    except OSError as error:
        raise StoreError(f"Cannot remove session {log.stem} from {log.parent}: {error.strerror}.") from error


def sweep(project: Path) -> None:
    """Removes the half-made copies that a failure or a kill has left. No one was ever told of them."""
    for draft in project.glob(f"[!.]*{DRAFT}"):
        with suppress(OSError, StoreError), draft.open("rb") as file:
            if not file.read(1):
                continue  # it is locked before it is written, so an empty one may be about to be
            lock(file.fileno(), draft, otherwise="")
            if not draft.with_suffix(".jsonl").exists():  # it may have been finished just now
                _remove_folder(draft)
            draft.unlink()


def _remove_folder(log: Path) -> None:
    if (folder := log.with_suffix("")).is_symlink():
        folder.unlink()
    elif folder.is_dir():
        shutil.rmtree(folder)


def _copy_if_still_there(source: str, destination: str) -> None:
    with suppress(FileNotFoundError):
        shutil.copy2(source, destination)


def _tidied(name: str) -> str:
    return " ".join("".join(letter if letter.isprintable() else " " for letter in name).split())


def _called(logs: Sequence[Path], name: str) -> list[Path]:
    """A name outranks the start of an id, or one such as "db" would depend on the luck of the ids."""
    begun, folded = [log for log in logs if name and log.name.startswith(name)], _tidied(name).casefold()
    return (
        [log for log in begun if log.stem == name]
        or [log for log in logs if folded and (name_of(log) or "").casefold() == folded]
        or begun
    )


def _only(found: Sequence[Path], name: str, advice: str) -> Path:
    if not found:
        raise StoreError(f"There is no session {name!r}. {advice}")
    if len(found) > 1 and not all(log.name.startswith(name) for log in found):
        latest = ", ".join(entry.log.stem for entry in entries(found)[:3])
        raise StoreError(f"{len(found)} sessions are named {name!r}. Give an id. The latest: {latest}.")
    if len(found) > 1:
        raise StoreError(f"{len(found)} sessions begin with {name!r}. Give more of the id.")
    return found[0]


def _entry(log: Path) -> Entry:
    try:
        started, message = opening(log)
    except PermissionError:
        started = message = None
    return Entry(
        log,
        log.stat().st_mtime,
        name_of(log),
        started.cwd if started else None,
        one_line(message.text, _OPENING) if message else None,
        interactive=bool(started and started.interactive),
    )


def _size_of(folder: os.PathLike[str]) -> int:
    size = 0
    for item in _items(folder):
        with suppress(FileNotFoundError):  # the spools of a running session come and go
            is_folder = item.is_dir(follow_symlinks=False)
            size += _size_of(item) if is_folder else item.stat(follow_symlinks=False).st_size
    return size


def _items(folder: os.PathLike[str]) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []


def _directory(log: Path) -> str | None:
    started = header(log)
    return started.cwd if started else None
