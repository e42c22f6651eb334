"""Keeps the view within the window. At the trigger, it takes the first of these rungs that works:

1. Clear old tool outputs into stubs.
2. Compact, with a summary that the model writes on the warm cache.
3. Compact, with a summary that is written in chunks.
4. Compact with no model.

The summary is begun shortly before the trigger, and work goes on meanwhile for as long as it fits. The engine
decides and builds each view. This file only puts its steps in order, waits, and records the outcome.
"""

from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from clew.engine.events import Preamble, Reply
from clew.engine.handoff.summary_requests import uncovered
from clew.engine.media import Refusal, limit_shown_by, media_in, over_budget, repaired, shed
from clew.engine.progress import Note
from clew.engine.reasoning import fit_for_rewrite, with_loop_quoted, without_reasoning
from clew.engine.request import Request
from clew.engine.rewrites import policy
from clew.engine.rewrites.compaction import compact
from clew.engine.rewrites.thrash import ThrashWatch
from clew.engine.size.counting import Meter
from clew.engine.state import Rewrite, RewriteKind, State
from clew.session.errors import CompactionBlockedError, ContextLimitError, ThrashError
from clew.session.handoff_page import apply_edit, write_handoff_page
from clew.session.host import Host, Sources, Trigger
from clew.session.session import Session
from clew.session.writer import SummaryWriter

if TYPE_CHECKING:
    from clew.engine.rewrites.partial import Part

_REFERENCES = "and are now references that Recall can open; all else was kept"


