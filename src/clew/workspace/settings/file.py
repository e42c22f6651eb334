"""One settings file, checked. A file that cannot be understood is an error, as it may hold deny rules."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from clew.errors import ClewError
from clew.store.home import StoreError, make_private
from clew.system.atomic import write_atomically
from clew.workspace.findings import printable_line
from clew.workspace.flags import split_rules
from clew.workspace.places import Places, typed_path

T = TypeVar("T")

Scope = Literal["managed", "user", "local", "project"]
InstructionFiles = Literal["claude-md-or-agents-md", "claude-md-and-agents-md", "claude-md", "managed-only"]
SkillOverride = Literal["on", "name-only", "user-invocable-only", "off"]
Duration = Annotated[float, Meta(gt=0, le=2**53)]  # JSON can spell infinity, which timers refuse

_LISTS = ("claudeMdExcludes", "disabledMcpjsonServers", "enabledMcpjsonServers")
# How people misspell or misplace the keys that forbid things.
_MISPLACED_GUARD = (
    r"\s*((permissions\.)?\s*(den+y(list)?|denied|ask|disallow(ed)?_?(tools)?|block(ed)?)"
    r"|permiss?ions?|hooks?|pretooluse)\s*"
)


class SettingsError(ClewError):
    def __init__(self, source: object, problem: str) -> None:
        super().__init__(printable_line(f"{source}: {problem}"))


class _Keys(Struct, frozen=True, rename="camel"):
    """The fields of a subclass are the keys that Clew supports. None means that a key is not set."""


class Permissions(_Keys, frozen=True):
    allow: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    default_mode: str | None = None
    additional_directories: tuple[str, ...] = ()
    disable_bypass_permissions_mode: Literal["disable"] | None = None


class Sandbox(_Keys, frozen=True):
    enabled: bool | None = None


class WorktreeSettings(_Keys, frozen=True):
    base_ref: Literal["fresh", "head"] | None = None


class ModelSettings(_Keys, frozen=True):
    auto_compact_window: int | float | str | None = None


class StatusLineSettings(_Keys, frozen=True):
    type: Literal["command"] = "command"
    command: str = ""
    padding: Annotated[int, Meta(ge=0, le=1000)] = 0
    refresh_interval: Annotated[float, Meta(ge=0, le=2**53)] = 0
    """In seconds. At 0, it runs only when something happens."""


class _AgentsMdOptions(_Keys, frozen=True):
    instruction_files: InstructionFiles | None = None


class _AgentsMd(_Keys, frozen=True):
    options: _AgentsMdOptions = _AgentsMdOptions()


class PluginConfigs(_Keys, frozen=True):
    current: _AgentsMd = field(default=_AgentsMd(), name="cc-plugin-agents-md@builtin")
    older: _AgentsMd = field(default=_AgentsMd(), name="agents-md@builtin")

    @property
    def instruction_files(self) -> InstructionFiles | None:
        return self.current.options.instruction_files or self.older.options.instruction_files


class ServerPattern(_Keys, frozen=True):
    server_name: str | None = None
    server_command: tuple[str, ...] | None = None
    server_url: str | None = None
    """`*` matches anything."""


class Values(_Keys, frozen=True):
    permissions: Permissions = Permissions()
    sandbox: Sandbox = Sandbox()
    env: dict[str, Any] = field(default_factory=dict)
    """All strings, once parsed."""
    model: str | None = None
    fallback_model: str | tuple[str, ...] | None = None
    effort_level: str | None = None
    agent: str | None = None
    prompt_cache_ttl: Literal["5m", "1h"] | None = None
    subagent_prompt_cache_ttl: Literal["5m", "1h"] | None = None
    auto_compact_enabled: bool | None = None
    auto_compact_window: int | float | str | None = None
    idle_compaction: bool | None = None
    model_settings: dict[str, ModelSettings] = field(default_factory=dict)
    claude_md: str | None = None
    claude_md_excludes: tuple[str, ...] = ()
    plugin_configs: PluginConfigs = PluginConfigs()
    skill_listing_budget_fraction: Annotated[float, Meta(ge=0, le=1)] | None = None
    skill_overrides: dict[str, SkillOverride] = field(default_factory=dict)
    disable_skill_shell_execution: bool | None = None
    auto_memory_enabled: bool | None = None
    auto_memory_directory: str | None = None
    plans_directory: str | None = None
    worktree: WorktreeSettings = WorktreeSettings()
    preferred_notif_channel: str | None = None
    status_line: StatusLineSettings | None = None
    api_key_helper: str | None = None
    hooks: Any = None
    """Checked one by one, as are servers, so that one mistake does not lose the rest."""
    disable_all_hooks: bool | None = None
    allow_managed_hooks_only: bool | None = None
    allow_managed_permission_rules_only: bool | None = None
    mcp_servers: dict[str, Any] = field(default_factory=dict)
    lsp_servers: dict[str, Any] = field(default_factory=dict)
    mcp_server_overrides: dict[str, Literal["on", "off"]] = field(default_factory=dict)
    disabled_mcpjson_servers: tuple[str, ...] = ()
    allowed_mcp_servers: tuple[ServerPattern, ...] | None = None
    denied_mcp_servers: tuple[ServerPattern, ...] = ()
    enabled_mcpjson_servers: tuple[str, ...] = ()
    """Like the next, it adds nothing to trust, which approves all of a repository's servers."""
    enable_all_project_mcp_servers: bool | None = None
    enabled_plugins: dict[str, bool | list[str]] = field(default_factory=dict)
    """A list holds constraints on the version, which are the installer's business."""


