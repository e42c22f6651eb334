"""Reads a message that someone else's loop wrote for the Messages or the Chat API.

One reader serves both, since they never give one key two meanings. What it does not know is counted as the
JSON that it is, and is otherwise left alone.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any, Literal

import msgspec
from msgspec import Struct

from clew.engine.events import Block, Reasoning, Text, ToolCall
from clew.errors import ClewError
from clew.wire.history import BLANK, Json, is_blank

Dialect = Literal["anthropic", "openai"]

SYSTEM_ROLES = ("system", "developer")
REASONING_BLOCKS = ("thinking", "redacted_thinking", "reasoning")
REASONING_KEYS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")
_ROLES = (*SYSTEM_ROLES, "user", "assistant", "tool")
_ATTACHMENTS = ("image", "image_url", "document", "file", "audio", "input_audio", "video", "video_url")
_BLOCKS = ("text", "thinking", "tool_use", "tool_result")
_MARK = "(?:notice|earlier-step)"
"""Tags around what is not the user's. The second is a step that another context quoted."""
_BLANK_RESULT = "had a result with null content or a blank block"


class InputError(ClewError, ValueError):
    """What was given is not a history, or not a setting, that can be used."""


class Piece(Struct, frozen=True):
    """A part of a message that becomes one event."""

    kind: Literal["result", "user", "notice", "attachments", "system"]
    text: str
    blocks: tuple[Json, ...] = ()
    """What stands for it in the message. For a Chat result, that is the message itself."""
    attachments: tuple[Json, ...] = ()
    call_id: str = ""
    is_error: bool = False


class Given(Struct, frozen=True):
    """A message as the caller wrote it, with what was read from it."""

    message: Json
    pieces: tuple[Piece, ...] = ()
    said: tuple[Block, ...] = ()
    """An assistant's message has these, and no pieces."""
    dialect: Dialect | None = None
    """Only calls and results tell the two apart."""
    fault: str = ""
    """Why a provider would refuse it as it stands."""

    @property
    def is_reply(self) -> bool:
        return bool(self.message["role"] == "assistant")

    @property
    def calls(self) -> list[ToolCall]:
        return [block for block in self.said if isinstance(block, ToolCall)]

    def digest(self) -> str:
        """Of what a model reads in it, so that moving a cache marker is no edit."""
        pieces = [(one.kind, one.text, one.attachments, one.call_id, one.is_error) for one in self.pieces]
        meaning = json.dumps([self.message["role"], pieces, msgspec.to_builtins(self.said)], sort_keys=True)
        return hashlib.sha256(meaning.encode()).hexdigest()[:32]


def read(message: Json) -> Given:
    role = message.get("role")
    if "role" not in message and message.get("type") in _BLOCKS:
        raise InputError("is a block, which belongs in the content of a message")
    if role not in _ROLES:
        found = f"the role {role!r}" if "role" in message else "no role"
        raise InputError(f"has {found}. A Messages or Chat history has these: {', '.join(_ROLES)}")
    lacks_content = message.get("content") is None if role in SYSTEM_ROLES else "content" not in message
    if role != "assistant" and lacks_content:
        raise InputError("has no content")
    if message.get("function_call"):
        raise InputError("has a function_call, where tool_calls is needed")
    blocks = blocks_of(message.get("content"))
    if role == "assistant":
        return _reply(message, blocks)
    if role == "tool":
        fault = _BLANK_RESULT if _has_blanks(message) else ""
        return Given(message, (_result(message, "tool_call_id"),), dialect="openai", fault=fault)
    if role == "user":
        return _from_user(message, blocks)
    return Given(message, (Piece("system", text_in(blocks)),))


def blocks_of(content: object) -> list[Json]:
    if content is None or isinstance(content, str):
        return [text_block(content)] if content else []
    if not isinstance(content, list):
        raise InputError(
            f"has content of type {type(content).__name__}, not text or a list of blocks. "
            "Give other data as text, with json.dumps"
        )
    for block in content:
        if not (isinstance(block, dict) and isinstance(block.get("type"), str)):
            raise InputError(f"has a block with no type: {block!r:.60}")
        if block["type"] in ("input_text", "output_text"):
            raise InputError("is in the format of the Responses API, where Messages or Chat is needed")
        if block["type"] == "text":
            _field(block, "text", str)
    return content


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def text_in(blocks: list[Json]) -> str:
    return "\n".join(_as_text(block) for block in blocks if not _is_attachment(block))


def is_empty(block: Json) -> bool:
    return block["type"] == "text" and is_blank(block["text"])


def unmarked(block: Json) -> Json:
    return {key: value for key, value in block.items() if key != "cache_control"}


def _as_text(block: Json) -> str:
    return str(block["text"]) if block["type"] == "text" else json.dumps(unmarked(block), ensure_ascii=False)


def _is_attachment(block: Json) -> bool:
    match block:
        case {"source": {"type": "text" | "content"}}:
            return False
    return block["type"] in _ATTACHMENTS


def _field(holder: Json, key: str, kind: type) -> Any:
    if not isinstance(value := holder.get(key), kind):
        where = "" if "role" in holder else f" in its {holder['type']} block"
        raise InputError(f"needs {key} as a {kind.__name__}{where}")
    return value


