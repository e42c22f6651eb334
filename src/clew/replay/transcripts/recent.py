"""The transcripts that Claude Code has kept for a project."""

from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from clew.engine.quoting import one_line
from clew.replay.transcripts.records import parse
from clew.replay.transcripts.voices import typed_in
from clew.workspace.memory import claude_folder
from clew.workspace.places import Places

_OFFERED = 20
# Bytes that are read at each end of a file. The title is written again and again, so one is near the end.
_END = 256 << 10


class Recent(Struct, frozen=True):
    path: Path
    modified: float
    size: int
    title: str


def recent_transcripts(places: Places) -> list[Recent]:
    """The latest first, and only those in which the person said something."""
    folders = {claude_folder(places, directory) for directory in (*places.project_names, places.cwd)}
    files = []
    for path in (path for folder in folders for path in folder.glob("*.jsonl") if path.is_file()):
        with suppress(OSError):
            status = path.stat()
            files.append(Recent(path, status.st_mtime, status.st_size, title=""))
    found: list[Recent] = []
    for file in sorted(files, key=lambda file: file.modified, reverse=True):
        with suppress(OSError):
            if len(found) < _OFFERED and (title := _title(file.path, file.size)):
                found.append(replace(file, title=one_line(title, 70)))
    return found


def _title(path: Path, size: int) -> str:
    with path.open("rb") as file:
        lines = file.readlines(_END)
        file.seek(max(file.tell(), size - _END))
        records = list(filter(None, map(parse, [*lines, *file])))
    titles = [
        *(record.custom_title for record in reversed(records)),
        *(record.ai_title for record in reversed(records)),
        *map(typed_in, records),
    ]
    is_long_session = size > 2 * _END and not any(record.is_sidechain for record in records[:1])
    return next(filter(None, titles), "(no title)" if is_long_session else "")
