"""Tells the model when a message names something that exists only outside the view.

A model seldom asks for what it cannot see is missing. This runs before each message, so it reads a fixed
amount: in a huge session, the end of the log and the smaller outputs. Recall itself reads everything.
"""

from pathlib import Path

from clew.engine.events import Notice, Reply
from clew.engine.state import State


def pointer(log: Path, state: State, message: str) -> str | None:
    """One line, to be escaped into a notice of the kind `POINTER`, before the message is recorded."""
    if not _has_lost_text(state):
        return None

    from clew.session.mentions import point_out

    return point_out(log, state, message)


def _has_lost_text(state: State) -> bool:
    return bool(state.dropped) or any(
        message.stored
        or "[cleared: " in message.text
        or (isinstance(message, Notice) and message.kind == "handoff")
        for message in state.view
        if not isinstance(message, Reply)
    )
