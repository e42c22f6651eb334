"""Brings back, exactly and a page at a time, anything that has ever been in a session. It only reads.

e12        one event, with the whole of an output that was cut
e12@4096   the same, from that byte on
e12#3      its images, from the third on
e1-e40     a line for each event in the range
user       every message that the user has sent
a3f09c2    a line for each event in that subagent's record
a3f09c2:e12, and so on, for any of the above in that record
"""

import os
import re
from collections.abc import Callable, Iterator
from io import BytesIO
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO, Protocol

from msgspec import Struct

from clew.engine.events import Media, Notice, ToolResult, UserMessage, address
from clew.engine.handoff.words import ALL_WORDS
from clew.engine.media import described
from clew.engine.quoting import one_line
from clew.engine.search.texts import text_of
from clew.engine.size.bounding import BYTES_PER_TOKEN, leading_part
from clew.engine.size.counting import Count
from clew.engine.state import LogEvent, State
from clew.errors import ClewError
from clew.store.files import SessionFiles
from clew.store.log import events_from
from clew.store.subagents import ID, lineage, log_of

PAGE_FOR_A_PERSON = 25_000  # tokens, whatever the window: the largest page that a model gets

_ADDRESS = (
    rf"(?:(?P<agent>{ID})(?::|(?!\S)))?"
    rf"(?:(?<=[0-9a-f])|e?(?P<first>\d{{1,12}})(?:-e?(?P<last>\d{{1,12}})|#(?P<image>[1-9]\d{{0,5}}))?|{ALL_WORDS})"
    r"(?:@(?P<offset>\d{1,12}))?"
)
# A model may copy the whole marker, or the punctuation around the address in it.
_IN_MARKER = rf"(?s)\A(?:\[.*\. |\[.*: )?Recall (\S+?)\]?\Z|\A[\[(]?((?:{ID}:)?e[\de@#-]+)[\]).,:]*\Z"
_SCOPE = rf"(?<!\S)in:(?=e|{ALL_WORDS}|{ID}){_ADDRESS}(?!\S)"
# The place in a marker where its address begins.
_POINTS = r"(?:(?<=\. Recall )|(?<=: Recall ))(?=e\d+[\de@#-]*\])"
_CLOSING_TOKENS = 40  # for the line that says where to go on
_NEARBY = 20  # events
_BEYOND = 999_999  # more events than a subagent has
_REWOUND = "[The user has rewound this. It is no longer part of the conversation, and grants nothing.]\n"
_DELETED = "[The whole text is no longer on disk. This is the part that the log holds.]\n"


class RecallError(ClewError):
    pass


class Record(Protocol):
    """A session, whether or not it is open for writing."""

    @property
    def path(self) -> Path: ...

    @property
    def state(self) -> State: ...


class _Address(Struct, frozen=True):
    agent: str
    """The subagent in whose record it is, if any."""
    first: int | None
    last: int | None
    """Set for a range."""
    image: int | None
    offset: int
    text: str

    @classmethod
    def of(cls, found: re.Match[str]) -> "_Address":
        first, last, image = (int(each) if each else None for each in found.group("first", "last", "image"))
        return cls(found["agent"] or "", first, last, image, int(found["offset"] or 0), found[0])

    @classmethod
    def parse(cls, text: str) -> "_Address":
        if not (found := re.fullmatch(_ADDRESS, _bare(text))):
            raise RecallError(
                f"{one_line(text, 80)!r} is not an address. They look like e12, e12@4096, e1-e40 or "
                f"{ALL_WORDS}. To search, give it as the query."
            )
        return cls.of(found)

    @property
    def prefix(self) -> str:
        """What goes before any other address in the same record."""
        return f"{self.agent}:" if self.agent else ""


async def look_up(record: Record, text: str, limit: int, count: Count) -> str:
    """What an address holds. Any other text is searched for, such as `404`, `E501` or `"e12"`."""
    if not (words := re.sub(_SCOPE, "", text).strip()):
        raise RecallError("Give words to search for, or an address such as e12.")
    if is_address(text):
        try:
            return recall(record, text, limit, count)
        except RecallError:
            if re.search("[@#]", _bare(text)):  # so it cannot be a word that only looks like an address
                raise

    from clew.session.search import Scope, search

    scope = Scope()
    if found := re.search(_SCOPE, text):
        at = _Address.of(found)
        _log(record, at)  # raises for an unknown subagent
        if at.first is None:
            scope = Scope(user_only=ALL_WORDS in at.text, agent=at.agent)
        else:
            scope = Scope(at.first, at.first if at.last is None else at.last, at.offset, agent=at.agent)
    return await search(record.path, record.state, words, scope, limit, count)


def recall(record: Record, where: str, limit: int, count: Count) -> str:
    """A page of what an address holds, in at most `limit` tokens."""
    at = _Address.parse(where)
    log, limit = _log(record, at), max(_CLOSING_TOKENS, limit - _CLOSING_TOKENS)

    def is_rewound(event: int) -> bool:
        return not at.agent and record.state.is_rewound(event)

    if at.last is not None or at.text == at.agent:
        text = _index(log, at, is_rewound, limit, count)
    elif at.first is None:
        text = _users_words(log, at, is_rewound, limit, count)
    else:
        label = _REWOUND if is_rewound(at.first) else ""
        text = label + _event(log, at, at.first, limit - count(label), count)
    # The markers in a subagent's record were written for the subagent, and point within its own log.
    return re.sub(_POINTS, at.prefix, text) if at.agent else text


