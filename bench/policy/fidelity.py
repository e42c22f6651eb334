"""Does a replay bill what the real command is billed? Both are given the same steps, made runnable.

Each recorded Read becomes a Read of a file with that text, and any other call a `cat` of its output, with the
recorded input as its description. The real `clew -p` then runs them, a process for each turn.
"""

import json
import math
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from bench.harness.runs import repository
from clew.engine.events import Reply, ToolCall, ToolResult, Usage, UserMessage
from clew.providers.facts import CLAUDE
from clew.replay.provider import SUMMARY_TOKENS, Provider
from clew.replay.traces import read_trace
from clew.tools.files.lines import numbered
from support.command import CLEW
from support.server import Server, call, empty, say

_MODEL = "claude-opus-5-5"
_CHARACTERS_PER_TOKEN = 2.9  # what a replay assumes of a recording with no usage
_AS_ON_ANTHROPICS_OWN = {"ANTHROPIC_BETAS": "thinking-binding-controls-2026-08-01"}
_READABLE = 50_000  # characters: a longer file would be paged


def bills(trace: Path) -> tuple[float, float]:
    """In dollars: the replay's, and the test server's."""
    with repository() as site, Server() as server:
        records = list(_runnable(trace, site.project))
        copy = site.project.parent / "trace.jsonl"
        copy.write_text("".join(json.dumps(record) + "\n" for record in records))
        env = {**site.env, **server.variables, **_AS_ON_ANTHROPICS_OWN}

        def clew(*arguments: str, text: str = "") -> str:
            command = [CLEW, *arguments, "--model", _MODEL]
            options = {"cwd": site.project, "env": env, "capture_output": True, "text": True}
            return subprocess.run(command, input=text, check=True, **options).stdout

        replayed = json.loads(clew("replay", str(copy), "--json", "--cache", "5m"))["total"]
        server.window, server.reasoning = 1_000_000, True
        server.tokenizer = lambda text: math.ceil(len(text) / _CHARACTERS_PER_TOKEN)
        server.summariser = say(Provider(_CHARACTERS_PER_TOKEN, 0).filler(SUMMARY_TOKENS))
        server.script(*(_step(record) for record in records if record["role"] == "assistant"))
        billed = 0.0
        for turn, record in enumerate(record for record in records if record["role"] == "user"):
            clew("-p", "--dangerously-skip-permissions", *["--continue"] * bool(turn), text=record["text"])
            billed += _settle(server)
        if server.steps_left or server.problems():
            raise RuntimeError(f"{trace.name} did not run as scripted: {server.problems()}")
    return replayed["bill"]["cost_usd"], billed


def _settle(server: Server) -> float:
    """The bill since it was last settled. The requests are let go, as they take hundreds of megabytes."""
    usages = [request.usage for request in server.requests if request.usage]
    server.requests[:] = server.rejected
    price = CLAUDE[_MODEL].price
    return sum(price.of(Usage(one.input, one.cache_read, one.cache_write, one.output)) for one in usages)


def _step(record: dict):
    calls = (call(one["name"], **one["input"]) for one in record["tool_calls"])
    return sum(calls, say(record["text"]) if record["text"] else empty())


def _runnable(trace: Path, project: Path) -> Iterator[dict]:
    events = list(read_trace(trace))
    results = {event.call_id: event.text for event in events if isinstance(event, ToolResult)}
    in_turn = False
    for event in events:
        if isinstance(event, UserMessage):
            if in_turn:
                yield {"role": "assistant", "text": "Stopped.", "tool_calls": []}
            in_turn = True
            yield {"role": "user", "text": f"Next: {event.text}".strip()}
        elif isinstance(event, Reply) and (event.calls or event.text.strip()):
            if not in_turn:
                yield {"role": "user", "text": "Go on."}
            in_turn = bool(event.calls)
            made = [
                _made(one, results.get(one.id, ""), project / f"{event.id}-{at}")
                for at, one in enumerate(event.calls)
            ]
            yield {"role": "assistant", "text": event.text.strip(), "tool_calls": [one for one, _ in made]}
            yield from ({"role": "tool", "id": one["id"], "text": text} for one, text in made)
    if in_turn:
        yield {"role": "assistant", "text": "Stopped.", "tool_calls": []}


def _made(recorded: ToolCall, output: str, file: Path) -> tuple[dict, str]:
    """The call, and what it will give."""
    output = re.sub(r"[\0\r\x1b]", "", output).strip() or "nothing"
    if recorded.name.lower() == "read" and len(output) < _READABLE:
        file.write_text(text := re.sub(r"(?m)^ *\d+[\t→]", "", output))
        read = {"id": file.name, "name": "Read", "input": {"file_path": file.name}}
        return read, numbered(text.split("\n"))
    file.write_text(output)
    given = {"command": f"cat {file.name}", "description": json.dumps(recorded.input)}
    return {"id": file.name, "name": "Bash", "input": given}, output
