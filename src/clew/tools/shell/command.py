"""One run of one command in a fresh shell. It has a thread of its own, and no time limit but its caller's."""

import asyncio
import math
import re
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO

from msgspec import Struct

from clew.engine.facts import Apart, CommandRan
from clew.providers.variables import whole_number
from clew.session.output import Output
from clew.system.environment import child_environment, find_program
from clew.system.processes import Processes
from clew.system.threads import Stop, in_thread
from clew.tools.base import CallContext, ToolError
from clew.tools.shell.capture import Capture

_CHARACTERS_PER_TOKEN = 4
_LEAST_SHOWN = 600  # characters: an outcome, a line or two, and an address
_OUTPUT_CAP_MB = 256  # beyond any real log, and a runaway loop cannot fill the disk
_SHOWN_EVERY = 0.2  # seconds
_PRELUDE = Path(__file__).with_name("prelude.bash")

# With no terminal, most programs ask nothing. These would still open a window or an editor.
_UNATTENDED = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "MANPAGER": "cat",
    "EDITOR": "false",
    "VISUAL": "false",
    "GIT_EDITOR": "true",  # accepts the prepared message, as `git rebase --continue` needs
    "GIT_SEQUENCE_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "DEBIAN_FRONTEND": "noninteractive",
}

# Commands for which 1 is the answer "no", not a failure.
_QUESTION = (
    r"(\w+=\S* )*(\S*/)?"
    r"([efz]?grep|rg|diff|cmp|test|\[\[?|pgrep|which|command -v|git( -C \S+| --no-pager)* (diff|grep))(\s|$)"
)


class _Report(Struct, frozen=True):
    """What the prelude wrote as the shell ended."""

    cwd: str
    pipe_status: tuple[int, ...] = ()
    last_command: str = ""


class Command:
    def __init__(self, text: str, cwd: Path, context: CallContext, processes: Processes) -> None:
        """Starts it."""
        characters = whole_number(context.env, "BASH_MAX_OUTPUT_LENGTH", least=_LEAST_SHOWN)
        self._limit = characters // _CHARACTERS_PER_TOKEN if characters else None
        if not (bash := find_program("bash", context.env) or find_program("bash", {})):
            raise ToolError("bash is not installed, or not on PATH.")
        self.text = text
        self._cwd, self._context = cwd, context
        self._began = time.time()
        self._capture = Capture(context.files)
        self._exit_code: int | None = None
        self._report = _Report(str(cwd))
        self._apart: Apart | None = None
        self._unwatched = threading.Event()
        self.task = asyncio.create_task(in_thread(lambda stop: self._run(bash, processes, stop)))
        if context.on_output:
            self._keep_showing(context.on_output, "")

    def detach(self, record: Path | None, after: int) -> IO[bytes]:
        """From now on nobody waits for it. Gives the file that has its output, named `record` if at all."""
        self._apart = Apart(self._began, after, printed=True)
        self._unwatched.set()
        return self._capture.write_through(record)

    async def stop(self) -> None:
        """Stops it, with all that it started. Its output is kept."""
        if self.task.cancel():
            await asyncio.wait([self.task])
        if not self.task.cancelled():
            self.task.result()

    async def abandon(self) -> None:
        """Stops it, and deletes its output."""
        if self.task.cancel():
            await asyncio.wait([self.task])
        self._capture.discard()

    def output(self, if_stopped: str = "Stopped", advice: str = "") -> Output:
        """Once it has ended or been stopped."""
        code, report, notes = self._exit_code, self._report, []
        if self._cwd != self._context.cwd:
            notes.append(f"[{self._context.cwd} no longer exists, so this ran in {self._cwd}.]")
        if code is not None:
            outcome = f"Exit code {code}"
        elif self._is_over_cap:
            outcome = f"Stopped after {_OUTPUT_CAP_MB} MB of output"
            notes.append("[The command was stopped for printing too much. Filter or redirect its output.]")
        else:
            outcome = if_stopped
            notes += filter(None, [advice])
        answered_no = code == 1 and _answered_no(report)
        if answered_no:
            notes.append(f"[{outcome}]")
        elif code == 0 and not self._capture.size:
            notes.append("[No output]")
        cwd = str(self._cwd) if self._apart else report.cwd  # a job never moves the session
        pipe_status = () if code is None else report.pipe_status
        ran = CommandRan(self.text, cwd, code, pipe_status, self._apart)
        failed = code != 0 and not answered_no
        return Output(self._capture.finish(notes), outcome, is_error=failed, facts=(ran,), limit=self._limit)

    @property
    def _is_over_cap(self) -> bool:
        return self._capture.size > _OUTPUT_CAP_MB << 20

    def _keep_showing(self, show: Callable[[str], None], shown: str) -> None:
        if not (self.task.done() or self._apart):
            if (latest := self._capture.latest()) and latest != shown:
                show(latest)
            asyncio.get_running_loop().call_later(_SHOWN_EVERY, self._keep_showing, show, latest)

    def _run(self, bash: str, processes: Processes, stop: Stop) -> None:
        context = self._context
        script, report = context.files.new_spool(), context.files.new_spool()
        env = child_environment(context.env, context.start) | _UNATTENDED
        env.pop("POSIXLY_CORRECT", None)  # bash would skip the prelude
        env |= {
            "PWD": str(self._cwd),
            "BASH_ENV": re.sub(r"[$`\\]", r"\\\g<0>", str(_PRELUDE)),  # bash expands the name
            "CLEW_USER_BASH_ENV": env.get("BASH_ENV", ""),
            "CLEW_REPORT_FILE": str(report),
        }
        try:
            # Neither file is ever truncated: that makes ext4 write it to disk, which takes milliseconds.
            with script.open("r+b", buffering=0) as source:
                source.write(self.text.encode())
                source.seek(0)
                with processes.start([bash, "/dev/fd/9"], self._cwd, env, stdin=source, gated=True) as child:
                    for chunk in child.output(math.inf, stop, self._unwatched):
                        self._capture.add(chunk)
                        if self._is_over_cap:
                            break
            self._exit_code = child.exit_code
        finally:
            self._report = _read_report(report, self._cwd)
            script.unlink(missing_ok=True)
            report.unlink(missing_ok=True)


def _read_report(path: Path, started_in: Path) -> _Report:
    match path.read_text("utf-8", "replace").split("\0") if path.exists() else []:
        case [*_, cwd, last_command, statuses, ""] if cwd.startswith("/"):
            return _Report(cwd, tuple(map(int, re.findall(r"\d+", statuses))), last_command)
        case _:
            return _Report(str(started_in))


def _answered_no(report: _Report) -> bool:
    earlier_stage_failed = any(report.pipe_status[:-1])
    return not earlier_stage_failed and bool(re.match(_QUESTION, report.last_command))
