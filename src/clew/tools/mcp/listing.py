"""What a server offers. It is kept on disk, so that a session knows it without starting the server."""

import hashlib
import re
import time
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from clew.store.home import make_private
from clew.system.atomic import write_atomically
from clew.workspace.servers.entry import Server

_FRESH_SECONDS = 24 * 3600  # bounds how long an upgrade of a server that is never called goes unnoticed


class ListedTool(Struct, frozen=True, omit_defaults=True):
    name: str
    description: str
    schema: msgspec.Raw
    """Decoded only when it is needed."""
    only_reads: bool = False
    always_load: bool = False
    always_ask: bool = False


class ListedPrompt(Struct, frozen=True):
    name: str
    arguments: tuple[str, ...]
    required: tuple[str, ...]
    description: str = ""


class Listing(Struct, frozen=True):
    tools: tuple[ListedTool, ...] = ()
    prompts: tuple[ListedPrompt, ...] = ()
    has_resources: bool = False
    instructions: str = ""


def plain_name(name: str) -> str:
    """In the characters that providers and permission rules take."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


class ListingCache:
    """It only saves time, so a file that cannot be read or written is as good as none."""

    def __init__(self, server: Server, cwd: Path, clew_home: Path) -> None:
        entry = msgspec.json.encode([str(cwd), replace(server, enabled=True)], order="sorted")
        self._path = clew_home / "mcp" / "listings" / f"{hashlib.sha256(entry).hexdigest()[:32]}.json"

    def load(self) -> Listing | None:
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=Listing | None)
        except (OSError, ValueError):
            return None

    def save(self, listing: Listing | None) -> None:
        """None records that the listing was waited for in vain."""
        with suppress(OSError):
            make_private(self._path.parent)
            write_atomically(self._path, msgspec.json.encode(listing), mode=0o600)

    @property
    def is_fresh(self) -> bool:
        try:
            return time.time() - self._path.stat().st_mtime < _FRESH_SECONDS
        except OSError:
            return False
