"""Which MCP servers are in force. Of those that share a name, the highest scope's entry wins whole."""

import os
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from clew.workspace.findings import Findings
from clew.workspace.flags import Flags
from clew.workspace.places import Places
from clew.workspace.plugins import Plugin
from clew.workspace.servers.entry import Server, ServerScope, expanded, parse_servers
from clew.workspace.servers.files import ClaudeState, entries_in, read_state, repository_files
from clew.workspace.settings.file import ServerPattern, SettingsError, SettingsFile, read_flag, read_json
from clew.workspace.settings.trust import Consent, about_server


class ServerScopes:
    def __init__(
        self,
        places: Places,
        flags: Flags,
        files: Sequence[SettingsFile],
        consent: Consent,
        findings: Findings,
    ) -> None:
        """Reads what could stop the start, or belongs in the trust question."""
        self._places, self._flags, self._files, self._findings = places, flags, files, findings
        managed = places.managed / "managed-mcp.json"
        self._given: list[Server] = []
        self._only_given = flags.strict_mcp_config
        if os.path.lexists(managed):
            self._only_given = True
            self._given = parse_servers(entries_in(read_json(managed)), managed, "managed", findings)
            if flags.mcp_configs:
                raise SettingsError(
                    "--mcp-config", f"{managed} decides the servers here. Leave the flag out."
                )
        for typed in reversed(flags.mcp_configs):
            source, written = read_flag("--mcp-config", typed, places)
            self._given += parse_servers(entries_in(written), source, "flag", findings)
        paths = repository_files(places) if flags.discovers("project") and not self._only_given else []
        self._from_repository = [server for path in paths for server in self._gated(path, consent)]

    def in_force(self, plugins: Sequence[Plugin], env: Mapping[str, str]) -> list[Server]:
        project = {"CLAUDE_PROJECT_DIR": str(self._places.root)}
        found = [(server, project) for server in self._given]
        if not self._only_given:
            found += [(server, project) for server in self._configured()]
            found += [(server, project | plugin.variables) for plugin in plugins for server in plugin.servers]
        servers: dict[str, Server] = {}
        for server, folders in found:
            if server.name not in servers:
                switched = replace(server, enabled=self._is_enabled(server))
                servers[server.name] = expanded(switched, env, folders, self._findings)
        return [server for server in servers.values() if self._is_permitted(server)]

    def of_agent(self, entries: Mapping[str, object], source: object, env: Mapping[str, str]) -> list[Server]:
        if entries and self._only_given:
            problem = "its servers are not started, as managed-mcp.json or --strict-mcp-config decides them."
            self._findings.warn(source, problem)
            return []
        project = {"CLAUDE_PROJECT_DIR": str(self._places.root)}
        written = parse_servers(entries, source, "project", self._findings)
        servers = (expanded(server, env, project, self._findings) for server in written)
        return [server for server in servers if self._is_permitted(server)]

    def _is_permitted(self, server: Server) -> bool:
        """A deny list wins. A server must be on every allow list, so that no scope widens another's."""
        for file in self._files:
            allowed, denied = file.values.allowed_mcp_servers, file.values.denied_mcp_servers
            if any(_matches(pattern, server) for pattern in denied) or not _is_on(allowed, server):
                self._findings.warn(server.source, f"the server {server.name} is ruled out by {file.source}.")
                return False
        return True

    @cached_property
    def _state(self) -> ClaudeState:
        return read_state(self._places, self._findings)

    def _configured(self) -> Iterator[Server]:
        places, findings = self._places, self._findings
        if self._flags.discovers("local"):
            yield from self._clews_own(places.project_settings, "local")
            yield from parse_servers(self._state.project.mcp_servers, places.claude_state, "local", findings)
        yield from self._from_repository
        if self._flags.discovers("user"):
            yield from self._clews_own(places.global_settings, "user")
            yield from parse_servers(self._state.mcp_servers, places.claude_state, "user", findings)

    def _clews_own(self, path: Path, scope: ServerScope) -> list[Server]:
        entries = next((file.values.mcp_servers for file in self._files if file.source == str(path)), {})
        return parse_servers(entries, path, scope, self._findings)

    def _is_enabled(self, server: Server) -> bool:
        if server.scope == "flag":  # it was asked for on this very run
            return server.enabled
        for file in self._files:
            if override := file.values.mcp_server_overrides.get(server.name):
                return override == "on"
        return server.enabled and server.name not in self._state.project.disabled_mcp_servers

    def _gated(self, path: Path, consent: Consent) -> list[Server]:
        try:
            entries = entries_in(read_json(path))
        except SettingsError as error:
            self._findings.report(f"{error} Its servers are not loaded.")
            return []
        refused = [name for file in self._files for name in file.values.disabled_mcpjson_servers]
        refused += self._state.project.disabled_mcpjson_servers
        if isinstance(entries, dict):
            entries = {name: entry for name, entry in entries.items() if name not in refused}
        servers = parse_servers(entries, path, "project", self._findings)
        if servers and not consent.covers({path.name: entries}):
            consent.withhold(path, list(map(about_server, servers)))
            return []
        return servers


def _is_on(allowed: Sequence[ServerPattern] | None, server: Server) -> bool:
    """Anyone can choose a name, so names count only where the list has no commands, or no URLs, to go by."""
    if allowed is None:
        return True
    exact = [each for each in allowed if (each.server_url if server.url else each.server_command)]
    return any(_matches(pattern, server) for pattern in exact or allowed)


def _matches(pattern: ServerPattern, server: Server) -> bool:
    if pattern.server_url:
        return fnmatchcase(server.url, pattern.server_url.replace("[", "[[]").replace("?", "[?]"))
    if pattern.server_command:
        return pattern.server_command == (server.command, *server.args)
    return pattern.server_name == server.name
