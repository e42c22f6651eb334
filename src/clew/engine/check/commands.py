"""What the commands in the ledger checked, how each check ended, and which files they may have written.

Where a command could mean either of two things, it is read in the way that would support a claim.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Literal

from msgspec import Struct

from clew.engine.check.prose import vocabulary
from clew.engine.handoff.ledger import SIGPIPE, Run, stages_of
from clew.shell.runs import flatten, runs

Kind = Literal["tests", "lint", "types", "build", "any", "unknown"]
"""`any` is a task such as `make check`, which may hold every kind. `unknown` may be no check at all."""
Outcome = Literal["passed", "failed", "stopped", "hidden", "unclear"]

_BY_STATUS: dict[int, Outcome] = {0: "passed", 124: "stopped"}  # the second is that of `timeout`
_TOOLS: dict[Kind, str] = {
    "tests": "pytest unittest jest vitest mocha rspec ctest phpunit nextest playwright cypress "
    "gotestsum bats",
    "lint": "ruff flake8 pylint eslint biome oxlint clippy vet golangci golangci-lint staticcheck rubocop "
    "shellcheck stylelint",
    "types": "mypy pyright basedpyright tsc tsgo",
    "build": "webpack gcc clang javac rustc ninja cmake xcodebuild",
    "any": "tox nox pre-commit",
}
_TASKS: dict[Kind, str] = {
    "tests": "test tests runtests spec specs e2e coverage",
    "lint": "lint",
    "types": "typecheck types type",
    "build": "build compile package",
    "any": "check checks verify validate ci all precommit",
}
TOOLS = {name: kind for kind, names in _TOOLS.items() for name in names.split()}
_KINDS = TOOLS | {name: kind for kind, names in _TASKS.items() for name in names.split()}

_SELF_CONTAINED = vocabulary("pytest unittest ruff flake8 pylint eslint biome mypy pyright tsc shellcheck")
"""These do not start another check."""
_COMPILERS = vocabulary("go cargo dotnet mvn mvnw gradle gradlew swift mix zig sbt bazel stack cabal")
_TASK_RUNNERS = vocabulary("make just task mise npm pnpm yarn bun turbo nx rake hatch poe sh bash zsh")
_LAUNCHERS = (
    _COMPILERS | _TASK_RUNNERS | vocabulary("python node deno uv vite next docker rails coverage php")
)
_CHECKS_NOTHING = vocabulary("install add get remove mod -c -e --help --version --collect-only --co --list")
_FILTERS = vocabulary(
    "-k -m -t -g -run --run --filter --grep --lf --last-failed --tests --test --testNamePattern"
)
_EVERYTHING = r"(\./)?(\.|\.\.\.|tests?|specs?|src|run|discover)?/?(\.\.\.)?"
_PART_OF_SUITE = r"^test_|[._](test|spec)\.(?!sh)|e2e|integration"
_WORTH_PARSING = (
    r"\.sh\b|\b(run|just|task|rake|yarn|pnpm|pre-commit|ci|gh pr checks|cargo|gcc|clang)\b|lint|(^|\s)\./"
)
_LITERAL = r"""'[^']*+'|"[^"$]*+"|\d?>&\d"""
_FILE = r"(?<![\w.-])[\w.-]++"

# Commands that change no file, or only those that they name.
_READS = (
    r"(cat|cd|echo|printf|grep|rg|head|tail|ls|nl|wc|sort|uniq|cut|jq|diff|pwd|which|true|sleep|test|gh|mkdir)\b|"
    r"sed(?!.* -\w*i)|find(?!.* -(exec|delete))|"
    r"git (status|diff|log|show|add|commit|push|fetch|branch|blame|grep|rev-parse|ls-files|remote|tag)\b"
)
_WRITES_NAMED = r"(sed|touch|tee|rm|mv|cp|chmod|git (rm|mv))\b(?!.*( -\w*[rR]|[*$]))"
_REWRITES = r"--(fix|write|apply)|\b(fmt|format)\b|snapshot| -u\b"


