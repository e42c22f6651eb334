"""What a session needs from whoever runs it."""

from typing import Literal, Protocol

from clew.engine.events import Preamble, Reply
from clew.engine.handoff.surroundings import Surroundings
from clew.engine.request import Request
from clew.engine.state import State


class SummariserError(Exception):
    """The summariser gave no reply, and has done what retrying it could."""


class SummaryRefusedError(SummariserError):
    """The provider will not take this request, but might take the same history in another form."""


class SummaryTooLargeError(SummariserError):
    def __init__(self, message: str, window: int | None) -> None:
        super().__init__(message)
        self.window = window


Trigger = Literal["auto", "manual"]


class Host(Protocol):
    async def summarise(self, request: Request, patience: float) -> Reply:
        """`patience` is the seconds that it may spend on retries. Raises SummariserError."""
        ...

    async def objection(self, trigger: Trigger, focus: str) -> str | None:
        """Asked just before a compaction. A reason stops it."""
        ...

    async def compacted(self, trigger: Trigger) -> None: ...


class Sources(Protocol):
    """The world outside the log, read afresh on each call."""

    def preamble(self, state: State) -> Preamble: ...

    def surroundings(self, state: State) -> Surroundings: ...
