"""One run of an agent in a small repository, timed at the server.

Own time runs from the last byte of an answer to the last byte of the next request. The server checks,
bills and composes outside that interval, and sends each answer in one write.
"""

import gc
import math
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

from support import environment
from support.command import CLEW
from support.server import Reply, Request, Server, say
from support.sessions import SKIP, write

PROGRAMS = Path(__file__).resolve().with_name("programs")
_PROMPT = "Work through the files."
BARE = (sys.executable, PROGRAMS / "bare_loop.py", _PROMPT)
AGENT = (CLEW, "-p", _PROMPT)
UNASKED = (*AGENT, SKIP)
# For long sessions. In a large window, the server's checks of each request would take minutes in all.
SMALL_WINDOW = {"ANTHROPIC_MODEL": "test-model", "CLAUDE_CODE_MAX_CONTEXT_TOKENS": "30000"}

Figure = TypeVar("Figure")


@dataclass(frozen=True)
class Launch:
    started: float
    ms: float
    peak_mb: float


@dataclass(frozen=True)
class Run:
    start_ms: float
    step_ms: list[float]
    """Own time after each step of the script."""
    tokens: list[int]
    """Of each request."""
    fixed_tokens: int
    """Characters / 4 of all that the first request holds besides the prompt."""
    peak_mb: float
    summaries: int

    @property
    def rewrites(self) -> list[int]:
        """The steps after which the view shrank."""
        return [step for step in range(len(self.step_ms)) if self.tokens[step + 1] < self.tokens[step]]


@dataclass(frozen=True)
class Site:
    """A temporary project, and an environment built from scratch for it."""

    project: Path
    env: Mapping[str, str]

    def git(self, *arguments: str, text: str = "") -> str:
        command = ["git", "-c", "gc.auto=0", *arguments]
        return subprocess.check_output(command, cwd=self.project, env=self.env, input=text, text=True)

    def commit(self) -> None:
        self.git("add", ".")
        self.git("commit", "-m", "Add the files")

    def launch(self, command: Sequence[str | Path], **variables: str) -> Launch:
        done = subprocess.run(
            [sys.executable, "-S", PROGRAMS / "launch.py", *command],
            cwd=self.project,
            env={**self.env, **variables},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=True,
        )
        started, ended, peak, status = map(float, done.stdout.split())
        if status:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
        return Launch(started, (ended - started) * 1000, peak / 1e6)

    def run(
        self, command: Sequence[str | Path], steps: Sequence[Reply] = (), summariser: Reply | None = None
    ) -> Run:
        script = iter([*steps, say("Done.")])
        requests: list[Request] = []
        failures: list[str] = []

        def respond(request: Request) -> Reply:
            failures.extend(result.text for result in request.results[-1:] if result.is_error)
            requests.append(request)
            if len(requests) > 2:
                _release(requests[-2])
            return next(script)

        gc.collect()  # here, and never within a timed interval
        with Server() as server:
            server.window, server.responder = 1_000_000, respond
            server.summariser = summariser or server.summariser
            launch = self.launch(command, **server.variables)
        if failures or server.problems() or len(requests) != len(steps) + 1:
            sys.exit("\n".join([f"{command} did not finish its script:", *failures[:1], *server.problems()]))
        ordinary = set(requests)
        return Run(
            start_ms=(requests[0].arrived - launch.started) * 1000,
            step_ms=own_ms(requests),
            tokens=[request.tokens for request in requests],
            fixed_tokens=math.ceil((len(requests[0].text) - len(_PROMPT)) / 4),
            peak_mb=launch.peak_mb,
            summaries=sum(request not in ordinary for request in server.requests),
        )


def own_ms(requests: Sequence[Request]) -> list[float]:
    """Between each answer and the request after it."""
    return [(after.arrived - before.answered) * 1000 for before, after in pairwise(requests)]


def repeats(quick: bool) -> range:
    return range(1 if quick else 3)


def in_turn(quick: bool, *contenders: Callable[[], Figure]) -> list[Sequence[Figure]]:
    """Nine results of each, for things as short and as noisy as a start. One more warms the caches."""

    def one_round() -> list[Figure]:
        return [contender() for contender in contenders]

    first = one_round()
    rounds = [first] if quick else [one_round() for _ in range(9)]
    return list(zip(*rounds, strict=True))


def _release(request: Request) -> None:
    """Keep only the figures. Otherwise each request is read into new pages, and the faults are timed."""
    request.raw, request.parts, request.body = b"", [], {}


@contextmanager
def repository(files: Mapping[str, str] | None = None, **variables: str) -> Iterator[Site]:
    with environment.scratch_folder() as folder:
        home, project = Path(folder, "home"), Path(folder, "project")
        home.mkdir()
        project.mkdir()
        write(project, files or {"README": "Nothing."})
        site = Site(project, environment.from_scratch(home) | variables)
        site.git("init", "--quiet")
        site.commit()
        yield site
