"""A stdio server's process. It starts while the SDK is still loading, and never outlives Clew."""

import asyncio
import codecs
import math
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from clew.system.environment import child_environment
from clew.system.processes import Processes
from clew.system.threads import Stop, in_thread
from clew.workspace.servers.entry import Server
from clew.workspace.workspace import Workspace

_LONGEST_MESSAGE = 128 << 20  # bytes: several times the largest image that a provider takes
_PIPE = 1 << 16
_KEPT_OUTPUT = 600  # bytes: the end of a traceback


class Program:
    def __init__(self, stdin: asyncio.WriteTransport) -> None:
        self._stdin = stdin
        self._printed = b""
        self.messages: asyncio.Queue[bytes | None] = asyncio.Queue()
        """None follows the last."""
        self.ending = ""
        """Why it is no longer running."""

    @property
    def printed_last(self) -> str:
        """The end of all that it printed other than messages."""
        lines = self._printed.decode(errors="replace").splitlines()
        if (
            len(self._printed) == _KEPT_OUTPUT
        ):  # what was cut may be half of a secret, which no mask would find
            lines = lines[1:] or [lines[0].partition(" ")[2]]
        return " | ".join(filter(None, map(str.strip, lines)))

    def send(self, message: bytes) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(message + b"\n")

    def keep_printed(self, text: bytes) -> None:
        self._printed = (self._printed + text)[-_KEPT_OUTPUT:]

    def follow(
        self,
        command: list[str],
        cwd: Path,
        env: dict[str, str],
        pipes: tuple[int, int],
        deliver: Callable[[bytes], object],
        stop: Stop,
    ) -> str:
        """Blocks until the process has ended, and says how it did."""
        processes, pending = Processes(), bytearray()
        try:
            with processes.start(command, cwd, env, stdin=pipes[0], stderr=pipes[1]) as child:
                for chunk in child.output(math.inf, stop):
                    *ends, rest = chunk.split(b"\n")
                    for end in ends:
                        line = bytes(pending + end).strip().removeprefix(codecs.BOM_UTF8)
                        pending.clear()
                        if line.startswith(b"{"):
                            deliver(line)
                        else:
                            self.keep_printed(line + b"\n")
                    pending += rest
                    if len(pending) > _LONGEST_MESSAGE:
                        return f"it sent a message of over {_LONGEST_MESSAGE >> 20} MB"
                return f"it exited with code {child.exit_code}"
        except (OSError, ValueError) as error:
            return f"{command[0]} cannot be run: {getattr(error, 'strerror', error)}"
        finally:
            processes.close()
            for pipe in pipes:
                os.close(pipe)


@asynccontextmanager
async def running(server: Server, workspace: Workspace) -> AsyncIterator[Program]:
    loop = asyncio.get_running_loop()
    (its_input, ours), (errors, its_errors) = os.pipe(), os.pipe()
    stdin, _ = await loop.connect_write_pipe(asyncio.Protocol, os.fdopen(ours, "wb", 0))
    program = Program(stdin)
    env = child_environment(workspace.env, workspace.cwd) | server.env

    def read_errors() -> None:
        with suppress(BlockingIOError):
            program.keep_printed(text := os.read(errors, _PIPE))
            if not text:
                loop.remove_reader(errors)

    def deliver(message: bytes) -> None:
        loop.call_soon_threadsafe(program.messages.put_nowait, message)

    async def follow() -> None:
        command, pipes = [server.command, *server.args], (its_input, its_errors)
        program.ending = await in_thread(
            lambda stop: program.follow(command, workspace.cwd, env, pipes, deliver, stop)
        )
        read_errors()
        program.messages.put_nowait(None)

    os.set_blocking(errors, False)
    loop.add_reader(errors, read_errors)
    following = asyncio.create_task(follow())
    try:
        yield program
    finally:
        if not stdin.is_closing():
            stdin.abort()  # a server in a container gets no signal, but sees its input end
        following.cancel()
        while not following.done():  # it is killed if it ignores the first signal, so this is short
            with suppress(asyncio.CancelledError):
                await asyncio.wait([following])
        loop.remove_reader(errors)
        os.close(errors)
