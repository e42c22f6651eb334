"""Keeps a session in step with a history that the caller owns, and may change at will.

Only new messages are read. The old ones are compared with snapshots, and the first whose meaning has changed
takes the session back to just before it, as a rewind does: the log still only grows.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice, takewhile
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from clew.engine.events import Reasoning, Usage
from clew.engine.state import LogEvent, Rewrite, fold
from clew.library.codec import Codec
from clew.library.entries import Entry, Place, keep_entries, kept_entries
from clew.library.fitted import Change
from clew.library.intake import Intake
from clew.library.values import changed_places, snapshot
from clew.session.session import Session
from clew.store.log import events_from, events_leading_to
from clew.wire.given import Given, InputError, read

_NOT_OF_MESSAGES = ("started", "rewrite", "summary", "pinned", "withdrawn")


class Read(Struct, frozen=True):
    given: Given
    digest: str
    watched: Any
    """A snapshot of the message as it is in the history."""
    seen: Any
    """A snapshot of it as it can be sent, which differs only for a whole response."""


class Difference(Struct, frozen=True):
    kept: int
    """How many messages stand as they were recorded."""
    restyled: dict[int, Read]
    """Those among them that differ, but not in what a model reads."""
    new: list[Read]


class Mirror:
    def __init__(self, session: Session, codec: Codec, report: Callable[[Change], None]) -> None:
        self._session, self._journal = session, session.journal
        self._codec = codec
        self._report = report
        self._intake = Intake(session, report)
        self.entries: list[Entry] = []
        self.by_event: dict[int, list[Entry]] = {}
        """Neighbouring replies share one event."""
        self._watched: list[Any] = []
        for entry in kept_entries(self._journal):
            self._add(entry, entry.seen)
        self._unanswered_from: int | None = None
        """The first event of a run that the history ended in before every call had its result."""
        self._unfinished_from = next(self._unclaimed(), None)
        """The first event of a run that a kill or an error cut short."""

    def read(self, message: Any, position: int) -> Read:
        try:
            sendable = self._codec.sendable(message)
            given, watched = read(self._codec.read(sendable)), snapshot(message)
            seen = watched if sendable is message else snapshot(sendable)
            return Read(given, given.digest(), watched, seen)
        except InputError as error:
            raise InputError(f"history[{position}] {error}.") from None
        except RecursionError:
            raise InputError(f"history[{position}] contains itself, or is nested too deeply.") from None

    def digest_of(self, message: Any, index: int, offset: int) -> str:
        if index < len(self.entries) and self._watched[index] == message:
            return self.entries[index].place.digest
        return self.read(message, offset + index).digest

    def compare(self, messages: Sequence[Any], offset: int) -> Difference:
        """Changes nothing, so bad input leaves all as it was. `offset` is where these are in the history."""
        kept, restyled = min(len(messages), len(self.entries)), {}
        for index in changed_places(self._watched, messages):
            restyled[index] = self.read(messages[index], offset + index)
            if restyled[index].digest != self.entries[index].place.digest:
                kept = index
                break
        if kept < len(self.entries):
            kept = self._recorded_before(self.entries[kept].place.first)
        elif (
            self._unanswered_from
            and messages[kept:]
            and not self.read(messages[kept], offset + kept).given.is_reply
        ):
            kept = self._recorded_before(self._unanswered_from)
        new = [
            self.read(message, position) for position, message in enumerate(messages[kept:], offset + kept)
        ]
        self._require_one_dialect(kept, new)
        return Difference(kept, {index: one for index, one in restyled.items() if index < kept}, new)

    def go_back(self, difference: Difference, offset: int) -> bool:
        """Takes the session back to the messages that were kept. True if that removed anything."""
        for index, one in difference.restyled.items():
            self.entries[index].given, self.entries[index].seen = one.given, one.seen
            self._watched[index] = one.watched
        gone = self.entries[difference.kept :]
        is_reopened = difference.new and not difference.new[0].given.is_reply
        firsts = [
            self._unfinished_from,
            self._unanswered_from if is_reopened else None,
            gone[0].place.first if gone else None,
        ]
        if not (first := min(filter(None, firsts), default=0)):
            return False
        now, journal = self._session.state, self._journal
        then = fold(takewhile(lambda event: event.id < first, events_leading_to(journal.path, first)))
        then = replace(
            then,
            words=replace(then.words, pins=now.words.pins),
            rewound=(*then.rewound, (first, journal.next_id - 1)),
        )
        detail = f"the history is followed again from history[{offset + difference.kept}]"
        journal.record(Rewrite("rewind", now.meter.size, then, detail))
        for event in {event for entry in gone for event in entry.place.events}:
            del self.by_event[event]
        del self.entries[difference.kept :], self._watched[difference.kept :]
        self._unanswered_from = self._unfinished_from = None
        return True

    def extend(self, new: Sequence[Read], usage: Usage | None, offset: int, *, went_back: bool) -> bool:
        """Records new messages. True if they hold signed reasoning that did not answer the last request."""
        groups = list(_groups(new))
        answer = groups[0] if groups and self.entries and not went_back else None
        if sum(group[0].given.is_reply for group in groups) != 1:
            usage = None  # there is no telling which request it measures
        is_foreign = False
        for group in groups:
            if group[0].given.is_reply:
                self._answer_open_calls()
                said = (block for one in group for block in one.given.said)
                signed = any(isinstance(block, Reasoning) and block.signature for block in said)
                is_foreign |= signed and group is not answer
            self._record(group, usage if group is answer else None, offset)
        self._answer_open_calls()
        return is_foreign

    def _require_one_dialect(self, kept: int, new: Sequence[Read]) -> None:
        if dialects := {one.given.dialect for one in new if one.given.dialect}:
            earlier = (self.entries[index].given.dialect for index in reversed(range(kept)))
            dialects.update(islice(filter(None, earlier), 1))
        if len(dialects) > 1:
            raise InputError("The history mixes tool calls of the Anthropic and the OpenAI format.")

    def _answer_open_calls(self) -> None:
        if self._session.state.unanswered:
            self._record([], None, 0)

    def _record(self, group: Sequence[Read], usage: Usage | None, offset: int) -> None:
        self._unfinished_from = first = self._journal.next_id
        messages, self._unanswered_from = [one.given for one in group], None
        events: list[tuple[int, ...]]
        if messages and messages[0].is_reply:
            events = [(self._intake.add_reply(messages, usage),)] * len(group)
        else:
            events = self._record_run(messages)
        entries = [
            Entry(Place(index, one.digest, own, first, self._journal.next_id), one.given, one.seen)
            for index, (one, own) in enumerate(zip(group, events, strict=True), len(self.entries))
        ]
        keep_entries(self._journal, entries)
        for one, entry in zip(group, entries, strict=True):
            self._add(entry, one.watched)
            if one.given.fault:
                self._report(Change("repaired", f"history[{offset + entry.place.index}] {one.given.fault}"))
        self._unfinished_from = None

    def _record_run(self, messages: Sequence[Given]) -> list[tuple[int, ...]]:
        """Records what stands between two replies, and gives the events of each message."""
        last = next((entry for entry in reversed(self.entries) if entry.given.is_reply), None)
        replies = self.by_event[last.place.events[0]] if last else []
        calls = [call for entry in replies for call in entry.given.calls]
        pieces = [piece for message in messages for piece in message.pieces]
        results = {piece.call_id for piece in pieces if piece.kind == "result"}
        if self._session.state.unanswered and any(call.id not in results for call in calls):
            self._unanswered_from = self._journal.next_id
        turn_ended = self._session.state.has_replied and not calls
        ids = iter(self._intake.add_run(pieces, calls, turn_ended=turn_ended))
        return [tuple(islice(ids, len(message.pieces))) for message in messages]

    def _add(self, entry: Entry, watched: Any) -> None:
        self.entries.append(entry)
        self._watched.append(watched)
        for event in entry.place.events:
            self.by_event.setdefault(event, []).append(entry)

    def _recorded_before(self, event: int) -> int:
        """How many messages."""
        later = takewhile(lambda entry: entry.place.first >= event, reversed(self.entries))
        return len(self.entries) - sum(1 for _ in later)

    def _unclaimed(self) -> Iterator[int]:
        """The events of messages that are in the log, but have no entry."""

        def is_loose(event: LogEvent) -> bool:
            is_of_message = event.__struct_config__.tag not in _NOT_OF_MESSAGES
            return is_of_message and not self._session.state.is_rewound(event.id)

        end = self.entries[-1].place.end if self.entries else 1
        return (event.id for event in events_from(self._journal.path, end) if is_loose(event))


def _groups(new: Sequence[Read]) -> Iterator[list[Read]]:
    """Each reply, and each run between replies. The Messages API takes neighbouring replies as one."""
    group: list[Read] = []
    for one in new:
        if group:
            last, given = group[-1].given, one.given
            is_chat = last.is_reply and "openai" in (last.dialect, given.dialect)
            if last.is_reply != given.is_reply or is_chat:
                yield group
                group = []
        group.append(one)
    if group:
        yield group
