"""Cuts text down to a budget. What is cut out is named where it stood, with its size and address."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate

from clew.engine import markers
from clew.engine.size.counting import Count

BYTES_PER_TOKEN = 8  # the most that `weigh` allows, which bounds how much of an output need be held
_HINTS = (b"error", b"fail", b"exception", b"fatal", b"panic", b"traceback", b"fault", b"not ok", b"denied")
_ERROR = rb"(?i)(error|exception)\b|\b(fail(ed|ure)?|fatal|panic(ked)?|traceback|(seg)?fault|not ok|denied)\b"
_NOT_AN_ERROR = rb" PASSED\b|\.\.\. ok$|\b(0|no) (errors?|fail)"
_SPLIT_CHARACTER = bytes(range(128, 256)).decode("ascii", "surrogateescape")
_LINE_BYTES = 300
_MOST_LINES_EXAMINED = 100_000  # keeps 200 MB in which every line says "error" to about a second
_MOST_ERRORS = 500


def clip(text: str, limit: int, count: Count, marker: str) -> str:
    """Prose that is over `limit` tokens keeps its beginning and its end, with the marker between them."""
    if count(text) <= max(limit, count(marker)):
        return text

    def keeping(characters: int) -> str:
        head = characters * 2 // 3
        return f"{text[:head]}\n{marker}\n{text[len(text) - (characters - head) :]}".strip("\n")

    return _largest(keeping, min(len(text), max(0, limit) * BYTES_PER_TOKEN), limit, count)


def excerpt(chunks: Iterable[bytes], limit: int, count: Count, address: str, head_share: float = 0.5) -> str:
    """An output too large for `limit`: its head, its tail, and the lines between that look like errors.

    The chunks are UTF-8, and are read once, in flat memory.
    """
    span = max(1, limit * BYTES_PER_TOKEN)
    head = tail = b""
    size = lines = 0
    errors = _ErrorLines()
    for chunk in chunks:
        errors.scan(chunk, size)
        head += chunk[: span - len(head)]
        tail = (tail + chunk[-span:])[-span:]
        size += len(chunk)
        lines += chunk.count(b"\n")
    lines += not tail.endswith(b"\n")

    def keeping(length: int) -> str:
        before, after = int(length * head_share), int(length * (1 - head_share))
        first, last = _to_line_end(head[:before]), _from_line_start(tail[len(tail) - after :])
        start, end = len(first), size - len(last)
        between = errors.between(start, end, limit // 4, count, address)
        what = f"{end - start:,} of {size:,} bytes ({lines:,} lines in all)"
        marker = markers.omitted(what, f"{address}@{start}")
        return "\n".join(filter(None, [_decode(first).removesuffix("\n"), marker, between, _decode(last)]))

    return _largest(keeping, min(size, span), limit, count)


def leading_part(data: bytes, limit: int, count: Count) -> bytes:
    """As much of some UTF-8 as fits: whole characters, and whole lines unless one is very long."""

    def keeping(length: int) -> str:
        kept = data if length >= len(data) else _to_line_end(data[:length])
        return kept.decode(errors="surrogateescape").rstrip(_SPLIT_CHARACTER)

    text = _largest(keeping, min(len(data), limit * BYTES_PER_TOKEN), limit, count)
    return text.encode(errors="surrogateescape")


def first_of_latest(sizes: Sequence[int], limit: int) -> int:
    """Where the longest run of final items begins whose sizes add up to no more than `limit`."""
    return sum(total > limit for total in accumulate(reversed(sizes)))


def _largest(render: Callable[[int], str], length: int, limit: int, count: Count) -> str:
    """Shrink `length` until its rendering fits. The marker alone may be over a tiny limit."""
    while (tokens := count(text := render(length))) > limit and length:
        length = max(0, int(length * min(0.97, limit / tokens)))
    return text


def _to_line_end(data: bytes) -> bytes:
    end = data.rfind(b"\n") + 1
    return data[:end] if end > len(data) // 2 else data


def _from_line_start(data: bytes) -> bytes:
    start = data.find(b"\n") + 1
    return data[start:] if start < len(data) // 2 else data


def _decode(data: bytes) -> str:
    return data.decode(errors="ignore")  # only a character split by the cut can be invalid


class _ErrorLines:
    """The first line of each shape, so that a repeated warning cannot crowd out the one failure."""

    def __init__(self) -> None:
        self._found: dict[bytes, tuple[int, bytes]] = {}
        self._examined = dict.fromkeys(_HINTS, 0)

    def scan(self, chunk: bytes, offset: int) -> None:
        lowered = chunk.lower()
        for hint in _HINTS:
            end = 0
            while self._wants(hint) and (at := lowered.find(hint, end)) >= 0:
                self._examined[hint] += 1
                earliest = max(0, at - _LINE_BYTES // 2)
                start = chunk.rfind(b"\n", earliest, at) + 1 or earliest
                line = chunk[start : start + _LINE_BYTES].partition(b"\n")[0]
                end = start + len(line)
                if re.search(_ERROR, line) and not re.search(_NOT_AN_ERROR, line):
                    self._found.setdefault(line.translate(None, b"0123456789"), (offset + start, line))

    def between(self, start: int, end: int, limit: int, count: Count, address: str) -> str:
        found = [
            (at, line) for at, line in sorted(self._found.values()) if start < at + len(line) and at < end
        ]
        shown: list[str] = []
        for at, line in found:
            limit -= count(text := f"{address}@{at}: {_decode(line)}")
            if limit < 0 and shown:
                break
            shown.append(text)
        if not shown:
            return ""
        more = f" ({len(found) - len(shown)} more not shown)" if len(shown) < len(found) else ""
        return "\n".join([f"[Lines of the omitted part that look like errors{more}:]", *shown, "[The end:]"])

    def _wants(self, hint: bytes) -> bool:
        return self._examined[hint] < _MOST_LINES_EXAMINED and len(self._found) < _MOST_ERRORS
