"""An image as it is sent. It is kept apart from `images`, so that naming it does not import Pillow."""

from msgspec import Struct


class Picture(Struct, frozen=True):
    data: bytes
    format: str
    size: tuple[int, int]
    original: tuple[int, int]
    """Its size before it was scaled, once upright."""
    is_animated: bool = False
    """`data` is only its first frame."""
