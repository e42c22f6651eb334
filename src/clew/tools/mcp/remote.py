"""The channel to a server over HTTP: its headers, its login and its transport."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, closing
from subprocess import PIPE

import httpx2
import msgspec
from mcp.client._transport import TransportStreams
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from clew.system.environment import child_environment
from clew.system.processes import AWAIT_GATE, Processes
from clew.system.threads import Stop, in_thread
from clew.tools.mcp.errors import ServerError
from clew.tools.mcp.oauth import http_client, stored_login
from clew.workspace.servers.entry import Server
from clew.workspace.workspace import Workspace

_HELPER_SECONDS = 10  # as in Claude Code
_FAREWELL = httpx2.Timeout(0.2)  # for the request that ends a session, whose answer nobody needs


class Remote:
    def __init__(self, server: Server, workspace: Workspace) -> None:
        self._server = server
        self._workspace = workspace
        self.refusal: int | None = None
        """The HTTP status of the latest message, if it was refused."""

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[TransportStreams]:
        server, workspace = self._server, self._workspace
        client = http_client(server.url, workspace.env)
        client.headers.update(server.headers)
        if server.headers_helper:
            client.headers.update(await in_thread(self._ask_helper))
        if "authorization" not in client.headers and not httpx2.URL(server.url).userinfo:
            client.auth = await stored_login(server, workspace)
        client.timeout = httpx2.Timeout(None)  # whoever waits for an answer has a deadline
        client.event_hooks = {"request": [self._sending], "response": [self._answered]}
        if server.type == "sse":
            # Either transport would otherwise end the session at a result of 1 MB, such as a screenshot.
            events = sse_client(server.url, httpx_client_factory=lambda **_: client, max_sse_event_size=None)  # type: ignore[arg-type]
            async with events as streams:
                yield streams
        else:
            async with (
                client,
                streamable_http_client(server.url, http_client=client, max_sse_event_size=None) as streams,
            ):
                yield streams

    async def _sending(self, request: httpx2.Request) -> None:
        if request.method == "DELETE":
            request.extensions["timeout"] = _FAREWELL.as_dict()

    async def _answered(self, response: httpx2.Response) -> None:
        if response.request.method == "POST" or self._server.type == "sse":
            self.refusal = response.status_code if response.is_error else None

    def _ask_helper(self, stop: Stop) -> Mapping[str, str]:
        server, cwd = self._server, self._workspace.cwd
        env = child_environment(self._workspace.env, cwd) | server.env
        env |= {"CLAUDE_CODE_MCP_SERVER_NAME": server.name, "CLAUDE_CODE_MCP_SERVER_URL": server.url}
        command = ["/bin/sh", "-c", AWAIT_GATE + (server.headers_helper or "")]
        with (
            closing(Processes()) as processes,
            processes.start(command, cwd, env, stderr=PIPE, gated=True) as child,
        ):
            printed = b"".join(child.output(_HELPER_SECONDS, stop))
        if child.exit_code is None:
            raise ServerError(f"its headersHelper took over {_HELPER_SECONDS} s")
        if child.exit_code:
            said = child.errors.decode(errors="replace").strip()
            raise ServerError(f"its headersHelper exited with code {child.exit_code}: {said}")
        try:
            return msgspec.json.decode(printed, type=dict[str, str])
        except ValueError:
            raise ServerError("its headersHelper did not print a JSON object of strings") from None
