"""How the programs and services that speak OpenAI's formats differ."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from clew.providers import routes


class Server(Struct, frozen=True):
    name: str
    options: Mapping[str, Any] = {}
    """Further fields of every Chat request."""
    headers: Mapping[str, str] = {}
    efforts: tuple[str, ...] = ()
    """What it takes as `reasoning_effort`, for any model."""
    stand_in_signature: Mapping[str, Any] | None = None
    """The `extra_content` of a call that another model made, where every call must have one."""
    states_cost: bool = False
    may_cut: bool = False
    """It may answer a prompt that is too long from a part of it, where others refuse."""
    loads_late: bool = False
    """It loads a model at the first request, and has no window to state until then."""
    widening: str = ""
    """How the user gives it a larger window."""


_USUAL_EFFORTS = ("low", "medium", "high")

UNKNOWN = Server("The server", may_cut=True, widening="Start it with a larger context length.")
HOSTED = Server("The vendor")
OPENROUTER = Server(
    "OpenRouter",
    # Otherwise it makes a long prompt fit by cutting out the middle, and does not say so.
    options={"plugins": [{"id": "context-compression", "enabled": False}]},
    efforts=_USUAL_EFFORTS,
    states_cost=True,
)
GEMINI = Server(
    "Gemini",
    efforts=_USUAL_EFFORTS,
    stand_in_signature={"google": {"thought_signature": "skip_thought_signature_validator"}},
)
VLLM = Server("vLLM", widening="Start it with a larger --max-model-len.")
LLAMA_CPP = Server(
    "llama.cpp",
    # It closes a connection after a stream without saying so, and the next request would race it.
    headers={"connection": "close"},
    widening="Start it with a larger --ctx-size, which its slots may share.",
)
LM_STUDIO = Server(
    "LM Studio", may_cut=True, loads_late=True, widening="Load the model with a larger context length."
)
OLLAMA = Server("Ollama", may_cut=True, widening="Set CLAUDE_CODE_MAX_CONTEXT_TOKENS to a larger window.")
OLLAMA_COMPATIBLE = Server(
    "Ollama",
    may_cut=True,
    loads_late=True,
    widening="Use --model ollama/NAME, which sets the window, or start it with OLLAMA_CONTEXT_LENGTH.",
)


class Served(Struct, frozen=True):
    """What an endpoint has said of itself and of one model. The defaults are for one that said nothing."""

    server: Server = UNKNOWN
    window: int | None = None
    largest: int | None = None
    """The most that the model takes, where each request chooses the window."""
    one_slot: bool = False
    sees: bool = True
    takes_tools: bool = True


def presumed(route: routes.Route) -> Served:
    """What the model's name and the address say, before the server is asked."""
    if route.vendor is routes.OLLAMA:
        return Served(OLLAMA, one_slot=True)
    for vendor, server in ((routes.OPENROUTER, OPENROUTER), (routes.GEMINI, GEMINI)):
        if vendor in (route.vendor, route.host):
            return Served(server)
    return Served(HOSTED if route.host else UNKNOWN)
