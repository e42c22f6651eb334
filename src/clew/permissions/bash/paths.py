"""The paths that a command's words lead to.

Variables are filled in with a best guess. A guess may find a reason to stop a command, never to allow it.
"""

import os
import re
from itertools import islice

from msgspec.structs import replace

from clew.shell.evaluation import variables_set
from clew.shell.runs import Route, Run
from clew.shell.words import UNKNOWN, Word, escape, is_glob, unescape

_MAX_MATCHES = 2_000  # Each is checked for links, at some tens of microseconds.
_MAX_VALUE = 4_096  # The longest path that Linux takes.
_LOST = UNKNOWN * 2


class Locator:
    """A path that holds UNKNOWN is known only in part."""

    def __init__(self, cwd: str, home: str, clew_home: str) -> None:
        self._cwd = cwd
        self._variables = {"HOME": escape(home), "CLEW_HOME": escape(clew_home)}

    def learn(self, run: Run) -> None:
        """Take note of the variables that a command sets."""
        # `A=1 make` sets nothing for what follows.
        found = variables_set(replace(run, assignments=()) if run.words else run)
        # The assignment may be in a branch or a subshell, and no guess may hide the real home.
        for each in (each for each in found if each.name != "HOME"):
            self._variables[each.name] = self._filled(each.value, self.folder(run.routes[0]))[:_MAX_VALUE]

    def folder(self, route: Route) -> str:
        folder = self._cwd
        for target in route:
            found = self.paths(target, folder)
            path = found[0] if len(found) == 1 else UNKNOWN
            # As with `cd`, `..` undoes the last name even if that was a link.
            folder = UNKNOWN if UNKNOWN in path else os.path.normpath(path)
        return folder

    def pattern(self, word: Word, folder: str) -> str:
        """The word as an absolute glob, or nothing if it comes to nothing."""
        filled = self._filled(word, folder)
        return filled if filled[:1] in ("", "/", UNKNOWN) else f"{_escaped(folder)}/{filled}"

    def paths(self, word: Word, folder: str) -> list[str]:
        pattern = self.pattern(word, folder)
        if UNKNOWN in pattern or not is_glob(pattern):
            return [unescape(pattern)] if pattern else []
        from wcmatch import glob

        # Before bash 5.2, `.*` matches `..`.
        found = list(islice(glob.iglob(pattern, flags=glob.SCANDOTDIR), _MAX_MATCHES))
        return [*found, UNKNOWN] if len(found) == _MAX_MATCHES else found or [unescape(pattern)]

    def guess(self, word: Word, folder: str) -> str:
        return unescape(self._filled(word, folder))

    def _filled(self, word: Word, folder: str) -> str:
        if UNKNOWN not in word.pattern and not word.pattern.startswith("~"):
            return word.pattern
        # No export outlives its command, so a variable that the line does not set may well be empty.
        values = self._variables | {"PWD": _escaped(folder), "": _LOST}
        pattern = re.sub(r"^~([^/]*)", _tilde, word.pattern)
        return re.sub(r"\0(\w*)\0", lambda found: values.get(found[1], ""), pattern)


def _escaped(folder: str) -> str:
    return escape(folder).replace(UNKNOWN, _LOST)


def _tilde(found: re.Match[str]) -> str:
    if found[1] in ("", "+"):
        return f"{UNKNOWN}{'PWD' if found[1] else 'HOME'}{UNKNOWN}"
    # Named users are looked up in the system's own records, not in the environment.
    home = os.path.expanduser(found[0].replace(UNKNOWN, "/"))  # noqa: PTH111 (Path raises for an unknown user)
    return escape(home) if home.startswith("/") else _LOST
