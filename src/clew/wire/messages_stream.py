"""A reply from the events of Anthropic's Messages API. Events and blocks of unknown types are passed over."""

import json
from typing import Any

from clew.engine.events import Block, Reasoning, Reply, Stop, Text, Usage
from clew.engine.progress import ReasoningDelta, TextDelta
from clew.wire.assembly import Fragments, parse_event, tool_call, without_cut_call
from clew.wire.fields import count, string
from clew.wire.history import Json, is_blank
from clew.wire.protocol import BrokenStreamError, Delta

_STOPS: dict[str, Stop] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "server_timeout": "length",
    "refusal": "refusal",
    "pause_turn": "pause",
}
# Where each type of block has its text, in its first event and in its deltas.
_TEXT_FIELDS = {"text": "text", "thinking": "thinking", "tool_use": "partial_json"}


class _OpenBlock:
    def __init__(self, start: Json) -> None:
        self._start = start
        self._type = string(start, "type")
        self._text = Fragments()
        self._signature = ""

    def add(self, part: Json) -> list[Delta]:
        self._signature += string(part, "signature")
        shown = self._text.add(string(part, _TEXT_FIELDS.get(self._type, "")))
        if not shown or self._type == "tool_use":
            return []
        return [TextDelta(shown) if self._type == "text" else ReasoningDelta(shown)]

    def close(self) -> Block | None:
        text = self._text.text()
        match self._type:
            case "text" if not is_blank(text):
                return Text(text)
            case "thinking":
                return Reasoning(text, self._signature)
            case "redacted_thinking":
                return Reasoning("", string(self._start, "data"), "redacted_thinking")
            case "tool_use":
                arguments = text or json.dumps(self._start.get("input") or {})
                return tool_call(string(self._start, "id"), string(self._start, "name"), arguments)
        return None


class MessagesAssembler:
    def __init__(self, model: str) -> None:
        self._model = model
        self._blocks: list[_OpenBlock] = []
        self._block_at: dict[int, _OpenBlock] = {}
        self._stop: Stop = "end"
        self._usage = Usage()
        self.is_over = False

    def feed(self, data: str) -> list[Delta]:
        match parse_event(data):
            case {"type": "content_block_delta", "index": int(index), "delta": dict(delta)}:
                if index not in self._block_at:
                    raise BrokenStreamError("a block went on that had not begun")
                return self._block_at[index].add(delta)
            case {"type": "content_block_start", "index": int(index), "content_block": dict(start)}:
                block = self._block_at[index] = _OpenBlock(start)
                self._blocks.append(block)
                return block.add(start)
            case {"type": "message_start", "message": {"usage": usage}}:
                self._count(usage)
            case {"type": "message_delta", "delta": {"stop_reason": "schema_enforcement_failed"}}:
                raise BrokenStreamError("the reply did not keep to its schema")
            case {"type": "message_delta"} as event:
                self._stop = _STOPS.get(string(event.get("delta"), "stop_reason"), self._stop)
                self._count(event.get("usage"))
            case {"type": "message_stop"}:
                self.is_over = True
        return []

    def finish(self) -> Reply:
        if not self.is_over:
            raise BrokenStreamError("the stream ended before the reply did")
        blocks = [closed for block in self._blocks if (closed := block.close())]
        usage = self._usage if self._usage.prompt else None
        match self._stop, blocks:
            case "length" | "refusal", [*whole, Reasoning(signature="")]:  # unsigned, it cannot go back
                return Reply(tuple(whole), self._stop, self._model, usage)
        return without_cut_call(Reply(tuple(blocks), self._stop, self._model, usage))

    def _count(self, reported: Any) -> None:
        """Reports are running totals, and a later one may give nothing, or 0, for what has not changed."""
        known = self._usage
        read = count(reported, "cache_read_input_tokens") or known.cache_read
        written = count(reported, "cache_creation_input_tokens") or known.cache_write
        # A gateway may open with a guess at the whole prompt, and learn the cached part only at the end.
        regrouped = read + written > known.cache_read + known.cache_write and "input_tokens" in reported
        self._usage = Usage(
            count(reported, "input_tokens") or (0 if regrouped else known.input),
            read,
            written,
            count(reported, "output_tokens") or known.output,
            count(reported, "cache_creation", "ephemeral_1h_input_tokens") or known.cache_write_1h,
            searches=count(reported, "server_tool_use", "web_search_requests") or known.searches,
        )
