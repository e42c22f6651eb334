"""What the commands in the ledger checked, how each check ended, and which files they may have written.

Where a command could mean either of two things, it is read in the way that would support a claim.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Literal

from msgspec import Struct

from clew.engine.check import programs
from clew.engine.check.programs import Kind
from clew.engine.handoff.ledger import SIGPIPE, Run, stages_of
from clew.shell.runs import flatten, runs

Outcome = Literal["passed", "failed", "stopped", "hidden", "unclear"]
"""`hidden`: the command line threw its status away. `unclear`: the log does not tell, for another reason."""

_TIMED_OUT = 124  # the exit status of `timeout`
_QUOTED_OR_REDIRECTED = r"""'[^']*+'|"[^"$]*+"|\d?>&\d"""  # where `;`, `&` and `|` separate nothing
_HARMLESS_REDIRECTION = r"\d?>&\d|&?\d?> ?/dev/null"
_PATH_PART = r"(?<![\w.-])[\w.-]++"


class Check(Struct, frozen=True):
    kind: Kind
    command: str
    targets: tuple[str, ...] = ()
    """What it was narrowed to. Empty for a whole suite."""
    implies: tuple[Kind, ...] = ()
    """What else it may have shown, as `go test` shows that the code builds."""

    @property
    def compiles(self) -> bool:
        """It is a compiler's or a build tool's, and these alone imply several kinds."""
        return len(self.implies) > 1


class CheckRun(Struct, frozen=True):
    check: Check
    outcome: Outcome
    run: Run

    @property
    def may_have_passed(self) -> bool:
        return self.outcome in ("passed", "unclear")


# What a command checks


@lru_cache(maxsize=512)
def checks_in(command: str) -> tuple[Check, ...]:
    innermost = ([word.text for word in run.words] for run in flatten(runs(command)) if not run.inner)
    shown = re.sub(r" \d?>&\d", "", command)
    return tuple(check for words in innermost if words and (check := _as_check(words, shown)))


def _as_check(words: list[str], command: str) -> Check | None:
    program = re.sub(r"(?<=python)[\d.]+", "", file_name(words[0]))
    if program == "gh":  # `gh pr checks` and `gh run view` bring word of CI
        return Check("any", command) if {"checks", "run"} & set(words[1:3]) else None
    if words[0] in ("test", "type") or words[:2] == ["npm", "ci"]:  # these only sound like checks
        return None
    for position, word in enumerate(words if program in programs.LAUNCHERS else words[:1]):
        if word in programs.NON_CHECKING_ARGUMENTS:  # `uv add pytest`
            return None
        if kind := _kind_named_by(word):
            return _named_check(kind, command, program, word, arguments=words[position + 1 :])
    if "--check" in words:  # `black --check`
        return Check("lint", command)
    if program in programs.WITH_DEFAULT_TASK and all(word.startswith("-") for word in words[1:]):
        return Check("build", command, implies=("tests", "lint", "types"))
    is_script = program in programs.TASK_RUNNERS or "/" in words[0]
    return Check("unknown", command) if is_script else None


def file_name(path: str) -> str:
    return path.rpartition("/")[2]


def _kind_named_by(word: str) -> Kind | None:
    """Of `pytest`, `lint:fix`, `scripts/run_tests.sh` or the `--test` of `node --test`."""
    if word.startswith("-") and word != "--test":
        return None
    name = file_name(word)
    kinds = map(programs.TOOLS_AND_TASKS.get, (name, *re.split(r"[-_:.]", name)))
    return next(filter(None, kinds), None)


def _named_check(kind: Kind, command: str, program: str, task: str, arguments: Sequence[str]) -> Check | None:
    if not programs.NON_CHECKING_OPTIONS.isdisjoint(arguments):
        return None
    if kind == "any" and program == "cargo":  # `cargo check`
        kind = "types"
    targets = tuple(_targets(task, arguments)) if kind == "tests" else ()
    return Check(kind, command, targets, _implied(kind, program))


