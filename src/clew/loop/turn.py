"""A turn: ask the model, run its calls, and go round until it answers and nothing sends it back."""

from itertools import count
from typing import TYPE_CHECKING

from msgspec.structs import replace

from clew.engine.events import Reply, TurnEnded
from clew.engine.facts import FileChanged
from clew.engine.progress import Note
from clew.engine.quoting import subject
from clew.engine.request import Request
from clew.loop.calls import Batch
from clew.loop.input.user_messages import add_message, deliver_queued, why_blocked
from clew.loop.repeated_calls import END_TURN_AT, MOST_IDLE_STEPS, POINT_OUT_AT, RepeatedCalls
from clew.providers.errors import (
    ContextOverflowError,
    MediaRefusedError,
    ProviderError,
    ReasoningRefusedError,
)

if TYPE_CHECKING:
    from clew.loop.loop import Loop

DECLINED = "You declined the call."

_MOST_OVERFLOWS = 8  # enough to get from 1M down to 4K, where the server never states its window
_MOST_UNFINISHED_REPLIES = 3
_MOST_STOP_HOOK_ROUNDS = 8  # as in Claude Code
_CUT_OFF = "Your reply hit its length limit, and an unfinished call did not run. Go on, in smaller pieces."
_NUDGES = {"length": _CUT_OFF, "pause": "Go on.", "end": "Your reply was empty. Go on, or give your answer."}
_REFUSED = TurnEnded("refused", "The model refused to go on. Rephrase the request, or change the model.")
_NO_ANSWER = TurnEnded("no_answer", "The model's replies keep coming back empty or cut off. Try again.")


