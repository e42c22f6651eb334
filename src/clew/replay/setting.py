"""What a recording is replayed under: a model's window and prices, a trigger, and a cache."""

from msgspec import Struct

from clew.engine.size.limits import Capacity, Controls, trigger_for
from clew.errors import ClewError
from clew.providers.choice import Choice
from clew.providers.facts import CLAUDE, claude_facts
from clew.providers.price import Price
from clew.providers.routes import route_for

_SMALLEST_WINDOW = 8_000


class Setting(Struct, frozen=True):
    capacity: Capacity
    controls: Controls
    price: Price
    cache_life: float
    signs_reasoning: bool
    """It limits when outputs can be cleared, although a recording holds no reasoning."""

    @classmethod
    def of(
        cls, model: str, cache_life: float, window: int | None = None, trigger: int | None = None
    ) -> "Setting":
        route = route_for(Choice(model=model), {})
        name, whole = route.model, route.wants_million
        if not (facts := claude_facts(name)) or not facts.price:
            raise ClewError(f"Replay knows the prices of Claude models only, such as {next(iter(CLAUDE))}.")
        window = window or facts.window or 0
        if window < _SMALLEST_WINDOW:
            raise ClewError(f"A window of {window:,} tokens is too small. The least is {_SMALLEST_WINDOW:,}.")
        step = facts.price.steps[0][0] if facts.price.steps else None
        capacity = Capacity(
            name,
            window,
            facts.max_output or window,
            whole_window=whole,
            price_step=step,
            drops_stale_reasoning=True,
        )
        controls = Controls(window=window, percent=100 * trigger / window) if trigger else Controls()
        if trigger and (most := trigger_for(window, capacity, Controls(window=window))) < trigger:
            raise ClewError(f"That trigger leaves no room for a reply. In this window, the most is {most:,}.")
        return cls(capacity, controls, facts.price, cache_life, facts.thinks)

    @property
    def trigger(self) -> int:
        return trigger_for(self.capacity.window, self.capacity, self.controls)
