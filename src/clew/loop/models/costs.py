"""What a run has spent. Every model is wrapped in a meter, so one cap covers them all."""

import time

from msgspec.structs import replace

from clew.engine.events import Reply, Usage
from clew.engine.request import Request
from clew.errors import ClewError
from clew.providers.errors import TruncatedError
from clew.providers.model import Model, Report


class BudgetError(ClewError):
    pass


class CostTracker:
    def __init__(self, cap: float | None = None) -> None:
        self.cap = cap
        self.spent = 0.0
        self.seconds = 0.0
        """Spent waiting for models."""
        self.is_unknown = False
        """Some reply could not be priced."""

    def require_budget(self, model: Model) -> None:
        """A request's price is known only once it is answered, so those under way may pass the cap."""
        if self.cap is None:
            return
        if model.cost(Usage()) is None or self.is_unknown:
            cause = "reports no usage" if self.is_unknown else "has no known price"
            raise BudgetError(f"--max-budget-usd cannot be kept, as {model.capacity.model} {cause}.")
        if self.spent >= self.cap:
            raise BudgetError(
                f"Stopped at --max-budget-usd {self.cap:g}, with ${self.spent:.2f} spent. "
                "Use --continue to go on."
            )

    def add(self, cost: float | None) -> None:
        self.spent += cost or 0.0
        self.is_unknown |= cost is None


class MeteredModel:
    def __init__(self, model: Model, costs: CostTracker) -> None:
        self._model, self._costs = model, costs
        self.capacity, self.small = model.capacity, model.small

    async def reply(self, request: Request, report: Report, *, patience: float | None = None) -> Reply:
        self._costs.require_budget(self._model)
        began = time.monotonic()
        try:
            reply = await self._model.reply(request, report, patience=patience)
        except TruncatedError as error:
            self._costs.add(self.cost(error.spent))
            raise
        finally:
            self._costs.seconds += time.monotonic() - began
            # A server may state its window only once the model is loaded.
            self.capacity, self.small = self._model.capacity, self._model.small
        cost = self.cost(reply.usage) if reply.usage and reply.cost is None else reply.cost
        self._costs.add(cost)
        return replace(reply, model=reply.model or self.capacity.model, cost=cost)

    def cost(self, usage: Usage) -> float | None:
        return self._model.cost(usage)

    async def close(self) -> None:
        await self._model.close()
