"""Whether a path may be read or changed. Allowing a link takes both its names; forbidding takes either."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from clew.permissions.decision import Decision, strictest
from clew.permissions.modes import Mode
from clew.permissions.path_patterns import PathPattern, below, covering, pattern_for
from clew.permissions.protected import holds_permissions, is_protected
from clew.permissions.rules import Rule
from clew.workspace.worktree import Worktree

_MAX_ENTRIES = 5_000  # Looking through this many takes some tens of milliseconds.


class Files:
    def __init__(
        self,
        rules: Sequence[Rule],
        *,
        cwd: Path,
        additional: Sequence[Path],
        readable: Sequence[Path],
        writable: Sequence[Path],
        plan: Path | None,
        reads_freely: bool = True,
        user_home: Path,
        clew_home: Path,
        worktree: Worktree | None,
    ) -> None:
        self.start, self.home, self.clew_home = str(cwd), str(user_home), str(clew_home)
        self._real_start = os.path.realpath(cwd)
        self.working = _under_both_names([cwd, *additional])
        self._writable = _under_both_names(writable)
        self._readable = (
            *(self.working if reads_freely else ()),
            *self._writable,
            *_under_both_names(readable),
        )
        # Its folder may lie behind a link, but the file itself may not be one.
        self._plan = (os.path.normpath(plan), f"{os.path.realpath(plan.parent)}/{plan.name}") if plan else ()
        self._clew_homes = _under_both_names([clew_home])
        self._worktree = worktree
        forbidding = self.patterns(rule for rule in rules if rule.verdict != "allow")
        if worktree:  # what is kept back in the one checkout is kept back in the other
            forbidding += [self._at_origin(pattern.rule, worktree) for pattern in forbidding]
        self._against_reading = [pattern for pattern in forbidding if pattern.rule.tool == "Read"]
        self._against_editing = [pattern for pattern in forbidding if pattern.rule.tool == "Edit"]
        # A file that must not be read must not be overwritten either.
        self._against_changing = self._against_editing + [
            each for each in self._against_reading if each.rule.verdict == "deny" and each.rule.specifier
        ]

    def patterns(self, rules: Iterable[Rule]) -> list[PathPattern]:
        return [
            PathPattern(rule, str(rule.written.start or self.start), self.home)
            for rule in rules
            if rule.tool in ("Read", "Edit") and not rule.parameter
        ]

    def objection(self, path: str, mode: Mode, *, changes: bool) -> Decision | None:
        """What stands against it, whatever any allow rule says."""
        if not changes:
            return self._by_rule(self._against_reading, path)
        by_rule = self._by_rule(self._against_changing, path)
        if self._is_plan(path):
            return by_rule
        return strictest([by_rule, self.outside_worktree(path), self._by_place(path, mode)])

    def outside_worktree(self, path: str, *, deep: bool = False) -> Decision | None:
        """The denial, in any mode, of a change to a checkout that this worktree keeps work away from."""
        if not (worktree := self._worktree):
            return None
        # Where a write really lands is all that counts. Clew's data folder may itself be in the checkout.
        real = os.path.realpath(path)
        if is_within(real, (str(worktree.root), *self._writable)):
            return None
        for checkout in map(str, worktree.off_limits):
            if is_within(real.lower(), [checkout.lower()]) or (deep and is_within(checkout, [real])):
                where = f"this work belongs in the worktree {worktree.root}"
                return Decision("deny", f"{where}, and may not change the checkout {checkout}")
        return None

    def objection_below(self, folder: str) -> Decision | None:
        """What stands against removing or moving all that a folder holds."""
        if denial := self.outside_worktree(folder, deep=True):
            return denial
        names = self.names(folder)
        if any(
            name.endswith("/.claude") or is_within(home, [name])
            for name in names
            for home in self._clew_homes
        ):
            return Decision("ask", f"{self.shown(folder)} is protected, as it holds the agent's settings")
        entries = islice(_entries(folder), _MAX_ENTRIES) if self._against_editing else ()
        return strictest(
            rule.decision for entry in entries for rule in self._covering(self._against_editing, entry)
        )

    @property
    def withholds(self) -> bool:
        return bool(self._against_reading)

    def may_read(self, path: str) -> bool:
        # A bare ask rule is about each call, and was answered before the tool ran.
        rules = self._rules_on(self._against_reading, path)
        return not any(rule.specifier or rule.verdict == "deny" for rule in rules)

    def may_read_all(self, folder: str) -> bool:
        if not self._against_reading:
            return True
        entries = list(islice(_entries(os.path.realpath(folder)), _MAX_ENTRIES))
        return len(entries) < _MAX_ENTRIES and not any(
            self._covering(self._against_reading, each) for each in entries
        )

    def approves(self, path: str, mode: Mode, grants: Sequence[PathPattern], *, changes: bool) -> bool:
        if self._is_plan(path):
            return True
        if changes:
            folders = (*self.working, *self._writable) if mode == "acceptEdits" else self._writable
            grants = [grant for grant in grants if grant.rule.tool == "Edit"]
        else:
            folders = self._readable
        return all(is_within(name, folders) or covering(grants, name) for name in self.names(path))

    def question(self, path: str, *, changes: bool) -> Decision:
        """What to ask about a path that nothing approves."""
        names = self.names(path)
        outside = [name for name in names if not is_within(name, self.working)]
        verb, tool = ("edits", "Edit") if changes else ("reads", "Read")
        if outside:
            reason = f"it {verb} {outside[-1]}, outside the working directories"
            return Decision("ask", reason, tuple(f"{tool}({pattern_for(name)})" for name in names))
        folders = [folder for folder in self.working if any(is_within(name, [folder]) for name in names)]
        rules = tuple(f"{tool}({pattern_for(folder)}/**)" for folder in folders)
        return Decision("ask", f"it {verb} {self.shown(path)}", rules)

    def names(self, path: str) -> tuple[str, ...]:
        """The path as written and, if links make it differ, as it really is."""
        written = os.path.normpath(path)
        relative = below(written, self.start)
        # Resolving in full costs several times as much as looking for a link below the start directory.
        if relative and written == path and not _has_link(self.start, relative):
            real = f"{self._real_start.rstrip('/')}/{relative}"
        else:
            real = os.path.realpath(path)
        return (written,) if real == written else ("/" + written.lstrip("/"), real)

    def shown(self, path: str) -> str:
        return below(os.path.normpath(path), self.start) or os.path.normpath(path)

    def _is_plan(self, path: str) -> bool:
        return bool(self._plan) and all(name in self._plan for name in self.names(path))

    def _by_rule(self, patterns: Sequence[PathPattern], path: str) -> Decision | None:
        return strictest(rule.decision for rule in self._rules_on(patterns, path))

    def _rules_on(self, patterns: Sequence[PathPattern], path: str) -> list[Rule]:
        if not patterns:
            return []
        is_folder = os.path.isdir(path)  # noqa: PTH112 (a search calls this for each file)
        return [rule for name in self.names(path) for rule in self._covering(patterns, name, is_folder)]

    def _covering(self, patterns: Sequence[PathPattern], path: str, is_folder: bool = False) -> list[Rule]:
        """A rule that names a file of the user's checkout in full covers its copy in a worktree."""
        found = covering(patterns, path, is_folder=is_folder)
        if self._worktree:
            found += covering(patterns, str(self._worktree.at_origin(Path(path))), is_folder=is_folder)
        return found

    def _at_origin(self, rule: Rule, worktree: Worktree) -> PathPattern:
        written = replace(rule.written, anchor=worktree.at_origin(rule.written.anchor))
        start = worktree.at_origin(rule.written.start or Path(self.start))
        return PathPattern(replace(rule, written=written), str(start), self.home)

    def _by_place(self, path: str, mode: Mode) -> Decision | None:
        if mode == "plan":
            return Decision("deny", "plan mode allows no edits" + " but to the plan file" * bool(self._plan))
        names = self.names(path)
        if any(holds_permissions(name, home) for name in names for home in self._clew_homes):
            return Decision("ask", f"{self.shown(path)} is protected, as it holds the agent's settings")
        starts = (self.start, self._real_start, *self._writable)
        if mode != "bypassPermissions" and any(
            all(is_protected(name, at) for at in starts) for name in names
        ):
            return Decision("ask", f"{self.shown(path)} is a protected path")
        return None


def is_within(path: str, folders: Iterable[str]) -> bool:
    return any(below(path, folder) is not None for folder in folders)


def _under_both_names(folders: Iterable[Path]) -> tuple[str, ...]:
    names = (name for folder in folders for name in (os.path.normpath(folder), os.path.realpath(folder)))
    return tuple(dict.fromkeys(names))


def _has_link(folder: str, relative: str) -> bool:
    for part in relative.split("/"):
        folder = f"{folder}/{part}"
        if os.path.islink(folder):  # noqa: PTH114 (building a Path would double the cost of a decision)
            return True
    return False


def _entries(folder: str) -> Iterator[str]:
    for parent, folders, files in os.walk(os.path.normpath(folder)):
        folders[:] = [name for name in folders if name != ".git"]
        yield from (f"{parent}/{name}" for name in files)
