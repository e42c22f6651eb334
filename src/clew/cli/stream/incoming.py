"""What a line of `--input-format stream-json` may hold."""

from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from clew.cli.result import Json
from clew.errors import ClewError
from clew.loop.input.attachments import Attachment
from clew.system.stdio import parse_line

Shape = TypeVar("Shape")


class ControlRequest(Struct, frozen=True, tag_field="type", tag="control_request"):
    request_id: str
    request: Any = None


class Response(Struct, frozen=True):
    subtype: Literal["success", "error"]
    request_id: str
    response: Json | None = None
    error: str = ""


class ControlResponse(Struct, frozen=True, tag_field="type", tag="control_response"):
    response: Response


class KeepAlive(Struct, frozen=True, tag_field="type", tag="keep_alive"):
    pass


class _Origin(Struct, frozen=True):
    kind: str


class UserLine(Struct, frozen=True, tag_field="type", tag="user"):
    message: Any = None
    """Checked only in its turn, since the host will wait for a result whatever is wrong with it."""
    uuid: str | None = None
    client_composed: bool = False
    """It may quote anyone, so neither `/` nor `@` means anything in it."""
    origin: _Origin | None = None


Line = ControlRequest | ControlResponse | KeepAlive | UserLine


class _Text(Struct, frozen=True, tag_field="type", tag="text"):
    text: str


class _Encoded(Struct, frozen=True):
    type: Literal["base64"]
    data: bytes


class _Image(Struct, frozen=True, tag_field="type", tag="image"):
    source: _Encoded


class _Plain(Struct, frozen=True):
    type: Literal["text"]
    data: str


class _Document(Struct, frozen=True, tag_field="type", tag="document"):
    source: _Plain
    title: str | None = None


class _Message(Struct, frozen=True):
    content: str | list[_Text | _Image | _Document]
    role: Literal["user"] = "user"


def parse(line: bytes) -> Line:
    """Raises ValueError."""
    parsed: Line = msgspec.convert(parse_line(line), Line)
    return parsed


def checked(value: object, shape: type[Shape], what: str) -> Shape:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise ClewError(f"{what} is not understood: {error}.") from None


def contents(line: UserLine) -> tuple[str, list[Attachment]]:
    """The user's words, and what goes with them as data."""
    try:
        content = checked(line.message, _Message, "The message").content
    except ClewError as error:
        raise ClewError(f"{error} It may hold text, base64 images and text documents.") from None
    blocks: list[_Text | _Image | _Document] = [_Text(content)] if isinstance(content, str) else content
    given = [block for block in blocks if not isinstance(block, _Text)]
    attachments = [Attachment(_label(one, number), one.source.data) for number, one in enumerate(given, 1)]
    text = "\n\n".join(block.text for block in blocks if isinstance(block, _Text))
    if line.origin and line.origin.kind != "human" and text.strip():
        text, attachments = "", [Attachment(f"A message of the kind {line.origin.kind}", text), *attachments]
    if attachments and not text.strip():
        text = "[Attached]"
    return text, attachments


def _label(block: _Image | _Document, number: int) -> str:
    return f"Image #{number}" if isinstance(block, _Image) else block.title or f"Document #{number}"
