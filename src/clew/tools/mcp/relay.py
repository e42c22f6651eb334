"""The channel to a server that lives inside the host program."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import mcp_types as types
from mcp.client._transport import TransportStreams
from mcp.shared.message import SessionMessage

from clew.errors import ClewError
from clew.tools.mcp.errors import ServerError
from clew.workspace.host import HostProgram


class Relay:
    def __init__(self, name: str, host: HostProgram | None) -> None:
        if not host:
            raise ServerError("a server of the type sdk needs a host, over --input-format stream-json")
        self._name, self._host = name, host

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[TransportStreams]:
        deliver, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        outgoing, to_send = anyio.create_memory_object_stream[SessionMessage](float("inf"))

        async def exchange(message: dict[str, Any]) -> None:
            if answer := await self._answer(message):
                with suppress(anyio.BrokenResourceError):
                    await deliver.send(SessionMessage(answer))

        async def pump() -> None:
            async for each in to_send:
                message = each.message.model_dump(mode="json", by_alias=True, exclude_unset=True)
                exchanges.start_soon(exchange, message)

        with deliver, incoming, outgoing, to_send:
            async with anyio.create_task_group() as exchanges:
                exchanges.start_soon(pump)
                yield incoming, outgoing
                exchanges.cancel_scope.cancel()

    async def _answer(self, message: dict[str, Any]) -> types.JSONRPCMessage | None:
        """Every request gets one, so that no call waits for a host that has failed."""
        is_request = "id" in message and "method" in message
        try:
            answer = await self._host.call_server(self._name, message)
            if not is_request:
                return None
            return types.jsonrpc_message_adapter.validate_python(answer, by_name=False)
        except (ClewError, ValueError) as error:
            failure = types.ErrorData(code=types.INTERNAL_ERROR, message=str(error))
            return types.JSONRPCError(jsonrpc="2.0", id=message["id"], error=failure) if is_request else None
