"""Stands in for a provider: counts a request's tokens, and bills them against a prefix cache."""

import math
from operator import is_

from msgspec.json import encode

from clew.engine.cost.cache import HOUR
from clew.engine.events import Illustrated, Message, Preamble, Reply, Usage
from clew.engine.quoting import as_text
from clew.engine.request import Request
from clew.engine.size.counting import weigh_media

_FRAMING = 4  # tokens around a message
SUMMARY_TOKENS = 5_000


class Provider:
    def __init__(self, characters_per_token: float, cache_life: float) -> None:
        self._characters_per_token = characters_per_token
        self._life = cache_life
        self._preamble: Preamble | None = None
        self._cached: list[Message] = []
        self._totals = [0]
        """The tokens up to the end of the preamble, and of each cached message."""
        self._used_at = -math.inf

    def tokens(self, message: Message) -> int:
        media = sum(map(weigh_media, message.media)) if isinstance(message, Illustrated) else 0
        return _FRAMING + media + self._count(as_text(message))

    def bill(self, request: Request, now: float) -> Usage:
        """A cache is written only where a request ends, so any rewrite loses all of it but the preamble."""
        messages, preamble = request.messages, request.preamble
        is_warm = now - self._used_at < self._life and preamble == self._preamble
        self._used_at = now
        if preamble != self._preamble:
            fixed = preamble.system + preamble.context + encode(preamble.tools).decode()
            self._preamble, self._cached, self._totals = preamble, [], [self._count(fixed)]
        # A request for a summary may be shorter than the last one, but it ends where an earlier one did.
        is_long_enough = request.instruction or len(messages) >= len(self._cached)
        if not (is_long_enough and all(map(is_, messages, self._cached))):
            del self._cached[:], self._totals[1:]
        read = self._totals[min(len(messages), len(self._cached))] if is_warm else 0
        for message in messages[len(self._cached) :]:
            self._totals.append(self._totals[-1] + self.tokens(message))
            self._cached.append(message)
        written = self._totals[len(messages)] - read
        return Usage(
            input=self._count(request.instruction),
            cache_read=read,
            cache_write=written,
            cache_write_1h=written if self._life == HOUR else 0,
        )

    def filler(self, tokens: int) -> str:
        """A text of that length that holds nothing of use."""
        return ("and " * 2 * tokens)[: int(tokens * self._characters_per_token)].strip()

    def output(self, reply: Reply) -> int:
        return reply.usage.output if reply.usage and reply.usage.output else self.tokens(reply)

    def _count(self, text: str) -> int:
        return math.ceil(len(text) / self._characters_per_token)
