"""How well and how fast Recall finds things. Run it: python -m bench.recall TRACES

Each trace is written through a real session and ladder in a 200K window, with a summary that holds nothing.
"""

import asyncio
import math
import random
import re
import resource
import sqlite3
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import click
from msgspec import Struct

from clew.engine.events import Notice, Preamble, Reply, Text, ToolCall, ToolResult, TurnEnded, UserMessage
from clew.engine.handoff.surroundings import Surroundings
from clew.engine.request import Request
from clew.engine.size.limits import Capacity, Controls
from clew.engine.state import State
from clew.replay.traces import read_trace, traces_in
from clew.session.journal import Journal
from clew.session.ladder import Ladder
from clew.session.output import Output
from clew.session.pointer import pointer
from clew.session.recall import look_up
from clew.session.session import Session

# A file name, or a snake_case or camelCase word of six characters or more.
_IDENTIFIER = r"(?a)\b\w[\w-]*\.[a-z]{1,4}\b(?![(.])|\b(?=\w{6})(?:[A-Za-z]\w*_\w+|[A-Za-z]*[a-z][A-Z]\w*)"
_DRAWS = 500
_FIRST = 5


class Replayed(Struct):
    name: str
    journal: Journal
    outputs: dict[int, str]
    """The whole text of each."""
    gone: list[int]
    pointers: list[tuple[str | None, float]]
    """For each of the user's messages, with the milliseconds that it took."""


class _Host:
    """The ladder's sources and its summariser."""

    def preamble(self, state: State) -> Preamble:
        return Preamble("You are a coding agent.")

    def surroundings(self, state: State) -> Surroundings:
        return Surroundings(self.preamble(state))

    async def summarise(self, request: Request, patience: float) -> Reply:
        return Reply((Text("Work went on."),))

    async def objection(self, trigger: str, focus: str) -> None:
        return None

    async def compacted(self, trigger: str) -> None:
        pass


def open_session(log: Path) -> Session:
    return Session(Journal(log, lambda _: None), Capacity("replay", 200_000, 32_000), Controls())


async def replay(trace: Path, folder: Path) -> Replayed:
    session, host = open_session(folder / trace.stem), _Host()
    ladder = Ladder(session, host, host)
    ladder.prepare(host.preamble(session.state), model_changed=False)
    run = Replayed(trace.name.partition(".")[0], session.journal, {}, [], [])
    ids: dict[str, str] = {}
    for event in read_trace(trace):
        match event:
            case UserMessage():
                began = time.perf_counter()
                line = pointer(run.journal.path, session.state, event.text)
                run.pointers.append((line, _since(began)))
                session.add_user_message(event.text)
            case Notice():
                session.add_notice(event)
            case TurnEnded():
                run.journal.record(event)
            case Reply():
                session.abandon_calls()
                await ladder.next_request()
                # The recorded usage counted another view, so it would mislead the meter.
                reply = session.add_reply(Reply(event.blocks))
                calls = zip(event.calls, reply.calls, strict=True)
                ids = {recorded.id: added.id for recorded, added in calls}
            case ToolResult():
                output = Output(event.text, event.outcome, event.is_error, event.facts)
                result = session.add_result(ids[event.call_id], output, session.budgets.output)
                run.outputs[result.id] = event.text
                await asyncio.sleep(0)
    await ladder.close()
    shown = {message.id for message in session.state.view if not message.text.startswith("[cleared: ")}
    run.gone = [event for event in run.outputs if event not in shown]
    return run


async def ask(journal: Journal, query: str) -> tuple[str, float]:
    began = time.perf_counter()
    return await look_up(journal, query, 25_000, journal.state.meter.count), _since(began)


async def score(draws: list[tuple[Replayed, int, str]], odds: Callable[[Replayed, int], float]) -> str:
    """`odds` are those of an output to be the one drawn, among the outputs that hold an identifier."""

    def ceiling(run: Replayed, rivals: set[int]) -> float:
        """What the five likeliest would score: no query says which of its holders it came from."""
        likeliest = sorted((odds(run, event) for event in rivals), reverse=True)
        return sum(likeliest[:_FIRST]) / sum(likeliest)

    totals: Counter[str] = Counter()
    for run, source, name in draws:
        answer, _ = await ask(run.journal, name)
        headings = re.findall(r"(?m)^\[e(\d+): (.*)\]$", answer)[:_FIRST]
        leads = {int(event) for event, _ in headings}
        same = {int(n) for _, notes in headings for n in re.findall(r"e(\d+)", notes.partition("also in")[2])}
        word = re.compile(rf"(?a)\b{re.escape(name)}\b")
        holders = {event for event, text in run.outputs.items() if name in text and word.search(text)}
        rivals = len(holders & {*run.gone})
        totals.update(
            any=bool(holders & leads),
            named=source in leads | same,
            lead=source in leads,
            ceiling=ceiling(run, holders & {*run.gone}),
            few=rivals <= _FIRST,
            few_named=rivals <= _FIRST and source in leads | same,
        )
    shares = [f"{totals[key] / len(draws):.1%}" for key in ("any", "named", "lead", "ceiling")]
    return " | ".join([*shares, f"{totals['few_named']} of {totals['few']}"])


