"""What every format needs to assemble a reply from a stream: events, text in pieces, calls and usage."""

import json
import math
from codecs import getincrementaldecoder
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from clew.engine.events import Block, Reply, Stop, ToolCall, Usage
from clew.wire.fields import count
from clew.wire.protocol import BrokenStreamError, ErrorEventError

OPENAI_CACHE_LIFE = "30m"  # its default, and its least


def parse_event(data: str) -> Any:
    # The standard parser, since msgspec refuses the half of a surrogate pair that a delta may end on.
    try:
        event = json.loads(data)
    except (ValueError, RecursionError):
        raise BrokenStreamError("an event was not JSON") from None
    fields = event if isinstance(event, dict) else {}
    if fields.get("error") or "error" in (fields.get("type"), fields.get("object")):
        raise ErrorEventError(data)
    return event


class Fragments:
    """Text in pieces. A surrogate pair split between two is joined, and a lone half is replaced."""

    def __init__(self) -> None:
        self._decoder = getincrementaldecoder("utf-16-le")("replace")
        self._pieces: list[str] = []

    def add(self, piece: str) -> str:
        """Gives the whole characters that this piece brings."""
        whole = self._decoder.decode(piece.encode("utf-16-le", "surrogatepass"))
        self._pieces.append(whole)
        return whole

    def text(self) -> str:
        self._pieces.append(self._decoder.decode(b"", final=True))
        return "".join(self._pieces)


def without_surrogates(text: str) -> str:
    """Joins the halves of each surrogate pair, and replaces a lone half."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


class Draft:
    """A reply that is still arriving. Each format's assembler adds `feed` and `finish`."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._text, self._reasoning = Fragments(), Fragments()
        self._refused = False
        self._stop: Stop | None = None
        self._usage: Usage | None = None
        self.is_over = False

    def _reply(self, blocks: Iterable[Block], cost: float | None = None) -> Reply:
        if self._stop is None:
            raise BrokenStreamError("the stream ended before the reply did")
        return Reply(
            tuple(blocks), "refusal" if self._refused else self._stop, self._model, self._usage, cost
        )


def tool_call(call_id: str, name: str, arguments: str) -> ToolCall:
    name = name or "unnamed"  # with none, every later request would be refused
    try:
        parsed = json.loads(arguments.strip() or "{}", parse_constant=finite, parse_float=finite)
    except (ValueError, RecursionError):
        parsed = None
    if isinstance(parsed, dict):
        return ToolCall(call_id, name, parsed)
    return ToolCall(call_id, name, {}, malformed=arguments)


def finite(number: str) -> float:
    """NaN, Infinity and 1e999 could not be written as JSON again."""
    if not math.isfinite(value := float(number)):
        raise ValueError(number)
    return value


def without_cut_call(reply: Reply) -> Reply:
    """Where a reply was cut off, so was a call at its end, even if what came of it happens to parse."""
    is_cut = reply.stop in ("length", "refusal") and reply.blocks and isinstance(reply.blocks[-1], ToolCall)
    return replace(reply, blocks=reply.blocks[:-1]) if is_cut else reply


def openai_usage(
    reported: Any, prompt_field: str, output_field: str, cache_life: str = OPENAI_CACHE_LIFE
) -> Usage | None:
    """In OpenAI's formats the prompt's count includes the cached tokens, and their lifetime is not stated."""
    prompt = count(reported, prompt_field)
    if not prompt:
        return None
    read = count(reported, f"{prompt_field}_details", "cached_tokens")
    written = count(reported, f"{prompt_field}_details", "cache_write_tokens")
    output = count(reported, output_field)
    if prompt < read + written:  # too small to include them: some gateways count them apart
        fresh = prompt
    else:
        fresh = prompt - read - written
        output = max(
            output, count(reported, "total_tokens") - prompt
        )  # Gemini's thinking is only in the total
    return Usage(
        fresh,
        read,
        written,
        output,
        cache_write_1h=written if cache_life == "1h" else 0,
        cache_write_30m=written if cache_life == "30m" else 0,
    )
