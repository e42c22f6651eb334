"""Stored sessions, as an editor lists them."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from clew.acp.incoming import ListSessions
from clew.acp.rpc import Json, RpcError
from clew.agent.options import Options
from clew.store import catalogue
from clew.store.catalogue import Entry
from clew.workspace.places import locate

_PAGE = 100  # sessions


def page(request: ListSessions, options: Options) -> Json:
    """The latest first. A cursor is a position in that order, so sessions may come and go between pages."""
    if request.cursor and not re.match(r"\d{20}/", request.cursor):
        raise RpcError(f"{request.cursor!r} is no cursor of Clew's.")
    if request.cwd and not request.cwd.startswith("/"):
        raise RpcError(f"{request.cwd!r} is not an absolute path.")
    found = list(islice(_listed(request, options), _PAGE + 1))
    sessions = [
        {"sessionId": entry.log.stem, "cwd": request.cwd or entry.directory, **title_and_time(entry)}
        for _, entry in found[:_PAGE]
    ]
    if len(found) <= _PAGE:
        return {"sessions": sessions}
    last_position, _ = found[_PAGE - 1]
    return {"sessions": sessions, "nextCursor": last_position}


def title_and_time(entry: Entry) -> Json:
    when = datetime.fromtimestamp(entry.modified, UTC)
    return {"title": entry.name or entry.opening, "updatedAt": when.isoformat()}


def logs_with_id(session_id: str, options: Options) -> list[Path]:
    """By the whole id alone: a name or a beginning could lead to another session."""
    project = locate(options.cwd, options.env).project_folder
    return [log for log in catalogue.logs_in(project, everywhere=True) if log.stem == session_id]


def _listed(request: ListSessions, options: Options) -> Iterator[tuple[str, Entry]]:
    """Each with its position. Only the logs on the page are opened."""
    if request.cwd and not os.path.isdir(request.cwd):  # noqa: PTH112 (Path raises for a long name)
        return
    places = locate(Path(request.cwd or options.cwd), options.env)
    for log in catalogue.latest_first(places.project_folder, everywhere=not request.cwd):
        with suppress(FileNotFoundError):  # removed meanwhile
            position = f"{log.stat().st_mtime_ns:020}{log}"
            if request.cursor and position >= request.cursor:
                continue
            for entry in catalogue.entries([log]):
                is_wanted = entry.directory == str(places.cwd) if request.cwd else entry.directory
                if is_wanted and entry.opening:
                    yield position, entry
