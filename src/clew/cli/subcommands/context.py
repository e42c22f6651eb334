"""`clew context`: what would load here."""

import sys
from typing import Any

import click
import msgspec

from clew.agent.agent import Result
from clew.agent.survey import survey
from clew.cli.flags import AgentCommand, options_from
from clew.cli.printing import say
from clew.commands.context import render
from clew.loop.context.overview import Itemised
from clew.workspace.workspace import Workspace


@click.command(cls=AgentCommand)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def context(as_json: bool, **flags: Any) -> int:
    """Show what would load here before you type, without calling a model."""
    options = options_from(flags)
    found = survey(options, Workspace(options.cwd, options.env, options.flags))
    if as_json:
        click.echo(msgspec.json.encode(found))
    elif not sys.stdout.isatty():
        say(render(found, everything=True))
    else:
        from clew.terminal.transcript import Transcript

        Transcript.printing(options.env).result(Result("completed", "", view=Itemised(found)))
    return 0
