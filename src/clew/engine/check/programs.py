"""What is known of programs and their arguments: the vocabulary of `commands`."""

from collections.abc import Mapping
from typing import Literal

from clew.engine.check.prose.vocabulary import word_set

Kind = Literal["tests", "lint", "types", "build", "any", "unknown"]
"""`any` is a task such as `make check`, which may hold every kind. `unknown` may be no check at all."""


def by_word(words_by_kind: Mapping[Kind, str]) -> dict[str, Kind]:
    return {word: kind for kind, words in words_by_kind.items() for word in words.split()}


# Checks

TOOLS = by_word(
    {
        "tests": """pytest unittest jest vitest mocha rspec ctest phpunit nextest playwright cypress gotestsum
            bats""",
        "lint": """ruff flake8 pylint eslint biome oxlint clippy vet golangci golangci-lint staticcheck
            rubocop shellcheck stylelint""",
        "types": "mypy pyright basedpyright tsc tsgo",
        "build": "webpack gcc clang javac rustc ninja cmake xcodebuild",
        "any": "tox nox pre-commit",
    }
)
TOOLS_AND_TASKS = TOOLS | by_word(
    {
        "tests": "test tests runtests spec specs e2e coverage",
        "lint": "lint",
        "types": "typecheck types type",
        "build": "build compile package",
        "any": "check checks verify validate ci all precommit",
    }
)
SELF_CONTAINED = word_set("pytest unittest ruff flake8 pylint eslint biome mypy pyright tsc shellcheck")
"""These do not start another check."""
RUN_BY_PYTEST = word_set("unittest playwright")
EMITTING_TYPE_CHECKERS = word_set("tsc tsgo")

# Programs whose arguments say what they check

COMPILERS = word_set("go cargo dotnet mvn mvnw gradle gradlew swift mix zig sbt bazel stack cabal")
COMPILERS_THAT_NEVER_TEST = word_set("go cargo")
"""The others may run the tests as a step of a build."""
TASK_RUNNERS = word_set("make just task mise npm pnpm yarn bun turbo nx rake hatch poe sh bash zsh")
LAUNCHERS = COMPILERS | TASK_RUNNERS | word_set("python node deno uv vite next docker rails coverage php")
WITH_DEFAULT_TASK = word_set("make mvn gradle gradlew")
INTERPRETER_PATTERN = r"source|\.|python[\d.]*|node|ruby|perl"  # `runs` sees through a shell itself

# Arguments

NON_CHECKING_OPTIONS = word_set("--help --version --collect-only --co --list")
NON_CHECKING_ARGUMENTS = NON_CHECKING_OPTIONS | word_set("install add get remove mod -c -e")
NON_RUNNING_OPTIONS = word_set("--help --version --list --dry-run")
FILTER_FLAGS = word_set("--lf --last-failed")
FILTER_OPTIONS = FILTER_FLAGS | word_set(
    "-k -m -t -g -run --run --filter --grep --tests --test --testNamePattern"
)
WHOLE_SUITE_PATTERN = r"(\./)?(\.|\.\.\.|tests?|specs?|src|run|discover)?/?(\.\.\.)?"
"""An argument that narrows nothing: `tests/`, `./...`."""
PART_OF_SUITE_PATTERN = r"^test_|[._](test|spec)\.(?!sh)|e2e|integration"
"""A script or a task that is only some of the tests: `test_a.py`, `test:e2e`."""
TEST_PATH_PATTERN = r"test|spec|^\./"
NON_TARGET_OPTION_PATTERN = r"ignore|conf|cov"

# Whole commands

MAY_CHECK_PATTERN = (
    r"\.sh\b|\b(run|just|task|rake|yarn|pnpm|pre-commit|ci|gh pr checks|cargo|gcc|clang)\b|lint|(^|\s)\./"
)
"""What may be a check, beyond what the ledger takes for one."""
MAY_SHOW_RESULTS_PATTERN = r"\.(log|out)\b|/tmp/|git (commit|push)"
"""It reads the log of a job, or sets off a git hook."""
WRITES_NOTHING_PATTERN = (
    r"(cat|cd|echo|printf|grep|rg|head|tail|ls|nl|wc|sort|uniq|cut|jq|diff|pwd|which|true|sleep|test|gh|mkdir)\b|"
    r"sed(?!.* -\w*i)|find(?!.* -(exec|delete))|"
    r"git (status|diff|log|show|add|commit|push|fetch|branch|blame|grep|rev-parse|ls-files|remote|tag)\b"
)
WRITES_ONLY_NAMED_PATTERN = r"(sed|touch|tee|rm|mv|cp|chmod|git (rm|mv))\b(?!.*( -\w*[rR]|[*$]))"
WRITING_CHECK_PATTERN = r"--(fix|write|apply)|\b(fmt|format)\b|snapshot| -u\b"
