"""A given message as it must now be sent. Keys and blocks that need no change are kept."""

from collections.abc import Iterator

from clew.engine.events import ToolCall
from clew.wire.given import REASONING_BLOCKS, REASONING_KEYS, Dialect, Given, blocks_of, is_empty
from clew.wire.history import Json


def reply(given: Given, ids: Iterator[str], *, reasoning: bool) -> Json | None:
    """With the next of `ids` for each call. None if nothing is left of it."""
    dropped = ("tool_calls", *(() if reasoning else REASONING_KEYS))
    message = {key: value for key, value in given.message.items() if key not in dropped}
    if isinstance(blocks := message.get("content"), list):
        message["content"] = [
            block | {"id": next(ids)} if block["type"] == "tool_use" else block
            for block in blocks
            if not is_empty(block) and (reasoning or block["type"] not in REASONING_BLOCKS)
        ] or None
    if given.dialect == "openai":
        calls = zip(given.message["tool_calls"], given.calls, strict=False)
        message["tool_calls"] = [_well_formed(call, read) | {"id": next(ids)} for call, read in calls]
    return message if any(map(message.get, ("content", "tool_calls", "refusal"))) else None


def _well_formed(call: Json, read: ToolCall) -> Json:
    """Servers parse the calls in a history, and refuse malformed arguments."""
    return call if read.malformed is None else call | {"function": call["function"] | {"arguments": "{}"}}


def result(dialect: Dialect | None, call_id: str, fields: Json) -> Json:
    if dialect == "openai":
        return {"role": "tool", **fields, "tool_call_id": call_id}
    return {"role": "user", "content": [{"type": "tool_result", **fields, "tool_use_id": call_id}]}


def joined(first: Json, second: Json) -> Json | None:
    """As one message, if they can be: strict chat templates need the roles to alternate.

    Text never joins results, so that it is not taken for a part of a tool's output.
    """
    if not first["role"] == second["role"] == "user":
        return None
    before, after = first["content"], second["content"]
    if isinstance(before, str) and isinstance(after, str):
        return first | second | {"content": f"{before}\n\n{after}"}
    before, after = blocks_of(before), blocks_of(after)
    if (before[-1]["type"] == "tool_result") != (after[0]["type"] == "tool_result"):
        return None
    return first | second | {"content": before + after}
