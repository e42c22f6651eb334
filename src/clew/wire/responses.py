"""OpenAI's Responses API, with nothing stored there: reasoning comes back encrypted, and is resent."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.json import encode

from clew.engine.events import Block, Media, Reasoning, Reply, Stop, Text, ToolCall, ToolResult
from clew.engine.media import media_in
from clew.engine.progress import ReasoningDelta, TextDelta
from clew.engine.request import Request
from clew.wire.assembly import (
    Draft,
    openai_usage,
    parse_event,
    tool_call,
    without_cut_call,
    without_surrogates,
)
from clew.wire.fields import as_list, count, string
from clew.wire.history import BLANK, Exchange, History, Json, caption, is_blank, or_blank, short_id
from clew.wire.protocol import Body, Delta, ErrorEventError

_FORM = "reasoning_item"
_LONGEST_ID = 64
_LEAST_OUTPUT = 16  # the API refuses a lower limit


class ResponsesWire:
    """`reasoning` is that field of the request, for a model known to reason. `scope` names the project.

    With `phases`, each of the model's messages is labelled as commentary or as the final answer.
    """

    path = "/responses"

    def __init__(
        self, model: str, *, reasoning: Json | None = None, phases: bool = False, scope: str = ""
    ) -> None:
        self._model, self._reasoning, self._phases, self._scope = model, reasoning, phases, scope
        self._history = History(self._render, field="input")

    def headers(self, request: Request) -> Mapping[str, str]:
        return {}

    def encode(self, request: Request) -> Body:
        system = request.preamble.system
        # It routes requests that begin alike to one cache, so it must outlast a rewrite and a resume.
        cache_key = hashlib.sha256(f"{self._scope}\0{system}".encode(errors="replace")).hexdigest()[:32]
        fields: Json = {
            "model": self._model,
            "max_output_tokens": max(_LEAST_OUTPUT, request.max_tokens),
            "stream": True,
            "store": False,
            "truncation": "disabled",
            "prompt_cache_key": cache_key,
        }
        if self._reasoning is not None:
            fields |= {"reasoning": self._reasoning, "include": ["reasoning.encrypted_content"]}
        if not is_blank(system):
            fields["instructions"] = system
        if tools := request.preamble.tools:
            # Strict is the default here, and would make every optional field required.
            function = {"type": "function", "strict": False}
            fields["tools"] = [
                function | {"name": tool.name, "description": tool.description, "parameters": tool.schema}
                for tool in tools
            ]
        return self._history.body(request, fields)

    def assembler(self) -> "ResponsesAssembler":
        return ResponsesAssembler(self._model)

    def without_summaries(self) -> "ResponsesWire | None":
        """The same wire, asking for no summaries of the reasoning. None if this one asks for none."""
        if not self._reasoning or "summary" not in self._reasoning:
            return None
        reasoning = {key: value for key, value in self._reasoning.items() if key != "summary"}
        return ResponsesWire(self._model, reasoning=reasoning, phases=self._phases, scope=self._scope)

    def _render(self, exchange: Exchange) -> Iterator[Json]:
        results = exchange.results
        for result in results:
            text, images = or_blank(result.text), list(self._images(result.media))
            yield {
                "type": "function_call_output",
                "call_id": short_id(result.call_id, _LONGEST_ID),
                "output": [_text(text), *images] if images else text,
            }
        said = exchange.said
        images = list(self._images(media_in(one for one in exchange.run if not isinstance(one, ToolResult))))
        if said or images or not results:
            yield {"role": "user", "content": [_text(or_blank(said)), *images] if images else or_blank(said)}
        if exchange.reply:
            yield from self._items(exchange.reply)

    def _images(self, images: Sequence[Media]) -> Iterator[Json]:
        for media in images:
            url = self._history.image(media, f"data:{media.type};base64,")
            yield _text(caption(media, is_gone=url is None))
            if url is not None:
                yield {"type": "input_image", "image_url": url, "detail": "auto"}

    def _items(self, reply: Reply) -> list[Json]:
        texts = [at for at, block in enumerate(reply.blocks) if isinstance(block, Text)]
        items: list[Json] = []
        for at, block in enumerate(reply.blocks):
            match block:
                case Text(text) if not is_blank(text):
                    items.append(self._message(text, is_answer=at == texts[-1] and not reply.calls))
                case ToolCall():
                    call = {"type": "function_call", "call_id": short_id(block.id, _LONGEST_ID)}
                    items.append(call | {"name": block.name, "arguments": encode(block.input).decode()})
                case Reasoning() if block.form == _FORM and reply.model == self._model:
                    items.append(_reasoning(block, f"rs_{reply.id}_{at}"))
        while items and items[-1]["type"] == "reasoning":  # it is refused without the item that followed it
            items.pop()
        return items or [self._message(BLANK, is_answer=True)]

    def _message(self, text: str, *, is_answer: bool) -> Json:
        phase = {"phase": "final_answer" if is_answer else "commentary"} if self._phases else {}
        return {"type": "message", "role": "assistant", **phase, "content": text}


def _text(text: str) -> Json:
    return {"type": "input_text", "text": text}


def _reasoning(block: Reasoning, spare_id: str) -> Json:
    if not block.signature:  # an open model's, which is not hidden
        content = [{"type": "reasoning_text", "text": block.text}]
        return {"type": "reasoning", "id": spare_id, "summary": [], "content": content}
    item_id, _, encrypted = block.signature.partition(" ")
    summary = [{"type": "summary_text", "text": block.text}] if block.text else []
    return {"type": "reasoning", "id": item_id, "summary": summary, "encrypted_content": encrypted}


class ResponsesAssembler(Draft):
    """Deltas are only shown. The reply is made of finished items, as only those have their encrypted part."""

    def __init__(self, model: str) -> None:
        super().__init__(model)
        self._items: list[Json] = []

    def feed(self, data: str) -> list[Delta]:
        event = parse_event(data)
        kind, piece = string(event, "type").removeprefix("response."), string(event, "delta")
        match kind:
            case "output_text.delta" | "refusal.delta" if piece:
                self._refused |= kind == "refusal.delta"
                return [TextDelta(self._text.add(piece))]
            case "reasoning_summary_text.delta" | "reasoning_text.delta" if piece:
                return [ReasoningDelta(self._reasoning.add(piece))]
            case "reasoning_summary_part.added" if count(event, "summary_index"):
                return [ReasoningDelta("\n\n")]
            case "output_item.done" if isinstance(event.get("item"), dict):
                self._items.append(event["item"])
            case "completed" | "incomplete" | "failed" if isinstance(event.get("response"), dict):
                self._end(kind, event["response"])
        return []

    def finish(self) -> Reply:
        return without_cut_call(self._reply(filter(None, map(_block, self._items))))

    def _end(self, kind: str, response: Json) -> None:
        if kind == "failed":
            raise ErrorEventError(json.dumps({"error": response.get("error") or "no reason given"}))
        # A gateway may give the items only here.
        self._items = self._items or [
            item for item in as_list(response.get("output")) if isinstance(item, dict)
        ]
        filtered = string(response.get("incomplete_details"), "reason") == "content_filter"
        cut_short: Stop = "refusal" if filtered else "length"
        self._stop, self.is_over = "end" if kind == "completed" else cut_short, True
        self._usage = openai_usage(response.get("usage"), "input_tokens", "output_tokens")


def _block(item: Json) -> Block | None:
    match item.get("type"):
        case "message" if not is_blank(text := _joined(item.get("content"), "")):
            return Text(text)
        case "function_call":
            return tool_call(string(item, "call_id"), string(item, "name"), string(item, "arguments"))
        case "reasoning" if encrypted := string(item, "encrypted_content"):
            return Reasoning(_joined(item.get("summary"), "\n\n"), f"{string(item, 'id')} {encrypted}", _FORM)
        case "reasoning" if text := _joined(item.get("content"), "\n\n"):
            return Reasoning(text, form=_FORM)
    return None


def _joined(parts: Any, between: str) -> str:
    texts = (string(part, "text") or string(part, "refusal") for part in as_list(parts))
    return without_surrogates(between.join(texts))
