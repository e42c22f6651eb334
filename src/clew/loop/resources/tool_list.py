"""The tools that an agent's definition lists, each perhaps narrowed by a rule such as `Bash(git diff *)`."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from clew.engine.events import ToolCall
from clew.permissions.access import Access
from clew.permissions.limits import Limits
from clew.workspace.agents import AgentDefinition
from clew.workspace.workspace import Workspace

_ALWAYS = ("Recall", "ToolSearch", "ToolCall")  # they reach nothing that the other tools do not
_COMPANIONS = {"TaskOutput": "Bash", "TaskStop": "Bash", "SendMessage": "Agent"}


class ToolList:
    def __init__(self, rules: Sequence[str], holder: str, workspace: Workspace) -> None:
        self._rules, self._holder = rules, holder
        self.limits = Limits(rules, workspace)

    def grants(self, tool: str) -> bool:
        either = (tool, _COMPANIONS.get(tool, tool))
        return tool in _ALWAYS or any(covers(rule, name) for rule in self._rules for name in either)

    def objection(self, call: ToolCall, access: Access) -> str | None:
        if not self.grants(call.name):
            return f"{call.name} is not among the tools of {self._holder}"
        if rules := self.limits.exceeded(call, access):
            return f"{self._holder} may use {call.name} only as {rules}"
        return None


def inline_servers(definition: AgentDefinition) -> dict[str, object]:
    """The entries of the MCP servers that a definition starts itself."""
    inline = (each for each in definition.mcp_servers if isinstance(each, dict))
    return {name: entry for each in inline for name, entry in each.items()}


def server_rules(definition: AgentDefinition) -> list[str]:
    """A definition has the tools of each server that it lists, whatever its `tools` says."""
    if not definition.mcp_servers:
        return []
    from clew.tools.mcp.listing import plain_name

    named = [each for each in definition.mcp_servers if isinstance(each, str)]
    return [f"mcp__{plain_name(name)}" for name in (*named, *inline_servers(definition))]


def covers(rule: str, tool: str) -> bool:
    """Whether the rule is about that tool. `tool` may also be the prefix of a server's tools."""
    name = rule.partition("(")[0]
    same_server = tool.startswith(f"{name}__") or (tool.endswith("__") and name.startswith(tool))
    return (name.startswith("mcp__") and same_server) or fnmatchcase(tool, name)
