"""Which files a `paths:` list covers, and which folders lie on the way to a file."""

import os
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path

from clew.workspace.findings import Findings
from clew.workspace.places import Places

_MOST_PATTERNS = 1000  # Claude Code's documented limit


def as_spelled_here(touched: Path, places: Places) -> str:
    file = os.path.normpath(places.cwd / touched)
    return file if below(places.root, file) else os.path.realpath(file)


def below(folder: Path, file: str) -> str:
    """The file's path from the folder, or nothing if it lies elsewhere."""
    prefix = f"{str(folder).rstrip('/')}/"
    return file[len(prefix) :] if file.startswith(prefix) else ""


def folders_between(folder: Path, file: str) -> Iterator[Path]:
    for part in below(folder, file).split("/")[:-1]:
        folder /= part
        yield folder


def covers(paths: tuple[str, ...], base: Path, file: str, source: object, findings: Findings) -> bool:
    """Patterns that cannot be used cover every file, so that no rule is lost."""
    if not paths or not (relative := below(base, file)):
        return False
    if not (matcher := _matcher(_from_base(paths))):
        findings.warn(source, f"its braces make over {_MOST_PATTERNS} patterns, so it applies to every file.")
    return not matcher or matcher(relative)


def matches(path: str, patterns: tuple[str, ...], source: object, findings: Findings) -> bool:
    if not (matcher := _matcher(patterns)):
        findings.warn(source, f"its braces make over {_MOST_PATTERNS} patterns, so none is used.")
    return bool(matcher and matcher(path))


@lru_cache(maxsize=1024)
def _from_base(paths: tuple[str, ...]) -> tuple[str, ...]:
    """`./src/**` and `/src/**` mean `src/**`, and a folder means all that is in it."""
    patterns = [path.removeprefix("./").lstrip("/") for path in paths]
    folders = [p.rstrip("/") for p in patterns if p.endswith("/") or "*" not in p]
    return (*patterns, *(f"{folder}/**" for folder in folders))


@lru_cache(maxsize=1024)
def _matcher(patterns: tuple[str, ...]) -> Callable[[str], bool] | None:
    from wcmatch import glob
    from wcmatch._wcparse import PatternLimitException

    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.NEGATE | glob.NEGATEALL
    try:
        return glob.compile(patterns, flags=flags, limit=_MOST_PATTERNS).match
    except PatternLimitException:
        return None
