"""One search by Anthropic's hosted tool, as a conversation of its own on the Messages API.

The server runs the tool within a reply, and may pause a long one. To go on, it must be sent back all that it
has said, block for block, so blocks are kept here as they came.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct

from clew.engine.events import Reply
from clew.engine.request import Request
from clew.wire.assembly import parse_event, without_surrogates
from clew.wire.fields import string
from clew.wire.history import Json, is_blank
from clew.wire.messages_stream import MessagesAssembler
from clew.wire.protocol import Body, Delta, Wire

# Later versions filter results by running code, which not every model or gateway can do.
_TOOL = {"type": "web_search_20250305", "name": "web_search"}
_USES = 3  # each is billed, and adds thousands of tokens: enough to reword a query that found nothing


class Query(Struct, frozen=True):
    text: str
    allowed_domains: tuple[str, ...] = ()
    blocked_domains: tuple[str, ...] = ()


class Link(Struct, frozen=True):
    title: str
    url: str
    age: str


class Found(Struct, frozen=True):
    answer: str
    links: tuple[Link, ...]
    searches: int
    """How many the server ran to the end."""
    errors: tuple[str, ...]
    """The server's code for each that failed, such as `too_many_requests`."""


class SearchWire:
    def __init__(self, model: str, query: Query, ordinary: Wire) -> None:
        """`ordinary` is the route's own wire, whose headers a gateway may need."""
        self.path = ordinary.path
        self._model = model
        self._query = query
        self._ordinary = ordinary
        self._said: list[Json] = []

    def headers(self, request: Request) -> Mapping[str, str]:
        return self._ordinary.headers(request)

    def encode(self, request: Request) -> Body:
        query = self._query
        domains = {"allowed_domains": query.allowed_domains, "blocked_domains": query.blocked_domains}
        messages: list[Json] = [{"role": "user", "content": query.text}]
        if said := [block for block in self._said if not _is_blank_text(block)]:
            messages.append({"role": "assistant", "content": said})
        body = {
            "model": self._model,
            "max_tokens": request.max_tokens,
            "stream": True,
            "system": request.preamble.system,
            "tools": [_TOOL | {"max_uses": _USES} | {key: names for key, names in domains.items() if names}],
            "messages": messages,
        }
        return [json.dumps(body).encode()]

    def assembler(self) -> "_Assembler":
        return _Assembler(self._model, self._said.extend)

    def found(self) -> Found:
        """From all the replies so far."""
        answer, searches, errors = "", 0, []
        links: dict[str, Link] = {}
        for block in self._said:
            match block:
                case {"type": "text", "text": str(text)}:
                    answer += text  # a sentence is split into blocks around its citations
                case {"type": "web_search_tool_result", "content": list(results)}:
                    answer, searches = "", searches + 1  # what came before only announced the search
                    for result in results:
                        fields = (string(result, key) for key in ("title", "url", "page_age"))
                        link = Link(*map(without_surrogates, fields))
                        links.setdefault(link.url, link)
                case {"type": "web_search_tool_result"}:
                    errors.append(string(block.get("content"), "error_code") or "unknown")
        return Found(without_surrogates(answer).strip(), tuple(links.values()), searches, tuple(errors))


class _Assembler:
    """Hands over the blocks of a reply only when it is whole, so that a retry repeats none."""

    def __init__(self, model: str, keep: Callable[[Sequence[Json]], None]) -> None:
        self._reply = MessagesAssembler(model)
        self._keep = keep
        self._blocks: dict[int, Json] = {}

    def feed(self, data: str) -> Sequence[Delta]:
        self._reply.feed(data)
        match parse_event(data):
            case {"type": "content_block_start", "index": int(index), "content_block": dict(block)}:
                self._blocks[index] = block
            case {"type": "content_block_delta", "index": int(index), "delta": dict(delta)}:
                _extend(self._blocks.get(index, {}), delta)
        return ()

    @property
    def is_over(self) -> bool:
        return self._reply.is_over

    def finish(self) -> Reply:
        reply = self._reply.finish()
        for block in self._blocks.values():
            with suppress(ValueError):  # it had no input, or was cut off within it
                block["input"] = json.loads(block.pop("partial_json", ""))
        self._keep(list(self._blocks.values()))
        return reply


def _extend(block: Json, delta: Mapping[str, Any]) -> None:
    if "citation" in delta:
        block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
    for field in delta.keys() & {"text", "thinking", "signature", "partial_json"}:
        block[field] = string(block, field) + string(delta, field)


def _is_blank_text(block: Json) -> bool:
    return block.get("type") == "text" and is_blank(string(block, "text"))
