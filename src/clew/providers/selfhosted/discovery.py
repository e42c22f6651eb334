"""Asks a server of the user's own what it is, and how much it holds.

Every question goes to the configured endpoint, with no redirect followed. Any answer may be missing, late or
of another shape, and then says nothing.
"""

import asyncio
import json
import re
from contextlib import suppress
from typing import Any

import httpx2
from msgspec.structs import replace

from clew.providers import servers
from clew.providers.capacity import OLLAMA_WINDOW
from clew.providers.servers import Served
from clew.providers.transport.endpoint import Endpoint
from clew.wire.fields import count, string

_SECONDS = 3.0  # for all the questions together
_LONGEST_ANSWER = 8 * 2**20
# vLLM and SGLang; OpenRouter and Together; Groq; Anthropic and LiteLLM.
_WINDOW_FIELDS = ("max_model_len", "context_length", "context_window", "max_input_tokens")


class Discovery:
    def __init__(self, client: httpx2.AsyncClient, endpoint: Endpoint, model: str, start: Served) -> None:
        self._client, self._endpoint, self._model, self._start = client, endpoint, model, start
        self._root = endpoint.unversioned()
        self._found = start

    async def ask(self) -> Served:
        """Gives what was found in the time allowed."""
        self._found = self._start
        with suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS):
                await (self._ollama() if self._start.server is servers.OLLAMA else self._compatible())
        return self._found

    async def _compatible(self) -> None:
        listed = await self._models()
        entry = self._mine(listed, "id") or {}
        owners = {string(each, "owned_by") for each in listed}
        if "llamacpp" in owners:
            await self._llama_cpp()
        elif "organization_owner" in owners:
            await self._lm_studio()
        elif window := next(filter(None, (count(entry, field) for field in _WINDOW_FIELDS)), None):
            server = servers.VLLM if "vllm" in owners else self._found.server
            self._found = replace(self._found, server=server, window=window)
        elif listed and all(":" in string(each, "id") for each in listed):  # Ollama's names end in a tag
            await self._ollama_compatible()

    async def _models(self) -> list[dict[str, Any]]:
        """The page that has this model, or else the last. Only Anthropic's form of the list has several."""
        address, after = self._endpoint.at("/models"), ""
        while True:
            page = await self._get(address, query={"after_id": after} if after else None)
            listed, last = _objects(page, "data"), string(page, "last_id")
            if self._mine(listed, "id") or not page.get("has_more") or last in ("", after):
                return listed
            after = last

    async def _llama_cpp(self) -> None:
        # A router needs the model's name, and would otherwise load it before it answered.
        props = await self._get(self._root.at("/props"), query={"model": self._model, "autoload": "false"})
        window = count(props, "default_generation_settings", "n_ctx") or None
        self._found = Served(
            servers.LLAMA_CPP if window else replace(servers.LLAMA_CPP, loads_late=True),
            window,
            one_slot=count(props, "total_slots") == 1,
            sees=not _denies(props, "modalities", "vision"),
            takes_tools=not _denies(props, "chat_template_caps", "supports_tool_calls"),
        )

    async def _lm_studio(self) -> None:
        self._found = Served(servers.LM_STUDIO, one_slot=True)
        for model in _objects(await self._get(self._root.at("/api/v1/models")), "models"):
            instances = _objects(model, "loaded_instances")
            named = self._mine(instances, "id")
            if named or string(model, "key") == self._model:
                instance = named or next(iter(instances), {})
                self._found = Served(
                    servers.LM_STUDIO,
                    count(instance, "config", "context_length") or None,
                    one_slot=count(instance, "config", "parallel") <= 1,
                    sees=not _denies(model, "capabilities", "vision"),
                )
                return

    async def _ollama(self) -> None:
        shown, loaded = await asyncio.gather(self._show(), self._loaded())
        about = shown.get("model_info")
        if trained := count(about, f"{string(about, 'general.architecture')}.context_length"):
            # A larger instance that is already loaded is kept, as any other size would load it again.
            wanted = _own_window(shown) or max(OLLAMA_WINDOW, loaded or 0)
            self._found = Served(
                servers.OLLAMA, min(trained, wanted), trained, one_slot=True, sees=_sees(shown)
            )

    async def _ollama_compatible(self) -> None:
        shown, loaded = await asyncio.gather(self._show(), self._loaded())
        if "model_info" in shown:
            window = loaded or _own_window(shown)
            self._found = Served(servers.OLLAMA_COMPATIBLE, window, one_slot=True, sees=_sees(shown))

    async def _show(self) -> dict[str, Any]:
        return await self._get(self._root.at("/api/show"), body={"model": self._model})

    async def _loaded(self) -> int | None:
        running = _objects(await self._get(self._root.at("/api/ps")), "models")
        return count(self._mine(running, "name"), "context_length") or None

    def _mine(self, entries: list[dict[str, Any]], key: str) -> dict[str, Any] | None:
        names = (self._model, f"{self._model}:latest")
        return next((entry for entry in entries if string(entry, key) in names), None)

    async def _get(
        self, address: str, *, query: dict[str, str] | None = None, body: dict[str, str] | None = None
    ) -> dict[str, Any]:
        url, received = httpx2.URL(address), bytearray()
        with suppress(httpx2.RequestError, ValueError, RecursionError):
            url = url.copy_merge_params(query) if query else url
            async with self._client.stream("POST" if body else "GET", url, json=body) as response:
                async for piece in response.aiter_bytes():
                    received += piece
                    if len(received) > _LONGEST_ANSWER:
                        return {}
            if response.is_success and isinstance(answer := json.loads(received), dict):
                return answer
        return {}


def _objects(holder: dict[str, Any], key: str) -> list[dict[str, Any]]:
    found = holder.get(key)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []


def _denies(holder: dict[str, Any], group: str, ability: str) -> bool:
    abilities = holder.get(group)
    return isinstance(abilities, dict) and abilities.get(ability) is False


def _own_window(shown: dict[str, Any]) -> int | None:
    """From the model's Modelfile."""
    found = re.search(r"^num_ctx +([1-9]\d*)$", string(shown, "parameters"), re.MULTILINE)
    return int(found[1]) if found else None


def _sees(shown: dict[str, Any]) -> bool:
    abilities = shown.get("capabilities")
    return not isinstance(abilities, list) or "vision" in abilities
