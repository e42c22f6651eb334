"""Input that nobody wrote for Clew and that every machine has: the source of Python's own library."""

import sysconfig
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path


class Corpus:
    """Each piece goes on where the last one ended."""

    def __init__(self) -> None:
        self._lines = _lines()

    def take(self, lines: int) -> str:
        return "".join(islice(self._lines, lines))


def _lines() -> Iterator[str]:
    for path in cycle(sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py"))):
        yield from (f"{line}\n" for line in path.read_text("utf-8").splitlines())
