"""Clew far beyond a usual size. Each figure is beside Clew's own in the small case."""

import os
import re
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import linear_regression, median

from bench.harness.interfaces import Terminal
from bench.harness.report import Row
from bench.harness.runs import AGENT, SMALL_WINDOW, UNASKED, Run, Site, in_turn, repeats, repository
from support import mcp_servers
from support.command import CLEW
from support.server import Reply, Server, call, error, say
from support.server.cast import MAIN, Cast, agent
from support.sessions import log_path, prose, write

_EARLY = 300  # the step that the last is compared with
_AROUND = 100  # steps on either side of it, which together span more than one compaction
_MEMORY_EVERY = 100  # steps
_LEAK = 1_000  # bytes a step. The limit is a quarter of this, so that such a leak fails by a wide margin
_DAY = 24 * 3600
_SKILLS, _RULES, _SERVERS = 100, 50, 5
_AGED = 2.5  # seconds: Clew rereads a file that was written just now, and real ones are older
_SUBAGENT_STEPS = 4


def _units(count: int) -> dict[str, str]:
    return {f"src/part_{n // 100}/unit_{n}.py": f"limit_{n} = 0\n" for n in range(count)}


def _work(count: int) -> list[Reply]:
    """Most of its bulk is prose, which only a compaction removes. It never comes back to an old file."""

    def action(number: int) -> Reply:
        read = number - 1 if number % 10 == 4 else number
        file = f"src/part_{read // 100}/unit_{read}.py"
        if read != number:
            return call("Edit", file_path=file, old_string="= 0", new_string=f"= {number}")
        return call("Bash", command=f"test -s {file}") if number % 10 == 9 else call("Read", file_path=file)

    return [say(prose(200, number)) + action(number) for number in range(count)]


