"""A prohibition, as the rule that enforces it. One that could never match is refused."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from clew.engine.events import Forbidden
from clew.permissions.rules import RuleError, parse_rules
from clew.system.environment import find_program
from clew.workspace.settings.permissions import WrittenRule

_EXAMPLES = "Give a rule or the start of a command, such as Bash(git push *), Edit(tests/**) or git push."


def rule_for(text: str, cwd: Path, env: Mapping[str, str]) -> str:
    """Raises RuleError. A command is forbidden with any further arguments, since that is what people mean."""
    text = text.strip().strip("`")
    program = text.partition(" ")[0]
    if not re.fullmatch(r"(?s)(mcp__\S+|[A-Z][\w*]*)(\(.*\))?", text):
        if not (program and (find_program(program, env) or ("/" in program and (cwd / program).is_file()))):
            raise RuleError(
                f"Nothing was forbidden: {program!r} is neither a tool nor a program here. {_EXAMPLES}"
            )
        if re.search(r",|;|&&| (and|or) ", text):
            raise RuleError("Nothing was forbidden: that looks like several commands. Forbid each by itself.")
        text = f"Bash({text})"
    warnings: list[str] = []
    (rule,) = parse_rules([WrittenRule("deny", text, "this session", cwd)], warnings)
    if any("names no tool" in warning for warning in warnings):
        raise RuleError(f"Nothing was forbidden: there is no tool named {rule.tool}. {_EXAMPLES}")
    if rule.tool == "Bash" and rule.specifier and not rule.parameter and not rule.specifier.endswith("*"):
        return f"Bash({rule.specifier} *)"
    return text


def enforcing(prohibitions: Iterable[Forbidden], cwd: Path) -> list[WrittenRule]:
    """The agent's own rules ask rather than deny, so that a misreading cannot lock the user out."""
    return [
        WrittenRule("ask" if each.quote else "deny", each.rule, "this session's prohibitions", cwd)
        for each in prohibitions
    ]
