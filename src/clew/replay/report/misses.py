"""What each miss of the cache cost, beyond the same request with a hit."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from clew.engine.cost.bill import Charge
from clew.engine.cost.cache import CacheWatch, Miss
from clew.engine.events import ModelSet, Reply, Usage
from clew.engine.state import LogEvent
from clew.providers.connect import Choice, facts_of
from clew.providers.errors import ProviderError
from clew.providers.price import Price
from clew.providers.routes import route_for
from clew.replay.report.contents import PricedMiss


class Misses:
    def __init__(self, clew_home: Path) -> None:
        self.all: list[PricedMiss] = []
        self.excess = Charge()
        self._home = clew_home
        self._watch = CacheWatch()

    def follow(self, event: LogEvent, step: int, model: ModelSet | None) -> None:
        if (miss := self._watch.after(event)) and isinstance(event, Reply):
            excess = Charge.of(None, self._excess(miss, event, model))
            self.all.append(PricedMiss(step, miss.tokens, miss.why, excess.cost_text))
            self.excess += excess

    def _excess(self, miss: Miss, reply: Reply, model: ModelSet | None) -> float | None:
        if not (reply.usage and reply.cost):
            return reply.cost
        # The log has the cost and not the rates. Today's are of use only if they come to that cost.
        for price in self._prices(reply, model):
            if math.isclose(price.of(reply.usage), reply.cost, rel_tol=1e-3):
                return reply.cost - price.of(_as_a_hit(reply.usage, miss.tokens))
        return None

    def _prices(self, reply: Reply, model: ModelSet | None) -> Iterator[Price]:
        """Of the model that answered, which may be a fallback, and of the chosen one, with its vendor."""
        for name in (reply.model, *([model.name] if model else [])):
            with suppress(ProviderError):
                if price := facts_of(route_for(Choice(model=name), {}), self._home).price:
                    yield price


def _as_a_hit(usage: Usage, tokens: int) -> Usage:
    unwritten = min(tokens, usage.cache_write)
    return replace(
        usage,
        input=usage.input - (tokens - unwritten),
        cache_read=usage.cache_read + tokens,
        cache_write=usage.cache_write - unwritten,
        cache_write_1h=max(0, usage.cache_write_1h - unwritten),
    )
