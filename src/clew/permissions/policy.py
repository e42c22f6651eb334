"""Whether a call may run: deny rules, then whatever always asks, then allow rules and the mode."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from clew.permissions.access import Access, EditsPath, Harmless, ReachesOut, ReadsPath, RunsCommand
from clew.permissions.decision import Decision, strictest
from clew.permissions.domains import is_domain, plain_host
from clew.permissions.files import Files
from clew.permissions.modes import Mode
from clew.permissions.path_patterns import PathPattern
from clew.permissions.rules import Rule, parse_rules
from clew.workspace.settings.permissions import PermissionSettings, WrittenRule

__all__ = ["Decision", "Policy"]

_BYPASSED = Decision("allow", "permissions are bypassed")
_HARMLESS = Decision("allow", "it touches nothing outside the session")
_NOT_TEXT = Decision("deny", "it holds half of a character, which the system cannot be given")
_APPROVED = Decision("allow", "the mode or a rule allows it")


class _Grants:
    """The allow rules in force, sorted by what they are matched against."""

    def __init__(self, rules: Sequence[Rule], files: Files) -> None:
        self.tools = [rule for rule in rules if rule.specifier is None]
        self.commands = [rule.specifier for rule in rules if rule.tool == "Bash" and rule.specifier]
        self.domains = [rule for rule in rules if rule.tool == "WebFetch" and rule.specifier]
        self.paths: list[PathPattern] = files.patterns(rules)

    def for_tool(self, tool: str) -> Decision | None:
        return next((rule.decision for rule in self.tools if rule.names(tool)), None)


class Policy:
    def __init__(
        self,
        settings: PermissionSettings,
        *,
        cwd: Path,
        user_home: Path,
        clew_home: Path,
        readable: Sequence[Path] = (),
        writable: Sequence[Path] = (),
        plan: Path | None = None,
        reads_freely: bool = True,
        search_path: str = "",
        given: Sequence[str] = (),
    ) -> None:
        """`cwd` is the start directory, and `readable` are further folders that may be read unasked.

        `writable` are the agent's own folders, such as its memory's, which it may also change unasked.
        So it may its `plan`, the one file that plan mode leaves open.
        Without `reads_freely`, even a file in the working directories needs a rule to be read.
        `search_path` is the PATH of commands, and `given` are the names of a program's own tools.
        Raises RuleError for a malformed deny or ask rule.
        """
        self.warnings: list[str] = []
        self._settings = settings
        self._cwd, self._search_path, self._given = cwd, search_path, given
        rules = parse_rules(settings.rules, self.warnings, given)
        self._forbidding = [rule for rule in rules if rule.verdict != "allow"]
        self._allowing = [rule for rule in rules if rule.verdict == "allow"]
        self._grants: dict[tuple[str, ...], _Grants] = {}
        self._files = Files(
            rules,
            cwd=cwd,
            additional=settings.additional_directories,
            readable=readable,
            writable=writable,
            plan=plan,
            reads_freely=reads_freely,
            user_home=user_home,
            clew_home=clew_home,
            worktree=settings.worktree,
        )

    def decide(
        self,
        tool: str,
        arguments: Mapping[str, Any],
        access: Access,
        *,
        mode: Mode,
        allowed: Sequence[str] = (),
    ) -> Decision:
        """`allowed` are the rules that the user has approved in this session."""
        if mode == "bypassPermissions" and self._settings.bypass_disabled:
            mode = "default"
        subject = access.subject if isinstance(access, Harmless) else None
        by_name = strictest(
            [rule.decision for rule in self._forbidding if rule.covers_call(tool, arguments, subject)]
        )
        match access:
            case Harmless():
                decision = by_name or _HARMLESS
            case ReadsPath() | EditsPath():
                decision = self._on_path(tool, access, by_name, mode, self._granted(allowed))
            case RunsCommand():
                decision = self._on_command(tool, access, by_name, mode, self._granted(allowed))
            case ReachesOut():
                decision = self._on_reaching_out(tool, access, by_name, mode, self._granted(allowed))
        if decision.verdict == "ask" and mode == "dontAsk":
            return Decision("deny", f"{decision.reason}, and dontAsk mode denies what it would ask about")
        return decision

    def hides(self, tool: str) -> bool:
        """Whether every call to it would be denied, so that the model need not be offered it."""
        return any(
            rule.verdict == "deny" and not rule.specifier and rule.names(tool) for rule in self._forbidding
        )

    @property
    def withholds(self) -> bool:
        """Whether `may_read` could be False for any path."""
        return self._files.withholds

    def may_read(self, path: Path) -> bool:
        """Whether no deny or ask Read rule covers it."""
        return self._files.may_read(str(path))

    def approves(self, access: ReadsPath | EditsPath) -> bool:
        """Whether the allow rules cover it, whatever may stand against it."""
        grants, changes = self._granted(()).paths, isinstance(access, EditsPath)
        return self._files.approves(str(access.path), "default", grants, changes=changes)

    def _granted(self, allowed: Sequence[str]) -> _Grants:
        key = tuple(allowed)
        if key not in self._grants:
            approved = [WrittenRule("allow", text, "this session", self._cwd) for text in key]
            session = parse_rules(approved, [], self._given)
            self._grants = {key: _Grants([*self._allowing, *session], self._files)}
        return self._grants[key]

    def _on_path(
        self, tool: str, access: ReadsPath | EditsPath, by_name: Decision | None, mode: Mode, grants: _Grants
    ) -> Decision:
        path, changes = str(access.path), isinstance(access, EditsPath)
        if not _is_text(path):
            return _NOT_TEXT
        if "\0" in path:
            return Decision("deny", "a path cannot hold a NUL character")
        if objection := strictest([by_name, self._files.objection(path, mode, changes=changes)]):
            return objection
        if mode == "bypassPermissions":
            return _BYPASSED
        if self._files.approves(path, mode, grants.paths, changes=changes):
            return _APPROVED
        return grants.for_tool(tool) or self._files.question(path, changes=changes)

    def _on_reaching_out(
        self, tool: str, access: ReachesOut, by_name: Decision | None, mode: Mode, grants: _Grants
    ) -> Decision:
        host = plain_host(access.host)
        by_host = [rule.decision for rule in self._forbidding if rule.covers_host(tool, host)]
        if objection := strictest([by_name, *by_host]):
            return objection
        if access.always_ask:
            return Decision("ask", "its server wants approval for every call")
        if mode == "bypassPermissions":
            return _BYPASSED
        if mode == "plan" and not access.only_reads:
            return Decision("ask", "it may change something, and this is plan mode")
        by_domain = next((rule.decision for rule in grants.domains if rule.covers_host(tool, host)), None)
        if approval := grants.for_tool(tool) or by_domain:
            return approval
        if tool == "WebFetch":
            rules = (f"WebFetch(domain:{host})",) if is_domain(host) and "*" not in host else ()
            return Decision("ask", f"it fetches from {host}", rules)
        reason = "it calls an MCP server" if tool.startswith("mcp__") else "it uses the network"
        return Decision("ask", reason, (tool,))

    def _on_command(
        self, tool: str, access: RunsCommand, by_name: Decision | None, mode: Mode, grants: _Grants
    ) -> Decision:
        # The shell analysis is kept out of the start-up.
        from clew.permissions.bash.line import CommandLine
        from clew.shell.runs import LONGEST_LINE, TooIntricateError

        if not _is_text(access.command):
            return _NOT_TEXT
        patterns = [
            rule for rule in self._forbidding if rule.tool == tool and rule.specifier and not rule.parameter
        ]
        try:
            line = CommandLine(access, self._files, mode, self._search_path, trusted=self._settings.trusted)
            objection = strictest([by_name, line.objection(patterns)])
        except TooIntricateError:
            why = f"is over {LONGEST_LINE:,} characters, or too intricate to check"
            return Decision("deny", f"the command {why}, so it must be given as several shorter ones")
        if objection:
            return objection
        if self._settings.wants_sandbox:
            return Decision("ask", "the settings ask for a sandbox, and Clew has none")
        if mode == "bypassPermissions":
            return _BYPASSED
        if mode == "plan":
            question = line.question((), grants.paths)
            return Decision("ask", question.reason) if question else _APPROVED
        return grants.for_tool(tool) or line.question(grants.commands, grants.paths) or _APPROVED


def _is_text(text: str) -> bool:
    try:
        text.encode(errors="surrogateescape")  # some surrogates stand for the bytes of odd file names
    except UnicodeEncodeError:
        return False
    return True
