"""What the user has sent in this project. It is kept with each session, and so goes when that is removed."""

import os
import re
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec import Struct

from clew.engine.credentials import secrets_in
from clew.store.home import make_private

_FILE = "typed.jsonl"
_SESSIONS = 200
_LONGEST = 100_000
_SHORTEST_SECRET = 8
_NAMED_VALUE = r"(?<![\w-])([\w-]{1,64})[\"']?(?:=|: ?(?=\S*\d))[\"']?([^\s\"']+)"
_KNOWN_SHAPES = (
    r"\b(?:sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|npm_|AIza|eyJ|Bearer )[\w.-]{16}"
    r"|\bA[KS]IA[A-Z0-9]{16}|PRIVATE KEY-----"
)


class _Entry(Struct, frozen=True, array_like=True):
    at: float
    text: str


class History:
    def __init__(self, project: Path) -> None:
        self._project = project
        self._recent: list[str] = []
        self._unsaved: list[_Entry] = []

    @property
    def entries(self) -> list[str]:
        """The latest first, each once."""
        return list(dict.fromkeys([*reversed(self._recent), *self._earlier]))

    def add(self, text: str) -> None:
        """For this run alone."""
        self._recent.append(text)

    def keep(self, text: str, masked: str, log: Path) -> None:
        """Saves it for later runs, unless it holds a credential, as soon as the session has a log."""
        if text == masked and len(text) <= _LONGEST and not _holds_credential(text):
            self._unsaved.append(_Entry(time.time(), text))
        if self._unsaved and log.exists():
            lines, self._unsaved = self._unsaved, []
            with suppress(OSError, UnicodeError):  # a failure to save is reported for the log itself
                path = make_private(log.with_suffix("")) / _FILE
                with os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as file:
                    file.write(b"".join(b"\n" + msgspec.json.encode(line) for line in lines))

    @cached_property
    def _earlier(self) -> list[str]:
        entries = []
        with suppress(OSError):
            for path in sorted(self._project.glob(f"*/{_FILE}"), key=os.path.getmtime)[-_SESSIONS:]:
                for line in path.read_bytes().split(b"\n"):
                    with suppress(ValueError):
                        entries.append(msgspec.json.decode(line, type=_Entry))
        return [entry.text for entry in sorted(entries, key=lambda entry: -entry.at)]


def _holds_credential(text: str) -> bool:
    """Judged by its shape, since only the environment's credentials are masked."""
    named = (secret for name, value in re.findall(_NAMED_VALUE, text) for secret in secrets_in(name, value))
    in_urls = secrets_in("", text)
    return bool(in_urls or re.search(_KNOWN_SHAPES, text)) or any(len(s) >= _SHORTEST_SECRET for s in named)
