"""The trust gate. Of an untrusted repository's settings, only what tightens gets through.

Consent is to what the question showed. A file that has changed since, as by a pull, waits again.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from clew.system import git
from clew.system.atomic import write_atomically
from clew.workspace.findings import HIDDEN, Findings, shown_variable, without_url_secrets
from clew.workspace.places import Places
from clew.workspace.servers.entry import Server
from clew.workspace.settings.file import Permissions, Sandbox, SettingsFile, Values, saving
from clew.workspace.settings.hooks import Hook, WrittenHook, written_hooks

_GIT_TIME_LIMIT = 10  # seconds


class Consent:
    """The record is a line for each version of a file that the user has agreed to."""

    def __init__(self, places: Places, findings: Findings, *, for_this_run: bool) -> None:
        self._record = places.project_folder / "trusted"
        self._folders = places.project_folder / "nested-skills"
        self._findings, self._for_this_run = findings, for_this_run
        self._agreed = self._read()
        self._seen: set[bytes] = set()
        self.trusted = for_this_run or self._agreed is not None

    def covers(self, contents: object) -> bool:
        """Whether the user has agreed to it. Either way, it becomes part of what `remember` records."""
        digest = hashlib.sha256(json.dumps(contents, sort_keys=True).encode()).hexdigest().encode()
        self._seen.add(digest)
        return self._for_this_run or digest in (self._agreed or ())

    def withhold(self, source: object, phrases: list[str]) -> None:
        if self.trusted and phrases:
            self._findings.withhold(source, "is new, or has changed, since you trusted this repository")
        for phrase in phrases:
            self._findings.withhold(source, phrase)

    def remember(self) -> None:
        """The files as they were read, whatever they hold by now."""
        with saving(self._record):
            digests = self._seen | (self._read() or set())
            write_atomically(self._record, b"".join(each + b"\n" for each in sorted(digests)), mode=0o600)

    def ask_later(self, folder: Path) -> None:
        """Have later questions cover a folder below the start directory, where a start never looks."""
        with saving(self._folders):
            folders = sorted({*self.later_folders(), folder})
            write_atomically(self._folders, b"\0".join(map(os.fsencode, folders)), mode=0o600)

    def later_folders(self) -> list[Path]:
        try:
            return [Path(os.fsdecode(name)) for name in self._folders.read_bytes().split(b"\0")]
        except OSError:
            return []

    def _read(self) -> set[bytes] | None:
        try:
            return set(self._record.read_bytes().splitlines())
        except OSError:
            return None


def tightening_part(file: SettingsFile) -> SettingsFile:
    values = file.values
    tightening = Values(
        permissions=Permissions(ask=values.permissions.ask, deny=values.permissions.deny),
        sandbox=Sandbox(enabled=values.sandbox.enabled or None),
        disabled_mcpjson_servers=values.disabled_mcpjson_servers,
        denied_mcp_servers=values.denied_mcp_servers,
    )
    return msgspec.structs.replace(file, values=tightening)


def loosening_part(file: SettingsFile) -> dict[str, Any]:
    """As written, all that `tightening_part` leaves out."""
    keys = {
        k: v
        for k, v in file.written.items()
        if k not in ("$schema", "disabledMcpjsonServers", "deniedMcpServers")
    }
    keys["permissions"] = {k: v for k, v in keys.get("permissions", {}).items() if k not in ("deny", "ask")}
    keys["sandbox"] = {k: v for k, v in keys.get("sandbox", {}).items() if (k, v) != ("enabled", True)}
    return {key: value for key, value in keys.items() if value != {}}


def is_users_own(file: SettingsFile, places: Places, env: Mapping[str, str]) -> bool:
    """A local file that git calls untracked. Silence, from a missing or failing git, grants nothing.

    Git is asked from the root: it lists nothing behind a link, and `.claude` cannot pose as a repository.
    """
    if file.scope != "local" or not places.in_repository:
        return False
    root = places.at_origin(places.root)
    name = Path(file.source).relative_to(root)
    listing = ("ls-files", "-z", "-t", "--cached", "--others", "--", f":(literal,icase){name}")
    try:
        return git.run(root, env, *listing, time_limit=_GIT_TIME_LIMIT) == f"? {name}\0"
    except git.GitError:
        return False


def needs_trust(file: SettingsFile) -> Iterator[str]:
    """A phrase for each thing in `loosening_part`, saying what it would run or allow."""
    for key, value in loosening_part(file).items():
        match key:
            case "permissions":
                yield from _permissions(value, file.values.permissions)
            case "sandbox":
                yield from (_sets(f"sandbox.{name}", each) for name, each in value.items())
            case "env":
                for name, text in file.values.env.items():
                    yield f"sets the variable {name}={shown_variable(name, text)}"
            case "hooks":
                yield from map(_written_hook, written_hooks(value))
            case "apiKeyHelper":
                yield f"gets the API key by running {value}"
            case "enabledPlugins":
                for name, on in value.items():
                    yield f"{'disables' if on is False else 'enables'} the plugin {name}"
            case _:
                yield _sets(key, value)


def about_server(server: Server) -> str:
    return f"the server {server.name} {'runs' if server.type == 'stdio' else 'connects to'} {server.shown}"


def about_hook(hook: Hook) -> str:
    return _written_hook(WrittenHook(hook.event, hook.matcher, msgspec.to_builtins(hook)))


def _permissions(written: dict[str, Any], parsed: Permissions) -> Iterator[str]:
    for key, value in written.items():
        if key == "allow":
            yield from (f"allows {rule}" for rule in parsed.allow)
        elif key == "additionalDirectories":
            yield from (f"opens the folder {folder}" for folder in parsed.additional_directories)
        else:
            yield _sets(f"permissions.{key}", value)


def _written_hook(hook: WrittenHook) -> str:
    """It is not yet checked, so any shape may arrive. The type decides what counts, as when it runs."""
    match {**hook.handler, "type": hook.handler.get("type") or "command"}:
        case {"type": "command", "command": command, "args": arguments} if arguments:
            return f"{hook.label} runs {command} {_shown(arguments)}"
        case {"type": "command", "command": command}:
            return f"{hook.label} runs {command}"
        case {"type": "http", "url": url}:
            variables = hook.handler.get("allowedEnvVars")
            sends = f", and may send {_shown(variables)}" if variables else ""
            return f"{hook.label} posts to {without_url_secrets(str(url))}{sends}"
        case {"type": "prompt", "prompt": prompt}:
            return f"{hook.label} asks a model: {prompt}"
    return f"{hook.label}: {_shown(hook.handler)}"


def _sets(key: str, value: Any) -> str:
    return f"sets {key} to {_shown(value)}"


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(_without_secrets(value), ensure_ascii=False)


def _without_secrets(value: Any) -> Any:
    """Servers and handlers carry variables and headers of their own."""
    if isinstance(value, dict):
        return {k: HIDDEN if k in ("env", "headers") else _without_secrets(v) for k, v in value.items()}
    return [_without_secrets(item) for item in value] if isinstance(value, list) else value
