"""Every scope's settings, gated and merged: the highest scope decides a value, and lists add up."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from clew.providers.variables import ON
from clew.store.home import make_private
from clew.workspace.findings import Findings
from clew.workspace.flags import Flags, Source, split_rules
from clew.workspace.places import LOCATING_VARIABLES, Places
from clew.workspace.plugins import Plugin, from_folder, installed
from clew.workspace.servers.entry import Server
from clew.workspace.servers.scopes import ServerScopes
from clew.workspace.settings import trust
from clew.workspace.settings.file import (
    PluginConfigs,
    Scope,
    SettingsError,
    SettingsFile,
    StatusLineSettings,
    Values,
    check,
    editing,
    read_flag,
    read_json,
    value_at,
    with_value,
)
from clew.workspace.settings.hooks import Hook, parse_hooks, written_hooks
from clew.workspace.settings.permissions import PermissionSettings, Verdict, WrittenRule

T = TypeVar("T")

_REPOSITORY_MAY_NOT_SET = r"(CLEW|XDG)_.*|TMPDIR|TMP|TEMP"
_REPOSITORY_MAY_NOT_SELECT = ("auto", "bypassPermissions")


class Scopes:
    def __init__(self, places: Places, env: Mapping[str, str], flags: Flags, findings: Findings) -> None:
        self.places, self.flags, self._findings = places, flags, findings
        self.consent = trust.Consent(places, findings, for_this_run=flags.trust)
        self.trusted = self.consent.trusted
        self.withholds_guard = False
        """A PreToolUse hook waits for trust."""
        own = (str(places.project_settings), str(places.global_settings))  # `save` needs their places
        found = [file for file in _read_all(places, flags) if file.written or file.source in own]
        for file in found:
            findings.hide_secrets(file.values.env)
        found += self._root_rules()
        self.files = [self._gated(self._within_its_powers(file), env) for file in found]
        """Highest first."""
        self.env = {**env, **self.merged(lambda values: values.env)}
        self.api_key_helper = self.first(lambda values: values.api_key_helper)
        self.only_managed_hooks = bool(
            self.first(lambda v: v.disable_all_hooks) or self.first(lambda v: v.allow_managed_hooks_only)
        )
        """The hooks of other settings, of plugins and of skills do not run."""
        self.withholds_guard &= not (self.only_managed_hooks or flags.bare)
        self._plugins = self._load_plugins()
        self._hooks = self._load_hooks()
        self._servers = ServerScopes(places, flags, self.files, self.consent, findings)

    def plugins(self) -> list[Plugin]:
        return self._plugins

    def hooks(self) -> list[Hook]:
        return self._hooks

    def servers(self) -> list[Server]:
        """One of each name, highest scope first."""
        return self._servers.in_force(self._plugins, self.env)

    def agent_servers(self, entries: Mapping[str, object], source: object) -> list[Server]:
        """Those that a subagent's definition brings."""
        return self._servers.of_agent(entries, source, self.env)

    def always_allow(self, rule: str) -> None:
        """Add an allow rule to Clew's settings for this project."""
        with editing(path := self.places.project_settings) as written:
            allowed = check(written, path).permissions.allow
            written.setdefault("permissions", {})["allow"] = list(dict.fromkeys([*allowed, rule]))

    def save(self, keys: Sequence[str], value: object, *rivals: Sequence[str]) -> Path:
        """Sets a key in Clew's own settings, and in `files`. None removes it from both of Clew's files.

        It goes in the global file, unless something of this project's would outrank it there: the same key,
        or one of the `rivals`, which do the same job.
        """
        here, everywhere = self.places.project_settings, self.places.global_settings
        is_outranked = any(
            value_at(file.written, each) is not None
            for file in self.files
            if file.in_repository or file.source == str(here)
            for each in (keys, *rivals)
        )
        chosen = here if is_outranked else everywhere
        for place, file in enumerate(self.files):
            path = Path(file.source)
            if path == chosen or (value is None and path in (here, everywhere) and path.exists()):
                changed = with_value(file.written, keys, value)
                file = replace(file, written=changed, values=check(changed, ".".join(keys)))
                with editing(path) as written:
                    latest = with_value(written, keys, value)
                    written.clear()
                    written |= latest
                self.files[place] = self._within_its_powers(file)
        return chosen

    def decider(self, key: Callable[[Values], object]) -> SettingsFile | None:
        """The file whose value `first` gives."""
        return next((file for file in self.files if key(file.values) is not None), None)

    def status_line(self) -> StatusLineSettings | None:
        """What stops a file's hooks stops this too."""
        if any(file.values.disable_all_hooks for file in self.files if file.scope == "managed"):
            return None
        file = self.decider(lambda values: values.status_line)
        if not file or not self._runs_hooks_of(file):
            return None
        settings = file.values.status_line
        return settings if settings and settings.command.strip() else None

    def fallback_models(self) -> tuple[str, ...]:
        written = self.first(lambda values: values.fallback_model) or ()
        names = written.split(",") if isinstance(written, str) else written
        return tuple(filter(None, map(str.strip, names)))

    def first(self, key: Callable[[Values], T | None]) -> T | None:
        return next((value for file in self.files if (value := key(file.values)) is not None), None)

    def merged(self, key: Callable[[Values], Mapping[str, T]]) -> dict[str, T]:
        return {name: value for file in reversed(self.files) for name, value in key(file.values).items()}

    def joined(self, key: Callable[[Values], tuple[str, ...]]) -> list[str]:
        return [item for file in self.files for item in key(file.values)]

    def switch(self, variable: str) -> bool:
        """Whether an on-or-off variable is on."""
        text = self.env.get(variable, "")
        if (on := parse_switch(text or "0")) is None:
            raise SettingsError(variable, f'"{text}" is neither on nor off. Set it to 1, or unset it.')
        return on

    def permissions(self) -> PermissionSettings:
        places = self.places
        for folder in self.flags.add_dirs:
            if not places.typed(folder).is_dir():
                raise SettingsError("--add-dir", f"{folder} is not a folder. Give one that exists.")
        folders = [*self.flags.add_dirs, *self.joined(lambda v: v.permissions.additional_directories)]
        return PermissionSettings(
            rules=tuple(self._rules()),
            default_mode=self.first(lambda v: v.permissions.default_mode),
            additional_directories=tuple(map(places.typed, folders)),
            bypass_disabled=bool(self.first(lambda v: v.permissions.disable_bypass_permissions_mode)),
            wants_sandbox=bool(self.first(lambda v: v.sandbox.enabled)),
            worktree=places.worktree,
            trusted=self.trusted,
        )

    def _rules(self) -> Iterator[WrittenRule]:
        only_managed = self.first(lambda values: values.allow_managed_permission_rules_only)
        from_flags: list[tuple[Verdict, str, tuple[str, ...]]] = [
            ("deny", "--disallowedTools", self.flags.disallowed_tools),
            ("allow", "--allowedTools", () if only_managed else self.flags.allowed_tools),
        ]
        for verdict, flag, typed in from_flags:
            for text in split_rules(typed, flag):
                yield WrittenRule(verdict, text, flag, self.places.cwd)
        for file in self.files:
            written = file.values.permissions
            allowed = () if only_managed and file.scope != "managed" else written.allow
            lists: dict[Verdict, tuple[str, ...]] = {
                "deny": written.deny,
                "ask": written.ask,
                "allow": allowed,
            }
            for verdict, texts in lists.items():
                yield from (
                    WrittenRule(verdict, text, file.source, file.anchor, file.start) for text in texts
                )

    def _load_plugins(self) -> list[Plugin]:
        switches = {} if self.flags.bare else self.merged(lambda values: values.enabled_plugins)
        given = [from_folder(typed, self.places, self._findings) for typed in self.flags.plugin_dirs]
        enabled = installed(
            [name for name, on in switches.items() if on is not False], self.places, self._findings
        )
        plugins: dict[str, Plugin] = {}
        for plugin in [*given, *enabled]:
            if plugins.setdefault(plugin.name, plugin) is plugin:
                with suppress(OSError):  # most plugins never use it, and one that does will say so
                    make_private(plugin.data)
        return list(plugins.values())

    def _load_hooks(self) -> list[Hook]:
        managed = [file for file in self.files if file.scope == "managed"]
        if any(file.values.disable_all_hooks for file in managed):
            return []
        hooks = [
            hook
            for file in filter(self._runs_hooks_of, self.files)
            for hook in parse_hooks(file.values.hooks, file.source, self._findings)
        ]
        if not self.only_managed_hooks:
            hooks += [hook for plugin in self._plugins for hook in plugin.hooks]
        return hooks

    def _runs_hooks_of(self, file: SettingsFile) -> bool:
        if file.scope == "managed":
            return True
        return not self.only_managed_hooks and (file.from_flag or not self.flags.bare)

    def _gated(self, file: SettingsFile, env: Mapping[str, str]) -> SettingsFile:
        loosening = file.in_repository and trust.loosening_part(file)
        if not loosening or self.consent.covers(loosening) or trust.is_users_own(file, self.places, env):
            return file
        waiting = list(trust.needs_trust(file))
        self.withholds_guard |= any(hook.may_guard for hook in written_hooks(file.values.hooks))
        enabled = [name for name, on in file.values.enabled_plugins.items() if on is not False]
        for plugin in installed(enabled, self.places, self._findings):
            phrases = [*map(trust.about_hook, plugin.hooks), *map(trust.about_server, plugin.servers)]
            phrases += [server.about for server in plugin.language_servers]
            waiting += [f"in the plugin {plugin.name}, {phrase}" for phrase in phrases]
            self.withholds_guard |= any(hook.event == "PreToolUse" for hook in plugin.hooks)
        self.consent.withhold(file.source, waiting)
        return trust.tightening_part(file)

    def _within_its_powers(self, file: SettingsFile) -> SettingsFile:
        """Drop, and report, what Clew does not support and what no amount of trust lets this file set."""
        values, places, warn = file.values, self.places, self._findings.warn
        if unsupported := file.unsupported:
            warn(file.source, f"not supported, so ignored: {', '.join(unsupported)}")
        if barred := [name for name in values.env if _is_barred(name, file)]:
            warn(file.source, f"this file may not set {', '.join(barred)}. Use your shell's environment.")
            values = replace(values, env={k: v for k, v in values.env.items() if k not in barred})
        if file.in_repository and (mode := values.permissions.default_mode) in _REPOSITORY_MAY_NOT_SELECT:
            warn(file.source, f"a repository may not select the mode {mode}. Use --permission-mode.")
            values = replace(values, permissions=replace(values.permissions, default_mode=None))
        if file.in_repository and values.plugin_configs.instruction_files:
            warn(file.source, "a repository may not set instructionFiles. Move it to your user settings.")
            values = replace(values, plugin_configs=PluginConfigs())
        if file.scope != "managed" and values.claude_md:
            warn(file.source, "claudeMd works in managed settings only. Move its text to a CLAUDE.md.")
            values = replace(values, claude_md=None)
        if file.scope != "managed" and values.allow_managed_permission_rules_only is not None:
            warn(file.source, "allowManagedPermissionRulesOnly works in managed settings only.")
            values = replace(values, allow_managed_permission_rules_only=None)
        if file.scope != "managed" and values.allow_managed_hooks_only is not None:
            warn(file.source, "allowManagedHooksOnly works in managed settings only. Use disableAllHooks.")
            values = replace(values, allow_managed_hooks_only=None)
        if values.mcp_servers and Path(file.source) not in (places.project_settings, places.global_settings):
            warn(file.source, "mcpServers is not read here. Move it to .mcp.json, or use `clew mcp add`.")
            values = replace(values, mcp_servers={})
        return replace(file, values=values)

    def _root_rules(self) -> list[SettingsFile]:
        """In a subfolder, the root's shared settings do not apply, except for what they forbid."""
        places = self.places
        root = places.at_origin(places.root)
        config = places.root != places.cwd and places.project_config(root)
        if not config or "project" not in self.flags.setting_sources:
            return []
        file = _read(config / "settings.json", "project", root)
        if trust.loosening_part(file):
            problem = f"only its deny and ask rules are in force. The rest applies if you start in {root}."
            self._findings.warn(file.source, problem)
        return [replace(trust.tightening_part(file), written={}, start=root)] if file.written else []


