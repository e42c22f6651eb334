"""`clew doctor`: check the set-up."""

from typing import Any

import click

from clew.agent.checkup import check_up
from clew.agent.options import Options
from clew.cli import signals
from clew.cli.flags import AgentCommand, options_from
from clew.cli.printing import say


@click.command(cls=AgentCommand)
def doctor(**flags: Any) -> int:
    """Check programs, settings, the model, hooks and MCP servers. Exits with 1 on a fault."""
    return signals.run(_report(options_from(flags)))


async def _report(options: Options) -> int:
    faults = 0
    async for finding in check_up(options):
        say(f"{finding.verdict:<6}{finding.subject}: {finding.detail}")
        faults += finding.verdict == "fault"
    return min(faults, 1)
