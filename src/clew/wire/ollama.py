"""Ollama's own API. Unlike its copies of the others, it sets the window, and can be told never to cut."""

import json
from collections.abc import Iterator, Mapping

from clew.engine.events import Block, Reasoning, Reply, Text, ToolCall, Usage
from clew.engine.media import media_in
from clew.engine.progress import ReasoningDelta, TextDelta
from clew.engine.quoting import from_clew
from clew.engine.request import Request
from clew.wire.assembly import Draft, parse_event, tool_call
from clew.wire.chat import IMAGES_FOLLOW, function_tool
from clew.wire.fields import as_list, count, string
from clew.wire.history import Exchange, History, Json, caption, is_blank, or_blank
from clew.wire.protocol import Body, BrokenStreamError, Delta

_FORM = "ollama"


class OllamaWire:
    path = "/api/chat"

    def __init__(self, model: str, window: int) -> None:
        self._model, self._window = model, window
        self._history = History(self._render)

    def headers(self, request: Request) -> Mapping[str, str]:
        return {}

    def encode(self, request: Request) -> Body:
        fields: Json = {
            "model": self._model,
            "stream": True,
            "truncate": False,  # or the oldest messages would be dropped
            "shift": False,  # or a long reply would push them out
            "options": {"num_ctx": self._window, "num_predict": request.max_tokens},
        }
        if request.preamble.tools:
            fields["tools"] = [function_tool(spec) for spec in request.preamble.tools]
        return self._history.body(request, fields)

    def assembler(self) -> "OllamaAssembler":
        return OllamaAssembler(self._model)

    def _render(self, exchange: Exchange) -> Iterator[Json]:
        if exchange.opening and not is_blank(exchange.opening.system):
            yield {"role": "system", "content": exchange.opening.system}
        # Calls have no ids here, so a result is known by its place and its tool's name.
        results = {result.call_id: result for result in exchange.results}
        for call in exchange.follows.calls if exchange.follows else ():
            yield {"role": "tool", "tool_name": call.name, "content": or_blank(results[call.id].text)}
        # Most chat templates show images only in the user's messages.
        media = [(one, self._history.image(one)) for one in media_in(exchange.run)]
        captions = [from_clew(caption(one, is_gone=data is None)) for one, data in media]
        said = "\n\n".join(filter(None, [IMAGES_FOLLOW if media else "", *captions, exchange.said]))
        if said or not results:
            images = [data for _, data in media if data is not None]
            yield {"role": "user", "content": or_blank(said), **({"images": images} if images else {})}
        if exchange.reply:
            yield self._assistant(exchange.reply)

    def _assistant(self, reply: Reply) -> Json:
        message: Json = {"role": "assistant", "content": reply.text if reply.calls else or_blank(reply.text)}
        if calls := reply.calls:
            message["tool_calls"] = [
                {"function": {"name": one.name, "arguments": one.input}} for one in calls
            ]
        thoughts = [one.text for one in reply.blocks if isinstance(one, Reasoning) and one.form == _FORM]
        if thoughts and reply.model == self._model:
            message["thinking"] = "".join(thoughts)
        return message


class OllamaAssembler(Draft):
    """A call arrives whole or not at all."""

    def __init__(self, model: str) -> None:
        super().__init__(model)
        self._calls: list[ToolCall] = []

    def feed(self, data: str) -> list[Delta]:
        line = parse_event(data)
        match line:
            case {"done": True}:
                self.is_over = True
                self._stop = "length" if line.get("done_reason") == "length" else "end"
                if prompt := count(line, "prompt_eval_count"):
                    self._usage = Usage(prompt, output=count(line, "eval_count"))
        match line:
            case {"message": dict(message)}:
                return self._take(message)
        return []

    def finish(self) -> Reply:
        blocks: list[Block] = []
        if reasoning := self._reasoning.text():
            blocks.append(Reasoning(reasoning, form=_FORM))
        if not is_blank(text := self._text.text()):
            blocks.append(Text(text))
        return self._reply([*blocks, *self._calls])

    def _take(self, message: Json) -> list[Delta]:
        for call in as_list(message.get("tool_calls")):
            match call:
                case {"function": dict(function)}:
                    arguments = json.dumps(function.get("arguments") or {})
                    self._calls.append(tool_call(string(call, "id"), string(function, "name"), arguments))
                case _:
                    raise BrokenStreamError("a tool call was not an object")
        shown: list[Delta] = []
        if piece := string(message, "thinking"):
            shown.append(ReasoningDelta(self._reasoning.add(piece)))
        if piece := string(message, "content"):
            shown.append(TextDelta(self._text.add(piece)))
        return shown
