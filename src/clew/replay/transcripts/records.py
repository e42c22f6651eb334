"""One line of a Claude Code transcript. The format is not published, so any field may be missing."""

import json
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Raw, Struct

from clew.engine.events import Usage

QUEUE = "queue-operation"


class Part(Struct, frozen=True):
    """A block of a message's content, of any type."""

    type: str = ""
    text: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    tool_use_id: str | None = None
    content: Any = None
    is_error: bool | None = None
    source: Any = None


class _Lifetimes(Struct, frozen=True):
    ephemeral_1h_input_tokens: int | None = None


class _Tokens(Struct, frozen=True):
    input_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    output_tokens: int | None = None
    cache_creation: _Lifetimes | None = None


_Content = str | list[Part] | None
_decode_tokens = msgspec.json.Decoder(_Tokens, strict=False).decode
_decode_detail = msgspec.json.Decoder(dict[str, Any]).decode


class Message(Struct, frozen=True):
    id: str | None = None
    model: str | None = None
    content: _Content = None
    stop_reason: str | None = None
    usage: Raw = Raw()

    @property
    def parts(self) -> list[Part]:
        return [Part("text", self.content)] if isinstance(self.content, str) else self.content or []

    @property
    def tokens(self) -> Usage | None:
        """None if they are missing or odd, as a gateway's may be. That is no reason to lose the reply."""
        try:
            used = _decode_tokens(self.usage)
        except msgspec.DecodeError:
            return None
        usage = Usage(
            used.input_tokens or 0,
            used.cache_read_input_tokens or 0,
            used.cache_creation_input_tokens or 0,
            used.output_tokens or 0,
            (used.cache_creation or _Lifetimes()).ephemeral_1h_input_tokens or 0,
        )
        return usage if usage.prompt else None


class Record(Struct, frozen=True, rename="camel"):
    type: str
    subtype: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    logical_parent_uuid: str | None = None
    timestamp: Any = None
    cwd: str | None = None
    version: Any = None
    is_sidechain: bool | None = None
    agent_id: str | None = None

    message: Message | str | None = None
    tool_use_result: Raw = Raw()
    """Often as large as the rest of the line, and seldom needed."""
    attachment: Any = None
    content: Any = None
    operation: str | None = None

    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    is_api_error_message: bool | None = None
    source_tool_use_id: str | None = msgspec.field(default=None, name="sourceToolUseID")
    origin: Any = None
    prompt_source: Any = None

    custom_title: str | None = None
    ai_title: str | None = None
    summary: Any = None
    leaf_uuid: str | None = None

    @property
    def body(self) -> Message:
        return self.message if isinstance(self.message, Message) else Message(content=self.message)

    @property
    def is_reply(self) -> bool:
        """Whether the model wrote it. Claude Code also records errors and filler in the model's name."""
        return self.type == "assistant" and not self.is_api_error_message and self.body.model != "<synthetic>"

    @property
    def at(self) -> float:
        try:
            return datetime.fromisoformat(self.timestamp).timestamp()
        except (TypeError, ValueError):
            return 0.0

    @property
    def detail(self) -> dict[str, Any]:
        """What the tool reported beside the text that the model was sent."""
        try:
            return _decode_detail(self.tool_use_result)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return {}


_decode = msgspec.json.Decoder(Record).decode


def parse(line: bytes) -> Record | None:
    """None if the line is no record."""
    try:
        return _decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        pass
    try:
        return _decode(_mended(line))
    except (ValueError, RecursionError):
        return None


def _mended(line: bytes) -> bytes:
    """JavaScript cuts text in the middle of an emoji and saves the half, which a strict parser refuses."""
    value = json.loads(line.decode("utf-8-sig", "replace"), strict=False, parse_constant=lambda _: None)
    return json.dumps(value, ensure_ascii=False).encode(errors="replace")


def parts_of(content: object) -> list[Part]:
    """Of a tool result or an attachment. Content of any other shape is given as its JSON."""
    if isinstance(content, str):
        return [Part("text", content)]
    try:
        return Message(content=msgspec.convert(content, _Content)).parts
    except msgspec.ValidationError:
        return [Part("text", msgspec.json.encode(content).decode())]
