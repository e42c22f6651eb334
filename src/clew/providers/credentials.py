"""From a route to an endpoint with its key and headers. A key goes on its own vendor's route only."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from msgspec.structs import replace

from clew.providers.choice import Choice
from clew.providers.errors import NoProviderError, ProviderError
from clew.providers.routes import (
    ANTHROPIC,
    OLLAMA,
    OPENAI,
    Route,
    Vendor,
    chosen_name,
    is_local,
    route_for,
    selected_cloud,
)
from clew.providers.transport.endpoint import Endpoint
from clew.providers.transport.key_helper import KeyHelper
from clew.providers.variables import text

_OPENAI_ACCOUNT = {"OPENAI_ORG_ID": "openai-organization", "OPENAI_PROJECT_ID": "openai-project"}


def endpoint_for(route: Route, env: Mapping[str, str], choice: Choice) -> Endpoint:
    if route.vendor is ANTHROPIC and (cloud := selected_cloud(env)):
        raise ProviderError(
            f"{cloud} selects a cloud that Clew cannot use, so nothing was sent. "
            "Unset it to use another endpoint, or choose another vendor's model with --model."
        )
    variable = _key_variable(route.vendor, env)
    headers = _key_header(variable, env)
    helper = None
    if route.vendor is ANTHROPIC and not headers and choice.key_helper:
        helper = KeyHelper(choice.key_helper, choice.cwd, env, choice.on_key)
    elif variable and not headers and route.is_vendors_own:
        raise NoProviderError(
            f"No key for {route.name}. Set {variable}, or run a model on this computer with --model local, "
            "or try `clew demo`, which needs neither."
        )
    if helper:
        key_advice = "Check the key that apiKeyHelper prints."
    elif variable:
        key_advice = f"Check {variable}." if headers else f"Set {variable}."
    else:
        key_advice = (
            f"To send a key, set OPENAI_API_KEY and use --model openai/{route.model} with --base-url."
        )
    if route.url_source:
        url_advice = f"Check {route.url_source}, and that the server is running."
    else:
        url_advice = "Start it with `ollama serve`." if route.vendor is OLLAMA else "Check the network."
    if route.vendor is OPENAI:
        headers |= {header: _token(name, env) for name, header in _OPENAI_ACCOUNT.items() if text(env, name)}
    headers |= custom_headers(route.vendor, env)
    endpoint = Endpoint(_with_version(route), headers, url_advice, key_advice, helper)
    if route.vendor is OLLAMA:
        return replace(
            endpoint, model_advice=f"Fetch it with `ollama pull {route.model}`, or choose another."
        )
    if route.api == "responses" and not route.is_vendors_own:
        return replace(endpoint, path_advice=f"If it has no Responses API, use openai-chat/{route.model}.")
    return endpoint


def key_source(choice: Choice, env: Mapping[str, str]) -> str | None:
    """The variable or the setting that the chosen model's key comes from."""
    if is_local(chosen_name(choice, env)):
        return None
    vendor = route_for(choice, env).vendor
    if text(env, variable := _key_variable(vendor, env)):
        return variable
    return "apiKeyHelper" if vendor is ANTHROPIC and choice.key_helper else None


def custom_headers(vendor: Vendor, env: Mapping[str, str]) -> dict[str, str]:
    headers = {}
    for number, line in enumerate(text(env, vendor.headers_variable).splitlines(), 1):
        if found := re.fullmatch(r"([A-Za-z0-9_.-]+)\s*:\s*([ -~]*)", line.strip()):
            headers[found[1].lower()] = found[2]
        elif line.strip():
            raise ProviderError(
                f"Line {number} of {vendor.headers_variable} must have the form `Name: Value`."
            )
    return headers


def _key_variable(vendor: Vendor, env: Mapping[str, str]) -> str:
    token = "ANTHROPIC_AUTH_TOKEN"
    return token if vendor is ANTHROPIC and text(env, token) else vendor.key_variable


def _with_version(route: Route) -> str:
    parts = urlsplit(route.url)
    path = parts.path.rstrip("/")
    if route.vendor is OLLAMA:
        return parts._replace(path=path.removesuffix("/v1")).geturl()
    # The Messages API is always under /v1. OpenAI's SDK takes any path as it is, such as Open WebUI's /api.
    versioned = path.endswith("/v1") if route.vendor is ANTHROPIC else path
    return parts._replace(path=path if versioned else f"{path}/v1").geturl()


def _token(variable: str, env: Mapping[str, str]) -> str:
    key = text(env, variable)
    if not (key.isascii() and key.isprintable()):
        raise ProviderError(f"{variable} holds a character that no key has. Copy the key again.")
    return key


def _key_header(variable: str, env: Mapping[str, str]) -> dict[str, str]:
    if not (key := _token(variable, env)):
        return {}
    return {"x-api-key": key} if variable == ANTHROPIC.key_variable else {"authorization": f"Bearer {key}"}
