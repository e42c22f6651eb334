"""Useful answers for a path that is not what a tool needs."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from clew.tools.base import CallContext, ToolError

_LISTED = 50
_COMPARED = 5000  # names; difflib needs about 20 µs for each


def require_file(path: Path, context: CallContext) -> os.stat_result:
    """Checked before opening, since opening a FIFO waits and opening a device can act on it."""
    status = require_existing(path, context)
    if stat.S_ISDIR(status.st_mode):
        names = _names_in(path, context)
        listing = "\n".join(name + "/" * (path / name).is_dir() for name in names[:_LISTED])
        more = "\n[There are more: use Glob.]" if len(names) > _LISTED else ""
        raise ToolError(f"{path} is a directory, not a file. It holds:\n{listing or 'nothing'}{more}")
    if not stat.S_ISREG(status.st_mode):
        raise ToolError(f"{path} is a pipe, socket or device, not a file. Use Bash if you need it.")
    return status


def require_existing(path: Path, context: CallContext) -> os.stat_result:
    try:
        return path.stat()
    except (FileNotFoundError, NotADirectoryError):
        near = _near_path(path, context)
        advice = f"Did you mean {near}?" if near else f"The working directory is {context.cwd}."
        raise ToolError(f"{path} does not exist. {advice}") from None


def _near_path(path: Path, context: CallContext) -> Path | None:
    import difflib

    if path.is_relative_to(context.cwd):  # the model may have forgotten a `cd`
        from_start = context.start / path.relative_to(context.cwd)
        if os.access(from_start, os.F_OK) and context.may_read(from_start):
            return from_start
    found = Path("/")
    for part in path.parts[1:]:
        if not os.access(found / part, os.F_OK):
            names = {name.lower(): name for name in _names_in(found, context) if name != part}
            if not (close := difflib.get_close_matches(part.lower(), names, n=1, cutoff=0.7)):
                return None
            part = names[close[0]]
        found /= part
    return found if context.may_read(found) else None


def _names_in(folder: Path, context: CallContext) -> list[str]:
    with suppress(OSError):
        return [entry.name for entry in sorted(folder.iterdir())[:_COMPARED] if context.may_read(entry)]
    return []
