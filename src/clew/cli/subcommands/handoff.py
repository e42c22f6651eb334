"""`clew handoff`: where a session stands, for a fresh session or a colleague."""

import os
from pathlib import Path

import click
from msgspec.structs import replace

from clew.cli.subcommands.lookup import chosen_log, here
from clew.engine.handoff.page import render_handoff_page
from clew.engine.masking import Masker
from clew.engine.state import fold
from clew.loop.context.repository import repository_state
from clew.loop.tools import planning
from clew.session.handoff_page import read_edit
from clew.store.catalogue import named_log
from clew.store.files import SessionFiles
from clew.store.log import load
from clew.terminal.text import inert
from clew.tools import tasks
from clew.workspace.workspace import Workspace


@click.command()
@click.argument("session", required=False)
def handoff(session: str | None) -> int:
    """Print where a session stands: your words, the files changed, the commands run and the summary.

    SESSION is a name or an id. By default it is this directory's latest. No model is called.
    """
    workspace = Workspace(Path.cwd(), os.environ)
    # A handoff tells of this checkout's files, so a session of another directory is refused.
    log = named_log(workspace.project_folder, workspace.cwd, session) if session else chosen_log(here(), None)
    state = fold(load(log).events)
    masker = Masker(workspace.env)
    around = replace(
        repository_state(workspace, state),
        plan=planning.line(workspace, log, state, masker),
        tasks=tasks.lines(workspace, log),
    )
    if edit := read_edit(SessionFiles(log.with_suffix(""), masker), state, lambda _: around):
        for event in list(edit.pins(state)):
            state = state.after(event)
        state = edit.summary_in(state)
    click.echo(inert(render_handoff_page(state, around)), nl=False)
    return 0
