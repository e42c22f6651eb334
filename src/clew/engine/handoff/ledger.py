"""Working state, folded from what tools reported. No model writes any of it."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from clew.engine.events import JobBegun, Message, Notice, Reply, ToolResult
from clew.engine.facts import CommandRan, FileChanged, FileSeen, JobDone, UnknownEffects
from clew.engine.handoff.names import Names
from clew.engine.handoff.tally import Tally, counts, tally
from clew.engine.media import described
from clew.engine.quoting import unwrapped

if TYPE_CHECKING:
    from clew.shell.status import Stage

KEPT_RUNS = 80
_KEPT_FILES = 2_000  # past this, the file seen longest ago must be read again before an edit
_KEPT_WRITTEN = 1_000
_KEPT_COUNTS = 300
_KEPT_IMAGES = 20
_CLOSING_CHARACTERS = 600  # of an ordinary command's output: where a test runner puts its totals
SIGPIPE = 141  # what `head` does to the stage before it, which is no failure

_CHECK = (
    r"(?<![a-z])(tests?|pytest|unittest|tox|nox|jest|vitest|mocha|rspec|ctest|phpunit|check|lint|ruff|flake8|"
    r"eslint|clippy|vet|mypy|pyright|tsc|typecheck|build|make|mvn|gradlew?|verify)(?![a-z/])"
)
_LOOKERS = ("cat", "cd", "echo", "find", "git", "grep", "head", "ls", "rg", "sed", "sort", "tail", "wc")
# Tools whose effects no fact reports. The first may show what a command has printed, long before it ends.
_UNREPORTED = r"TaskOutput|mcp__.+"

ANY_FILE = "*"


class Run(Struct, frozen=True, omit_defaults=True):
    """The latest run of one command in one directory."""

    id: int
    at: float
    cwd: str
    ran: CommandRan
    is_error: bool
    printed: Tally = Tally()
    once_passed: bool = False
    """An earlier run of it showed no failure."""

    @property
    def since(self) -> int:
        """The event after which an edit makes it stale."""
        return (self.ran.apart and self.ran.apart.after) or self.id

    @property
    def failed(self) -> bool:
        stage_failed = any(code not in (0, SIGPIPE) for code in self.ran.pipe_status[:-1])
        return self.is_error or (stage_failed and not self.only_looks)

    @property
    def is_check(self) -> bool:
        """Whether it looks like a run of tests, a linter, a type checker or a build."""
        return bool(re.search(_CHECK, self.ran.command.partition("<<")[0])) and not self.only_looks

    @property
    def only_looks(self) -> bool:
        parts = re.split(r"[;&|\n]+", re.sub(r"\d?>&\d", "", self.ran.command))
        return all(part.split()[0] in _LOOKERS for part in parts if part.strip())


@lru_cache(maxsize=512)
def stages_of(ran: CommandRan) -> "tuple[Stage, ...]":
    """Parsed once, for the ledger's text and for the check of the summary, at every compaction."""
    from clew.shell.status import stages  # kept out of the start-up

    return tuple(stages(ran.command, ran.exit_code, ran.pipe_status))


