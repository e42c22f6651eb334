"""The gitignore patterns of Read and Edit rules. All paths here are absolute and normalised."""

import os
import re
import sys
from collections.abc import Sequence
from itertools import takewhile

from clew.permissions.gitignore import compiled
from clew.permissions.rules import Rule

# On macOS `.ENV` opens `.env`, so there a rule that forbids takes no notice of case.
_CASE_BLIND = sys.platform == "darwin"


def below(path: str, folder: str) -> str | None:
    """The path relative to a folder that is or holds it."""
    if path == folder:
        return ""
    prefix = folder.rstrip("/") + "/"
    return path[len(prefix) :] if path.startswith(prefix) else None


def pattern_for(path: str) -> str:
    """The pattern that names one path, and all that is below it."""
    return "/" + re.sub(r"[\\*?\[\]]", r"\\\g<0>", path)


class PathPattern:
    def __init__(self, rule: Rule, cwd: str, home: str) -> None:
        self.rule = rule
        specifier = rule.specifier or "//"
        self.negated = specifier.startswith("!")
        forbids = rule.verdict != "allow"
        self._fold = str.lower if forbids and _CASE_BLIND else str
        anchor, pattern = _anchored(specifier.removeprefix("!"), str(rule.written.anchor), cwd, home, forbids)
        parts = [part for part in pattern.split("/") if part]
        plain = list(takewhile(lambda part: not re.search(r"[*?\[\\]", part), parts))
        wild = "/".join(parts[len(plain) :])
        self._pattern = self._fold(f"{wild}/" if wild and pattern.endswith("/") else wild)
        self._needed = max(re.split(r"[*?/\s]", re.split(r"[\[\\]", self._pattern)[0]), key=len)
        """Text that every match holds. Most paths lack it, and so need not load the matching library."""
        base = _joined(anchor, plain)
        # What is forbidden stays so under its real name. What is allowed is not widened by a link inside it.
        real = os.path.realpath(base) if forbids else _joined(os.path.realpath(anchor), plain)
        self._bases = {self._fold(base), self._fold(real)}

    def matches(self, path: str, *, is_folder: bool = False) -> bool:
        for base in self._bases:
            relative = below(self._fold(path), base)
            if relative is None:
                continue
            if self._pattern in ("", "**"):
                return True
            if relative and self._needed in relative and compiled(self._pattern)(relative + "/" * is_folder):
                return True
        return False


def covering(patterns: Sequence[PathPattern], path: str, *, is_folder: bool = False) -> list[Rule]:
    """A `!pattern` takes the path back out of the earlier rules of its own list."""
    found: list[Rule] = []
    for pattern in patterns:
        if not pattern.matches(path, is_folder=is_folder):
            continue
        if pattern.negated:
            found = [rule for rule in found if _list_of(rule) != _list_of(pattern.rule)]
        else:
            found.append(pattern.rule)
    return found


def _joined(folder: str, names: Sequence[str]) -> str:
    return os.path.normpath("/".join((folder.rstrip("/"), *names)) or "/")


def _list_of(rule: Rule) -> tuple[str, str, str]:
    return rule.written.source, rule.verdict, rule.tool


def _anchored(specifier: str, source: str, cwd: str, home: str, forbids: bool) -> tuple[str, str]:
    """The folder that a specifier starts from, and a pattern that is anchored there."""
    for prefix, folder in (("//", "/"), ("~/", home), ("/", source), ("./", cwd), ("../", f"{cwd}/..")):
        if specifier.startswith(prefix) or specifier == prefix.rstrip("/"):
            return folder, specifier[len(prefix) :]
    name = specifier.removesuffix("/**") if forbids else specifier
    return cwd, specifier if "/" in name.rstrip("/") or name == "**" else f"**/{specifier}"
