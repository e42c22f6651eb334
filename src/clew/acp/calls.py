"""A tool call as an editor shows it: a title, a kind, where it works, and what it would do or did."""

import os
from pathlib import Path

import msgspec

from clew.acp.editor import fenced, text_block
from clew.acp.rpc import Json
from clew.engine.events import ToolCall, ToolResult
from clew.engine.facts import FileChanged
from clew.engine.quoting import one_line, subject
from clew.store.files import SessionFiles
from clew.terminal.draw.files import Mask, contents_of, shown_path, text_of
from clew.terminal.text import for_user, inert
from clew.tools.files.contents import digest

_TOOLS_OF_KIND: dict[str, tuple[str, ...]] = {
    "read": ("Read", "TaskOutput"),
    "edit": ("Edit", "Write", "NotebookEdit"),
    "search": ("Glob", "Grep", "Recall", "ToolSearch"),
    "execute": ("Bash",),
    "fetch": ("WebFetch", "WebSearch"),
    "think": ("Agent", "Compact", "TaskCreate", "TaskUpdate", "TaskGet", "TaskList"),
    "switch_mode": ("EnterPlanMode", "ExitPlanMode"),
}
_KINDS = {tool: kind for kind, tools in _TOOLS_OF_KIND.items() for tool in tools}


def described(call: ToolCall, cwd: Path, subagent: str = "") -> Json:
    """The fields that open a call in the editor."""
    path = _path_of(call, cwd)
    title = f"{call.name} {shown_path(path, cwd)}" if path else subject(call)
    if call.name == "Agent":
        title = f"Agent {call.input.get('description', '')}"
    location: Json = {"path": path}
    line = call.input.get("offset")
    if call.name == "Read" and type(line) is int and 0 < line < 2**32:
        location["line"] = line
    return {
        "title": inert(one_line(f"{subagent}: {title}" if subagent else title, 200)),
        "name": call.name,
        "kind": _KINDS.get(call.name, "other"),
        "locations": [location] if path else [],
        "rawInput": call.input,
    }


def proposed(call: ToolCall, cwd: Path, mask: Mask) -> list[Json]:
    """All that it would run or write. Nothing is cut, since the user is about to approve it."""
    if call.name in ("Edit", "Write") and (path := _path_of(call, cwd)):
        real = os.path.realpath(path)
        leads = [shown(fenced(f"{path} leads to {real}"))] if real != path else []
        before = text_of(contents_of(path), mask) if os.path.lexists(real) else None
        return [*leads, _diff_asked_for(call, path, before)]
    if call.name == "Bash":
        return [shown(fenced(str(call.input.get("command")), "sh"))]
    return [shown(fenced(msgspec.json.format(msgspec.json.encode(call.input)).decode(), "json"))]


def outcome(call: ToolCall, result: ToolResult, files: SessionFiles, mask: Mask) -> Json:
    """The fields that close it."""
    status = "failed" if result.is_error else "completed"
    change = next((fact for fact in result.facts if isinstance(fact, FileChanged)), None)
    diff = _diff_made(call, change, files, mask) if change and _KINDS.get(call.name) == "edit" else None
    if not diff:
        return {"status": status, "content": [shown(fenced(for_user(result)))]}
    unchanged = os.path.commonprefix([diff["oldText"] or "", diff["newText"]])  # noqa: RUF071
    _, _, diagnostics = result.text.partition("\n\n")
    return {
        "status": status,
        "locations": [{"path": diff["path"], "line": unchanged.count("\n") + 1}],
        "content": [diff, shown(fenced(diagnostics))] if diagnostics else [diff],
    }


def shown(markdown: str) -> Json:
    return {"type": "content", "content": text_block(markdown)}


def _diff_made(call: ToolCall, change: FileChanged, files: SessionFiles, mask: Mask) -> Json | None:
    """From the snapshot to the file. If the file has changed again since, the call's input has to do."""
    snapshot = contents_of(files.snapshot_path(change.snapshot)) if change.snapshot else b""
    before = text_of(snapshot, mask) if change.snapshot else None
    now = contents_of(change.path)
    if snapshot is not None and now is not None and digest(now) == change.digest:
        return _diff(change.path, before, text_of(now, mask))
    return _diff_asked_for(call, change.path, before) if call.name in ("Edit", "Write") else None


def _diff_asked_for(call: ToolCall, path: str, before: str | None) -> Json:
    """Of the whole file where the edit fits it, and otherwise of the two strings."""

    def given(field: str) -> str:
        return str(call.input.get(field) or "").replace("\r\n", "\n")

    if call.name == "Write":
        return _diff(path, before, given("content"))
    old, new = given("old_string"), given("new_string")
    if before and old and (before.count(old) == 1 or (call.input.get("replace_all") and old in before)):
        return _diff(path, before, before.replace(old, new))
    return _diff(path, old, new)


def _diff(path: str, old: str | None, new: str) -> Json:
    return {"type": "diff", "path": path, "oldText": old, "newText": new}


def _path_of(call: ToolCall, cwd: Path) -> str | None:
    name = call.input.get("file_path") or call.input.get("notebook_path")
    if call.name not in _KINDS or not isinstance(name, str) or "\0" in name:
        return None
    return str(cwd / os.path.expanduser(name))  # noqa: PTH111 (Path's raises for an unknown user)
