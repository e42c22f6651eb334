"""`clew recall`: search a session from outside it. It takes no lock, so the session may be running."""

from pathlib import Path

import click
from msgspec import Struct

from clew.cli import signals
from clew.cli.printing import say
from clew.cli.subcommands.lookup import chosen_log, here
from clew.engine.state import State, fold
from clew.session.recall import PAGE_FOR_A_PERSON, look_up
from clew.store.log import load


class _Saved(Struct, frozen=True):
    path: Path
    state: State


# A query may look like a flag, such as -lh.
@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("words", nargs=-1, required=True, metavar="QUERY|ADDRESS")
@click.option("--session", metavar="ID", help="By name or id. Default: this directory's latest.")
def recall(words: tuple[str, ...], session: str | None) -> int:
    """Search all that has ever been in a session, or print what an address such as e12 holds."""
    log = chosen_log(here(), session)
    saved = _Saved(log, fold(load(log).events))

    async def answer() -> int:
        say(await look_up(saved, " ".join(words), PAGE_FOR_A_PERSON, saved.state.meter.count))
        return 0

    return signals.run(answer())
