"""A reply from the chunks of a Chat Completions stream, with the dialects of compatible servers."""

import json
from typing import Any

from clew.engine.events import Block, Reasoning, Reply, Stop, Text, Usage
from clew.engine.progress import ReasoningDelta, TextDelta
from clew.wire.assembly import (
    OPENAI_CACHE_LIFE,
    Draft,
    Fragments,
    openai_usage,
    parse_event,
    tool_call,
    without_cut_call,
)
from clew.wire.fields import string
from clew.wire.history import Json, is_blank
from clew.wire.protocol import BrokenStreamError, Delta

REASONING_FIELDS = ("reasoning_content", "reasoning")
OPENROUTER_REASONING = "reasoning_details"  # passes on any vendor's signed or encrypted reasoning
GEMINI_SIGNATURE = "extra_content"  # a field of a tool call
# Beside OpenAI's, those of vLLM, Gemini, Mistral and DeepSeek. Gemini adds a colon and the particulars.
_STOPS: dict[str, Stop] = {
    **dict.fromkeys(("length", "max_tokens", "model_length", "repetition", "function_call_filter"), "length"),
    "content_filter": "refusal",
}
_FAILURES = ("error", "network_error", "abort", "aborted", "insufficient_system_resource")


def chat_usage(reported: Any, cache_life: str = OPENAI_CACHE_LIFE) -> Usage | None:
    return openai_usage(reported, "prompt_tokens", "completion_tokens", cache_life)


class _OpenCall:
    def __init__(self) -> None:
        self.id = ""
        self.name = ""
        self.arguments = Fragments()
        self.signature: Json | None = None


class ChatAssembler(Draft):
    def __init__(self, model: str, *, states_cost: bool = False, cache_life: str = OPENAI_CACHE_LIFE) -> None:
        super().__init__(model)
        self._states_cost, self._cache_life = states_cost, cache_life
        self._cost: float | None = None
        self._details: list[Json] = []
        self._reasoning_field = ""
        self._calls: list[_OpenCall] = []
        self._call_at: dict[str, _OpenCall] = {}

    def feed(self, data: str) -> list[Delta]:
        if data.strip() == "[DONE]":
            self._stop, self.is_over = self._stop or "end", True
            return []
        chunk = parse_event(data)
        match chunk:
            case {"usage": dict(usage)}:
                self._take_usage(usage)
        match chunk:
            case {"choices": [dict(choice), *_]}:
                self._take_stop(string(choice, "finish_reason"))
                if isinstance(delta := choice.get("delta"), dict):
                    return self._take_delta(delta)
        return []

    def finish(self) -> Reply:
        blocks: list[Block] = []
        reasoning = self._reasoning.text()
        if any(map(_is_signed, self._details)):
            blocks.append(Reasoning(reasoning, json.dumps(self._details), OPENROUTER_REASONING))
        elif reasoning:
            blocks.append(Reasoning(reasoning, form=self._reasoning_field))
        if not is_blank(text := self._text.text()):
            blocks.append(Text(text))
        for call in self._calls:
            if call.signature:
                blocks.append(Reasoning("", json.dumps(call.signature), GEMINI_SIGNATURE))
            blocks.append(tool_call(call.id, call.name, call.arguments.text()))
        return without_cut_call(self._reply(blocks, self._cost))

    def _take_usage(self, usage: Json) -> None:
        self._usage = chat_usage(usage, self._cache_life) or self._usage
        # With the user's own upstream key, the cost is only OpenRouter's fee.
        if self._states_cost and type(usage.get("cost")) in (int, float) and not usage.get("is_byok"):
            self._cost = usage["cost"]

    def _take_stop(self, reason: str) -> None:
        if reason in _FAILURES:
            raise BrokenStreamError(f"the server gave it up ({reason})")
        if reason:
            self._stop = _STOPS.get(reason.partition(":")[0].lower(), "end")

    def _take_delta(self, delta: Json) -> list[Delta]:
        shown: list[Delta] = []
        for field in REASONING_FIELDS:
            if piece := string(delta, field):
                self._reasoning_field = field
                shown.append(ReasoningDelta(self._reasoning.add(piece)))
                break  # some servers send the same text under both names
        refusal = string(delta, "refusal")
        self._refused |= bool(refusal)
        if piece := string(delta, "content") + refusal:
            shown.append(TextDelta(self._text.add(piece)))
        match delta:
            case {"tool_calls": list(parts)}:
                for part in parts:
                    self._take_call(part)
        if isinstance(details := delta.get(OPENROUTER_REASONING), list):
            for detail in details:
                if isinstance(detail, dict):
                    self._take_detail(detail)
        return shown

    def _take_detail(self, detail: Json) -> None:
        """Text comes in pieces, and then its signature, which is valid only for the whole."""
        last = self._details[-1] if self._details else {}
        is_same = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if not (last and is_same) or _is_signed(last):
            self._details.append(detail)
            return
        for key, value in detail.items():
            if value:
                last[key] = string(last, key) + string(detail, key) if key in ("text", "summary") else value

    def _take_call(self, part: Any) -> None:
        if not isinstance(part, dict):
            raise BrokenStreamError("a tool call was not an object")
        function = part.get("function")
        index, call_id, name = str(part.get("index")), string(part, "id"), string(function, "name")
        call = self._call_at.get(index)
        # Some servers give every call the same index, or none. A name under a new id tells them apart.
        if call is None or (name and call.name and call_id not in ("", call.id)):
            call = self._call_at[index] = _OpenCall()
            self._calls.append(call)
        call.id, call.name = call.id or call_id, call.name or name
        if isinstance(signature := part.get(GEMINI_SIGNATURE), dict):
            call.signature = signature
        match function:
            case {"arguments": str(piece)}:
                call.arguments.add(piece)
            case {"arguments": dict(parsed)}:
                call.arguments.add(json.dumps(parsed))


def _is_signed(detail: Json) -> bool:
    return bool(detail.get("signature") or detail.get("data"))
