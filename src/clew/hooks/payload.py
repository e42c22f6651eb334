"""A hook's input, as JSON in a file with no name.

Unlike a pipe, a file never makes Clew wait for a handler that does not read it, and holds any size.
"""

import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from msgspec import Struct

from clew.store.home import make_private
from clew.system.threads import Stop

_CHUNK = 1 << 18


class Spooled(Struct, frozen=True):
    """A string that is too large to hold in memory: `opening`, and then a file that is already masked."""

    opening: str
    path: Path


def as_file(payload: Mapping[str, Any], folder: Path, stop: Stop) -> IO[bytes]:
    file = tempfile.TemporaryFile(dir=make_private(folder))  # noqa: SIM115 (the caller closes it)
    try:
        for piece in _pieces(payload):
            stop.check()
            file.write(piece.encode(errors="replace"))
        file.seek(0)
    except BaseException:
        file.close()
        raise
    return file


def _pieces(payload: Mapping[str, Any]) -> Iterator[str]:
    """The JSON is made with a placeholder for each spooled string, whose file is streamed in its place."""
    placeholder = os.urandom(16).hex()
    spooled: list[Spooled] = []

    def set_aside(value: Spooled) -> str:
        spooled.append(value)
        return placeholder

    # Compact and on one line, since hooks also read it with `grep` and `read`.
    text = json.dumps(payload, ensure_ascii=False, separators=(",", ":"), default=set_aside)
    first, *others = f"{text}\n".split(placeholder)
    yield first
    for value, following in zip(spooled, others, strict=True):
        yield _escaped(value.opening)
        with value.path.open(encoding="utf-8", errors="replace", newline="") as file:
            yield from map(_escaped, iter(lambda: file.read(_CHUNK), ""))
        yield following


def _escaped(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]
