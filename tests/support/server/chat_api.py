"""OpenAI's Chat Completions API, as compatible servers speak it: what it accepts, and how it answers."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from support.server.images import image
from support.server.replies import Failure, Reply, pieces
from support.server.request import Image, Part, RejectionError, Request, Usage
from support.server.shapes import as_json, conform, require, tag_of

PATH = "/v1/chat/completions"
ID_PREFIX = "call_"

_MAX_ID = 40
_UNSIGNED = "skip_thought_signature_validator"
_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_BODY = {
    "model": str,
    "messages": list,
    "stream": bool,
    "stream_options?": dict,
    "max_tokens?": int,
    "max_completion_tokens?": int,
    "tools?": list,
    "tool_choice?": (str, dict),
    "parallel_tool_calls?": bool,
    "prompt_cache_key?": str,
    "reasoning_effort?": str,
    "seed?": int,
    "stop?": (str, list),
    "store?": bool,
    "temperature?": (int, float),
    "top_p?": (int, float),
}
_FUNCTION = {"name": str, "description?": str, "parameters?": dict, "strict?": bool}
_REASONING_FIELDS = ("reasoning_content", "reasoning")
_MESSAGES = {
    "system": {"content": (str, list)},
    "user": {"content": (str, list)},
    "assistant": {"content?": (str, list, type(None)), "tool_calls?": list}
    | {f"{name}?": str for name in _REASONING_FIELDS},
    "tool": {"content": (str, list), "tool_call_id": str},
}
_FINISH = {"end_turn": "stop", "tool_use": "tool_calls", "max_tokens": "length", "refusal": "content_filter"}


def key_of(request: Request) -> str:
    return request.headers.get("authorization", "").removeprefix("Bearer ")


def bad_key() -> RejectionError:
    return RejectionError("key", "Incorrect API key provided.", 401, "invalid_api_key")


def unknown_model(model: str) -> RejectionError:
    message = f"The model `{model}` does not exist or you do not have access to it."
    return RejectionError("model", message, 404, "model_not_found")


def too_long(tokens: int, window: int) -> RejectionError:
    message = (
        f"This model's maximum context length is {window} tokens. However, your messages resulted in "
        f"{tokens} tokens. Please reduce the length of the messages."
    )
    return RejectionError("size", message, code="context_length_exceeded")


def parse(request: Request, extra_keys: Collection[str]) -> list[Part]:
    body = request.body
    conform(body, "", _BODY, extra_keys)
    for key in ("messages", "tools"):
        require(body.get(key) != [], key, "empty array. Expected an array with minimum length 1.")
    for key in ("max_tokens", "max_completion_tokens"):
        require(body.get(key, 1) > 0, key, "integer below minimum value. Expected a value >= 1.")
    parts = [function_tool(tool, f"tools.{index}") for index, tool in enumerate(body.get("tools", ()))]
    for index, message in enumerate(body["messages"]):
        parts += _message(message, f"messages.{index}", extra_keys)
        # OpenAI allows this and a last reply, but the chat templates of many local models do not.
        require(message["role"] != "system" or index == 0, "", "System message must be at the beginning.")
    _check_pairing(body["messages"])
    require(parts[-1].role == "user", "", "Expected last role User or Tool")
    return parts


def function_tool(tool: Any, path: str) -> Part:
    conform(tool, path, {"type": str, "function": dict})
    tag_of(tool, path, "type", ("function",))
    conform(tool["function"], f"{path}.function", _FUNCTION)
    name = tool["function"]["name"]
    require(_NAME.fullmatch(name), f"{path}.function.name", "string does not match pattern.")
    return Part("tools", "tool", as_json(tool["function"]), name=name, path=path)


def _content(content: str | list, path: str, role: str, extra_keys: Collection[str]) -> Iterator[Part]:
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    for index, block in enumerate(blocks):
        place = f"{path}.content.{index}"
        if tag_of(block, place, "type", ("text", "image_url") if role == "user" else ("text",)) == "text":
            conform(block, place, {"type": str, "text": str}, extra_keys)
            yield Part(role, "text", block["text"], path=path)
        else:
            conform(block, place, {"type": str, "image_url": dict})
            conform(block["image_url"], f"{place}.image_url", {"url": str, "detail?": str})
            yield Part(role, "image", "", images=(data_url(block["image_url"]["url"], place),), path=path)


def data_url(url: str, path: str) -> Image:
    kind, found, data = url.partition(";base64,")
    require(found and kind.startswith("data:"), f"{path}.image_url", "Invalid base64 image_url.")
    return image(kind.removeprefix("data:"), data, path)


def _message(message: Any, path: str, extra_keys: Collection[str]) -> list[Part]:
    role = tag_of(message, path, "role", _MESSAGES)
    conform(message, path, _MESSAGES[role], ["role", *extra_keys])
    content = list(_content(message.get("content") or [], path, role, extra_keys))
    texts = [part.text for part in content if part.kind == "text"]
    if role == "tool":
        return [Part("user", "result", "\n".join(texts), message["tool_call_id"], path=path)]
    require(message.get("tool_calls") != [], f"{path}.tool_calls", "empty array.")
    made = message.get("tool_calls", ())
    calls = [_call(call, f"{path}.tool_calls.{at}", extra_keys) for at, call in enumerate(made)]
    if not calls and not (content and all(text.strip() for text in texts)):
        raise RejectionError("empty", f"{path}: a message must have content or tool calls")
    thoughts = [(message[name], "") for name in _REASONING_FIELDS if name in message]
    thoughts += [(one["text"], one["signature"]) for one in message.get("reasoning_details", ())]
    signed = (
        call["extra_content"]["google"]["thought_signature"] for call in made if "extra_content" in call
    )
    thoughts += [("", signature) for signature in signed if signature != _UNSIGNED]
    return [
        *(Part(role, "reasoning", text, signature=signature, path=path) for text, signature in thoughts),
        *content,
        *calls,
    ]


def _call(call: Any, path: str, extra_keys: Collection[str]) -> Part:
    conform(call, path, {"id": str, "type": str, "function": dict}, extra_keys)
    function = call["function"]
    conform(function, f"{path}.function", {"name": str, "arguments": str})
    require(function["name"], f"{path}.function.name", "empty string.")
    try:
        arguments = json.loads(function["arguments"])
    except ValueError:
        arguments = None
    # llama.cpp and vLLM parse them to fill in the chat template.
    require(isinstance(arguments, dict), path, "Failed to parse tool call arguments as JSON")
    return Part("assistant", "call", function["arguments"], call["id"], function["name"], path=path)


def _check_pairing(messages: list[dict]) -> None:
    used: set[str] = set()
    waiting: list[str] = []
    for message in [*messages, {"role": "end"}]:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                raise RejectionError(
                    "pairing",
                    "Invalid parameter: messages with role 'tool' must be a response to a preceeding "
                    "message with 'tool_calls'.",
                )
            waiting.remove(message["tool_call_id"])
        elif waiting:
            raise RejectionError(
                "pairing",
                "An assistant message with 'tool_calls' must be followed by tool messages responding to "
                "each 'tool_call_id'. The following tool_call_ids did not have response messages: "
                + ", ".join(waiting),
            )
        for call in message.get("tool_calls", ()):
            if not 0 < len(call["id"]) <= _MAX_ID:
                raise RejectionError("pairing", f"Invalid tool call id: expected 1 to {_MAX_ID} characters.")
            if call["id"] in used:
                raise RejectionError("pairing", f"Duplicate value for 'tool_call_id' of '{call['id']}'.")
            used.add(call["id"])
            waiting.append(call["id"])


def error_body(failure: Failure) -> dict[str, Any]:
    kind = failure.type or ("server_error" if failure.status >= 500 else "invalid_request_error")
    return {"error": {"message": failure.message, "type": kind, "param": None, "code": failure.code}}


def error_event(body: Any) -> str:
    return f"data: {json.dumps(body)}\n\n"


def _chunk(request: Request, **fields: Any) -> str:
    chunk = {"id": "chatcmpl-test", "object": "chat.completion.chunk", "created": 1, "model": request.model}
    return f"data: {json.dumps(chunk | fields)}\n\n"


def _delta(request: Request, finish: str | None = None, **delta: Any) -> str:
    return _chunk(request, choices=[{"index": 0, "delta": delta, "finish_reason": finish}])


def content_events(request: Request, reply: Reply, usage: Usage | None) -> Iterator[str]:
    yield _delta(request, role="assistant", content=None)
    calls, signed = 0, {}
    for part in reply.parts:
        if (request.dialect, part.kind) == ("gemini", "reasoning"):
            signed = {"extra_content": {"google": {"thought_signature": part.signature}}}
        elif (request.dialect, part.kind) == ("gemini", "call"):  # whole, and with no index
            function = {"name": part.name, "arguments": part.text}
            yield _delta(
                request, tool_calls=[{"id": part.id, "type": "function", "function": function, **signed}]
            )
            signed = {}
        elif (request.dialect, part.kind) == ("openrouter", "reasoning"):
            detail = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
            for piece in pieces(part.text):
                yield _delta(request, reasoning=piece, reasoning_details=[detail | {"text": piece}])
            yield _delta(request, reasoning_details=[detail | {"signature": part.signature}])
        elif part.kind == "call":
            opening = {"id": part.id, "type": "function", "function": {"name": part.name, "arguments": ""}}
            for fields in (opening, *({"function": {"arguments": piece}} for piece in pieces(part.text))):
                yield _delta(request, tool_calls=[{"index": calls, **fields}])
            calls += 1
        else:
            key = "content" if part.kind == "text" else "reasoning_content"
            yield from (_delta(request, **{key: piece}) for piece in pieces(part.text))


def closing_events(request: Request, stop: str, usage: Usage | None) -> Iterator[str]:
    yield _delta(request, _FINISH.get(stop, stop))
    if usage and request.body.get("stream_options", {}).get("include_usage"):
        cost = {"cost": usage.prompt / 1e6} if request.dialect == "openrouter" else {}
        yield _chunk(request, choices=[], usage=_counts(usage) | cost)
    yield "data: [DONE]\n\n"


def asks_only_for_count(request: Request) -> bool:
    return b'tokens":1,"stream":false' in request.raw[:500]


def completion(request: Request, usage: Usage | None) -> dict[str, Any]:
    choice = {"index": 0, "message": {"role": "assistant", "content": "A"}, "finish_reason": "length"}
    whole = {"id": "chatcmpl-test", "object": "chat.completion", "created": 1, "model": request.model}
    return whole | {"choices": [choice]} | ({"usage": _counts(usage)} if usage else {})


def _counts(usage: Usage) -> dict[str, Any]:
    return {
        "prompt_tokens": usage.stated,
        "completion_tokens": usage.output,
        "total_tokens": usage.prompt + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cache_read},
    }
