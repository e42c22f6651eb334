"""`clew import`: only the new session's id goes to stdout, so that `clew -r "$(clew import FILE)"` works."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import click

from clew.cli.printing import remark
from clew.cli.subcommands.lookup import here
from clew.errors import ClewError
from clew.replay.importing import Imported, import_transcript
from clew.replay.transcripts.recent import recent_transcripts
from clew.workspace.findings import printable_line
from clew.workspace.workspace import Workspace

_LISTED = 12


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path, readable=False))
def import_(file: Path | None) -> int:
    """Make a Claude Code transcript a session of this project, and print its id.

    With no FILE, offers this project's recent transcripts. The transcript is only read.
    """
    imported = import_transcript(file or _ask_which(), Workspace(Path.cwd(), os.environ))
    for line in _report(imported):
        remark(printable_line(line))
    click.echo(imported.log.stem)
    return 0


def _ask_which() -> Path:
    recent = recent_transcripts(here())
    if not recent:
        raise ClewError(f"Claude Code has no transcript for {Path.cwd()}. Name one: clew import FILE")
    can_ask = sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()
    for number, one in enumerate(recent, 1):
        when = datetime.fromtimestamp(one.modified)
        about = f"{when:%Y-%m-%d %H:%M}  {one.size / 1e6:5.1f} MB  {one.title}"
        remark(printable_line(f"{number:>2}  {about}" if can_ask else f"{one.path}  {about}"))
    if not can_ask:
        raise click.UsageError("Name the transcript to import: one of those above, or any other.")
    chosen: int = click.prompt("Import which", 1, type=click.IntRange(1, len(recent)), err=True)
    return recent[chosen - 1].path


def _report(imported: Imported) -> Iterator[str]:
    name = f' "{imported.name}"' if imported.name else ""
    yield f"Imported{name}: {_counted(imported.kept) or 'no conversation yet'}."
    if imported.moved_from:
        yield f"It was recorded in {imported.moved_from}, for which this directory now stands."
    if imported.damage:
        yield f"Worked around: {_counted(imported.damage)}."
    if unknown := imported.unknown:
        kinds = [f"{kind[:60]} ({number:,})" for kind, number in unknown.most_common(_LISTED)]
        more = f" and {len(unknown) - _LISTED} more kinds" if len(unknown) > _LISTED else ""
        yield f"Skipped {_counted(Counter({'unknown record': unknown.total()}))}: {', '.join(kinds)}{more}."
    yield f"Go on with: clew --resume {imported.log.stem}"


def _counted(things: Counter[str]) -> str:
    return ", ".join(
        f"{number:,} {noun if number == 1 else _plural(noun)}" for noun, number in things.items()
    )


def _plural(noun: str) -> str:
    head, *rest = re.split(r"(?= (?:of|without|that) )", noun, maxsplit=1)
    return "".join([head, "es" if head.endswith("ch") else "s", *rest])
