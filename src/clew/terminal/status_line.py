"""Runs the user's `statusLine` command. Of what it prints, only text and colours reach the terminal."""

import asyncio
import json
import re
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import closing
from functools import partial

from clew.agent.agent import Agent
from clew.agent.status import Status
from clew.engine.events import ModelSet, ModeSet, Reply, TurnEnded
from clew.engine.progress import Progress
from clew.engine.quoting import one_line
from clew.engine.state import LogEvent, Rewrite
from clew.system.environment import child_environment, find_program
from clew.system.processes import AWAIT_GATE, Processes
from clew.system.threads import Stop, in_thread
from clew.terminal.text import inert
from clew.workspace.settings.file import StatusLineSettings

_DEBOUNCE = 0.3  # seconds, as in Claude Code
_TIME_LIMIT = 30
_MOST_BYTES = 16_000
_MOST_LINES = 6
_COLOUR = r"(\x1b\[[0-9;:]*m)"
_LINK = r"\x1b\]8;[^\x07\x1b]*(?:\x07|\x1b\\)"  # scripts wrap a label in two of these, and the label stays


class StatusLine:
    """Run `keep_up` as a task, and pass it the agent's events. With no command set, it does nothing."""

    def __init__(
        self, agent: Agent, size: Callable[[], tuple[int, int]], on_change: Callable[[], None]
    ) -> None:
        """`size` gives the terminal's columns and rows."""
        self.lines: list[str] = []
        """Each ends with its colours reset. They are not cut to the width."""
        self._agent, self._size, self._on_change = agent, size, on_change
        self._status = Status(agent)
        self._is_stale = asyncio.Event()

    def hear(self, event: LogEvent | Progress) -> None:
        self._current().hear(event)
        if isinstance(event, Reply | Rewrite | ModeSet | ModelSet | TurnEnded):
            self.refresh()

    def refresh(self) -> None:
        """Runs the command again. For changes that have no event: a command's result, or a resize."""
        self._is_stale.set()

    async def keep_up(self) -> None:
        with closing(Processes()) as processes:
            while True:
                self._is_stale.clear()
                settings = self._agent.workspace.scopes.status_line()
                run = asyncio.create_task(self._repeat(settings, processes))
                try:
                    await self._is_stale.wait()
                    await asyncio.sleep(_DEBOUNCE)
                finally:
                    run.cancel()
                    await asyncio.wait([run])

    def _current(self) -> Status:
        if self._status.log != self._agent.log:
            self._status = Status(self._agent)
        return self._status

    async def _repeat(self, settings: StatusLineSettings | None, processes: Processes) -> None:
        while settings:
            status = self._current()
            given = json.dumps(status.document(*await asyncio.to_thread(status.lines_changed)))
            printed = await in_thread(partial(self._run, settings.command, given, self._size(), processes))
            self._show([" " * settings.padding + line for line in coloured_lines(self._agent.mask(printed))])
            if not settings.refresh_interval:
                return
            await asyncio.sleep(max(1.0, settings.refresh_interval))
        self._show([])

    def _show(self, lines: list[str]) -> None:
        if lines != self.lines:
            self.lines = lines
            self._on_change()

    def _run(self, command: str, given: str, size: tuple[int, int], processes: Processes, stop: Stop) -> str:
        workspace, printed = self._agent.workspace, b""
        env = child_environment(workspace.env, workspace.cwd)
        env |= {"COLUMNS": str(size[0]), "LINES": str(size[1]), "CLAUDE_PROJECT_DIR": str(workspace.root)}
        words = [find_program("bash", env) or "/bin/sh", "-c", AWAIT_GATE + command]
        try:
            with tempfile.TemporaryFile() as stdin:
                stdin.write(f"{given}\n".encode())
                stdin.seek(0)
                with processes.start(
                    words, workspace.cwd, env, stdin=stdin, stderr=subprocess.PIPE, gated=True
                ) as child:
                    for chunk in child.output(_TIME_LIMIT, stop):
                        printed += chunk
                        if len(printed) > _MOST_BYTES:
                            break
        except (OSError, ValueError) as error:
            return f"statusLine could not start: {error}"
        if printed.strip() or child.exit_code == 0:
            return printed[:_MOST_BYTES].decode(errors="replace")
        if child.exit_code is None:
            return f"statusLine was stopped after {_TIME_LIMIT} s."
        complaint = one_line(child.errors.decode(errors="replace"), 200)
        return f"statusLine exited with {child.exit_code}. {complaint}"


def coloured_lines(printed: str) -> list[str]:
    lines = re.sub(_LINK, "", printed).replace("\r\n", "\n").rstrip().split("\n")[:_MOST_LINES]
    return [_only_colours(line.expandtabs()) for line in lines if line.strip()]


def _only_colours(line: str) -> str:
    parts = re.split(_COLOUR, line)  # text and colours alternate
    parts[::2] = map(inert, parts[::2])
    return "".join(parts) + ("\x1b[0m" if len(parts) > 1 else "")
