"""JSON-RPC 2.0 on standard input and output, a message to a line. Writes are in order, and unbuffered."""

import asyncio
import os
import re
import traceback
from collections.abc import Callable, Collection, Coroutine
from contextlib import suppress
from enum import IntEnum
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import UNSET, Struct, UnsetType

from clew.errors import ClewError
from clew.system.cancelling import cancel_once
from clew.system.stdio import parse_line, read_lines, valid_json, write_all
from clew.terminal.text import inert

Json = dict[str, Any]
Handler = Callable[[str, Any], Coroutine[Any, Any, Json]]
"""From a method and its parameters to the result."""
Shape = TypeVar("Shape")
_Id = int | str | None

_CANCEL = "$/cancel_request"
# A message's id, and the name of the field after it.
_OPENING = rb'\s*\{\s*(?:"jsonrpc":\s*"2.0",\s*)?"id":\s*(0|[1-9]\d{0,17}|"[\w-]*"),\s*"(\w+)"'


class Code(IntEnum):
    NOT_JSON = -32700
    INVALID_REQUEST = -32600
    UNKNOWN_METHOD = -32601
    INVALID_PARAMS = -32602
    FAILED = -32603
    CANCELLED = -32800
    AUTH_REQUIRED = -32000
    NOT_FOUND = -32002


class RpcError(ClewError):
    """An error response, to or from the editor."""

    def __init__(self, message: str, code: Code = Code.INVALID_PARAMS, data: Json | None = None) -> None:
        super().__init__(message)
        self.code, self.data = code, data


class _Failure(Struct, frozen=True):
    message: str = ""


class _Message(Struct, frozen=True):
    id: _Id | UnsetType = UNSET
    method: str | None = None
    params: Any = None
    result: Any = UNSET
    error: _Failure | None = None


def checked(value: object, shape: type[Shape]) -> Shape:
    try:
        return msgspec.convert({} if value is None else value, shape)
    except msgspec.ValidationError as error:
        raise RpcError(f"The editor's message is not understood: {error}.") from None


class Peer:
    """The editor's end of the connection."""

    def __init__(self) -> None:
        # The protocol keeps the two pipes to itself, so that no print and no child can get in its way.
        self._input, self._output = os.dup(0), os.dup(1)
        os.dup2(2, 1)
        with Path(os.devnull).open("rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        self._ids = count(1)
        self._awaited: dict[object, asyncio.Future[_Message]] = {}
        self._handling: dict[asyncio.Task[Json], _Message] = {}
        self._gone = asyncio.Event()

    async def listen(self, handle: Handler, cancellable: Collection[str]) -> None:
        """Until the editor goes. Each message gets a task of its own, and these begin in order."""
        self._handle, self._cancellable = handle, cancellable
        read_lines(self._input, self._take, self._gone.set)
        try:
            await self._gone.wait()
        finally:
            self._gone.set()

    async def answered(self) -> None:
        """Waits until each request in progress has its response."""
        await asyncio.gather(*self._handling, return_exceptions=True)

    def notify(self, method: str, params: Json) -> None:
        self._write({"method": method, "params": params})

    async def request(self, method: str, params: Json, shape: type[Shape]) -> Shape:
        """Raises RpcError. If it is cancelled, the editor is told, so that it can take a question down."""
        id = next(self._ids)
        self._awaited[id] = asyncio.get_running_loop().create_future()
        self._write({"id": id, "method": method, "params": params})
        try:
            response = await self._awaited[id]
        except asyncio.CancelledError:
            self.notify(_CANCEL, {"requestId": id})
            raise
        finally:
            del self._awaited[id]
        if response.error:
            raise RpcError(response.error.message, Code.FAILED)
        return checked(response.result, shape)

    def _take(self, line: bytes) -> None:
        if self._gone.is_set() or not line.strip():
            return
        try:
            message = msgspec.convert(parse_line(line), _Message)
        except ValueError as error:
            code = Code.INVALID_REQUEST if isinstance(error, msgspec.ValidationError) else Code.NOT_JSON
            self._take_unreadable(line, RpcError(f"Clew cannot read the editor's message: {error}.", code))
        else:
            self._dispatch(message)

    def _take_unreadable(self, line: bytes, error: RpcError) -> None:
        """Its start may still show its id. If so, whichever side waits on it need not wait for ever."""
        found = re.match(_OPENING, line)
        id = msgspec.json.decode(found[1]) if found else None
        if found and found[2] in (b"result", b"error"):
            self._dispatch(_Message(id, error=_Failure(str(error))))
        else:
            self._fail(id, error)

    def _dispatch(self, message: _Message) -> None:
        if message.method == _CANCEL:
            id = message.params.get("requestId") if isinstance(message.params, dict) else None
            for task, request in self._handling.items():
                if request.id == id and request.method in self._cancellable:
                    cancel_once(task)
        elif message.method is not None:
            task = asyncio.create_task(self._handle(message.method, message.params))
            self._handling[task] = message
            task.add_done_callback(self._respond)
        elif message.result is UNSET and not message.error:
            self._fail(message.id, RpcError("The message has no method.", Code.INVALID_REQUEST))
        else:
            with suppress(KeyError, asyncio.InvalidStateError):  # it has crossed the request's cancellation
                self._awaited[message.id].set_result(message)

    def _respond(self, task: asyncio.Task[Json]) -> None:
        id = self._handling.pop(task).id
        error = (
            RpcError("The request was cancelled.", Code.CANCELLED) if task.cancelled() else task.exception()
        )
        if error and not isinstance(error, ClewError | OSError):
            traceback.print_exception(error)
            error = ClewError(f"A bug in Clew: {error!r}. The editor's log has the traceback.")
        if id is UNSET:  # a notification
            return
        if error:
            self._fail(id, error if isinstance(error, RpcError) else RpcError(str(error), Code.FAILED))
        else:
            self._write({"id": id, "result": task.result()})

    def _fail(self, id: _Id | UnsetType, error: RpcError) -> None:
        """An editor shows the message, so the cause goes there."""
        body: Json = {"code": error.code, "message": inert(str(error))}
        if error.data:
            body["data"] = error.data
        self._write({"id": None if id is UNSET else id, "error": body})

    def _write(self, message: Json) -> None:
        try:
            write_all(self._output, valid_json({"jsonrpc": "2.0", **message}) + b"\n")
        except ConnectionError:
            self._gone.set()
