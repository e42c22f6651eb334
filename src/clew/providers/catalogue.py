"""The windows and prices of other vendors' models, from genai-prices.

Its import costs 250 ms and 30 MB, so each answer is kept on disk, "unknown" included.
"""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec

from clew.providers.facts import Facts
from clew.providers.price import Price, Rates, Step
from clew.store.home import make_private
from clew.system.atomic import write_atomically

_KEPT_SECONDS = 7 * 24 * 3600  # so that a newer genai-prices is heard within a week
# OpenAI's stated windows include 128K that only the reply may use.
_INPUT_LIMITS = {1_050_000: 922_000, 400_000: 272_000}


def look_up(vendor: str, model: str, clew_home: Path) -> Facts:
    kept = clew_home / "model-facts" / f"{vendor}-{quote(model, safe='', errors='replace')}.json"
    with suppress(OSError, msgspec.DecodeError):
        if time.time() - kept.stat().st_mtime < _KEPT_SECONDS:
            return msgspec.json.decode(kept.read_bytes(), type=Facts)
    facts = _ask(vendor, model)
    with suppress(OSError):
        make_private(kept.parent)
        write_atomically(kept, msgspec.json.encode(facts))
    return facts


def _ask(vendor: str, model: str) -> Facts:
    import genai_prices

    try:
        found = genai_prices.calc_price(genai_prices.Usage(), model, provider_id=vendor)
    except LookupError:
        return Facts()
    window = found.model.context_window
    return Facts(window and _INPUT_LIMITS.get(window, window), price=_price(found.model_price))


def _price(listed: Any) -> Price | None:
    fresh, output = listed.input_mtok, listed.output_mtok
    if fresh is None or output is None:
        return None
    read, write = listed.cache_read_mtok or fresh, listed.cache_write_mtok or fresh
    columns = (fresh, output, read, write, listed.cache_write_1h_mtok or write)
    sizes = sorted({tier.start for column in columns for tier in getattr(column, "tiers", ())})

    def rates_above(size: int) -> Rates:
        return Rates(*(_rate_above(size, column) for column in columns))

    return Price(rates_above(0), tuple(Step(size, rates_above(size)) for size in sizes))


def _rate_above(size: int, column: Any) -> float:
    """A column is one number, or a base with rising tiers."""
    reached = [tier.price for tier in getattr(column, "tiers", ()) if tier.start <= size]
    return float(reached[-1] if reached else getattr(column, "base", column))
