"""Standard output as JSON lines."""

import asyncio
import json
import sys
from collections.abc import Coroutine
from typing import Any

import msgspec

from clew.cli.result import Json
from clew.system.cancelling import cancel_once
from clew.system.stdio import write_all

_LONGEST_OUTPUT = 30_000  # characters, as Claude Code shows of a command's


class Lines:
    def __init__(self, *, as_array: bool = False) -> None:
        """`as_array`: the objects make up one JSON value."""
        self._as_array = as_array
        self._has_begun = False
        self._work: asyncio.Task[None] | None = None

    async def while_read(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs the work, and cancels it if a write finds that the reader has gone."""
        self._work = asyncio.create_task(work)
        await self._work

    def write(self, message: Json) -> None:
        # In ASCII, since some readers end a line at U+2028, and a log viewer obeys C1 controls.
        line = json.dumps(message, separators=(",", ":"), default=msgspec.to_builtins)
        opening = ("," if self._has_begun else "[") if self._as_array else ""
        self._has_begun = True
        self._send(f"{opening}{line}\n")

    def close(self) -> None:
        if self._as_array and self._has_begun:
            self._send("]\n")

    def _send(self, text: str) -> None:
        try:
            write_all(sys.stdout.fileno(), text.encode())
        except ConnectionError:
            if self._work:
                cancel_once(self._work)


def shortened(output: Any) -> Any:
    """With the middle of each long text left out. The SDK gives up a whole session for a line over 1 MB."""
    match output:
        case dict():
            return {key: shortened(value) for key, value in output.items()}
        case list():
            return list(map(shortened, output))
        case str() if (extra := len(output) - _LONGEST_OUTPUT) > 0:
            half = _LONGEST_OUTPUT // 2
            return f"{output[:half]}\n[{extra:,} characters left out]\n{output[-half:]}"
    return output
