"""Stops Clew from changing a file on disk while the editor holds unsaved changes to it."""

import asyncio
import os
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from clew.acp.editor import Editor, escaped
from clew.acp.incoming import FileText
from clew.acp.questions import Button, Questions
from clew.acp.rpc import RpcError
from clew.terminal.draw.files import contents_of

_RELOADING = 0.3  # seconds, for an editor to notice what a command has just written
_BUTTONS = (
    Button("saved", "I have saved it"),
    Button("anyway", "Change the file on disk anyway"),
    Button("leave", "Leave it alone", "reject_once"),
)


class Buffers:
    def __init__(self, editor: Editor, questions: Questions, cwd: Path) -> None:
        """`cwd` is as the editor spells it."""
        self._editor, self._questions, self._cwd = editor, questions, cwd
        self._expendable: defaultdict[Path, set[int]] = defaultdict(set)
        """Hashes of texts that are safe to lose: those that were once on disk, or that the user gave up."""

    async def objection(self, path: Path) -> str | None:
        if not self._editor.supports("fs.readTextFile") or await self._unsaved(path) is None:
            return None
        await asyncio.sleep(_RELOADING)
        if (unsaved := await self._unsaved(path)) is None:
            return None
        detail = f"Clew is about to change {path} on disk, and your editor holds another text of it."
        picked = await self._questions.put(f"{path.name} has unsaved changes", escaped(detail), _BUTTONS)
        if picked == "anyway":
            self._expendable[path].add(unsaved)
        if picked in ("saved", "anyway") and await self._unsaved(path) is None:
            return None
        return f"{path} has unsaved changes in the editor, and must be left alone until they are saved."

    async def _unsaved(self, path: Path) -> int | None:
        """The hash of the editor's text of the file, unless that text is expendable."""
        contents = contents_of(str(path))
        if contents is None and path.is_file():  # too large to compare
            return None
        on_disk = (contents or b"").decode(errors="replace")
        is_utf8 = "\ufffd" not in on_disk
        self._expendable[path].add(_hash(on_disk, is_utf8))
        for name in self._names_of(path):
            # An error means that the file is not open, or not the editor's to read.
            with suppress(RpcError):
                held = await self._editor.ask("fs/read_text_file", {"path": name}, FileText)
                if (found := _hash(held.content, is_utf8)) not in self._expendable[path]:
                    return found
        return None

    def _names_of(self, path: Path) -> list[str]:
        """The editor may have opened the file, or the whole project, through a link."""
        names, root = [Path(os.path.normpath(path)), Path(os.path.realpath(path))], self._cwd.resolve()
        names += [self._cwd / name.relative_to(root) for name in names if name.is_relative_to(root)]
        return list(dict.fromkeys(map(str, names)))


def _hash(text: str, is_utf8: bool) -> int:
    """Editors drop a BOM and the last newline, unify line endings, and guess at other encodings."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").rstrip("\n")
    return hash(text if is_utf8 else re.sub(r"[^\x00-\x7f]", "", text))