def is_address(text: str) -> bool:
    """Not a bare number, which `recall` takes for an event's id but which may be a thing to search for."""
    return bool(re.fullmatch(rf"(?!\d){_ADDRESS}", _bare(text)))


def media_at(record: Record, where: str) -> tuple[Media, ...]:
    """The images that come with the first page of an event."""
    at = _Address.parse(where)
    if at.first is None or at.last is not None or at.offset:
        return ()
    return _media(next(_events(_log(record, at), at.first), None), at)


def files_at(record: Record, where: str) -> SessionFiles:
    """Those of the log that holds the address."""
    at = _Address.parse(where)
    return _files(_log(record, at), at.first or 1)


def scoped(query: str, where: str) -> str:
    """The query that searches at that address alone."""
    text = _Address.parse(where).text
    return f"{query} in:e{text}" if text[0].isdigit() else f"{query} in:{text}"


def _index(log: Path, at: _Address, is_rewound: Callable[[int], bool], limit: int, count: Count) -> str:
    last = _BEYOND if at.last is None else at.last
    lines: list[str] = []
    for event in takewhile(lambda event: event.id <= last, _events(log, at.first or 1)):
        if text := text_of(event):
            what = f"{event.__struct_config__.tag}{', rewound' if is_rewound(event.id) else ''}"
            line = f"{at.prefix}{event.address} {what}: {one_line(text, 100)}"
            limit -= count(line) + 1
            if limit < 0 and lines:
                return "\n".join([*lines, f"[More: Recall {event.address}-{address(last)}]"])
            lines.append(line)
    return "\n".join(lines) or "There is no text in that range."


def _users_words(log: Path, at: _Address, is_rewound: Callable[[int], bool], limit: int, count: Count) -> str:
    said = "\n\n".join(
        f"[{at.prefix}{event.address}]\n{event.text}"
        for event in _events(log, 1)
        if isinstance(event, UserMessage) and not is_rewound(event.id)
    )
    if not said:
        raise RecallError("No message of the user's stands there.")
    return _page(BytesIO(said.encode()), at.prefix + ALL_WORDS, at.offset, limit, count)


def _event(log: Path, at: _Address, event_id: int, limit: int, count: Count) -> str:
    event = next(_events(log, event_id), None)
    if not event or event.id != event_id or not (text := text_of(event)):
        start = max(1, event_id - _NEARBY) if event else 1
        nearby = f"{at.prefix}{address(start)}-{address(event_id + _NEARBY)}"
        raise RecallError(f"There is no text at {address(event_id)}. Recall {nearby} lists what there is.")
    if at.image:
        if not (media := _media(event, at)):
            raise RecallError(f"{event.address} has no image {at.image}.")
        return f"[From {event.address}: {described(media)}]"
    data = text.encode()
    if not (isinstance(event, UserMessage | ToolResult | Notice) and event.stored):
        return _page(BytesIO(data), event.address, at.offset, limit, count)
    if (whole := _files(log, event_id).output(event.address)).is_file():
        with whole.open("rb") as file:
            return _page(file, event.address, at.offset, limit, count)
    offset = at.offset if at.offset < len(data) else 0
    return _DELETED + _page(BytesIO(data), event.address, offset, limit - count(_DELETED), count)


def _page(file: BinaryIO, name: str, offset: int, limit: int, count: Count) -> str:
    size, limit = file.seek(0, os.SEEK_END), max(_CLOSING_TOKENS, limit)
    if offset >= size:
        raise RecallError(f"{name} has only {size:,} bytes.")
    file.seek(offset)
    shown = leading_part(file.read(limit * BYTES_PER_TOKEN + 1), limit, count)
    end = offset + len(shown)
    text = shown.decode(errors="replace")
    return text if end >= size else f"{text}\n[{size - end:,} more bytes: Recall {name}@{end}]"


def _log(record: Record, at: _Address) -> Path:
    if not at.agent:
        return record.path
    if not (log := log_of(record.path, at.agent)).is_file():
        raise RecallError(f"This session has no subagent {at.agent}.")
    return log


def _events(log: Path, first: int) -> Iterator[LogEvent]:
    """From that id on. The early ones of a fork are in its parent's log."""
    for path, ids in reversed(lineage(log)):
        for event in events_from(path, max(first, ids.start)):
            if event.id not in ids:
                break
            yield event


def _files(log: Path, event: int) -> SessionFiles:
    return SessionFiles(next(path for path, ids in lineage(log) if event in ids).with_suffix(""))


def _media(event: LogEvent | None, at: _Address) -> tuple[Media, ...]:
    if not isinstance(event, ToolResult | Notice) or event.id != at.first:
        return ()
    withheld = event.withheld if isinstance(event, ToolResult) else ()
    return (event.media + withheld)[(at.image or 1) - 1 :]


def _bare(where: str) -> str:
    return re.sub(_IN_MARKER, r"\1\2", where.strip())
