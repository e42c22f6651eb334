"""What kind of file this is, and which version of it."""

import hashlib
import os
import re
from contextlib import suppress
from io import BufferedReader
from pathlib import Path

LARGEST_EDITED = 32 << 20
"""Bytes. To change a file, it and a few copies are held in memory."""
SNIFFED = 8000
"""The bytes that decide a file's kind. Git calls a file binary if it has a NUL this early."""

_DIGEST_LENGTH = 32
_IMAGE_SUFFIX = r"(?i)\.(png|jpe?g|gif|webp|bmp|tiff?|ico|avif|heic)"
_IMAGE_START = rb"(?s)\x89PNG|\xff\xd8\xff|GIF8[79]a.{,1000}?\0|RIFF....WEBP"


def digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()[:_DIGEST_LENGTH]


def digest_of_open(file: BufferedReader) -> str:
    """A file that is too large to edit is known by its size and time, so that it need not be read through."""
    status = os.fstat(file.fileno())
    if status.st_size > LARGEST_EDITED:
        return digest(f"{status.st_size} {status.st_mtime_ns}".encode())
    hashed = hashlib.file_digest(file, "sha256")
    file.seek(0)
    return hashed.hexdigest()[:_DIGEST_LENGTH]


def digest_of(path: Path) -> str | None:
    """Comparable with `FileSeen.digest`. None if there is no file to read."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return digest_of_open(file)
    return None


def small_text_file(path: Path, max_bytes: int) -> bytes | None:
    """Its contents. None if it cannot be read, is binary or is larger."""
    with suppress(OSError):
        if path.is_file() and path.stat().st_size <= max_bytes:
            contents = path.read_bytes()
            return None if is_binary(contents) else contents
    return None


def is_binary(start: bytes) -> bool:
    return b"\0" in start[:SNIFFED]


def is_pdf(path: Path, start: bytes) -> bool:
    """A name alone does not decide: a failed download or a Git LFS pointer is text, and says what it is."""
    is_named = path.suffix.lower() == ".pdf"
    return start.startswith(b"%PDF-") or (is_named and (b"%PDF-" in start[:SNIFFED] or is_binary(start)))


def is_image(path: Path, start: bytes) -> bool:
    return bool(
        re.match(_IMAGE_START, start) or (is_binary(start) and re.fullmatch(_IMAGE_SUFFIX, path.suffix))
    )


def is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"
