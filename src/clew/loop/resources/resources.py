"""A loop's tools, permission policy and prompt sources. They need a role and a model, but no session."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from clew.engine.events import Forbidden, ToolCall
from clew.engine.masking import Masker
from clew.engine.size.limits import Capacity
from clew.engine.state import State
from clew.errors import ClewError
from clew.loop.resources.role import MAX_DEPTH, Role
from clew.loop.resources.sources import DiskSources
from clew.permissions.access import Access
from clew.permissions.policy import Policy
from clew.permissions.prohibitions import enforcing
from clew.providers.model import Report
from clew.store.subagents import log_of
from clew.tools.base import Tool
from clew.tools.builtin import file_and_shell_tools
from clew.tools.diagnostics.diagnostics import Diagnostics
from clew.tools.toolbox import Toolbox
from clew.workspace.plans import plan_file

if TYPE_CHECKING:
    from clew.loop.resources.tool_list import ToolList
    from clew.loop.tools.structured_output import StructuredOutputTool

_SMALL_MODEL_TOOLS = ("Read", "Write", "Edit", "Bash", "Grep", "Recall")


class Resources:
    def __init__(
        self,
        role: Role,
        capacity: Capacity,
        *,
        small: bool,
        masker: Masker,
        log: Path,
        session_tools: Sequence[Tool[Any]],
        deferred: Sequence[Tool[Any]],
        given: Sequence[Tool[Any]],
        report: Report,
        structured_output: "StructuredOutputTool | None" = None,
    ) -> None:
        self.role, self.given, self.structured_output = role, given, structured_output
        self.workspace = workspace = role.workspace
        self._log = log
        for server in role.servers or ():  # a server may echo its own token
            masker.learn({**server.env, **server.headers})
        self._policy_with: Callable[[tuple[Forbidden, ...], int], Policy] = lru_cache(2)(self._new_policy)
        written = self.policy(State())
        self.warnings = written.warnings
        if workspace.worktree or not role.depth:
            workspace.may_read = written.may_read

        given = [*given, *([structured_output] if structured_output else [])]
        self._always: list[Tool[Any]] = [*file_and_shell_tools(), *session_tools, *given]
        self._given_names = [tool.name for tool in given]
        names = [tool.name for tool in (*self._always, *deferred)] + ["ToolSearch", "ToolCall"]
        if taken := next((name for name in self._given_names if names.count(name) > 1), None):
            raise ClewError(f"There is already a tool named {taken}. Give yours another name.")
        self._deferred = deferred
        self._chosen = self._chosen_by_flag(names)
        self.toolbox = Toolbox(
            workspace,
            [],
            [],
            window=capacity.window,
            small=small,
            hides=lambda tool: written.hides(tool) or not self._offers(tool),
            report=report,
            configured=role.servers,
            lender=role.parent.toolbox.servers if role.parent else None,
        )
        self._diagnostics = Diagnostics(workspace, report)
        self.sources = DiskSources(role, self.toolbox, log, policy=self.policy, masker=masker)
        self.refit(capacity, small=small)

    def refit(self, capacity: Capacity, *, small: bool) -> None:
        """Adapts the tools and the prompt to a model. Servers that are running go on."""
        always, deferred, window = self._always, self._deferred, capacity.window
        if small:
            names = (*_SMALL_MODEL_TOOLS, *(["Skill"] if self.workspace.skill_listing(window) else []))
            always, deferred = [tool for tool in always if tool.name in (*names, *self._given_names)], []
        self._delegates = not small and self.role.depth < MAX_DEPTH
        self.controls = self.workspace.controls(capacity.model)
        self.toolbox.refit(always, deferred, window=window, small=small)
        self.sources.refit(window=window, small=small)

    @property
    def diagnostics(self) -> Diagnostics:
        """A subagent in the same checkout uses its parent's language servers."""
        parent = self.role.parent
        if parent and parent.workspace is self.workspace:
            return parent.resources.diagnostics
        return self._diagnostics

    def objection(self, call: ToolCall, access: Access) -> str | None:
        """Why the call is not this loop's to make, whatever the permissions say."""
        if self._is_left_out(call.name):
            return f"{call.name} is not among those of --tools"
        return None if self._is_output_tool(call.name) else self.role.objection(call, access)

    def forks(self, skill: str) -> bool:
        """Whether it runs in a subagent. Where none can be started, it is loaded like any other."""
        found = self.workspace.skills.named(skill)
        return bool(found and found.forks and self._delegates)

    async def close(self) -> None:
        await self.toolbox.close()
        await self._diagnostics.close()
        for tool in (*self._always, *self._deferred):
            await tool.close()

    def policy(self, state: State, denied: Sequence[str] = ()) -> Policy:
        """The settings' rules, the prohibitions in the log, and any further deny rules."""
        prohibitions = (*self.role.in_force(state).forbidden, *map(Forbidden, (*self.role.denied, *denied)))
        return self._policy_with(prohibitions, len(self.workspace.permissions.rules))

    def _chosen_by_flag(self, known: Sequence[str]) -> "ToolList | None":
        if (typed := self.workspace.flags.tools) is None:
            return None
        from clew.loop.resources.tool_list import ToolList
        from clew.workspace.agents import todays_names

        chosen = [name for each in typed for name in todays_names(each)]
        if not self.role.depth and (unknown := [name for name in chosen if name not in known]):
            self.workspace.findings.warn("--tools", f"there is no built-in {', '.join(unknown)} here.")
        return ToolList([name for name in chosen if name in known], "this run", self.workspace)

    def _is_left_out(self, tool: str) -> bool:
        """By `--tools`, which chooses only among the built-in ones."""
        if not self._chosen or tool in self._given_names or tool.startswith("mcp__"):
            return False
        return not (self.workspace.flags.tools and self._chosen.grants(tool))

    def _is_output_tool(self, tool: str) -> bool:
        return self.structured_output is not None and tool == self.structured_output.name

    def _offers(self, tool: str) -> bool:
        if tool == "Skill" and self.workspace.flags.skills == ():
            return False
        return self._is_output_tool(tool) or (self.role.offers(tool) and not self._is_left_out(tool))

    def _new_policy(self, prohibitions: tuple[Forbidden, ...], _rules: int) -> Policy:
        """`_rules` is only a cache key. Rules are added and never removed, so their count will do."""
        workspace, settings = self.workspace, self.workspace.permissions
        log, memory = log_of(self._log, ""), self.role.memory
        plan = plan_file(workspace, log)
        return Policy(
            replace(settings, rules=(*settings.rules, *enforcing(prohibitions, workspace.cwd))),
            cwd=workspace.cwd,
            user_home=workspace.user_home,
            clew_home=workspace.clew_home,
            readable=[*workspace.skill_folders(), log, log.with_suffix(""), plan],
            writable=[memory.folder] if memory else [],
            plan=None if self.role.depth else plan,
            search_path=workspace.env.get("PATH", ""),
            given=[tool.name for tool in self.given],
        )
