"""The start, the step and the rewrite, beside the bare loop where it has them."""

import sys
from collections.abc import Iterator
from functools import partial
from statistics import median

from bench.harness.corpus import Corpus
from bench.harness.report import Row
from bench.harness.runs import AGENT, BARE, Run, in_turn, repeats, repository
from support.server import call, say

STEPS = 300
_LAST_STEPS = 20
_MODELS = {"default model": (), "[1m]": ("--model", "opus[1m]")}


def _modules(count: int, kilobytes: int = 2) -> dict[str, str]:
    """Each is different, so that no read can be answered with "unchanged"."""
    return {
        f"module_{number}.py": "".join(
            f"value_{number:03}_{line:04} = compute({line:04})".ljust(39, "#") + "\n"
            for line in range(25 * kilobytes)
        )
        for number in range(count)
    }


def start(quick: bool) -> Iterator[Row]:
    commands = {"bare": BARE, "json": (*AGENT, "--output-format", "json")}
    commands |= {name: (*AGENT, *flags) for name, flags in _MODELS.items()}
    with repository(_modules(STEPS)) as site:
        rounds = in_turn(quick, *(partial(site.run, command) for command in commands.values()))
    runs = dict(zip(commands, rounds, strict=True))

    def typical(name: str, figure: str) -> float:
        return median(getattr(run, figure) for run in runs[name])

    yield Row("Tokens before the user types", typical("default model", "fixed_tokens"), "tokens", limit=3000)
    for name in _MODELS:
        bare = typical("bare", "start_ms")
        yield Row(f"Start to first request, {name}", typical(name, "start_ms"), "ms", bare, times=1.2)
    for name, label in (("default model", "Peak memory at the start"), ("json", "  with JSON output")):
        yield Row(label, typical(name, "peak_mb"), "MB", typical("bare", "peak_mb"), limit=55)


def long_session(quick: bool) -> Iterator[Row]:
    steps = _LAST_STEPS if quick else STEPS
    files = _modules(steps)
    reads = [call("Read", file_path=name) for name in files]
    runs: dict[str, list[Run]] = {name: [] for name in ("bare", *_MODELS)}
    resumes: dict[str, list[float]] = {name: [] for name in _MODELS}
    for _ in repeats(quick):
        with repository(files) as site:
            runs["bare"].append(site.run(BARE, reads))
            for name, flags in _MODELS.items():
                runs[name].append(site.run((*AGENT, *flags), reads))
                resumes[name].append(site.run((*AGENT, *flags, "--continue")).start_ms)
    if any(run.rewrites for run in runs["[1m]"]):
        sys.exit("The view was rewritten in a [1m] session, so its last steps are not those of a full one.")

    step = {name: median(median(run.step_ms[-_LAST_STEPS:]) for run in runs[name]) for name in runs}
    peak = {name: median(run.peak_mb for run in runs[name]) for name in runs}
    for name in _MODELS:
        yield Row(f"Own time at step {steps}, {name}", step[name], "ms", step["bare"], times=4)
    for name in _MODELS:
        yield Row(f"Peak memory after {steps} steps, {name}", peak[name], "MB", peak["bare"], limit=70)
    for name in _MODELS:
        yield Row(f"Resume to first request, {name}", median(resumes[name]), "ms")


def rewrites(quick: bool) -> Iterator[Row]:
    corpus = Corpus()  # about 8K tokens a step, so the trigger comes at about the twentieth
    files = {f"module_{number}.py": corpus.take(900) for number in range(30)}
    scripts = {
        "tool output": [call("Read", file_path=name) for name in files],
        "prose": [say(text) + call("Glob", pattern=name) for name, text in files.items()],
    }
    for name, steps in scripts.items():
        with repository(files) as site:
            runs = [site.run(AGENT, steps) for _ in repeats(quick)]
        pause = median(run.step_ms[step] for run in runs for step in run.rewrites)
        yield Row(f"Own time at a rewrite of {name}", pause, "ms")


def waiting(quick: bool) -> Iterator[Row]:
    """Once only: it is mostly sleep."""
    files, pace = _modules(24, kilobytes=32), 0.05 if quick else 1
    steps = [(say(text) + call("Glob", pattern=name)).after(pace) for name, text in files.items()]
    with repository(files) as site:
        run = site.run(AGENT, steps, summariser=say("A summary.").after(3 * pace))
    if not run.rewrites:
        sys.exit("The session was never compacted.")
    yield Row(
        f"Longest wait, {pace:g} s steps and a {3 * pace:g} s summary", max(run.step_ms), "ms", limit=300
    )
