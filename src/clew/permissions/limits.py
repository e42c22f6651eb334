"""Rules that say how far a tool may go, as in a subagent's `tools`. They approve nothing."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec.structs import replace

from clew.engine.events import ToolCall
from clew.permissions.access import Access, EditsPath, Harmless, ReadsPath
from clew.permissions.policy import Policy
from clew.permissions.rules import FAMILIES
from clew.workspace.settings.permissions import WrittenRule
from clew.workspace.workspace import Workspace


class Limits:
    def __init__(self, rules: Sequence[str], workspace: Workspace) -> None:
        """A tool that any of the rules names without brackets has no limit."""
        self._workspace = workspace
        self._specifiers: dict[str, list[str]] = {}
        for tool, bracket, rest in (rule.partition("(") for rule in rules):
            if bracket and not any(fnmatchcase(tool, rule) for rule in rules if "(" not in rule):
                self._specifiers.setdefault(tool, []).append(rest.removesuffix(")"))
        self._policies = {tool: self._approving_only(tool) for tool in self._specifiers}

    def exceeded(self, call: ToolCall, access: Access) -> str | None:
        """The rules that the call goes beyond, if any."""
        if call.name in self._specifiers and not self._covers(call, access):
            return self._written(call.name)
        if isinstance(access, ReadsPath) and not self.may_read(access.path):
            return self._written("Read")
        return None

    def may_read(self, path: Path) -> bool:
        """A limit on Read holds for searches too. They may start in any folder, and leave out the rest."""
        policy = self._policies.get("Read")
        return not policy or path.is_dir() or policy.approves(ReadsPath(path))

    def _covers(self, call: ToolCall, access: Access) -> bool:
        if isinstance(access, Harmless):
            listed = ",".join(self._specifiers[call.name]).split(",")
            return any(fnmatchcase(access.subject.partition(" ")[0], each.strip()) for each in listed)
        policy = self._policies[call.name]
        if isinstance(access, ReadsPath | EditsPath):
            return policy.approves(access)
        return policy.decide(call.name, call.input, access, mode="default").verdict == "allow"

    def _approving_only(self, tool: str) -> Policy:
        """A policy with only this tool's rules. Read-only commands pass too, within the limits on Read."""
        workspace, family = self._workspace, FAMILIES.get(tool, tool)
        rules = [f"{family}({each})" for each in self._specifiers[tool]]
        if tool == "Bash":
            rules += [f"Read({each})" for each in self._specifiers.get("Read", ())]
        written = tuple(WrittenRule("allow", rule, "tools", workspace.cwd) for rule in rules)
        return Policy(
            replace(workspace.permissions, rules=written, wants_sandbox=False),
            cwd=workspace.cwd,
            user_home=workspace.user_home,
            clew_home=workspace.clew_home,
            reads_freely=not any(rule.startswith("Read(") for rule in rules),
        )

    def _written(self, tool: str) -> str:
        return ", ".join(f"{tool}({each})" for each in self._specifiers[tool])
