"""A program with `clew.Agent` in it. It takes a JSON string a line, and ends each answer with a NUL."""

import asyncio
import json
import sys

import clew


async def main() -> None:
    async with clew.Agent(clew.Options(permission_mode="bypassPermissions")) as agent:
        while line := await asyncio.to_thread(sys.stdin.readline):
            async for event in agent.stream(json.loads(line)):
                if isinstance(event, clew.Result):
                    print(event.text, end="\0", flush=True)


asyncio.run(main())
