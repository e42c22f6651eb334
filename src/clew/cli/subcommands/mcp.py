"""`clew mcp`: add, check and remove MCP servers, and log in to them."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from clew.cli import signals
from clew.cli.printing import complain, say
from clew.cli.subcommands.lookup import here
from clew.providers.transport.endpoint import is_web_address
from clew.tools.mcp.servers import Servers
from clew.tools.mcp.status import NO_SERVERS, describe
from clew.workspace.servers.entry import add_server, remove_server
from clew.workspace.workspace import Flags, Workspace

# "project" gets through, to be refused with a reason.
_scope = partial(
    click.option, "-s", "--scope", type=click.Choice(["local", "user", "project"]), metavar="local|user"
)
_trust = click.option("--trust", is_flag=True, help="Use the repository's own servers too, for this run.")


@click.group(invoke_without_command=True)
@click.pass_context
def mcp(context: click.Context) -> int:
    """Manage MCP servers."""
    if not context.invoked_subcommand:
        click.echo(context.get_help())
    return 0


@mcp.command()
@click.argument("name")
@click.argument("target", nargs=-1, required=True, metavar="URL | -- COMMAND [ARG]...")
@click.option(
    "-t",
    "--transport",
    type=click.Choice(["stdio", "http", "sse"]),
    help="Default: http for a URL, and stdio for a command.",
)
@_scope(default="local", help="local (the default): for this project. user: for every project.")
@click.option(
    "-e", "--env", "variables", multiple=True, metavar="NAME=VALUE", help="A variable for the command."
)
@click.option(
    "-H", "--header", "headers", multiple=True, metavar="'NAME: VALUE'", help="A header to send to the URL."
)
@click.option("--client-id", metavar="ID", help="An OAuth client that you have registered.")
@click.option(
    "--callback-port",
    type=click.IntRange(1, 65535),
    metavar="PORT",
    help="The port of that client's redirect URL.",
)
def add(
    name: str,
    target: tuple[str, ...],
    transport: str | None,
    scope: str,
    variables: tuple[str, ...],
    headers: tuple[str, ...],
    client_id: str | None,
    callback_port: int | None,
) -> int:
    """Save a server in Clew's own settings.

    \b
    clew mcp add time -- uvx mcp-server-time
    clew mcp add tracker https://tracker.example/mcp
    """
    transport = transport or ("http" if is_web_address(target[0]) else "stdio")
    oauth = {key: value for key, value in [("clientId", client_id), ("callbackPort", callback_port)] if value}
    entry: dict[str, Any]
    if transport == "stdio":
        if headers or oauth:
            raise click.UsageError("--header, --client-id and --callback-port are for a URL, not a command.")
        entry = {"command": target[0], "args": list(target[1:]), "env": _pairs(variables, "=", "--env")}
    elif variables or target[1:] or not (is_web_address(target[0]) or target[0].startswith("${")):
        raise click.UsageError(f"A server over {transport} takes one http:// or https:// URL, and no --env.")
    else:
        entry = {"url": target[0], "headers": _pairs(headers, ":", "--header"), "oauth": oauth}
    entry = {"type": transport} | {key: value for key, value in entry.items() if value}
    say(f"Added {name} to {add_server(here(), name, entry, scope)}")
    return 0


@mcp.command()
@click.argument("name")
@_scope(help="Default: local if the server is there, and otherwise user.")
def remove(name: str, scope: str | None) -> int:
    """Remove a server from Clew's own settings."""
    say(f"Removed {name} from {remove_server(here(), name, scope)}")
    return 0


@mcp.command("list")
@_trust
def list_servers(trust: bool) -> int:
    """Connect to each server, and say how it answers."""

    async def check(servers: Servers) -> str:
        await asyncio.gather(*(link.restart() for link in servers.offered))
        return "\n".join(map(describe, servers.links)) or NO_SERVERS

    return _with_servers(check, trust)


@mcp.command()
@click.argument("name")
@_trust
def login(name: str, trust: bool) -> int:
    """Log in to a server, in a browser."""

    async def log_in(servers: Servers) -> str:
        await (link := servers.named(name)).log_in(say)
        await link.ready()
        return describe(link)

    return _with_servers(log_in, trust)


@mcp.command()
@click.argument("name")
@_trust
def logout(name: str, trust: bool) -> int:
    """Revoke and delete a server's tokens."""

    async def log_out(servers: Servers) -> str:
        await servers.named(name).log_out()
        return f"Logged out of {name}."

    return _with_servers(log_out, trust)


def _with_servers(work: Callable[[Servers], Awaitable[str]], trust: bool) -> int:
    workspace = Workspace(Path.cwd(), os.environ, Flags(trust=trust))
    configured = workspace.scopes.servers()
    servers = Servers(configured, workspace, window=0, hides=lambda _: False, report=lambda _: None)
    waiting = [f"Waits for trust (see --trust): {line}" for line in workspace.findings.withheld]
    for line in (*workspace.warnings, *waiting):
        complain(line)

    async def run() -> int:
        try:
            say(await work(servers))
        finally:
            await servers.close()
        return 0

    return signals.run(run())


def _pairs(written: Sequence[str], separator: str, option: str) -> dict[str, str]:
    parts = [text.partition(separator) for text in written]
    if not all(name.strip() and found for name, found, _ in parts):
        raise click.UsageError(f"{option} takes NAME{separator}VALUE.")
    return {name.strip(): value.strip() if separator == ":" else value for name, _, value in parts}
