"""Chat Completions for a small model, whose every reply the server holds to a JSON schema.

A reply is a thought and one call, so no call is ever malformed. Answering is a call too: a small model
that may answer at once describes a fix instead of making it. Calls and results travel as ordinary text, which
any chat template renders. The schema is no part of the prompt, so it may change without loss of cache.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from clew.engine.events import Block, Message, Notice, Reasoning, Reply, Text, ToolCall, ToolResult, ToolSpec
from clew.engine.progress import ReasoningDelta, TextDelta
from clew.engine.request import Request
from clew.wire.assembly import Fragments, finite
from clew.wire.chat import ChatWire
from clew.wire.chat_stream import ChatAssembler
from clew.wire.history import Json, is_blank
from clew.wire.protocol import Body, BrokenStreamError, Delta

_FORMAT = """
Reply with one JSON object:
{"thought": "what you have learned, and your next step", "tool": "its name", "input": {its fields}}

Tools:"""
_FINISH = ToolSpec(
    "Finish",
    "Give the user your answer, once nothing is left to do.",
    {"type": "object", "properties": {"message": {"type": "string"}}, "required": ["message"]},
)
_OFF_SCHEMA = "the reply did not keep to its schema"
_THOUGHT = "thought"
_LONGEST_THOUGHT = 400  # characters: three sentences, after which a small model only repeats itself

# After a history of JSON a small model would go on in it, and in free prose it soon falls into a loop.
_PROSE = {"grammar": r"root ::= [^{`\x00-\x20] .*", "dry_multiplier": 0.8, "dry_penalty_last_n": 256}

# The schema fixes the order of the fields. Each pattern takes the whole characters that have arrived.
_CHARACTERS = r'(?:[^"\\]|\\[^u]|\\u\w{4})*'
_SO_FAR = (
    rf'\s*\{{\s*"thought"\s*:\s*"({_CHARACTERS})'
    rf'(?:"\s*,\s*"tool"\s*:\s*"Finish"\s*,\s*"input"\s*:\s*\{{\s*"message"\s*:\s*"({_CHARACTERS}))?'
)


class ConstrainedWire:
    path = ChatWire.path

    def __init__(self, model: str) -> None:
        self._model = model

    def headers(self, request: Request) -> Mapping[str, str]:
        return {}

    def encode(self, request: Request) -> Body:
        preamble = request.preamble
        system = "\n".join([preamble.system, _FORMAT, *map(_describe, (*preamble.tools, _FINISH))])
        # The instruction joins the last user message, since strict templates need the roles to alternate.
        instruction = [Notice("instruction", request.instruction)] if request.instruction else []
        messages = [*_as_text(request.messages), *instruction]
        plain = Request(replace(preamble, system=system, tools=()), messages, request.max_tokens)
        form = _PROSE if request.instruction else _response_format(request)
        return ChatWire(self._model, options={"temperature": 0, **form}).encode(plain)

    def assembler(self) -> "ConstrainedAssembler":
        return ConstrainedAssembler(self._model)


def _describe(tool: ToolSpec) -> str:
    return f"- {tool.name}({', '.join(tool.schema.get('properties', ()))}): {tool.description}"


def _as_text(messages: Sequence[Message]) -> Iterator[Message]:
    names: dict[str, str] = {}
    for message in messages:
        if isinstance(message, Reply):
            names = {call.id: call.name for call in message.calls}
            yield Reply((Text("\n".join(_steps(message))),))
        elif isinstance(message, ToolResult):
            # A result arrives in the user's role, so it is marked off from what the user said.
            text = message.text.replace("</tool_response>", "<\\/tool_response>")
            failed = f"{names[message.call_id]} failed.\n" if message.is_error else ""
            yield Notice("result", f"<tool_response>\n{failed}{text}\n</tool_response>")
        else:
            yield message


def _steps(reply: Reply) -> Iterator[str]:
    """Another model's reply has no thought, and may have several calls."""
    thoughts = (
        block.text for block in reply.blocks if isinstance(block, Reasoning) and block.form == _THOUGHT
    )
    thought = next(thoughts, reply.text if reply.calls else "")
    for call in reply.calls or [ToolCall("", _FINISH.name, {"message": reply.text})]:
        yield json.dumps({"thought": thought, "tool": call.name, "input": call.input}, ensure_ascii=False)


def _response_format(request: Request) -> Json:
    # Left to itself, a small model opens by editing a file whose contents it has guessed. After any result
    # the tool's own refusal serves better: a model that looked with `cat` would never learn what it lacks.
    may_edit = any(map(_may_show_a_file, request.messages))
    offered = [tool for tool in request.preamble.tools if may_edit or tool.name != "Edit"]
    schema = {"anyOf": [_step_schema(tool) for tool in (*offered, _FINISH)]}
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "step", "schema": schema}}}


def _may_show_a_file(message: Message) -> bool:
    return isinstance(message, ToolResult) or (isinstance(message, Notice) and message.kind == "handoff")


def _step_schema(tool: ToolSpec) -> Json:
    fields = {
        "thought": {"type": "string", "maxLength": _LONGEST_THOUGHT},
        "tool": {"const": tool.name},
        "input": tool.schema | {"additionalProperties": False},
    }
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


class ConstrainedAssembler:
    """Shows the thought as reasoning and the answer as text, without the JSON. Prose passes through."""

    def __init__(self, model: str) -> None:
        self._chat = ChatAssembler(model)
        self._raw = ""
        self._thought = self._answer = ""

    def feed(self, data: str) -> list[Delta]:
        self._raw += "".join(delta.text for delta in self._chat.feed(data) if isinstance(delta, TextDelta))
        thought, answer = self._so_far()
        deltas: list[Delta] = [
            ReasoningDelta(thought[len(self._thought) :]),
            TextDelta(answer[len(self._answer) :]),
        ]
        self._thought, self._answer = thought, answer
        return [delta for delta in deltas if delta.text]

    @property
    def is_over(self) -> bool:
        return self._chat.is_over

    def finish(self) -> Reply:
        reply = self._chat.finish()
        blocks: list[Block] = []
        if not is_blank(self._thought):
            blocks.append(Reasoning(self._thought, form=_THOUGHT))
        if not is_blank(self._answer):
            blocks.append(Text(self._answer))
        if not self._is_prose and reply.stop == "end" and (call := self._call()).name != _FINISH.name:
            blocks.append(call)
        return replace(reply, blocks=tuple(blocks))

    @property
    def _is_prose(self) -> bool:
        return self._raw.lstrip()[:1] not in ("", "{")

    def _so_far(self) -> tuple[str, str]:
        if self._is_prose:
            return "", self._raw
        found = re.match(_SO_FAR, self._raw)
        thought, answer = found.groups("") if found else ("", "")
        return _unescaped(thought), _unescaped(answer)

    def _call(self) -> ToolCall:
        match _parsed(self._raw):
            case {"tool": str(name), "input": dict(arguments)} if name:
                return ToolCall("", name, arguments)
        raise BrokenStreamError(_OFF_SCHEMA)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text, strict=False, parse_constant=finite, parse_float=finite)
    except (ValueError, RecursionError):
        raise BrokenStreamError(_OFF_SCHEMA) from None


def _unescaped(characters: str) -> str:
    # Fragments holds back the first half of a surrogate pair.
    return Fragments().add(_parsed(f'"{characters}"'))
