"""Lines as the model sees them: numbered from 1, split at LF alone, with no ending and no BOM."""

from collections.abc import Iterable, Sequence

_QUOTED_WIDTH = 300  # characters; wider than any line written by hand


def split_lines(contents: bytes) -> list[str]:
    lines = contents.decode("utf-8-sig", "replace").replace("\r\n", "\n").split("\n")
    return lines if lines[-1] else lines[:-1]


def numbered(lines: Iterable[str], first: int = 1) -> str:
    return "\n".join([f"{number}\t{line}" for number, line in enumerate(lines, first)])


def excerpt(lines: Sequence[str], first: int, most: int) -> str:
    """Numbered lines for a message: at most `most`, taken from both ends, and none of them very long."""
    if len(lines) > most:
        half = most // 2
        end = excerpt(lines[-half:], first + len(lines) - half, half)
        return f"{excerpt(lines[:half], first, half)}\n…\n{end}"
    return numbered((line[:_QUOTED_WIDTH] + "…" * (len(line) > _QUOTED_WIDTH) for line in lines), first)