class SettingsFile(Struct, frozen=True):
    source: str
    """Its path, or the flag that gave it."""
    scope: Scope
    """`--settings` and Clew's own files count as the user's."""
    anchor: Path
    """What a leading `/` stands for in its rules."""
    written: dict[str, Any]
    values: Values
    from_flag: bool = False
    start: Path | None = None
    """Where relative paths start in its rules, if not in the start directory."""

    @property
    def in_repository(self) -> bool:
        return self.scope in ("local", "project")

    @property
    def unsupported(self) -> list[str]:
        return [key for key in unknown_keys(self.written, self.values) if key != "$schema"]


def read_json(path: Path) -> dict[str, Any]:
    """A missing file holds nothing."""
    try:
        if path.is_file():
            return parse_json(path.read_bytes(), path)
    except OSError as error:
        raise SettingsError(path, f"cannot be read ({error.strerror}). Fix its permissions.") from None
    if os.path.lexists(path):
        raise SettingsError(path, "is a broken link, or not a file. Mend it or remove it.")
    if os.path.lexists(path.parent) and not os.access(path.parent, os.F_OK):
        raise SettingsError(path.parent, "is a broken link. Mend it or remove it.")
    return {}


def read_flag(flag: str, text: str, places: Places) -> tuple[str, dict[str, Any]]:
    """The source and the contents, for a flag that takes a file or a JSON object."""
    if text.lstrip().startswith("{"):
        return flag, parse_json(text, flag)
    path = typed_path(text, places.cwd, places.user_home)
    if not os.path.lexists(path):
        raise SettingsError(flag, f"there is no file {path}. Give a file, or a JSON object.")
    return str(path), read_json(path)


