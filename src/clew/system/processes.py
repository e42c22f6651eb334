"""Child processes that have no terminal, never outstay their time, and never outlive Clew.

Everything here blocks, so it is called through `in_thread`.
"""

import os
import selectors
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from clew.system import families
from clew.system.threads import Stop

_CHUNK = 1 << 20  # the most that a pipe can be made to hold, so one read empties it
_POLL = 0.02  # seconds until a cancellation is noticed, or an exit that left the output open
_UNWATCHED_POLL = 0.25  # the same for a job, which may idle for hours
_LATE_OUTPUT = 0.05  # what passes through `> >(tee log)` arrives just after the exit
_KEPT_ERRORS = 4096

# Each line lists the families that are alive. The input ends only if Clew has gone, however it went.
_KEEPER = 'while read -r line; do last=$line; done; [ -z "$last" ] || exec "$0" -I -S "$1" $last'

AWAIT_GATE = 'read -r _ <"/dev/fd/$CLEW_GATE" || exit; unset CLEW_GATE; '
"""Opens the script of a `gated` shell. It shares the first line, so that line numbers in errors stay true."""


class Child:
    def __init__(self, process: subprocess.Popen[bytes], kept_errors: int) -> None:
        self._process = process
        self._kept_errors = kept_errors
        self._pipes = selectors.PollSelector()
        for pipe in (process.stdout, process.stderr):
            if pipe:
                self._pipes.register(pipe, selectors.EVENT_READ)
        self.errors = b""
        """The start of standard error, if that is kept apart."""
        self.exit_code: int | None = None
        """Set when `output` runs out, unless the time did first. A signal counts as a shell counts it."""

    def output(self, seconds: float, stop: Stop, unwatched: threading.Event | None = None) -> Iterator[bytes]:
        """Ends with the process, even if something that it started still holds the pipe."""
        deadline = time.monotonic() + seconds
        while (status := self._process.poll()) is None:
            stop.check()
            if time.monotonic() > deadline:
                return
            pause = _UNWATCHED_POLL if unwatched and unwatched.is_set() else _POLL
            if not self._pipes.get_map():
                stop.wait(pause)
                continue
            yield from self._read(pause)
            if not self._pipes.get_map():  # most likely, it is about to exit
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(_POLL)
        deadline = time.monotonic() + _LATE_OUTPUT
        yield from self._read(0)
        while self._pipes.get_map() and time.monotonic() < deadline:
            yield from self._read(_POLL)
        self.exit_code = status if status >= 0 else 128 - status

    def discard_output(self, seconds: float) -> None:
        for _ in self._read(seconds):
            pass

    def _read(self, seconds: float) -> Iterator[bytes]:
        for key, _ in self._pipes.select(seconds):
            if not (chunk := os.read(key.fd, _CHUNK)):
                self._pipes.unregister(key.fd)
            elif key.fileobj is self._process.stdout:
                yield chunk
            else:
                self.errors += chunk[: self._kept_errors - len(self.errors)]


class Processes:
    """Owns the children that it starts, and what they leave running, until `close` or Clew's death."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._leaders: set[int] = set()
        self._keeper: subprocess.Popen[bytes] | None = None

    @contextmanager
    def start(
        self,
        command: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        *,
        stdin: IO[bytes] | int = subprocess.DEVNULL,
        stderr: int = subprocess.STDOUT,
        kept_errors: int = _KEPT_ERRORS,
        gated: bool = False,
    ) -> Iterator[Child]:
        """A child that the block did not follow to its exit is ended, with its family.

        A `gated` child must first read a line from the descriptor in CLEW_GATE, and exit if there is none.
        So it does nothing before the keeper knows of it, even if Clew is killed in that instant.
        """
        with self._lock, ExitStack() as ends:
            gate = os.pipe() if gated else ()
            for end in gate:
                ends.callback(os.close, end)
            self._tell_keeper()  # so that it exists before there is anything to lose
            process = subprocess.Popen(
                command,
                cwd=cwd,
                env={**env, "CLEW_GATE": str(gate[0])} if gate else env,
                pass_fds=gate[:1],
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=stderr,
                start_new_session=True,
            )
            self._leaders.add(process.pid)
            self._tell_keeper()
            if gate:
                os.write(gate[1], b"\n")
        child = Child(process, kept_errors)
        try:
            yield child
        finally:
            if child.exit_code is None:
                families.end_families([process.pid])
            if families.live_groups([process.pid]):
                threading.Thread(target=self._attend, args=(process, child), daemon=True).start()
            else:
                self._release(process)

    def close(self) -> None:
        with self._lock:
            if self._keeper:
                families.end_families(self._leaders)
                self._leaders.clear()
                self._keeper.kill()
                self._keeper.communicate()
                self._keeper = None

    def _attend(self, process: subprocess.Popen[bytes], child: Child) -> None:
        """A server that was left running would stall on a full pipe, and die on a closed one."""
        while families.live_groups([process.pid]):
            next_look = time.monotonic() + 1
            while (remaining := next_look - time.monotonic()) > 0:
                child.discard_output(remaining)
        self._release(process)

    def _release(self, process: subprocess.Popen[bytes]) -> None:
        """The system will reuse the id, so it must not stay on the list of what to end."""
        with self._lock, process:
            if process.pid in self._leaders:
                self._leaders.remove(process.pid)
                self._tell_keeper()

    def _tell_keeper(self) -> None:
        if self._keeper is None or self._keeper.poll() is not None:
            self._keeper = subprocess.Popen(
                ["/bin/sh", "-c", _KEEPER, sys.executable, families.__file__],
                bufsize=0,
                cwd="/",
                env={},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        assert self._keeper.stdin
        with suppress(BrokenPipeError):  # it was killed this instant, and the next call replaces it
            self._keeper.stdin.write(f"{' '.join(map(str, self._leaders))}\n".encode())
