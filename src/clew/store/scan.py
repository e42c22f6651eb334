"""Reads a session for a search, in flat memory and without a lock. There is no index to build or purge."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from clew.engine.events import Notice, Pinned, Reply, SummaryWritten, ToolCall, ToolResult, UserMessage
from clew.engine.search.matching import Passage
from clew.engine.search.texts import searched_text
from clew.store.files import SessionFiles

Searched = UserMessage | Reply | ToolResult | Notice | Pinned | SummaryWritten
"""The events whose text is their own. That of a rewrite is a copy."""

_PASSAGE = 1 << 17  # stays in the processor's cache from one term to the next
_MARGIN = 2_000  # the longest query, in UTF-8
_REPLY = b'{"type":"reply",'
_REWRITE = b'{"type":"rewrite",'
_STORED = b'"stored":true'
_decode = msgspec.json.Decoder(Searched).decode


class Source(msgspec.Struct, frozen=True):
    event: Searched
    call: ToolCall | None
    """The one that a result answers."""
    file: Path | None
    """Where the whole text is, if the event holds only a part."""

    def passages(self, start: int = 0) -> Iterator[Passage]:
        if not self.file:
            data = searched_text(self.event).encode()
            yield Passage(data, start, len(data))
            return
        with self.file.open("rb", buffering=0) as file:
            for place in range(start, file.seek(0, os.SEEK_END), _PASSAGE):
                before = min(place, _MARGIN)
                data = os.pread(file.fileno(), before + _PASSAGE + _MARGIN, place - before)
                yield Passage(data, before, min(len(data), before + _PASSAGE), place - before)


def sources(log: Path, needles: Sequence[bytes], start: int = 0) -> Iterator[Source | None]:
    """For each line from byte `start` on: its event if that may hold a needle, and otherwise None."""
    files = SessionFiles(log.with_suffix(""))
    reply = b""
    with log.open("rb", buffering=_PASSAGE) as file:
        file.seek(start)
        for line in file:
            if line.startswith(_REPLY):
                reply = line
            if event := _parse(line) if _may_hold(line, needles) else None:
                yield Source(event, _call_of(event, reply), _whole_text(files, event))
            else:
                yield None


def _whole_text(files: SessionFiles, event: Searched) -> Path | None:
    """None too if the file has been deleted, which leaves the event's own excerpt."""
    if isinstance(event, UserMessage | ToolResult | Notice) and event.stored:
        return path if (path := files.output(event.address)).is_file() else None
    return None


def _may_hold(line: bytes, needles: Sequence[bytes]) -> bool:
    if line.startswith(_REWRITE):
        return False
    return _STORED in line or any(map(line.lower().__contains__, needles))


def _call_of(event: Searched, reply_line: bytes) -> ToolCall | None:
    if isinstance(event, ToolResult) and isinstance(reply := _parse(reply_line), Reply):
        return next((call for call in reply.calls if call.id == event.call_id), None)
    return None


def _parse(line: bytes) -> Searched | None:
    try:
        event: Searched = _decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    return event
