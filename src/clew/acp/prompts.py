"""An editor's prompt, split into what the user typed and what came with it as data."""

import base64
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from msgspec import Struct
from msgspec.structs import replace

from clew.acp.incoming import Audio, Block, Embedded, Image, Link, Resource, Text
from clew.loop.input.attachments import Attachment

_LINES = r"L?(\d{1,9})(?:[:-]L?(\d{1,9}))?"


class Prompt(Struct, frozen=True):
    text: str
    attachments: list[Attachment]
    left_out: list[str]
    """A line for the user about each."""


def split(blocks: Sequence[Block], may_read: Callable[[Path], bool]) -> Prompt:
    """Between the user's words, a number stands for an attachment: even its name is not theirs."""
    text = numbers = ""
    attachments: list[Attachment] = []
    left_out = []
    for block in blocks:
        if isinstance(block, Text) and _is_typed(block):
            if text.strip():
                text += numbers or "\n"
            text += block.text
            numbers = ""
            continue
        try:
            attachment = _attachment(block, may_read)
        except ValueError as error:
            left_out.append(f"Not attached: {error}.")
            continue
        number = f"[attachment {len(attachments) + 1}]"
        attachments.append(replace(attachment, label=f"{number} {attachment.label}"))
        numbers += number
    if attachments and not text.strip():
        text = "[Sent only attachments]"
    return Prompt(text, attachments, left_out)


def _is_typed(block: Text) -> bool:
    """Text that is marked as hidden from the user was written by the editor."""
    audience = block.annotations and block.annotations.audience
    return not audience or "user" in audience


def _attachment(block: Block, may_read: Callable[[Path], bool]) -> Attachment:
    """Raises ValueError."""
    match block:
        case Text():
            return Attachment("from the editor", block.text)
        case Image():
            return Attachment("an image", base64.b64decode(block.data))
        case Audio():
            raise ValueError("Clew takes no audio")
        case Link():
            return _resource(Resource(block.uri), may_read)
        case Embedded():
            return _resource(block.resource, may_read)


def _resource(resource: Resource, may_read: Callable[[Path], bool]) -> Attachment:
    """An editor may send the open file unasked, so the rules on reading hold for it."""
    name, path, parts = resource.uri, None, urlsplit(resource.uri)
    if parts.scheme in ("file", "") and parts.path.startswith("/"):
        path = Path(unquote(parts.path))
        name = f"{path}#{parts.fragment}" if parts.fragment else str(path)
        if "\0" in name or not may_read(path):
            raise ValueError(f"a rule keeps {path} from the model")
    if resource.text is not None:
        return Attachment(f"{name}, as the editor has it", resource.text)
    if resource.blob is not None and (resource.mime_type or "").startswith("image/"):
        return Attachment(name, base64.b64decode(resource.blob))
    if path:
        lines = re.fullmatch(_LINES, parts.fragment)
        return Attachment(name, path, (int(lines[1]), int(lines[2] or lines[1])) if lines else None)
    if resource.blob is not None:
        raise ValueError(f"{name} is neither text nor an image")
    return Attachment(name, f"A link: {resource.uri}")
