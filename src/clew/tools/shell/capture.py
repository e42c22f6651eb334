"""A command's output as plain text, in memory while it is small and in a masked spool file after that.

A job's goes to its file at once, where it can be read while the command runs.
"""

import codecs
import re
import threading
from pathlib import Path
from typing import IO

from clew.store.files import SessionFiles

_IN_MEMORY = 256_000  # characters; more than any result may put in the view
_LATEST = 2_000  # characters: a few rows of a screen
_LONGEST_ESCAPE = 4096  # a link's address can make one long
# From ECMA-48: control sequences, strings such as titles and links, and the short forms.
_ESCAPES = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])?"
_UNFINISHED_ESCAPE = r"\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x1b\n]*\x1b?|[ -/]*)\Z"


class Capture:
    def __init__(self, files: SessionFiles) -> None:
        self._files = files
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished = ""
        """The start of an escape sequence."""
        self._text = ""
        self._unsettled = b""
        """What may be the start of a secret, and so cannot be written yet."""
        self._spool: Path | None = None
        self._job_file: IO[bytes] | None = None
        self._lock = threading.Lock()
        self._in_mid_line = False
        self.size = 0
        """Bytes received."""

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        text, self._unfinished = self._unfinished + self._decoder.decode(chunk).replace("\0", ""), ""
        if "\x1b" in text:
            if cut := re.search(_UNFINISHED_ESCAPE, text[-_LONGEST_ESCAPE:]):
                text, self._unfinished = text.removesuffix(cut[0]), cut[0]
            text = re.sub(_ESCAPES, "", text)
        with self._lock:
            self._append(text)
            if self._job_file or len(self._text) > _IN_MEMORY:
                self._spill_settled()

    def latest(self) -> str:
        """The end so far, masked before it is cut. It may be called while another thread adds."""
        with self._lock:
            held = self._unsettled + self._text.encode()
        return self._files.masker.settled(held)[0].decode(errors="replace")[-_LATEST:]

    def write_through(self, path: Path | None) -> IO[bytes]:
        """Gives a file that has all of the output as it comes, for the caller to close.

        With no `path`, that file has no name, so nothing else can open it and a kill leaves nothing behind.
        It may be called while another thread adds.
        """
        with self._lock:
            spool = self._spool or self._files.new_spool()
            self._job_file = spool.open("a+b")
            if path:
                self._spool = spool.replace(path)
            else:
                self._spool = None
                spool.unlink()
            self._spill_settled()
            return self._job_file

    def finish(self, notes: list[str]) -> str | Path:
        """All of the output, and then each note on a line of its own. For a job, they go to its file."""
        self._append(re.sub(_ESCAPES, "", self._unfinished) + self._decoder.decode(b"", final=True))
        if notes and self._in_mid_line:
            self._text += "\n"
        self._text += "\n".join(notes)
        if self._spool or self._job_file:
            self._spill(self._files.masker.mask_bytes(self._take()))
        return self._spool if self._spool and not self._job_file else self._text

    def discard(self) -> None:
        if self._job_file:
            self._job_file.close()
        if self._spool:
            self._spool.unlink()

    def _append(self, text: str) -> None:
        if text:
            self._text += text
            self._in_mid_line = not text.endswith("\n")

    def _spill_settled(self) -> None:
        settled, self._unsettled = self._files.masker.settled(self._take())
        self._spill(settled)

    def _take(self) -> bytes:
        text, self._text = self._text, ""
        return self._unsettled + text.encode()

    def _spill(self, masked: bytes) -> None:
        if self._job_file:
            self._job_file.write(masked)
            self._job_file.flush()
            return
        self._spool = self._spool or self._files.new_spool()
        with self._spool.open("ab") as file:
            file.write(masked)
