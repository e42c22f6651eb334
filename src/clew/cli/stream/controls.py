"""The control requests that a host may send."""

import uuid
from collections.abc import Callable, Mapping

from msgspec import Struct

from clew.agent.agent import Agent
from clew.cli.result import Json
from clew.cli.stream import setup
from clew.cli.stream.approvals import set_mode
from clew.cli.stream.incoming import checked
from clew.errors import ClewError
from clew.session import timeline
from clew.tools.mcp.link import Link


class _Control(Struct, frozen=True, tag_field="subtype", forbid_unknown_fields=True):
    """An unknown field is refused, as it may be one that limits the request, such as `dry_run`."""


class _Interrupt(_Control, frozen=True, tag="interrupt"):
    pass


class _SetModel(_Control, frozen=True, tag="set_model"):
    model: str | None = None


class _SetMode(_Control, frozen=True, tag="set_permission_mode"):
    mode: str


class _ContextUsage(_Control, frozen=True, tag="get_context_usage"):
    pass


class _RewindFiles(_Control, frozen=True, tag="rewind_files"):
    user_message_id: str


class _StopTask(_Control, frozen=True, tag="stop_task"):
    task_id: str


class _ServerStatus(_Control, frozen=True, tag="mcp_status"):
    pass


class _Reconnect(_Control, frozen=True, tag="mcp_reconnect", rename="camel"):
    server_name: str


class _Toggle(_Control, frozen=True, tag="mcp_toggle", rename="camel"):
    server_name: str
    enabled: bool


_KNOWN = {kind.__struct_config__.tag: kind for kind in _Control.__subclasses__()}


def message_id(agent: Agent, event: int) -> str:
    """The same after a resume, so that a host can keep it."""
    return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{agent.session_id} {event}"))


class Controls:
    def __init__(self, agent: Agent, interrupt: Callable[[], None], named: Mapping[str, str]) -> None:
        """`named` leads from a host's own ids for its messages to Clew's."""
        self._agent, self._interrupt, self._named = agent, interrupt, named
        self._first_model = agent.models.choice.model

    async def obey(self, request: object) -> Json:
        agent, subtype = self._agent, str(checked(request, Json, "The request").get("subtype"))
        if subtype == "initialize":
            raise ClewError("initialize must be the first line of the input, and the only one of its kind.")
        if subtype not in _KNOWN:
            raise ClewError(f"The control request {subtype} is not supported.")
        match control := checked(request, _KNOWN[subtype], subtype):
            case _Interrupt():
                self._interrupt()
            case _SetModel():
                await agent.set_model(control.model or self._first_model)
            case _SetMode():
                set_mode(agent, control.mode)
                return {"mode": agent.mode}
            case _ContextUsage():
                return setup.context_usage(agent)
            case _RewindFiles():
                return {"canRewind": True, "message": await self._rewind(control.user_message_id)}
            case _StopTask():
                await agent.send(f"/clew:tasks stop {control.task_id}")
            case _ServerStatus():
                await setup.connect_given_servers(agent)
                return setup.server_status(agent)
            case _Toggle(enabled=False):
                await self._link(control.server_name).stop("disabled")
            case _Toggle() | _Reconnect():
                await (link := self._link(control.server_name)).restart()
                if link.is_down:
                    raise ClewError(link.complaint)
        return {}

    async def _rewind(self, id: str) -> str:
        agent = self._agent
        if agent.is_busy:
            raise ClewError("Files cannot be rewound during a turn. Interrupt it first.")
        for moment in timeline.moments(agent.log):
            if message_id(agent, moment.id) == self._named.get(id, id):
                return (await agent.send(f"/rewind {moment.address} code force")).text
        raise ClewError(f"There is no prompt {id} in this session. --replay-user-messages gives their ids.")

    def _link(self, name: str) -> Link:
        if not (servers := self._agent.loop.toolbox.servers):
            raise ClewError(f"There is no MCP server named {name}.")
        return servers.named(name)
