"""Any image that decodes becomes one that every provider takes. This is the module that imports Pillow."""

import math
import warnings
import zlib
from io import BytesIO

from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from clew.engine.size.counting import PATCH, patches
from clew.tools.media.picture import Picture

# Not all that Pillow opens: some of its readers are little used, and the one for EPS runs a program.
_READ = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "ICO", "AVIF")
_SENT_AS_IT_IS = ("PNG", "JPEG")  # llama.cpp's server reads no WebP
_LONGEST_SIDE = 2_000  # Anthropic's limit in a request with over 20 images
_MOST_PATCHES = 4_784  # Anthropic scales a larger image down to this itself
_LEAST_PATCHES = 256  # about 450 pixels square, below which little can be made out
_MOST_BYTES = 1_000_000  # a tenth of what a provider takes, so that a request holds several
_MOST_PIXELS = 64_000_000  # 256 MB once decoded: two 8K screens
_PNG = b"\x89PNG\r\n\x1a\n"
_ON_ITS_SIDE = (5, 6, 7, 8)  # EXIF orientations
_QUALITY = 85
_SHRINK = 0.8

warnings.filterwarnings("ignore", module=r"PIL\.")  # about odd metadata, and straight to the terminal


class ImageError(Exception):
    """The message follows the image's name."""


def prepare(data: bytes, most_patches: int) -> Picture:
    data = _without_damaged_extras(data) if data.startswith(_PNG) else data
    try:
        with Image.open(BytesIO(data), formats=_READ) as image:
            return _prepared(image, data, most_patches)
    except ImageError:
        raise
    except Image.DecompressionBombError:
        raise _too_large() from None
    except UnidentifiedImageError:
        raise ImageError(f"is corrupt, or not in a format that can be read ({', '.join(_READ)}).") from None
    except Exception as error:  # decoders raise all kinds
        raise ImageError(f"is corrupt: {error}.") from None


def fitted(size: tuple[float, float], most_patches: int) -> tuple[int, int]:
    """The largest size of this shape, and no larger than it, that is within the limits."""
    most = min(max(most_patches, _LEAST_PATCHES), _MOST_PATCHES)
    width, height = size
    scale = min(1, _LONGEST_SIDE / max(size), PATCH * math.sqrt(most / (width * height)))
    while True:
        scaled = max(1, round(width * scale)), max(1, round(height * scale))
        if patches(*scaled) <= most:
            return scaled
        scale *= 0.99  # a part of a patch costs a whole one


def encoded(image: Image.Image, *, lossless: bool = True) -> Picture:
    """PNG keeps small print sharp, so JPEG is for photographs and for what would be too large."""
    original = image.size
    while True:
        file, format = BytesIO(), "PNG" if lossless else "JPEG"
        image.save(file, format, quality=_QUALITY, icc_profile=None, comment=b"")
        if file.tell() <= _MOST_BYTES:
            return Picture(file.getvalue(), format.lower(), image.size, original)
        if not lossless:
            image = ImageOps.scale(image, _SHRINK, Image.Resampling.LANCZOS)
        lossless = False


def _without_damaged_extras(png: bytes) -> bytes:
    """Browsers skip an optional chunk whose checksum is wrong. Pillow refuses the whole image."""
    kept, at = [_PNG], len(_PNG)
    while at < len(png):
        chunk = png[at : at + 12 + int.from_bytes(png[at : at + 4])]  # length, type, data, checksum
        is_optional = chunk[4:5].islower()
        if not is_optional or zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            kept.append(chunk)
        at += len(chunk)
    return b"".join(kept)


def _prepared(image: Image.Image, data: bytes, most_patches: int) -> Picture:
    original, format = image.size, image.format or ""
    size = fitted(original, most_patches)
    image.draft(None, size)  # a JPEG can be decoded at a fraction of its size
    if image.width * image.height > _MOST_PIXELS:
        raise _too_large()
    is_animated = format != "MPO" and getattr(image, "is_animated", False)  # an MPO is a photo and previews
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    image.load()
    plain = format in _SENT_AS_IT_IS and image.mode in ("RGB", "L") and not image.has_transparency_data
    if plain and not (is_animated or image.getexif()) and size == original and len(data) <= _MOST_BYTES:
        return Picture(data, format.lower(), size, original)
    ImageOps.exif_transpose(image, in_place=True)
    if orientation in _ON_ITS_SIDE and format != "TIFF":  # Pillow gives a TIFF's size upright from the start
        original, size = original[::-1], size[::-1]
    scaled = _in_eight_bits(image).resize(size, Image.Resampling.LANCZOS)
    picture = encoded(_opaque(scaled), lossless=format not in ("JPEG", "MPO"))
    return Picture(picture.data, picture.format, picture.size, original, is_animated)


def _in_eight_bits(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # a plain conversion would clip all but the darkest to white
        image = image.convert("F")
        low, high = image.getextrema()
        assert isinstance(low, float | int)
        assert isinstance(high, float | int)
        image = image.point(lambda value: (value - low) * (255 / (high - low or 1)))
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _opaque(image: Image.Image) -> Image.Image:
    """Providers differ on what lies behind. White hides a white logo, so a light image is set on grey."""
    if image.mode != "RGBA":
        return image
    alpha = image.getchannel("A")
    is_light = not any(image.convert("L").histogram(alpha)[:200])
    ground = Image.new("RGB", image.size, "dimgrey" if is_light else "white")
    ground.paste(image, mask=alpha)
    return ground


def _too_large() -> ImageError:
    return ImageError(
        f"has over {_MOST_PIXELS // 10**6} million pixels, too many to decode safely: "
        "it may be a decompression bomb."
    )
