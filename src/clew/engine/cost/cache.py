"""What a log shows of the provider's prompt cache: how long it lasts, and when and why it missed.

It goes by the usage that the provider reported, and never by what Clew asked for.
"""

from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct

from clew.engine.events import ModelSet, Reply, Usage
from clew.engine.state import LogEvent, Rewrite, State

MINUTES, HALF_HOUR, HOUR = 300.0, 1800.0, 3600.0
"""The lives that a cache is offered with, in seconds."""

_LEAST_MISS = 2_000  # tokens: a short prefix is not cached at all, and a long one in blocks

Cause = Literal["model", "expired", "rewrite", "effort", "unexplained"]


class Miss(Struct, frozen=True):
    """A request that paid afresh for tokens that the one before it had sent."""

    event: int
    """Its reply."""
    at: float
    tokens: int
    cause: Cause
    detail: str = ""
    """The kind of the rewrite, the new model or effort, or the length of the pause."""

    @property
    def why(self) -> str:
        return {
            "model": f"the model changed to {self.detail}",
            "expired": f"the cache expired in a pause of {self.detail}",
            "rewrite": f"the view was rewritten ({self.detail})",
            "effort": f"the effort changed to {self.detail}",
            "unexplained": "unexplained: nothing changed on Clew's side",
        }[self.cause]


class CacheWatch:
    """Follows one conversation. Of its events, only replies, rewrites and changes of model matter."""

    def __init__(self) -> None:
        self._last: Reply | None = None
        self._life = MINUTES
        self._caching: set[str] = set()
        """The models that have been seen to cache. One that never does has no misses."""
        self._rewrite = ""
        self._chosen: ModelSet | None = None
        self._chosen_before: ModelSet | None = None

    def after(self, event: LogEvent) -> Miss | None:
        match event:
            case Rewrite(kind=kind) if kind != "refresh" or not self._rewrite:
                self._rewrite = kind
            case ModelSet():
                self._chosen = event
            case Reply(usage=Usage() as usage):
                if usage.cache_read or usage.cache_write:
                    self._caching.add(event.model)
                miss = self._miss(event, usage)
                self._last, self._rewrite, self._chosen_before = event, "", self._chosen
                self._life = _life_of(usage) or self._life
                return miss
        return None

    def _miss(self, reply: Reply, usage: Usage) -> Miss | None:
        last = self._last
        if not (last and last.usage and self._caching & {last.model, reply.model}):
            return None
        if (tokens := min(last.usage.prompt, usage.prompt) - usage.cache_read) < _LEAST_MISS:
            return None
        return Miss(reply.id, reply.at, tokens, *self._cause(last, reply))

    def _cause(self, last: Reply, reply: Reply) -> tuple[Cause, str]:
        """Of several, the first that would have lost the whole cache by itself."""
        if reply.model != last.model:
            return "model", reply.model
        if (pause := reply.at - last.at) >= self._life:
            return "expired", span(pause)
        if self._rewrite:
            return "rewrite", self._rewrite
        if (now := self._chosen) and now.effort != (self._chosen_before and self._chosen_before.effort):
            return "effort", now.effort or "auto"
        return "unexplained", ""


def misses(events: Iterable[LogEvent]) -> Iterator[Miss]:
    return filter(None, map(CacheWatch().after, events))


def last_request(state: State) -> tuple[Reply, float] | None:
    """The latest reply in view, and the earliest that it can have been asked for.

    A cache's life runs from the request, and a reply may take minutes.
    """
    view = state.view
    for place in range(len(view) - 1, 0, -1):
        if isinstance(reply := view[place], Reply):
            return reply, view[place - 1].at or reply.at
    return None


def life(state: State) -> float | None:
    """Of what was last written to the cache. None if the provider has reported no write."""
    usages = (each.usage for each in reversed(state.view) if isinstance(each, Reply) and each.usage)
    return next(filter(None, map(_life_of, usages)), None)


def has_expired(state: State) -> bool:
    """By the time of the latest message. False if the provider has reported no cache that could."""
    if not (latest := last_request(state)) or latest[0].id < state.rewritten_at:
        return False
    pause = state.view[-1].at - latest[0].at
    return pause > MINUTES and pause > (life(state) or pause)


def span(seconds: float) -> str:
    if seconds < 2 * HOUR:
        return f"{seconds / 60:.0f} minutes"
    return f"{seconds / HOUR:.0f} hours" if seconds < 48 * HOUR else f"{seconds / (24 * HOUR):.0f} days"


def _life_of(usage: Usage) -> float | None:
    lives = ((usage.cache_write_1h, HOUR), (usage.cache_write_30m, HALF_HOUR), (usage.cache_write, MINUTES))
    return next((life for tokens, life in lives if tokens), None)
