"""A line of JSON for each run, written as it ends, and the tables that are made from those lines."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, get_args

import msgspec
from msgspec import Struct

from clew.engine.cost.bill import Charge
from clew.errors import ClewError
from clew.system.atomic import write_atomically
from evals.grading import Grade

Arm = Literal["handoff", "summary"]
ARMS: tuple[Arm, ...] = get_args(Arm)


class Outcome(Struct, frozen=True):
    grade: Grade
    endings: tuple[str, ...]
    """Of each request's turn."""
    charge: Charge
    """Summaries included."""
    seconds: int
    stopped: str = ""
    """Why it was cut short by the cap, the provider or the user. It is then paid for, but not compared."""
    steps: int = 0
    compactions: int = 0
    failed_summaries: int = 0


class Run(Struct, frozen=True):
    model: str
    max_turns: int
    task: str
    repeat: int
    arm: Arm
    outcome: Outcome


def read(path: Path) -> list[Run]:
    try:
        return msgspec.json.Decoder(Run).decode_lines(path.read_bytes()) if path.exists() else []
    except msgspec.DecodeError as error:
        raise ClewError(f"{path} is not a file of results: {error}") from error


def add(path: Path, run: Run) -> None:
    write_atomically(path, msgspec.json.Encoder().encode_lines([*read(path), run]))


def finished(runs: Iterable[Run]) -> dict[tuple[str, int, Arm], Outcome]:
    return {(run.task, run.repeat, run.arm): run.outcome for run in runs if not run.outcome.stopped}


def tables(runs: Sequence[Run]) -> str:
    """Only whole pairs count, so that both arms are judged on the same tasks."""
    done = finished(runs)
    paired = {key: done[key] for key in sorted(done) if all((*key[:2], arm) in done for arm in ARMS)}
    by_task = [
        [task, arm, *_cells([each for key, each in paired.items() if (key[0], key[2]) == (task, arm)])]
        for task in dict.fromkeys(task for task, _, _ in paired)
        for arm in ARMS
    ]
    totals = [
        ["**all**", arm, *_cells([each for key, each in paired.items() if key[2] == arm])] for arm in ARMS
    ]
    head = ["Task", "Arm", "Solved", "Solved within the rules", "Requests met", "Constraints broken"]
    head += ["Steps", "Compactions", "Failed summaries", "Tokens", "Cost"]
    lines = [f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *by_task, *totals)]
    if left_out := len(runs) - len(paired):
        lines += ["", f"Runs left out, as they were cut short or have no partner: {left_out}."]
    return "\n".join(lines)


def _cells(outcomes: Sequence[Outcome]) -> list[str]:
    def share(facts: Sequence[bool]) -> str:
        return f"{sum(facts)} of {len(facts)}"

    grades, charge = [each.grade for each in outcomes], sum((each.charge for each in outcomes), Charge())
    return [
        share([each.solved for each in grades]),
        share([each.solved and not each.broken for each in grades]),
        share([passed for each in grades for passed in each.passed]),
        str(sum(len(each.broken) for each in grades)),
        str(sum(each.steps for each in outcomes)),
        str(sum(each.compactions for each in outcomes)),
        str(sum(each.failed_summaries for each in outcomes)),
        f"{charge.tokens:,}",
        charge.cost_text,
    ]
