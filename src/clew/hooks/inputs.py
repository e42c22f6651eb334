"""The fields of a hook's input that take more than copying."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from clew.engine.events import Section, ToolCall
from clew.workspace.workspace import Workspace

PATH_FIELDS = {
    "Read": "file_path",
    "Write": "file_path",
    "Edit": "file_path",
    "NotebookEdit": "notebook_path",
    "Grep": "path",
    "Glob": "path",
}


def described(call: ToolCall, cwd: Path, home: Path) -> dict[str, Any]:
    """A path is made absolute and plain, so that no spelling of it gets past a guard's comparison."""
    arguments = dict(call.input)
    field = PATH_FIELDS.get(call.name, "")
    if field and isinstance(text := arguments.get(field), str) and text and "\0" not in text:
        path = Path(f"{home}{text[1:]}") if text.partition("/")[0] == "~" else cwd / text
        arguments[field] = os.path.realpath(path) if ".." in path.parts else f"/{str(path).lstrip('/')}"
    return {"tool_name": call.name, "tool_input": arguments, "tool_use_id": call.id}


def suggestions(rules: Sequence[str]) -> list[dict[str, Any]]:
    """In the shape of `updatedPermissions`, so that a hook can hand them back."""
    listed = []
    for tool, _, rest in (rule.partition("(") for rule in rules):
        listed.append(
            {"toolName": tool, "ruleContent": rest.removesuffix(")")} if rest else {"toolName": tool}
        )
    update = {"type": "addRules", "rules": listed, "behavior": "allow", "destination": "session"}
    return [update] if listed else []


def expansion(name: str, arguments: str, workspace: Workspace) -> dict[str, Any]:
    if name.startswith("mcp__"):
        source = "mcp"
    elif any(name.startswith(f"{plugin.name}:") for plugin in workspace.scopes.plugins()):
        source = "plugin"
    else:
        source = "skills"
    return {
        "expansion_type": "mcp_prompt" if source == "mcp" else "slash_command",
        "command_name": name,
        "command_args": arguments,
        "command_source": source,
    }


def loaded(
    sections: Sequence[Section], reason: str, touched: Path | None, workspace: Workspace
) -> Iterator[dict[str, Any]]:
    for section in sections:
        if origin := workspace.origin(section.name):
            fields = {
                "file_path": section.name,
                "memory_type": origin.memory_type,
                "load_reason": reason if reason == "compact" else origin.reason,
                "globs": origin.globs,
                "trigger_file_path": touched and str(touched),
                "parent_file_path": origin.parent and str(origin.parent),
            }
            yield {name: value for name, value in fields.items() if value}
