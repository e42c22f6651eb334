"""Scores the check on sets of planted false claims and controls.

PYTHONPATH=tests python -m bench.check.planted [SET...]
"""

from pathlib import Path

import click

from support.claims import SETS, outcomes


@click.command(help=__doc__)
@click.argument("sets", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
def main(sets: tuple[Path, ...]) -> None:
    for path in sets or sorted(SETS.glob("*.txt")):
        results = list(outcomes(path))
        for is_false, summary, marks in results:
            if is_false != bool(marks):
                print(f"missed  {summary}" if is_false else f"alarm   {summary}\n        {marks[0]}")
        false = [bool(marks) for is_false, _, marks in results if is_false]
        controls = [bool(marks) for is_false, _, marks in results if not is_false]
        caught, alarms = f"{sum(false)} of {len(false)}", f"{sum(controls)} of {len(controls)}"
        print(f"{path.name}: caught {caught} false claims; marked {alarms} controls")


if __name__ == "__main__":
    main()
