"""/permissions"""

from collections.abc import Iterable

from clew.errors import ClewError
from clew.loop.loop import Loop
from clew.permissions.prohibitions import enforcing
from clew.permissions.rules import parse_rules
from clew.workspace.findings import printable_line
from clew.workspace.settings.permissions import WrittenRule


async def permissions(loop: Loop, arguments: str) -> str:
    """In the order in which they are checked: deny, ask, allow."""
    workspace, state = loop.workspace, loop.session.state
    settings = workspace.permissions
    if arguments:
        saved = workspace.scopes.places.project_settings
        raise ClewError(
            f"/permissions only lists. To change a rule, edit its file or {saved}, or use /forbid."
        )
    approvals = [
        WrittenRule("allow", text, "approved in this session", workspace.cwd) for text in state.allowed
    ]
    remarks: list[str] = []
    written = [*settings.rules, *enforcing(state.forbidden, workspace.cwd), *approvals]
    rules = [rule.written for rule in parse_rules(written, remarks)]

    lines = [f"Mode: {state.mode}"]
    for verdict in ("deny", "ask", "allow"):
        rows = (f"{rule.text}  ({rule.source})" for rule in rules if rule.verdict == verdict)
        lines += _under(verdict.capitalize(), rows)
    if not rules:
        lines.append("There are no rules.")
    if settings.wants_sandbox:
        lines.append("Every command asks: the settings want a sandbox, and Clew has none.")
    lines += _under("Working directories", map(str, [workspace.cwd, *settings.additional_directories]))
    lines += _under("Warnings", remarks)
    lines += _under("Waiting for trust", workspace.withheld)
    return "\n".join(lines)


def _under(heading: str, rows: Iterable[str]) -> list[str]:
    indented = [f"  {printable_line(row)}" for row in rows]
    return [f"{heading}:", *indented] if indented else []
