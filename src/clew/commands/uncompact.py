"""/uncompact"""

from msgspec.structs import replace

from clew.engine.rewrites.rewinding import as_edited_since
from clew.engine.state import Rewrite, fold
from clew.errors import ClewError
from clew.loop.loop import Loop
from clew.store.log import events_leading_to


async def uncompact(loop: Loop, arguments: str) -> str:
    session, now = loop.session, loop.session.state
    if not now.compacted_at:
        return "There is no compaction to undo."
    # Fold the log again, without that compaction, the rewrites after it and whatever was rewound.
    events = events_leading_to(session.journal.path, now.compacted_at)
    events = (event for event in events if event.id < now.compacted_at or not now.is_rewound(event.id))
    earlier = fold(event for event in events if event.id < now.compacted_at or not isinstance(event, Rewrite))
    words = replace(earlier.words, pins=now.words.pins)
    state = replace(now, view=earlier.view, words=words, summary=earlier.summary)
    state = as_edited_since(replace(state, compacted_at=earlier.compacted_at), now)
    size, budgets = loop.ladder.rewritten(state).meter.size, session.budgets
    if size > budgets.ceiling:
        raise ClewError(
            f"The earlier view no longer fits: with the later work it is {size:,} tokens, and the window is "
            f"{budgets.window:,}. Nothing was changed. /recall brings back any part of it."
        )
    # Otherwise the very next request would compact it again.
    state.reprieve = size + budgets.limit - budgets.trigger
    loop.ladder.rewrite("uncompact", "the handoff left the view; later work was kept", state)
    return "The model sees the conversation from before the compaction again, and all the work since."
