"""Opens a file in the user's own editor."""

import asyncio
import shlex
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from contextvars import ContextVar
from pathlib import Path

from clew.errors import ClewError
from clew.system.environment import child_environment
from clew.tools.files.contents import digest_of
from clew.workspace.workspace import Workspace

lend_terminal: ContextVar[Callable[[], AbstractAsyncContextManager[None]]] = ContextVar(
    "lend_terminal", default=nullcontext
)
"""Set by a front end that holds the terminal."""


async def edit(path: Path, workspace: Workspace) -> bool:
    """Waits for the editor to end. False if none is set. Raises ClewError if it fails and changes nothing."""
    env = workspace.env
    if not (editor := env.get("VISUAL") or env.get("EDITOR")):
        return False
    before = digest_of(path)
    # The shell must outlive a Ctrl-C that is meant for the editor, or we would take the terminal back early.
    command = f"trap : INT; {editor} {shlex.quote(str(path))}"
    async with lend_terminal.get()():
        process = await asyncio.create_subprocess_shell(command, env=child_environment(env, workspace.cwd))
        status = await process.wait()
    if status and digest_of(path) == before:
        raise ClewError(f"{editor} exited with status {status}. Check EDITOR, or edit {path} yourself.")
    return True