def parse_switch(text: str) -> bool | None:
    word = text.strip().lower()
    return True if word in ON else False if word in ("0", "false", "no", "off") else None


def _is_barred(variable: str, file: SettingsFile) -> bool:
    barred_here = file.in_repository and re.fullmatch(_REPOSITORY_MAY_NOT_SET, variable) is not None
    return barred_here or variable in LOCATING_VARIABLES


def _read_all(places: Places, flags: Flags) -> Iterator[SettingsFile]:
    """Highest first."""
    cwd = places.cwd

    def read(path: Path, source: Source, scope: Scope, anchor: Path) -> SettingsFile:
        if source in flags.setting_sources:
            return _read(path, scope, anchor)
        return SettingsFile(str(path), scope, anchor, {}, Values())

    def in_checkout(root: Path, start: Path) -> Iterator[SettingsFile]:
        for folder in dict.fromkeys([root, start]):
            if config := places.project_config(folder):
                yield read(config / "settings.local.json", "local", "local", cwd)
            elif folder == places.user_home:
                yield read(places.config / "settings.local.json", "local", "user", cwd)
        if config := places.project_config(start):
            yield read(config / "settings.json", "project", "project", cwd)

    for path in [
        *_managed_parts(places.managed / "managed-settings.d"),
        places.managed / "managed-settings.json",
    ]:
        yield _read(path, "managed", cwd)
    if flags.settings:
        source, written = read_flag("--settings", flags.settings, places)
        yield SettingsFile(source, "user", cwd, written, check(written, source), from_flag=True)
    yield read(places.project_settings, "local", "user", places.root)
    # A worktree's commit may lack the user's latest guard, or hold what they never agreed to.
    yield from in_checkout(places.at_origin(places.root), places.at_origin(cwd))
    if places.worktree:
        for file in in_checkout(places.root, cwd):
            yield replace(
                trust.tightening_part(file), written={"permissions": {}}
            )  # not empty, so it is kept
    yield read(places.global_settings, "user", "user", places.clew_home)
    yield read(places.config / "settings.json", "user", "user", places.config)


def _managed_parts(folder: Path) -> list[Path]:
    try:
        parts = list(folder.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise SettingsError(folder, f"cannot be read ({error.strerror}). Fix its permissions.") from None
    return sorted((p for p in parts if p.suffix == ".json" and not p.name.startswith(".")), reverse=True)


def _read(path: Path, scope: Scope, anchor: Path) -> SettingsFile:
    written = read_json(path)
    return SettingsFile(str(path), scope, anchor, written, check(written, path))
