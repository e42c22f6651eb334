"""Plugins that are already on the disk. Nothing is ever downloaded."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from clew.workspace.findings import Findings
from clew.workspace.places import Places, real, typed_path
from clew.workspace.servers.entry import Server, parse_servers
from clew.workspace.servers.files import entries_in
from clew.workspace.servers.language import LanguageServer, parse_language_servers
from clew.workspace.settings.file import SettingsError, convert, read_json
from clew.workspace.settings.hooks import GuardError, Hook, parse_hooks

_MANIFEST = ".claude-plugin/plugin.json"
_KNOWN_KEYS = (
    "name skills commands agents hooks mcpServers lspServers "
    "$schema displayName version description author homepage repository license keywords category tags"
)
_UNSUPPORTED_FILES = ("bin", "monitors", "output-styles", "settings.json", "themes", "workflows")


class Plugin(Struct, frozen=True):
    name: str
    root: Path
    data: Path
    """Where it may keep files across its updates."""
    skills: tuple[Path, ...] = ()
    """Folders. Each holds skill folders, or a SKILL.md of its own."""
    commands: tuple[Path, ...] = ()
    """Folders, or single Markdown files."""
    agents: tuple[Path, ...] = ()
    """Folders, or single Markdown files."""
    hooks: tuple[Hook, ...] = ()
    servers: tuple[Server, ...] = ()
    """Not yet expanded, like the next."""
    language_servers: tuple[LanguageServer, ...] = ()

    @property
    def variables(self) -> dict[str, str]:
        return {"CLAUDE_PLUGIN_ROOT": str(self.root), "CLAUDE_PLUGIN_DATA": str(self.data)}


class _Installation(Struct, frozen=True, rename="camel"):
    install_path: str
    project_path: str | None = None


class _Installations(Struct, frozen=True):
    plugins: dict[str, list[_Installation] | _Installation] = {}
    """The first version of the file has no lists."""


def from_folder(typed: str, places: Places, findings: Findings) -> Plugin:
    """One that `--plugin-dir` names. Raises SettingsError."""
    root = real(typed_path(typed, places.cwd, places.user_home))
    if not root.is_dir():
        raise SettingsError("--plugin-dir", f"{typed} is not a folder. Give the one that holds the plugin.")
    return _load(root, root.name, "inline", places, findings)


def installed(identifiers: Iterable[str], places: Places, findings: Findings) -> Iterator[Plugin]:
    """Each identifier is `name@marketplace`. Any fault but a malformed guard is only a warning."""
    for identifier in identifiers:
        name, _, marketplace = identifier.partition("@")
        try:
            yield _load(_root_of(identifier, places), name, marketplace, places, findings)
        except GuardError:
            raise
        except SettingsError as error:
            findings.report(f"{error} The plugin {name} is not loaded.")


def _root_of(identifier: str, places: Places) -> Path:
    record = places.config / "plugins/installed_plugins.json"
    try:
        found = convert(read_json(record), _Installations).plugins.get(identifier, [])
    except ValueError as error:
        raise SettingsError(record, f"{error}.") from None
    ours = list(map(str, places.project_names))
    # This project's own version, then the user's, then another project's.
    ranked = sorted(
        found if isinstance(found, list) else [found],
        key=lambda each: (each.project_path not in ours, each.project_path is not None),
    )
    for each in ranked:
        if os.path.isdir(root := typed_path(each.install_path, record.parent, places.user_home)):  # noqa: PTH112
            return root
    raise SettingsError(identifier, "is not installed. Install it with Claude Code, or use --plugin-dir.")


def _load(root: Path, name: str, marketplace: str, places: Places, findings: Findings) -> Plugin:
    manifest = read_json(root / _MANIFEST)
    name = manifest.get("name") or name
    if not isinstance(name, str) or not re.fullmatch(r"[\w.-]+", name):
        raise SettingsError(root, f"{name} is no name for a plugin. Give one like my-tools in {_MANIFEST}.")
    unsupported = [key for key in manifest if key not in _KNOWN_KEYS.split()]
    unsupported += [each for each in _UNSUPPORTED_FILES if os.path.lexists(root / each)]
    if unsupported:
        findings.warn(root, f"not supported in the plugin {name}, so ignored: {', '.join(unsupported)}")

    parts = _Parts(root, manifest, findings)
    lone_skill = (root,) if os.path.lexists(root / "SKILL.md") else ()
    plugin = Plugin(
        name,
        root,
        places.clew_home / "plugins" / re.sub(r"[^\w-]", "-", f"{name}@{marketplace}"),
        skills=parts.paths("skills", "skills", replaces=False) or lone_skill,
        commands=parts.paths("commands", "commands", replaces=True),
        agents=parts.paths("agents", "agents", replaces=True),
    )
    hooks = [
        hook
        for source, written in parts.objects("hooks", "hooks/hooks.json")
        for hook in parse_hooks(written.get("hooks", written), source, findings, plugin.variables)
    ]
    servers = {
        server.name: replace(server, name=f"plugin:{name}:{server.name}")
        for source, written in parts.objects("mcpServers", ".mcp.json")
        for server in parse_servers(entries_in(written), source, "plugin", findings)
    }
    language_servers = tuple(
        server
        for source, written in parts.objects("lspServers", ".lsp.json")
        for server in parse_language_servers(written, source, findings)
    )
    if not (plugin.skills or plugin.commands or plugin.agents or hooks or servers or language_servers):
        findings.warn(root, f"the plugin {name} has no skills, commands, agents, hooks or servers.")
    return replace(
        plugin, hooks=tuple(hooks), servers=tuple(servers.values()), language_servers=language_servers
    )


class _Parts:
    """Where a plugin keeps each kind of thing: the usual place, and those that its manifest names."""

    def __init__(self, root: Path, manifest: dict[str, Any], findings: Findings) -> None:
        self._root, self._manifest, self._findings = root, manifest, findings

    def paths(self, key: str, usual: str, *, replaces: bool) -> tuple[Path, ...]:
        return self._existing(key, self._declared(key), None if replaces and key in self._manifest else usual)

    def objects(self, key: str, usual: str) -> Iterator[tuple[Path, dict[str, Any]]]:
        """From files, and from the manifest itself."""
        declared = self._declared(key)
        for path in self._existing(key, [each for each in declared if not isinstance(each, dict)], usual):
            try:
                yield path, read_json(path)
            except SettingsError as error:
                if key == "hooks" and path.is_file() and b"PreToolUse" in path.read_bytes():
                    raise GuardError(path, "may hold a guard, and is not valid JSON. Correct it.") from error
                self._findings.report(f"{error} Its {key} are not loaded.")
        yield from ((self._root / _MANIFEST, each) for each in declared if isinstance(each, dict))

    def _declared(self, key: str) -> list[object]:
        declared = self._manifest.get(key) or []
        return declared if isinstance(declared, list) else [declared]

    def _existing(self, key: str, declared: list[object], usual: str | None) -> tuple[Path, ...]:
        root = self._root
        paths = [root / usual] if usual and os.path.lexists(root / usual) else []
        for text in declared:
            path = Path(os.path.normpath(root / text)) if isinstance(text, str) else None
            if path and path.is_relative_to(root) and os.path.lexists(path):
                paths.append(path)
            else:
                self._findings.warn(root / _MANIFEST, f"{text} in `{key}` is no path inside the plugin.")
        return tuple(dict.fromkeys(paths))
