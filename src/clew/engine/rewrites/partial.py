"""A compaction of one side of a prompt that the user chose. The other side stays word for word.

up to it:  instructions in use | handoff | the prompt and all after it
from it:   all before the prompt | instructions in use | handoff
"""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from clew.engine.events import Message, Notice, UserMessage, address
from clew.engine.handoff.ledger_text import render_ledger
from clew.engine.handoff.message import checked, render_handoff
from clew.engine.handoff.summary import summarise
from clew.engine.handoff.surroundings import Surroundings
from clew.engine.handoff.words import Words
from clew.engine.quoting import is_reply
from clew.engine.reasoning import fit_for_rewrite, with_loop_quoted
from clew.engine.size.budgets import Budgets
from clew.engine.state import IN_USE_KINDS, State


class Part(Struct, frozen=True):
    """The side of a prompt that is to be summarised."""

    prompt: int
    """The id of the user's message."""
    end: int
    """How much of the view the summary stands for."""
    before: Sequence[Message] | None = None
    """For a summary from the prompt on, the view as it was before it.

    That summary is of the whole view, and dwells on the later part. So it is still a sound one to fall back
    on, if the next compaction can get none.
    """

    def staying(self, view: Sequence[Message]) -> Sequence[Message]:
        """The messages on the other side."""
        if self.before is None:
            return view[self.end :]
        return view[: position_of(self.prompt, view) or 0]

    def brings_back(self, view: Sequence[Message]) -> bool:
        """Whether the prompt has left the view, so that what came before it returns and the view may grow."""
        return self.before is not None and position_of(self.prompt, view) is None

    def compact(
        self, state: State, around: Surroundings, budgets: Budgets, *, rewrite_id: int, server_drops: bool
    ) -> tuple[State, str]:
        count, before, after = state.meter.count, self.before or [], state.view[self.end :]
        kept = {(message.id, message.text) for message in before}
        leaving = [message for message in state.view[: self.end] if (message.id, message.text) not in kept]
        in_use = {
            (one.kind, one.name): one
            for one in leaving
            if isinstance(one, Notice) and one.kind in IN_USE_KINDS
        }
        covered = state.draft.covers if state.draft else 0
        uncovered = [one for one in state.view[covered : self.end] if (one.id, one.text) not in kept]
        summary = summarise(state.summary, state.draft, uncovered, budgets.summary, count)
        summary = checked(summary, state, around)
        words = self._side_of(state.words).within(budgets.words, budgets.request, count)
        ledger_text = render_ledger(state.ledger, around, state.start, budgets.ledger, count)
        parts = [words.render(), ledger_text, summary.render()]
        handoff = render_handoff(parts, last_event=rewrite_id - 1, log_path=around.log_path)
        view = [
            *with_loop_quoted(before),
            *in_use.values(),
            Notice("handoff", handoff, id=rewrite_id),
            *after,
        ]
        ledger = state.ledger.carried(leaving, state.start)
        carried = replace(state, ledger=ledger, summary=summary, compacted_at=rewrite_id, reprieve=0)
        side = "before" if self.before is None else "from"
        detail = f"{sum(map(is_reply, leaving))} steps {side} {address(self.prompt)} left the view"
        return carried.showing(around.preamble, fit_for_rewrite(view, server_drops=server_drops)), detail

    def _side_of(self, words: Words) -> Words:
        """The messages that leave the view."""
        if self.before is None:
            return replace(words, said=tuple(one for one in words.said if one.id < self.prompt))
        said = tuple(one for one in words.said if one.id >= self.prompt)
        return replace(words, said=said) if max(words.latest_gone, default=0) >= self.prompt else Words(said)


def position_of(prompt: int, view: Sequence[Message]) -> int | None:
    return next(
        (at for at, one in enumerate(view) if isinstance(one, UserMessage) and one.id == prompt), None
    )