class Ledger(Struct):
    """Each mapping runs from the least recent to the most."""

    cwd: str = ""
    seen: dict[str, FileSeen] = {}
    """The version of each file that the model knows."""
    changed: dict[str, int] = {}
    """The event that last changed each file."""
    runs: dict[str, Run] = {}
    names: dict[str, float] = {}
    """The working set of the history that has left the view. Unlike the others, the most used come first."""
    jobs: dict[str, JobBegun] = {}
    """Those whose results have not arrived."""
    question: str = ""
    """What the agent asked, if the user has not spoken since."""
    images: tuple[str, ...] = ()
    """The address and a description of each of the latest results that had any."""

    # What a bounded ledger must remember, for the check of a summary to say that something never happened.
    counts: tuple[int, ...] = ()
    """The numbers of tests that runs have printed."""
    written: tuple[str, ...] = ()
    """The names of files that forgotten runs may have changed. `ANY_FILE` if there were too many."""
    forgot_runs: bool = False
    """Some checks are among the runs that were forgotten."""
    missed_counts: bool = False
    """A subagent ran a check, and what that printed is in its own log."""
    delegated: int = 0
    """The latest event whose effects no fact reports. Calls that are still in view are not yet counted."""

    @property
    def has_every_count(self) -> bool:
        return len(self.counts) < _KEPT_COUNTS and not self.missed_counts

    def note(self, result: ToolResult | Notice) -> None:
        if media := (*result.media, *(result.withheld if isinstance(result, ToolResult) else ())):
            self.images = (*self.images, f"{result.address}: {described(media)}")[-_KEPT_IMAGES:]
        for fact in result.facts:
            match fact:
                case FileSeen():
                    _put_last(self.seen, fact.path, fact)
                case FileChanged():
                    _put_last(self.changed, fact.path, result.id)
                case CommandRan(apart=None):
                    failed = result.is_error if isinstance(result, ToolResult) else fact.exit_code != 0
                    self._note_run(Run(result.id, result.at, self.cwd, fact, failed), result.text)
                    self.cwd = fact.cwd
                case CommandRan() if fact.apart:
                    # A subagent's report is its own word, and not what its commands printed.
                    run = Run(result.id, fact.apart.at, fact.cwd, fact, fact.exit_code != 0)
                    self._note_run(run, result.text if fact.apart.printed else "")
                    self.missed_counts |= run.is_check and not fact.apart.printed
                case UnknownEffects():
                    self.delegated = result.id
                case JobDone():
                    self.jobs.pop(fact.job, None)

    def _note_run(self, run: Run, output: str) -> None:
        key = f"{run.cwd}\n{run.ran.command}"
        output = output if run.is_check else output[-_CLOSING_CHARACTERS:]
        printed, last = tally(output), self.runs.get(key)
        once_passed = bool(last and (last.once_passed or not (last.failed or last.printed.tests is False)))
        _put_last(self.runs, key, replace(run, printed=printed, once_passed=once_passed))
        if printed.tests is not None:
            self.counts = tuple(dict.fromkeys((*self.counts, *counts(output))))[-_KEPT_COUNTS:]

    def ranked_runs(self) -> list[Run]:
        """Failures first, then checks, and the newest first within each."""
        return sorted(self.runs.values(), key=lambda run: (not run.failed, not run.is_check, -run.id))

    def copy(self) -> "Ledger":
        return replace(
            self,
            seen=dict(self.seen),
            changed=dict(self.changed),
            runs=dict(self.runs),
            names=dict(self.names),
            jobs=dict(self.jobs),
        )

    def last_delegation(self, history: Iterable[Message]) -> int:
        """The latest event that may have run or changed anything without the ledger's knowledge, or 0."""
        running = (job.id for job in self.jobs.values() if job.kind == "agent")
        return max([self._last_unreported(history), *running])

    def _last_unreported(self, history: Iterable[Message]) -> int:
        calling = (
            message.id
            for message in history
            if isinstance(message, Reply)
            for call in message.calls
            if re.fullmatch(_UNREPORTED, unwrapped(call).name)
        )
        return max([self.delegated, *calling])

    def carried(self, history: Sequence[Message], start: str = "") -> "Ledger":
        """The ledger after a compaction: cut down to its bounds, and with the names in `history` counted."""
        from clew.engine.check.commands import files_named, witnesses  # kept out of the start-up

        ranked = self.ranked_runs()
        kept = {run.id for run in ranked[:KEPT_RUNS]}
        if len(ranked) > KEPT_RUNS:
            kept |= witnesses(self.runs.values())
        forgotten = [run for run in ranked if run.id not in kept]
        written = tuple(
            dict.fromkeys((*self.written, *(name for run in forgotten for name in files_named(run))))
        )
        return replace(
            self,
            seen=dict(list(self.seen.items())[-_KEPT_FILES:]),
            changed=dict(self.changed),
            jobs=dict(self.jobs),
            runs={key: run for key, run in self.runs.items() if run.id in kept},
            names=Names(start).working_set(self.names, history),
            written=written if len(written) <= _KEPT_WRITTEN else (ANY_FILE,),
            forgot_runs=self.forgot_runs or any(run.is_check for run in forgotten),
            delegated=self._last_unreported(history),
        )


def _put_last(mapping: dict[str, Any], key: str, value: object) -> None:
    mapping.pop(key, None)
    mapping[key] = value
