"""The subcommands. Each is imported only once it is chosen, as start-up time is a feature."""

from importlib import import_module
from keyword import iskeyword

import click

COMPLETING = "_CLEW_COMPLETE"  # the variable by which a shell asks for completions
SUBCOMMANDS = {
    "demo": "Watch a small task go through two compactions. Needs no key.",
    "doctor": "Check the set-up.",
    "context": "Show what would load here, and its size.",
    "sessions": "List and remove sessions.",
    "usage": "Show what was spent, and on what.",
    "recall": "Search a session.",
    "handoff": "Print where a session stands.",
    "inspect": "Write a session as an HTML page.",
    "import": "Make a session of a Claude Code transcript.",
    "replay": "Work out what recorded sessions would have cost and kept.",
    "mcp": "Add, list and remove MCP servers.",
    "acp": "Serve an editor.",
    "completion": "Print the script for tab completion in your shell.",
}


def subcommand(name: str) -> click.Command:
    module = f"{name}_" if iskeyword(name) else name
    command: click.Command = getattr(import_module(f"clew.cli.subcommands.{module}"), module)
    return command
