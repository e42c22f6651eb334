"""Notices a view that is refilled at once, again and again, by the very same steps."""

import re
from collections.abc import Sequence

from clew.engine.events import Message, Reply, ToolResult, UserMessage
from clew.engine.quoting import as_text, one_line, subject

_AT_ONCE = 8  # steps: as many full pages as a 200K window holds
_MOST_REFILLS = 3
_OPENING = 1_000  # characters
_ADDRESS = r"e(?<!\we)\d+@"  # `re` finds a leading letter ten times as fast as a leading `\b`


class ThrashWatch:
    def __init__(self) -> None:
        self._since = 0
        """The id of the last rewrite."""
        self._known: set[int] = set()
        """The steps that filled the view when there was last progress."""
        self._refills = 0

    def cause(self, view: Sequence[Message], now: int) -> str | None:
        """Call before each automatic rewrite. Gives what keeps filling the view, once it is time to stop."""
        fresh = [message for message in view if message.id > self._since]
        replies = [message for message in fresh if isinstance(message, Reply)]
        steps = {hash(_gist(message)) for message in fresh if isinstance(message, Reply | ToolResult)}
        spoken = any(isinstance(message, UserMessage) for message in fresh)
        progress = spoken or len(replies) > _AT_ONCE or not steps <= self._known
        self._since = now
        if progress:
            self._refills, self._known = 0, steps
        else:
            self._refills += 1
        if self._refills < _MOST_REFILLS:
            return None
        calls = dict.fromkeys(subject(call) for reply in replies for call in reply.calls)
        return one_line(", ".join(calls), 300) or "the same replies"


def without_addresses(text: str) -> str:
    """The same output gets a new address each time."""
    return re.sub(_ADDRESS, "", text)


def _gist(message: Message) -> str:
    """Of a result, only the opening: where a page ends drifts with the estimate of its size."""
    if isinstance(message, ToolResult):
        return without_addresses(message.text[: 2 * _OPENING])[:_OPENING]
    return without_addresses(as_text(message))
