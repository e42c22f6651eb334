"""The vendors' own clients, pointed at the test server, and short ways to write their messages."""

import anthropic
import httpx2
import openai

from support.environment import DUMMY_KEY
from support.server import Server


def client_options(key: str = DUMMY_KEY) -> dict:
    """The server has no TLS, and an SDK's own client would load the certificates once for each proxy."""
    return {"api_key": key, "max_retries": 0, "http_client": httpx2.Client(verify=False, trust_env=False)}


def ask_anthropic(server: Server, messages: list, *, key: str = DUMMY_KEY, **fields):
    with (
        anthropic.Anthropic(base_url=server.url, **client_options(key)) as client,
        client.messages.stream(**{"model": "m", "max_tokens": 100, "messages": messages, **fields}) as stream,
    ):
        return stream.get_final_message()


def ask_openai(server: Server, messages: list, *, key: str = DUMMY_KEY, **fields):
    fields = {"model": "m", "messages": messages, "stream_options": {"include_usage": True}, **fields}
    with (
        openai.OpenAI(base_url=f"{server.url}/v1", **client_options(key)) as client,
        client.chat.completions.stream(**fields) as stream,
    ):
        return stream.until_done().current_completion_snapshot


def text(words: str, ttl: str | None = None) -> dict:
    marker = {"cache_control": {"type": "ephemeral", "ttl": ttl}} if ttl else {}
    return {"type": "text", "text": words, **marker}


def user(*blocks: str | dict) -> dict:
    return {"role": "user", "content": [text(block) if isinstance(block, str) else block for block in blocks]}


def assistant(*blocks: str | dict) -> dict:
    return {**user(*blocks), "role": "assistant"}


def use(id: str) -> dict:
    return {"type": "tool_use", "id": id, "name": "Read", "input": {}}


def result(id: str, content: str = "ok") -> dict:
    return {"type": "tool_result", "tool_use_id": id, "content": content}
