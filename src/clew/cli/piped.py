"""Input that arrives on a pipe.

A slow producer must lose nothing, and a pipe that was only left open must not hold a run up for ever. Both
are silent, so they are told apart by who holds the other end.
"""

import os
import select
import stat
import sys
from contextlib import suppress
from pathlib import Path

from clew.cli.printing import remark
from clew.errors import ClewError
from clew.system.stdio import read_some

_LIMIT_MB = 10
_QUIET_SECONDS = 3
_TO_WAIT = "To wait for it, run: cat | clew -p …"


def read_piped(*, optional: bool) -> str | None:
    """None if it is `optional`, and the program that started Clew has left it open and silent."""
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    if not _is_ready(_QUIET_SECONDS):
        if optional and _is_held_by_caller():
            remark(f"No input came in {_QUIET_SECONDS} s, so Clew goes on without. {_TO_WAIT}")
            return None
        remark("Waiting for piped input. If there is none, run Clew with < /dev/null.")
    data = bytearray()
    while chunk := read_some(0):
        data += chunk
        if len(data) > _LIMIT_MB << 20:
            fix = "Save it to a file, and name the file in your message."
            raise ClewError(f"The piped input is over {_LIMIT_MB} MB. {fix}")
    return data.decode("utf-8-sig", errors="replace")


def refuse_late_input() -> None:
    """After a run that went on without input. If some has come since, the answer is not to be trusted."""
    if _is_ready(0) and read_some(0):
        raise ClewError(f"Input came after Clew had gone on without it, and was not used. {_TO_WAIT}")


def _is_ready(seconds: float) -> bool:
    return bool(select.select([0], [], [], seconds)[0])


def _is_held_by_caller() -> bool:
    """False in any doubt. In a shell's pipeline, the producer alone holds the other end."""
    with suppress(OSError):
        if stat.S_ISSOCK(os.fstat(0).st_mode):
            # Node gives its children sockets. So do ksh's pipelines, but those are shut for writing.
            os.write(0, b"")
            return True
        return _ancestor_can_write(Path("/proc/self/fd/0").readlink())
    return False


def _ancestor_can_write(pipe: Path) -> bool:
    """Follows the pipe up through the processes that handed it down. Raises OSError, except on Linux."""
    process = Path("/proc", str(os.getppid()))
    while ends := _ends_held(process, pipe):
        if any(mode & stat.S_IWUSR for mode in ends):
            return True
        _state, parent, *_ = (process / "stat").read_bytes().rpartition(b")")[2].split()
        process = process.with_name(parent.decode())
    return False


def _ends_held(process: Path, pipe: Path) -> list[int]:
    """The mode of each descriptor's link, which shows whether it reads or writes."""
    modes = []
    for link in (process / "fd").iterdir():
        with suppress(FileNotFoundError):  # closed meanwhile
            if link.readlink() == pipe:
                modes.append(link.lstat().st_mode)
    return modes
