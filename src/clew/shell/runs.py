"""Every command that a line could run, however deeply it is nested, and the folders it could run in.

The answer errs towards too much: each branch counts, and what cannot be read is a run of an unknown program.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache

from msgspec import Struct
from msgspec.structs import replace

from clew.shell.evaluation import hidden_code
from clew.shell.heredocs import find_heredocs
from clew.shell.options import sort_arguments
from clew.shell.syntax import Assignment, Chain, Command, Redirect, Script, parse
from clew.shell.words import ANYTHING, UNKNOWN, Expansion, UnparseableError, Word, is_glob
from clew.shell.wrappers import Payload, payloads, program_name

Route = tuple[Word, ...]
"""The targets of `cd` that lead to a folder from where the line starts."""
Routes = tuple[Route, ...]

# Both are far beyond what people write, and keep a contrived line from taking exponential time.
_MAX_DEPTH = 12
_MAX_ROUTES = 16
LONGEST_LINE = 250_000  # characters: twice what a reply of 32,000 tokens can hold
_MOST_WORK = 100_000  # in words, about. A script of 1,000 lines is well within it
_LOST: Route = (ANYTHING,)  # to a folder that cannot be known
_HOME = Word("~", "~", "~")
_IN_THIS_SHELL = ("builtin", "command", "eval", "time")


class TooIntricateError(Exception):
    """To follow the line would take seconds."""


class Run(Struct, frozen=True, dict=True):
    words: tuple[Word, ...]
    """Empty where the shell only assigns, redirects or computes."""
    assignments: tuple[Assignment, ...] = ()
    redirects: tuple[Redirect, ...] = ()
    routes: Routes = ((),)
    computes: bool = False
    """It evaluates a value or defines a function, so that its words may not tell all."""
    inner: tuple["Run", ...] = ()
    """What it runs in its turn, as `sudo` and `bash -c` do."""
    transparent: bool = False
    """It does nothing but run `inner`."""
    expansions: tuple[Expansion, ...] = ()
    function: str = ""
    """The name of the function that it defines."""

    @cached_property
    def program(self) -> str | None:
        """Its name without a folder: empty if there is none, and None if it cannot be known."""
        if not self.words:
            return ""
        first = self.words[0]
        name = program_name(first)
        return None if first.splits or UNKNOWN in name or is_glob(first.pattern) else name


def runs(line: str) -> Sequence[Run]:
    """In order, with each substitution before the command that it is a part of."""
    try:
        return followed(line)
    except TooIntricateError:
        return [Run((ANYTHING,))]


@lru_cache(maxsize=4)  # the gate and the ledger each follow a line more than once
def followed(line: str) -> Sequence[Run]:
    """As `runs`, but raises TooIntricateError."""
    if len(line) > LONGEST_LINE:
        raise TooIntricateError
    walk = _Walk(0, _Effort())
    walk.line(line, ((),))
    return (*walk.runs, *evaluated(list(flatten(walk.runs))))


def evaluated(every: Sequence[Run]) -> list[Run]:
    """A run of an unknown program, if among them these commands could make bash take a value for code."""
    try:
        source = hidden_code(every)
    except RecursionError:
        raise TooIntricateError from None
    return [] if source is None else [Run((replace(ANYTHING, source=source),), computes=True)]


def renamed(run: Run, program: Word) -> list[Run]:
    """What it would run with another first word."""
    walk = _Walk(0, _Effort())
    walk.run(replace(run, words=(program, *run.words[1:])))
    return walk.runs


def flatten(outer: Sequence[Run]) -> Iterator[Run]:
    for run in outer:
        yield run
        yield from flatten(run.inner)


class _Effort:
    """A budget of work for one line. Nesting multiplies work, so limits on length and depth fall short."""

    def __init__(self) -> None:
        self._left = _MOST_WORK

    def spend(self, work: int) -> None:
        self._left -= work
        if self._left < 0:
            raise TooIntricateError


class _Walk:
    """Each step takes the routes that lead to it, and gives those that lead on."""

    def __init__(self, depth: int, effort: _Effort) -> None:
        self._depth, self._effort = depth, effort
        self.runs: list[Run] = []

    def line(self, line: str, routes: Routes) -> Routes:
        self._effort.spend(1 + len(line) // 5)
        try:
            if self._depth > _MAX_DEPTH:
                raise UnparseableError
            return self._script(parse(line), routes)
        except UnparseableError:
            # Its pieces may still show a reason to stop it.
            guess = _Walk(_MAX_DEPTH, self._effort)
            readable = line.replace(UNKNOWN, "${1}")
            pieces = [readable] if readable != line else re.split(r"[\n;&|()`]+", line)
            for piece in pieces if self._depth < _MAX_DEPTH else ():
                routes = guess.line(re.sub(r"^(\s*(if|while|then|do|else|time|[{!])\s)+", "", piece), routes)
            self.runs.append(Run((ANYTHING,), routes=routes, inner=tuple(guess.runs)))
            return _union(routes, (_LOST,))

    def _script(self, script: Script, routes: Routes) -> Routes:
        for chain in script:
            after = self._chain(chain, routes)
            # What follows an `exit` is still judged.
            routes = routes if chain.background else after or routes
        return routes

    def _chain(self, chain: Chain, routes: Routes) -> Routes:
        passed: Routes = ()
        failed: Routes = ()
        for pipeline in chain.pipelines:
            before = {"": routes, "&&": passed, "||": failed}[pipeline.joint] or routes
            outcomes = [self._command(command, before) for command in pipeline.commands]
            good, bad = outcomes[0] if len(outcomes) == 1 else (before, before)
            if pipeline.negated:
                good, bad = bad, good
            passed = _union(good, passed if pipeline.joint == "||" else ())
            failed = _union(bad, failed if pipeline.joint == "&&" else ())
        return _union(passed, failed)

    def _command(self, command: Command, routes: Routes) -> tuple[Routes, Routes]:
        """Where the shell may be if the command passes, and where if it fails."""
        for line in command.substitutions:
            nested = _Walk(self._depth + 1, self._effort)
            nested.line(line, routes)
            self.runs += nested.runs
            # In a substitution, bash 5.2 can lose a `;` that follows a heredoc, and so join two commands.
            if any(";" in line[heredoc.end :] for heredoc in find_heredocs(line)):
                self.runs.append(Run((ANYTHING,), routes=routes))
        run = Run(
            command.words,
            command.assignments,
            command.redirects,
            routes,
            computes=command.computes,
            expansions=command.expansions,
            function=command.function,
        )
        if command.kind == "simple":
            return self.run(run)
        if run.assignments or run.redirects or run.computes:
            self.runs.append(run)
        first = len(self.runs)
        after = self._script(command.body, routes)
        if command.kind == "subshell" or after == routes:
            return routes, routes
        if command.kind != "group":
            # A part of the body may be skipped or repeated, so a `cd` in it could lead anywhere.
            self.runs[first:] = map(_also_lost, self.runs[first:])
            after = _union(routes, after, (_LOST,))
        return after, after

    def run(self, run: Run) -> tuple[Routes, Routes]:
        self._effort.spend(len(run.words) + sum(map(len, run.routes)))
        nested = _Walk(self._depth + 1, self._effort)
        carried = payloads(run.words, run.redirects) if run.program else []
        outcomes = [nested._payload(payload, run) for payload in carried]
        transparent = bool(nested.runs) and all(payload.transparent for payload in carried)
        self.runs.append(replace(run, inner=tuple(nested.runs), transparent=transparent))
        program = run.words[0].text if run.words else ""
        if program in ("cd", "pushd", "popd"):
            return tuple((*route, _destination(run)) for route in run.routes), run.routes
        if program == "exit":
            return (), ()
        if program in _IN_THIS_SHELL and outcomes:
            return outcomes[0]
        return run.routes, run.routes

    def _payload(self, payload: Payload, outer: Run) -> tuple[Routes, Routes]:
        routes = tuple((*route, payload.folder) for route in outer.routes) if payload.folder else outer.routes
        if isinstance(payload.command, str):
            routes = self.line(payload.command, routes)
        if isinstance(payload.command, str) or not payload.command:
            return routes, routes
        words = payload.command if self._depth <= _MAX_DEPTH else (ANYTHING,)
        inputs = tuple(redirect for redirect in outer.redirects if redirect.operator.startswith("<"))
        return self.run(Run(words, (*outer.assignments, *payload.assignments), inputs, routes))


def _destination(run: Run) -> Word:
    arguments = sort_arguments(run.words[1:], "-L")
    if run.program == "cd" and arguments.listed and not arguments.operands:
        return _HOME
    if not arguments.listed or len(arguments.operands) != 1 or run.program == "popd":
        return ANYTHING
    return ANYTHING if re.fullmatch(r"-|\+\d+", arguments.operands[0].text) else arguments.operands[0]


def _also_lost(run: Run) -> Run:
    return replace(run, routes=_union(run.routes, (_LOST,)), inner=tuple(map(_also_lost, run.inner)))


def _union(*groups: Routes) -> Routes:
    routes = tuple(dict.fromkeys(route for group in groups for route in group))
    return routes if len(routes) <= _MAX_ROUTES else (*routes[: _MAX_ROUTES - 1], _LOST)
