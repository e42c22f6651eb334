"""One server through a session. It is started when it is needed, and again if it has gone.

A task of its own holds the connection, so whatever the server does, a caller gets an answer or a ServerError.
"""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import AsyncExitStack, suppress
from functools import cache
from importlib import import_module
from threading import Thread
from typing import TYPE_CHECKING, Literal, TypeVar

from clew.engine.masking import Masker
from clew.tools.mcp.controls import Controls
from clew.tools.mcp.errors import ExpiredError, LoginNeededError, LostError, ServerError
from clew.tools.mcp.listing import Listing, ListingCache, plain_name
from clew.workspace.findings import printable_line
from clew.workspace.servers.entry import Server
from clew.workspace.workspace import Workspace

if TYPE_CHECKING:
    from clew.tools.mcp.client import Connection
    from clew.tools.mcp.program import Program

Result = TypeVar("Result")
Status = Literal["not started", "connecting", "connected", "failed", "needs login", "disabled"]

_RETRIES = (1, 2, 4, 8, 16)  # seconds, as in Claude Code
_CLOSING = 0.25  # seconds, after which a step of closing is cancelled again
_RELISTING_PAUSE = 1.0  # seconds between listings, for a server that announces changes and makes none


class Link:
    def __init__(
        self, server: Server, workspace: Workspace, controls: Controls, changed: Callable[["Link"], None]
    ) -> None:
        """`changed` hears of each change to the status or the listing."""
        self.server, self.name, self.controls = server, server.name, controls
        self.prefix = f"mcp__{plain_name(server.name)}__"
        self.title = f"MCP server {server.name}"
        self.cache = ListingCache(server, workspace.cwd, workspace.clew_home)
        self.listing = self.cache.load()
        self.status: Status = "not started" if server.enabled else "disabled"
        self.problem = ""
        self._workspace = workspace
        self._changed = changed
        self._task: asyncio.Task[None] | None = None
        self._connection: Connection | None = None
        self._settled = asyncio.Event()
        """Clear while a connection or a new listing is on its way."""
        self._needs_attention = asyncio.Event()
        """Set when the server has announced a change, or has been lost."""
        self._loss: ServerError | None = None
        self._challenge: object = None
        self._retry: asyncio.TimerHandle | None = None
        self._delays = iter(_RETRIES)
        self._settled.set()

    @property
    def is_down(self) -> bool:
        return self.status in ("failed", "needs login")

    @property
    def complaint(self) -> str:
        if self.status == "needs login":
            return f"The MCP server {self.name} needs a login: /mcp login {self.name}, or clew mcp login."
        if self.status == "disabled":
            return f"The MCP server {self.name} is disabled."
        return f"The MCP server {self.name} is not available: {self.problem}"

    def owns(self, name: str) -> bool:
        """A tool, a prompt or a section."""
        return name.startswith(self.prefix) or name == self.title

    def begin(self) -> None:
        if self.status not in ("connecting", "connected", "disabled"):
            self._settled.clear()
            self._set_status("connecting")
            self._task = asyncio.create_task(self._serve(self._task))

    async def settle(self) -> None:
        """Wait until it has connected or failed to, if it is trying."""
        await self._settled.wait()

    async def ready(self) -> "Connection":
        self.begin()
        await self.settle()
        if not self._connection:
            raise ServerError(self.complaint)
        return self._connection

    async def ask(self, request: Callable[["Connection"], Awaitable[Result]]) -> Result:
        try:
            return await self._ask(request)
        except ExpiredError:
            return await self._ask(request)

    async def stop(self, status: Status = "not started") -> None:
        self._connection = None
        self._set_status(status)
        self._settled.set()
        while self._task and not self._task.done():
            self._task.cancel()
            await asyncio.wait([self._task], timeout=_CLOSING)

    async def restart(self) -> None:
        await self.stop()
        self.begin()
        await self.settle()

    async def log_in(self, say: Callable[[str], None]) -> None:
        await self._prepare_login()
        from clew.tools.mcp.oauth import log_in

        with suppress(ServerError):
            await self.ready()  # its refusal says where to log in
        await log_in(self.server, self._workspace, self._challenge, say)
        await self.restart()

    async def log_out(self) -> None:
        await self._prepare_login()
        from clew.tools.mcp.oauth import log_out

        await self.stop()
        await log_out(self.server, self._workspace)

    async def _prepare_login(self) -> None:
        if self.server.type in ("stdio", "sdk"):
            raise ServerError(f"{self.name} is a program on this machine, which has no login.")
        if self.status == "disabled":
            raise ServerError(self.complaint)
        await sdk_loaded()

    async def _ask(self, request: Callable[["Connection"], Awaitable[Result]]) -> Result:
        connection = await self.ready()
        seconds = self.server.timeout / 1000 if self.server.timeout else self.controls.call
        unknown = "The request may still have taken effect."
        try:
            async with asyncio.timeout(seconds):
                return await request(connection)
        except TimeoutError:
            raise ServerError(
                f"The MCP server {self.name} gave no answer in {seconds:g} s. {unknown}"
            ) from None
        except (LostError, LoginNeededError) as error:
            if connection is self._connection:
                self._lose(error)
                await self.settle()
            if isinstance(error, ExpiredError):
                raise ExpiredError(self.complaint) from None
            after = f"\n{unknown} The next one reconnects." if isinstance(error, LostError) else ""
            raise ServerError(self.complaint + after) from None

    async def _serve(self, previous: asyncio.Task[None] | None) -> None:
        """One connection, from its start to its failure. It begins once the `previous` one has closed."""
        from clew.tools.mcp.program import running

        if previous:
            await asyncio.wait([previous])
        self._loss, program = None, None
        try:
            async with AsyncExitStack() as stack:
                if self.server.type == "stdio":
                    program = await stack.enter_async_context(running(self.server, self._workspace))
                await sdk_loaded()
                from clew.tools.mcp.client import connect

                opening = connect(
                    self.server, self._workspace, program, changed=self._relist, lost=self._lose
                )
                # It also bounds the unwinding of a failure, and is lifted on success.
                deadline = await stack.enter_async_context(asyncio.timeout(self.controls.startup))
                connection = await stack.enter_async_context(opening)
                self._needs_attention.clear()
                listing = await connection.listing()
                deadline.reschedule(None)
                await self._hold(connection, listing)
        except Exception as error:
            if self.status in ("connecting", "connected"):
                self._fail(error, program)

    async def _hold(self, connection: "Connection", listing: Listing) -> None:
        """Keeps the listing current until the connection is lost, and raises that loss."""
        self._connection, self.listing = connection, listing
        self._delays, self.problem = iter(_RETRIES), ""
        while not self._loss:
            self.cache.save(self.listing)
            self._set_status("connected")
            self._settled.set()
            await self._needs_attention.wait()
            self._needs_attention.clear()
            before = self.listing
            if not self._loss:
                with suppress(ServerError, TimeoutError):  # it may only be busy with a call
                    async with asyncio.timeout(self.controls.startup):
                        self.listing = await connection.listing()
            if self.listing == before and not self._loss:
                self._settled.set()
                await asyncio.sleep(_RELISTING_PAUSE)
        raise self._loss

    def _relist(self) -> None:
        if self._connection:
            self._settled.clear()
        self._needs_attention.set()

    def _lose(self, error: ServerError) -> None:
        self._loss = self._loss or error
        self._relist()

    def _fail(self, error: Exception, program: "Program | None") -> None:
        problem = str(error) or repr(error)
        if isinstance(error, TimeoutError):
            problem = f"it did not connect in {self.controls.startup:g} s (MCP_TIMEOUT)"
        if program and program.printed_last:
            problem += f". It printed: {program.printed_last}"
        secrets = {**self._workspace.env, **self.server.env, **self.server.headers, "url": self.server.url}
        self._connection, self.problem = None, printable_line(Masker(secrets).mask(problem))
        if isinstance(error, LoginNeededError):
            self._challenge = error.challenge
            self._set_status("needs login")
        else:
            routine = isinstance(error, ExpiredError) and self.status == "connected"
            self._set_status("not started" if routine else "failed")
        self._settled.set()
        is_remote_loss = not program and isinstance(error, LostError)
        if is_remote_loss and (delay := next(self._delays, None)):
            self._retry = asyncio.get_running_loop().call_later(delay, self.begin)

    def _set_status(self, status: Status) -> None:
        if self._retry:
            self._retry.cancel()
        self.status = status
        self._changed(self)


async def sdk_loaded() -> None:
    await asyncio.wrap_future(_loading())


@cache
def _loading() -> Future[None]:
    """In a daemon thread, so that neither the event loop nor an exit waits for it."""
    loading = Future[None]()
    loading.set_running_or_notify_cancel()  # no waiter can cancel it for the others

    def load() -> None:
        try:
            import_module("clew.tools.mcp.client")
            import_module("jsonschema")
        except Exception as error:
            loading.set_exception(error)
        else:
            loading.set_result(None)

    Thread(target=load, daemon=True).start()
    return loading
