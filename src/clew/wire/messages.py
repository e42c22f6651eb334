"""Anthropic's Messages API.

A request uses the four cache markers that the API allows: after the system prompt, after the context, where
the previous request ended, and where this one ends. The third finds the last entry however many blocks have
come since, where the API's own search looks back only twenty.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Literal

from clew.engine.events import Block, Media, Notice, Reasoning, Reply, Text, ToolCall, ToolResult, UserMessage
from clew.engine.request import Request
from clew.wire.history import BLANK, Exchange, History, Json, caption, is_blank, or_blank
from clew.wire.messages_stream import MessagesAssembler
from clew.wire.protocol import Body

BINDING_BETA = "thinking-binding-controls-2026-08-01"
_VERSION = "2023-06-01"  # the one that every compatible server knows
_REASONING = ("thinking", "redacted_thinking")

CacheLife = Literal["5m", "1h"]


class MessagesWire:
    path = "/messages"

    def __init__(
        self,
        model: str,
        *,
        cache: CacheLife | None = "5m",
        thinks: bool = False,
        effort: str | None = None,
        betas: Sequence[str] = (),
    ) -> None:
        self._model = model
        self._thinks = thinks
        self._effort = effort
        self._betas = [beta for beta in betas if beta != BINDING_BETA]
        control = {"type": "ephemeral", "ttl": "1h"} if cache == "1h" else {"type": "ephemeral"}
        self._marker = {"cache_control": control} if cache else {}
        self._history = History(self._render, self._mark_ends)

    def headers(self, request: Request) -> Mapping[str, str]:
        betas = [*self._betas, BINDING_BETA] if request.drop_stale_reasoning else self._betas
        return {"anthropic-version": _VERSION} | ({"anthropic-beta": ",".join(betas)} if betas else {})

    def encode(self, request: Request) -> Body:
        fields: Json = {"model": self._model, "max_tokens": request.max_tokens, "stream": True}
        if self._thinks or request.drop_stale_reasoning:
            # Without `display`, the prose that the newest models write between calls arrives empty.
            fields["thinking"] = {"type": "adaptive", "display": "summarized"}
        if request.drop_stale_reasoning:
            fields["thinking"]["block_binding"] = {"prefix_mismatch_behavior": "drop_block"}
        if self._effort:
            fields["output_config"] = {"effort": self._effort}
        if tools := request.preamble.tools:
            fields["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
                for tool in tools
            ]
        if not is_blank(request.preamble.system):
            fields["system"] = [_text(request.preamble.system) | self._marker]
        return self._history.body(request, fields)

    def assembler(self) -> MessagesAssembler:
        return MessagesAssembler(self._model)

    def _render(self, exchange: Exchange) -> Iterator[Json]:
        context = exchange.opening.context if exchange.opening else ""
        blocks = [] if is_blank(context) else [_text(context) | self._marker]
        results = [self._result(message) for message in exchange.run if isinstance(message, ToolResult)]
        blocks += results
        # What the user says opens a message, so that it is never taken for a part of a tool's output.
        is_occupied = bool(results)
        for message in exchange.run:
            if isinstance(message, ToolResult) or is_blank(message.text):
                continue
            if isinstance(message, UserMessage):
                if is_occupied:
                    yield {"role": "user", "content": blocks}
                    blocks = []
                is_occupied = True
            blocks.append(_text(message.text))
            if isinstance(message, Notice):
                blocks += self._images(message.media)
        yield {"role": "user", "content": blocks or [_text(BLANK)]}
        if exchange.reply:
            yield {"role": "assistant", "content": self._said(exchange.reply)}

    def _result(self, result: ToolResult) -> Json:
        text, images = or_blank(result.text), list(self._images(result.media))
        block: Json = {
            "type": "tool_result",
            "tool_use_id": _id(result.call_id),
            "content": [_text(text), *images] if images else text,
        }
        return block | {"is_error": True} if result.is_error else block

    def _images(self, images: Sequence[Media]) -> Iterator[Json]:
        for media in images:
            data = self._history.image(media)
            yield _text(caption(media, is_gone=data is None))
            if data is not None:
                yield {"type": "image", "source": {"type": "base64", "media_type": media.type, "data": data}}

    def _said(self, reply: Reply) -> list[Json]:
        blocks = [sent for block in reply.blocks if (sent := _block(block, reply.model == self._model))]
        return blocks if any(block["type"] not in _REASONING for block in blocks) else [*blocks, _text(BLANK)]

    def _mark_ends(self, messages: list[Json]) -> None:
        """Puts a cache marker where this request ends, and one where the previous request did."""
        before_replies = [one for one, after in pairwise(messages) if after["role"] == "assistant"]
        for message in (messages[-1], *before_replies[-1:]):
            markable = [block for block in message["content"] if block["type"] not in _REASONING]
            markable[-1].update(self._marker)


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _block(block: Block, own: bool) -> Json | None:
    match block:
        case Text(text) if not is_blank(text):
            return _text(text)
        case ToolCall():
            return {"type": "tool_use", "id": _id(block.id), "name": block.name, "input": block.input}
        case Reasoning(form="thinking") if own:
            return {"type": "thinking", "thinking": block.text, "signature": block.signature}
        case Reasoning(form="redacted_thinking") if own:
            return {"type": "redacted_thinking", "data": block.signature}
    return None


def _id(call_id: str) -> str:
    """Another provider's id, such as `functions.Read:0`, in the characters that this API allows."""
    return re.sub(r"[^A-Za-z0-9_-]", lambda found: f"-{ord(found[0]):x}", call_id)
