"""/export [file]"""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from clew.commands.picking import pick
from clew.engine.events import UserMessage
from clew.engine.export import as_markdown
from clew.engine.state import LogEvent
from clew.errors import ClewError
from clew.loop.loop import Loop
from clew.loop.menus import Option
from clew.session.journal import Journal
from clew.store.log import events_from
from clew.system.atomic import remove_drafts, replacing
from clew.system.threads import Stop, in_thread
from clew.workspace.places import real, typed_path

_IF_THERE = {"keep": Option("No, keep it"), "replace": Option("Yes, replace it")}


async def export(loop: Loop, typed: str) -> str:
    journal, workspace = loop.session.journal, loop.workspace
    if journal.state.is_empty:
        raise ClewError("This session is new, so /export has nothing to write.")
    path = real(typed_path(_unquoted(typed), workspace.cwd, workspace.user_home))
    if os.path.isdir(path):  # noqa: PTH112 (Path raises for a name that is too long)
        path /= f"clew-{datetime.now():%Y-%m-%d-%H%M%S}.md"
    if os.path.lexists(path):
        if not loop.choose or not path.is_file():
            raise ClewError(f"{path} exists, and was left as it is. Give another name.")
        if await pick(loop, f"{path} exists. Replace it?", _IF_THERE) != ["replace"]:
            return "Nothing was written."
    try:
        await in_thread(partial(_write, journal, path))
    except OSError as error:
        raise ClewError(f"Cannot write {path}: {error.strerror}.") from None
    return f"The conversation is in {path}"


def _unquoted(typed: str) -> str:
    """As a path is when it is dragged to the terminal."""
    with suppress(ValueError):
        if len(words := shlex.split(typed)) == 1:
            return words[0]
    return typed


def _write(journal: Journal, path: Path, stop: Stop) -> None:
    """Block by block, since a log may be larger than memory."""
    remove_drafts(path)
    with replacing(path, mode=0o600) as file:
        file.write(f"# Clew session {journal.path.stem}\n".encode())
        for block in as_markdown(_conversation(journal)):
            stop.check()
            file.write(f"\n{block}\n".encode(errors="replace"))


def _conversation(journal: Journal) -> Iterator[LogEvent]:
    """Masked again, for a secret that became known after it was logged."""
    for event in events_from(journal.path, 1):
        if journal.state.is_rewound(event.id):
            continue
        if isinstance(event, UserMessage) and event.stored:
            with suppress(FileNotFoundError):
                whole = journal.files.output(event.address).read_text("utf-8", "replace")
                event = replace(event, text=whole)
        yield journal.masker.mask_within(event)
