"""What the readers of transcripts and of traces share."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import AnyStr

from clew.engine.events import Notice, Reply, SummaryWritten, ToolResult, TurnEnded, UserMessage
from clew.errors import ClewError

RecordedEvent = UserMessage | Notice | Reply | ToolResult | TurnEnded | SummaryWritten

_LONGEST_MB = 128  # a record holds one message, and no provider takes over 32 MB of those


def lines_of(path: Path, read_line: Callable[[int], AnyStr]) -> Iterator[AnyStr]:
    """Any file may be named as a recording, so even one line is never read without a bound."""
    while line := read_line(_LONGEST_MB << 20):
        if len(line) == _LONGEST_MB << 20:
            raise ClewError(f"{path} has a line of over {_LONGEST_MB} MB, so it is no record of a session.")
        yield line
