"""The files that configure MCP servers and are not settings."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from clew.workspace.findings import Findings
from clew.workspace.places import Places
from clew.workspace.settings.file import SettingsError, convert, read_json


class ProjectState(Struct, frozen=True, rename="camel"):
    mcp_servers: Any = field(default_factory=dict)
    disabled_mcp_servers: tuple[str, ...] = ()
    disabled_mcpjson_servers: tuple[str, ...] = ()


class _Outline(Struct, frozen=True, rename="camel"):
    mcp_servers: Any = field(default_factory=dict)
    projects: dict[str, Raw] = field(default_factory=dict)


class ClaudeState(Struct, frozen=True):
    """What `~/.claude.json` says of servers, for the user and for this project."""

    mcp_servers: Any = field(default_factory=dict)
    project: ProjectState = field(default_factory=ProjectState)


def read_state(places: Places, findings: Findings) -> ClaudeState:
    path = places.claude_state
    try:
        servers, projects = _servers_and_projects(path, list(map(str, places.project_names)))
        return ClaudeState(servers or {}, convert(projects[0] if projects else {}, ProjectState))
    except SettingsError as error:
        findings.report(f"{error} Its servers are not loaded.")
    except ValueError as error:
        findings.warn(path, f"its servers are not loaded: {error}.")
    return ClaudeState()


def repository_files(places: Places) -> Iterator[Path]:
    """Each `.mcp.json` from the start directory up to the repository's root."""
    for folder in [places.cwd, *places.cwd.parents]:
        if os.path.lexists(path := folder / ".mcp.json"):
            yield path
        if folder == places.root:
            return


def entries_in(written: dict[str, Any]) -> object:
    """Plugins often leave out the `mcpServers` around their entries."""
    return written.get("mcpServers", {name: entry for name, entry in written.items() if name != "$schema"})


def _servers_and_projects(path: Path, names: list[str]) -> tuple[object, list[object]]:
    """The file grows to megabytes of history, which is passed over without being decoded."""
    try:
        outline = msgspec.json.decode(path.read_bytes(), type=_Outline)
        found = [msgspec.json.decode(outline.projects[name]) for name in names if name in outline.projects]
        return outline.mcp_servers, found
    except (OSError, ValueError, msgspec.DecodeError):
        # The slower reader names the fault, and accepts a lone surrogate, which a cut prompt can leave.
        written = read_json(path)
        projects = convert(written.get("projects", {}), dict[str, Any])
        return written.get("mcpServers"), [projects[name] for name in names if name in projects]