def _has_blanks(result: Json) -> bool:
    """A tool that returns None, or prints nothing, gives these. Providers take only an empty string."""
    content = result.get("content", "")
    return content in (None, []) or (isinstance(content, list) and any(map(is_empty, blocks_of(content))))


def _result(holder: Json, id_key: str) -> Piece:
    blocks = blocks_of(holder.get("content"))
    if _has_blanks(holder):
        blocks = [block for block in blocks if not is_empty(block)]
        holder = holder | {"content": blocks or ""}
    attachments = tuple(unmarked(block) for block in blocks if _is_attachment(block))
    call_id, failed = _field(holder, id_key, str), bool(holder.get("is_error"))
    return Piece("result", text_in(blocks), (holder,), attachments, call_id, failed)


def _from_user(message: Json, blocks: list[Json]) -> Given:
    results = [_result(block, "tool_use_id") for block in blocks if block["type"] == "tool_result"]
    rest = [block for block in blocks if block["type"] != "tool_result" and not is_empty(block)]
    if any(block["type"] == "tool_use" for block in rest):
        raise InputError("has a tool_use block, which belongs in an assistant's message")
    attached = tuple(filter(_is_attachment, rest))
    parts = [part for block in rest if not _is_attachment(block) for part in _by_speaker(block)]
    pieces = [*results]
    for kind in ("user", "notice"):
        if own := tuple(block for speaker, block in parts if speaker == kind):
            pieces.append(Piece(kind, "\n\n".join(map(_as_text, own)), own))
    if attached:
        pieces.append(Piece("attachments", "", attached, tuple(map(unmarked, attached))))
    if not pieces:
        return Given(message, (Piece("notice", BLANK, (text_block(BLANK),)),), fault="was empty")
    dialect: Dialect | None = "anthropic" if results else None
    return Given(message, tuple(pieces), dialect=dialect, fault=_fault_in(blocks, len(results)))


def _fault_in(blocks: list[Json], results: int) -> str:
    if any(map(is_empty, blocks)):
        return "had a blank block"
    if any(block["type"] != "tool_result" for block in blocks[:results]):
        return "had text before a result"
    return _BLANK_RESULT if any(map(_has_blanks, blocks[:results])) else ""


def _by_speaker(block: Json) -> Iterator[tuple[str, Json]]:
    """Splits a block into the user's own words and what is marked as someone else's."""
    if block["type"] != "text":
        yield "notice", block
        return
    # Only up to the last closing tag: past it, each opening one would cost a search of all the rest.
    closed = re.match(rf"(?s).*</{_MARK}>", block["text"])
    end = closed.end() if closed else 0
    parts = re.split(rf"(?s)(<{_MARK}>.*?</{_MARK}>)", block["text"][:end])
    parts[-1] += block["text"][end:]
    texts = [(at % 2, text) for at, text in enumerate(parts) if not is_blank(text)]
    for is_marked, text in texts:
        speaker = "notice" if is_marked else "user"
        yield speaker, block if len(texts) == 1 else text_block(text)


def _reply(message: Json, blocks: list[Json]) -> Given:
    said = [*_reasoning(message), *(_said(block) for block in blocks if not is_empty(block))]
    if isinstance(refusal := message.get("refusal"), str):
        said.append(Text(refusal))
    listed = [] if message.get("tool_calls") is None else _field(message, "tool_calls", list)
    calls = [_chat_call(call) for call in listed]
    fault = ""
    if message.get("tool_calls") == []:
        fault = "had an empty list of calls"
    elif any(call.malformed is not None for call in calls):
        fault = "had a call whose arguments were not a JSON object"
    elif isinstance(message.get("content"), list) and any(map(is_empty, blocks)):
        fault = "had a blank block"
    dialect: Dialect | None = None
    if calls:
        dialect = "openai"
    elif any(isinstance(block, ToolCall) for block in said):
        dialect = "anthropic"
    return Given(message, said=(*said, *calls), dialect=dialect, fault=fault)


def _reasoning(message: Json) -> Iterator[Reasoning]:
    """Compatible servers give plain text, and gateways a list of the signed blocks behind it."""
    for key in REASONING_KEYS:
        value = message.get(key)
        if value and isinstance(value, str):
            yield Reasoning(value, form=key)
        elif value:
            yield Reasoning("", json.dumps(value), key)


def _said(block: Json) -> Block:
    kind = block["type"]
    if kind == "tool_result":
        raise InputError("has a tool_result block, which belongs in a user's message")
    if kind == "tool_use":
        return ToolCall(_field(block, "id", str), _field(block, "name", str), _field(block, "input", dict))
    if kind in REASONING_BLOCKS:
        seal = block.get("signature") or block.get("data") or block.get("encrypted_content") or ""
        return Reasoning(str(block.get("thinking") or block.get("reasoning") or ""), str(seal), kind)
    return Text(_as_text(block))


def _chat_call(call: object) -> ToolCall:
    match call:
        case {"id": str(call_id), "custom": {"name": str(name), "input": str(text)}}:
            return ToolCall(call_id, name, {"input": text})
        case {"id": str(call_id), "function": {"name": str(name), "arguments": str(arguments)}}:
            try:
                return ToolCall(call_id, name, msgspec.json.decode(arguments, type=dict))
            except (msgspec.DecodeError, UnicodeError):
                return ToolCall(call_id, name, {}, arguments)
    raise InputError(f"has a tool call that lacks an id, a name, or arguments as JSON text: {call!r:.80}")
