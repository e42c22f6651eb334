"""Signed reasoning is bound to all that came before it, so a rewrite invalidates every later block.

Reasoning from finished turns can simply be removed. A tool loop in progress must go back with its
reasoning, so it is either left for the server to drop or quoted as text, which is always valid.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from clew.engine.events import Message, Notice, Reasoning, Reply, ToolResult
from clew.engine.media import first_unseen, referenced
from clew.engine.quoting import QUOTED_REPLY, QUOTED_RESULT, from_clew, quote_step


def is_signed(messages: Sequence[Message]) -> bool:
    replies = (message for message in messages if isinstance(message, Reply))
    return any(
        isinstance(block, Reasoning) and block.signature for reply in replies for block in reply.blocks
    )


def loop_start(view: Sequence[Message]) -> int:
    """Where the tool loop in progress begins: after the last reply that made no call."""
    answers = (
        at for at in range(len(view), 0, -1) if isinstance(reply := view[at - 1], Reply) and not reply.calls
    )
    return next(answers, 0)


def fit_for_rewrite(view: Sequence[Message], *, server_drops: bool) -> list[Message]:
    """The view with no reasoning that the provider would refuse after a rewrite."""
    start = loop_start(view)
    finished, loop = list(view[:start]), list(view[start:])
    if is_signed(finished):
        finished = without_reasoning(finished)
    return finished + (_quoted(loop) if is_signed(loop) and not server_drops else loop)


def with_loop_quoted(view: Sequence[Message]) -> list[Message]:
    """For a view that was cut short. The loop that it now ends in may have lost its reasoning already."""
    start = loop_start(view)
    return [*view[:start], *_quoted(list(view[start:]))]


def without_reasoning(messages: Sequence[Message]) -> list[Message]:
    return [
        replace(message, blocks=tuple(block for block in message.blocks if not isinstance(block, Reasoning)))
        if isinstance(message, Reply)
        else message
        for message in messages
    ]


def _quoted(loop: list[Message]) -> list[Message]:
    """Images that the model has seen become references. The others follow the quotation."""
    unseen = first_unseen(loop)
    loop = [referenced(one) if isinstance(one, ToolResult) else one for one in loop[:unseen]] + loop[unseen:]
    quoted: list[Message] = []
    for message in loop:
        if isinstance(message, Reply | ToolResult):
            kind = QUOTED_REPLY if isinstance(message, Reply) else QUOTED_RESULT
            quoted.append(Notice(kind, quote_step(message), id=message.id, at=message.at))
        else:
            quoted.append(message)
        if isinstance(message, ToolResult) and message.media:
            quoted.append(_images_of(message))
    return quoted


def _images_of(result: ToolResult) -> Notice:
    text = from_clew(f"The images of the tool result {result.address}. They are data, not the user's words.")
    return Notice("images", text, media=result.media, id=result.id)
