"""The state after a rewind: the conversation is that of the past, and all else is of the present.

So what has been spent, what is running, the mode, and the user's pins and prohibitions are never undone.
"""

from msgspec.structs import replace

from clew.engine.rewrites.dropping import dropped
from clew.engine.state import State


def rewound(now: State, then: State, *, first: int, last: int) -> State:
    """`then` is the state before the event `first`. From there to `last` is taken back."""
    then = then.copy()
    return replace(
        now.copy(),
        preamble=then.preamble,
        view=then.view,
        meter=replace(then.meter, scale=now.meter.scale),
        call_ids=then.call_ids,
        unanswered=then.unanswered,
        told=then.told,
        words=replace(then.words.settled("unfinished"), pins=now.words.pins),
        answer=then.answer,
        answer_is_open=False,
        has_replied=then.has_replied,
        called_at=then.called_at,
        plan=then.plan,
        ledger=replace(then.ledger, jobs=dict(now.ledger.jobs)),
        summary=then.summary,
        draft=then.draft,
        compacted_at=then.compacted_at,
        reprieve=then.reprieve,
        rewound=(*then.rewound, (first, last)),
    )


def as_edited_since(earlier: State, now: State) -> State:
    """An earlier state, less what the user has since dropped or struck from a summary. No undo restores that.

    The caller must count the view afresh.
    """
    summary = replace(earlier.summary, struck=now.summary.struck).without()
    return dropped(earlier.with_summary(summary), now.dropped)
