"""Notices a call that keeps failing in the same way, and steps that bring nothing new."""

import re
from collections import Counter, deque
from collections.abc import Sequence

import msgspec

from clew.engine.events import ToolCall, ToolResult
from clew.engine.facts import CommandRan, FileChanged, FileSeen
from clew.engine.rewrites.thrash import without_addresses

POINT_OUT_AT = 3
END_TURN_AT = 5
MOST_IDLE_STEPS = 40  # when no one is there to stop it, even a poll must end
_REMEMBERED = 1_000  # results, so that a turn of any length takes flat memory
_VARIES = r"\d+[.:]\d+|0x[0-9a-f]+|\d+ ?m?s\b"  # times, durations and pointers differ from run to run


class RepeatedCalls:
    def __init__(self, *, count_successes: bool) -> None:
        """A small model also loops on calls that succeed. A large one that does so is usually polling."""
        self._count_successes = count_successes
        self._counts: Counter[int] = Counter()
        self._seen: deque[int] = deque(maxlen=_REMEMBERED)
        self.idle_steps = 0
        """How many in a row have held no call that was new, or that ended in a new way."""

    def worst(self, results: Sequence[tuple[ToolCall, ToolResult]]) -> tuple[ToolCall, int] | None:
        """The most repeated call of this step, and in how many steps it has ended as it did now."""
        step = {_fingerprint(call, result): (call, result) for call, result in results}
        new = {key: result for key, (_, result) in step.items() if key not in self._seen}
        self._seen.extend(new)
        self.idle_steps = 0 if new else self.idle_steps + 1
        if any(map(_may_have_helped, new.values())):  # after a new edit or command, a failure is news again
            self._counts.clear()
        watched = {
            key: call for key, (call, result) in step.items() if result.is_error or self._count_successes
        }
        if not watched:
            return None
        self._counts.update(watched.keys())
        key = max(watched, key=self._counts.__getitem__)
        return watched[key], self._counts[key]


def gist(result: ToolResult) -> str:
    """Its text without what differs from run to run."""
    return re.sub(_VARIES, "", without_addresses(result.text))


def _may_have_helped(result: ToolResult) -> bool:
    return not result.is_error and any(isinstance(fact, FileChanged | CommandRan) for fact in result.facts)


def _fingerprint(call: ToolCall, result: ToolResult) -> int:
    arguments = {name: value for name, value in call.input.items() if name != "description"}
    # A file that was read has a digest, which is far cheaper than the gist of a whole page.
    read = [fact.digest for fact in result.facts if isinstance(fact, FileSeen)] if call.name == "Read" else []
    return hash((call.name, msgspec.json.encode(arguments, order="sorted"), *(read or [gist(result)])))
