"""A connection on the official SDK. What leaves this module is plain data, or a ServerError."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import anyio
import httpx2
import mcp_types as types
import msgspec
from mcp import Client
from mcp.client._transport import TransportStreams
from mcp.client.oauth import AuthorizationRequiredError
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.shared.message import SessionMessage

from clew.engine.quoting import one_line
from clew.tools.mcp.errors import BadInputError, ExpiredError, LoginNeededError, LostError, ServerError
from clew.tools.mcp.listing import ListedPrompt, ListedTool, Listing
from clew.tools.mcp.program import Program
from clew.tools.mcp.relay import Relay
from clew.tools.mcp.remote import Remote
from clew.tools.mcp.schemas import Json
from clew.version import VERSION
from clew.workspace.servers.entry import Server
from clew.workspace.workspace import Workspace

Page = TypeVar("Page", bound=types.PaginatedResult)
Channel = Program | Remote | Relay

_CHANGES = (types.ToolListChangedNotification, types.PromptListChangedNotification)
_MOST_PAGES = 200  # ends a listing whose cursors go round in a circle

for _name in ("mcp", "client"):  # with no handler, the SDK's tracebacks would go to the terminal
    logging.getLogger(_name).addHandler(logging.NullHandler())


class Connection:
    def __init__(self, client: Client, channel: Channel) -> None:
        self._client = client
        self._channel = channel

    async def listing(self) -> Listing:
        client, offers = self._client, self._client.server_capabilities
        tools, prompts = [], []
        with _translated(self._channel):
            if offers.tools is not None:
                tools = [_tool(tool) for page in await _pages(client.list_tools) for tool in page.tools]
            if offers.prompts is not None:
                prompts = [
                    _prompt(each) for page in await _pages(client.list_prompts) for each in page.prompts
                ]
        instructions = (client.instructions or "").strip()
        return Listing(tuple(tools), tuple(prompts), offers.resources is not None, instructions)

    async def call(self, name: str, arguments: Json) -> Json:
        with _translated(self._channel):
            return _plain(await self._client.call_tool(name, arguments))

    async def prompt(self, name: str, arguments: dict[str, str]) -> Json:
        with _translated(self._channel):
            return _plain(await self._client.get_prompt(name, arguments))

    async def resource(self, uri: str) -> Json:
        with _translated(self._channel):
            return _plain(await self._client.read_resource(uri))

    async def resources(self) -> list[Json]:
        """Templates too."""
        with _translated(self._channel):
            pages = await _pages(self._client.list_resources)
            more = await _pages(self._client.list_resource_templates)
        return [
            *(_plain(each) for page in pages for each in page.resources),
            *(_plain(each) for page in more for each in page.resource_templates),
        ]


@asynccontextmanager
async def connect(
    server: Server,
    workspace: Workspace,
    program: Program | None,
    *,
    changed: Callable[[], None],
    lost: Callable[[LostError], None],
) -> AsyncIterator[Connection]:
    """Enter this in a task of its own: the SDK cancels that task if the network fails."""
    channel: Channel
    if server.type == "sdk":
        channel = Relay(server.name, workspace.flags.host)
    else:
        channel = program or Remote(server, workspace)
    folders = [workspace.cwd, *workspace.permissions.additional_directories]

    async def roots(context: object) -> types.ListRootsResult:
        return _roots(folders)

    async def hear(message: object) -> None:
        if isinstance(message, _CHANGES):
            changed()
        elif isinstance(message, httpx2.TransportError):
            lost(LostError("the connection was lost"))

    def client_in(mode: str) -> Client:
        return Client(
            _stdio(channel, lost) if isinstance(channel, Program) else channel.transport(),
            mode=mode,
            client_info=types.Implementation(name="clew", version=VERSION),
            list_roots_callback=roots,
            message_handler=hear,
            validate_tool_results=False,  # by then the tool has run, and the model can judge what it said
            cache=None,
        )

    with _translated(channel):
        async with AsyncExitStack() as stack:
            # The handshake comes first, since many servers exit or fall silent at any other opening.
            try:
                client = await stack.enter_async_context(client_in("legacy"))
            except* MCPError as refusals:
                if refusals.subgroup(ConnectionClosedError):
                    raise
                client = await stack.enter_async_context(client_in("auto"))
                stack.callback(asyncio.create_task(_listen(client)).cancel)
            yield Connection(client, channel)


async def _listen(client: Client) -> None:
    """Where there is no handshake, changes are announced only on request. `hear` gets them too."""
    with suppress(Exception):
        async with client.listen(tools_list_changed=True, prompts_list_changed=True) as changes:
            async for _ in changes:
                pass


@asynccontextmanager
async def _stdio(program: Program, lost: Callable[[LostError], None]) -> AsyncIterator[TransportStreams]:
    """The SDK's own transport would wait for seconds at exit, and leave the server behind after a kill."""
    deliver, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, to_send = anyio.create_memory_object_stream[SessionMessage](float("inf"))

    async def read() -> None:
        with deliver, suppress(anyio.BrokenResourceError):
            while line := await program.messages.get():
                try:
                    message = types.jsonrpc_message_adapter.validate_json(_valid(line), by_name=False)
                except ValueError:
                    program.keep_printed(line + b"\n")
                else:
                    await deliver.send(SessionMessage(message))
            lost(LostError(program.ending))

    async def write() -> None:
        async for each in to_send:
            program.send(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode())

    with deliver, incoming, outgoing, to_send:
        async with anyio.create_task_group() as pumps:
            pumps.start_soon(read)
            pumps.start_soon(write)
            yield incoming, outgoing
            pumps.cancel_scope.cancel()


