"""What a server sent, as the model gets it: escaped, since it is data and nobody's words."""

from base64 import b64decode
from collections.abc import Callable, Iterable
from mimetypes import guess_extension

import msgspec

from clew.engine.events import Media
from clew.engine.quoting import escape
from clew.session.output import Output
from clew.tools.base import CallContext, ToolError
from clew.tools.mcp.schemas import Json
from clew.tools.media.attach import media_from


def text_of(
    blocks: Iterable[Json], binary: Callable[[str, str], str] = lambda data, kind: "not shown"
) -> str:
    """Of content blocks, or of a resource's contents. `binary` says what became of some base64."""

    def text(block: Json) -> str:
        match block:
            case {"text": str(plain)}:
                return plain
            case {"resource": dict(contents)}:
                return f"[resource {contents['uri']}]\n{text(contents)}"
            case {"type": "resource_link"}:
                return f"[resource link] {describe_resource(block)}"
        kind = block.get("mimeType", "binary data")
        return f"[{kind}: {binary(block.get('data') or block.get('blob', ''), kind)}]"

    return escape("\n".join(map(text, blocks)))


def output_of(result: Json, label: str, context: CallContext, limit: int | None) -> Output:
    """It blocks while images are scaled."""
    media: list[Media] = []

    def keep(encoded: str, kind: str) -> str:
        try:
            data = b64decode(encoded)
            if kind.startswith("image/"):
                media.append(media_from(data, label, context))
                return "attached"
        except (ValueError, ToolError) as error:
            return str(error)
        spool = context.files.new_spool()
        spool.write_bytes(context.masker.mask_bytes(data))
        return f"saved as {spool.rename(spool.with_suffix(guess_extension(kind) or '.bin'))}"

    blocks = result.get("content") or result.get("contents") or []
    if "structuredContent" in result and not any("text" in block for block in blocks):
        blocks = [{"text": msgspec.json.encode(result["structuredContent"]).decode()}, *blocks]
    text = text_of(blocks, keep)
    return Output(text, is_error=result.get("isError", False), media=tuple(media), limit=limit)


def describe_resource(resource: Json) -> str:
    about = (resource.get(field) for field in ("name", "mimeType", "description"))
    return f"{resource.get('uri') or resource.get('uriTemplate')} ({'; '.join(filter(None, about))})"
