"""The recent steps that a compaction keeps verbatim. A cut never parts a call from its result."""

from collections.abc import Callable, Iterator, Sequence

from clew.engine.events import Message, Reply, ToolResult, UserMessage
from clew.engine.quoting import is_reply
from clew.engine.rewrites.clearing import is_job_result, job_stub, stub

Size = Callable[[Sequence[Message]], int]


def cuts(view: Sequence[Message]) -> Iterator[int]:
    """Each position at which a step or a user's message begins, latest first."""
    return (
        at for at in reversed(range(len(view))) if is_reply(view[at]) or isinstance(view[at], UserMessage)
    )


def choose_tail(
    view: Sequence[Message], owed_from: int, *, needed: int, wanted: int, size: Size
) -> list[Message]:
    """The latest whole steps that fit in `wanted` tokens.

    Those from the id `owed_from` on are held by nothing else, so they may take up to `needed`.
    """
    start, used = len(view), 0
    for cut in cuts(view):
        step = view[cut:start]
        owed = step[-1].id >= owed_from
        if used + (tokens := size(step)) > (needed if owed else wanted):
            return (_thinned(step, needed - used, size) if owed else []) + list(view[start:])
        start, used = cut, used + tokens
    return list(view[start:])


def _thinned(step: Sequence[Message], limit: int, size: Size) -> list[Message]:
    """The step with its largest results as stubs, or nothing if even that is too large."""
    reply, thinned = step[0], list(step)
    calls = {call.id: call for call in reply.calls} if isinstance(reply, Reply) else {}
    for at in sorted(range(len(step)), key=lambda at: -len(step[at].text)):
        if isinstance(result := step[at], ToolResult):
            thinned[at] = stub(result, calls[result.call_id])
        elif is_job_result(result):
            thinned[at] = job_stub(result)
        if size(thinned) <= limit:
            return thinned
    return []
