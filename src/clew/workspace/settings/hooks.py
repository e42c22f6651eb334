"""Hooks as they are configured, checked. A hook that will not run is reported by name."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from clew.workspace.findings import Findings
from clew.workspace.settings.file import Duration, SettingsError, convert, with_words

EVENTS = (
    "SessionStart",
    "UserPromptSubmit",
    "UserPromptExpansion",
    "PreToolUse",
    "PermissionRequest",
    "PostToolUse",
    "PostToolUseFailure",
    "PostToolBatch",
    "Stop",
    "StopFailure",
    "SubagentStart",
    "SubagentStop",
    "TaskCreated",
    "TaskCompleted",
    "PreCompact",
    "PostCompact",
    "InstructionsLoaded",
    "Notification",
    "SessionEnd",
)
_NEEDS = {"command": "command", "http": "url", "prompt": "prompt"}
_UNSUPPORTED_TYPES = ("agent", "mcp_tool", "callback")  # only a host program has callbacks
_EXACT_NAMES = r"[\w\s,|-]+"
_RULE = r"([A-Z]\w+)\((?![A-Z]\w*\)|\.\*\))[^|]+\)"  # unlike the patterns `Web(Fetch)` and `Bash(.*)`


class GuardError(SettingsError):
    """A PreToolUse hook is malformed. To go on without it could let through what it was written to stop."""


class Hook(Struct, frozen=True, rename="camel"):
    """One handler. The fields after `variables` are its keys as they are written."""

    event: str
    source: str = ""
    """The file or flag that it came from."""
    matcher: str = ""
    variables: dict[str, str] = field(default_factory=dict)
    """A plugin's or a skill's folders, for its environment and for `${…}` in its command and arguments."""
    type: Literal["command", "http", "prompt", "callback"] = "command"
    command: str = ""
    args: tuple[str, ...] | None = None
    """If given, no shell is used."""
    shell: Literal["bash"] | None = None
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    allowed_env_vars: tuple[str, ...] = ()
    prompt: str = ""
    model: str | None = None
    condition: str | None = field(default=None, name="if")
    """One permission rule."""
    timeout: Duration | None = None
    """Seconds."""
    status_message: str | None = None
    once: bool = False
    background: bool = field(default=False, name="async")

    def matches(self, name: str) -> bool:
        """Whether the matcher covers a tool's name, or whatever else the event is matched by."""
        if self.matcher in ("", "*"):
            return True
        if re.fullmatch(_EXACT_NAMES, self.matcher):
            names = [each.strip() for each in re.split("[,|]", self.matcher)]
            return name in names or (name == "Agent" and "Task" in names)  # its earlier name
        return re.search(self.matcher, name) is not None


class WrittenHook(Struct, frozen=True):
    """A handler of any shape, and where it stands."""

    event: str
    matcher: Any
    handler: Any

    @property
    def may_guard(self) -> bool:
        """Whether it was meant for PreToolUse, however that was spelled or placed."""
        return "pretooluse" in re.sub(r"[\W_]", "", self.event or str(self.handler)).lower()

    @property
    def label(self) -> str:
        return " ".join(filter(None, ["a", self.event, "hook", self.matcher and f"on {self.matcher}"]))


def written_hooks(written: object) -> Iterator[WrittenHook]:
    """Every handler under a `hooks` key. The trust question and the loader must see the same ones."""
    events = written if isinstance(written, dict) else {"": written or None}
    for event, groups in events.items():
        yield from _within(str(event), "", groups)


def parse_hooks(
    written: object,
    source: object,
    findings: Findings,
    variables: Mapping[str, str] | None = None,
) -> list[Hook]:
    """`written` is the value of a `hooks` key. Raises GuardError."""
    hooks = []
    for each in written_hooks(written):
        if feature := _unsupported(each):
            problem = f"{each.label} will not run: {feature} is not supported"
            if not each.may_guard:
                findings.warn(source, f"{problem}.")
                continue
            findings.warn(source, f"{problem}. The calls that it would check ask instead.")
            each = _asking(each, problem)
        try:
            hooks.append(_parse(each, str(source), dict(variables or {})))
        except ValueError as error:
            if each.may_guard:
                problem = f"{each.label} may be a guard, and is malformed: {error}. Correct or remove it."
                raise GuardError(source, problem) from None
            findings.warn(source, f"{each.label} will not run: {error}.")
            continue
        if unknown := [str(key) for key in each.handler if key not in Hook.__struct_encode_fields__]:
            findings.warn(source, f"not supported in {each.label}, so ignored: {', '.join(unknown)}")
        if re.fullmatch(_RULE, hooks[-1].matcher):
            findings.warn(source, f'{each.label} is matched by the name of a tool alone. Put a rule in "if".')
    return hooks


def _within(event: str, matcher: Any, written: Any) -> Iterator[WrittenHook]:
    """People leave out a list of one, the group around a handler, or the object around a command."""
    match written:
        case None:
            pass
        case list():
            for entry in written:
                yield from _within(event, matcher, entry)
        case {"hooks": handlers}:
            yield from _within(event, written.get("matcher") or matcher, handlers)
        case dict():
            yield WrittenHook(event, written.get("matcher") or matcher, written)
        case _:
            yield WrittenHook(event, matcher, {"command": written})


def _unsupported(written: WrittenHook) -> str | None:
    if written.event and written.event not in EVENTS and not written.may_guard:
        return "that event"
    if (kind := written.handler.get("type")) in _UNSUPPORTED_TYPES:
        return f"the type {kind}"
    return "PowerShell" if written.handler.get("shell") == "powershell" else None


def _asking(written: WrittenHook, reason: str) -> WrittenHook:
    """A stand-in that leaves the same calls to the user."""
    answer = {"hookEventName": "PreToolUse", "permissionDecision": "ask", "permissionDecisionReason": reason}
    arguments = ["%s", json.dumps({"hookSpecificOutput": answer})]
    handler = {"command": "printf", "args": arguments, "if": written.handler.get("if")}
    return msgspec.structs.replace(written, handler=handler)


def _parse(written: WrittenHook, source: str, variables: dict[str, str]) -> Hook:
    """Raises ValueError."""
    if written.event not in EVENTS:
        raise ValueError('put it under the exact name of an event, as in "hooks": {"PreToolUse": […]}')
    matcher = "|".join(map(str, written.matcher)) if isinstance(written.matcher, list) else written.matcher
    keys = with_words(written.handler, "args", "allowedEnvVars")
    # As a matcher, `Bash(git push *)` would match no tool, and leave the call unguarded.
    if written.may_guard and "if" not in keys and (rule := re.fullmatch(_RULE, str(matcher).strip())):
        matcher, keys["if"] = rule[1], rule[0]
    given = {"event": written.event, "source": source, "matcher": matcher, "variables": variables}
    hook = convert(keys | given, Hook)
    if not getattr(hook, _NEEDS[hook.type]).strip():
        raise ValueError(f"a handler of the type {hook.type} needs `{_NEEDS[hook.type]}`")
    return with_sound_matcher(hook)


def with_sound_matcher(hook: Hook) -> Hook:
    """Raises ValueError."""
    # JavaScript spells a named group without the P.
    hook = msgspec.structs.replace(hook, matcher=re.sub(r"\(\?<(?=\w)", "(?P<", hook.matcher.strip()))
    try:
        hook.matches("")
    except re.error as error:
        raise ValueError(f"its matcher is no regular expression ({error})") from None
    return hook
