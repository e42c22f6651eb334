"""Encodes the view as JSON, redoing only the part that is new since the last request.

A view is a series of exchanges: a run of user-side messages, then the reply to them. Only the last two can
still change, by growing or by losing a cache marker. All before them is kept as bytes until a rewrite, which
shows as a different object in a place that was already encoded.

An image stands in those bytes as its name between two NULs, which JSON never holds. Its base64 is kept apart,
for as long as the latest body holds it.
"""

import hashlib
from binascii import b2a_base64
from collections.abc import Callable, Iterable, Mapping
from operator import is_
from typing import Any

from msgspec import Raw, Struct
from msgspec.json import encode

from clew.engine.events import Media, Message, Notice, Preamble, Reply, ToolResult, UserMessage
from clew.engine.request import Request
from clew.wire.protocol import Body

Json = dict[str, Any]
UserSide = UserMessage | ToolResult | Notice

BLANK = "(empty)"
"""Stands where an API needs text and there is none."""


def is_blank(text: str) -> bool:
    return not text or text.isspace()


def or_blank(text: str) -> str:
    return BLANK if is_blank(text) else text


def caption(media: Media, *, is_gone: bool) -> str:
    return f"[cleared: the image {media.label}, whose stored copy is gone]" if is_gone else f"{media.label}:"


def short_id(call_id: str, longest: int) -> str:
    """Another provider's id may be longer than this one allows."""
    if len(call_id) <= longest:
        return call_id
    return f"call_{hashlib.sha256(call_id.encode()).hexdigest()[:24]}"


class Exchange(Struct, frozen=True):
    opening: Preamble | None
    """Set on the first exchange of the view."""
    run: list[UserSide]
    reply: Reply | None
    """None for the run that is yet to be answered."""
    follows: Reply | None = None
    """The reply before the run, whose calls it answers."""

    @property
    def results(self) -> list[ToolResult]:
        return [message for message in self.run if isinstance(message, ToolResult)]

    @property
    def said(self) -> str:
        """All but the results, as one text: strict chat templates need the roles to alternate."""
        texts = [self.opening.context if self.opening else ""]
        texts += (message.text for message in self.run if not isinstance(message, ToolResult))
        return "\n\n".join(text for text in texts if not is_blank(text))


class History:
    """The bytes of one view. `render` gives the API's messages for an exchange.

    `mark` may change the messages of the last two exchanges, which are never kept.
    """

    def __init__(
        self,
        render: Callable[[Exchange], Iterable[Json]],
        mark: Callable[[list[Json]], None] | None = None,
        *,
        field: str = "messages",
    ) -> None:
        self._field = field
        self._render = render
        self._mark = mark
        self._preamble: Preamble | None = None
        self._settled: list[Message] = []
        self._encoded = bytearray()
        self._load: Callable[[Media], bytes] = lambda media: b""
        self._images: dict[bytes, bytes] = {}

    def image(self, media: Media, prefix: str = "") -> Raw | None:
        """For `render`: a JSON string of the prefix and the image in base64. None if the image is gone."""
        if (name := media.name.encode()) not in self._images:
            if not (data := self._load(media)):
                return None
            self._images[name] = b2a_base64(data, newline=False)
        return Raw(b'"%b\0%b\0"' % (prefix.encode(), name))

    def body(self, request: Request, fields: Mapping[str, Any]) -> Body:
        """A JSON object of `fields`, of which there is at least one, and then the messages."""
        if request.instruction and not request.messages:  # asked once, so there is nothing to keep or mark
            alone = Exchange(request.preamble, [Notice("instruction", request.instruction)], None)
            return [encode({**fields, self._field: list(self._render(alone))})]
        self._load = request.media
        if not self._is_extended_by(request):
            self._preamble, self._settled, self._encoded = request.preamble, [], bytearray()
        exchanges = self._unsettled(request)
        for exchange in exchanges[:-2]:
            self._encoded += encode(list(self._render(exchange)))[1:-1] + b","
            start = len(self._settled)
            self._settled += request.messages[start : start + len(exchange.run) + 1]

        tail = [message for exchange in exchanges[-2:] for message in self._render(exchange)]
        if self._mark:
            self._mark(tail)
        if request.instruction:
            tail.append({"role": "user", "content": request.instruction})
        opening = b',"%b":[' % self._field.encode()
        body = b"".join((encode(fields)[:-1], opening, self._encoded, encode(tail)[1:], b"}"))
        return self._with_images(body) if self._images else [body]

    def _with_images(self, outline: bytes) -> Body:
        pieces = outline.split(b"\0")
        names = pieces[1::2]
        self._images = {name: self._images[name] for name in names}
        pieces[1::2] = [self._images[name] for name in names]
        return pieces

    def _is_extended_by(self, request: Request) -> bool:
        return (
            request.preamble is self._preamble
            and all(map(is_, self._settled, request.messages))
            and any(isinstance(message, Reply) for message in request.messages[len(self._settled) :])
        )

    def _unsettled(self, request: Request) -> list[Exchange]:
        opening = None if self._settled else request.preamble
        exchanges: list[Exchange] = []
        run: list[UserSide] = []
        last = self._settled[-1] if self._settled else None
        follows = last if isinstance(last, Reply) else None
        for message in request.messages[len(self._settled) :]:
            if isinstance(message, Reply):
                exchanges.append(Exchange(opening, run, message, follows))
                opening, run, follows = None, [], message
            else:
                run.append(message)
        return [*exchanges, Exchange(opening, run, None, follows)] if run or opening else exchanges
