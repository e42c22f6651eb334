"""Which file a local model's name stands for, and what its header says. Needs no network and no extra."""

import re
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

from msgspec import Struct

from clew.providers.errors import ProviderError

DEFAULT_REPOSITORY = "unsloth/Qwen3.5-4B-GGUF"

# GGUF's codes for the types of metadata, with the `struct` format of each number.
_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_LONGEST_STRING = 2**26  # above a whole embedded tokenizer; only a damaged length is larger


class Weights(Struct, frozen=True):
    path: Path
    repository: str | None = None
    """Where to fetch the file from, while it is missing. None for a file that the user named."""


def locate(name: str, env: Mapping[str, str], clew_home: Path) -> Weights:
    """`name` is `local`, `local/<path to a GGUF>` or `local/<owner>/<repository>`."""
    source = name.partition("/")[2] or DEFAULT_REPOSITORY
    if source.startswith("~/") and "HOME" in env:  # a shell expands `~` only at the start of a word
        source = env["HOME"] + source[1:]
    if source.startswith(("/", ".")) or source.lower().endswith(".gguf"):
        path = Path(source).absolute()
        if not path.is_file():
            raise ProviderError(f"There is no model file at {path}. Give local/<path to a .gguf file>.")
        return Weights(path)
    if not re.fullmatch(r"[\w.-]+/[\w.-]+", source):
        raise ProviderError(f"{name} names no model. Use local/<owner>/<repository> or local/<file>.gguf.")
    return Weights(clew_home / "models" / f"{source.replace('/', '--')}.gguf", source)


def trained_window(path: Path) -> int:
    """The gguf package's reader would first parse the whole vocabulary, which takes seconds."""
    try:
        with path.open("rb") as file:
            magic, _version, _tensors, entries = _unpack(file, "4sIQQ")
            for _ in range(entries if magic == b"GGUF" else 0):
                key = _value(file, _STRING)
                value = _value(file, *_unpack(file, "I"))
                if key.endswith(b".context_length") and isinstance(value, int):
                    return value
    except OSError as error:
        raise ProviderError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error
    except (struct.error, KeyError, RecursionError):
        pass
    raise ProviderError(f"{path} is not a language model in GGUF format, or is damaged. Download it again.")


def _value(file: BinaryIO, kind: int) -> Any:
    if kind == _STRING:
        return file.read(min(_unpack(file, "Q")[0], _LONGEST_STRING))
    if kind == _ARRAY:
        item_kind, count = _unpack(file, "IQ")
        return [_value(file, item_kind) for _ in range(count)]
    return _unpack(file, _NUMBERS[kind])[0]


def _unpack(file: BinaryIO, layout: str) -> tuple[Any, ...]:
    return struct.unpack(f"<{layout}", file.read(struct.calcsize(f"<{layout}")))
