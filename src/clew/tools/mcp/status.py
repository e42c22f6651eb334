"""A server as `/mcp` and `clew mcp list` show it."""

from clew.engine.quoting import counted
from clew.tools.mcp.link import Link
from clew.workspace.findings import printable_line

NO_SERVERS = "There is no MCP server here. To add one: clew mcp add NAME -- COMMAND"


def describe(link: Link, *more: str) -> str:
    facts = [link.status + (" until it is needed" if link.status == "not started" else "")]
    if link.listing and link.status != "disabled":
        counts = {"tool": len(link.listing.tools), "prompt": len(link.listing.prompts)}
        facts += [counted(count, noun) for noun, count in counts.items() if count]
    lines = [
        f"{link.name}: {', '.join([*facts, *more])}",
        f"  {link.server.type}: {link.server.shown}",
        f"  {link.server.scope}: {link.server.source}",
    ]
    if link.is_down:
        lines.append(f"  {link.complaint}")
    return "\n".join(map(printable_line, lines))
