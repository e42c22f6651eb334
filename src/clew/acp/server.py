"""The protocol's methods, and the sessions that one editor has open."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from msgspec.structs import replace

from clew.acp import history, incoming
from clew.acp.conversation import Conversation
from clew.acp.editor import Editor
from clew.acp.rpc import Code, Json, Peer, RpcError, checked
from clew.acp.setup import options_for
from clew.agent.options import Options
from clew.errors import ClewError
from clew.providers.errors import NoProviderError
from clew.store import catalogue
from clew.version import VERSION

# Zed queues responses and updates apart, and drops an update for a session that it has not registered yet.
_REGISTERING = 0.1  # seconds
_GREETING = {
    "protocolVersion": 1,
    "agentInfo": {"name": "clew", "title": "Clew", "version": VERSION},
    "authMethods": [],
    "agentCapabilities": {
        "loadSession": True,
        "promptCapabilities": {"image": True, "embeddedContext": True},
        "mcpCapabilities": {"http": True, "sse": True},
        "sessionCapabilities": {
            "list": {},
            "resume": {},
            "close": {},
            "delete": {},
            "title": {},
            "options": {},
            "additionalDirectories": {},
            "systemPrompt": {"mode": {"override": {}}},
        },
    },
}


async def serve(options: Options) -> int:
    """Until the editor closes its end."""
    # /memory and its like must name the file, and not wait on an editor that has no terminal.
    env = {name: value for name, value in options.env.items() if name not in ("VISUAL", "EDITOR")}
    options = replace(options, env=env, flags=options.flags.typed_in(options.cwd), interactive=True)
    peer = Peer()
    server = Server(peer, options)
    try:
        await peer.listen(server.handle, cancellable=["session/prompt"])
    finally:
        await server.close_sessions()
        await peer.answered()
        await server.close_sessions()  # those that were still being opened
    return 0


class Server:
    def __init__(self, peer: Peer, options: Options) -> None:
        self._peer, self._options = peer, options
        self._capabilities: Json | None = None
        """The editor's, once it has sent `initialize`."""
        self._sessions: dict[str, Conversation] = {}
        self._methods: dict[str, tuple[type, Callable[[Any], Awaitable[Json | None]]]] = {
            "initialize": (incoming.Initialize, self._initialize),
            "session/new": (incoming.Setup, self._new),
            "session/load": (incoming.Setup, partial(self._resume, replay=True)),
            "session/resume": (incoming.Setup, partial(self._resume, replay=False)),
            "session/options": (incoming.Setup, self._preview),
            "session/list": (incoming.ListSessions, self._list),
            "session/close": (incoming.InSession, self._close),
            "session/delete": (incoming.InSession, self._delete),
            "session/set_title": (incoming.SetTitle, self._set_title),
            "session/set_mode": (incoming.SetMode, self._set_mode),
            "session/set_config_option": (incoming.SetOption, self._set_option),
            "session/prompt": (incoming.Prompt, self._prompt),
            "session/cancel": (incoming.InSession, self._cancel),
        }

    async def handle(self, method: str, params: object) -> Json:
        if method not in self._methods:
            raise RpcError(f"Clew has no method {method!r}.", Code.UNKNOWN_METHOD)
        if self._capabilities is None and method != "initialize":
            raise RpcError("initialize must come first.", Code.INVALID_REQUEST)
        shape, run = self._methods[method]
        return await run(checked(params, shape)) or {}

    async def close_sessions(self) -> None:
        sessions, self._sessions = self._sessions, {}
        await asyncio.gather(*(each.close() for each in sessions.values()))

    async def _initialize(self, request: incoming.Initialize) -> Json:
        """Whichever version the editor asks for, it is told the only one that Clew has."""
        self._capabilities = request.client_capabilities or {}
        return _GREETING

    async def _new(self, setup: incoming.Setup) -> Json:
        session_id = str(uuid4())
        self._sessions[session_id] = session = await self._open(session_id, setup, is_new=True)
        asyncio.get_running_loop().call_later(_REGISTERING, session.editor.release)
        return {"sessionId": session_id, **session.first_settings()}

    async def _resume(self, setup: incoming.Setup, *, replay: bool) -> Json:
        if not (session_id := setup.session_id):
            raise RpcError("sessionId is missing.")
        is_empty = not self._log(session_id).exists()
        self._sessions[session_id] = session = await self._open(session_id, setup, is_new=is_empty)
        session.editor.release()
        if replay and not is_empty:
            await session.narrator.replay()
        session.narrator.tell_tasks(even_none=False)
        session.narrator.tell_usage()
        return session.first_settings()

    async def _preview(self, setup: incoming.Setup) -> Json:
        """The settings that a session has, or would have if it were opened."""
        if session := self._sessions.get(setup.session_id or ""):
            return session.settings
        is_new = not setup.session_id or not self._log(setup.session_id).exists()
        session = await self._open(setup.session_id or str(uuid4()), setup, is_new=is_new)
        try:
            return session.settings
        finally:
            await session.close()

    async def _list(self, request: incoming.ListSessions) -> Json:
        return history.page(request, self._options)

    async def _close(self, request: incoming.InSession) -> None:
        await self._close_if_open(request.session_id)

    async def _delete(self, request: incoming.InSession) -> None:
        await self._close_if_open(request.session_id)
        for log in history.logs_with_id(request.session_id, self._options):
            catalogue.remove(log)

    async def _set_title(self, request: incoming.SetTitle) -> Json:
        try:
            title = catalogue.valid_name(request.title)
        except ClewError as error:
            raise RpcError(str(error)) from None
        return {"title": catalogue.rename(self._log(request.session_id), title)}

    async def _set_mode(self, request: incoming.SetMode) -> None:
        await self._set_option(incoming.SetOption("mode", request.mode_id, request.session_id))

    async def _set_option(self, request: incoming.SetOption) -> Json:
        session = self._session(request.session_id)
        if not await session.set(request):
            raise RpcError(f"{request.value!r} is not on offer for {request.config_id!r}.")
        return {"configOptions": session.settings["configOptions"]}

    async def _prompt(self, request: incoming.Prompt) -> Json:
        return {"stopReason": await self._session(request.session_id).prompt(request.prompt)}

    async def _cancel(self, request: incoming.InSession) -> None:
        self._session(request.session_id).cancel()

    async def _open(self, session_id: str, setup: incoming.Setup, *, is_new: bool) -> Conversation:
        editor = Editor(self._peer, self._capabilities or {}, session_id)
        options = options_for(setup, self._options, editor)
        # Only now, so that a refused request closes nothing. Its servers and folders may have changed.
        await self._close_if_open(session_id)
        options = replace(options, session_id=session_id) if is_new else replace(options, resume=session_id)
        session = Conversation(options, editor)
        try:
            await session.open()
            for choice in setup.config_options or ():
                await session.set(choice)  # the protocol has one that is not on offer ignored
        except BaseException as error:
            await session.close()
            if isinstance(error, NoProviderError):
                raise RpcError(str(error), Code.AUTH_REQUIRED) from None
            raise
        return session

    async def _close_if_open(self, session_id: str) -> None:
        if session := self._sessions.pop(session_id, None):
            await session.close()

    def _session(self, session_id: str) -> Conversation:
        if not (session := self._sessions.get(session_id)):
            raise RpcError(
                f"The session {session_id!r} is not open.", Code.NOT_FOUND, {"sessionId": session_id}
            )
        session.editor.release()  # the editor has shown that it knows of it
        return session

    def _log(self, session_id: str) -> Path:
        """That of an open session is not written until the first prompt."""
        if session := self._sessions.get(session_id):
            return session.agent.log
        if found := history.logs_with_id(session_id, self._options):
            return found[0]
        raise RpcError(f"There is no session {session_id!r}.", Code.NOT_FOUND, {"sessionId": session_id})
