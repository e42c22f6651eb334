"""Lets a caller keep what `fit` returned as the history: what Clew wrote is swapped back for the originals.

Read as an edit, a handoff or a stub would discard what it stands for, and a summary would pass for the
user's words. Two histories are known: what the last call returned, and what it was given, for a retry.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from clew.library.entries import Entry, keep
from clew.library.mirror import Mirror
from clew.session.journal import Journal

_FILE = "swaps.json"


class Swap(Struct, frozen=True):
    """Neighbouring messages that were sent in place of these entries."""

    at: int
    """Counted from the first message that is not a system message."""
    digests: list[str]
    seen: list[Any]
    """Snapshots of the messages, which are quicker to compare than their digests."""
    entries: list[Entry]


class Sent(Struct, frozen=True):
    """How one result differs from the history."""

    swaps: list[Swap] = []
    standing: list[str] = []
    """Digests of the system messages that were moved to the start."""


class _SavedSwap(Struct, frozen=True, array_like=True):
    at: int
    digests: list[str]
    start: int
    end: int
    """With `start`, the slice of the history that it stands for."""
    event: int
    """`Place.first` of the last of those messages, which an edit would change."""


class _SavedSent(Struct, frozen=True, array_like=True):
    swaps: list[_SavedSwap]
    standing: list[str]


class Swaps:
    def __init__(self, journal: Journal, mirror: Mirror) -> None:
        self._journal, self._mirror = journal, mirror
        self._given, self._returned = Sent(), Sent()
        """The swaps in the history of the last call that succeeded, and those in its result."""
        self._undone = Sent()
        """Those in the history of the call in progress."""
        self._saved: list[_SavedSent] = []
        with suppress(OSError, ValueError, msgspec.DecodeError):
            self._saved = msgspec.json.decode(
                (journal.files.folder / _FILE).read_bytes(), type=list[_SavedSent]
            )
            self._given, self._returned = map(self._loaded, self._saved)

    def undo(self, opening: list[Any], messages: list[Any]) -> tuple[list[Any], list[Any]]:
        """The opening system messages and the rest, as if the caller had kept the whole history."""
        candidates = (self._found(sent, messages, len(opening)) for sent in (self._returned, self._given))
        self._undone = found = max(candidates, key=lambda sent: len(sent.swaps))
        if not found.swaps:
            return opening, messages
        whole, end = [], 0
        for swap in found.swaps:
            whole += [*messages[end : swap.at], *(entry.original for entry in swap.entries)]
            end = swap.at + len(swap.digests)
        own = [self._mirror.read(message, at).digest for at, message in enumerate(opening)]
        if found.standing and own[-len(found.standing) :] == found.standing:
            opening = opening[: -len(found.standing)]
        return opening, whole + messages[end:]

    def remember(self, returned: Sent) -> None:
        """Ends the call that `undo` began."""
        self._given, self._returned = self._undone, returned
        if self._journal.lasting_path:
            saved = [
                _SavedSent(list(map(_saved, one.swaps)), one.standing) for one in (self._given, returned)
            ]
            if saved != self._saved:
                keep(self._journal, _FILE, msgspec.json.encode(saved))
                self._saved = saved

    def _found(self, sent: Sent, messages: Sequence[Any], offset: int) -> Sent:
        """Those of the swaps that are in these messages."""

        def holds(at: int, digests: Sequence[str]) -> bool:
            places = range(at, at + len(digests))
            found = (self._mirror.digest_of(messages[index], index, offset) for index in places)
            return places.stop <= len(messages) and all(map(str.__eq__, digests, found))

        def is_there(swap: Swap) -> bool:
            given = messages[swap.at : swap.at + len(swap.digests)]
            return bool(given and swap.seen == given) or holds(swap.at, swap.digests)

        # A whole history and a returned one are alike up to the first swap, so that swap tells which this is.
        if not (sent.swaps and is_there(first := sent.swaps[0])):
            return Sent()
        if holds(first.at, [entry.place.digest for entry in first.entries]):
            return Sent()
        return Sent(list(filter(is_there, sent.swaps)), sent.standing)

    def _loaded(self, saved: _SavedSent) -> Sent:
        swaps = []
        for one in saved.swaps:
            entries = self._mirror.entries[one.start : one.end]
            if entries and len(entries) == one.end - one.start and entries[-1].place.first == one.event:
                swaps.append(Swap(one.at, one.digests, [], entries))
        return Sent(swaps, saved.standing)


def _saved(swap: Swap) -> _SavedSwap:
    first, last = swap.entries[0].place, swap.entries[-1].place
    return _SavedSwap(swap.at, swap.digests, first.index, last.index + 1, last.first)
