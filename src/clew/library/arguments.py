"""Checks a context's arguments, and reads the system prompt, tools and usage in either API's shape."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from clew.engine.events import Preamble, ToolSpec, Usage
from clew.library.values import plain
from clew.wire.given import InputError, blocks_of, text_in, unmarked

_SMALLEST_WINDOW = 2_700  # the least in which the engine's budgets are workable


def check_settings(window: int, summarize: object, max_tokens: int) -> None:
    for name, value in (("window", window), ("max_tokens", max_tokens)):
        if type(value) is not int or value < 0:
            raise InputError(f"{name}= takes a number of tokens as an int, not {value!r:.60}.")
    if window - max_tokens < _SMALLEST_WINDOW:
        raise InputError(
            f"A window of {window:,} with max_tokens={max_tokens:,} is too small: "
            f"the messages need at least {_SMALLEST_WINDOW:,} tokens."
        )
    if not (summarize is None or callable(summarize)):
        raise InputError("summarize is a function that takes messages and returns text.")


def folder_of(folder: object) -> Path:
    """An empty name is refused, since it would put the conversation in the working directory."""
    name = os.fspath(folder) if isinstance(folder, str | os.PathLike) else None
    if not (isinstance(name, str) and name) or "\0" in name:
        raise InputError(f"folder= takes the path of a folder, or None, not {folder!r:.60}.")
    return Path(name).expanduser().absolute()


def preamble_of(system: Any, tools: Any, opening: Sequence[str]) -> Preamble:
    """`opening` is the text of the system messages that the history begins with."""
    system, tools = system or None, tools or ()  # the SDKs' marks for an argument left out are false too
    try:
        prompt = text_in(blocks_of(plain(system)))
    except InputError as error:
        raise InputError(f"system= {error}.") from None
    if not isinstance(tools, list | tuple):
        raise InputError(f"tools= is a {type(tools).__name__}, not a list.")
    text = "\n\n".join(filter(None, [prompt, *opening])).encode(errors="replace").decode()
    return Preamble(text, tuple(map(_spec, tools)))


def usage_of(reported: Any) -> Usage | None:
    if reported is None:
        return None
    if type(reported) is int and reported >= 0:
        return Usage(reported)

    def tokens(name: str) -> int | None:
        found = reported.get(name) if isinstance(reported, dict) else getattr(reported, name, None)
        return found if isinstance(found, int) else None

    whole, uncached = tokens("prompt_tokens"), tokens("input_tokens")  # OpenAI's, and Anthropic's
    if whole is None and uncached is None:
        raise InputError("usage= takes `response.usage`, or the number of tokens in the prompt.")
    parts = (uncached, tokens("cache_read_input_tokens"), tokens("cache_creation_input_tokens"))
    output = tokens("completion_tokens") or tokens("output_tokens") or 0
    return Usage(whole or sum(filter(None, parts)), output=output)


def _spec(tool: Any) -> ToolSpec:
    """Only its size matters, so all but its name is taken as the schema."""
    try:
        fields = plain(tool.to_dict() if hasattr(tool, "to_dict") else tool)
        msgspec.json.encode(fields)
    except (InputError, UnicodeError):
        fields = None
    if not isinstance(fields, dict):
        raise InputError(f"tools= takes definitions as the API does, not {tool!r:.60}.")
    fields = unmarked(fields["function"] if isinstance(fields.get("function"), dict) else fields)
    return ToolSpec(str(fields.pop("name", "")), str(fields.pop("description", "")), fields)
