"""A subagent's role. Its parent's mode, rules and pins bind it too, and are read afresh at every use."""

from itertools import accumulate
from pathlib import Path

from msgspec.structs import replace

from clew.engine.events import Preamble, Section, ToolCall
from clew.engine.quoting import from_clew
from clew.engine.state import State
from clew.hooks.hooks import Hooks
from clew.loop.loop import Loop
from clew.loop.resources.role import MAX_DEPTH, Role
from clew.loop.resources.tool_list import ToolList, covers, inline_servers, server_rules
from clew.loop.subagents.report import report_words
from clew.permissions.access import Access
from clew.permissions.modes import parse_mode
from clew.workspace.agents import AgentDefinition
from clew.workspace.workspace import Workspace

_PROMPT = Path(__file__).parent.parent / "prompts" / "subagent.md"
_MESSAGES_SHARE = 0.4  # characters for each token of the window, which is about a tenth of it
_LEFT_OUT = from_clew(
    "Its earlier messages are left out for room. They hold unless a later one says otherwise, and Recall "
    'finds them by "A later message".'
)


class SubagentRole(Role):
    def __init__(self, workspace: Workspace, parent: Loop, definition: AgentDefinition, agent: str) -> None:
        super().__init__(workspace)
        self._parent, self._definition, self._agent = parent, definition, agent
        self.parent, self.definition = parent, definition
        self._above = above = parent.resources.role
        self.depth, self.is_fork = above.depth + 1, definition.forks
        self.read_only = above.read_only or definition.read_only
        self.withholds_guard = above.withholds_guard or definition.withholds_guard
        self.denied = (*above.denied, *parent.gate.denied_this_turn, *definition.disallowed_tools)
        self.memory = above.memory if self.is_fork else parent.workspace.agent_memory(definition)
        self.servers = workspace.scopes.agent_servers(inline_servers(definition), definition.path)
        self._own_servers = server_rules(definition)
        self._warn_of_unknown_servers()
        self._tool_list = (
            None if definition.tools is None else ToolList(definition.tools, definition.name, workspace)
        )
        words = report_words(parent.session, workspace.env)
        self.guidance = _PROMPT.read_text("utf-8").strip().format(words=words)

    @property
    def mode(self) -> str:
        return self.in_force(State()).mode

    def in_force(self, state: State) -> State:
        above = self._above.in_force(self._parent.session.state)
        # Any other mode is one that the user chose for the whole session.
        own = self._definition.permission_mode if above.mode == "default" else None
        return replace(
            state,
            mode=parse_mode(own)[0] if own else above.mode,
            allowed=above.allowed,
            forbidden=above.forbidden,
            words=replace(state.words, pins=above.words.pins),
        )

    def offers(self, tool: str) -> bool:
        if self._is_too_deep(tool):
            return False
        return self._grants(tool) or self._needs_for_notes(tool)

    def objection(self, call: ToolCall, access: Access) -> str | None:
        name = self._definition.name
        if self._is_too_deep(call.name):
            return f"subagents nest {MAX_DEPTH} deep at most"
        if self._is_own_server(call.name) or self._is_on_notes(call, access):
            return None
        if not self._grants(call.name):
            return f"{call.name} is not among the tools of {name}"
        return (self._tool_list or self._above).objection(call, access)

    @property
    def withholds(self) -> bool:
        return bool(self._tool_list) or self._above.withholds

    def may_read(self, path: Path) -> bool:
        if not self._tool_list:
            return self._above.may_read(path)
        return self._tool_list.limits.may_read(path) or self._is_note(path)

    def instructions(self) -> list[Section]:
        if self.is_fork and self.workspace is self._above.workspace:
            return self._above.instructions()
        sections = self.workspace.instructions()
        return [each for each in sections if not self._definition.omit_claude_md or self._is_managed(each)]

    def with_prompt(self, preamble: Preamble, state: State) -> Preamble:
        window = state.real_window or (state.model.window if state.model else 0)
        preamble = replace(preamble, sections=_with_latest_messages(preamble.sections, window))
        if self.is_fork:  # any change here would lose the parent's cache
            return replace(preamble, system=state.preamble.system, tools=state.preamble.tools)
        return replace(preamble, system=f"{self._definition.prompt or preamble.system}\n\n{self.guidance}")

    def attach(self, hooks: Hooks) -> None:
        hooks.work_for(self._parent.hooks, self._agent, self._definition.name, lambda: self.mode)
        super().attach(hooks)

    def _warn_of_unknown_servers(self) -> None:
        if not (named := {each for each in self._definition.mcp_servers if isinstance(each, str)}):
            return
        servers = self._parent.toolbox.servers
        for name in named - {link.name for link in (servers.links if servers else ())}:
            self._parent.workspace.findings.warn(
                self._definition.path, f"there is no MCP server named {name}."
            )

    def _grants(self, tool: str) -> bool:
        if self._is_own_server(tool):
            return True
        if self._tool_list:
            return self._tool_list.grants(tool)
        return (
            self._above._grants(tool) if isinstance(self._above, SubagentRole) else self._above.offers(tool)
        )

    def _is_too_deep(self, tool: str) -> bool:
        return tool in ("Agent", "SendMessage") and self.depth >= MAX_DEPTH

    def _is_own_server(self, tool: str) -> bool:
        return any(covers(rule, tool) for rule in self._own_servers)

    def _is_managed(self, section: Section) -> bool:
        origin = self.workspace.origin(section.name)
        return origin is not None and origin.memory_type == "Managed"


def _with_latest_messages(sections: tuple[Section, ...], window: int) -> tuple[Section, ...]:
    """Of its parent's messages, the task and the latest always stay, and others as far as they fit."""
    later = [each for each in sections if each.kind == "assignment"][1:]
    sizes = accumulate(len(each.text) for each in reversed(later))
    kept = max(1, sum(size <= window * _MESSAGES_SHARE for size in sizes))
    if not (gone := later[:-kept]):
        return sections
    return tuple(
        replace(each, text=_LEFT_OUT) if each == gone[0] else each
        for each in sections
        if each not in gone[1:]
    )
