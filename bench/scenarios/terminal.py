"""The interactive program in a pseudo-terminal, timed from a key to the bytes that show it."""

import os
import re
import select
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from statistics import median, quantiles
from unittest.mock import patch

import pexpect

from bench.harness.report import Row
from bench.harness.runs import AGENT, SMALL_WINDOW, Site, in_turn, repository
from support.command import CLEW
from support.server import Reply, Request, Server, call, messages_api, say
from support.server.transport import Connection

STEPS = 5_000
FILES = 100_000
_LONGEST = 300  # seconds
_KEY = "ж"  # it and the letters after it are in nothing else that is drawn
_IDLE = b"? for keys"
_DELTAS_A_SECOND = 100  # of about four tokens each: several times a hosted model's speed
_PASSAGE = """## Part {0}

The parser keeps **one** token of look-ahead, so `peek` never reads twice. That matters for a
[stream](https://example.com), which cannot be wound back, and it costs nothing for a file.

- the first point, with `code` in it
- the second point, which is *rather* longer than the first

```python
def peek_{0}(self) -> Token:
    if self._next is None:
        self._next = self._read()
    return self._next
```

| Case | Reads |
|---|---|
| file | {0} |

"""


class _Program:
    """Clew in a pseudo-terminal. It is read directly: a thread or a screen model would add its own time."""

    def __init__(self, site: Site, server: Server, **variables: str) -> None:
        env = {**site.env, **server.variables, "TERM": "xterm-256color", **variables}
        self.process = pexpect.spawn(str(CLEW), cwd=site.project, env=env, dimensions=(50, 120))
        self.started = time.perf_counter()

    def time(self, keys: str, wanted: bytes, patience: float = 60) -> float:
        began, seen = time.perf_counter(), b""
        os.write(self.process.child_fd, keys.encode())
        while wanted not in seen:
            if not select.select([self.process.child_fd], [], [], patience)[0]:
                raise RuntimeError(f"{wanted!r} never came, after {seen[-500:]!r}")
            seen = seen[-500:] + os.read(self.process.child_fd, 1 << 16)
        return (time.perf_counter() - began) * 1000

    def watch(self, seconds: float) -> None:
        deadline = time.perf_counter() + seconds
        while (left := deadline - time.perf_counter()) > 0:
            if select.select([self.process.child_fd], [], [], left)[0]:
                os.read(self.process.child_fd, 1 << 16)

    def echoes(self, until: Callable[[], bool]) -> list[float]:
        times, deadline = [], time.perf_counter() + _LONGEST
        while not until():
            if time.perf_counter() > deadline:
                raise RuntimeError("the session did not reach the end of its script")
            # The same key again, if read together with the Backspace, would leave nothing to draw.
            key = chr(ord(_KEY) + len(times) % 20)
            times.append(self.time(key, key.encode()))
            self.time("\x7f", b"")
            self.watch(0.033)
        return times

    def wakings(self) -> int:
        """How often any of its threads has been scheduled. Linux only."""
        threads = Path(f"/proc/{self.process.pid}/task").glob("*/status")
        return sum(
            int(n) for each in threads for n in re.findall(r"ctxt_switches:\s*(\d+)", each.read_text())
        )


@contextmanager
def _running(site: Site, server: Server, **variables: str) -> Iterator[_Program]:
    program = _Program(site, server, **variables)
    try:
        yield program
    finally:
        program.process.close(force=True)


@contextmanager
def _dripping() -> Iterator[None]:
    """The server sends a reply a few words at a time, as a model does."""
    add = Connection.add

    def one_by_one(connection: Connection, events: Iterator[str]) -> None:
        for event in events:
            add(connection, [event])
            connection.flush()
            time.sleep(1 / _DELTAS_A_SECOND)

    def pieces(text: str) -> list[str]:
        return [text[start : start + 16] for start in range(0, len(text), 16)]

    with patch.object(Connection, "add", one_by_one), patch.object(messages_api, "pieces", pieces):
        yield


def _echo_rows(name: str, times: list[float], limit: float | None) -> Iterator[Row]:
    yield Row(name, median(times), "ms", limit=limit)
    yield Row(f"  95th percentile of {len(times)} keys", quantiles(times, n=20)[-1], "ms", limit=limit)
    yield Row("  the slowest", max(times), "ms")


def prompt_start(quick: bool) -> Iterator[Row]:
    def until(keys: str, wanted: bytes) -> float:
        with _running(site, server) as program:
            program.time(keys, wanted)
            return (time.perf_counter() - program.started) * 1000

    with repository() as site, Server() as server:
        rounds = in_turn(
            quick,
            lambda: site.run(AGENT).start_ms,
            lambda: until(_KEY, f"m {_KEY}".encode()),  # in the input, and not the terminal's own echo
            lambda: until("", _IDLE),
        )
    headless, painted, ready = map(median, rounds)
    yield Row("Prompt shows a key, beside a headless start", painted, "ms", headless, times=2)
    yield Row("  and its start-up line and footer", ready, "ms", headless, times=2)


def typing(quick: bool) -> Iterator[Row]:
    """Once only: one session gives hundreds of keys."""
    steps, passages, rest = (200, 8, 1) if quick else (STEPS, 40, 3)
    numbers, worked = count(), threading.Event()

    def step(request: Request) -> Reply:
        server.requests[:-2] = []
        if (number := next(numbers)) < steps:
            return say(f"Step **{number}**.") + call("Read", file_path=f"{number % 500}.py")
        worked.set()
        return say("Worked.")

    files = {f"{number}.py": f"value = {number}\n" * 100 for number in range(500)}
    with repository(files) as site, Server() as server:
        server.responder = step
        with _running(site, server, **SMALL_WINDOW) as program:
            program.time("", _IDLE)
            program.time("Work.\r", b"Step")
            working = program.echoes(worked.is_set)
            program.watch(1)
            server.script(say("".join(map(_PASSAGE.format, range(passages)))))
            with _dripping():
                program.time("Explain.\r", b"Part 0")
                streaming = program.echoes(lambda: bool(server.requests[-1].answered))
            program.watch(3)  # until the last timer has run out
            if sys.platform == "linux":
                before = program.wakings()
                program.watch(rest)
                yield Row(f"Wakings in {rest} s of idling", program.wakings() - before, "", limit=0)
    yield from _echo_rows(f"Key echo as a reply streams, at step {steps:,}", streaming, 20)
    yield from _echo_rows("Key echo as steps follow with no wait", working, None)


def completing(quick: bool) -> Iterator[Row]:
    with repository() as site, Server() as server:
        # The files are only in git's index, since that is what completion lists.
        blob = site.git("rev-parse", ":README").strip()
        paths = (f"packages/group_{n % 97}/part_{n % 1009}/source/module_{n:06}.py" for n in range(FILES))
        entries = "".join(f"100644 {blob}\t{path}\n" for path in paths)
        site.git("update-index", "--index-info", text=entries)
        with _running(site, server) as program:
            program.time("", _IDLE)
            first = program.time("@module_099999", b"source/module_099999.py")
            names = range(FILES - 2, FILES - 17, -1)
            later = [program.time(f"\x15@module_{n:06}", f"source/module_{n:06}.py".encode()) for n in names]
            program.time("\x15@pkgsrcmod9", b"pkgsrcmod9")
            deadline = time.perf_counter() + (1 if quick else 3)
            echoes = program.echoes(lambda: time.perf_counter() > deadline)
    yield Row(f"First completion among {FILES:,} files", first, "ms")
    yield Row("  later ones", median(later), "ms")
    yield from _echo_rows("Key echo during the slowest search", echoes, 20)