def parse_json(text: str | bytes, source: object) -> dict[str, Any]:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for key, value in pairs:
            if isinstance(merged.get(key), dict | list):
                raise SettingsError(source, f'"{key}" is given twice, which would lose the first. Join them.')
            merged[key] = value
        return merged

    try:
        written = json.loads(text, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            return {}
        where = f"line {error.lineno}, column {error.colno}"
        fix = "Correct it: JSON allows no comments or trailing commas."
        raise SettingsError(source, f"invalid JSON at {where} ({error.msg}). {fix}") from None
    except RecursionError:
        raise SettingsError(source, "is nested too deeply. Correct it.") from None
    except UnicodeDecodeError:
        raise SettingsError(source, "is not UTF-8. Save it as UTF-8.") from None
    if not isinstance(written, dict):
        raise SettingsError(source, "must hold one JSON object. Put its keys between { and }.")
    return written


def check(written: dict[str, Any], source: object) -> Values:
    if not written:
        return Values()
    try:
        values = msgspec.convert(_with_lists(written, source), Values)
    except msgspec.ValidationError as error:
        raise SettingsError(source, f"{_problem(error)}. Correct or remove that key.") from None
    for key in unknown_keys(written, values):
        if re.fullmatch(_MISPLACED_GUARD, key.lower()) and value_at(written, key.split(".")):
            fix = 'Write "permissions": {"deny": […], "ask": […]}, or "hooks": {"PreToolUse": […]}.'
            raise SettingsError(source, f'"{key}" is no key, so what it forbids would be allowed. {fix}')
    env = {name: _variable(name, value, source) for name, value in values.env.items()}
    return msgspec.structs.replace(values, env=env)


def convert(written: object, kind: type[T]) -> T:
    """A number or a boolean may be in quotes. Raises ValueError."""
    try:
        return msgspec.convert(written, kind, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(_problem(error)) from None


def with_words(written: Mapping[str, Any], *lists: str) -> dict[str, Any]:
    """An entry in which a string may stand for one of these lists, and a number for a string in it.

    Raises ValueError.
    """
    keys = {key: value for key, value in written.items() if value is not None}
    for key in lists:
        if isinstance(words := keys.get(key), str):
            keys[key] = shlex.split(words)
        elif isinstance(words, list):
            keys[key] = [_unquoted(word) for word in words]
    for key in ("env", "headers"):
        if isinstance(keys.get(key), dict):
            keys[key] = {name: _unquoted(value) for name, value in keys[key].items()}
    return keys


@contextmanager
def editing(path: Path) -> Iterator[dict[str, Any]]:
    """One of Clew's own settings files, to change in place. What other sessions have saved is kept."""
    with saving(path):
        written = read_json(path)
        check(written, path)
        yield written
        write_atomically(path, f"{json.dumps(written, indent=2)}\n".encode(), mode=0o600)


@contextmanager
def saving(path: Path) -> Iterator[None]:
    """Holds the lock on a file in Clew's data folder."""
    from filelock import FileLock

    try:
        make_private(path.parent)
        with FileLock(path.with_suffix(".lock"), mode=0o600):
            yield
    except OSError as error:
        fix = "Make it writable, or set CLEW_HOME to another folder."
        raise StoreError(f"Cannot save to {path.parent}: {error.strerror}. {fix}") from None


def _with_lists(written: dict[str, Any], source: object) -> dict[str, Any]:
    """Where a list is usual, a string stands for a list of one, or of the rules in it."""
    keys = {
        key: [value] if key in _LISTS and isinstance(value, str) else value for key, value in written.items()
    }
    if isinstance(permissions := keys.get("permissions"), dict):
        keys["permissions"] = permissions = dict(permissions)
        for key, value in permissions.items():
            if key in ("allow", "ask", "deny") and isinstance(value, str):
                permissions[key] = list(split_rules([value], source))
            elif key == "additionalDirectories" and isinstance(value, str):
                permissions[key] = [value]
    return keys


def _problem(error: msgspec.ValidationError) -> str:
    return str(error).replace("`$.", "`")


def _unquoted(value: object) -> object:
    """1 and true, as the strings that they were meant to be."""
    return json.dumps(value) if isinstance(value, int | float) else value


def _variable(name: str, value: object, source: object) -> str:
    text = _unquoted(value)
    if not isinstance(text, str) or not name or "=" in name or "\0" in name + text:
        raise SettingsError(source, f'`env.{name.partition("=")[0]}` is no variable. Write "NAME": "value".')
    return text


def value_at(written: object, keys: Sequence[str]) -> Any:
    for key in keys:
        written = written.get(key) if isinstance(written, dict) else None
    return written


def with_value(written: Mapping[str, Any], keys: Sequence[str], value: object) -> dict[str, Any]:
    """A copy. None removes the key, and with it any object that this leaves empty."""
    if keys[1:]:
        value = with_value(written.get(keys[0]) or {}, keys[1:], value) or None
    return {key: each for key, each in {**written, keys[0]: value}.items() if each is not None}


def unknown_keys(written: object, parsed: object, prefix: str = "") -> Iterator[str]:
    if isinstance(parsed, Struct):
        parsed = dict(zip(parsed.__struct_encode_fields__, msgspec.structs.astuple(parsed), strict=True))
    if isinstance(parsed, dict) and isinstance(written, dict):
        for key, value in written.items():
            if key in parsed:
                yield from unknown_keys(value, parsed[key], f"{prefix}{key}.")
            else:
                yield prefix + key
