"""The `apiKeyHelper` command. Nothing that it prints, on either stream, reaches an error or the log."""

import asyncio
import subprocess
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import closing
from pathlib import Path

import httpx2

from clew.providers.errors import ProviderError
from clew.providers.variables import whole_number
from clew.system.environment import child_environment
from clew.system.processes import AWAIT_GATE, Processes
from clew.system.threads import Stop, in_thread

_LIFETIME_MS = 300_000  # Claude Code's default for CLAUDE_CODE_API_KEY_HELPER_TTL_MS
_TIME_LIMIT = 120.0  # seconds: enough to sign in through a browser
_LONGEST_KEY = 16_384  # bytes: servers refuse larger headers


class KeyHelper(httpx2.Auth):
    """Runs at the first request, when its key has grown old, and once more when a key is refused."""

    def __init__(
        self,
        command: str,
        cwd: Path,
        env: Mapping[str, str],
        on_key: Callable[[str], None] | None = None,
        *,
        seconds: float = _TIME_LIMIT,
    ) -> None:
        self._command, self._cwd, self._on_key, self._seconds = command, cwd, on_key, seconds
        self._env = child_environment(env, cwd)
        lifetime = whole_number(env, "CLAUDE_CODE_API_KEY_HELPER_TTL_MS", least=0)
        self._lifetime = (_LIFETIME_MS if lifetime is None else lifetime) / 1000
        self._lock = asyncio.Lock()
        self._key, self._expires = "", 0.0
        self.keys: set[str] = set()
        """All that it has given."""

    async def async_auth_flow(
        self, request: httpx2.Request
    ) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        key = await self._current(refused="")
        response = yield _signed(request, key)
        if response.status_code == 401 and (fresh := await self._current(refused=key)) != key:
            yield _signed(request, fresh)

    async def _current(self, *, refused: str) -> str:
        async with self._lock:
            if self._key == refused or time.time() >= self._expires:
                try:
                    self._key = await in_thread(self._run)
                except ProviderError:
                    if self._key == refused:  # a key that is merely old may well still work
                        raise
                self.keys.add(self._key)
                if self._on_key:
                    self._on_key(self._key)
                self._expires = time.time() + self._lifetime  # this clock runs on while a laptop sleeps
            return self._key

    def _run(self, stop: Stop) -> str:
        printed = b""
        command = ["/bin/sh", "-c", AWAIT_GATE + self._command]
        try:
            with (
                closing(Processes()) as processes,
                processes.start(
                    command, self._cwd, self._env, stderr=subprocess.DEVNULL, gated=True
                ) as child,
            ):
                for chunk in child.output(self._seconds, stop):
                    if len(printed := printed + chunk) > _LONGEST_KEY:
                        raise _failure("printed more than a key")
        except (OSError, ValueError):
            raise _failure("could not be started") from None
        if child.exit_code is None:
            raise _failure(f"gave no key in {self._seconds:g} seconds")
        if child.exit_code:
            raise _failure(f"exited with status {child.exit_code}")
        key = printed.decode(errors="replace").strip()
        if not key or not (key.isascii() and key.isprintable()):
            raise _failure("printed more than a key" if key else "printed nothing")
        return key


def _signed(request: httpx2.Request, key: str) -> httpx2.Request:
    # The command does not say whether it prints a key or a gateway's token.
    request.headers.update({"x-api-key": key, "authorization": f"Bearer {key}"})
    return request


def _failure(what: str) -> ProviderError:
    return ProviderError(f"apiKeyHelper {what}. Run it in a shell to see why: it must print the key alone.")
