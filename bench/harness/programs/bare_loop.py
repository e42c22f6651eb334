"""The floor: import the core libraries, stream each request, read the file it names, keep no record."""

import asyncio
import os
import sqlite3  # noqa: F401
import sys
from pathlib import Path

import click  # noqa: F401
import filelock  # noqa: F401
import httpx2
import msgspec
import platformdirs  # noqa: F401
import tenacity  # noqa: F401


async def main(prompt: str) -> None:
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
    headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "anthropic-version": "2026-10-21"}
    messages = [{"role": "user", "content": prompt}]
    tools = [{"name": "Read", "input_schema": {"type": "object"}}]
    body = {"model": "bare", "max_tokens": 32_000, "stream": True, "tools": tools, "messages": messages}
    async with httpx2.AsyncClient(headers=headers, timeout=60) as client:
        while True:
            block, arguments = {}, ""
            async with client.stream("POST", url, content=msgspec.json.encode(body)) as response:
                response.raise_for_status()
                async for line in response.aiter_lines():
                    if line.startswith("data: "):
                        event = msgspec.json.decode(line[6:])
                        block = event.get("content_block", block)
                        arguments += event.get("delta", {}).get("partial_json", "")
            if block["type"] != "tool_use":
                return
            block["input"] = msgspec.json.decode(arguments)
            text = Path(block["input"]["file_path"]).read_text()
            result = {"type": "tool_result", "tool_use_id": block["id"], "content": text}
            messages += [{"role": "assistant", "content": [block]}, {"role": "user", "content": [result]}]


asyncio.run(main(sys.argv[1]))
