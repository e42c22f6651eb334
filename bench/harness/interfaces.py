"""The four ways to drive Clew, each in a process of its own, behind one `send`."""

import json
import os
import re
import subprocess
import sys
import threading
import time
from contextlib import suppress
from itertools import count
from typing import Self

import pexpect

from bench.harness.runs import PROGRAMS, Site
from support.command import CLEW
from support.server import Server
from support.sessions import SKIP

_PATIENCE = 120  # seconds


class Interface:
    """Its output is read as it comes, and only searched: a client's own work is not Clew's."""

    def __init__(self, site: Site, server: Server) -> None:
        self._project, self._env = site.project, {**site.env, **server.variables}
        self._output, self._changed = bytearray(), threading.Condition()
        self.opened_ms = 0.0

    def __enter__(self) -> Self:
        self.began = time.perf_counter()
        self._input, output = self._spawn()
        self._reader = threading.Thread(target=self._read, args=(output,), daemon=True)
        self._reader.start()
        try:
            self._greet()
        except BaseException:
            self._close()
            raise
        self.opened_ms = (time.perf_counter() - self.began) * 1000
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def send(self, text: str, shown: str) -> float:
        """Milliseconds until it has been dealt with. `shown` is a pattern for a part of the outcome."""
        with self._changed:
            self._output.clear()
        self.began = time.perf_counter()
        self._write(self._message(text))
        self._expect(shown)
        self._await_end()
        return (time.perf_counter() - self.began) * 1000

    def _write(self, text: str) -> None:
        data = text.encode()
        while data:
            data = data[os.write(self._input, data) :]

    def _expect(self, pattern: str) -> re.Match:
        searched = 0

        def found() -> re.Match | None:
            nonlocal searched
            start, searched = max(0, searched - 500), len(self._output)
            return re.search(pattern.encode(), bytes(self._output[start:]))

        with self._changed:
            if not (match := self._changed.wait_for(found, _PATIENCE)):
                raise RuntimeError(
                    f"{pattern!r} never came, after {self._output[-2000:].decode(errors='replace')}"
                )
        return match

    def _read(self, descriptor: int) -> None:
        with suppress(OSError):
            while data := os.read(descriptor, 1 << 16):
                with self._changed:
                    self._output += data
                    self._changed.notify_all()

    def _spawn(self) -> tuple[int, int]:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self._process = subprocess.Popen(self.command, cwd=self._project, env=self._env, **pipes)
        return self._process.stdin.fileno(), self._process.stdout.fileno()

    def _greet(self) -> None:
        pass

    def _await_end(self) -> None:
        self._expect(self.end)

    def _close(self) -> None:
        with self._process:
            self._process.terminate()
            self._reader.join(_PATIENCE)


class Headless(Interface):
    command = (CLEW, "-p", SKIP, "--input-format=stream-json", "--output-format=stream-json", "--verbose")
    end = r'"type": ?"result"'

    def _message(self, text: str) -> str:
        return json.dumps({"type": "user", "message": {"role": "user", "content": text}}) + "\n"


class Library(Interface):
    command = (sys.executable, "-P", PROGRAMS / "embedded.py")
    end = "\0"

    def _message(self, text: str) -> str:
        return json.dumps(text) + "\n"


class Editor(Interface):
    command = (CLEW, "acp", SKIP)
    end = '"stopReason"'

    def _greet(self) -> None:
        self._numbers = count(1)
        self._write(self._request("initialize", protocolVersion=1))
        self._expect('"agentCapabilities"')
        self._write(self._request("session/new", cwd=str(self._project), mcpServers=[]))
        self._session = self._expect(r'"result": ?{.*?"sessionId": ?"([^"]+)"')[1].decode()

    def _message(self, text: str) -> str:
        prompt = [{"type": "text", "text": text}]
        return self._request("session/prompt", sessionId=self._session, prompt=prompt)

    def _request(self, method: str, **params: object) -> str:
        request = {"jsonrpc": "2.0", "id": next(self._numbers), "method": method, "params": params}
        return json.dumps(request) + "\n"


class Terminal(Interface):
    def _spawn(self) -> tuple[int, int]:
        env = {**self._env, "TERM": "xterm-256color"}
        self._process = pexpect.spawn(str(CLEW), [SKIP], cwd=self._project, env=env, dimensions=(50, 120))
        return self._process.child_fd, self._process.child_fd

    def _greet(self) -> None:
        self._expect(r"\? for keys")

    def _message(self, text: str) -> str:
        return f"\x1b[200~{text}\x1b[201~\r"

    def _await_end(self) -> None:
        """A terminal has no mark for the end of a turn, so what was shown must do."""

    def _close(self) -> None:
        self._process.close(force=True)


INTERFACES = {"Headless": Headless, "Terminal": Terminal, "clew.Agent": Library, "ACP": Editor}
