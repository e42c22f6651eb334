"""What a file was at an earlier moment, and whether going back there would undo more than the agent's edits.

Each recorded change names the version that it replaced and the one that it left. Where two do not meet,
something else changed the file: the user, or a command. There is no telling which, so it counts as the user.
"""

from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from clew.engine.events import Changing, Rewound, ToolResult
from clew.engine.facts import FileChanged, FileSeen
from clew.engine.state import LogEvent

Version = str | None
"""A digest of the contents, which is also the name of their snapshot. None if there is no file."""


class Change(Struct, frozen=True):
    at: float
    fact: FileChanged
    is_rewind: bool = False


class History(Struct):
    """Of one file, since a moment."""

    first: FileChanged
    last: Version
    mixed: dict[Version, bool]
    """For each version, whether it holds a change that is not the agent's."""

    @property
    def original(self) -> Version:
        return self.first.snapshot

    def is_all_the_agents(self, now: Version) -> bool:
        return now == self.original or (now == self.last and not self.mixed[now])


def changes_in(events: Iterable[LogEvent]) -> list[Change]:
    """Those of one log, as they were announced. One with no result, as after a kill, is taken as made."""
    made: dict[int, list[Change]] = {}
    unanswered: dict[str, Changing] = {}
    for event in events:
        match event:
            case Rewound():
                made[event.id] = [Change(event.at, fact, is_rewind=True) for fact in event.files]
            case Changing():
                made[event.id], unanswered[event.call_id] = [Change(event.at, event.file)], event
            case ToolResult() if announced := unanswered.pop(event.call_id, None):
                made[announced.id] = list(_as_it_ended(announced, event))
    return [change for changes in made.values() for change in changes]


def _as_it_ended(announced: Changing, result: ToolResult) -> Iterator[Change]:
    """The write may have failed, or a hook may have reformatted the file."""
    file = announced.file
    if any(isinstance(fact, FileChanged) for fact in result.facts):
        left = {fact.path: fact.digest for fact in result.facts if isinstance(fact, FileSeen)}
        yield Change(announced.at, replace(file, digest=left.get(file.path, file.digest)))


def histories(changes: Iterable[Change]) -> dict[str, History]:
    """`changes` are in the order in which they were made."""
    found: dict[str, History] = {}
    for change in changes:
        fact = change.fact
        history = found.setdefault(fact.path, History(fact, fact.snapshot, {fact.snapshot: False}))
        is_mixed = not history.is_all_the_agents(fact.snapshot)
        history.mixed[fact.snapshot] = is_mixed
        # An edit builds on what it finds, and a rewind discards it.
        history.mixed[fact.digest] = history.mixed.get(fact.digest, False) if change.is_rewind else is_mixed
        history.last = fact.digest
    return found
