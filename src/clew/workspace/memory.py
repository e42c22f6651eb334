"""The agent's own notes: an index that is always in its context, and topic files that it reads on demand.

Whatever a limit leaves out is named to the user and to the model. Claude Code's memory is only ever read.
"""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path

from clew.engine.events import Section
from clew.engine.quoting import escape, one_line
from clew.store.home import make_private
from clew.system.git import main_root
from clew.workspace.markdown import split_frontmatter, without_comments
from clew.workspace.places import Places, real, typed_path
from clew.workspace.reader import Reader
from clew.workspace.settings.scopes import Scopes

INDEX = "MEMORY.md"
_MOST_LINES, _MOST_BYTES = 200, 25_000  # Claude Code's documented limits
_BYTES_PER_WINDOW_TOKEN = 0.4  # a tenth of the window, since a full index alone would fill one of 8K
_NEAR = 0.9  # of either limit: room for twenty more entries
_LOCK_WAIT = 10  # seconds; a holder needs a millisecond
_LONGEST_NAME = 200  # Claude Code cuts a longer name for a project's folder, and adds a hash
_NOT_WRITTEN = ("node_modules", "__pycache__")
_GUIDANCE = (
    "Your memory across sessions is the folder {folder}. Save there, with Write and Edit, what later "
    "sessions need and the code does not show: the user's corrections and preferences, decisions, pitfalls. "
    "Keep one topic a file, and one line for each in MEMORY.md. Mend notes that prove wrong."
)
_REMEDY = "Rewrite it shorter: one line an entry, details in topic files, stale entries removed."


class Memory:
    def __init__(self, folder: Path, reader: Reader, inherits: Callable[[], Path] | None) -> None:
        """`inherits` gives the folder of Claude Code's that this one starts as a copy of."""
        self.folder, self.index = folder, folder / INDEX
        self._reader, self._inherits = reader, inherits

    @property
    def source(self) -> Path:
        """The folder that holds the notes now, which is Claude Code's until the copy is made."""
        return self._to_copy() or self.folder

    def section(self, window: int | None) -> Section:
        room = min(_MOST_BYTES, int(window * _BYTES_PER_WINDOW_TOKEN)) if window else _MOST_BYTES
        text = _GUIDANCE.format(folder=self.folder)
        document = self._reader.read(self.source / INDEX, None)
        if document and (lines := _entries(document.text)):
            fitting = _fitting(lines, room)
            shown = "\n".join(line for _, line in lines[:fitting])
            text += f"\n{INDEX}, your own earlier notes, which may be out of date:\n{escape(shown)}"
            if rest := lines[fitting:]:
                what = f"{_limits(room)}, which leaves out {_span(rest)}"
                text += f"\n[Of {INDEX}, {escape(what)}. Read it with offset={rest[0][0]} for the rest.]"
                self._reader.findings.warn(document.path, f"{what}. Open it with /memory {INDEX}.")
        return Section("memory", str(self.index), text)

    def adopt(self) -> None:
        """The folder appears whole or not at all, so that a second session never sees half a copy."""
        if not (original := self._to_copy()):
            return
        import shutil

        draft = self.folder.with_name(f".memory-{os.urandom(6).hex()}")
        try:
            for file in files_under(original):
                copy = draft / file.relative_to(original)
                shutil.copyfile(file, make_private(copy.parent) / copy.name)
            draft.rename(self.folder)
            self._copied.touch(mode=0o600)
            told = f"copied to {self.folder}. Clew keeps its notes there, and leaves the original alone."
            self._reader.findings.warn(f"Claude Code's memory in {original}", told)
        except OSError as error:
            shutil.rmtree(draft, ignore_errors=True)
            if not os.path.lexists(self.folder):  # or else another session was quicker
                problem = f"cannot be copied to {self.folder} ({error.strerror}). Copy it yourself."
                self._reader.findings.warn(error.filename or original, problem)

    def holds(self, target: Path) -> bool:
        """`target` has its links resolved, here and below."""
        return target.is_relative_to(real(self.folder)) or self.is_index(target)

    def is_index(self, target: Path) -> bool:
        return target == real(self.index)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other sessions from writing. The system frees the lock of one that dies."""
        from filelock import FileLock

        with FileLock(make_private(self.folder) / ".lock", timeout=_LOCK_WAIT, mode=0o600):
            yield

    def _to_copy(self) -> Path | None:
        if not self._inherits or os.path.lexists(self.folder) or os.path.lexists(self._copied):
            return None
        original = self._inherits()
        return original if any(files_under(original)) else None

    @property
    def _copied(self) -> Path:
        """Outside the folder, so that notes that the user deletes stay deleted."""
        return self.folder.with_name(f"{self.folder.name}-copied")


def memory_for(places: Places, scopes: Scopes, reader: Reader) -> Memory | None:
    enabled = scopes.first(lambda values: values.auto_memory_enabled) is not False
    if scopes.switch("CLAUDE_CODE_DISABLE_AUTO_MEMORY") or not enabled:
        return None
    if typed := scopes.first(lambda values: values.auto_memory_directory):
        folder = real(typed_path(typed, places.cwd, places.user_home))
        not_notes = (places.cwd, places.user_home, places.config, places.project_folder)
        if not typed.startswith(("/", "~/")):
            problem = "is neither absolute nor under ~/"
        elif any(each.is_relative_to(folder) for each in not_notes):
            problem = "holds far more than notes, and the agent writes there unasked"
        else:
            return Memory(folder, reader, None)
        reader.findings.warn(
            "autoMemoryDirectory", f"ignored, as {typed} {problem}. Name a folder of its own."
        )
    return Memory(
        places.project_folder / "memory",
        reader,
        lambda: claude_folder(places, main_root(places.root)) / "memory",
    )


def memory_of_agent(name: str, scope: str, places: Places, reader: Reader) -> Memory:
    below = Path("agent-memory-local" if scope == "local" else "agent-memory", re.sub(r"[^\w-]", "-", name))
    if scope == "user":
        return Memory(places.clew_home / below, reader, lambda: places.config / below)
    # A repository's notes may be links to any file.
    inherits = (lambda: places.root / ".claude" / below) if reader.trusted else None
    return Memory(places.project_folder / below, reader, inherits)


def claude_folder(places: Places, directory: Path) -> Path:
    """Where Claude Code keeps what it has for a directory."""
    projects = places.config / "projects"
    name = re.sub(r"[^A-Za-z0-9]", "-", str(directory))
    if len(name) > _LONGEST_NAME:
        cut = list(projects.glob(f"{name[:_LONGEST_NAME]}*"))
        name = cut[0].name if len(cut) == 1 else name
    return projects / name


def files_under(folder: Path) -> Iterator[Path]:
    """The regular files, in order, without hidden ones."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _NOT_WRITTEN)
        paths = (Path(parent, name) for name in sorted(names) if name[0] != ".")
        yield from (path for path in paths if path.is_file())


