"""`clew completion`: completes subcommands and flags in a shell."""

import click
from click.shell_completion import CompletionItem, get_completion_class

from clew.cli.flags import spread_lists
from clew.cli.start import clew
from clew.cli.subcommands.table import COMPLETING, SUBCOMMANDS, subcommand


class Everything(click.Group):
    """`clew` as a group, only to complete by: a group cannot take a prompt."""

    def __init__(self) -> None:
        super().__init__(params=[each for each in clew.params if isinstance(each, click.Option)])
        self._has_arguments = False

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        self._has_arguments = bool(args)
        ctx.allow_interspersed_args = not (args and args[0] in SUBCOMMANDS)
        return super().parse_args(ctx, list(spread_lists(args)))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return subcommand(cmd_name) if cmd_name in SUBCOMMANDS else None

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        """A subcommand can only come first. None is imported just to be listed."""
        names = [] if self._has_arguments else [name for name in SUBCOMMANDS if name.startswith(incomplete)]
        flags = super().shell_complete(ctx, incomplete)
        return [*(CompletionItem(name, help=SUBCOMMANDS[name]) for name in names), *flags]


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> int:
    """Print a script that completes subcommands and flags. Load it in your shell's start-up file:

    \b
    bash  eval "$(clew completion bash)"
    zsh   eval "$(clew completion zsh)"
    fish  clew completion fish | source
    """
    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(Everything(), {}, "clew", COMPLETING).source())
    return 0
