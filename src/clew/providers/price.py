"""What a request costs."""

from typing import NamedTuple

from msgspec import Struct

from clew.engine.events import Usage

_SEARCH_FEE = 0.01  # US dollars: Anthropic's, for any model


class Rates(Struct, frozen=True):
    """US dollars per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float


class Step(NamedTuple):
    """The rates at which the whole of a request is billed, once its prompt is above a size."""

    above: int
    rates: Rates


class Price(Struct, frozen=True):
    rates: Rates
    steps: tuple[Step, ...] = ()
    """In rising order."""

    def of(self, usage: Usage) -> float:
        rates = next((step.rates for step in reversed(self.steps) if usage.prompt > step.above), self.rates)
        for_tokens = (
            usage.input * rates.input
            + usage.output * rates.output
            + usage.cache_read * rates.cache_read
            + (usage.cache_write - usage.cache_write_1h) * rates.cache_write
            + usage.cache_write_1h * rates.cache_write_1h
        )
        return for_tokens / 1_000_000 + usage.searches * _SEARCH_FEE
