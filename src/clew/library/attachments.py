"""Images, documents and audio. Each block is stored as it was given, and counted by what it shows."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import BytesIO

from clew.engine.events import Media
from clew.engine.size.counting import PATCH, patches
from clew.store.files import SessionFiles
from clew.wire.history import Json

_LARGEST_IMAGE = 4_784  # tokens: providers scale a larger one down to this, or to less
_UNSEEN = 1_600  # for a URL or a file's id: what most models charge for a full-sized image
_PAGE = 2_000  # of a PDF, which is read both as text and as a picture
_BYTES_PER_PAGE = 50_000  # where the pages are in compressed streams, and cannot be counted
_BYTES_PER_TOKEN = 400  # of audio and video: a second of 128 kbit/s is about 32 tokens
_SHORTEST_DATA = 60  # characters: a shorter string is an id or a type


def keep(blocks: Iterable[Json], files: SessionFiles) -> tuple[Media, ...]:
    """The engine weighs an image by its sides, so each is given the shape of a strip with its tokens."""
    kept = []
    for number, block in enumerate(blocks, 1):
        stored = json.dumps(block).encode()
        label = f"{number}" if "image" in block["type"] else f"{number} ({block['type']})"
        kept.append(
            Media(files.keep_media(stored, "json"), label, PATCH, PATCH * _tokens(block), len(stored))
        )
    return tuple(kept)


def load(media: Iterable[Media], files: SessionFiles) -> list[Json]:
    return [json.loads(stored) for stored in map(files.media, media) if stored]


def _tokens(block: Json) -> int:
    encoded = max(_strings(block), key=len).rpartition(";base64,")[2]
    data = b""
    if len(encoded) >= _SHORTEST_DATA:
        with suppress(ValueError):
            data = base64.b64decode(encoded.replace("-", "+").replace("_", "/"))
    if data.startswith(b"%PDF"):
        return _PAGE * (len(re.findall(rb"/Type\s*/Page\b", data)) or 1 + len(data) // _BYTES_PER_PAGE)
    from PIL import Image

    try:
        with Image.open(BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP")) as image:
            return min(patches(*image.size), _LARGEST_IMAGE)
    except Exception:  # decoders raise all kinds
        return max(_UNSEEN, len(data) // _BYTES_PER_TOKEN)


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for item in value.values():
            yield from _strings(item)