def _targets(task: str, arguments: Sequence[str]) -> Iterator[str]:
    if re.search(programs.PART_OF_SUITE_PATTERN, file_name(task)):
        yield task
    else:
        yield from (word for previous, word in pairwise(("", *arguments)) if _narrows_suite(word, previous))


def _narrows_suite(word: str, previous: str) -> bool:
    if word.startswith("-"):  # `--lf` or `--filter=dates`
        option, has_value, _ = word.partition("=")
        return option in (programs.FILTER_OPTIONS if has_value else programs.FILTER_FLAGS)
    if previous in programs.FILTER_OPTIONS:  # `-k dates`
        return True
    if re.fullmatch(programs.WHOLE_SUITE_PATTERN, word) or "=" in word or word in programs.TOOLS_AND_TASKS:
        return False
    if previous.startswith("-") and previous != "--":  # it may be that option's value: `--reporter dot`
        is_test_path = bool(re.search(programs.TEST_PATH_PATTERN, word))
        return is_test_path and not re.search(programs.NON_TARGET_OPTION_PATTERN, previous)
    return True


def _implied(kind: Kind, program: str) -> tuple[Kind, ...]:
    if program in programs.COMPILERS_THAT_NEVER_TEST:
        return ("build", "types")
    if program in programs.COMPILERS:
        return ("build", "types", "tests")
    is_task = program in programs.TASK_RUNNERS
    if kind == "build" or (kind == "lint" and is_task):
        return ("types",)
    return ("build",) if is_task or program in programs.EMITTING_TYPE_CHECKERS else ()


def may_have_run(command: str, tool: str) -> bool:
    """Whether a command is the program that a summary names, or may have started it unseen."""
    words = tool.split()
    program = file_name(next((word for word in words if word in programs.TOOLS), words[0]))
    if program in command or (program in programs.RUN_BY_PYTEST and "pytest" in command):
        return True
    return programs.SELF_CONTAINED.isdisjoint(re.findall(r"[\w-]+", command))


# How each check ended


def check_runs(every: Iterable[Run]) -> list[CheckRun]:
    """The newest first."""
    return [found for run in sorted(every, key=lambda run: -run.id) for found in checks_of(run)]


@lru_cache(maxsize=512)
def checks_of(run: Run) -> tuple[CheckRun, ...]:
    """The last on the command line first."""
    checks = list(_checks_with_statuses(run)) if _is_worth_parsing(run) else []
    found = [
        CheckRun(check, _outcome(check, status, run, is_last=check is checks[-1][0]), run)
        for check, status in checks
    ]
    if all(check.kind == "unknown" for check, _ in checks):
        found += _checks_seen_in_output(run)
    return tuple(reversed(found))


def _is_worth_parsing(run: Run) -> bool:
    """A quick look, which spares most commands the parser."""
    line = run.ran.command.partition("<<")[0]
    if all(map(_checks_nothing, _rough_stages(re.sub(_QUOTED_OR_REDIRECTED, "''", line)))):
        return False
    return run.is_check or (not run.only_looks and bool(re.search(programs.MAY_CHECK_PATTERN, line)))


def _rough_stages(line: str) -> list[str]:
    return [stage for part in re.split(r"[;&|\n]+", line) if (stage := part.strip())]


def _checks_nothing(stage: str) -> bool:
    return _writes_nothing(stage) and not stage.startswith(("gh run", "gh pr checks"))


def _checks_with_statuses(run: Run) -> Iterator[tuple[Check, int | None]]:
    for stage in stages_of(run.ran):
        checks = () if _checks_nothing(stage.command) else checks_in(stage.command)
        # The one status of `sh -c "ruff check; pytest"` speaks for neither.
        yield from ((check, stage.status if len(checks) == 1 else None) for check in checks)


