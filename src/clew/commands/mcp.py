"""/mcp [enable|disable|reconnect NAME|all] and /mcp login|logout NAME"""

import asyncio
from collections.abc import Sequence

from clew.commands.picking import pick
from clew.engine.progress import Note
from clew.errors import ClewError
from clew.loop.loop import Loop
from clew.loop.menus import Option
from clew.tools.mcp.link import Link
from clew.tools.mcp.status import NO_SERVERS, describe
from clew.workspace.servers.entry import set_enabled

_FOR_ALL = ("enable", "disable", "reconnect")
_LABELS = {
    "enable": "Enable",
    "disable": "Disable",
    "reconnect": "Reconnect",
    "login": "Log in",
    "logout": "Log out",
}
_USAGE = "Use /mcp, /mcp enable|disable|reconnect NAME|all, or /mcp login|logout NAME."


async def mcp(loop: Loop, arguments: str) -> str:
    if not (servers := loop.toolbox.servers):
        return NO_SERVERS
    links = servers.links
    if not arguments and loop.choose:
        arguments = await _chosen_action(loop, links)
    if arguments:
        action, _, name = " ".join(arguments.split()).partition(" ")
        if not name or action not in (*_FOR_ALL, "login", "logout"):
            raise ClewError(_USAGE)
        if name != "all" or action not in _FOR_ALL:
            links = [servers.named(name)]
        await asyncio.gather(*(_act(loop, action, link) for link in links))
    costs, count = dict(loop.toolbox.costs()), loop.session.state.meter.count
    return "\n".join(describe(link, f"{count(costs[link.name]):,} tokens in each request") for link in links)


async def _chosen_action(loop: Loop, links: Sequence[Link]) -> str:
    """The arguments as they would be typed. Empty if the user chose nothing."""
    by_name = {link.name: link for link in links}
    options = {name: Option(name, link.status) for name, link in by_name.items()}
    if not (name := "".join(await pick(loop, "Which server?", options))):
        return ""
    link = by_name[name]
    logins = [] if link.server.type == "stdio" else ["login", "logout"]
    offered = ["enable"] if link.status == "disabled" else ["reconnect", "disable", *logins]
    actions = {action: Option(_LABELS[action]) for action in offered}
    actions[""] = Option("Nothing: list the servers")
    action = "".join(await pick(loop, f"Do what with {name} ({link.status})?", actions))
    return action and f"{action} {name}"


async def _act(loop: Loop, action: str, link: Link) -> None:
    if action in ("enable", "disable"):
        set_enabled(loop.workspace.scopes.places, link.name, action == "enable")
    match action:
        case "disable":
            await link.stop("disabled")
        case "enable" if link.status == "disabled":
            await link.restart()
        case "reconnect" if link.status != "disabled":
            await link.restart()
        case "login":
            await link.log_in(lambda text: loop.session.journal.listener(Note(text)))
        case "logout":
            await link.log_out()
