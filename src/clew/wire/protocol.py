"""What a wire format provides: a request as bytes, and a reply from the events of a stream."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from clew.engine.events import Reply
from clew.engine.progress import ReasoningDelta, TextDelta
from clew.engine.request import Request

Delta = TextDelta | ReasoningDelta
Body = Sequence[bytes]
"""A request's JSON in pieces. Each image is one, so that no request makes a copy of it."""


class BrokenStreamError(Exception):
    """The stream ended early or could not be read, so all that it held is void."""


class ErrorEventError(Exception):
    """The server reported a failure in mid-stream. The message is the event's data, as sent."""


class Assembler(Protocol):
    """Reads the stream of one reply."""

    def feed(self, data: str) -> Sequence[Delta]:
        """Take the data of one server-sent event, or one line of JSON, and give what can be shown of it."""
        ...

    @property
    def is_over(self) -> bool:
        """The reply's last event has come."""
        ...

    def finish(self) -> Reply:
        """Called when the stream is over. Raises BrokenStreamError if the reply is not."""
        ...


class Wire(Protocol):
    path: str
    """Follows the API's base URL, which ends in its version: `/v1`, as a rule. Ollama's has none."""

    def headers(self, request: Request) -> Mapping[str, str]: ...

    def encode(self, request: Request) -> Body: ...

    def assembler(self) -> Assembler: ...
