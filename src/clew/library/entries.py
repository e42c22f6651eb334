"""Each message of the history, and which events it became. A context with a folder saves these there.

A line is written after its events, so a kill can leave events that no line claims, but never the reverse.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from clew.library.values import restored
from clew.session.journal import Journal
from clew.store.home import StoreError, make_private
from clew.system.atomic import write_atomically
from clew.wire.given import Given, read, unmarked
from clew.wire.history import Json

_FILE = "places.jsonl"


class Place(Struct, frozen=True, array_like=True):
    index: int
    digest: str
    events: tuple[int, ...]
    """One for each piece, or the one for a reply."""
    first: int
    end: int
    """With `first`, the event ids of the group that it was recorded in. An edit takes back all of them."""


class Entry(Struct, dict=True):
    place: Place
    given: Given
    seen: Any
    """A snapshot of the message as it can be sent."""

    @cached_property
    def original(self) -> Any:
        """Without cache markers: a request may have four, and the caller can no longer take these off."""
        message = restored(self.seen)
        if isinstance(message, dict) and isinstance(blocks := message.get("content"), list):
            message["content"] = [unmarked(block) if isinstance(block, dict) else block for block in blocks]
        return message


def keep(journal: Journal, name: str, data: bytes) -> None:
    with _saving(journal) as folder:
        write_atomically(folder / name, data)


def keep_entries(journal: Journal, entries: Sequence[Entry]) -> None:
    if journal.lasting_path:
        with _saving(journal) as folder, (folder / _FILE).open("ab") as file:
            file.write(_line(entries))


def kept_entries(journal: Journal) -> list[Entry]:
    """The saved entries that the log still bears out. The next history supplies the rest again."""
    path = journal.files.folder / _FILE
    if not path.is_file():
        return []
    entries: list[Entry] = []
    for line in [] if journal.has_gaps else path.read_bytes().splitlines():
        with suppress(ValueError, msgspec.ValidationError):
            for place, message in msgspec.convert(json.loads(line), list[tuple[Place, Json]]):
                is_logged = place.end <= journal.next_id and not journal.state.is_rewound(place.first)
                if is_logged and place.index <= len(entries):
                    entries[place.index :] = [Entry(place, read(message), message)]
    # A log that has lost its end will give the same ids to other events.
    keep(journal, _FILE, b"".join(_line([*run]) for _, run in groupby(entries, lambda one: one.place.first)))
    return entries


def _line(entries: Sequence[Entry]) -> bytes:
    """Unlike msgspec, `json` can carry a lone surrogate."""
    pairs = [(msgspec.to_builtins(entry.place), entry.given.message) for entry in entries]
    return f"\n{json.dumps(pairs)}".encode()


@contextmanager
def _saving(journal: Journal) -> Iterator[Path]:
    try:
        yield make_private(journal.files.folder)
    except OSError as error:
        raise StoreError(f"Cannot save the context in {journal.path.parent}: {error.strerror}.") from error
