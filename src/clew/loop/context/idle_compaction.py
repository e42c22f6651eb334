"""What is done about the prompt cache when the user is away: compact before it expires, or ask after.

A summary that is written in time reads the view at the cache's price. One that is not must pay in full.
"""

import asyncio

from clew.engine.cost import cache
from clew.engine.cost.bill import dollars
from clew.engine.events import Usage
from clew.engine.progress import Note
from clew.loop.loop import Loop
from clew.loop.menus import Menu, Option
from clew.loop.unattended import schedule
from clew.session.errors import CompactionBlockedError

# Claude Code's documented figures. The sizes suit a trigger near 1M, so they are capped at half the trigger.
_IDLE_SECONDS = 54 * 60
_LEAST_TO_COMPACT = 200_000
_LEAST_TO_OFFER = 100_000
_LAST_MOMENT = cache.HOUR - 30  # the request must still reach the provider


class IdleCompaction:
    """Make it when the session is opened, before any request."""

    def __init__(self, loop: Loop, clock: schedule.Clock) -> None:
        self._loop, self._clock = loop, clock
        self._tried = 0
        """The reply after which an idle compaction was begun. It is never begun twice."""
        self._due = 0
        """The reply after which one has fallen due."""
        self._is_back = asyncio.Event()
        self._cold_for = self._time_gone_cold()
        """Seconds since its last use, for a large session whose cache has expired. Zero once asked about."""

    @property
    def has_work(self) -> bool:
        latest = cache.last_request(self._loop.session.state)
        is_due = latest and latest[0].id == self._due and self._due != self._tried
        return bool(self._cold_for or is_due)

    async def until_work(self) -> None:
        """It may be cancelled at any time."""
        if self._cold_for:
            return
        if warm := self._warm():
            await schedule.until(warm[1] + _IDLE_SECONDS, self._clock)
            if self._is_in_time():
                self._due = warm[0]
                return
        await asyncio.Future()

    async def work(self) -> str:
        """Returns what is left to tell the user."""
        if not self._cold_for:
            await self._compact_while_idle()
        elif await self.wants_summary() and not await self._loop.ladder.compact("", needs_summary=True):
            return "The session was not compacted, and goes on as it was."
        return ""

    def user_is_back(self) -> None:
        """A summary in progress is given up: the cache is still warm, so the whole view is cheap."""
        self._is_back.set()

    async def wants_summary(self) -> bool:
        """Asks once, if a large session was resumed after its cache had expired."""
        loop, away = self._loop, self._cold_for
        self._cold_for = 0.0
        if not (away and loop.choose and self._is_large(_LEAST_TO_OFFER)):
            return False
        state = loop.session.state
        size, life = state.meter.size, cache.life(state)
        written = Usage(cache_write=size, cache_write_1h=size if life == cache.HOUR else 0)
        cost = loop.model.cost(written if life else Usage(size))
        price = "The model's price is unknown." if cost is None else f"That costs about {dollars(cost)}."
        options = (
            Option("Go on from a summary", "Reads it all once, and every later request is smaller"),
            Option("Go on with the whole session", "Every request holds all of it"),
        )
        detail = (
            f"This session was last used {cache.span(away)} ago, so its cache has expired, "
            f"and its {size:,} tokens must be sent again. {price}"
        )
        picked = await loop.choose(Menu("Resume from a summary?", options, detail))
        return bool(picked and picked.positions == (0,))

    def _time_gone_cold(self) -> float:
        loop = self._loop
        latest = cache.last_request(loop.session.state)
        if not (latest and loop.attended and loop.choose and loop.session.controls.manual):
            return 0.0
        away = self._clock.now() - latest[0].at
        return away if away > cache.HOUR and self._is_large(_LEAST_TO_OFFER) else 0.0

    def _is_large(self, documented: int) -> bool:
        session = self._loop.session
        return session.state.meter.size >= min(documented, session.budgets.trigger // 2)

    def _warm(self) -> tuple[int, float] | None:
        """The reply whose request left a view in the cache that is worth compacting, and when."""
        loop, state, controls = self._loop, self._loop.session.state, self._loop.session.controls
        if not (loop.attended and controls.automatic and controls.while_idle):
            return None
        least = controls.idle_least
        if not (state.meter.size >= least if least else self._is_large(_LEAST_TO_COMPACT)):
            return None
        if not (latest := cache.last_request(state)) or cache.life(state) != cache.HOUR:
            return None
        reply, asked = latest
        is_same_model = state.model and state.model.model == loop.model.capacity.model
        # After a rewrite or a change of model, the cache holds another prompt than the one to summarise.
        if reply.id in (self._tried, 0) or reply.id < state.rewritten_at or not is_same_model:
            return None
        return None if state.unanswered else (reply.id, asked)

    def _is_in_time(self) -> bool:
        """Whether the cache is still warm, as it may not be on a laptop that has slept."""
        warm = self._warm()
        return warm is not None and self._clock.now() < warm[1] + _LAST_MOMENT

    async def _compact_while_idle(self) -> None:
        ladder, journal = self._loop.ladder, self._loop.session.journal
        is_in_time, self._tried = self._is_in_time(), self._due
        if not is_in_time:
            return
        self._is_back.clear()
        summary = asyncio.create_task(ladder.summarise("", "auto"))
        back = asyncio.create_task(self._is_back.wait())
        try:
            await asyncio.wait([summary, back], return_when=asyncio.FIRST_COMPLETED)
        finally:
            back.cancel()
            summary.cancel()
            await asyncio.wait([summary])
        try:
            if not summary.cancelled() and summary.result():
                await ladder.take_summary("auto", idle=True)
        except CompactionBlockedError as error:
            journal.listener(Note(str(error)))
