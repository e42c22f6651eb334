"""Glob: files by name, newest first."""

import heapq
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from stat import S_ISREG
from typing import Annotated

from msgspec import Meta, Struct

from clew.engine.quoting import counted
from clew.permissions.access import ReadsPath
from clew.session.output import Output
from clew.system.threads import Stop, in_thread
from clew.tools.base import CallContext, Tool, ToolError
from clew.tools.files.paths import require_existing
from clew.tools.search.shortlist import MOST_COUNTED, shortlist

_SHOWN = 100  # Claude Code's documented number


class GlobInput(Struct, frozen=True):
    pattern: Annotated[str, Meta(description="Such as **/*.py or src/**/*.{ts,tsx}")]
    path: Annotated[str, Meta(description="Folder to search; by default the working directory")] = "."


class GlobTool(Tool[GlobInput]):
    name = "Glob"
    description = "Find files by name, hidden and ignored ones too. Gives the 100 most recently modified."
    brief = "Find files by name."
    input_type = GlobInput

    def access(self, call: GlobInput, context: CallContext) -> ReadsPath:
        return ReadsPath(_split(call, context)[0])

    async def run(self, call: GlobInput, context: CallContext) -> Output:
        folder, pattern = _split(call, context)
        require_existing(folder, context)
        if not folder.is_dir():
            raise ToolError(f"{folder} is not a directory. Put a folder in `path` and the name in `pattern`.")
        return await in_thread(lambda stop: _search(folder, pattern, context, stop))


def path_pattern(globs: list[str], *, at_any_depth: bool = False) -> re.Pattern[str]:
    """Matches a relative path. With `at_any_depth`, a glob with no slash is matched to the file's name."""
    from wcmatch import glob
    from wcmatch._wcparse import PatternLimitException

    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.NEGATE | glob.NEGATEALL
    try:
        included, excluded = glob.translate(globs, flags=flags | (glob.MATCHBASE if at_any_depth else 0))
    except PatternLimitException:
        raise ToolError("The braces expand to too many patterns. Use a wildcard instead.") from None
    # One expression is several times as quick to test as wcmatch's own matcher.
    return re.compile("".join(f"(?!{each})" for each in excluded) + f"(?:{'|'.join(included) or '(?!)'})")


def _split(call: GlobInput, context: CallContext) -> tuple[Path, str]:
    """The folder that is really searched, which is what the rules must judge, and the rest of the pattern."""
    pattern = context.locate(call.pattern) if call.pattern.startswith("~/") else Path(call.pattern)
    if not pattern.name:
        raise ToolError("`pattern` names no file. Use * for one folder's files, or **/* for all below it.")
    folder, parts = context.locate(call.path), list(pattern.parent.parts)
    # Some frameworks have folders with names such as [id].
    while parts and (not re.search(r"[*?\[{!]", parts[0]) or os.access(folder / parts[0], os.F_OK)):
        folder /= parts.pop(0)
    return folder, "/".join([*parts, pattern.name])


def _search(folder: Path, pattern: str, context: CallContext, stop: Stop) -> Output:
    found = 0

    def newest_first() -> Iterator[tuple[int, str]]:
        nonlocal found
        for name, entry in _matching(folder, pattern, stop):
            try:
                status = entry.stat()
            except OSError:  # it has just been removed, or is a link that leads nowhere
                continue
            if S_ISREG(status.st_mode):
                found += 1
                yield -status.st_mtime_ns, name

    if context.withholds:
        files = shortlist(newest_first(), MOST_COUNTED + 1, lambda file: context.may_read(folder / file[1]))
        found = len(files)
    else:
        files = heapq.nsmallest(_SHOWN, newest_first())

    lines = [context.show(folder / name) for _, name in files[:_SHOWN]]
    outcome = counted(found, "file")
    if context.withholds and found > MOST_COUNTED:
        outcome = f"over {counted(MOST_COUNTED, 'file')}"
        lines.append(f"[Over {MOST_COUNTED - _SHOWN:,} more, all older. Narrow the pattern or the path.]")
    elif found > _SHOWN:
        lines.append(f"[{found - _SHOWN:,} more, all older. Narrow the pattern or the path.]")
    elif not found:
        deeper = "" if "**" in pattern else f" To look in subfolders too, use **/{pattern}."
        withheld = " Any that the user's permission rules cover are left out." if context.withholds else ""
        lines.append(f"No files match in {folder}.{deeper}{withheld}")
    return Output(os.fsencode("\n".join(lines)).decode(errors="replace"), outcome)


def _matching(root: Path, pattern: str, stop: Stop) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Entries and their relative paths. A link to a folder is not followed: it may lead anywhere."""
    depth = None if "**" in pattern else pattern.count("/")
    by_name = re.fullmatch(r"\*\*/([^/!]+)", pattern)  # the usual form, and four times as quick to test
    matches = path_pattern([by_name[1] if by_name else pattern]).match
    pending = [""]
    while pending:
        stop.check()
        prefix = pending.pop()
        with suppress(OSError), os.scandir(f"{root}/{prefix}") as entries:
            for entry in entries:
                if (name := entry.name) == ".git":
                    continue
                if entry.is_dir(follow_symlinks=False):
                    if depth is None or prefix.count("/") < depth:
                        pending.append(f"{prefix}{name}/")
                elif matches(name if by_name else prefix + name):
                    yield prefix + name, entry
