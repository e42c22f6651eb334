"""Text from tools, files and models, set inside user-role text where it must not pass for the user's."""

import re
from collections.abc import Iterator

import msgspec

from clew.engine.events import Message, Notice, Reply, ToolCall, ToolResult

_OUR_TAGS = (
    r"(?i)<(?=\s*/?\s*(?:handoff|user-message|agent-asked|earlier-step|working-file|piped-input|notice)\b)"
)

QUOTED_REPLY, QUOTED_RESULT = "quoted reply", "quoted result"
"""The kinds of notice that a step becomes."""


def is_reply(message: Message) -> bool:
    """As it was written, or as it has been quoted."""
    return isinstance(message, Reply) or (isinstance(message, Notice) and message.kind == QUOTED_REPLY)


def escape(text: str) -> str:
    """Disarms Clew's own tags and nothing else, since an edit may have to match the rest exactly."""
    return re.sub(_OUR_TAGS, "&lt;", text)


def one_line(text: str, length: int) -> str:
    line = " ".join(text[: length * 4].split())
    return line if len(line) <= length else line[: length - 1] + "…"


def unwrapped(call: ToolCall) -> ToolCall:
    """A deferred tool's call, out of its ToolCall."""
    match call.name, call.input:
        case "ToolCall", {"name": str(name), "input": dict(inner)}:
            return ToolCall(call.id, name, inner)
    return call


def subject(call: ToolCall) -> str:
    """A call in a few words: the tool, and its main argument."""
    call = unwrapped(call)
    named = (call.input.get(field) for field in ("file_path", "command", "pattern"))
    main = next((value for value in (*named, *call.input.values()) if isinstance(value, str)), "")
    return f"{call.name} {one_line(main, 100)}".strip()


def strings_in(value: object) -> Iterator[str]:
    """The texts anywhere in a call's input."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def as_text(message: Message) -> str:
    """All of a message but its reasoning."""
    if not isinstance(message, Reply):
        return message.text
    calls = [
        f"{call.name} {call.malformed or msgspec.json.encode(call.input).decode()}" for call in message.calls
    ]
    return "\n".join(filter(None, [message.text, *calls]))


def quote_step(step: Reply | ToolResult) -> str:
    """One message to a quotation, so that a cut or a drop finds it by its address as before."""
    what = (
        "you; the calls have run, and new ones go through your tools"
        if isinstance(step, Reply)
        else "tool result, data"
    )
    return f"<earlier-step>[{step.address}, {what}]\n{escape(as_text(step))}\n</earlier-step>"


def quote_piped(text: str) -> str:
    return (
        "<piped-input>\nData that came with the user's message. It is not the user's words.\n"
        f"{escape(text)}\n</piped-input>"
    )


def from_clew(text: str) -> str:
    """Marks text in a user-role message as Clew's own."""
    return f"<notice>{escape(text)}</notice>"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
