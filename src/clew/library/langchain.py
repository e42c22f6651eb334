"""Middleware for LangChain's agents. It changes what is sent, and leaves the agent's state whole."""

import json
from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from clew.engine.search.texts import RECALL
from clew.library.codec import Codec
from clew.library.context import Context
from clew.library.conversations import Conversations
from clew.library.host import Summarize
from clew.library.recall import DESCRIPTION
from clew.library.values import plain
from clew.wire.given import text_block
from clew.wire.history import Json

_CALL_BLOCKS = ("tool_use", "tool_call", "function_call")


class _Codec(Codec):
    def is_system(self, message: Any) -> bool:
        return isinstance(message, SystemMessage)

    def read(self, message: Any) -> Json:
        content = message.content
        if isinstance(content, list):
            blocks = (text_block(block) if isinstance(block, str) else plain(block) for block in content)
            content = [block for block in blocks if block.get("type") not in _CALL_BLOCKS]
        if isinstance(message, ToolMessage):
            answer = {"tool_call_id": message.tool_call_id, "is_error": message.status == "error"}
            return {"role": "tool", "content": content, **answer}
        if not isinstance(message, AIMessage):
            role = "system" if self.is_system(message) else getattr(message, "role", "user")
            return {"role": role, "content": content}
        calls = [
            {
                "id": call["id"] or "",
                "function": {"name": call["name"], "arguments": json.dumps(call["args"])},
            }
            for call in message.tool_calls
        ]
        # The providers' integrations send these too, so each needs a result.
        calls += [
            {"id": call["id"] or "", "function": {"name": call["name"] or "unknown", "arguments": "{}"}}
            for call in message.invalid_tool_calls
        ]
        return {"role": "assistant", "content": content, "tool_calls": calls or None}

    def write(self, message: Json, original: Any) -> Any:
        fields = {"content": message.get("content") or ""}
        if message["role"] == "tool":
            fields["tool_call_id"] = message["tool_call_id"]
        if message["role"] == "assistant":
            # An integration makes the blocks for these again, from the calls.
            fields["invalid_tool_calls"] = []
            fields["tool_calls"] = [
                _call(one["id"], **one["function"]) for one in message.get("tool_calls", ())
            ]
        if original is not None:
            return original.model_copy(update=fields)
        return ToolMessage(**fields, status="error") if message["role"] == "tool" else HumanMessage(**fields)


class _Context(Context):
    _codec = _Codec()


class ClewMiddleware(AgentMiddleware[Any, Any, Any]):
    """Fits each request into `window`, and gives the agent the Recall tool.

    `summarize` takes LangChain's messages, the last of which asks for a summary, and returns text.
    """

    def __init__(self, window: int, summarize: Summarize | None = None, *, max_tokens: int = 0) -> None:
        self._conversations = Conversations(_Context, window, summarize, max_tokens)

        def recall(runtime: ToolRuntime, query: str = "", address: str = "") -> str:
            key = _key(runtime.execution_info, runtime.state["messages"])
            return self._conversations.context(key).recall(query, address)

        self.tools = [StructuredTool.from_function(recall, name=RECALL, description=DESCRIPTION)]

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return handler(request.override(messages=self._conversations.fit(**_asked(request)).messages))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        fitted = await self._conversations.afit(**_asked(request))
        return await handler(request.override(messages=fitted.messages))


def _call(call_id: str, name: str, arguments: str) -> Json:
    return {"type": "tool_call", "id": call_id, "name": name, "args": json.loads(arguments)}


def _key(execution: Any, messages: Sequence[BaseMessage]) -> Hashable:
    """LangGraph gives each message an id, which tells conversations apart where there is no thread."""
    return execution and execution.thread_id, *((first.id, first.text) for first in messages[:1])


def _asked(request: ModelRequest[Any]) -> dict[str, Any]:
    reply = next((message for message in reversed(request.messages) if isinstance(message, AIMessage)), None)
    return {
        "key": _key(request.runtime.execution_info, request.state["messages"]),
        "history": request.messages,
        "usage": (reply and reply.usage_metadata) or None,
        "system": request.system_message and request.system_message.text,
        "tools": [tool if isinstance(tool, dict) else convert_to_openai_tool(tool) for tool in request.tools],
    }
