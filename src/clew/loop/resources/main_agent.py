"""The main conversation, run by an agent's definition: `--agent`, or the `agent` setting."""

from pathlib import Path

from clew.engine.events import ToolCall
from clew.errors import ClewError
from clew.loop.resources.role import Role
from clew.loop.resources.tool_list import ToolList, inline_servers, server_rules
from clew.loop.subagents.definitions import subagent_types
from clew.permissions.access import Access
from clew.workspace.workspace import Workspace


class MainAgentRole(Role):
    def __init__(self, workspace: Workspace, name: str) -> None:
        super().__init__(workspace)
        known = {each.name: each for each in subagent_types(workspace).values() if not each.forks}
        if name not in known:
            raise ClewError(f"There is no agent named {name}. Choose from: {', '.join(known)}.")
        self.definition = definition = known[name]
        self.denied, self.read_only = definition.disallowed_tools, definition.read_only
        self.withholds_guard = definition.withholds_guard
        own_servers = workspace.scopes.agent_servers(inline_servers(definition), definition.path)
        self.servers = [*own_servers, *workspace.scopes.servers()]
        self._tool_list = None
        if definition.tools is not None:
            self._tool_list = ToolList([*definition.tools, *server_rules(definition)], name, workspace)

        if workspace.wants_worktree:
            workspace.findings.warn(definition.path, "isolation takes effect only as a new session starts.")
        unused = {
            "omitClaudeMd": definition.omit_claude_md and not definition.read_only,
            "permissionMode: bypassPermissions": definition.permission_mode == "bypassPermissions",
        }
        if keys := [key for key, value in unused.items() if value]:
            workspace.findings.warn(
                definition.path, f"not supported with --agent, so ignored: {', '.join(keys)}"
            )

    def offers(self, tool: str) -> bool:
        return not self._tool_list or self._tool_list.grants(tool) or self._needs_for_notes(tool)

    def objection(self, call: ToolCall, access: Access) -> str | None:
        if not self._tool_list or self._is_on_notes(call, access):
            return None
        return self._tool_list.objection(call, access)

    @property
    def withholds(self) -> bool:
        return bool(self._tool_list)

    def may_read(self, path: Path) -> bool:
        return not self._tool_list or self._tool_list.limits.may_read(path) or self._is_note(path)
