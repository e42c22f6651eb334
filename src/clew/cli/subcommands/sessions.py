"""`clew sessions`: what is stored, and the only way in which Clew deletes any of it."""

import json
from datetime import datetime
from pathlib import Path

import click

from clew.cli.printing import complain, say
from clew.cli.subcommands.lookup import here
from clew.store import catalogue
from clew.store.catalogue import Entry
from clew.store.home import StoreError
from clew.workspace.findings import printable_line


@click.group(invoke_without_command=True)
@click.option("--all", "everywhere", is_flag=True, help="List those of every project.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON array.")
@click.pass_context
def sessions(context: click.Context, everywhere: bool, as_json: bool) -> int:
    """List this project's sessions, newest first."""
    if context.invoked_subcommand:
        if everywhere or as_json:
            raise click.UsageError("--all and --json are for listing. `rm` takes only ids.")
        return 0
    places = here()
    found = catalogue.entries(catalogue.logs_in(places.project_folder, everywhere=everywhere))
    if as_json:
        click.echo(json.dumps([_as_object(entry) for entry in found]))
    elif found:
        say("\n".join(_as_line(entry, places.cwd) for entry in found))
    else:
        click.echo("No sessions." if everywhere else "No sessions in this project. Try --all.")
    return 0


@sessions.command()
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
def rm(ids: tuple[str, ...]) -> int:
    """Remove sessions of any project, with all that was stored for them. A name or an id's start will do."""
    logs = catalogue.logs_in(here().project_folder, everywhere=True)
    chosen = dict.fromkeys(catalogue.choose(logs, name) for name in ids)  # a mistyped id removes nothing
    status = 0
    for log in chosen:
        try:
            catalogue.remove(log)
            say(f"Removed {log.stem}")
        except StoreError as error:
            complain(error)
            status = 1
    return status


def _as_object(entry: Entry) -> dict[str, object]:
    return {
        "id": entry.log.stem,
        "name": entry.name,
        "modified": datetime.fromtimestamp(entry.modified).astimezone().isoformat(timespec="seconds"),
        "bytes": entry.size(),
        "directory": entry.directory,
        "first_message": entry.opening,
        "log": str(entry.log),
    }


def _as_line(entry: Entry, cwd: Path) -> str:
    when = f"{datetime.fromtimestamp(entry.modified):%Y-%m-%d %H:%M}"
    elsewhere = [entry.directory] if entry.directory and entry.directory != str(cwd) else []
    return printable_line(
        "  ".join([entry.log.stem, when, f"{_size(entry.size()):>8}", *elsewhere, entry.title])
    )


def _size(size: int) -> str:
    if size >= 1e9:
        return f"{size / 1e9:.1f} GB"
    return f"{size / 1e6:.1f} MB" if size >= 1e6 else f"{size / 1e3:.1f} kB"
