"""What the policy costs and keeps on recorded sessions. It rewrites the figures in docs/policy.md.

Run it: PYTHONPATH=tests python -m bench.policy TRACES
"""

import asyncio
import subprocess
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from unittest.mock import patch

import click
from msgspec.structs import replace

from bench.harness.report import placed
from bench.harness.runs import repository
from bench.policy.baseline import PREFIX, baseline
from bench.policy.curve import curve
from bench.policy.fidelity import bills
from clew.engine.cost.cache import HOUR, MINUTES
from clew.engine.size.budgets import Budgets
from clew.replay.recordings import characters_per_token
from clew.replay.run import Outcome, Replay
from clew.replay.setting import Setting
from clew.replay.traces import read_trace, traces_in
from support.command import CLEW

_PAGE = Path(__file__).parents[2] / "docs" / "policy.md"
_TRIGGERS = (60_000, 80_000, 100_000, 130_000, 167_000, 250_000, 400_000, 967_000)
_DEFAULT = 167_000
_RUN_FOR_REAL = (2, 7, 18)  # by place in the folder: a short one, a long one, and one of Codex's


def clew(trace: Path, trigger: int = _DEFAULT, life: float = MINUTES, signs: bool = True) -> Outcome:
    setting = Setting.of("opus", life, None, None if trigger == _DEFAULT else trigger)
    events = list(read_trace(trace))
    return asyncio.run(
        Replay(replace(setting, signs_reasoning=signs), characters_per_token(events)).run(events)
    )


def without_names(trace: Path) -> Outcome:
    with patch.object(Budgets, "names", 0):
        return clew(trace)


def with_their_prefix(trace: Path) -> Outcome:
    with patch("clew.replay.run.PREAMBLE_TOKENS", PREFIX):
        return clew(trace)


def documented(trace: Path, trigger: int = 967_000, life: float = MINUTES) -> Outcome:
    events = list(read_trace(trace))
    return baseline(events, characters_per_token(events), trigger, life)


def cost(outcomes: Sequence[Outcome]) -> float:
    """Input and summaries, in the price of a fresh input token. The agent's own output is the same in all."""
    total = sum(outcomes, Outcome())
    usage = total.bill.usage
    written = usage.cache_write * 1.25 + usage.cache_write_1h * 0.75
    return usage.input + usage.cache_read * 0.1 + written + total.summaries.usage.output * 5


def kept(outcomes: Sequence[Outcome]) -> float:
    return sum(each.in_view for each in outcomes) / sum(each.needed for each in outcomes)


def row(name: str, outcomes: Sequence[Outcome], against: Sequence[Outcome]) -> str:
    total = sum(outcomes, Outcome())
    rewrites = f"{total.rewrites['clear']} + {total.rewrites['compact']}"
    messages = f"{total.messages_in_view} of {total.messages}"
    return (
        f"| {name} | {cost(against) / cost(outcomes):.2f} | {kept(outcomes):.1%} | {messages} | {rewrites} |"
    )


def table(*rows: str) -> str:
    heading = (
        "| Policy | Times cheaper | Identifiers in view | User's messages in view | Clearings + compactions |"
    )
    return "\n".join([heading, "|---|---|---|---|---|", *rows])


def figures(traces: list[Path], pool: ProcessPoolExecutor) -> Iterator[tuple[str, str]]:
    def on_all(policy, **options) -> list[Outcome]:
        return list(pool.map(partial(policy, **options), traces))

    ours = {trigger: on_all(clew, trigger=trigger) for trigger in _TRIGGERS}
    theirs = {trigger: on_all(documented, trigger=trigger) for trigger in _TRIGGERS}
    base, default = theirs[967_000], ours[_DEFAULT]
    yield (
        "result",
        table(
            row("Claude Code's policy, 1M window (967K)", base, base),
            row("Claude Code's policy, 200K window (167K)", theirs[_DEFAULT], base),
            row("**Clew, by default**", default, base),
            row("on the half that was tuned on", default[::2], base[::2]),
            row("on the half that was held out", default[1::2], base[1::2]),
            row("on a model that does not sign its reasoning", on_all(clew, signs=False), base),
            row("without the list of names", on_all(without_names), base),
            row("with Claude Code's 18K of fixed prefix", on_all(with_their_prefix), base),
        ),
    )
    saved = cost([Outcome(steps=each.recorded) for each in default]) / cost(default)
    yield "recorded", f"Against what the sessions recorded, Clew is {saved:.2f} times cheaper."
    yield "curve", table(*(row(f"Clew at {trigger // 1000}K", ours[trigger], base) for trigger in _TRIGGERS))
    points = {
        name: [
            (trigger, cost(base) / cost(outcomes), 1 - kept(outcomes))
            for trigger, outcomes in by_trigger.items()
        ]
        for name, by_trigger in (("Clew", ours), ("Claude Code's policy", theirs))
    }
    _PAGE.with_name("policy.svg").write_text(curve(points))
    yield (
        "cache",
        table(
            row("Clew, five minutes", default, base),
            row("Clew, an hour", on_all(clew, life=HOUR), base),
            row("Claude Code's policy at 967K, an hour", on_all(documented, life=HOUR), base),
        ),
    )
    chosen = [traces[place] for place in _RUN_FOR_REAL if place < len(traces)]
    compared = [
        f"| {trace.name.partition('.')[0]} | ${replayed:.2f} | ${billed:.2f} | {replayed / billed - 1:+.1%} |"
        for trace, (replayed, billed) in zip(chosen, pool.map(bills, chosen), strict=True)
    ]
    yield (
        "fidelity",
        "\n".join(["| Trace | Replay | The real command | Difference |", "|---|---|---|---|", *compared]),
    )
    with repository() as site:
        began = time.monotonic()
        subprocess.run([CLEW, "replay", *traces], env=site.env, capture_output=True, check=True)
        yield "time", f"`clew replay` takes {time.monotonic() - began:.0f} s for all {len(traces)} traces."


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path))
def main(folder: Path) -> None:
    if len(traces := traces_in(folder)) < 2:
        raise click.UsageError(f"{folder} holds fewer than two traces (*.jsonl.gz).")
    with ProcessPoolExecutor() as pool:
        for name, text in figures(traces, pool):
            print(f"\n{text}", flush=True)
            _PAGE.write_text(placed(_PAGE.read_text(), name, text))


if __name__ == "__main__":
    main()
