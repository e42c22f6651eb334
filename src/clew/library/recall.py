"""Recall as a tool for someone else's loop, and the mark for text that is not the user's."""

from typing import Any, Literal

from clew.engine.quoting import from_clew
from clew.engine.search.texts import RECALL
from clew.wire.given import InputError

DESCRIPTION = (
    "Get exact text or images from earlier in this conversation, even if cut, cleared or compacted, "
    'rerunning nothing. query: words, names or a "phrase" to search for. '
    "address: e12, e12@4096 (from that byte), e1-e40 (a list), user (all their messages). "
    "With both, it searches there."
)


def recall_tool(api: Literal["anthropic", "openai"]) -> dict[str, Any]:
    """The definition to offer the model. Answer its calls with `Context.recall`."""
    schema = {"type": "object", "properties": {"query": {"type": "string"}, "address": {"type": "string"}}}
    named = {"name": RECALL, "description": DESCRIPTION}
    if api not in ("anthropic", "openai"):
        raise InputError(f'recall_tool takes "anthropic" or "openai", not {api!r}.')
    if api == "openai":
        return {"type": "function", "function": {**named, "parameters": schema}}
    return {**named, "input_schema": schema}


def not_user(text: str) -> str:
    """For a user-role message: text that the user did not write, such as a reminder or a fetched page."""
    return from_clew(text)
