"""Whether drawing a reply takes time in proportion to its length, and how long it holds the event loop."""

import asyncio
import statistics
import time
from collections.abc import Callable, Iterator

from bench.harness.report import Row
from bench.harness.runs import repeats
from clew.engine.events import Reply
from clew.engine.progress import TextDelta
from clew.terminal.transcript import Transcript

_LINES, _QUICK_LINES = 20_000, 1_000
_DELTA = 40  # characters
_REDRAW_EVERY = 100  # deltas


def _lines(line: str, count: int) -> str:
    return "".join(line.format(number) for number in range(count))


_SECTION = "## Part {0}\n\nSome **prose** with `code`.\n\n- one\n- two\n\n```python\nx = {0}\n```\n"
_SHAPES: dict[str, Callable[[int], str]] = {
    "mixed": lambda count: _lines(_SECTION, count // _SECTION.count("\n")),
    "one code block": lambda count: "```python\n" + _lines("total = add(total, {}, 'x')  # why\n", count),
    "one list": lambda count: _lines("- item {} with `code` and **weight**\n", count),
    "one table": lambda count: "| n | name |\n|--:|---|\n" + _lines("| {} | some `name` |\n", count),
    "one paragraph": lambda count: _lines("Sentence {} has `code` and **weight**, and goes on. ", count),
}


async def _draw(text: str, delta: int) -> tuple[float, list[float]]:
    """Processor seconds in all, and those of each turn of the event loop and each redraw."""
    transcript = Transcript(lambda _: None, lambda: 100, {})
    transcript(Reply(()))
    await transcript.settled()
    turns: list[float] = []

    async def turn() -> None:
        began = time.thread_time()
        await asyncio.sleep(0)
        turns.append(time.thread_time() - began)

    began = time.thread_time()
    for number, start in enumerate(range(0, len(text), delta)):
        transcript(TextDelta(text[start : start + delta]))
        await turn()
        if number % _REDRAW_EVERY == 0:
            before = time.thread_time()
            transcript.live(30)
            turns.append(time.thread_time() - before)
    transcript(Reply(()))
    settled = asyncio.create_task(transcript.settled())
    while not settled.done():
        await turn()
    return time.thread_time() - began, turns


def drawing(quick: bool) -> Iterator[Row]:
    lines = _QUICK_LINES if quick else _LINES
    tenth = lines // 10
    for name, shape in _SHAPES.items():
        asyncio.run(_draw(shape(20), _DELTA))  # loads the lexer
        short = statistics.median(asyncio.run(_draw(shape(tenth), _DELTA))[0] for _ in repeats(quick))
        long, turns = asyncio.run(_draw(shape(lines), _DELTA))
        yield Row(f"{name}: {lines:,} lines", long, "s")
        yield Row(f"  a line, against one of {tenth:,}", long / 10 / short, "x", limit=2)
        yield Row("  longest hold of the event loop", max(turns) * 1000, "ms")
    whole = _SHAPES["mixed"](lines)
    yield Row("all in one delta: longest hold", max(asyncio.run(_draw(whole, len(whole)))[1]) * 1000, "ms")
