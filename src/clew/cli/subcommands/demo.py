"""`clew demo`: the real loop on a small task."""

import click

from clew.agent.options import Options
from clew.cli import signals
from clew.demo.run import run_demo


@click.command()
@click.option("--model", metavar="MODEL", help="Give the task to a real model, in place of scripted replies.")
@click.option("--base-url", metavar="URL", help="That model's server.")
def demo(model: str | None, base_url: str | None) -> int:
    """Fix a failing test in a temporary repository, through two compactions. Needs no key."""
    return signals.run(run_demo(Options(model=model, base_url=base_url)))
