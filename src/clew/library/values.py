"""The caller's values: as JSON, and as snapshots that show any later change, even one made in place.

A snapshot shares its strings with the value, so comparing the two never reads text that has not changed.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress, count
from operator import ne
from typing import Any

from clew.wire.given import InputError

_SCALARS = frozenset({str, int, float, bool, type(None)})


class _Seen:
    """A model or a dataclass. Its own `==` is slow, and would find it equal to itself however it changed."""

    __slots__ = ("extra", "fields", "value")

    def __init__(self, value: object) -> None:
        self.value = value
        self.fields = snapshot(vars(value))
        self.extra = snapshot(getattr(value, "__pydantic_extra__", None))

    def __eq__(self, other: object) -> bool:
        return (
            type(other) is type(self.value)
            and self.fields == other.__dict__
            and self.extra == getattr(other, "__pydantic_extra__", None)
        )


def snapshot(value: Any) -> Any:
    """A copy to compare the value with later, as `snapshot == value` and in that order."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, dict | Mapping):
        return {key: snapshot(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = map(snapshot, value)
        return list(items) if isinstance(value, list) else tuple(items)
    has_fields = hasattr(type(value), "model_dump") or hasattr(type(value), "__dataclass_fields__")
    return _Seen(value) if has_fields and hasattr(value, "__dict__") else value


def changed_places(snapshots: Sequence[Any], values: Sequence[Any]) -> Iterator[int]:
    """Where the two differ, up to the end of the shorter. This runs over the whole history at every call."""
    return compress(count(), map(ne, snapshots, values))


def restored(seen: Any) -> Any:
    """The value that a snapshot was taken of, with new dictionaries and lists around the same objects."""
    kind = type(seen)
    if kind is dict:
        return {key: restored(item) for key, item in seen.items()}
    if kind is list or kind is tuple:
        return kind(map(restored, seen))
    return seen.value if kind is _Seen else seen


def plain(value: Any) -> Any:
    """The value in the types of JSON alone."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, dict | Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, str):
        return str.__str__(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True, exclude_none=True, warnings=False)
    raise InputError(f"holds a value of type {type(value).__name__}, which is not JSON or an SDK's object")
