"""The view as the caller's own messages. One that is in view whole goes back as it was given.

Only what has joined the view since the last call is worked out. The caller gets copies, and may change them,
as to add a cache marker: one that no longer matches its snapshot is copied again.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile
from typing import Any

from msgspec import Struct

from clew.engine.events import Message, Notice, Preamble, Reasoning, Reply, ToolResult, UserMessage
from clew.engine.quoting import QUOTED_REPLY, QUOTED_RESULT
from clew.library import attachments
from clew.library.codec import Codec
from clew.library.entries import Entry
from clew.library.intake import SYSTEM
from clew.library.mirror import Mirror
from clew.library.swaps import Sent, Swap
from clew.library.values import changed_places, restored, snapshot
from clew.session.journal import Journal
from clew.wire import rebuilt
from clew.wire.given import SYSTEM_ROLES, Piece, read, text_block
from clew.wire.history import Json, UserSide


class _Out(Struct, frozen=True):
    """A message to send."""

    message: Json
    entry: Entry | None = None
    """The caller's message that it comes from, unless Clew wrote it."""
    is_whole: bool = False
    """It is that message, unchanged."""


class _Segment(Struct, frozen=True):
    """A reply and the run after it, or the run that opens the view."""

    start: int
    """In the view."""
    sent_before: int
    """How many messages the segments before it gave."""
    is_altered: bool
    """It, or one before it, differs from the history."""


class Outgoing:
    def __init__(self, journal: Journal, mirror: Mirror, codec: Codec) -> None:
        self._journal, self._mirror, self._codec = journal, mirror, codec
        self._rewritten_at = 0
        self._segments: list[_Segment] = []
        self._seen: list[Any] = []
        """A snapshot of each message to send."""
        self._copies: list[Any] = []
        """What the caller was given for each."""
        self._swaps: list[Swap] = []
        self._moved: list[str] = []
        """Digests of the system messages that a rewrite moved to the start."""

    @property
    def is_altered(self) -> bool:
        """Whether the view differs from the history."""
        self._catch_up()
        return self._segments[-1].is_altered

    @property
    def sent(self) -> Sent:
        """As of the last call to `messages`."""
        return Sent(self._swaps[:], self._moved)

    def messages(self) -> list[Any]:
        self._catch_up()
        for index in changed_places(self._seen, self._copies):
            self._copies[index] = restored(self._seen[index])
        self._copies += map(restored, self._seen[len(self._copies) :])
        return self._copies[:]

    def for_summary(self, preamble: Preamble, view: Sequence[Message], instruction: str) -> list[Any]:
        segments = (self._segment(part, None if start else preamble) for start, part in _split(view, 0))
        sent = [restored(self._snapshot(out)) for segment in segments for out in segment]
        return [*sent, self._codec.write({"role": "user", "content": instruction}, None)]

    def wrote_any(self, pieces: Sequence[Piece]) -> bool:
        """Whether any of these is a stub or an excerpt that is in view."""
        shortened = tuple(
            message.text
            for message in self._journal.state.view
            if not isinstance(message, Reply) and (message.stored or message.text.startswith("[cleared: "))
        )
        return any(piece.text.startswith(shortened) for piece in pieces)

    def restyled(self, entry: Entry) -> None:
        """Its message has changed, though not in what a model reads."""
        view, event = self._journal.state.view, entry.place.first
        if self._rewritten_at == self._journal.state.rewritten_at:
            while self._segments[1:] and view[self._segments[-1].start].id > event:
                self._segments.pop()

    def _catch_up(self) -> None:
        """Works out the last segment again, since it may have grown, and any after it."""
        state = self._journal.state
        if self._rewritten_at != state.rewritten_at:
            self._rewritten_at, self._segments = state.rewritten_at, []
        last = self._segments.pop() if self._segments else _Segment(0, 0, is_altered=False)
        del self._seen[last.sent_before :], self._copies[last.sent_before :]
        while self._swaps and self._swaps[-1].at + len(self._moved) >= last.sent_before:
            self._swaps.pop()
        is_altered = bool(self._segments) and self._segments[-1].is_altered
        for start, part in _split(state.view, last.start):
            segment = self._segment(part, None if start else state.preamble)
            is_altered |= not all(out.is_whole for out in segment)
            self._segments.append(_Segment(start, len(self._seen), is_altered))
            self._seen += map(self._snapshot, segment)
            if not start:
                moved = takewhile(lambda out: out.message["role"] in SYSTEM_ROLES, segment)
                self._moved = [read(out.message).digest() for out in moved]
                del segment[: len(self._moved)]
            entries = self._mirror.entries[self._index_at(start) : self._index_at(start + len(part))]
            self._swaps += self._swap(segment, entries)

    def _index_at(self, start: int) -> int:
        """Where in the history the segment that starts there begins."""
        view = self._journal.state.view
        if start == len(view):
            return len(self._mirror.entries)
        return self._mirror.by_event[view[start].id][0].place.index if start else 0

    def _swap(self, outs: list[_Out], entries: list[Entry]) -> Iterator[Swap]:
        """The swap for the segment just added, less the messages at its end that are the caller's own."""
        at = len(self._seen) - len(outs)
        while outs and entries and outs[-1].is_whole and outs[-1].entry is entries[-1]:
            if len(outs) == 1 < len(entries):  # a swap needs a message to be known by
                break
            outs, entries = outs[:-1], entries[:-1]
        if outs and entries:
            digests = [read(out.message).digest() for out in outs]
            yield Swap(at - len(self._moved), digests, self._seen[at : at + len(outs)], entries)

    def _snapshot(self, out: _Out) -> Any:
        if out.entry and out.is_whole:
            return out.entry.seen
        return snapshot(self._codec.write(out.message, out.entry and restored(out.entry.seen)))

    def _segment(self, part: Sequence[Message], opening: Preamble | None) -> list[_Out]:
        outs = list(self._standing(opening)) if opening else []
        replies: list[Entry] = []
        if part and isinstance(reply := part[0], Reply):
            replies = self._mirror.by_event[reply.id]
            outs += _reply(reply, replies)
        run = [message for message in part if not isinstance(message, Reply)]
        for _, events in groupby(run, lambda message: id(self._entry_of(message))):
            for out in self._from_user_side(list(events), replies):
                is_ours = bool(outs) and not (outs[-1].is_whole and out.is_whole)
                if is_ours and (both := rebuilt.joined(outs[-1].message, out.message)):
                    out = _Out(both, outs.pop().entry or out.entry)
                outs.append(out)
        return outs

    def _standing(self, preamble: Preamble) -> Iterator[_Out]:
        for section in preamble.sections:
            if section.kind == SYSTEM:
                (entry,) = self._mirror.by_event[int(section.name[1:])]
                yield _Out(entry.given.message, entry, is_whole=True)
            else:
                yield _Out({"role": "user", "content": section.text})

    def _entry_of(self, message: UserSide) -> Entry | None:
        """None for what Clew wrote. A quotation, and the images after it, have the id of what they quote."""
        entries = self._mirror.by_event.get(message.id)
        if not entries or entries[0].given.is_reply:
            return None
        is_result = _piece(entries[0], message).kind == "result"
        is_quoted = isinstance(message, Notice) and (
            is_result or message.kind in (QUOTED_REPLY, QUOTED_RESULT)
        )
        return None if is_quoted else entries[0]

    def _from_user_side(self, events: list[UserSide], replies: Sequence[Entry]) -> Iterator[_Out]:
        """The events are of one message, or of none."""
        entry = self._entry_of(events[0])
        pieces = [_piece(entry, event) if entry else None for event in events]
        whole = [bool(piece and _is_whole(piece, event)) for piece, event in zip(pieces, events, strict=True)]
        if entry and all(whole) and len(events) == len(entry.given.pieces) and not entry.given.fault:
            yield _Out(entry.given.message, entry, is_whole=True)
            return
        for event, piece, is_whole in zip(events, pieces, whole, strict=True):
            if isinstance(event, ToolResult):
                dialect = next(filter(None, (reply.given.dialect for reply in replies)))
                stand_in = {"is_error": True} if dialect == "anthropic" else {}
                fields = piece.blocks[0] if piece else stand_in
                fields = fields if is_whole else fields | {"content": self._content(event)}
                yield _Out(rebuilt.result(dialect, event.call_id, fields), entry)
            elif entry and piece:
                content = list(piece.blocks) if is_whole else self._content(event, piece)
                yield _Out(entry.given.message | {"content": content}, entry)
            else:
                yield _Out({"role": "user", "content": self._content(event)})

    def _content(self, event: UserSide, piece: Piece | None = None) -> str | list[Json]:
        media = [] if isinstance(event, UserMessage) else attachments.load(event.media, self._journal.files)
        blocks = piece.blocks if piece else ()
        marker = next((block["cache_control"] for block in blocks if "cache_control" in block), None)
        if not (media or marker):
            return event.text
        return [text_block(event.text) | ({"cache_control": marker} if marker else {}), *media]


