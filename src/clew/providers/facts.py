"""What is known of a model. Claude's facts are ours, since the price library takes 250 ms to import."""

import re
from typing import Literal

from msgspec import Struct

from clew.engine.size.limits import STANDARD_WINDOW
from clew.providers.price import Price, Rates, Step

MILLION = 1_000_000
EFFORTS = ("low", "medium", "high", "xhigh", "max")


class Facts(Struct, frozen=True):
    """The defaults are those of a model of which nothing is known."""

    window: int | None = None
    max_output: int | None = None
    price: Price | None = None
    million: Literal["native", "beta", "never"] | None = None
    """How a Claude model comes by a window of 1M. None for any other."""
    efforts: tuple[str, ...] = ()
    thinks: bool = False
    """It takes adaptive thinking."""
    checks_prefix: bool = False
    """Its reasoning is valid only after the very messages that it followed."""

    @property
    def is_claude(self) -> bool:
        """Whether it is in the table below."""
        return self.million is not None


def _rates(fresh: float, output: float, cache_read: float) -> Rates:
    return Rates(fresh, output, cache_read, cache_write=fresh * 1.25, cache_write_1h=fresh * 2)


def _price(fresh: float, output: float, cache_read: float) -> Price:
    return Price(_rates(fresh, output, cache_read))


def _current(price: Price, *, checks_prefix: bool = True) -> Facts:
    return Facts(MILLION, 128_000, price, "native", EFFORTS, thinks=True, checks_prefix=checks_prefix)


def _generation_4_6(price: Price) -> Facts:
    return Facts(STANDARD_WINDOW, 128_000, price, "beta", ("low", "medium", "high", "max"), thinks=True)


CLAUDE = {
    "claude-fable-5-2": _current(_price(8, 40, 0.20)),
    "claude-fable-5-1": _current(_price(10, 50, 0.25)),
    "claude-fable-5": _current(_price(10, 50, 1.00), checks_prefix=False),
    "claude-opus-5-6": _current(_price(4, 20, 0.20)),
    "claude-opus-5-5": _current(_price(4, 20, 0.20)),
    "claude-opus-5": _current(_price(5, 25, 0.50), checks_prefix=False),
    "claude-opus-4-8": _current(_price(5, 25, 0.50), checks_prefix=False),
    "claude-opus-4-7": _current(_price(5, 25, 0.50), checks_prefix=False),
    "claude-opus-4-6": _generation_4_6(_price(5, 25, 0.50)),
    "claude-opus-4-5": Facts(STANDARD_WINDOW, 64_000, _price(5, 25, 0.50), "never"),
    "claude-sonnet-5-6": _current(_price(2, 10, 0.10)),
    "claude-sonnet-5-5": _current(_price(2, 10, 0.10)),
    "claude-sonnet-5": _current(_price(2, 10, 0.20), checks_prefix=False),
    "claude-sonnet-4-6": _generation_4_6(_price(3, 15, 0.30)),
    "claude-sonnet-4-5": Facts(
        STANDARD_WINDOW, 64_000, Price(_rates(3, 15, 0.30), (Step(200_000, _rates(6, 22.5, 0.60)),)), "beta"
    ),
    "claude-haiku-5-5": _current(Price(_rates(0.10, 0.50, 0.01), (Step(100_000, _rates(0.50, 2.50, 0.05)),))),
    "claude-haiku-4-5": Facts(STANDARD_WINDOW, 64_000, _price(1, 5, 0.10), "never"),
}


def claude_facts(model: str) -> Facts | None:
    return CLAUDE.get(model) or CLAUDE.get(re.sub(r"-(\d{8}|latest)$", "", model))


def openai_generation(model: str) -> tuple[int, int] | None:
    """Of one of OpenAI's own reasoning models. The o-series counts as the fourth."""
    if re.match(r"o\d(-|$)", model):
        return 4, 0
    found = re.match(r"gpt-([5-9])(?:\.(\d+))?(-|$)", model)
    return (int(found[1]), int(found[2] or 0)) if found and "-chat" not in model else None
