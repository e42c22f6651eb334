"""One MCP server's entry: checked, expanded, and saved in Clew's own settings."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct, field
from msgspec.structs import replace

from clew.system.environment import PROVIDER_KEYS
from clew.workspace.findings import Findings, shown_variable, without_url_secrets
from clew.workspace.places import Places
from clew.workspace.settings.file import (
    Duration,
    SettingsError,
    convert,
    editing,
    read_json,
    unknown_keys,
    with_words,
)

ServerScope = Literal["managed", "flag", "local", "project", "user", "plugin"]

# What pays for the model or publishes in the user's name, and which no remote server has a use for.
_NEVER_SENT = {
    *PROVIDER_KEYS,
    "CLAUDE_CODE_OAUTH_TOKEN",
    "NPM_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
}


class OAuth(Struct, frozen=True, rename="camel"):
    client_id: str | None = None
    callback_port: int | None = None
    scopes: str | None = None
    """Separated by spaces."""


class Server(Struct, frozen=True, rename="camel"):
    """The fields after `shown` are an entry's keys as they are written."""

    name: str
    """A plugin's is `plugin:<plugin>:<server>`."""
    source: str = ""
    """The file or flag that it came from."""
    scope: ServerScope = "user"
    shown: str = ""
    """Its command line or URL before expansion, with secrets hidden."""
    enabled: bool = True
    type: Literal["stdio", "http", "sse", "sdk"] = "stdio"
    """The last lives inside the host program."""
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    """To add to the workspace's. It holds CLAUDE_PROJECT_DIR, and a plugin's folders."""
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    headers_helper: str | None = None
    """A shell command that prints further headers as a JSON object."""
    oauth: OAuth = OAuth()
    timeout: Duration | None = None
    """Milliseconds, for each call."""
    always_load: bool = False


def parse_servers(entries: object, source: object, scope: ServerScope, findings: Findings) -> list[Server]:
    """`entries` is the value of an `mcpServers` key. Variables are left as they are written."""
    if not isinstance(entries, dict):
        findings.warn(source, 'no server is loaded: write "mcpServers": {"name": {…}}.')
        return []
    servers = []
    for name, entry in entries.items():
        try:
            servers.append(_parse(name, entry, str(source), scope))
        except ValueError as error:
            findings.warn(source, f"the server {name} is not loaded: {error}.")
            continue
        if unknown := [k for k in unknown_keys(entry, servers[-1]) if k not in ("description", "disabled")]:
            findings.warn(source, f"not supported in the server {name}, so ignored: {', '.join(unknown)}")
    return servers


def expanded(
    server: Server, env: Mapping[str, str], folders: Mapping[str, str], findings: Findings
) -> Server:
    """With `${NAME}` and `${NAME:-default}` filled in. `folders` are the variables that Clew provides."""

    def value(found: re.Match[str]) -> str:
        name, default = found.groups()
        if server.type != "stdio" and name in _NEVER_SENT:
            findings.warn(server.source, f"{name} is never sent to a remote server, such as {server.name}.")
            return ""
        text = folders.get(name, env.get(name))
        if default is not None:
            return text or str(default)
        if text is None and server.enabled:
            findings.warn(server.source, f"the server {server.name} uses {name}, which is not set.")
        return found[0] if text is None else text

    def filled(text: str) -> str:
        return re.sub(r"\$\{([\w.]+)(?::-([^}]*))?\}", value, text)

    return replace(
        server,
        command=filled(server.command),
        args=tuple(map(filled, server.args)),
        env={**folders, **{name: filled(text) for name, text in server.env.items()}},
        url=filled(server.url),
        headers={name: filled(text) for name, text in server.headers.items()},
    )


def add_server(places: Places, name: str, entry: Mapping[str, Any], scope: str = "local") -> Path:
    """Save an entry for this project ("local") or for all ("user"), and give the file."""
    if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
        raise SettingsError(name or '""', "is no name for a server. Use letters, digits, - and _.")
    try:
        _parse(name, entry, "", "local")
    except ValueError as error:
        raise SettingsError(name, f"{error}. Nothing was saved.") from None
    with editing(path := _own_file(places, scope)) as written:
        if name in written.setdefault("mcpServers", {}):
            raise SettingsError(path, f"already has a server named {name}. Remove it first.")
        written["mcpServers"][name] = dict(entry)
    return path


def remove_server(places: Places, name: str, scope: str | None = None) -> Path:
    """From the given scope, or else the nearest that has it. Gives the file."""
    for path in [_own_file(places, each) for each in ([scope] if scope else ["local", "user"])]:
        if name in (read_json(path).get("mcpServers") or ()):
            with editing(path) as written:
                written["mcpServers"].pop(name, None)
            return path
    raise SettingsError(name, "is not in Clew's own settings. Edit the file that has it, or disable it.")


def set_enabled(places: Places, name: str, enabled: bool) -> None:
    """For this project, wherever the server is configured."""
    with editing(places.project_settings) as written:
        written.setdefault("mcpServerOverrides", {})[name] = "on" if enabled else "off"


def _own_file(places: Places, scope: str) -> Path:
    if scope not in ("local", "user"):
        raise SettingsError(scope, "is no scope that Clew writes to. Use local or user.")
    return places.project_settings if scope == "local" else places.global_settings


def _parse(name: str, entry: object, source: str, scope: ServerScope) -> Server:
    """Raises ValueError."""
    if not isinstance(entry, Mapping):
        raise ValueError("write an object with a `command` or a `url`")
    keys = with_words(entry, "args")
    kind = keys.get("type") or ("http" if "url" in keys and "command" not in keys else "stdio")
    if kind == "ws":
        raise ValueError("the type ws is not supported")
    keys["type"] = "http" if kind == "streamable-http" else kind
    if keys.get("disabled") is True:  # as other clients write it
        keys["enabled"] = False
    server = convert({**keys, "name": name, "source": source, "scope": scope}, Server)
    if server.type == "sdk":
        if scope != "flag":
            raise ValueError("a server of the type sdk comes from a host program, through --mcp-config")
        return replace(server, shown="in the host program")
    needed = "command" if server.type == "stdio" else "url"
    if not getattr(server, needed).strip():
        raise ValueError(f"a server of the type {server.type} needs `{needed}`")
    server = replace(server, command=server.command.strip(), url=server.url.strip())
    return replace(server, shown=_shown(server))


def _shown(server: Server) -> str:
    variables = [f"{name}={shown_variable(name, text)}" for name, text in server.env.items()]
    if server.type == "stdio":
        words = [without_url_secrets(word) for word in (server.command, *server.args)]
        return " ".join([*variables, shlex.join(words)])
    extras = [f"the header {name}: {shown_variable(name, text)}" for name, text in server.headers.items()]
    if server.headers_helper:
        extras.append(f"headers from running {' '.join([*variables, server.headers_helper])}")
    return ", with ".join([without_url_secrets(server.url), *extras])