def crowding(index: bytes) -> tuple[str, bool]:
    """What to tell the agent of an index that it has just written, if anything, and whether it is over."""
    lines = _entries(index.decode("utf-8-sig", "replace").replace("\r\n", "\n"))
    limits = _limits(_MOST_BYTES)
    if rest := lines[_fitting(lines, _MOST_BYTES) :]:
        return f"Later sessions will miss {_span(rest)}, as {limits}. {_REMEDY}", True
    size = sum(len(line.encode()) + 1 for _, line in lines)
    if len(lines) < _NEAR * _MOST_LINES and size < _NEAR * _MOST_BYTES:
        return "", False
    return f"It has {len(lines)} lines and {size / 1000:.1f} KB, and {limits}. {_REMEDY}", False


def stamped(topic: bytes) -> bytes:
    """With the time as `modified`, if it has frontmatter."""
    if not (block := re.match(rb"(?s)((?:\xef\xbb\xbf)?---(\r?\n))(.*?\n)(?=---\s)", topic + b"\n")):
        return topic
    if not split_frontmatter(topic.decode("utf-8-sig", "replace").replace("\r\n", "\n"))[0].entries:
        return topic
    stamp = time.strftime("modified: %Y-%m-%dT%H:%M:%SZ", time.gmtime()).encode() + block[2]
    keys, replaced = re.subn(rb"(?m)^modified:.*\n", stamp, block[3])
    return block[1] + keys + (b"" if replaced else stamp) + topic[block.end() :]


def _entries(text: str) -> list[tuple[int, str]]:
    """The lines that count, each with its number in the file."""
    body = split_frontmatter(text)[1].lstrip("\n")
    first = text.count("\n", 0, len(text) - len(body)) + 1
    lines = without_comments(body, "\0\n").rstrip().split("\n") if body.strip() else []
    return [(number, line) for number, line in enumerate(lines, first) if line != "\0"]


def _limits(room: int) -> str:
    return f"only the first {_MOST_LINES} lines or {room / 1000:.3g} KB load"


def _fitting(lines: list[tuple[int, str]], room: int) -> int:
    sizes = accumulate(len(line.encode()) + 1 for _, line in lines[:_MOST_LINES])
    return sum(size <= room for size in sizes)


def _span(lines: list[tuple[int, str]]) -> str:
    first, last = lines[0][0], lines[-1][0]
    opening = one_line(next((line for _, line in lines if line.strip()), ""), 40)
    return f"line {first}, «{opening}»" if first == last else f"lines {first} to {last}, from «{opening}» on"
