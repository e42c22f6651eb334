"""A session's log: JSON Lines that only grow, written by one process at a time.

An event is handed to the system before `append` returns, so a kill loses nothing that was acknowledged.
A line that cannot be read is skipped, never repaired. Ids rise by one, so a skipped event shows as a gap.
"""

import fcntl
import json
import mmap
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO, TypeVar, overload

import msgspec

from clew.engine.events import FORMAT, Event, Started, UserMessage
from clew.engine.state import LogEvent, Rewrite
from clew.store.home import StoreError, make_private

AnyEvent = TypeVar("AnyEvent", bound=LogEvent)
OtherEvent = TypeVar("OtherEvent", bound=LogEvent)

_REWRITE = b'\n{"type":"rewrite",'
_USER = b'{"type":"user",'
_USUAL_OPENING = 16 << 10
_OPENING_BYTES = 4 << 20  # only the preamble comes before the first message, and it fits a window
_END_OF_TIME = 5e10  # seconds. Only damage gives a later time, and no date could be made of some
_decode = msgspec.json.Decoder(LogEvent).decode


class Loaded(msgspec.Struct, frozen=True):
    events: list[LogEvent]
    """From the last readable rewrite on."""
    lost: int
    """How many events between those could not be read."""
    torn: bool
    """The last line could not be read."""


class Log:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            make_private(path.parent)
            self._file = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        except OSError as error:
            raise self._cannot_save(error) from error
        try:
            lock(self._file, path, otherwise="go on in a copy, as with --fork-session")
        except BaseException:
            os.close(self._file)
            raise
        size = os.fstat(self._file).st_size
        self._in_mid_line = size > 0 and os.pread(self._file, 1, size - 1) != b"\n"

    def append(self, event: AnyEvent) -> AnyEvent:
        """Returns the event as it was stored, which is what a later reader will get."""
        try:
            line = msgspec.json.encode(event)
        except UnicodeEncodeError:
            event = _without_lone_surrogates(event)
            line = msgspec.json.encode(event)
        # A write that was cut off, now or by an earlier process, must not spoil the next record too.
        rest = (b"\n" if self._in_mid_line else b"") + line + b"\n"
        self._in_mid_line = True
        try:
            while rest:
                rest = rest[os.write(self._file, rest) :]
        except OSError as error:
            raise self._cannot_save(error) from error
        self._in_mid_line = False
        return event

    def close(self) -> None:
        os.close(self._file)
        self._file = -1  # so that a late append cannot reach a descriptor that has been reused

    def _cannot_save(self, error: OSError) -> StoreError:
        return StoreError(
            f"Cannot save the session in {self.path.parent}: {error.strerror}. "
            "Fix that, or set CLEW_HOME to a folder that Clew can write to."
        )


