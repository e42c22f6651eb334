"""/config [key[=value]]"""

import json
import re

from msgspec import Struct, to_builtins

from clew.commands.model import EFFORT_VARIABLE, LEVELS, effort, require_one_word
from clew.commands.picking import UNCHANGED, marked, pick
from clew.errors import ClewError
from clew.loop.loop import Loop
from clew.loop.menus import Option
from clew.permissions.modes import MODES
from clew.providers.connect import Choice, describe
from clew.providers.credentials import endpoint_for
from clew.providers.routes import is_local, route_for
from clew.system.notifications import CHANNELS
from clew.workspace.settings.compaction import parse_window
from clew.workspace.settings.file import Values, value_at
from clew.workspace.settings.scopes import parse_switch

_SWITCH = ("true", "false")
_UNSET = "unset"


class _Key(Struct, frozen=True):
    default: str
    choices: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    """The environment variables that override it."""
    at_once: bool = False
    """A change needs no restart."""


_KEYS = {
    "model": _Key("default", variables=("ANTHROPIC_MODEL",)),
    "fallbackModel": _Key("none"),
    "effortLevel": _Key("auto", LEVELS, (EFFORT_VARIABLE,)),
    "autoCompactEnabled": _Key("true", _SWITCH, ("DISABLE_COMPACT", "DISABLE_AUTO_COMPACT"), at_once=True),
    "autoCompactWindow": _Key("auto", variables=("CLAUDE_CODE_AUTO_COMPACT_WINDOW",), at_once=True),
    "idleCompaction": _Key("true", _SWITCH, at_once=True),
    "promptCacheTtl": _Key(
        "1h; 5m with -p", ("5m", "1h"), ("FORCE_PROMPT_CACHING_5M", "CLAUDE_CODE_PROMPT_CACHE_TTL")
    ),
    "autoMemoryEnabled": _Key("true", _SWITCH, ("CLAUDE_CODE_DISABLE_AUTO_MEMORY",)),
    "permissions.defaultMode": _Key("default", MODES),
    "preferredNotifChannel": _Key("auto", CHANNELS),
    "worktree.baseRef": _Key("fresh", ("fresh", "head")),
}


async def config(loop: Loop, arguments: str) -> str:
    if not arguments:
        return _listing(loop)
    typed, value, *_ = (*re.split(r"\s*=\s*|\s+", arguments, maxsplit=1), "")
    value = re.sub(r"""^(["'])(.*)\1$""", r"\2", value)  # as in JSON, or a shell
    if not (name := next((name for name in _KEYS if name.lower() == typed.lower()), "")):
        raise ClewError(f"/config does not set {typed}. It sets {', '.join(_KEYS)}. Others go in a file.")
    if not value:
        if not (loop.choose and _KEYS[name].choices):
            return _row(loop, name)
        current = _saved(loop, name)[0]
        options = {each: Option(each, marked("", each == current)) for each in _KEYS[name].choices}
        if not (picked := await pick(loop, f"Set {name} to what?", options)):
            return UNCHANGED
        value = picked[0]
    return await _set(loop, name, value)


async def _set(loop: Loop, name: str, text: str) -> str:
    scopes, key = loop.workspace.scopes, _KEYS[name]
    if name == "effortLevel" and text != _UNSET:
        return await effort(loop, text)
    path = scopes.save(name.split("."), None if text == _UNSET else _parsed(loop, name, text))
    loop.reload_controls()
    when = "" if key.at_once else " It takes effect when Clew next starts."
    done = f"Removed {name} from Clew's settings." if text == _UNSET else f"Saved {name} in {path}."
    return f"{done}{when}\n{_row(loop, name)}"


def _parsed(loop: Loop, name: str, text: str) -> object:
    """Checked as at start-up, where a bad value would stop Clew."""
    choices, workspace = _KEYS[name].choices, loop.workspace
    if choices == _SWITCH and (on := parse_switch(text)) is not None:
        return on
    if choices and text not in choices:
        raise ClewError(f"{name} cannot be {text}. Use {', '.join(choices)} or {_UNSET}.")
    if name == "autoCompactWindow":
        return parse_window(text, name) or "auto"
    if name in ("model", "fallbackModel"):
        for model in map(str.strip, [text] if name == "model" else text.split(",")):
            require_one_word(model)
            choice = Choice(model=model, key_helper=workspace.scopes.api_key_helper)
            if is_local(model):
                describe(choice, workspace.env, workspace.clew_home)
            else:
                endpoint_for(route_for(choice, workspace.env), workspace.env, choice)
    return text


def _listing(loop: Loop) -> str:
    files = (file for file in loop.workspace.scopes.files if file.written)
    return "\n".join(
        [
            *(_row(loop, name) for name in _KEYS),
            "",
            *(f"{file.source} has {', '.join(file.written)}" for file in files),
            f"/config KEY=VALUE saves one in Clew's own settings, and /config KEY={_UNSET} removes it.",
        ]
    )


def _row(loop: Loop, name: str) -> str:
    (value, source), env = _saved(loop, name), loop.workspace.env
    overrides = [
        f"{each}={env[each]}"
        for each in _KEYS[name].variables
        if parse_switch(env.get(each) or "0") is not False
    ]
    if name == "model" and (chosen := loop.models.choice.model or loop.models.choice.resumed):
        overrides = [f"this session's {chosen}"]
    controls = loop.session.controls
    if name == "autoCompactWindow" and not overrides and controls.window_source:
        own = controls.window or "auto"
        if controls.window_source != source or parse_window(value, name) != controls.window:
            overrides = [f"{own} for this model, from {controls.window_source}"]
    overridden = f"; overridden by {overrides[0]}" if overrides else ""
    return f"{name} = {value}  ({source}{overridden})"


def _saved(loop: Loop, name: str) -> tuple[str, str]:
    """The value that the settings give, and its file. One that waits for trust gives none."""

    def read(values: Values) -> object:
        return value_at(to_builtins(values), name.split("."))

    file = loop.workspace.scopes.decider(read)
    if not file:
        return _KEYS[name].default, "default"
    value = read(file.values)
    return value if isinstance(value, str) else json.dumps(value), file.source
