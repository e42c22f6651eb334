"""Each feature through each interface, at a usual size and at ten times that.

A session goes through all the features several times over, and each round ends in a compaction, so the views
are alike. The first has the imports and is reported apart. A figure is the median of the others. They lie
far apart in time, so one busy moment cannot spoil it.
"""

import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench.harness.corpus import Corpus
from bench.harness.interfaces import INTERFACES, Interface
from bench.harness.report import Across
from bench.harness.runs import UNASKED, Site, in_turn, own_ms, repository
from support import hooks, mcp_servers
from support.mcp_servers import use
from support.server import Reply, Request, Server, call, say

_ROUNDS = 7  # after the first
_SETTLE = 0.05  # seconds, for a terminal to finish drawing
_NOTICEABLE = 50  # milliseconds that a first use must add to be reported


@dataclass(frozen=True)
class _Inputs:
    corpus: Corpus
    size: int

    def lines(self, usual: int) -> str:
        return self.corpus.take(usual * self.size)

    def files(self, rounds: int) -> dict[str, str]:
        files = {_unit(n): self.corpus.take(100) for n in range(100 * self.size)}
        for n in range(rounds):
            files[f"file_{n}.py"] = f"# first\n{self.lines(150)}"
            files[f"log_{n}.txt"] = self.lines(200)
            files[f".claude/skills/skill-{n}/SKILL.md"] = f"---\ndescription: One.\n---\n{self.lines(50)}"
        return files


def _unit(number: int) -> str:
    return f"lib/part_{number // 20}/unit_{number}.py"


def _reads_at_once(given: _Inputs, n: int) -> list[Reply]:
    count = 2 * given.size
    return [sum((call("Read", file_path=_unit(n * count + k), limit=20) for k in range(count)), Reply())]


# The model's replies, given the number of the round. The sizes in the names are the usual ones.
_STEPS: dict[str, Callable[[_Inputs, int], list[Reply]]] = {
    "Read, 150 lines": lambda given, n: [call("Read", file_path=f"file_{n}.py")],
    "Edit in 150 lines": lambda given, n: [
        call("Edit", file_path=f"file_{n}.py", old_string="# first\n", new_string=given.lines(5))
    ],
    "Write, 50 lines": lambda given, n: [call("Write", file_path=f"new_{n}.py", content=given.lines(50))],
    "Bash, 200 lines of output": lambda given, n: [call("Bash", command=f"cat log_{n}.txt | sort")],
    "Bash, a script of 10 lines": lambda given, n: [
        call("Bash", command=f'[ -f log_{n}.txt ] && : "$HOME/{n}" > /dev/null\n' * 10 * given.size)
    ],
    "Grep in 100 files": lambda given, n: [
        call("Grep", pattern=f"def {'gsr'[n % 3]}e", output_mode="content")
    ],
    "Glob in 100 files": lambda given, n: [call("Glob", pattern=f"**/*{n}.py")],
    "A reply of 50 lines of code": lambda given, n: [
        say(f"Here:\n\n````python\n{given.lines(50)}````") + call("Glob", pattern=f"none{n}")
    ],
    "Two calls at once": _reads_at_once,
    "A skill of 50 lines": lambda given, n: [call("Skill", skill=f"skill-{n}")],
    "An MCP result of 50 lines": lambda given, n: [
        use("mcp__demo__reply", result={"content": [{"type": "text", "text": given.lines(50)}]})
    ],
    "A call with one hook": lambda given, n: [use("TaskCreate", subject=f"Task {n}", description="Do it.")],
    "A subagent with a report of 20 lines": lambda given, n: [
        call("Agent", description="Look", prompt=f"Look at {n}.", run_in_background=False),
        say(given.lines(20)),
    ],
    "Recall": lambda given, n: [call("Recall", query=("raise ValueError", "encoding", "return self")[n % 3])],
}
# With a pattern for a part of what each shows. {n} is the number of the round.
_COMMANDS = {
    "/context": "(?i)tool results",
    "/diff": r"new_{n}\.py",
    "/export copy_{n}.md": "conversation is in",
    "/compact": "Compacted",
}


@dataclass(frozen=True)
class _Timings:
    start: float
    first_use: dict[str, float]
    steady: dict[str, float]


def _session(interface: type[Interface], size: int, quick: bool) -> _Timings:
    given, count = _Inputs(Corpus(), size), 1 + (1 if quick else _ROUNDS)
    with repository(given.files(count), ANTHROPIC_MODEL="opus[1m]") as site, Server() as server:
        server.window, home = 1_000_000, Path(site.env["HOME"])
        hooks.configure(home, PreToolUse=hooks.on(*(f"true {n}" for n in range(size)), matcher="TaskCreate"))
        mcp_servers.Project(home).add_plain()
        # Once Clew knows the server's tools, it no longer starts it in the background, beside what is timed.
        site.run(UNASKED, [use("mcp__demo__reply", result={"content": []})])
        (starts,) = in_turn(quick, lambda: _start_ms(interface, site))
        with interface(site, server) as clew:
            first, *later = [dict(_round(clew, server, given, n)) for n in range(count)]
        if problems := server.problems():
            sys.exit("\n".join(problems))
    return _Timings(median(starts), first, {name: median(each[name] for each in later) for name in first})


def _start_ms(interface: type[Interface], site: Site) -> float:
    with Server() as server, interface(site, server) as clew:
        return clew.opened_ms + _until_request_ms(clew, server, "Begin.")


def _round(clew: Interface, server: Server, given: _Inputs, n: int) -> Iterator[tuple[str, float]]:
    time.sleep(_SETTLE)
    yield "A message of 30 lines", _until_request_ms(clew, server, f"See:\n{given.lines(30)}")
    for name, replies in _STEPS.items():
        time.sleep(_SETTLE)
        yield name, sum(own_ms(_turn(clew, server, "Go on.", *replies(given, n))))
    for command, shown in _COMMANDS.items():
        time.sleep(_SETTLE)
        yield command.split()[0], clew.send(command.format(n=n), shown.format(n=n))


def _until_request_ms(clew: Interface, server: Server, text: str) -> float:
    return (_turn(clew, server, text)[0].arrived - clew.began) * 1000


def _turn(clew: Interface, server: Server, text: str, *replies: Reply) -> list[Request]:
    first = len(server.requests)
    server.script(*replies, say(f"Finished{first}."))
    clew.send(text, f"Finished{first}")
    if failed := [result.text for result in server.requests[-1].results if result.is_error]:
        sys.exit(f"A step failed: {failed[0]}")
    return server.requests[first:]


def matrix(quick: bool) -> Iterator[Across]:
    sizes = (1,) if quick else (1, 10)
    columns = {name: [_session(kind, size, quick) for size in sizes] for name, kind in INTERFACES.items()}
    usual = {name: timings[0] for name, timings in columns.items()}
    starts = {name: [each.start for each in timings] for name, timings in columns.items()}
    yield Across("Start, to the first request", starts)
    for feature in usual["Headless"].steady:
        steady = {name: [each.steady[feature] for each in timings] for name, timings in columns.items()}
        yield Across(feature, steady)
        if any(each.first_use[feature] > each.steady[feature] + _NOTICEABLE for each in usual.values()):
            yield Across("  its first use", {name: [each.first_use[feature]] for name, each in usual.items()})
