"""Clew's own costs, against a scripted server on this machine. Run it: make bench"""

import os
import platform
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import click

from bench.harness.report import on_screen, placed, table
from bench.scenarios import SCENARIOS, measure

_PAGE = Path(__file__).resolve().parents[1] / "docs" / "benchmarks.md"
_QUICK_AT_ONCE = 4  # much of a quick run is sleep


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(SCENARIOS)))
@click.option("--quick", is_flag=True, help="Only see that each runs: once, small, and side by side.")
@click.option("--check", is_flag=True, help="Exit with 1 if a target is missed.")
@click.option("--write", is_flag=True, help=f"Put the figures into docs/{_PAGE.name}.")
def main(names: tuple[str, ...], quick: bool, check: bool, write: bool) -> None:
    if quick and (check or write):
        raise click.UsageError("The figures of --quick mean nothing, so they cannot be checked or written.")
    machine = (
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}, search by {'rg' if shutil.which('rg') else 'git grep'}, "
        f"load {os.getloadavg()[0]:.1f} at the start."
    )
    print(machine, flush=True)
    chosen, missed = names or tuple(SCENARIOS), False
    # A process for each, so that none is timed among another's garbage.
    with ProcessPoolExecutor(_QUICK_AT_ONCE if quick else 1, max_tasks_per_child=1) as pool:
        results = pool.map(partial(measure, quick=quick), chosen)
        for name, (rows, seconds) in zip(chosen, results, strict=True):
            print("\n" + on_screen((f"{name}, in {seconds:.0f} s", *rows[0].headings[1:])))
            print("\n".join(on_screen(row.cells) for row in rows), flush=True)
            missed |= any(row.missed for row in rows)
            if write:
                _PAGE.write_text(placed(placed(_PAGE.read_text(), "machine", machine), name, table(rows)))
    sys.exit(check and missed)


if __name__ == "__main__":
    main()