def marathon(quick: bool) -> Iterator[Row]:
    """Once only: it is ten thousand steps."""
    count, least_compactions = (_EARLY + _AROUND, 1) if quick else (10_000, 100)
    steps, sampled = _work(count), range(_MEMORY_EVERY, count + 1, _MEMORY_EVERY)
    for step in reversed(sampled):
        steps.insert(step, call("Bash", command=f"ps -o rss= -p $PPID > ../memory-{step}"))
    with repository(_units(count), **SMALL_WINDOW) as site:
        run = site.run(UNASKED, steps)
        memory = {step: 1024 * int((site.project.parent / f"memory-{step}").read_text()) for step in sampled}
    if run.summaries < least_compactions:
        sys.exit(f"The session was compacted only {run.summaries} times.")
    early, late = run.step_ms[_EARLY - _AROUND : _EARLY + _AROUND], run.step_ms[-2 * _AROUND :]
    name = f"Own time at step {count:,}, after {run.summaries} compactions"
    yield Row(name, median(late), "ms", median(early), times=1.5)
    pauses = [run.step_ms[step] for step in run.rewrites]
    yield Row("  at the last five rewrites, beside the first", median(pauses[-5:]), "ms", median(pauses[:5]))
    yield Row(f"  memory, beside step {_EARLY}", memory[count] / 1e6, "MB", memory[_EARLY] / 1e6, limit=70)
    # In the first half, bounded lists and caches are still filling. A slope is steadier than two readings.
    later = [step for step in sampled if step >= count // 2]
    growth = linear_regression(later, [memory[step] for step in later]).slope
    yield Row(f"  its growth a step, from step {later[0]:,} on", round(growth), "bytes", limit=_LEAK // 4)


def _lengthen(log: Path, size: int) -> None:
    """The same work over and over, with ids that go on rising."""
    _, *lines = log.read_bytes().splitlines(keepends=True)
    halves = [re.fullmatch(rb'(.*"id":)\d+(,"at":[\d.]+}\n)', line).groups() for line in lines]
    with log.open("ab") as file:
        last = 1 + len(lines)
        while file.tell() < size:
            file.writelines(b"%b%d%b" % (head, id, tail) for id, (head, tail) in enumerate(halves, last + 1))
            last += len(lines)


def large_session(quick: bool) -> Iterator[Row]:
    size = 10**7 if quick else 10**9
    with (
        repository(_units(200), **SMALL_WINDOW) as small,
        repository(_units(200), **SMALL_WINDOW) as large,
    ):
        for site in (small, large):
            if not site.run(UNASKED, _work(200)).rewrites:
                sys.exit("The session was never compacted.")
        _lengthen(log_path(large.env), size)
        rounds = in_turn(quick, *(partial(site.run, (*AGENT, "--continue")) for site in (large, small)))
    start, beside = (median(run.start_ms for run in runs) for runs in rounds)
    yield Row(f"Resume of {size // 10**6:,} MB, to the first request", start, "ms", beside, times=1.5)
    peak, beside = (median(run.peak_mb for run in runs) for runs in rounds)
    yield Row("  peak memory", peak, "MB", beside)


def _leave_sessions(site: Site, count: int) -> None:
    """Copies of a real one, all in this one project, from eight days to a year old."""
    with Server() as server, Terminal(site, server) as terminal:
        server.script(*[call("Glob", pattern="*"), call("Read", file_path="README")], say("Finished."))
        terminal.send("An earlier request.", "Finished.")
    log, now = log_path(site.env), time.time()
    pieces = re.split(rb'(?<="at":)[\d.]+', log.read_bytes())
    log.unlink()
    for number in range(count):
        then = now - _DAY * (8 + 357 * number / count)
        copy = log.with_stem(str(uuid.uuid4()))
        copy.write_bytes((b"%f" % then).join(pieces))
        os.utime(copy, (then, then))


def _picker_ms(site: Site) -> float:
    with Server() as server, Terminal(site, server) as terminal:
        return terminal.opened_ms + terminal.send("/resume", "An earlier request.")


def old_sessions(quick: bool) -> Iterator[Row]:
    """The picker needs a session to show, so the empty case has one."""
    count = 100 if quick else 5_000
    cases: dict[str, Callable[[Site], float]] = {
        f"Start beside {count:,} old sessions": lambda site: site.run(AGENT).start_ms,
        "  start, and then the /resume picker": _picker_ms,
        "  clew usage": lambda site: site.launch((CLEW, "usage")).ms,
    }
    with repository() as empty, repository() as full:
        _leave_sessions(empty, 1)
        _leave_sessions(full, count)
        for name, case in cases.items():
            figure, beside = map(median, in_turn(quick, partial(case, full), partial(case, empty)))
            yield Row(name, figure, "ms", beside, times=1.5)


def flood(quick: bool) -> Iterator[Row]:
    size = 5 if quick else 200

    def printing(characters: int) -> Run:
        command = f"yes 'one line of a very long build log' | head -c {characters}"
        with repository() as site:
            return site.run(UNASKED, [call("Bash", command=command)])

    loud, quiet = zip(*((printing(size * 10**6), printing(100)) for _ in repeats(quick)), strict=True)
    yield Row(f"A command that prints {size} MB", median(run.step_ms[0] for run in loud), "ms")
    peak, beside = (median(run.peak_mb for run in runs) for runs in (loud, quiet))
    yield Row("  peak memory", peak, "MB", beside, limit=beside + 30)


def _set_up() -> dict[str, str]:
    """Frontmatter in the forms that people write. Half of the rules have `paths`."""
    descriptions = ("{}", '"{}"', ">-\n  {}", "Use when: {}")
    files = {"CLAUDE.md": prose(1000)}
    for number in range(_SKILLS):
        description = descriptions[number % len(descriptions)].format(" ".join(prose(50, number).split()))
        tools = "allowed-tools: Read, Bash(make *)\n" if number % 5 == 0 else ""
        frontmatter = f"---\nname: skill-{number}\ndescription: {description}\n{tools}---\n"
        files[f".claude/skills/skill-{number}/SKILL.md"] = frontmatter + prose(1000, number)
    for number in range(_RULES):
        frontmatter = f'---\npaths:\n  - "src/part{number}/**/*.{{ts,tsx}}"\n---\n' if number % 2 else ""
        files[f".claude/rules/rule-{number}.md"] = frontmatter + prose(150, number)
    return files


def furnished(quick: bool) -> Iterator[Row]:
    """What a large set-up adds to the start."""
    with repository() as empty, repository() as full:
        write(full.project, _set_up())
        servers = mcp_servers.Project(Path(full.env["HOME"]))
        for number in range(_SERVERS):
            servers.add_plain(f"server{number}", many=20)
        time.sleep(0 if quick else _AGED)
        rounds = in_turn(quick, partial(empty.run, AGENT), partial(full.run, AGENT))
    bare, loaded = (median(run.start_ms for run in runs) for runs in rounds)
    yield Row(f"Start: {_SKILLS} skills, {_RULES} rules, {_SERVERS} servers", loaded, "ms", bare, times=1.5)


def _fan_out(site: Site, count: int, pace: float) -> tuple[float, float]:
    """Seconds from the reply that starts them to the request with the last report, and the peak in MB."""
    sound = count - 2 if count > 1 else count
    # The one that hangs is given up only after the others have finished, so it costs them nothing.
    stall_ms = str(round(2000 + _SUBAGENT_STEPS * pace * 1000))
    with Server() as server:
        cast = Cast(server)
        for number in range(sound):
            reads = [call("Read", file_path=f"file{step}.txt") for step in range(_SUBAGENT_STEPS - 1)]
            steps = [*reads, say(f"REPORT{number}.\n{prose(500, number)}")]
            cast.script(f"part{number}", *(step.after(pace) for step in steps))
        cast.script(f"part{sound}", say("Never.").after(threading.Event()))
        cast.script(f"part{sound + 1}", error(400))
        first, *others = (agent(f"part{number}", run_in_background=True) for number in range(count))
        cast.script(MAIN, sum(others, first), "Waiting.")
        launch = site.launch(AGENT, **server.variables, CLEW_SUBAGENT_STALL_MS=stall_ms)
    requests = cast.requests()
    whole = [each for each in requests if len(set(re.findall(r"REPORT\d+\.", each.text))) == sound]
    if server.problems() or not whole:
        sys.exit("\n".join([f"{count} subagents did not all report:", *server.problems()]))
    return whole[0].arrived - requests[0].answered, launch.peak_mb


def fanout(quick: bool) -> Iterator[Row]:
    """Many subagents at once, of which one hangs and one fails. Once only: it is mostly sleep."""
    many_at_once, pace = (4, 0.05) if quick else (20, 1)
    with repository({f"file{step}.txt": prose(8_000, step) for step in range(_SUBAGENT_STEPS)}) as site:
        (one, one_mb), (many, many_mb) = _fan_out(site, 1, pace), _fan_out(site, many_at_once, pace)
    yield Row(f"{many_at_once} subagents: the last report", many, "s", one, times=1.5)
    yield Row(f"{many_at_once} subagents: peak memory", many_mb, "MB", one_mb, limit=150)
