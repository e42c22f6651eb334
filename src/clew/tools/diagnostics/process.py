"""JSON-RPC with a language server's process, which never outlives Clew.

Its output is parsed in a thread of its own, so a flood of it fills a pipe, and holds nothing else up.
"""

import asyncio
import io
import logging
import math
import os
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from lsprotocol.converters import get_converter
from pygls.client import JsonRPCClient
from pygls.exceptions import JsonRpcException
from pygls.io_ import run

from clew.system.environment import find_program
from clew.system.processes import Processes
from clew.system.threads import Stop, in_thread
from clew.tools.diagnostics.problem import ServerError

_LONGEST_MESSAGE = 64 << 20  # bytes
_LONGEST_HEADER = 1 << 16

logging.getLogger("pygls").addHandler(logging.NullHandler())  # or each unknown notification reaches stderr


class Process:
    def __init__(self, handlers: Mapping[str, Callable[[Any], object]]) -> None:
        """The handlers are called in the reading thread, with plain JSON values."""
        self._loop = asyncio.get_running_loop()
        self._rpc = JsonRPCClient(converter_factory=get_converter)
        for method, handler in handlers.items():
            self._rpc.feature(method)(_as_function(handler))
        self._rpc.protocol.set_writer(self)
        self._input: asyncio.WriteTransport | None = None
        self._following: asyncio.Task[str] | None = None

    async def start(self, command: Sequence[str], cwd: Path, env: Mapping[str, str]) -> None:
        if not (program := command[0] if "/" in command[0] else find_program(command[0], env)):
            raise ServerError(f"{command[0]} is not on PATH")
        its, ours = os.pipe()
        self._input, _ = await self._loop.connect_write_pipe(asyncio.Protocol, os.fdopen(ours, "wb", 0))
        self._following = asyncio.create_task(
            in_thread(lambda stop: self._follow([program, *command[1:]], cwd, env, its, stop))
        )

    @property
    def is_running(self) -> bool:
        return bool(self._following and not self._following.done())

    def notify(self, method: str, params: object) -> None:
        self._rpc.protocol.notify(method, params)

    async def request(self, method: str, params: object) -> Any:
        """Raises JsonRpcException for the server's own refusal."""
        return await self.unless_ended(self._rpc.protocol.send_request_async(method, params))

    async def unless_ended(self, awaited: "asyncio.Future[Any]") -> Any:
        assert self._following
        try:
            await asyncio.wait([awaited, self._following], return_when=asyncio.FIRST_COMPLETED)
            if not awaited.done():
                raise ServerError(self._following.result())
            return awaited.result()
        finally:
            awaited.cancel()

    def write(self, data: bytes) -> None:
        self._loop.call_soon_threadsafe(self._write, data)

    def close(self) -> None:
        """A server in a container gets no signal, but sees its input end."""
        if self._input and not self._input.is_closing():
            self._input.abort()

    async def end(self, seconds: float) -> None:
        """It has that long to exit by itself."""
        if not self._following:
            return
        try:
            await asyncio.wait([self._following], timeout=seconds)
        finally:
            self.close()
            self._following.cancel()
            await asyncio.wait([self._following])

    def _write(self, data: bytes) -> None:
        if self._input and not self._input.is_closing():
            self._input.write(data)

    def _follow(
        self, command: Sequence[str], cwd: Path, env: Mapping[str, str], stdin: int, stop: Stop
    ) -> str:
        """Blocks until the process has ended, and says how it did."""
        processes = Processes()
        try:
            with processes.start(command, cwd, env, stdin=stdin, stderr=subprocess.PIPE) as child:
                reader = _Reader(_Chunks(child.output(math.inf, stop), stop))
                run(threading.Event(), reader, self._rpc.protocol)
                said = child.errors.decode(errors="replace").strip()
                return f"it exited with code {child.exit_code}{f': {said}' if said else ''}"
        except (OSError, ValueError, JsonRpcException) as error:
            return f"{command[0]}: {getattr(error, 'strerror', error)}"
        finally:
            processes.close()
            os.close(stdin)


def _as_function(handler: Callable[[Any], object]) -> Callable[[Any], object]:
    """pygls sets attributes on a handler, which a method cannot take."""
    return lambda params: handler(params)


class _Chunks(io.RawIOBase):
    """A child's output as a file, which is what pygls reads."""

    def __init__(self, chunks: Iterator[bytes], stop: Stop) -> None:
        self._chunks, self._stop, self._left = chunks, stop, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._stop.check()
        self._left = self._left or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._left))
        buffer[:size], self._left = self._left[:size], self._left[size:]
        return size


class _Reader:
    """No line, and no length that a header claims, can exhaust the memory."""

    def __init__(self, raw: io.RawIOBase) -> None:
        self._stream = io.BufferedReader(raw)

    def readline(self) -> bytes:
        return self._stream.readline(_LONGEST_HEADER)

    def read(self, n: int) -> bytes:
        if n > _LONGEST_MESSAGE:
            raise ValueError(f"it sent a message of over {_LONGEST_MESSAGE >> 20} MB")
        return self._stream.read(n)
