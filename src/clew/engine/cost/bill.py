"""What a session has cost, its summaries and subagents included."""

from msgspec import Struct

from clew.engine.events import Reply, Usage


def dollars(cost: float) -> str:
    return "<$0.01" if 0 < cost < 0.005 else f"${cost:,.2f}"


class Charge(Struct, frozen=True, omit_defaults=True):
    requests: int = 0
    usage: Usage = Usage()
    cost: float = 0.0
    """In US dollars, for the requests whose price is known."""
    unpriced: int = 0
    """How many are left out of that. An unknown price is never taken for free."""

    @classmethod
    def of(cls, usage: Usage | None, cost: float | None) -> "Charge":
        return cls(1, usage or Usage(), cost or 0.0, int(cost is None))

    @property
    def known_cost(self) -> float | None:
        """One unknown price makes the whole cost unknown."""
        return None if self.unpriced else self.cost

    @property
    def tokens(self) -> int:
        return self.usage.prompt + self.usage.output

    @property
    def hit_rate(self) -> float | None:
        """The share of the input that was read from the cache."""
        return self.usage.cache_read / self.usage.prompt if self.usage.prompt else None

    @property
    def cost_text(self) -> str:
        if not self.unpriced:
            return dollars(self.cost)
        return f"{dollars(self.cost)} + unknown" if self.cost else "unknown"

    def __add__(self, other: "Charge") -> "Charge":
        return Charge(*(getattr(self, name) + getattr(other, name) for name in self.__struct_fields__))


class Bill(Struct, frozen=True):
    by_model: dict[str, Charge] = {}

    @property
    def total(self) -> Charge:
        return sum(self.by_model.values(), Charge())

    @property
    def requests(self) -> int:
        return self.total.requests

    def after(self, reply: Reply) -> "Bill":
        return self if reply.imported else self.plus(reply.model, reply.usage, reply.cost)

    def plus(self, model: str, usage: Usage | None, cost: float | None) -> "Bill":
        return Bill(self.by_model | {model: self.by_model.get(model, Charge()) + Charge.of(usage, cost)})
