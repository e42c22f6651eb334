"""A capability for pydantic-ai's agents. It changes what is sent, and leaves the run's history whole.

A `ModelRequest` mixes system, user and tool parts, so each of its parts is fitted as a message of its own.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from pydantic import ConfigDict, TypeAdapter
from pydantic_ai import FunctionToolset, RunContext, Tool
from pydantic_ai import messages as parts
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models import ModelRequestContext
from pydantic_core import to_json

from clew.engine.search.texts import RECALL
from clew.library.codec import Codec
from clew.library.context import Context
from clew.library.conversations import Conversations
from clew.library.host import Summarize
from clew.library.recall import DESCRIPTION, not_user
from clew.wire.given import blocks_of, text_block
from clew.wire.history import BLANK, Json

_ITEMS: TypeAdapter[list[Any]] = TypeAdapter(
    list[parts.UserContent], config=ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
)
_CONVERSATION = (
    parts.ModelResponse,
    parts.UserPromptPart,
    parts.ToolReturnPart,
    parts.RetryPromptPart,
    parts.RetryFeedbackPart,
    parts.SpeechPart,
)
"""Any other part instructs the model or configures the run, so it outlasts a rewrite as a system message."""


class _Codec(Codec):
    def is_system(self, message: Any) -> bool:
        return not isinstance(message, _CONVERSATION)

    def read(self, message: Any) -> Json:
        match message:
            case parts.ModelResponse():
                said = [(at, part) for at, part in enumerate(message.parts) if part.part_kind != "tool-call"]
                blocks = [_said(part) | {"part": at} for at, part in said]
                return {"role": "assistant", "content": blocks, "tool_calls": _calls(message) or None}
            case parts.ToolReturnPart():
                output = message.model_response_str()
                content = _blocks([*filter(str.strip, [output]), *message.files]) if message.files else output
                return _result(message.tool_call_id, content, failed=message.outcome != "success")
            case parts.RetryPromptPart() if message.tool_name:
                return _result(message.tool_call_id, message.model_response(), failed=True)
            case parts.RetryPromptPart() | parts.RetryFeedbackPart():
                return {"role": "user", "content": not_user(message.model_response())}
            case parts.UserPromptPart(content=given):
                return {"role": "user", "content": given if isinstance(given, str) else _blocks(given)}
            case parts.SpeechPart():
                return {"role": "user", "content": message.transcript or BLANK}
        text = getattr(message, "content", None)
        return {"role": "system", "content": text if isinstance(text, str) else _json(message)}

    def write(self, message: Json, original: Any) -> Any:
        content = message.get("content") or []
        if message["role"] == "assistant":
            calls = zip(original.tool_calls, message.get("tool_calls", ()), strict=True)
            kept = [original.parts[block["part"]] for block in content]
            return replace(
                original, parts=kept + [replace(one, tool_call_id=now["id"]) for one, now in calls]
            )
        items = content if isinstance(content, str) else [_item(block) for block in blocks_of(content)]
        if message["role"] == "user":
            return parts.UserPromptPart(items)
        name = getattr(original, "tool_name", "unknown")
        outcome = getattr(original, "outcome", "failed")
        return parts.ToolReturnPart(name, items, message["tool_call_id"], outcome=outcome)  # type: ignore[arg-type]

    def gather(self, messages: list[Any]) -> list[Any]:
        gathered: list[parts.ModelMessage] = []
        for is_response, group in groupby(messages, lambda one: isinstance(one, parts.ModelResponse)):
            run = list(group)
            gathered += run if is_response else [parts.ModelRequest(run)]
        return gathered


class _Context(Context):
    _codec = _Codec()


class ClewCapability(AbstractCapability[Any]):
    """Fits each request into `window`, and gives the agent the Recall tool.

    `summarize` takes pydantic-ai's messages, the last of which asks for a summary, and returns text.
    """

    def __init__(self, window: int, summarize: Summarize | None = None, *, max_tokens: int = 0) -> None:
        super().__init__()
        self._conversations = Conversations(_Context, window, summarize, max_tokens)

    @classmethod
    def get_serialization_name(cls) -> None:
        """It holds a function, so no spec can describe it."""

    def get_toolset(self) -> FunctionToolset[Any]:
        def recall(ctx: RunContext[Any], query: str = "", address: str = "") -> str:
            return self._conversations.context(_key(ctx)).recall(query, address)

        return FunctionToolset([Tool(recall, name=RECALL, description=DESCRIPTION)])

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        given, parameters = request_context.messages, request_context.model_request_parameters
        history = [one for each in given for one in ([each] if each.kind == "response" else each.parts)]
        reply = next((each for each in reversed(given) if isinstance(each, parts.ModelResponse)), None)
        fitted = await self._conversations.afit(
            _key(ctx),
            history,
            usage=reply and reply.usage,
            system="\n\n".join(part.content for part in parameters.instruction_parts or ()),
            tools=[
                {"name": tool.name, "description": tool.description, "schema": tool.parameters_json_schema}
                for tool in (*parameters.function_tools, *parameters.output_tools)
            ],
        )
        if fitted.messages == history:
            return request_context
        *earlier, last = _Context._codec.gather(fitted.messages)
        if last.kind == given[-1].kind == "request":  # it carries the instructions
            last = replace(given[-1], parts=last.parts)
        return replace(request_context, messages=[*earlier, last])


def _key(ctx: RunContext[Any]) -> Hashable:
    return ctx.conversation_id or ctx.run_id


def _json(value: object) -> str:
    return to_json(value, bytes_mode="base64", exclude_none=True, fallback=str).decode()


def _said(part: parts.ModelResponsePart) -> Json:
    match part:
        case parts.TextPart():
            return text_block(part.content)
        case parts.ThinkingPart():
            return {"type": "thinking", "thinking": part.content, "signature": part.signature}
        case parts.FilePart():
            return text_block(f"({part.content.media_type})")
    return text_block(_json(part))


def _calls(response: parts.ModelResponse) -> list[Json]:
    return [
        {
            "id": call.tool_call_id,
            "function": {"name": call.tool_name, "arguments": _json(call.args_as_dict())},
        }
        for call in response.tool_calls
    ]


def _result(call_id: str, content: str | list[Json], *, failed: bool) -> Json:
    return {"role": "tool", "tool_call_id": call_id, "content": content, "is_error": failed}


def _blocks(items: Sequence[Any]) -> list[Json]:
    return [
        text_block(item if isinstance(item, str) else item.content)
        if isinstance(item, str | parts.TextContent)
        else {"type": "file", "item": _ITEMS.dump_python([item], mode="json")[0]}
        for item in items
        if not isinstance(item, parts.CachePoint)
    ]


def _item(block: Json) -> Any:
    return block["text"] if block["type"] == "text" else _ITEMS.validate_json(_json([block["item"]]))[0]
