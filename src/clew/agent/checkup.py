"""Checks a set-up as far as can be done without calling a model or running a hook."""

import asyncio
import os
import shlex
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from string import Template
from typing import Literal

from msgspec import Struct

from clew.agent.options import Options, model_choice
from clew.agent.survey import survey
from clew.engine.masking import Masker
from clew.errors import ClewError
from clew.hooks.scripts import project_dir, with_users_scripts
from clew.loop.models.connections import Connections
from clew.loop.models.costs import CostTracker
from clew.providers.connect import describe
from clew.providers.routes import is_local
from clew.system.environment import find_program
from clew.tools.mcp.servers import Servers
from clew.workspace.settings.hooks import Hook
from clew.workspace.workspace import Workspace

_PROGRAMS = {
    "bash": "the Bash tool cannot run",
    "git": "the ledger cannot show what commands changed",
    "rg": "Grep falls back on git grep, which is slower",
}


class Finding(Struct, frozen=True):
    verdict: Literal["ok", "note", "fault"]
    subject: str
    detail: str


async def check_up(options: Options) -> AsyncIterator[Finding]:
    for name, otherwise in _PROGRAMS.items():
        path = find_program(name, options.env)
        missing = Finding("fault" if name == "bash" else "note", name, f"not on PATH, so {otherwise}")
        yield Finding("ok", name, path) if path else missing
    try:
        workspace = Workspace(options.cwd, options.env, options.flags)
        found = survey(options, workspace)
    except ClewError as error:
        yield Finding("fault", "settings", str(error))
        return
    sources = ", ".join(file.source for file in workspace.scopes.files)
    yield Finding("ok", "settings", sources or "none, so the defaults apply")
    yield _data_folder(workspace.clew_home)
    yield await _model(options, workspace)
    fits = not any(warning.startswith("Context limit") for warning in found.warnings)
    start = f"{found.total:,} tokens at the start, in a window of {found.window:,} ({found.window_source})"
    yield Finding("ok" if fits else "fault", "context", start)
    for finding in (*_hooks(workspace), *await _servers(workspace)):
        yield finding
    for warning in found.warnings:
        yield Finding("note", "project", warning)


def _data_folder(home: Path) -> Finding:
    nearest = next(folder for folder in (home, *home.parents) if os.path.lexists(folder))
    if nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK):
        return Finding("ok", "data folder", str(home))
    return Finding("fault", "data folder", f"{nearest} cannot be written to. Fix that, or set CLEW_HOME.")


async def _model(options: Options, workspace: Workspace) -> Finding:
    choice = model_choice(options, workspace)
    model = describe(choice, workspace.env, workspace.clew_home)
    if is_local(model.name):
        return Finding("ok", "model", f"{model.name}, which was not loaded")
    connections = Connections(workspace, Masker({}), lambda _: None, CostTracker())
    try:
        await connections.to(choice)
    except ClewError as error:
        return Finding("fault", "model", str(error))
    finally:
        await connections.close()
    return Finding("ok", "model", f"{model.name} has a key or an endpoint. No request was sent")


def _hooks(workspace: Workspace) -> Iterator[Finding]:
    hooks = workspace.scopes.hooks()
    broken = [(hook, script) for hook in hooks if (script := _unrunnable(hook, workspace))]
    for hook, script in broken:
        yield Finding("fault", "hooks", f"{hook.source}: {hook.event} runs {script}, which is not executable")
    if hooks and not broken:
        yield Finding("ok", "hooks", f"{len(hooks)} configured. None was run")


def _unrunnable(hook: Hook, workspace: Workspace) -> str | None:
    """Only a script given by its path: a bare word may be the shell's own."""
    hook = with_users_scripts(hook, workspace, workspace.cwd)
    try:
        first = shlex.split(hook.command)[:1] if hook.args is None else [hook.command]
    except ValueError:
        return None
    variables = {**workspace.env, "CLAUDE_PROJECT_DIR": project_dir(hook, workspace), **hook.variables}
    script = Template("".join(first)).safe_substitute(variables)
    is_path = "/" in script and not set(script) & set("$~=(`")
    return script if is_path and not os.access(workspace.cwd / script, os.X_OK) else None


async def _servers(workspace: Workspace) -> list[Finding]:
    servers = Servers(
        workspace.scopes.servers(), workspace, window=0, hides=lambda _: False, report=lambda _: None
    )
    try:
        await asyncio.gather(*(link.restart() for link in servers.offered))
        return [
            Finding("fault", link.title, link.complaint)
            if link.is_down
            else Finding("ok", link.title, link.status)
            for link in servers.links
        ]
    finally:
        await servers.close()
