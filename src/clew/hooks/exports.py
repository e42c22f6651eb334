"""CLAUDE_ENV_FILE: shell lines that a SessionStart hook leaves, to set up the tools' environment.

They may hold secrets, so they are kept in memory alone. They are run once, not before each command.
"""

import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from clew.engine.quoting import one_line
from clew.store.files import SessionFiles
from clew.system.environment import child_environment, find_program
from clew.system.processes import AWAIT_GATE, Processes
from clew.system.threads import Stop, in_thread
from clew.workspace.settings.hooks import Hook

_TIME_LIMIT = 30  # seconds; a version manager's set-up takes a few
_MOST_BYTES = 1 << 20  # more than a process can inherit on macOS
_SHELLS_OWN = ("PWD", "OLDPWD", "SHLVL", "SHELLOPTS", "_")
# The variables before and after, each list ended by an empty entry. The lines come on standard input.
_SCRIPT = """
_list() {
    local IFS=$'\\n' _name
    for _name in $(compgen -e); do printf '%s=%s\\0' "$_name" "${!_name-}"; done
    printf '\\0'
}
_list; set -a; eval "$(cat)" >&2; set +a; _list
"""


class Exports:
    def __init__(self, processes: Processes) -> None:
        self._processes = processes
        self._scripts: dict[tuple[object, ...], bytes] = {}

    @contextmanager
    def file_for(self, hook: Hook, files: SessionFiles) -> Iterator[dict[str, str]]:
        """Each hook has its own file, and what it writes replaces what it wrote when it last ran."""
        if hook.event != "SessionStart":
            yield {}
            return
        key = (hook.command, hook.args, *hook.variables.values())
        self._scripts.setdefault(key, b"")  # in the order of the settings, whichever ends first
        path = files.new_spool()
        try:
            yield {"CLAUDE_ENV_FILE": str(path)}
            with suppress(FileNotFoundError), path.open("rb") as file:
                self._scripts[key] = file.read(_MOST_BYTES) or self._scripts[key]
        finally:
            path.unlink(missing_ok=True)

    async def applied(
        self, env: Mapping[str, str], cwd: Path, warn: Callable[[str], None]
    ) -> Mapping[str, str]:
        if not (script := b"\n".join(self._scripts.values()).strip()):
            return env
        try:
            printed, errors = await in_thread(lambda stop: self._evaluate(script, env, cwd, stop))
        except OSError as error:
            printed, errors = "", str(error)
        lists = printed.split("\0\0")
        if len(lists) != 3:
            warn(f"What was written to CLAUDE_ENV_FILE did not run to its end, so it is unused. {errors}")
            return env
        if errors:
            warn(f"What was written to CLAUDE_ENV_FILE printed: {errors}")
        before, after = map(_variables, lists[:2])
        kept = {name: value for name, value in env.items() if name in after or name not in before}
        return kept | {name: value for name, value in after.items() if before.get(name) != value}

    def _evaluate(self, script: bytes, env: Mapping[str, str], cwd: Path, stop: Stop) -> tuple[str, str]:
        command = [find_program("bash", env) or "/bin/bash", "-c", AWAIT_GATE + _SCRIPT]
        with tempfile.TemporaryFile() as lines:
            lines.write(script)
            lines.seek(0)
            inherited = child_environment(env, cwd)
            with self._processes.start(
                command, cwd, inherited, stdin=lines, stderr=subprocess.PIPE, gated=True
            ) as child:
                printed = b"".join(child.output(_TIME_LIMIT, stop))
        return os.fsdecode(printed), one_line(child.errors.decode(errors="replace"), 300)


def _variables(listed: str) -> dict[str, str]:
    pairs = (entry.partition("=") for entry in listed.split("\0"))
    return {name: value for name, _, value in pairs if name not in _SHELLS_OWN}
