"""Finds the paths that an `@` may mean. It works in short slices, so that no key waits for it."""

import asyncio
import os
import re
import time
from collections.abc import Iterator, Mapping
from itertools import chain, islice, product
from pathlib import Path

from clew.system import git

_MOST = 50
_SLICE = 500  # paths; about a millisecond of the slowest search
_FRESH = 10  # seconds
_MOST_WALKED = 200_000
_LONGEST_LISTING = 10  # seconds


def mention(path: str) -> str:
    """As it is written in a message, to attach the file."""
    return f'@"{path}"' if re.search(r"\s", path) and '"' not in path else "@" + path.replace(" ", "\\ ")


class Paths:
    def __init__(self, cwd: Path, env: Mapping[str, str]) -> None:
        self._cwd, self._env = cwd, env
        self._slices: list[tuple[list[str], str]] = []
        """Paths, the shortest first. Each slice is also one lower-case text, for a regex to search."""
        self._listing: asyncio.Task[None] | None = None
        self._listed_at = 0.0

    async def like(self, typed: str) -> list[str]:
        """The folder's own entries, then those that match by name, by path, or else by letters in order."""
        if not self._listing or (self._listing.done() and time.monotonic() > self._listed_at + _FRESH):
            self._listing = asyncio.create_task(self._list())
        found = dict.fromkeys(await asyncio.to_thread(self._in_folder, typed))
        if not typed or typed.startswith(("/", "~", "./", "../")) or (found and typed.endswith("/")):
            return list(found)
        if not self._slices:
            await asyncio.shield(self._listing)
        wanted, holding = typed.lower(), []
        for paths, lines in self._slices:
            if wanted in lines:
                holding.append((paths, lines))
            await asyncio.sleep(0)
        text = re.escape(wanted)
        # At the start of a name, anywhere in a name, anywhere in a path.
        patterns = [f"/{text}[^/\n]*+/?\n", f"{text}[^/\n]*+/?\n", f"{text}.*+\n"]
        if not holding:
            letters = "".join(f"[^\n{letter}]*+{letter}" for letter in map(re.escape, wanted))
            patterns, holding = [f"(?m)^{letters}.*+\n"], self._slices
        for pattern, (paths, lines) in product(patterns, holding):
            for match in islice(re.finditer(pattern, lines), _MOST):
                found[paths[lines.count("\n", 0, match.end()) - 1]] = None
            if len(found) >= _MOST:
                break
            await asyncio.sleep(0)
        return list(found)[:_MOST]

    def _in_folder(self, typed: str) -> list[str]:
        """The entries of the typed folder. From the disk, so that a new or ignored file is offered too."""
        folder, slash, start = typed.rpartition("/")
        try:
            with os.scandir(self._cwd / os.path.expanduser(folder + slash)) as entries:  # noqa: PTH111
                names = [
                    f"{entry.name}/" if entry.is_dir() else entry.name
                    for entry in entries
                    if entry.name.lower().startswith(start.lower()) and (start or entry.name[0] != ".")
                ]
        except (OSError, ValueError):
            return []
        return [folder + slash + name for name in sorted(names, key=str.lower)[:_MOST]]

    async def _list(self) -> None:
        self._slices, self._listed_at = await asyncio.to_thread(self._sliced), time.monotonic()

    def _sliced(self) -> list[tuple[list[str], str]]:
        listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        try:
            files = git.records(git.run(self._cwd, self._env, *listing, time_limit=_LONGEST_LISTING))
        except git.GitError:
            files = list(islice(self._walk(), _MOST_WALKED))
        deepest = {file[: file.rfind("/") + 1] for file in files}
        folders = {folder[: slash.end()] for folder in deepest for slash in re.finditer("/", folder)}
        paths = sorted((path for path in chain(files, sorted(folders)) if "\n" not in path), key=len)
        parts = (paths[start : start + _SLICE] for start in range(0, len(paths), _SLICE))
        return [(part, "".join(f"/{path}\n" for path in part).lower()) for part in parts]

    def _walk(self) -> Iterator[str]:
        for folder, folders, names in os.walk(self._cwd):
            folders[:] = (
                name for name in folders if name[0] != "." and name not in ("node_modules", "__pycache__")
            )
            prefix = f"{folder}/".removeprefix(f"{self._cwd}/")
            yield from (prefix + name for name in names)
