"""A model on a server that may silently cut a long prompt. A reply to a cut prompt is never returned."""

from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from clew.engine.events import Reply, Usage
from clew.engine.progress import Note, Retrying
from clew.engine.request import Request
from clew.engine.size.counting import weigh, weigh_messages, weigh_preamble
from clew.engine.size.limits import Capacity
from clew.providers.capacity import WINDOW_VARIABLE, Sizing
from clew.providers.errors import ProviderError, TruncatedError
from clew.providers.model import Report
from clew.providers.selfhosted.shortfall import Counts, could_be_cut_to
from clew.providers.transport.http import HttpModel

if TYPE_CHECKING:
    from clew.providers.selfhosted.discovery import Discovery

_USUAL_LEAST = 4_000  # few servers are started with a smaller window
_LEAST = 2_000  # none has less, so a smaller prompt is not worth a request to count it
_GROWTH = 1.1  # between such requests, so that together they are about ten times the largest prompt
_SAME = 0.98  # a second count above this share of the first has not fallen
_PATIENCE = 10.0
_UNCHECKED = (
    "The server gives no usable token count, so Clew cannot tell if it cuts a long prompt. "
    f"Set {WINDOW_VARIABLE} to its window."
)


class WatchedModel:
    def __init__(self, model: HttpModel, sizing: Sizing, discovery: "Discovery | None", warn: Report) -> None:
        """`discovery` is asked again after the first reply, by when the server has loaded the model."""
        self._model, self._sizing, self._discovery, self._warn = model, sizing, discovery, warn
        self._counts = Counts()
        self._omits_cached = False
        """The server's counts leave out cached tokens, so they show nothing."""
        self._counts_on_request = True
        """Until a stream has had usage, or a request for the count has had none."""
        self._seen_whole = 0
        """The estimated size of the largest prompt that such a request showed to be read whole."""

    @property
    def capacity(self) -> Capacity:
        return self._sizing.capacity

    @property
    def small(self) -> bool:
        return self._sizing.is_small

    async def reply(self, request: Request, report: Report, *, patience: float | None = None) -> Reply:
        reply = await self._model.reply(request, report, patience=patience)
        try:
            await self._check_against_loaded_window(request, reply)
            if not reply.usage:
                await self._check_without_usage(request)
                return reply
            self._counts_on_request = False
            # A count that is too low would have the view taken for smaller than it is.
            return reply if await self._is_whole(request, reply.usage) else replace(reply, usage=None)
        except TruncatedError as cut:
            report(Retrying(1, 0.0, "The model saw only a part of the prompt, so its reply is not used."))
            self._warn(Note(f"{cut} Clew will keep within {cut.window:,} tokens."))
            raise

    def cost(self, usage: Usage) -> float | None:
        return self._model.cost(usage)

    async def close(self) -> None:
        await self._model.close()

    async def _check_against_loaded_window(self, request: Request, reply: Reply) -> None:
        discovery, self._discovery = self._discovery, None
        if not discovery or not (served := await discovery.ask()).window:
            return
        assumed = self.capacity.window
        self._sizing.discovered(served)
        for line in self._sizing.notes():
            self._warn(Note(line))
        if self.capacity.window < min(assumed, _weigh(request)):
            raise self._cut(self.capacity.window, reply.usage or Usage())

    async def _check_without_usage(self, request: Request) -> None:
        """Asks for the count separately, whenever the prompt is well above the largest that was checked."""
        if self._omits_cached or not (self._counts_on_request and self._sizing.is_guess):
            return
        size = _weigh(request)
        if size < max(_LEAST, self._seen_whole * _GROWTH):
            return
        try:
            usage = await self._model.count(request)
        except ProviderError:
            return  # it is asked again after the next reply
        if usage and await self._is_whole(request, usage):
            self._seen_whole = size
            return
        self._counts_on_request = False
        self._warn(Note(_UNCHECKED))

    async def _is_whole(self, request: Request, usage: Usage) -> bool:
        """False if the count is too low for some reason other than a cut. A cut raises TruncatedError."""
        if self._omits_cached:
            return False
        if self._counts.believes(request, usage.prompt):
            return True
        if not could_be_cut_to(request, usage.prompt):
            return False
        again = None if usage.cache_read else await self._counted_again(request)
        if again and again.prompt < usage.prompt * _SAME:
            self._omits_cached = True
            return False
        # Whole messages are dropped, so the window may be well above what was left.
        least = _USUAL_LEAST if self.capacity.window > _USUAL_LEAST else 0
        window = max(usage.prompt, self._counts.last_whole(request), least)
        if window < self.capacity.window:
            self._sizing.shrink(window)
        raise self._cut(window, usage + (again or Usage()))

    async def _counted_again(self, request: Request) -> Usage | None:
        """A cut prompt has the same count twice. A count that leaves out what is cached falls."""
        with suppress(ProviderError):
            if self._counts_on_request:
                return await self._model.count(request)
            again = replace(request, max_tokens=1)
            return (await self._model.reply(again, lambda _: None, patience=_PATIENCE)).usage
        return None

    def _cut(self, window: int, spent: Usage) -> TruncatedError:
        server = self._sizing.served.server
        message = f"{server.name} silently cut the prompt to fit about {window:,} tokens. {server.widening}"
        return TruncatedError(message, window=window, spent=spent)


def _weigh(request: Request) -> int:
    return weigh_preamble(request.preamble) + weigh_messages(request.messages) + weigh(request.instruction)
