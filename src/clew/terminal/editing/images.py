"""Images that are dropped on the terminal, or that lie on the clipboard."""

import asyncio
import os
import shlex
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from clew.errors import ClewError
from clew.system.environment import child_environment, find_program

_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_LONGEST_DROP = 20_000
_PATIENCE = 5  # seconds
# Each with the variable that shows whether it has a clipboard to read.
_READERS = (
    ("WAYLAND_DISPLAY", "wl-paste", "--type", "image/png"),
    ("DISPLAY", "xclip", "-selection", "clipboard", "-target", "image/png", "-out"),
    ("HOME", "osascript", "-e", "the clipboard as «class PNGf»"),
)


def images_named_by(pasted: str) -> list[Path]:
    """Empty unless the paste is only their full paths. A dropped file comes bare, quoted or as a URL."""
    if len(pasted) > _LONGEST_DROP:
        return []
    spellings = [pasted.strip().split("\n")]
    with suppress(ValueError):
        spellings.append(shlex.split(pasted))
    for names in spellings:
        paths = [
            unquote(name.removeprefix("file://")) if name.startswith("file://") else name for name in names
        ]
        if all(map(_is_image, paths)):
            return list(map(Path, paths))
    return []


async def from_clipboard(folder: Path, env: Mapping[str, str]) -> Path:
    """Saved in `folder`. Raises ClewError if there is none."""
    for variable, name, *arguments in _READERS:
        if env.get(variable) and (program := find_program(name, env)):
            image = await asyncio.to_thread(_output, [program, *arguments], child_environment(env, folder))
            if image.startswith(opening := "«data PNGf".encode()):  # osascript prints hex
                image = bytes.fromhex(image.removeprefix(opening).decode().rstrip("»\n"))
            if not image.startswith(b"\x89PNG"):
                raise ClewError("The clipboard holds no image")
            path = folder / f"image-{len(list(folder.iterdir())) + 1}.png"
            path.write_bytes(image)
            return path
    raise ClewError("That needs wl-paste or xclip. Paste the image's path")


def _is_image(path: str) -> bool:
    return path.startswith("/") and path.lower().endswith(_SUFFIXES) and os.path.isfile(path)  # noqa: PTH113


def _output(command: list[str], env: Mapping[str, str]) -> bytes:
    try:
        return subprocess.run(
            command, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE
        ).stdout
    except subprocess.TimeoutExpired:
        return b""
