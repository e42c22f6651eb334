"""Reads a server's JSON, in which any field may be missing, null or of another type."""

from typing import Any

from clew.wire.protocol import BrokenStreamError


def string(holder: Any, key: str) -> str:
    value = holder.get(key) if isinstance(holder, dict) else None
    return value if isinstance(value, str) else ""


def count(holder: Any, *path: str) -> int:
    """The positive whole number at the end of a path of keys, or 0."""
    for key in path:
        holder = holder.get(key) if isinstance(holder, dict) else None
    return holder if type(holder) is int and holder > 0 else 0


def as_list(value: Any) -> list[Any]:
    """Another type is an error here, since to skip it could lose a part of the reply."""
    if value and not isinstance(value, list):
        raise BrokenStreamError("a list was something else")
    return value or []