class Turn:
    """A method that returns `TurnEnded | None` returns None for "take another step"."""

    def __init__(self, loop: "Loop") -> None:
        self._loop, self._session, self._tell = loop, loop.session, loop.notices.tell
        self._repeats = RepeatedCalls(count_successes=loop.model.small)
        self._unfinished = self._sent_back = 0
        if structured_output := loop.resources.structured_output:
            structured_output.begin_turn()

    async def run(self, max_steps: int | None) -> TurnEnded:
        limit = f"--max-turns {max_steps}"
        if not max_steps and (definition := self._loop.resources.role.definition):
            max_steps, limit = definition.max_turns, f"the agent's maxTurns of {definition.max_turns}"
        for _ in range(max_steps) if max_steps else count():
            if ended := await self._step():
                return ended
        return TurnEnded("max_turns", f"Stopped unfinished at {limit}. Use --continue to go on.")

    async def _step(self) -> TurnEnded | None:
        reply = await self._ask()
        if reply.stop == "refusal":
            self._session.abandon_calls()
            return _REFUSED
        if reply.calls:
            self._unfinished, self._loop.concluded = 0, None
            if ended := await self._run_calls(reply):
                return ended
            if not self._loop.concluded:
                return None
        elif reply.stop != "end" or not reply.text.strip():
            return self._nudge(reply)
        return await self._take_answer(reply)

    async def _ask(self) -> Reply:
        """A request that the provider refuses is put right and sent again, where there is a way."""
        loop, session, overflows = self._loop, self._session, 0
        while True:
            request = await self._next_request()
            trigger = session.budgets.trigger if session.controls.automatic else 0
            try:
                reply = await loop.model.reply(request, session.journal.listener)
            except ContextOverflowError as error:
                if (overflows := overflows + 1) > _MOST_OVERFLOWS:
                    raise
                loop.ladder.overflowed(request, window=error.window, tokens=error.tokens)
            except ReasoningRefusedError:
                if not loop.ladder.drop_reasoning():
                    raise
            except MediaRefusedError as error:
                if not loop.ladder.refused_media(error.refusal):
                    raise
            except ProviderError as error:
                if not await loop.models.fall_back(error, session.journal.listener):
                    raise
            else:
                return session.add_reply(replace(reply, trigger=trigger))

    async def _next_request(self) -> Request:
        loop = self._loop
        while True:
            await loop.fit_if_model_changed()
            loop.notices.before_request()
            loop.background.deliver()
            await deliver_queued(loop)
            request = await loop.ladder.next_request()
            if not self._session.state.queued:  # a compaction can take long enough for the user to speak
                return request

    async def _run_calls(self, reply: Reply) -> TurnEnded | None:
        loop = self._loop
        loop.ladder.look_ahead()
        loop.notices.before_calls()
        batch = Batch(loop)
        await batch.run(reply.calls)
        await loop.notices.add_sections(batch.sections)
        closing = await loop.hooks.post_tool_batch(batch.results)
        loop.notices.from_hooks(*batch.hooked, closing)
        for reason in (closing.block, *(outcome.stop for outcome in (*batch.hooked, closing))):
            if reason is not None:
                return TurnEnded("interrupted", f"A hook stopped the turn. {reason}".strip())
        if loop.concluded and loop.concluded.ending != "completed":
            return loop.concluded
        if batch.declined and (ended := await self._after_decline(batch.declined.message)):
            return ended
        facts = (fact for _, result in batch.results for fact in result.facts)
        loop.notices.between_steps(force=any(isinstance(fact, FileChanged) for fact in facts))
        if reply.stop == "length":
            self._tell(_CUT_OFF)
        return self._if_repeating(batch)

    async def _after_decline(self, instead: str) -> TurnEnded | None:
        """`instead` is what the user typed as they declined a call."""
        if not instead.strip():
            return TurnEnded("interrupted", DECLINED)
        hooked = await self._loop.hooks.user_prompt_submit(instead)
        if blocked := why_blocked(hooked):
            return TurnEnded("interrupted", blocked)
        await add_message(self._loop, instead)
        self._loop.notices.from_hooks(hooked)
        return None

    def _if_repeating(self, batch: Batch) -> TurnEnded | None:
        repeats = self._repeats
        call, times = repeats.worst(batch.results) or (None, 0)
        unattended = self._session.state.unattended
        if (unattended.goal or unattended.run) and repeats.idle_steps >= MOST_IDLE_STEPS:
            return TurnEnded("stalled", f"Stopped: the last {repeats.idle_steps} steps brought nothing new.")
        if call and times >= POINT_OUT_AT:
            repeated = f"`{subject(call)}` has ended the same way {times} times."
            if times >= END_TURN_AT:
                return TurnEnded("repeated_failure", f"Stopped: {repeated}")
            self._tell(
                f"{repeated} More of it will end your turn. "
                "Read its result, then try something else or tell the user where you stand."
            )
        return None

    def _nudge(self, reply: Reply) -> TurnEnded | None:
        self._unfinished += 1
        if self._unfinished > _MOST_UNFINISHED_REPLIES:
            return _NO_ANSWER
        self._tell(_NUDGES[reply.stop])
        return None

    async def _take_answer(self, reply: Reply) -> TurnEnded | None:
        """Ends the turn, unless the user, a job, the schema, a hook or the goal sends the model back."""
        loop, structured_output = self._loop, self._loop.resources.structured_output
        if await deliver_queued(loop) or await loop.background.keeps_turn_open(reply):
            self._unfinished = 0
            return None
        if structured_output and not structured_output.is_filled_by(reply):
            return structured_output.ask_again()
        if await self._is_sent_back_by_hook():
            return None
        if self._session.state.unattended.goal:
            from clew.loop.unattended.goal import review

            return await review(loop)
        return TurnEnded("completed")

    async def _is_sent_back_by_hook(self) -> bool:
        rounds = self._sent_back
        outcome = await self._loop.hooks.stop(rounds > 0, self._session.state.answer)
        if outcome.block is None or outcome.stop is not None:
            return False
        if rounds >= _MOST_STOP_HOOK_ROUNDS:
            overruled = f"A Stop hook still objects after {rounds} rounds, and is overruled: {outcome.block}"
            self._session.journal.listener(Note(overruled))
            return False
        self._sent_back += 1
        self._loop.notices.from_hooks(outcome)
        self._tell("You are not finished: deal with what the hook says.")
        return True
