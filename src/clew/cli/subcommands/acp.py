"""`clew acp`: serve an editor."""

import sys
from typing import Any

import click

from clew.acp.server import serve
from clew.cli import signals
from clew.cli.flags import AgentCommand, options_from
from clew.errors import ClewError


@click.command(cls=AgentCommand)
def acp(**flags: Any) -> int:
    """Serve the Agent Client Protocol on standard input and output. An editor starts this."""
    if not sys.stdin or sys.stdin.isatty():
        raise ClewError("`clew acp` talks to an editor through pipes. Have the editor start it.")
    return signals.run(serve(options_from(flags)))