def _valid(line: bytes) -> bytes:
    """A server that cuts text may leave half a character in it, for which the SDK would drop the message."""
    text = json.dumps(json.loads(line.decode(errors="replace"), strict=False), ensure_ascii=False)
    return text.encode(errors="replace")


@contextmanager
def _translated(channel: Channel) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        raise _as_ours(error, channel) from None


def _as_ours(error: Exception, channel: Channel) -> ServerError:
    status = channel.refusal if isinstance(channel, Remote) else None
    text = one_line(str(error), 2_000) or type(error).__name__
    match error:
        case ServerError():
            return error
        case AuthorizationRequiredError():
            return LoginNeededError(error.challenge)
        case ConnectionClosedError():
            return LostError(channel.ending if isinstance(channel, Program) else "the connection was lost")
        case httpx2.TransportError():
            return LostError(f"it cannot be reached: {text}")
        case httpx2.HTTPStatusError():
            return ServerError(f"it answered HTTP {error.response.status_code}")
        # For a session that they have forgotten, many servers answer 400 and not the 404 of the standard.
        case MCPError() if (
            isinstance(error, SessionNotFoundError)
            or status == 401
            or (status == 400 and "session" in text.lower())
        ):
            return ExpiredError(f"it answered HTTP {status}: {text}")
        case MCPError() if error.code == types.INVALID_PARAMS:
            return BadInputError(text)
    return ServerError(f"it answered HTTP {status}: {text}" if status else text)


async def _pages(fetch: Callable[..., Awaitable[Page]]) -> list[Page]:
    try:
        pages = [await fetch()]
    except MCPError as error:
        if error.code == types.METHOD_NOT_FOUND:  # it announces more than it has
            return []
        raise
    while pages[-1].next_cursor and len(pages) < _MOST_PAGES:
        pages.append(await fetch(cursor=pages[-1].next_cursor))
    return pages


def _tool(tool: types.Tool) -> ListedTool:
    meta = tool.meta or {}
    return ListedTool(
        tool.name,
        (tool.description or tool.title or "").strip(),
        msgspec.Raw(msgspec.json.encode(tool.input_schema)),
        only_reads=bool(tool.annotations and tool.annotations.read_only_hint),
        always_load=meta.get("anthropic/alwaysLoad") is True,
        always_ask=meta.get("anthropic/requiresUserInteraction") is True,
    )


def _prompt(prompt: types.Prompt) -> ListedPrompt:
    arguments = prompt.arguments or []
    required = tuple(each.name for each in arguments if each.required)
    names = tuple(each.name for each in arguments)
    return ListedPrompt(prompt.name, names, required, prompt.description or "")


def _roots(folders: Sequence[Path]) -> types.ListRootsResult:
    roots = [{"uri": folder.as_uri(), "name": folder.name} for folder in folders]
    return types.ListRootsResult.model_validate({"roots": roots})


def _plain(model: Any) -> Json:
    plain: Json = model.model_dump(mode="json", by_alias=True, exclude_none=True)
    return plain
