"""How the agent is set up, as a host is told of it."""

import asyncio

from clew.agent.agent import Agent
from clew.agent.offered import slash_commands
from clew.cli.result import Json
from clew.loop.context.overview import by_kind, overview
from clew.loop.subagents.definitions import subagent_types
from clew.providers.credentials import key_source
from clew.tools.mcp.link import Link
from clew.version import VERSION

_STATUSES = {"not started": "pending", "connecting": "pending", "needs login": "needs-auth"}


async def connect_given_servers(agent: Agent) -> None:
    """Those of --mcp-config, whose state a script will check. The others start when they are needed."""
    given = [link for link in _links(agent) if link.server.scope == "flag"]
    for link in given:
        if link.status == "not started":
            link.begin()
    await asyncio.gather(*(link.settle() for link in given))


def init(agent: Agent) -> Json:
    workspace = agent.workspace
    return {
        "cwd": str(workspace.cwd),
        "model": agent.model.capacity.model,
        "tools": agent.loop.toolbox.names(),
        "mcp_servers": [{"name": link.name, "status": _status(link)} for link in _links(agent)],
        "permissionMode": agent.mode,
        "slash_commands": [command.name for command in slash_commands(agent)],
        "skills": [skill.name for skill in workspace.skills.for_user()],
        "agents": list(subagent_types(workspace)),
        "plugins": [{"name": plugin.name, "path": str(plugin.root)} for plugin in workspace.scopes.plugins()],
        "output_style": "default",
        "apiKeySource": key_source(agent.loop.models.choice, workspace.env) or "none",
        "claude_code_version": VERSION,
    }


def greeting(agent: Agent) -> Json:
    """The answer to `initialize`."""
    return {
        "commands": [
            {"name": one.name, "description": one.description, "argumentHint": one.hint}
            for one in slash_commands(agent)
        ],
        "agents": [
            {"name": one.name, "description": one.description}
            for one in subagent_types(agent.workspace).values()
        ],
        "output_style": "default",
        "available_output_styles": ["default"],
        "hook_on_failure_supported": True,
    }


def server_status(agent: Agent) -> Json:
    def described(link: Link) -> Json:
        tools = [
            {"name": tool.name, "description": tool.description, "annotations": {"readOnly": tool.only_reads}}
            for tool in (link.listing.tools if link.listing else ())
        ]
        about = {"name": link.name, "status": _status(link), "scope": link.server.scope, "tools": tools}
        return about | ({"error": link.complaint} if link.is_down else {})

    return {"mcpServers": list(map(described, _links(agent)))}


def context_usage(agent: Agent) -> Json:
    found = overview(agent.state, agent.model.capacity, agent.loop.resources)

    def of(field: str, *wanted: str) -> list[Json]:
        items = (item for item in found.items if item.kind in wanted and item.tokens)
        return [{field: item.name, "type": item.kind, "tokens": item.tokens} for item in items]

    return {
        "categories": [
            {"name": kind, "tokens": size, "color": ""} for kind, size in by_kind(found.items).items()
        ],
        "totalTokens": found.total,
        "maxTokens": found.window,
        "rawMaxTokens": found.window,
        "percentage": round(100 * found.total / found.window, 1),
        "model": found.model,
        "isAutoCompactEnabled": found.trigger is not None,
        **({"autoCompactThreshold": found.trigger} if found.trigger else {}),
        "memoryFiles": of("path", "instructions", "memory"),
        "mcpTools": of("serverName", "server"),
        "agents": of("agentType", "agents"),
        "gridRows": [],
    }


def _links(agent: Agent) -> list[Link]:
    servers = agent.loop.toolbox.servers
    return servers.links if servers else []


def _status(link: Link) -> str:
    return _STATUSES.get(link.status, link.status)
