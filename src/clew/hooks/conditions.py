"""A handler's `if`, matched as a deny rule would be: a guard must see every spelling of what it guards."""

from contextlib import suppress

from clew.engine.events import ToolCall
from clew.hooks.inputs import PATH_FIELDS
from clew.permissions.access import Access, EditsPath, Harmless, ReachesOut, ReadsPath, RunsCommand
from clew.permissions.policy import Policy
from clew.permissions.rules import Rule, parse_rules
from clew.tools.base import CallContext, ToolError
from clew.workspace.settings.hooks import Hook
from clew.workspace.settings.permissions import PermissionSettings, WrittenRule
from clew.workspace.workspace import Workspace


class Conditions:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._parsed: dict[str, tuple[Rule, Policy]] = {}

    def holds(self, hook: Hook, call: ToolCall, context: CallContext) -> bool:
        """Raises RuleError."""
        rule, policy = self._parse((hook.condition or "*").strip(), hook.source)
        # As a rule, `Write(…)` covers every tool that edits. As a condition, it means Write alone.
        named = rule.written.text.partition("(")[0]
        names_a_sibling = rule.tool in ("Read", "Edit") and named not in (rule.tool, call.name)
        if names_a_sibling or not rule.names(call.name):
            return False
        access = _access(call, context)
        if isinstance(access, RunsCommand) and rule.specifier and not rule.parameter:
            from clew.permissions.bash.patterns import objection
            from clew.shell.runs import flatten, runs

            # A rule also objects to a line whose programs cannot be known, so the hook sees that too.
            return objection(rule, access.command, list(flatten(runs(access.command)))) is not None
        return policy.decide(call.name, call.input, access, mode="bypassPermissions").verdict == "deny"

    def _parse(self, text: str, source: str) -> tuple[Rule, Policy]:
        if text not in self._parsed:
            here = self._workspace
            written = (WrittenRule("deny", text, source, here.cwd),)
            settings = PermissionSettings(written)
            policy = Policy(settings, cwd=here.cwd, user_home=here.user_home, clew_home=here.clew_home)
            self._parsed[text] = parse_rules(written, [])[0], policy
        return self._parsed[text]


def _access(call: ToolCall, context: CallContext) -> Access:
    """What the call touches, from its input as written."""

    def field(name: str) -> str:
        return str(call.input.get(name) or "")

    match call.name:
        case "Bash":
            return RunsCommand(field("command"), context.cwd)
        case "Read" | "Grep" | "Glob":
            return ReadsPath(context.locate(field(PATH_FIELDS[call.name])))
        case "Write" | "Edit" | "NotebookEdit":
            return EditsPath(context.locate(field(PATH_FIELDS[call.name])))
        case "WebFetch":
            from clew.tools.web.address import host_of, web_address

            with suppress(ToolError):
                return ReachesOut(host_of(web_address(field("url"))))
    return Harmless(f"{field('skill')} {field('args')}".strip())
