"""Moves the paths in a transcript's facts to where the project now is."""

import posixpath
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from clew.engine.facts import CommandRan, Fact, FileChanged, FileSeen
from clew.workspace.workspace import Workspace


class Relocation:
    def __init__(self, recorded_in: str, workspace: Workspace) -> None:
        self.moved_from = "" if Path(recorded_in).is_relative_to(workspace.root) else recorded_in
        """The directory that the session was recorded in, if that is not in this project."""
        self._here = str(workspace.cwd if self.moved_from else workspace.root)
        self._file, self._directory = cache(self._moved), cache(self._moved_within)

    def facts(self, recorded: Iterable[Fact]) -> list[Fact]:
        """No file counts as seen: it may have changed since, so an edit needs a fresh Read."""
        moved: list[Fact] = []
        for fact in recorded:
            if isinstance(fact, FileChanged):
                moved.append(replace(fact, path=self._file(fact.path)))
            elif isinstance(fact, CommandRan):
                moved.append(replace(fact, cwd=self._directory(fact.cwd)))
            elif not isinstance(fact, FileSeen):
                moved.append(fact)
        return moved

    def _moved(self, path: str) -> str:
        old = self.moved_from
        if old and (path == old or path.startswith((f"{old}/", f"{old}\\"))):
            path = path[len(old) + 1 :]
            if "\\" in old:  # it was recorded on Windows
                path = path.replace("\\", "/")
        return posixpath.normpath(posixpath.join(self._here, path))

    def _moved_within(self, directory: str) -> str:
        """The shell goes on where the last command left it, which must not be outside the project."""
        moved = self._moved(directory)
        return moved if Path(moved).is_relative_to(self._here) else self._here
