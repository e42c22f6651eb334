"""Old tool outputs become stubs: what each was, its outcome and its address. No model is involved."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeGuard

from msgspec.structs import replace

from clew.engine import markers
from clew.engine.events import Message, Notice, Reply, ToolCall, ToolResult, calls_in
from clew.engine.handoff.names import listed
from clew.engine.media import referenced
from clew.engine.quoting import one_line, subject
from clew.engine.size.counting import Meter

_WORTH_CLEARING = 400  # characters: below this a stub saves next to nothing


def stub(result: ToolResult, call: ToolCall, names: Sequence[str] = ()) -> ToolResult:
    if len(result.text) < _WORTH_CLEARING:
        return referenced(result)
    outcome = one_line(result.outcome, 100) or ("failed" if result.is_error else "succeeded")
    images = ", with images" if result.media else ""
    what = f"output of {subject(call)}{images}: {outcome}"
    if names:
        what += f". {listed(names)}"
    return replace(result, text=markers.cleared(what, result.address), facts=(), media=())


def is_job_result(message: Message) -> TypeGuard[Notice]:
    return isinstance(message, Notice) and message.kind == "job"


def job_stub(result: Notice) -> Notice:
    """Its first line, which names the job and its outcome, stays."""
    opening, _, output = result.text.partition("\n")
    if len(output) < _WORTH_CLEARING:
        return result
    return replace(result, text=f"{opening}\n{markers.cleared('its output', result.address)}</notice>")


def clear_outputs(
    view: Sequence[Message],
    keep: int,
    meter: Meter,
    wanted: Iterable[str],
    names_in: Callable[[str], set[str]],
) -> list[Message]:
    """Keeps the newest `keep` tokens of output, and always that which the model has yet to see.

    Each of the `wanted` names stays in the stub of the latest output that held it.
    """
    unplaced, calls = set(wanted), calls_in(view)
    cleared: list[Message] = []
    seen = False
    for message in reversed(view):
        seen = seen or isinstance(message, Reply)
        if isinstance(message, ToolResult):
            if keep >= 0:
                keep -= meter.count_messages([message]) if message.media else meter.count(message.text)
            if keep < 0 and seen:
                held = names_in(message.text) & unplaced if unplaced else set()
                unplaced -= held
                message = stub(message, calls[message.call_id], sorted(held))
        elif is_job_result(message):
            if keep >= 0:
                keep -= meter.count(message.text)
            if keep < 0 and seen:
                message = job_stub(message)
        elif isinstance(message, Notice) and seen:
            message = referenced(message)
        cleared.append(message)
    return cleared[::-1]
