"""The folder beside a session's log: whole outputs, images, snapshots and the latest handoff.

Text is masked, except in snapshots: those must bring a file back as it was.
"""

import hashlib
import os
import shutil
from pathlib import Path

from clew.engine.events import Media
from clew.engine.masking import NO_SECRETS, Masker
from clew.store.home import make_private
from clew.system.atomic import write_atomically

_PRIVATE = 0o600


class SessionFiles:
    def __init__(self, folder: Path, masker: Masker = NO_SECRETS) -> None:
        self.folder = folder
        self.masker = masker

    def new_spool(self) -> Path:
        """An empty private file for output that is too large to hold in memory.

        Its writer masks what goes in, since a kill leaves it behind.
        """
        spool = make_private(self.folder / "outputs") / f"spool-{os.urandom(6).hex()}"
        spool.touch(_PRIVATE)
        return spool

    def output(self, address: str) -> Path:
        """Where the whole text of an event is, if the event holds only a part of it."""
        return self.folder / "outputs" / f"{address}.txt"

    def keep_output(self, address: str, whole: str | Path) -> None:
        if isinstance(whole, Path):
            whole.replace(self.output(address))
        else:
            self._write(self.output(address), self.masker.mask(whole).encode(errors="replace"))

    def extend_output(self, address: str, more: str | Path) -> int:
        """Add to a kept output, and return the byte at which the addition begins."""
        with self.output(address).open("ab") as file:
            start = file.tell() + file.write(b"\n")
            if isinstance(more, str):
                file.write(self.masker.mask(more).encode(errors="replace"))
            else:
                with more.open("rb") as spool:
                    shutil.copyfileobj(spool, file)
                more.unlink()
        return start

    def keep_media(self, contents: bytes, format: str) -> str:
        """Save an image, and return its name. Saving it again mends a copy that was damaged."""
        name = f"{_digest(contents)}.{format}"
        self._write(self.folder / "media" / name, contents)
        return name

    def media(self, media: Media) -> bytes:
        """Empty if the file is gone or damaged."""
        try:
            contents = (self.folder / "media" / media.name).read_bytes()
        except OSError:
            return b""
        return contents if media.name.startswith(_digest(contents)) else b""

    def keep_snapshot(self, contents: bytes) -> str:
        """Save a file's contents before they are replaced, and return the snapshot's name."""
        name = _digest(contents)
        if self.snapshot(name) is None:
            self._write(self.snapshot_path(name), contents)
        return name

    def snapshot_path(self, name: str) -> Path:
        return self.folder / "snapshots" / name

    def snapshot(self, name: str) -> bytes | None:
        """None if it is gone or damaged."""
        try:
            contents = self.snapshot_path(name).read_bytes()
        except OSError:
            return None
        return contents if _digest(contents) == name else None

    def keep_handoff(self, text: str) -> None:
        self._write(self.folder / "handoff.md", self.masker.mask(text).encode(errors="replace"))

    def _write(self, path: Path, contents: bytes) -> None:
        make_private(path.parent)
        write_atomically(path, contents, mode=_PRIVATE)


def version_of(contents: bytes | None) -> str | None:
    """The name that their snapshot has, or would have."""
    return None if contents is None else _digest(contents)


def _digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()[:32]