def _split(view: Sequence[Message], start: int) -> Iterator[tuple[int, Sequence[Message]]]:
    """The segments from `start` on, each with its place in the view."""
    for end in range(start + 1, len(view)):
        if isinstance(view[end], Reply):
            yield start, view[start:end]
            start = end
    yield start, view[start:]


def _reply(reply: Reply, entries: Sequence[Entry]) -> Iterator[_Out]:
    reasoning = any(isinstance(block, Reasoning) for block in reply.blocks)
    ids = (call.id for call in reply.calls)
    for entry in entries:
        given, own = entry.given, [next(ids) for _ in entry.given.calls]
        lost = not reasoning and any(isinstance(block, Reasoning) for block in given.said)
        if given.said and not (given.fault or lost) and own == [call.id for call in given.calls]:
            yield _Out(given.message, entry, is_whole=True)
        elif message := rebuilt.reply(given, iter(own), reasoning=reasoning):
            yield _Out(message, entry)


def _piece(entry: Entry, event: Message) -> Piece:
    return entry.given.pieces[entry.place.events.index(event.id)]


def _is_whole(piece: Piece, event: UserSide) -> bool:
    if not isinstance(event, UserMessage) and len(event.media) != len(piece.attachments):
        return False
    if not isinstance(event, ToolResult):
        return piece.kind == "attachments" or event.text == piece.text
    # The session drops closing line breaks, puts a failure's outcome first, and has words for an empty text.
    text = piece.text.rstrip("\n")
    is_same = event.text in (text, f"{event.outcome}\n{text}") if text else not piece.is_error
    return is_same and event.call_id == piece.call_id
