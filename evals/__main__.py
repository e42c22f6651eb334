"""`make eval`: each task in both arms, a pair at a time. Run again, it goes on where it stopped."""

import asyncio
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack
from itertools import product
from pathlib import Path

import click

from clew.engine.events import Usage
from clew.errors import ClewError
from clew.loop.models.costs import CostTracker, MeteredModel
from evals import results
from evals.connection import open_model
from evals.results import ARMS, Arm, Run
from evals.run import run
from evals.task import Task, load
from support.environment import CHECKOUT, scratch_folder

_TASKS = load()


@click.command(context_settings={"show_default": True})
@click.option("--model", default="", help="As for clew. Required, unless with --table.")
@click.option("--base-url", help="As for clew.")
@click.option("--task", "names", multiple=True, type=click.Choice(list(_TASKS)), help="Only these, in order.")
@click.option("--small", is_flag=True, help="As --task, for each of the small ones.")
@click.option("--repeats", default=3, type=click.IntRange(1))
@click.option("--max-turns", default=20, type=click.IntRange(1), help="Steps for each request.")
@click.option("--max-budget-usd", "cap", default=10.0, help="For all the runs in the file. inf: no cap.")
@click.option(
    "--results", "path", type=click.Path(dir_okay=False, path_type=Path), help="[default: by model]"
)
@click.option("--table", is_flag=True, help="Run nothing, and print the table.")
def main(
    model: str,
    base_url: str | None,
    names: tuple[str, ...],
    small: bool,
    repeats: int,
    max_turns: int,
    cap: float,
    path: Path | None,
    table: bool,
) -> None:
    """Compare Clew's handoff with a summary alone."""
    if not model and not (table and path):
        raise click.UsageError("Name a model, as in: make eval MODEL=haiku")
    if not cap > 0:
        raise click.UsageError("--max-budget-usd must be above 0.")
    path = (path or CHECKOUT / ".cache" / "eval" / (re.sub(r"[^\w.]+", "-", model) + ".jsonl")).absolute()
    names += tuple(name for name, task in _TASKS.items() if small and task.small)
    tasks = {name: _TASKS[name] for name in names or _TASKS}
    try:
        stopped = (
            "" if table else asyncio.run(_evaluate(model, base_url, tasks, repeats, max_turns, cap, path))
        )
        click.echo(results.tables(results.read(path)))
    except ClewError as error:
        stopped = str(error)
    if stopped:
        raise click.ClickException(stopped)


async def _evaluate(
    name: str,
    base_url: str | None,
    tasks: Mapping[str, Task],
    repeats: int,
    max_turns: int,
    cap: float,
    path: Path,
) -> str:
    """Gives the reason, if it stopped early."""
    earlier = results.read(path)
    if other := next((each for each in earlier if (each.model, each.max_turns) != (name, max_turns)), None):
        raise ClewError(f"{path} is of {other.model} at --max-turns {other.max_turns}. Give other --results.")
    costs = CostTracker(None if math.isinf(cap) else cap)
    costs.add(sum(each.outcome.charge.cost for each in earlier))
    async with AsyncExitStack() as stack:
        scratch = Path(stack.enter_context(scratch_folder()))
        model = MeteredModel(await open_model(name, base_url, scratch / "connection"), costs)
        stack.push_async_callback(model.close)
        if costs.cap and model.cost(Usage()) is None:
            raise ClewError(f"{name} has no known price, so no cap can be kept. Give --max-budget-usd inf.")
        for key in _in_pairs(tasks, repeats):
            if key in results.finished(earlier):
                continue
            task, repeat, arm = key
            logs = path.with_suffix(".logs") / f"{task}-{repeat}-{arm}"
            logs.mkdir(parents=True, exist_ok=True)
            # The project's path is in the prompt, so both arms get the same one.
            outcome = await run(tasks[task], arm, model, scratch / f"{task}-{repeat}", logs, max_turns)
            results.add(path, Run(name, max_turns, task, repeat, arm, outcome))
            if outcome.stopped:
                reason = outcome.stopped.removesuffix(" Use --continue to go on.")
                return f"{reason} The results so far are in {path}, and the same command goes on from them."
            met = f"{sum(outcome.grade.passed)} of {len(outcome.grade.passed)} requests met"
            click.echo(f"{logs.name}: {met}, broke {', '.join(outcome.grade.broken) or 'no rule'}", err=True)
    return ""


def _in_pairs(tasks: Mapping[str, Task], repeats: int) -> Iterator[tuple[str, int, Arm]]:
    """The arms take turns to go first, as the second finds the provider's cache warm."""
    for repeat, (position, task) in product(range(1, repeats + 1), enumerate(tasks)):
        for arm in ARMS if (repeat + position) % 2 else reversed(ARMS):
            yield task, repeat, arm


if __name__ == "__main__":
    main(prog_name="python -m evals")