def lock(descriptor: int, path: Path, *, otherwise: str) -> None:
    """Claim a log until the descriptor is closed. `otherwise` is what else the user might do."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)  # to import filelock would slow every start
    except BlockingIOError:
        raise StoreError(
            f"Session {path.stem} is open in another process. Close that one, or {otherwise}."
        ) from None
    if not os.fstat(descriptor).st_nlink:
        raise StoreError(f"Session {path.stem} has just been removed.")


def header(path: Path) -> Started | None:
    with path.open("rb") as file:
        event = _parse(file.readline(_OPENING_BYTES))
    return event if isinstance(event, Started) else None


def opening(path: Path) -> tuple[Started | None, UserMessage | None]:
    """The header and the first message. Looks at the start of the log only."""
    with path.open("rb", buffering=_USUAL_OPENING) as file:
        started = _parse(file.readline(_OPENING_BYTES))
        line, left = b"\n", _OPENING_BYTES
        while line and not line.startswith(_USER) and left > 0:
            line = file.readline(_OPENING_BYTES)
            left -= len(line)
    message = _parse(line)
    return (
        started if isinstance(started, Started) else None,
        message if isinstance(message, UserMessage) else None,
    )


def last_event(path: Path) -> LogEvent | None:
    """The last that can be read."""
    with path.open("rb") as file:
        file.seek(_last_readable(file, b"\n{", file.seek(0, os.SEEK_END)))
        return _parse(file.readline())


def load(path: Path) -> Loaded:
    """Costs what the view costs, however long the log is."""
    if (started := header(path)) and started.format > FORMAT:
        raise StoreError(
            f"Session {path.stem} was written by Clew {started.version}. Upgrade Clew to open it."
        )
    with path.open("rb") as file:
        file.seek(_last_readable(file, _REWRITE, file.seek(0, os.SEEK_END)))
        parsed = [_parse(line) for line in file]
    events = list(_in_order(parsed))
    first = events[0].id if events and isinstance(events[0], Rewrite) else 1
    lost = events[-1].id - first + 1 - len(events) if events else 0
    return Loaded(events, lost, torn=bool(parsed) and parsed[-1] is None)


def events_from(path: Path, first: int) -> Iterator[LogEvent]:
    """Every readable event whose id is `first` or more."""
    with path.open("rb") as file:
        file.seek(_place_of(file, first))
        yield from (event for event in map(_parse, file) if event and event.id >= first)


@overload
def events_of(path: Path, kind: type[AnyEvent], /, *, first: int = 1) -> Iterator[AnyEvent]: ...
@overload
def events_of(
    path: Path, kind: type[AnyEvent], other: type[OtherEvent], /, *, first: int = 1
) -> Iterator[AnyEvent | OtherEvent]: ...
def events_of(path: Path, /, *kinds: type[Event], first: int = 1) -> Iterator[LogEvent]:
    """As `events_from`, but no other kind is parsed."""
    return _events_after(path, kinds, lambda event: event.id < first)


def events_since(path: Path, kinds: Sequence[type[Event]], moment: float) -> Iterator[LogEvent]:
    """Costs what was logged since then, however much came before."""
    return _events_after(path, kinds, lambda event: event.at < moment)


def _events_after(
    path: Path, kinds: Sequence[type[Event]], is_early: Callable[[LogEvent], bool]
) -> Iterator[LogEvent]:
    openings = tuple(f'{{"type":"{kind.__struct_config__.tag}",'.encode() for kind in kinds)
    with path.open("rb") as file:
        file.seek(_end_of(file, is_early))
        events = (_parse(line) for line in file if line.startswith(openings))
        yield from (event for event in events if event and not is_early(event))


def copy(path: Path, destination: BinaryIO) -> None:
    """Up to the end of its last whole line, since another process may be writing the next."""
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        destination.writelines(takewhile(lambda line: line.endswith(b"\n") and file.tell() <= size, file))


def events_leading_to(path: Path, event_id: int) -> Iterator[LogEvent]:
    """From the last readable rewrite before that event to the end of the log."""
    with path.open("rb") as file:
        file.seek(_last_readable(file, _REWRITE, _place_of(file, event_id)))
        yield from _in_order(map(_parse, file))


def _in_order(events: Iterable[LogEvent | None]) -> Iterator[LogEvent]:
    """Without repeats, in which neither the id nor the time rises. Either alone may just be damaged."""
    last = None
    for event in filter(None, events):
        if not last or event.id > last.id or event.at > last.at:
            last = event
            yield event


def _place_of(file: BinaryIO, event_id: int) -> int:
    return _end_of(file, lambda event: event.id < event_id)


def _end_of(file: BinaryIO, is_early: Callable[[LogEvent], bool]) -> int:
    """By bisection: where the last readable line that is early ends."""
    low, high, place = 0, file.seek(0, os.SEEK_END), 0
    while low < high:
        file.seek(middle := (low + high) // 2)
        file.readline()
        event = next(filter(None, map(_parse, file)), None)
        if event and is_early(event):
            place = file.tell()
            low = place - 1  # at the line break, so that the next line can be found
        else:
            high = middle
    return place


def _last_readable(file: BinaryIO, opening: bytes, end: int) -> int:
    """Where the last readable line before `end` that opens so starts, or 0. `opening` begins with `\\n`."""
    if not end:
        return 0
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        while (end := data.rfind(opening, 0, end)) >= 0:
            file.seek(end + 1)
            if _parse(file.readline()):
                return end + 1
    return 0


def _parse(line: bytes) -> LogEvent | None:
    try:
        event: LogEvent = _decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    return event if abs(event.at) < _END_OF_TIME else None


def _without_lone_surrogates(event: AnyEvent) -> AnyEvent:
    """Models emit them, and undecodable file names and arguments arrive as them. No UTF-8 can hold one."""
    text = json.dumps(msgspec.to_builtins(event), ensure_ascii=False)
    return msgspec.json.decode(
        text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"), type=type(event)
    )
