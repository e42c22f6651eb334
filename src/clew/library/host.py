"""What the ladder needs, from a caller who has only a history and, perhaps, a function that summarises."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from msgspec.structs import replace

from clew.engine.events import Preamble, Reply, Section, Text, address
from clew.engine.handoff.surroundings import Surroundings
from clew.engine.quoting import one_line
from clew.engine.request import Request
from clew.engine.state import State
from clew.library.blocking import Call
from clew.library.intake import SYSTEM
from clew.library.mirror import Mirror
from clew.session.host import SummariserError, SummaryRefusedError, Trigger

Summarize = Callable[[list[Any]], str | Awaitable[str | None] | None]

_STANDING_SHARE = 8  # of the window, for system messages from mid-history: some loops add one at every step


class CallerSources:
    def __init__(self, mirror: Mirror, window: int) -> None:
        self.fixed = Preamble()
        self._mirror = mirror
        self._limit = window // _STANDING_SHARE

    def preamble(self, state: State) -> Preamble:
        """With the latest system messages that fit, each once, and what was pinned in handoff.md."""
        left, standing = self._limit, dict[str, Section]()
        for entry in reversed(self._mirror.entries):
            for piece, event in zip(entry.given.pieces, entry.place.events, strict=False):
                is_new = piece.kind == "system" and piece.text not in standing
                if is_new and (left := left - state.meter.count(piece.text)) >= 0:
                    standing[piece.text] = Section(SYSTEM, address(event), piece.text)
        pins = (Section("pin", address(pin.id), pin.render()) for pin in state.words.pins)
        return replace(self.fixed, sections=(*reversed(standing.values()), *pins))

    def surroundings(self, state: State) -> Surroundings:
        return Surroundings(self.preamble(state))


class CallerHost:
    def __init__(self, summarize: Summarize | None, messages_of: Callable[[Request], list[Any]]) -> None:
        self._summarize = summarize
        self._messages_of = messages_of
        self.call: Call = asyncio.to_thread

    async def summarise(self, request: Request, patience: float) -> Reply:
        """Any failure counts as a refusal, so the history is offered once more, as plain text."""
        if not (summarize := self._summarize):
            raise SummariserError("there is no summariser.")
        messages = self._messages_of(request)

        def ask() -> Any:
            try:
                return summarize(messages)
            except StopIteration as error:  # no future can carry one
                raise RuntimeError("StopIteration") from error

        try:
            text = await self.call(ask)
            if inspect.isawaitable(text):
                text = await text
        except (Exception, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise SummaryRefusedError(f"summarize raised {one_line(repr(error), 300)}.") from error
        if not isinstance(text, str | None):
            raise SummariserError(f"summarize returned a {type(text).__name__}, not text.")
        return Reply((Text(str.__str__(text or "")),))

    async def objection(self, trigger: Trigger, focus: str) -> str | None:
        return None

    async def compacted(self, trigger: Trigger) -> None:
        pass
