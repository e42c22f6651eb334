"""Pipes to the program that runs Clew: bytes, lines and JSON. It may have left them non-blocking."""

import asyncio
import codecs
import json
import os
import select
from collections.abc import Callable
from contextlib import suppress
from threading import Thread
from typing import Any

import msgspec

LONGEST_LINE_MB = 32  # no provider takes a larger request
_LONGEST_LINE = LONGEST_LINE_MB << 20
_CHUNK = 1 << 20


def read_some(descriptor: int) -> bytes:
    """Waits for the next bytes. Empty at the end."""
    try:
        select.select([descriptor], [], [])
        return os.read(descriptor, _CHUNK)
    except OSError:  # it was reset, or cannot be read at all, as under nohup
        return b""


def write_all(descriptor: int, data: bytes) -> None:
    """Waits for the reader, so that nothing piles up. Raises ConnectionError if it has gone."""
    left = memoryview(data)
    while left:
        select.select([], [descriptor], [])
        with suppress(BlockingIOError):
            left = left[os.write(descriptor, left) :]


def read_lines(descriptor: int, take: Callable[[bytes], None], ended: Callable[[], None]) -> None:
    """Gives each line to `take`, in the event loop. Only the start of one that is too long is kept.

    A thread reads them, so that the other program can always write, even while Clew waits for it to read.
    """
    loop = asyncio.get_running_loop()

    def take_all(lines: list[bytes]) -> None:
        # In one callback, so that a message and the interrupt behind it are both known before work begins.
        for line in lines:
            take(line)

    def read() -> None:
        line = bytearray()
        with suppress(RuntimeError):  # the run is over, and its loop closed
            while chunk := read_some(descriptor):
                *ends, rest = chunk.split(b"\n")
                whole = []
                for end in ends:
                    whole.append(bytes(line + end))
                    line.clear()
                if len(line) <= _LONGEST_LINE:
                    line += rest
                loop.call_soon_threadsafe(take_all, whole)
            loop.call_soon_threadsafe(take, bytes(line))
            loop.call_soon_threadsafe(ended)

    Thread(target=read, daemon=True).start()


def parse_line(line: bytes) -> Any:
    """The JSON value on a line from `read_lines`. Raises ValueError."""
    if len(line) > _LONGEST_LINE:
        raise ValueError(f"it is over {LONGEST_LINE_MB} MB")
    try:
        value = json.loads(line.removeprefix(codecs.BOM_UTF8).decode(errors="replace"))
        return msgspec.json.decode(valid_json(value))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def valid_json(value: object) -> bytes:
    """UTF-8 without lone surrogates, which JSON's escapes allow but no log, request or editor accepts."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
