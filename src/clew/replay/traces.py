"""Reads a trace, the common form of Claude Code's, Codex's and pi's sessions, as Clew's own events.

A trace is JSON Lines, usually gzipped. Each has a `role`, a `text` and a time, `ts`.
"""

import gzip
import json
import zlib
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from clew.engine.events import (
    Block,
    Notice,
    Reply,
    SummaryWritten,
    Text,
    ToolCall,
    ToolResult,
    TurnEnded,
    Usage,
    UserMessage,
)
from clew.errors import ClewError
from clew.replay.facts import Inference
from clew.replay.recorded import RecordedEvent, lines_of

_LINES_LOOKED_AT = 10


class _Call(Struct):
    id: str
    name: str
    input: dict[str, object]


class _Record(Struct):
    role: Literal["user", "assistant", "tool", "compaction"]
    text: str
    ts: datetime | None = None
    meta: bool = False
    tool_calls: list[_Call] = []
    model: str | None = None
    usage: Usage | None = None
    id: str = ""
    is_error: bool = False


def traces_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.jsonl.gz"))


def is_trace(path: Path) -> bool:
    """By its look alone, so that a faulty one gets a trace's error. A transcript's lines have a type."""
    if path.suffix == ".gz":
        return True
    with path.open("rb") as file:
        for line in islice(lines_of(path, file.readline), _LINES_LOOKED_AT):
            with suppress(ValueError, RecursionError):
                if isinstance(fields := json.loads(line), dict):
                    return "role" in fields and "type" not in fields
    return False


def read_trace(path: Path) -> Iterator[RecordedEvent]:
    """Ids rise from 1. Each recorded compaction is a `SummaryWritten`, whose text is empty for Codex."""
    events = (replace(event, at=_seconds(time)) for event, time in _events(_records(path)))
    for number, event in enumerate(_results_first(events), 1):
        yield replace(event, id=number)


def _seconds(time: datetime | None) -> float:
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp() if time else 0.0


def _results_first(events: Iterator[RecordedEvent]) -> Iterator[RecordedEvent]:
    """Whatever came between a step's results follows them, or it would cut the step short."""
    held: list[RecordedEvent] = []
    for event in events:
        if isinstance(event, Reply):
            yield from held
            held = []
        if isinstance(event, Reply | ToolResult):
            yield event
        else:
            held.append(event)
    yield from held


def _records(path: Path) -> Iterator[_Record]:
    number = 0
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            for number, line in enumerate(lines_of(path, file.readline), 1):  # noqa: B007 (for the error)
                if line.strip():
                    yield msgspec.json.decode(line, type=_Record, strict=False)
    except (msgspec.DecodeError, UnicodeError, OSError, EOFError, zlib.error) as error:
        raise ClewError(f"{path} cannot be read as a trace, at line {max(number, 1)}: {error}.") from None
    if not number:
        raise ClewError(f"{path} is empty.")


def _events(records: Iterator[_Record]) -> Iterator[tuple[RecordedEvent, datetime | None]]:
    calls: dict[str, ToolCall] = {}
    inference, in_turn, answered = Inference(), False, False
    for record in records:
        text, time = record.text, record.ts
        match record.role:
            case "user" if record.meta:
                yield Notice("meta", text), time
            case "user":
                if in_turn:
                    yield TurnEnded("completed" if answered else "interrupted"), time
                in_turn, answered = True, False
                yield UserMessage(text), time
            case "assistant":
                made = [ToolCall(call.id, call.name, call.input) for call in record.tool_calls]
                calls.update((call.id, call) for call in made)
                answered = not made
                blocks: list[Block] = [Text(text)] if text else []
                yield Reply((*blocks, *made), model=record.model or "", usage=record.usage), time
            case "tool" if record.id in calls:
                yield inference.result(calls.pop(record.id), text, record.is_error), time
            case "compaction":
                yield SummaryWritten(Reply((Text(text),))), time
