"""A model, as the loop sees it."""

from collections.abc import Callable
from typing import Protocol

from clew.engine.events import Reply, Usage
from clew.engine.progress import Progress
from clew.engine.request import Request
from clew.engine.size.limits import Capacity

Report = Callable[[Progress], None]


class Model(Protocol):
    @property
    def capacity(self) -> Capacity:
        """It may change after a reply, as some servers show their window only then."""
        ...

    @property
    def small(self) -> bool:
        """It needs the short prompt and the short tool list."""
        ...

    async def reply(self, request: Request, report: Report, *, patience: float | None = None) -> Reply:
        """Stream one reply, retrying what may pass. Raises a ProviderError.

        `patience` limits the seconds spent on retrying, in all. It never cuts off a reply that is streaming.
        """
        ...

    def cost(self, usage: Usage) -> float | None:
        """In US dollars, for one request. None if the price is unknown."""
        ...

    async def close(self) -> None: ...
