"""Prints text that a model, tool or file may have written, so that it cannot drive the terminal."""

import click

from clew.terminal.text import inert


def say(text: str) -> None:
    """On standard output, which is for what a script reads."""
    click.echo(inert(text))


def remark(text: str) -> None:
    """On standard error."""
    click.echo(inert(text), err=True)


def complain(error: object) -> None:
    remark(f"clew: {error}")
