"""What a line would run if each program that is a link or a copy were called by its original's name."""

import filecmp
import os
import stat
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache

from clew.permissions.bash.effects import effects
from clew.permissions.bash.paths import Locator
from clew.shell.evaluation import variables_set
from clew.shell.runs import Run, evaluated, flatten, renamed
from clew.shell.words import ANYTHING, UNKNOWN, Word, is_glob, literal
from clew.shell.wrappers import RUNNERS, program_name

_MOST_HOPS = 40  # as in Linux
_MOST_RUNS = 1_000  # links to wrappers, each run by the last, could multiply without end
_COPIERS = ("cp", "mv", "ln", "install", "rsync", "dd", "cat", "tee", "head", "tail")
# A file that is installed under this many names acts by the name that it is called by. So do pyenv's shims,
# rustup's proxies and macOS's developer tools, each of which has over a dozen.
_MANY_NAMES = 8
_ACT_BY_NAME = ("busybox", "pgrep")  # `pgrep` is the same file as `pkill` on some systems


class Links:
    def __init__(
        self, every: Sequence[Run], locator: Locator, search_path: str, named: Collection[str]
    ) -> None:
        """`named` are the programs that rules name, each bare or as an absolute path."""
        self._every, self._locator, self._named = every, locator, named
        self._search_path = search_path
        self._folders = ["", *search_path.split(os.pathsep)]  # `bash name` looks where it stands
        self._sources: dict[str, Word] = {}
        """The files that the line itself copies, moves or links to."""
        self._targets: set[str] = set()
        """The names that it gives to them, any to any. UNKNOWN is a name that is not known."""
        self._originals: dict[tuple[str, str], list[Word]] = {}
        for run in every:
            for value in (each.value for each in variables_set(run) if each.name == "PATH"):
                self._folders += locator.guess(value, locator.folder(run.routes[0])).split(os.pathsep)
            self._note_copies(run)

    def runs(self) -> list[Run]:
        found: list[Run] = []
        pending = list(self._every)
        while pending:
            run = pending.pop()
            for name in self._other_names(run):
                same, *inner = flatten(renamed(run, name))
                found += [same, *inner]
                pending += inner
                if len(found) > _MOST_RUNS:
                    return [Run((ANYTHING,))]
        return [*found, *evaluated([*self._every, *found])] if found else []

    def _note_copies(self, run: Run) -> None:
        if run.program not in ("", *_COPIERS):
            return
        touches = effects(run.program, run.words[1:]).touches if run.program else ()
        sources = [touch.path for touch in touches if touch.deep or not touch.changes]
        sources += [each.target for each in run.redirects if each.operator == "<"]
        if not sources and any(each.operator == "<<" for each in run.redirects):
            return  # it writes text of the line's own
        targets = [touch.path for touch in touches if touch.changes and not touch.deep]
        targets += [each.target for each in run.redirects if ">" in each.operator]
        self._sources |= {word.pattern: word for word in sources}
        self._targets |= {program_name(word) if _is_named(word) else UNKNOWN for word in targets}

    def _other_names(self, run: Run) -> Iterator[Word]:
        if not run.program:
            return
        copied = []
        if run.program in self._targets:
            copied = list(self._sources.values())
        elif UNKNOWN in self._targets:
            copied = list(filter(_is_named, self._sources.values()))
        yield from copied
        for folder in {self._locator.folder(route) for route in run.routes}:
            for word in (run.words[0], *copied):
                if (key := (word.pattern, folder)) not in self._originals:
                    self._originals[key] = list(map(literal, self._originals_of(word, folder)))
                yield from self._originals[key]

    def _originals_of(self, word: Word, folder: str) -> set[str]:
        if "/" in word.text:
            paths = self._locator.paths(word, folder)
        else:
            paths = [os.path.join(folder, each, word.text) for each in self._folders]  # noqa: PTH118
        existing = [path for path in paths if os.path.lexists(path)]
        names = {name for path in existing for name in (*_link_targets(path), *self._twins(path))}
        return names - {program_name(word), *_ACT_BY_NAME}

    def _twins(self, path: str) -> Iterator[str]:
        """The programs of which a file is a hard link or a copy."""
        real = os.path.realpath(path)
        for other in self._watched.get(_size(real), ()):
            # The targets of symbolic links are known by their names, in the one direction that counts.
            if os.path.realpath(other) != real and _is_same(real, other) and not self._acts_by_name(real):
                yield other.rpartition("/")[2]

    def _acts_by_name(self, real: str) -> bool:
        folder, _, name = real.rpartition("/")
        if name in _ACT_BY_NAME:
            return True
        if os.access(f"{folder}/.", os.R_OK) and folder in self._installed:
            size = _size(real)
            return sum(_size(f"{folder}/{each}") == size for each in os.listdir(folder)) >= _MANY_NAMES  # noqa: PTH208
        return False

    @cached_property
    def _installed(self) -> set[str]:
        """The folders that hold the programs on PATH."""
        paths = (path for paths in self._watched.values() for path in paths if path not in self._named)
        return {os.path.realpath(path).rpartition("/")[0] for path in paths}

    @cached_property
    def _watched(self) -> dict[int | None, list[str]]:
        """By size, the files whose copies matter: the programs that rules name, and those that run others."""
        paths = list(_runners(self._search_path))
        for name in self._named:
            paths += [name] if "/" in name else _on_path(name, self._search_path)
        by_size: dict[int | None, list[str]] = {}
        for path in paths:
            if size := _size(path, follow_links=True):
                by_size.setdefault(size, []).append(path)
        return by_size


def _is_named(word: Word) -> bool:
    return UNKNOWN not in program_name(word) and not word.splits and not is_glob(word.pattern)


def _link_targets(path: str) -> Iterator[str]:
    for _ in range(_MOST_HOPS):
        try:
            path = os.path.join(os.path.dirname(path), os.readlink(path))  # noqa: PTH115, PTH118, PTH120
        except OSError:
            return
        yield path.rpartition("/")[2]


@lru_cache(maxsize=4)
def _runners(search_path: str) -> list[str]:
    return [path for name in RUNNERS for path in _on_path(name, search_path)]


def _on_path(name: str, search_path: str) -> list[str]:
    paths = (f"{folder}/{name}" for folder in search_path.split(os.pathsep) if folder.startswith("/"))
    return [path for path in paths if "\0" not in path and os.access(path, os.X_OK)]


def _size(path: str, *, follow_links: bool = False) -> int | None:
    """Of a regular file."""
    with suppress(OSError, ValueError):
        status = os.stat(path, follow_symlinks=follow_links)  # noqa: PTH116
        return status.st_size if stat.S_ISREG(status.st_mode) else None
    return None


def _is_same(first: str, second: str) -> bool:
    try:
        return os.path.samefile(first, second) or filecmp.cmp(first, second, shallow=False)  # noqa: PTH121
    except OSError:
        return False
