"""From a model's name to its vendor, its wire format and its address."""

import re
from collections.abc import Mapping
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from clew.providers.choice import Choice
from clew.providers.errors import ProviderError
from clew.providers.facts import openai_generation
from clew.providers.transport.endpoint import is_web_address
from clew.providers.variables import is_on, text

Api = Literal["messages", "chat", "responses", "ollama"]


class Vendor(Struct, frozen=True):
    prefix: str
    url: str = ""
    url_variable: str = ""
    key_variable: str = ""
    headers_variable: str = ""
    api: Api = "chat"


ANTHROPIC = Vendor(
    "anthropic/",
    "https://api.anthropic.com",
    "ANTHROPIC_BASE_URL",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_CUSTOM_HEADERS",
    "messages",
)
OPENAI = Vendor(
    "openai/", "https://api.openai.com/v1", "OPENAI_BASE_URL", "OPENAI_API_KEY", "OPENAI_CUSTOM_HEADERS"
)
OPENROUTER = Vendor("openrouter/", "https://openrouter.ai/api/v1", key_variable="OPENROUTER_API_KEY")
GEMINI = Vendor(
    "gemini/", "https://generativelanguage.googleapis.com/v1beta/openai", key_variable="GEMINI_API_KEY"
)
OLLAMA = Vendor("ollama/", "http://127.0.0.1:11434", "OLLAMA_HOST", "OLLAMA_API_KEY", api="ollama")
COMPATIBLE = Vendor("")
"""Whatever `--base-url` leads to, when the model's name does not say."""

_OPENAI_APIS: dict[str, Api] = {"openai-chat/": "chat", "openai-responses/": "responses"}
_PREFIXES = {vendor.prefix: vendor for vendor in (ANTHROPIC, OPENAI, OPENROUTER, GEMINI, OLLAMA)}
_PREFIXES |= dict.fromkeys(_OPENAI_APIS, OPENAI)
_FAMILIES = {
    "opus": "claude-opus-5-5",
    "sonnet": "claude-sonnet-5-5",
    "haiku": "claude-haiku-5-5",
    "fable": "claude-fable-5-1",
}
_SYNONYMS = {"default": "opus", "best": "fable", "opusplan": "sonnet"}
_CLOUDS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
_MILLION = "[1m]"
_FLAG = "--base-url"


class Route(Struct, frozen=True):
    vendor: Vendor
    prefix: str
    model: str
    """The id that is sent."""
    wants_million: bool
    url: str
    url_source: str
    """The flag or variable that gave the URL. Empty for the vendor's default."""

    @property
    def name(self) -> str:
        plain = self.vendor is ANTHROPIC and self.model.startswith("claude-")
        return ("" if plain else self.prefix) + self.model + (_MILLION if self.wants_million else "")

    @property
    def is_vendors_own(self) -> bool:
        return self.host is self.vendor

    @property
    def host(self) -> Vendor | None:
        """The vendor whose own service this is, by whatever name it was reached."""
        name = urlsplit(self.url).hostname
        hosted = (ANTHROPIC, OPENAI, OPENROUTER, GEMINI)
        return next((vendor for vendor in hosted if urlsplit(vendor.url).hostname == name), None)

    @property
    def api(self) -> Api:
        if self.prefix != OPENAI.prefix:
            return _OPENAI_APIS.get(self.prefix, self.vendor.api)
        # Most servers behind OPENAI_BASE_URL speak only Chat. OpenAI's reasoning models need more of theirs.
        return "responses" if self.is_vendors_own or openai_generation(self.model) else "chat"


def chosen_name(choice: Choice, env: Mapping[str, str]) -> str:
    ranked = (
        choice.model,
        choice.resumed,
        env.get("ANTHROPIC_MODEL"),
        choice.setting,
        env.get("ANTHROPIC_DEFAULT_MODEL"),
    )
    return next((name.strip() for name in ranked if name and name.strip()), "default")


