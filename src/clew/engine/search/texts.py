"""The text at each address. Search and Recall read the same one, so an offset means the same to both."""

from collections.abc import Iterator

from clew.engine.events import Notice, Pinned, Reply, SummaryWritten, ToolCall, ToolResult, UserMessage
from clew.engine.state import LogEvent, Rewrite

RECALL = "Recall"
POINTER = "pointer"
"""The kind of the notice that tells the model where something has gone."""


def text_of(event: LogEvent) -> str:
    match event:
        case UserMessage() | ToolResult() | Notice() | Pinned():
            return event.text
        case Reply():
            recalls = [_call_text(call) for call in event.calls if call.name == RECALL]
            return "\n".join(filter(None, [searched_text(event), *recalls]))
        case SummaryWritten():
            return event.reply.text
        case Rewrite():
            made = [message.text for message in event.state.view if message.id == event.id]
            return "\n\n".join([*made, event.state.preamble.context])
    return ""


def searched_text(event: LogEvent) -> str:
    """The leading part of `text_of` that is no echo of an earlier search."""
    match event:
        case Reply():
            calls = [_call_text(call) for call in event.calls if call.name != RECALL]
            return "\n".join(filter(None, [event.text, *calls]))
        case Notice() if event.kind == POINTER:
            return ""
    return text_of(event)


def _call_text(call: ToolCall) -> str:
    """Not as JSON, so that what a call wrote can be found and copied as it stood in the file."""
    return "\n".join([f"{call.name} {call.malformed or ''}".strip(), *_fields("", call.input)])


def _fields(name: str, value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _fields(key, item)
    elif isinstance(value, list):
        for item in value:
            yield from _fields(name, item)
    else:
        yield f"{name}: {value}"
