"""Images on their way into a result: checked, scaled to the call's budget, and stored by content."""

from pathlib import Path
from typing import BinaryIO

from clew.engine.events import Media
from clew.engine.quoting import one_line
from clew.engine.size.counting import weigh
from clew.session.output import Output
from clew.tools.base import CallContext, ToolError
from clew.tools.media.picture import Picture

_LARGEST_FILE = 64 << 20  # it is read whole. A camera's JPEG is a third of this
_LONGEST_LABEL = 100
_CAPTION_TOKENS = 100
_SAMPLE = "0" * 1_000  # counting it gives the session's current ratio of tokens to weight


def media_from(data: bytes, label: str, context: CallContext) -> Media:
    """Raises ToolError. Call it in a thread: a large image takes a good part of a second."""
    return stored(_picture(data, label, context), label, context)


def read_image(file: BinaryIO, path: Path, size: int, context: CallContext) -> Output:
    if size > _LARGEST_FILE:
        raise ToolError(f"{path} is over {_LARGEST_FILE >> 20} MB. Make a smaller copy, and read that.")
    picture = _picture(file.read(size), str(path), context)
    outcome = "image of {}x{} pixels".format(*picture.original)
    notes = [f"{context.show(path)}: an {outcome}, in {size:,} bytes."]
    if picture.size != picture.original:
        notes.append("It is scaled to {}x{}. For more detail, crop it and read that.".format(*picture.size))
    if picture.is_animated:
        notes.append("This is only the first of its frames.")
    return Output(f"[{' '.join(notes)}]", outcome, paged=True, media=(stored(picture, path.name, context),))


def stored(picture: Picture, label: str, context: CallContext) -> Media:
    name = context.files.keep_media(picture.data, picture.format)
    return Media(name, one_line(context.masker.mask(label), _LONGEST_LABEL), *picture.size, len(picture.data))


def tokens_of(weight: int, context: CallContext) -> int:
    return weight * context.count(_SAMPLE) // weigh(_SAMPLE)


def weight_of(tokens: int, context: CallContext) -> int:
    return tokens * weigh(_SAMPLE) // context.count(_SAMPLE)


def _picture(data: bytes, label: str, context: CallContext) -> Picture:
    from clew.tools.media.images import ImageError, prepare

    try:
        return prepare(data, weight_of(context.budget - _CAPTION_TOKENS, context))
    except ImageError as error:
        raise ToolError(f"{label} {error} It was not shown.") from None