class Ladder:
    def __init__(self, session: Session, sources: Sources, host: Host) -> None:
        self.session = session
        self.sources = sources
        self._host = host
        self._journal = session.journal
        self._writer = SummaryWriter(session, host)
        self._thrash = ThrashWatch()
        self._opened_at = self._journal.next_id
        self._objection: str | None = None
        """Why the host stopped an automatic compaction of this view."""
        self._was_too_large = False
        """The provider has just refused this view for its size."""
        self._asked_focus: str | None = None
        """Set while a compaction is to come before the next request."""
        # Exit cancelled any summary that was begun for this view. It is begun again only at the trigger.
        self._looks_ahead = not policy.nears_trigger(self._state, session.budgets)

    @property
    def _state(self) -> State:
        return self._journal.state

    @property
    def _server_drops(self) -> bool:
        return self._state.server_drops(self.session.capacity)

    async def close(self) -> None:
        await self._writer.close()

    # Each turn and each step.

    def prepare(self, preamble: Preamble, *, model_changed: bool) -> None:
        """Before a turn. The view stays as it was, across a resume too, unless it cannot be sent so."""
        state = self._state
        if not state.view:
            self.record("start", state.showing(preamble, []))
        elif model_changed:
            view = without_reasoning(fit_for_rewrite(state.view, server_drops=False))
            # The next tokenizer may be dearer than the one that the count was calibrated on.
            meter = replace(state.meter, scale=max(state.meter.scale, Meter().scale))
            self.rewrite("refresh", "the model changed", replace(state, view=view, meter=meter))
        elif self._journal.has_gaps:
            self.rewrite("refresh", "the log has gaps")
        elif (preamble.system, preamble.tools) != (state.preamble.system, state.preamble.tools):
            self.rewrite("refresh", "the prompt or the tools changed")

    def doubt_count(self) -> None:
        """Before a turn. If it is the calibration that leaves no room, let a new request correct it."""
        state, session = self._state, self.session
        if session.budgets.workable:
            return
        afresh = replace(state, meter=replace(state.meter, scale=Meter().scale))
        if afresh.budgets(session.capacity, session.controls).workable:
            self.rewrite("refresh", "the provider's last count left no room, and is taken again", afresh)

    def require_room(self) -> None:
        """Raises ContextLimitError if the preamble alone leaves no room to work."""
        if self.session.budgets.workable:
            return
        # The user may have shortened an instruction file since it was logged.
        if self.sources.preamble(self._state) != self._state.preamble:
            self.rewrite("refresh", "the instructions changed")
        if not (budgets := self.session.budgets).workable:
            raise ContextLimitError.fixed_content(self._state, budgets.window)

    async def next_request(self) -> Request:
        """A request that fits, after whatever rewrites that takes. Raises ContextLimitError if none can."""
        was_refused, self._was_too_large = self._was_too_large, False
        self.require_room()
        await self._compact_if_asked()
        self._shed_images()
        if self.session.controls.automatic:
            await self._make_room()
            self._cut_request_if_too_long()
            if not (was_refused or self._objection):
                self._recount_if_usage_misleads()
        state, budgets = self._state, self.session.budgets
        if state.meter.size > budgets.ceiling:
            raise self._why_full()
        return Request(
            state.preamble,
            list(state.view),
            budgets.reply(state.meter.size),
            drop_stale_reasoning=self._server_drops,
            media=self._journal.files.media,
        )

    def look_ahead(self) -> None:
        """Begin a summary if one will soon be needed. Called just after a reply, while the cache is warm."""
        session, state = self.session, self._state
        if not (self._looks_ahead and session.controls.automatic) or session.capacity.one_slot:
            return
        budgets = session.budgets
        if state.draft or self._writer.is_running or not policy.nears_trigger(state, budgets):
            return
        if not policy.worth_compacting(state, without=state.view[-1:]):
            return
        if policy.can_clear(state) and policy.cleared_without_names(state, state.preamble, budgets):
            self._looks_ahead = False  # clearing needs no summary, and the trigger checks it again
        else:
            self._writer.start(len(state.view) - 1)

    async def _make_room(self) -> None:
        state, budgets = self._state, self.session.budgets
        is_due = policy.clearing_is_due(state, budgets)
        if is_due and (cleared := policy.cleared(state, self.sources.preamble(state), budgets)):
            self._stop_if_thrashing()
            self.record("clear", cleared, policy.what_was_cleared(state, cleared))
        elif state.meter.size >= budgets.trigger and policy.worth_compacting(state):
            self._writer.forgive_early_failure()
            if not self._writer.is_finished() and self._may_go_on():
                self._writer.start(len(state.view))
            elif await self._host_consents():
                self._stop_if_thrashing()
                await self._writer.finish()
                await self._compact("auto")

    def _may_go_on(self) -> bool:
        """Whether the next step can be taken while the summary is being written."""
        state, budgets = self._state, self.session.budgets
        if self.session.capacity.one_slot or state.meter.at_most >= budgets.limit:
            return False
        return self._writer.is_running or not policy.is_overdue(state, budgets)

    async def _host_consents(self) -> bool:
        """It is asked at each step above the trigger, and the user is told of each objection once."""
        earlier, self._objection = self._objection, await self._host.objection("auto", "")
        if self._objection and self._objection != earlier:
            self._journal.listener(Note(self._objection))
        return not self._objection

    def _stop_if_thrashing(self) -> None:
        if cause := self._thrash.cause(self._state.view, self._journal.next_id):
            raise ThrashError(cause)

    def _shed_images(self) -> None:
        state, capacity = self._state, self.session.capacity
        if over_budget(state.view, capacity):
            fewer = replace(state, view=shed(state.view, capacity))
            self.rewrite("clear", f"older images left the view, {_REFERENCES}", fewer)

    def _cut_request_if_too_long(self) -> None:
        state, budgets = self._state, self.session.budgets
        if state.meter.size > budgets.ceiling and (cut := policy.with_request_cut(state, budgets)):
            self.rewrite("refresh", "your message was shortened to fit, and Recall has all of it", cut)

    def _recount_if_usage_misleads(self) -> None:
        """Usage may be a total of several requests. Only a new request corrects it, so one must go out."""
        meter = self._state.meter
        if meter.tokens(meter.weight) <= self.session.budgets.ceiling < meter.size:
            self.rewrite("refresh", "the provider's count was far more than the view holds")

    def _why_full(self) -> ContextLimitError:
        controls, budgets = self.session.controls, self.session.budgets
        if self._objection:
            return ContextLimitError(f"Context limit reached. {self._objection}")
        if not controls.automatic:
            return ContextLimitError.compaction_off(self._state, budgets.window, manual=controls.manual)
        if not budgets.workable:  # a rewrite has reloaded the preamble
            return ContextLimitError.fixed_content(self._state, budgets.window)
        return ContextLimitError.nothing_to_remove(self._state, budgets.window)

    # Compactions.

    async def compact(
        self,
        focus: str,
        trigger: Trigger = "manual",
        part: "Part | None" = None,
        *,
        needs_summary: bool = False,
    ) -> bool:
        """Compact now, on request. False if there was nothing to gain, and the view is as it was.

        With `needs_summary`, the view also stays as it is if the summariser fails.
        """
        if not await self.summarise(focus, trigger, part):
            return False
        return await (self.take_summary(trigger) if needs_summary else self._compact(trigger, part))

    def compact_soon(self, focus: str) -> None:
        """Compact before the next request, once the calls in progress have their results."""
        self._asked_focus = focus

    async def summarise(self, focus: str, trigger: Trigger, part: "Part | None" = None) -> bool:
        """The first half of a compaction, which changes no view. False if there is nothing to gain."""
        if not policy.worth_compacting(self._state, without=part.staying(self._state.view) if part else ()):
            return False
        if objection := await self._host.objection(trigger, focus):
            raise CompactionBlockedError(objection)
        self._writer.cancel()
        try:
            await self._writer.finish(focus, part.end if part else None)
        finally:
            self._writer.cancel()
        return True

    async def take_summary(self, trigger: Trigger, *, idle: bool = False) -> bool:
        """The second half, for an optional compaction. False, with no change, if there is no summary."""
        draft = self._state.draft
        if not draft or uncovered(self._state, draft.covers or 0) > self.session.budgets.uncovered:
            return False
        return await self._compact(trigger, needs_summary=True, idle=idle)

    def take_edit(self) -> bool:
        """Bring in what the user has changed in handoff.md. False if they have changed nothing."""
        if not (edited := apply_edit(self.session, self.sources.surroundings)):
            return False
        if edited.summary != self._state.summary:
            self.rewrite("edit", "your changes to the summary are in view", edited)
        write_handoff_page(self._journal, self.sources.surroundings(self._state))
        return True

    async def _compact_if_asked(self) -> None:
        focus, self._asked_focus = self._asked_focus, None
        if focus is not None:
            with suppress(CompactionBlockedError):
                await self.compact(focus, "auto")

    async def _compact(
        self, trigger: Trigger, part: "Part | None" = None, *, needs_summary: bool = False, idle: bool = False
    ) -> bool:
        """With the summary if that shrinks the view, and else without it. False if neither does."""
        state = apply_edit(self.session, self.sources.surroundings) or self._state
        around = replace(self.sources.surroundings(state), log_path=self._journal.lasting_path)
        # The budgets are those of the preamble as reloaded, which may have grown.
        budgets = state.showing(around.preamble, []).budgets(self.session.capacity, self.session.controls)
        build = part.compact if part else compact
        may_grow = part is not None and part.brings_back(state.view)
        candidates = [state, replace(state, draft=None)] if state.draft and not needs_summary else [state]
        for candidate in candidates:
            after, detail = build(
                candidate, around, budgets, rewrite_id=self._journal.next_id, server_drops=self._server_drops
            )
            if may_grow or policy.history_size(after) < policy.history_size(state):
                self.record("compact", after, detail, idle=idle)
                write_handoff_page(self._journal, around)
                await self._host.compacted(trigger)
                return True
        return False

    # After the provider has refused a request. Each sees to it that the next request differs.

    def overflowed(self, request: Request, *, window: int | None, tokens: int | None) -> None:
        """It was too large. `window` and `tokens` are the figures that the refusal states, if any."""
        self._writer.cancel()
        self._was_too_large = True
        first = not any(isinstance(each, Reply) and each.id >= self._opened_at for each in self._state.view)
        size, known = self._state.meter.size, self.session.budgets.window
        self._journal.record(
            policy.after_overflow(size, request.max_tokens, known, window=window, tokens=tokens, first=first)
        )

    def drop_reasoning(self) -> bool:
        """Its reasoning was refused, or its ask that the server drop some. False if it held neither."""
        view = without_reasoning(with_loop_quoted(self._state.view))
        if view == self._state.view and not self._server_drops:
            return False
        plain = replace(self._state, view=view, reasoning_refused=True)
        self.rewrite("refresh", "the provider refused earlier reasoning", plain)
        return True

    def refused_media(self, refusal: Refusal) -> bool:
        """Some images give way to references, and the limit is remembered. False if there are none."""
        view, capacity = self._state.view, self.session.capacity
        if not media_in(view):
            return False
        limit = limit_shown_by(refusal, view, capacity)
        fewer = replace(self._state, view=repaired(refusal, view, capacity), media_limit=limit)
        self.rewrite("clear", f"the provider refused some images, {_REFERENCES}", fewer)
        return True

    # Every rewrite goes through these.

    def rewrite(self, kind: RewriteKind, detail: str, state: State | None = None) -> None:
        """A rewrite to that state, by default the present one, once it has been made fit to send."""
        self.record(kind, self.rewritten(state or self._state), detail)

    def rewritten(self, state: State) -> State:
        """That state counted afresh, with the preamble reloaded and no reasoning that would be refused."""
        view = fit_for_rewrite(state.view, server_drops=self._server_drops)
        return state.showing(self.sources.preamble(state), view)

    def record(self, kind: RewriteKind, state: State, detail: str = "", *, idle: bool = False) -> None:
        """A rewrite to exactly this state."""
        self._writer.cancel()
        self._looks_ahead, self._objection = True, None
        self._journal.record(Rewrite(kind, self._state.meter.size, state, detail, idle))
