"""`clew inspect`: a session as one HTML page."""

import os
import re
from pathlib import Path

import click

from clew.cli.printing import remark, say
from clew.cli.subcommands.lookup import chosen_log, here
from clew.errors import ClewError
from clew.replay.report.page import write_page
from clew.replay.report.reading import read_report
from clew.store import subagents
from clew.store.catalogue import choose, logs_in
from clew.store.home import StoreError, make_private
from clew.workspace.places import Places


@click.command()
@click.argument("session", required=False)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Where to write it. Default: beside the session's log.",
)
def inspect(session: str | None, output: Path | None) -> int:
    """Write a page that shows what each request held, what left the view, and what it cost.

    SESSION is an id or the start of one, a name, a subagent's id, or the path of a log. By default it is
    this directory's latest.
    """
    places = here()
    log = chosen_log(places, None) if session is None else _named(places, session)
    report = read_report(log, places.clew_home)
    target = (output or log.with_suffix("") / "report.html").absolute()
    try:
        if not output:
            make_private(target.parent)
        write_page(report, target)
    except OSError as error:
        raise ClewError(f"Cannot write {target}: {error.strerror}. Name another file with -o.") from None
    for note in report.notes:
        remark(note)
    say(str(target))
    return 0


def _named(places: Places, name: str) -> Path:
    """A session outranks a file, since a project may well have one called as the session is."""
    logs = logs_in(places.project_folder, everywhere=True)
    try:
        return choose(logs, name)
    except StoreError:
        records = (subagents.log_of(log, name) for log in logs if re.fullmatch(subagents.ID, name))
        if found := next(filter(os.path.isfile, (Path(name), *records)), None):
            return found.resolve()
        raise
