"""Words that were typed in mid-turn. Some versions record them only as they enter and leave a queue."""

from msgspec import Struct

from clew.replay.transcripts.links import FILE_ORDER, Link
from clew.replay.transcripts.records import QUEUE, Record


class _Waiting(Struct, frozen=True):
    offset: int
    content: object
    typed: str


class Queue:
    def __init__(self) -> None:
        self._waiting: list[_Waiting] = []
        self._delivered: dict[Link, str] = {}
        self._ever_queued: set[str] = set()
        self._recorded_too: set[str] = set()

    def follow(self, record: Record, offset: int, typed: str) -> Link | None:
        """If the model was given queued words at this point, a link to the record that holds them."""
        if record.type != QUEUE:
            if typed in self._ever_queued:
                self._recorded_too.add(typed)
        elif record.operation == "enqueue":
            self._waiting.append(_Waiting(offset, record.content, typed))
            self._ever_queued.add(typed)
        elif record.operation == "popAll":  # taken back to be edited
            self._waiting.clear()
        elif self._waiting:
            taken = self._take(record.content)
            if taken.typed and record.operation == "remove":
                link = Link(taken.offset, QUEUE, parent_uuid=FILE_ORDER)
                self._delivered[link] = taken.typed
                return link
        return None

    def is_echo(self, link: Link) -> bool:
        """Whether these words have a record of their own too."""
        return self._delivered.get(link) in self._recorded_too

    def _take(self, content: object) -> _Waiting:
        """The one with that content. Not every version says which, and then it is the oldest."""
        named = (place for place, each in enumerate(self._waiting) if content and each.content == content)
        return self._waiting.pop(next(named, 0))