class Check(Struct, frozen=True):
    kind: Kind
    command: str
    targets: tuple[str, ...] = ()
    """What it was narrowed to. Empty for a whole suite."""
    implies: tuple[Kind, ...] = ()
    """What else it may have shown, as `go test` shows that the code builds."""


class CheckRun(Struct, frozen=True):
    check: Check
    outcome: Outcome
    run: Run


@lru_cache(maxsize=512)
def checks_in(command: str) -> tuple[Check, ...]:
    innermost = ([word.text for word in run.words] for run in flatten(runs(command)) if not run.inner)
    shown = re.sub(r" \d?>&\d", "", command)
    return tuple(check for words in innermost if words and (check := _check(words, shown)))


def _check(words: Sequence[str], command: str) -> Check | None:
    program = re.sub(r"(?<=python)[\d.]+", "", words[0].rpartition("/")[2])
    if program == "gh":
        return Check("any", command) if {"checks", "run"} & set(words[1:3]) else None
    if words[0] in ("test", "type") or words[:2] == ["npm", "ci"]:
        return None
    for position, word in enumerate(words if program in _LAUNCHERS else words[:1]):
        if word in _CHECKS_NOTHING:
            return None
        name = word.rpartition("/")[2]
        parts = [name, *re.split(r"[-_:.]", name)] if word == "--test" or not word.startswith("-") else []
        if not (kind := next((_KINDS[part] for part in parts if part in _KINDS), None)):
            continue
        rest = words[position + 1 :]
        if any(word.startswith("--") and word in _CHECKS_NOTHING for word in rest):
            return None
        if kind == "any" and program == "cargo":
            kind = "types"
        targets: tuple[str, ...] = ()
        if kind == "tests":
            targets = (word,) if re.search(_PART_OF_SUITE, name) else tuple(_targets(rest))
        return Check(kind, command, targets, _implied(kind, program))
    if "--check" in words:
        return Check("lint", command)
    if program in ("make", "mvn", "gradle", "gradlew") and all(word.startswith("-") for word in words[1:]):
        return Check("build", command, implies=("tests", "lint", "types"))
    return Check("unknown", command) if program in _TASK_RUNNERS or "/" in words[0] else None


def may_have_run(command: str, tool: str) -> bool:
    """Whether a command is the program that a summary names, or may have started it unseen."""
    program = next((word for word in tool.split() if word in TOOLS), tool.split()[0]).rpartition("/")[2]
    is_plugin = "pytest" in command and program in ("unittest", "playwright")
    return program in command or is_plugin or _SELF_CONTAINED.isdisjoint(re.findall(r"[\w-]+", command))


def _implied(kind: Kind, program: str) -> tuple[Kind, ...]:
    if program in _COMPILERS:
        return ("build", "types") if program in ("go", "cargo") else ("build", "types", "tests")
    if kind == "build" or (kind == "lint" and program in _TASK_RUNNERS):
        return ("types",)
    return ("build",) if program in ("tsc", "tsgo", "make") or program in _TASK_RUNNERS else ()


def _targets(arguments: Sequence[str]) -> Iterator[str]:
    for before, word in zip(("", *arguments), arguments, strict=False):
        if word.startswith("-"):
            if word.partition("=")[0] in _FILTERS and ("=" in word or word in ("--lf", "--last-failed")):
                yield word
        elif before in _FILTERS:
            yield word
        elif not re.fullmatch(_EVERYTHING, word) and "=" not in word and word not in _KINDS:
            # After an option, it may be that option's value.
            is_operand = not before.startswith("-") or before == "--"
            if is_operand or (
                re.search(r"test|spec|^\./", word) and not re.search("ignore|conf|cov", before)
            ):
                yield word


def check_runs(every: Iterable[Run]) -> list[CheckRun]:
    """The newest first."""
    return [found for run in sorted(every, key=lambda run: -run.id) for found in checks_of(run)]


