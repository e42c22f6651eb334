"""The `clew` program: chooses a command, and turns its failures into a line and an exit status."""

import gc
import os
import sys

import click

from clew.cli.loading import loading
from clew.cli.subcommands.table import COMPLETING, SUBCOMMANDS, subcommand
from clew.errors import ClewError


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:1] == ["help"] and set(arguments[1:2]) <= SUBCOMMANDS.keys():
        arguments = [*arguments[1:], "--help"]
    with loading():
        command, name = _chosen(arguments)
    command.context_settings.setdefault("help_option_names", ["-h", "--help"])
    try:
        sys.exit(command.main(arguments, name, standalone_mode=False))
    except click.UsageError as error:
        _fail(f"{error.format_message()} See {error.ctx.command_path if error.ctx else name} --help.", 2)
    except (ClewError, OSError) as error:
        _fail(str(error), 1)
    except click.Abort:
        sys.exit(130)
    finally:
        gc.freeze()  # collecting a large library's objects at exit takes most of a second


def _chosen(arguments: list[str]) -> tuple[click.Command, str]:
    """A subcommand's name is taken off the arguments. Any other first word begins a prompt."""
    if COMPLETING in os.environ:
        from clew.cli.subcommands.completion import Everything

        return Everything(), "clew"
    if arguments and arguments[0] in SUBCOMMANDS:
        name = arguments.pop(0)
        return subcommand(name), f"clew {name}"
    from clew.cli.start import clew

    return clew, "clew"


def _fail(message: str, status: int) -> None:
    from clew.cli.printing import complain

    complain(message)
    sys.exit(status)