async def on_traces(traces: Path, folder: Path, seed: int) -> None:
    runs = [await replay(trace, folder) for trace in traces_in(traces)]
    chance = random.Random(seed)
    outputs = [
        (run, event, names)
        for run in runs
        for event in run.gone
        if (names := sorted({*re.findall(_IDENTIFIER, run.outputs[event])}))
    ]
    holders: dict[tuple[str, str], list[tuple[Replayed, int, str]]] = {}
    for run, event, names in outputs:
        for name in names:
            holders.setdefault((run.name, name), []).append((run, event, name))
    by_name = [chance.choice(places) for places in chance.sample([*holders.values()], _DRAWS)]
    by_output = [
        (run, event, chance.choice(names)) for run, event, names in chance.choices(outputs, k=_DRAWS)
    ]
    sizes = {(run.name, event): len(names) for run, event, names in outputs}

    def odds(run: Replayed, event: int) -> float:
        return 1 / sizes.get((run.name, event), math.inf)

    print(f"{len(outputs)} outputs that left the view, in {sum(bool(run.gone) for run in runs)} sessions\n")
    print("| Drawn | Any output | That one, named | Quoted | Ceiling of that | Named, if at most 5 hold it |")
    print("|---|---|---|---|---|---|")
    print(f"| an identifier, then an output that holds it | {await score(by_name, lambda *_: 1)} |")
    print(f"| an output, then an identifier in it | {await score(by_output, odds)} |")

    longest = max(runs, key=lambda run: sum(map(len, run.outputs.values())))
    own = [names for run, _, names in outputs if run is longest]
    times = [(await ask(longest.journal, chance.choice(names)))[1] for names in chance.choices(own, k=_DRAWS)]
    size = sum(path.stat().st_size for path in folder.rglob("*") if longest.name in str(path))
    print(f"\nLongest session, {size / 1e6:.1f} MB: {_spread(times)}")
    print(f"FTS5 with trigrams, to index it: {_index_time(longest):.0f} ms")
    pointers = [one for run in runs for one in run.pointers]
    print(f"Pointers: {sum(bool(line) for line, _ in pointers)} in {len(pointers)} messages; ", end="")
    print(_spread([taken for _, taken in pointers]))
    for run in runs:
        run.journal.close()


async def on_a_gigabyte(folder: Path) -> None:
    session = open_session(folder / "huge.jsonl")
    lines = (
        f"worker_{n % 97} INFO Handled request {n * 7919} for src/api/orders.py\n" for n in range(16_000)
    )
    block = "".join(lines).encode()
    for number in range(4):
        session.add_reply(Reply((ToolCall(f"call{number}", "Bash", {"command": "cat log"}),)))
        with (spool := session.journal.files.new_spool()).open("wb") as file:
            for _ in range(250_000_000 // len(block)):
                file.write(block)
            file.write(f"ERROR E471{number} disk full\n".encode())
        session.add_result(f"call{number}", Output(spool), session.budgets.output)
    before = _peak_megabytes()
    for query in ("E4712", "request", "e", "error handled disk orders.py", "no/such/file.py"):
        print(f"1 GB, {query}: {(await ask(session.journal, query))[1] / 1e3:.1f} s")
    began = time.perf_counter()
    pointer(session.journal.path, session.state, "Is it E9001, E9002, lost_name or `a lost phrase`?")
    print(f"1 GB, pointer: {_since(began):.0f} ms. Peak memory rose by {_peak_megabytes() - before:.0f} MB\n")
    session.journal.close()


def _index_time(run: Replayed) -> float:
    began = time.perf_counter()
    with closing(sqlite3.connect(":memory:")) as index, index:
        index.execute("create virtual table texts using fts5(text, content='', tokenize=trigram)")
        index.executemany("insert into texts values (?)", [(text,) for text in run.outputs.values()])
    return _since(began)


def _spread(times: list[float]) -> str:
    high = statistics.quantiles(times, n=100)[-1]
    return f"median {statistics.median(times):.1f} ms, 99th percentile {high:.0f}, most {max(times):.0f}"


def _since(began: float) -> float:
    return (time.perf_counter() - began) * 1e3


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


@click.command(help=__doc__)
@click.argument("traces", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--seed", default=0)
@click.option("--huge", is_flag=True, help="Also search a session of 1 GB.")
def main(traces: Path, seed: int, huge: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        if huge:
            asyncio.run(on_a_gigabyte(Path(folder)))
        asyncio.run(on_traces(traces, Path(folder), seed))


if __name__ == "__main__":
    main()
