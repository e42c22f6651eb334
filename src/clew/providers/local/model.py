"""`--model local`: a model that Clew fetches, serves on loopback and stops, with no key and at no cost."""

import asyncio
import secrets
import tempfile
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from importlib.util import find_spec
from pathlib import Path

from clew.engine.events import Reply, Usage
from clew.engine.progress import Note
from clew.engine.request import Request
from clew.engine.size.limits import Capacity
from clew.providers.capacity import WINDOW_VARIABLE
from clew.providers.errors import ProviderError, UnavailableError
from clew.providers.local.jobs import LONGEST_WAIT, Fetch, Serve
from clew.providers.local.process import Worker, start_worker
from clew.providers.local.weights import Weights, locate, trained_window
from clew.providers.model import Model, Report
from clew.providers.transport.endpoint import Endpoint
from clew.providers.transport.http import HttpModel
from clew.providers.variables import whole_number
from clew.wire.constrained import ConstrainedWire

DEFAULT_DOWNLOAD = "Qwen3.5-4B, a download of about 2.7 GB"

_LARGEST_WINDOW = 16_384  # for a 3B model, 1.2 GB of cache, and many minutes for a CPU to fill
_LONGEST_REPLY = 4_096  # a file of some 400 lines
_EXTRA = ("xllamacpp", "huggingface_hub", "gguf")
_DYING_SECONDS = 1.0  # a process drops its connections a moment before it is seen to have ended
# No proxy, no timeout and no retry: the server is Clew's own, and what fails once there fails again.
_HTTP_SETTINGS = {"API_TIMEOUT_MS": str(LONGEST_WAIT * 1000), "CLAUDE_CODE_MAX_RETRIES": "0"}


class LocalModel:
    small = True

    def __init__(self, http: HttpModel, worker: Worker, resources: AsyncExitStack) -> None:
        self.capacity = http.capacity
        self._http = http
        self._worker = worker
        self._resources = resources

    async def reply(self, request: Request, report: Report, *, patience: float | None = None) -> Reply:
        """Cancelling it closes the connection, at which llama.cpp stops work."""
        try:
            return await self._http.reply(request, report, patience=patience)
        except UnavailableError:
            with suppress(TimeoutError):
                cause = await asyncio.wait_for(self._worker.cause_of_death(), _DYING_SECONDS)
                raise ProviderError(
                    f"The local model stopped: {cause}. Start again with --continue, "
                    f"and lower {WINDOW_VARIABLE} if memory is short."
                ) from None
            raise

    def cost(self, usage: Usage) -> float:
        return 0.0

    async def close(self) -> None:
        await self._resources.aclose()


def describe_local(name: str, env: Mapping[str, str], clew_home: Path) -> Capacity:
    return _capacity(name, locate(name, env, clew_home), env)


async def connect_local(name: str, env: Mapping[str, str], clew_home: Path, report: Report) -> Model:
    weights = locate(name, env, clew_home)
    asked = whole_number(env, WINDOW_VARIABLE)
    if not all(map(find_spec, _EXTRA)):
        raise ProviderError(
            "The local model's packages are not installed. In Clew's checkout, run: pip install '.[local]'"
        )
    if weights.repository and not weights.path.exists():
        async with start_worker(env) as worker:
            if error := (await worker.ask(Fetch(weights.repository, str(weights.path)))).error:
                raise ProviderError(f"Cannot fetch {weights.repository}: {error}")
    capacity = _capacity(name, weights, env)
    if asked and asked > capacity.window:
        report(Note(f"{WINDOW_VARIABLE} is {asked:,}, but this model holds only {capacity.window:,} tokens."))
    return await _serve(weights.path, capacity, env)


def _capacity(name: str, weights: Weights, env: Mapping[str, str]) -> Capacity:
    asked = whole_number(env, WINDOW_VARIABLE)
    window, source = (asked, WINDOW_VARIABLE) if asked else (_LARGEST_WINDOW, "the limit for local models")
    if not weights.path.exists():
        source = source if asked else "assumed until it is downloaded"
    elif (trained := trained_window(weights.path)) <= window:
        window, source = trained, "the model's file"
    max_output = whole_number(env, "CLAUDE_CODE_MAX_OUTPUT_TOKENS") or min(_LONGEST_REPLY, window // 4)
    return Capacity(name, window, max_output, source, one_slot=True)


async def _serve(path: Path, capacity: Capacity, env: Mapping[str, str]) -> LocalModel:
    key = secrets.token_hex(16)  # other users of this machine, and web pages, can reach loopback too
    async with AsyncExitStack() as resources:
        log = resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        worker = await resources.enter_async_context(start_worker(env, log))
        answer = await worker.ask(Serve(str(path), capacity.window, key))
        if answer.error:
            raise ProviderError(
                f"Cannot load {path}: {answer.error}. Download it again, "
                f"or lower {WINDOW_VARIABLE} if memory is short."
            )
        # llama.cpp closes a connection after a stream without saying so, and the next request would race it.
        endpoint = Endpoint(f"{answer.address}/v1", {"authorization": f"Bearer {key}", "connection": "close"})
        http = HttpModel(ConstrainedWire(capacity.model), endpoint, capacity, _HTTP_SETTINGS)
        resources.push_async_callback(http.close)
        return LocalModel(http, worker, resources.pop_all())
