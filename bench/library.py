"""Recorded sessions through `Context.fit`, as their loops would have called it: before every reply.

Each request is judged by the test server's rules and counted by its tokenizer, outside the timing.
Run it: PYTHONPATH=tests python -m bench.library TRACES
"""

import os
import statistics
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click

import clew
from clew.engine.events import Notice, Reply, ToolResult, UserMessage
from clew.replay.traces import read_trace, traces_in
from support import histories
from support.server.request import RejectionError

WINDOWS = (8_000, 32_000, 200_000)
TARGET_MS = 2.0
_SYSTEM = "You are a coding agent. Work carefully, and check what you change. " * 20
_SUMMARY = "The work goes on as planned, and several things remain to be checked. " * 40
_COLUMNS = "{:>8} {:<10}" + "{:>10}" * 9


def requests_in(path: Path, api: str) -> Iterator[list]:
    """The history before each reply. It is the same list each time, as in a real loop."""
    history = [] if api == "anthropic" else [{"role": "system", "content": _SYSTEM}]
    for event in read_trace(path):
        last = history[-1] if history else {"role": "system"}
        match event:
            case UserMessage():
                history.append(histories.user(event.text))
            case Notice():
                history.append(histories.user(clew.not_user(event.text)))
            case ToolResult():
                history += histories.results(api, (event.call_id, event.text, event.is_error))
            case Reply():
                if last["role"] in ("user", "tool"):
                    yield history
                calls = [(call.id, call.name, call.input) for call in event.calls]
                history.append(histories.assistant(api, event.text, calls))


def measure(paths: list[Path], window: int, api: str) -> tuple[list[float], Counter]:
    times, counts = [], Counter()
    fixed = {"tools": [clew.recall_tool(api)]} | ({"system": _SYSTEM} if api == "anthropic" else {})
    for path in paths:
        with clew.Context(window, lambda messages: _SUMMARY, **fixed) as context:
            for history in requests_in(path, api):
                began = time.perf_counter()
                fitted = context.fit(history)
                times.append((time.perf_counter() - began) * 1000)
                counts.update(change.kind for change in fitted.changes)
                try:
                    tokens = histories.judged(api, fitted.messages, **fixed).tokens
                except RejectionError as rejection:
                    counts["invalid"] += 1
                    print(f"{path.name}, message {len(history)}: {rejection}", file=sys.stderr)
                else:
                    counts["over"] += tokens >= window
                    counts["largest"] = max(counts["largest"], tokens)
    return times, counts


@click.command(help=__doc__)
@click.argument("traces", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--window", "windows", type=int, multiple=True, default=WINDOWS)
def main(traces: Path, windows: tuple[int, ...]) -> None:
    if not (paths := traces_in(traces)):
        raise click.UsageError(f"There are no traces in {traces}.")
    print(f"{len(paths)} traces, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}. Times are in ms.\n")
    heading = ("Calls", "Invalid", "Over", "Largest", "Rewrites", "Median", "Mean", "99%", "Longest")
    print(_COLUMNS.format("Window", "Format", *heading))
    missed = False
    for window in windows:
        for api in histories.APIS:
            times, counts = measure(paths, window, api)
            median, rewrites = statistics.median(times), counts["cleared"] + counts["compacted"]
            spread = (median, statistics.mean(times), statistics.quantiles(times, n=100)[-1], max(times))
            figures = (len(times), counts["invalid"], counts["over"], counts["largest"], rewrites)
            print(_COLUMNS.format(window, api, *figures, *(f"{ms:.2f}" for ms in spread)), flush=True)
            missed |= bool(counts["invalid"] or counts["over"]) or median >= TARGET_MS
    sys.exit(missed)


if __name__ == "__main__":
    main()
