"""Whether a command line may run: any one of its commands can stop it, and each must be approved."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from clew.permissions.access import RunsCommand
from clew.permissions.bash import patterns
from clew.permissions.bash.effects import Effects, Kind, Touch, effects, worked_on
from clew.permissions.bash.git_effects import git_effects, naming_query
from clew.permissions.bash.git_repository import files_shown, is_own_repository, names_programs
from clew.permissions.bash.links import Links
from clew.permissions.bash.paths import Locator
from clew.permissions.decision import Decision, strictest
from clew.permissions.files import Files
from clew.permissions.modes import Mode
from clew.permissions.path_patterns import PathPattern, below
from clew.permissions.rules import Rule
from clew.shell.runs import Run, flatten, followed
from clew.shell.syntax import Redirect, assignment
from clew.shell.words import PIPE, UNKNOWN, Word, is_glob, unescape
from clew.workspace.places import typed_path

_MAX_READ_ONLY = 10_000  # As in Claude Code: a longer line is not taken for read-only.
# By convention, a name in lower case is the line's own, which no program reads.
_OWN_VARIABLE = r"(?!npm_|\w*_proxy)[a-z_\d]+"
_GIT_PLACES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
_DEVICES = ("/dev/null", "/dev/stdout", "/dev/stderr", "/dev/fd/1", "/dev/fd/2", PIPE)


class _Use(Struct, frozen=True):
    """One path that a command would touch."""

    path: str
    touch: Touch

    @property
    def certain(self) -> bool:
        return self.touch.path.known and UNKNOWN not in self.path


class _Step(Struct, frozen=True):
    """One command, with the paths that its words lead to."""

    run: Run
    kind: Kind
    folders: set[str]
    """Where it may run."""
    operands: tuple[_Use, ...]
    redirects: tuple[_Use, ...]
    removed: tuple[str, ...]
    """The absolute globs that it would remove."""
    places: tuple[str, ...]
    """The folders that it works on, if what it does there is not known."""
    inner: tuple["_Step", ...]


class CommandLine:
    def __init__(
        self, access: RunsCommand, files: Files, mode: Mode, search_path: str, *, trusted: bool
    ) -> None:
        """Raises TooIntricateError."""
        self._search_path, self._trusted = search_path, trusted
        self._line, self._cwd = access.command, str(access.cwd)
        self._files = files
        self._mode = mode
        self._locator = Locator(self._cwd, files.home, files.clew_home)
        self._steps = [self._step(run) for run in followed(access.command)]

    def objection(self, rules: Sequence[Rule]) -> Decision | None:
        """What stands against it, whatever any allow rule says. `rules` are the deny and ask patterns."""
        every = list(flatten([step.run for step in self._steps]))
        by_rule = [patterns.objection(rule, self._line, every) for rule in rules]
        by_link = self._through_links(rules, every) if rules else []
        return strictest([*by_rule, *by_link, *self._objections(self._steps)])

    def question(self, specifiers: Sequence[str], grants: Sequence[PathPattern]) -> Decision | None:
        """What to ask, unless these allow rules and the mode approve all of it."""
        if any(patterns.allows_line(specifier, self._line) for specifier in specifiers):
            return None
        questions = [each for step in self._steps for each in self._questions(step, specifiers, grants)]
        if not questions:
            return None
        rules = tuple(dict.fromkeys(rule for question in questions for rule in question.rules))
        if not all(question.rules for question in questions):
            rules = (patterns.exact_rule(self._line),)
        return Decision("ask", questions[0].reason, rules)

    def _through_links(self, rules: Sequence[Rule], every: Sequence[Run]) -> list[Decision]:
        """Only questions, since a program may act by the name that it is called by."""
        start, home = Path(self._files.start), Path(self._files.home)
        names = {name for rule in rules for name in patterns.programs_named(rule.specifier or "")}
        named = {str(typed_path(name, start, home)) if "/" in name else name for name in names}
        linked = Links(every, self._locator, self._search_path, named).runs()
        return [
            Decision("ask", f"it runs a link to a program, or a copy, and {rule.written.text} may apply")
            for rule in rules
            if linked and patterns.objection(rule, self._line, [*every, *linked])
        ]

    def _step(self, run: Run) -> _Step:
        found, route = Effects("other"), list[Word]()
        if run.program == "git":
            found, route = git_effects(run.words[1:])
        elif run.program:
            found = effects(run.program, run.words[1:])
        folders = {self._locator.folder((*each, *route)) for each in run.routes}
        is_plain = found.kind != "other" and self._is_as_it_seems(run, found, folders)
        redirects = list(filter(None, map(_touch_of, run.redirects)))
        removed = found.touches if run.program in ("rm", "rmdir") else ()
        step = _Step(
            run,
            found.kind if is_plain else "other",
            folders,
            self._uses(found.touches, folders),
            self._uses(redirects, {self._locator.folder(each) for each in run.routes}),
            tuple(self._locator.pattern(touch.path, folder) for touch in removed for folder in folders),
            self._places(run, folders) if found.kind == "other" else (),
            tuple(map(self._step, run.inner)),
        )
        self._locator.learn(run)
        return step

    def _places(self, run: Run, folders: set[str]) -> tuple[str, ...]:
        # A wrapper is judged by the command in it, and `cd` must be able to leave a forbidden folder.
        if run.transparent or run.program in ("cd", "pushd", "popd"):
            return ()
        named = [each.value for each in run.assignments if each.name in _GIT_PLACES]
        named += worked_on(run.program or "", run.words[1:])
        paths = (path for word in named for folder in folders for path in self._locator.paths(word, folder))
        return tuple(path.partition(UNKNOWN)[0] for path in (*folders, *paths) if path.startswith("/"))

    def _uses(self, touches: Sequence[Touch], folders: set[str]) -> tuple[_Use, ...]:
        return tuple(
            _Use(path, touch)
            for touch in touches
            for folder in sorted(folders)
            for path in self._locator.paths(touch.path, folder) or [UNKNOWN]
            if not (path in _DEVICES and touch.path.known)
            if not touch.in_target or UNKNOWN in path or os.path.isdir(path.rpartition("/")[0])  # noqa: PTH112
        )

    def _is_as_it_seems(self, run: Run, found: Effects, folders: set[str]) -> bool:
        """Whether nothing around a well-known command could make it do something else."""
        if run.words[0].text != run.program or len(self._line) > _MAX_READ_ONLY:
            return False
        if not all(patterns.is_safe_variable(each.name) for each in run.assignments):
            return False
        if run.program == "git" and not all(map(self._may_query_git, folders)):
            return False
        globs = [word for word in run.words[1:] if is_glob(word.pattern) and run.program != "echo"]
        return not any(self._could_mislead(word, folder, found) for word in globs for folder in folders)

    def _could_mislead(self, glob: Word, folder: str, found: Effects) -> bool:
        """Whether the names that a glob finds could act as options, as a script, or as further operands."""
        paths = self._locator.paths(glob, folder)
        if all(touch.path != glob for touch in found.touches):
            return UNKNOWN in folder or paths != [unescape(self._locator.pattern(glob, folder))]
        return any((below(path, folder) or "").startswith("-") for path in paths)

    def _may_query_git(self, folder: str) -> bool:
        if not is_own_repository(folder, self._files.working):
            return False
        return self._trusted or not names_programs(folder, self._files.home, self._search_path)

    def _objections(self, steps: Sequence[_Step]) -> Iterator[Decision | None]:
        for step in steps:
            yield from (self._against_removing(pattern, step.run) for pattern in step.removed)
            yield from map(self._files.outside_worktree, step.places)
            for use in (*step.operands, *step.redirects):
                # Whatever is not known may still lie in a folder, or bear a name, that is kept back.
                path = use.path.replace(UNKNOWN, "…")
                path = path if path.startswith("/") else f"{self._cwd}/{path}"
                yield self._files.objection(path, self._mode, changes=use.touch.changes)
                if use.touch.changes and use.touch.deep:
                    yield self._files.objection_below(path)
            yield from self._objections(step.inner)

    def _against_removing(self, pattern: str, run: Run) -> Decision | None:
        # `folder/*` empties a folder, which is as bad as removing it.
        whole = re.sub(r"(/\*+)+/*$", "/", pattern)
        if not pattern or UNKNOWN in pattern:
            return None
        vital = [*self._files.working, *self._files.names(self._files.home)]
        if whole == pattern and run.routes == ((),):
            vital.append(self._cwd)
        for path in self._locator.paths(Word(whole, whole, whole), "/"):
            # Without a final slash, it is a link itself that goes, and not its target.
            is_link = os.path.islink(path)  # noqa: PTH114 (a Path drops the final slash)
            for name in () if UNKNOWN in path else self._files.names(path)[: 1 if is_link else 2]:
                is_top_level = name.count("/") == 1 and os.path.isdir(name)  # noqa: PTH112
                if is_top_level or any(below(folder, name) is not None for folder in vital):
                    return Decision("ask", f"it would {'remove' if whole == pattern else 'empty'} {name}")
        return None

    def _questions(
        self, step: _Step, specifiers: Sequence[str], grants: Sequence[PathPattern]
    ) -> Iterator[Decision]:
        run = step.run
        yield from self._about_paths(step.redirects, grants)
        if run.computes:
            yield Decision("ask", "it evaluates text that could run anything")
        if run.program is None:
            yield Decision("ask", "what it runs cannot be known beforehand")
        elif _only_sets_harmless_variables(run) or any(patterns.allows(each, run) for each in specifiers):
            return
        elif run.transparent:
            for inner in step.inner:
                yield from self._questions(inner, specifiers, grants)
        else:
            yield from self._about_program(step, grants)

    def _about_program(self, step: _Step, grants: Sequence[PathPattern]) -> Iterator[Decision]:
        if step.kind == "reads" or (step.kind == "edits" and self._mode == "acceptEdits"):
            yield from self._about_paths(step.operands, grants)
            if step.run.program == "git" and self._files.withholds:
                yield from self._about_files_git_shows(step)
            return
        rule = patterns.suggested_rule(step.run)
        names = (f"{each.name}=…" for each in step.run.assignments)
        shown = patterns.shown(" ".join((*names, *(word.source for word in step.run.words))))
        reason = "is not read-only" if self._mode == "plan" else "is allowed by no rule"
        yield Decision("ask", f"{shown} {reason}", (rule,))

    def _about_files_git_shows(self, step: _Step) -> Iterator[Decision]:
        """A query such as `git diff` shows files that it does not name."""
        if not (query := naming_query(step.run.words[1:])):
            return
        for folder in sorted(step.folders):
            paths = files_shown(folder, query, self._files.home, self._search_path)
            if paths is None:
                yield Decision("ask", "git may show files that a Read rule covers")
            elif kept := min((path for path in paths if not self._files.may_read(path)), default=None):
                yield Decision("ask", f"git would show {self._files.shown(kept)}, which a Read rule covers")

    def _about_paths(self, uses: Sequence[_Use], grants: Sequence[PathPattern]) -> Iterator[Decision]:
        for use in uses:
            changes = use.touch.changes
            if not use.certain:
                yield Decision("ask", f"where {use.touch.path.source} leads cannot be known beforehand")
            elif not self._files.approves(use.path, self._mode, grants, changes=changes):
                yield self._files.question(use.path, changes=changes)
            elif use.touch.deep and not self._files.may_read_all(use.path):
                yield Decision("ask", f"{self._files.shown(use.path)} may hold files that a Read rule covers")


def _touch_of(redirect: Redirect) -> Touch | None:
    operator, target = redirect.operator, redirect.target
    if operator.startswith("<<") or (operator == ">&" and target.text in ("1", "2")):
        return None
    # A file opened for reading on another descriptor can be opened again, for writing, as /dev/stdout.
    return Touch(target, changes=operator != "<" or redirect.descriptor not in ("", "0"))


def _only_sets_harmless_variables(run: Run) -> bool:
    if not run.words:
        names = (each.name for each in run.assignments)
        return all(re.fullmatch(_OWN_VARIABLE, name) or patterns.is_safe_variable(name) for name in names)
    if run.words[0].text == "export" and run.words[1:] and not run.assignments:
        found = map(assignment, run.words[1:])
        return all(each and patterns.is_safe_variable(each.name) for each in found)
    return run.words[0].source == "[[" and not run.assignments
