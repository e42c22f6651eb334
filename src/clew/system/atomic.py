"""A file holds its old contents or its new ones, never a part of either."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


def write_atomically(path: Path, contents: bytes, *, mode: int = 0o666) -> None:
    with replacing(path, mode=mode) as file:
        file.write(contents)


@contextmanager
def replacing(path: Path, *, mode: int = 0o666) -> Iterator[BinaryIO]:
    """A draft to write to, which replaces what `path` leads to if the block ends without an error.

    An existing file keeps its mode, and its owner where that is allowed. A new one gets `mode`
    less the umask.
    """
    target = Path(os.path.realpath(path))
    draft = target.with_name(_draft_name(target, os.urandom(6).hex()))
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            with suppress(FileNotFoundError):
                _take_after(target.stat(), file.fileno())
            yield file
        draft.replace(target)
    except BaseException as error:
        with suppress(OSError):
            draft.unlink()
        if isinstance(error, OSError):  # the draft's name would mean nothing to the reader
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise


def remove_drafts(target: Path) -> None:
    """Those that a kill left beside a file, whose path has no link in it."""
    with suppress(OSError):
        for draft in target.parent.glob(_draft_name(target, "*")):
            draft.unlink()


def _draft_name(target: Path, unique: str) -> str:
    return f".clew-{zlib.crc32(os.fsencode(target.name)):08x}-{unique}.tmp"


def _take_after(original: os.stat_result, descriptor: int) -> None:
    with suppress(OSError):  # any member may set the group; only root may set the user
        os.fchown(descriptor, -1, original.st_gid)
        os.fchown(descriptor, original.st_uid, -1)
    os.fchmod(descriptor, original.st_mode)
