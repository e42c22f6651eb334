"""Removes what the user chooses from the view. A call keeps its place, so that its result stays valid."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from clew.engine import markers
from clew.engine.events import (
    Block,
    Message,
    Notice,
    Reasoning,
    Reply,
    Text,
    ToolCall,
    ToolResult,
    UserMessage,
    address,
    calls_in,
)
from clew.engine.facts import FileSeen
from clew.engine.handoff.names import Names
from clew.engine.quoting import as_text, one_line, subject
from clew.engine.state import PREAMBLE_KINDS, State

_LONGEST_ARGUMENT = 200  # characters: a path or a command stays, and a file's contents go


def droppable(state: State) -> list[tuple[int, int, str]]:
    """The tokens, id and description of each item, largest first."""
    calls = calls_in(state.view)
    items: dict[int, list[Message]] = {}
    for message in state.view:
        if _may_go(message) and message.id not in state.dropped:
            items.setdefault(message.id, []).append(message)
    described = (
        (state.meter.count_messages(messages), event, _described(messages, calls))
        for event, messages in items.items()
    )
    return sorted(described, reverse=True)


def dropped(state: State, events: Collection[int]) -> State:
    """With a stub in place of each of those events. The caller must count the view afresh."""
    view = [
        _gone(message) if message.id in events and _may_go(message) else message for message in state.view
    ]
    said = tuple(
        replace(one, text=_marker("a message of the user's", one.id)) if one.id in events else one
        for one in state.words.said
    )
    results = (one for one in state.view if one.id in events and isinstance(one, ToolResult))
    files = {fact.path for result in results for fact in result.facts if isinstance(fact, FileSeen)}
    # What the user removes must not come back in the handoff's list of names.
    gone = Names(state.start).in_messages(one for one in state.view if one.id in events and _may_go(one))
    names = {name: score for name, score in state.ledger.names.items() if name not in gone}
    return replace(
        state,
        ledger=replace(state.ledger.copy(), names=names),
        view=view,
        words=replace(state.words, said=said),
        hidden=state.hidden | files,
        dropped=tuple(sorted({*state.dropped, *events})),
    )


def _may_go(message: Message) -> bool:
    return not (isinstance(message, Notice) and message.kind in ("handoff", *PREAMBLE_KINDS))


def _described(messages: Sequence[Message], calls: dict[str, ToolCall]) -> str:
    match messages[0]:
        case ToolResult(call_id=call_id):
            return f"output of {subject(calls[call_id])}"
        case Notice(kind=kind, text=text):
            names = ", ".join(
                message.name for message in messages if isinstance(message, Notice) and message.name
            )
            return f"{kind}: {one_line(names or text, 100)}"
        case UserMessage(text=text):
            return f"your message: {one_line(text, 70)}"
        case reply:
            return f"reply: {one_line(as_text(reply), 70)}"


def _gone(message: Message) -> Message:
    match message:
        case Reply():
            blocks = (_emptied(block, message.id) for block in message.blocks)
            return replace(message, blocks=tuple(blocks))
        case ToolResult():
            text = _marker(message.outcome or "an output", message.id)
            return replace(message, text=text, facts=(), media=())
        case Notice():
            return Notice("dropped", _marker(message.name or message.kind, message.id), id=message.id)
        case UserMessage():
            return replace(message, text=_marker("a message of the user's", message.id))


def _emptied(block: Block, event: int) -> Block:
    match block:
        case Text():
            return Text(_marker("a reply", event))
        case ToolCall():
            kept = {
                name: value if len(str(value)) <= _LONGEST_ARGUMENT else _marker(name, event)
                for name, value in block.input.items()
            }
            return ToolCall(block.id, block.name, kept)
        case Reasoning():
            return block if block.signature else replace(block, text=_marker("reasoning", event))


def _marker(what: str, event: int) -> str:
    return markers.cleared(f"{one_line(what, 100)}, dropped by the user", address(event))