def is_local(name: str) -> bool:
    return name.partition("/")[0] == "local"


def bound(choice: Choice, env: Mapping[str, str]) -> Choice:
    """With its base URL tied to its vendor, so that the model can be changed without a key going astray."""
    if not choice.base_url or choice.base_url_for is not None or is_local(chosen_name(choice, env)):
        return choice
    return replace(choice, base_url_for=route_for(choice, env).vendor.prefix)


def base_url_in_use(choice: Choice, env: Mapping[str, str]) -> str | None:
    if not choice.base_url or is_local(chosen_name(choice, env)):
        return None
    return choice.base_url if route_for(choice, env).url_source == _FLAG else None


def route_for(choice: Choice, env: Mapping[str, str]) -> Route:
    typed = chosen_name(choice, env)
    name, wants_million = _without_million(typed)
    bare = name.removeprefix(ANTHROPIC.prefix).lower()
    family = _SYNONYMS.get(bare, bare)
    if family in _FAMILIES:
        older = text(env, "ANTHROPIC_SMALL_FAST_MODEL") if family == "haiku" else ""
        target = text(env, f"ANTHROPIC_DEFAULT_{family.upper()}_MODEL") or older or _FAMILIES[family]
        # The target is the gateway's own id, so a slash in it is no prefix of ours.
        vendor, (model, target_wants_million) = ANTHROPIC, _without_million(target)
        prefix, wants_million = vendor.prefix, wants_million or target_wants_million
    else:
        unprefixed = COMPATIBLE if choice.base_url and not name.startswith("claude-") else ANTHROPIC
        prefix = next((prefix for prefix in _PREFIXES if name.startswith(prefix)), unprefixed.prefix)
        vendor, model = _PREFIXES.get(prefix, COMPATIBLE), name.removeprefix(prefix)
    if not model or not model.isprintable():
        raise ProviderError(f"{typed!r} names no model. Give --model an id, as in openai/gpt-6.2-sol.")

    route = Route(vendor, prefix, model, wants_million, *_address(vendor, choice, env))
    if (
        vendor is ANTHROPIC
        and route.is_vendors_own
        and not model.startswith("claude-")
        and not selected_cloud(env)
    ):
        raise ProviderError(
            f"Unknown model {model!r}. Use opus, sonnet, haiku, fable, a claude-… id, openai/…, "
            "openrouter/…, gemini/…, ollama/… or local, or add --base-url for a server of your own."
        )
    return route


def _without_million(name: str) -> tuple[str, bool]:
    return (name[: -len(_MILLION)], True) if name.lower().endswith(_MILLION) else (name, False)


def selected_cloud(env: Mapping[str, str]) -> str | None:
    return next((name for name in _CLOUDS if is_on(env, name)), None)


def _address(vendor: Vendor, choice: Choice, env: Mapping[str, str]) -> tuple[str, str]:
    # A bare name has no other address, and is sent no key.
    if choice.base_url and (choice.base_url_for in (None, vendor.prefix) or vendor is COMPATIBLE):
        url, source = choice.base_url.strip(), _FLAG
    elif url := text(env, vendor.url_variable):
        source = vendor.url_variable
        url = _ollama_url(url) if vendor is OLLAMA else url
    else:
        return vendor.url, ""
    if not is_web_address(url):
        raise ProviderError(f"{source} is not a URL. Give one such as http://127.0.0.1:8080.")
    return url, source


def _ollama_url(typed: str) -> str:
    """OLLAMA_HOST also says where Ollama listens, so it may name every interface, and lack any part."""
    scheme, _, rest = typed.rpartition("://")
    address, slash, path = rest.partition("/")
    address = re.sub(r"^(0\.0\.0\.0|\[::\]|)(?=:\d+$|$)", "127.0.0.1", address)
    port = "" if scheme or re.search(r":\d+$", address) else ":11434"
    return f"{scheme or 'http'}://{address}{port}{slash}{path}"