def _checks_seen_in_output(run: Run) -> Iterator[CheckRun]:
    """A script of any name, a commit hook or the log of a background job may show that checks passed."""
    command = run.ran.command
    if run.only_looks and not re.search(programs.MAY_SHOW_RESULTS_PATTERN, command):
        return
    if run.printed.tests:
        yield CheckRun(Check("tests", command), "unclear", run)
    if run.printed.others:
        yield CheckRun(Check("unknown", command), "unclear", run)


def _outcome(check: Check, status: int | None, run: Run, *, is_last: bool) -> Outcome:
    """By its own exit status if that is known, then by the output, then by how the whole line ended."""
    if check.command.startswith("gh "):  # its status may be that of the request, and not of CI
        return "unclear"
    if status is not None and status != SIGPIPE:
        return "passed" if status == 0 else "stopped" if status == _TIMED_OUT else "failed"
    ran, printed_success = run.ran, _printed_success(check, run)
    if ran.exit_code is None and not ran.unreported:  # the line was killed
        return "stopped" if is_last or (check.kind == "tests" and not printed_success) else "unclear"
    if printed_success:
        return "passed"
    if printed_success is False:  # the complaint may be that of a later check
        return "failed" if is_last or check.kind == "tests" else "unclear"
    if ran.exit_code or (ran.unreported and run.is_error):
        return "failed" if is_last and not re.search(r"[;|\n]", ran.command) else "unclear"
    if ran.unreported:
        return "unclear"
    return "passed" if _would_have_shown_faults(check, ran.command) else "hidden"


def _printed_success(check: Check, run: Run) -> bool | None:
    """None if the output says neither that it passed nor that it failed."""
    tests, others = run.printed.tests, run.printed.others
    if check.kind == "tests" or (check.kind == "any" and tests is not None and others is not False):
        return tests
    return others


def _would_have_shown_faults(check: Check, line: str) -> bool:
    """A compiler or a linter is silent on success, so `tsc | head` hides nothing."""
    piped_to_view = re.escape(check.command) + r"( 2>&1)? \| (head|tail)\b"
    return check.kind != "tests" and bool(re.search(piped_to_view, line))


# What a command may have written


def files_named(run: Run) -> list[str]:
    """The last part of each path that it may have written to."""
    parts = (part for stage in _writing_stages(run) for part in re.findall(_PATH_PART, stage))
    return [part for part in parts if "." in part or part.endswith("file")]


def may_write_unnamed(run: Run) -> bool:
    """As a script, a formatter or a merge may."""
    return not all(
        _writes_nothing(stage) or re.match(programs.WRITES_ONLY_NAMED_PATTERN, stage)
        for stage in _writing_stages(run)
    )


def _writing_stages(run: Run) -> Iterator[str]:
    for stage in _rough_stages(re.sub(_HARMLESS_REDIRECTION, "", run.ran.command)):
        if ">" in stage or not (_writes_nothing(stage) or _only_checks(stage, run)):
            yield stage


def _writes_nothing(stage: str) -> bool:
    """Unless its output is redirected."""
    return bool(re.match(programs.WRITES_NOTHING_PATTERN, stage))


def _only_checks(stage: str, run: Run) -> bool:
    """True of `ruff check`, but not of `ruff check --fix` or of a build."""
    if re.search(programs.WRITING_CHECK_PATTERN, stage):
        return False
    checks = (found.check for found in checks_of(run))
    return any(check.kind in ("tests", "lint", "types") and stage in check.command for check in checks)


# What a ledger must not forget


def witnesses(every: Iterable[Run]) -> set[int]:
    """The newest run of each sort. While a ledger keeps these, a sort that it lacks never ran."""
    oldest_first = sorted(every, key=lambda run: run.id)
    writers = [run.id for run in oldest_first if may_write_unnamed(run)]
    newest: dict[object, int] = {}
    for found in reversed(check_runs(oldest_first)):
        check = found.check
        sort = (check.kind, check.implies, bool(check.targets), found.outcome, found.run.once_passed)
        newest[sort] = found.run.id
    return {*newest.values(), *writers[-1:]}