@lru_cache(maxsize=512)
def checks_of(run: Run) -> tuple[CheckRun, ...]:
    ran = run.ran
    found: list[tuple[Check, int | None]] = []
    if _may_check(run):
        for stage in stages_of(ran):
            checks = () if _checks_nothing(stage.command) else checks_in(stage.command)
            found += [(check, None if checks[1:] else stage.status) for check in checks]
    known = [
        CheckRun(check, _outcome(check, status, run, is_last=check is found[-1][0]), run)
        for check, status in found
    ]
    # A script of any name, a commit hook or the log of a background job may show that checks passed.
    unexplained = all(check.kind == "unknown" for check, _ in found)
    if unexplained and (
        not run.only_looks or re.search(r"\.(log|out)\b|/tmp/|git (commit|push)", ran.command)
    ):
        if run.printed.tests:
            known.append(CheckRun(Check("tests", ran.command), "unclear", run))
        if run.printed.others:
            known.append(CheckRun(Check("unknown", ran.command), "unclear", run))
    return tuple(reversed(known))


def _may_check(run: Run) -> bool:
    """A quick look, which spares most commands the parser."""
    line = run.ran.command.partition("<<")[0]
    parts = (part.strip() for part in re.split(r"[;&|\n]+", re.sub(_LITERAL, "''", line)))
    if all(_checks_nothing(part) for part in parts if part):
        return False
    return run.is_check or (not run.only_looks and bool(re.search(_WORTH_PARSING, line)))


def _checks_nothing(stage: str) -> bool:
    return bool(re.match(_READS, stage)) and not stage.startswith(("gh run", "gh pr checks"))


def _outcome(check: Check, status: int | None, run: Run, *, is_last: bool) -> Outcome:
    ran, printed = run.ran, run.printed
    says = printed.tests if check.kind == "tests" else printed.others
    if check.kind == "any" and printed.tests is not None and says is not False:
        says = printed.tests
    if check.command.startswith("gh "):
        return "unclear"
    if status is not None and status != SIGPIPE:
        return _BY_STATUS.get(status, "failed")
    if ran.exit_code is None and not ran.unreported:
        return "stopped" if is_last or (check.kind == "tests" and not says) else "unclear"
    if says:
        return "passed"
    if says is False:
        return "failed" if is_last or check.kind == "tests" else "unclear"
    if ran.exit_code or (ran.unreported and run.is_error):
        return "failed" if is_last and not re.search(r"[;|\n]", ran.command) else "unclear"
    if ran.unreported:
        return "unclear"
    # A compiler or linter that found fault would have said so in the lines that were shown.
    shown = re.search(re.escape(check.command) + r"( 2>&1)? \| (head|tail)\b", ran.command)
    return "passed" if shown and check.kind != "tests" else "hidden"


def _writing_stages(run: Run) -> list[str]:
    line = re.sub(r"\d?>&\d|&?\d?> ?/dev/null", "", run.ran.command)
    parts = (part.strip() for part in re.split(r"[;&|\n]+", line))
    return [part for part in parts if part and (">" in part or not re.match(_READS, part))]


def _only_checks(run: Run, stage: str) -> bool:
    own = (found.check for found in checks_of(run) if found.check.kind in ("tests", "lint", "types"))
    return not re.search(_REWRITES + "|>", stage) and any(stage in check.command for check in own)


def files_named(run: Run) -> list[str]:
    """The last part of each path that it may have written to."""
    named = (re.findall(_FILE, stage) for stage in _writing_stages(run) if not _only_checks(run, stage))
    return [name for names in named for name in names if "." in name or name.endswith("file")]


def may_write_unnamed(run: Run) -> bool:
    """As a script, a formatter or a merge may."""
    return not all(
        re.match(f"{_READS}|{_WRITES_NAMED}", stage) or _only_checks(run, stage)
        for stage in _writing_stages(run)
    )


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
