"""From the user's choice to a model that can be asked."""

from collections.abc import Mapping
from pathlib import Path

from clew.engine.progress import Note
from clew.providers.capacity import Sizing
from clew.providers.choice import Choice, Description
from clew.providers.credentials import endpoint_for
from clew.providers.errors import ProviderError
from clew.providers.facts import Facts, claude_facts, openai_generation
from clew.providers.model import Model, Report
from clew.providers.options import caveats, wire_for
from clew.providers.routes import GEMINI, OPENAI, OPENROUTER, Route, chosen_name, is_local, route_for
from clew.providers.transport.client import open_client
from clew.providers.transport.http import HttpModel

__all__ = ["Choice", "Description", "connect", "describe", "facts_of"]


def describe(choice: Choice, env: Mapping[str, str], clew_home: Path) -> Description:
    """Needs no key, network or download."""
    if name := _local_name(choice, env):
        from clew.providers.local.model import describe_local

        return Description(name, describe_local(name, env, clew_home), small=True)
    route = route_for(choice, env)
    sizing = Sizing(route, facts_of(route, clew_home), env, clew_home)
    return Description(route.name, sizing.capacity, sizing.is_small)


async def connect(choice: Choice, env: Mapping[str, str], clew_home: Path, report: Report) -> Model:
    """Sends nothing to a hosted vendor. Raises NoProviderError where there is no key and no endpoint."""
    if name := _local_name(choice, env):
        from clew.providers.local.model import connect_local

        return await connect_local(name, env, clew_home, report)
    route = route_for(choice, env)
    endpoint, facts = endpoint_for(route, env, choice), facts_of(route, clew_home)
    sizing, discovery = Sizing(route, facts, env, clew_home), None
    client = open_client(endpoint, env, identified=True)
    try:
        # A key helper may wait for its user to sign in, which no look-up should.
        if sizing.served.server.may_cut and not facts.window and not endpoint.key_helper:
            from clew.providers.selfhosted.discovery import Discovery

            discovery = Discovery(client, endpoint, route.model, sizing.served)
            sizing.discovered(await discovery.ask())
        served = sizing.served
        client.headers.update(served.server.headers)
        model = HttpModel(
            wire_for(route, facts, sizing.capacity, choice, env, served),
            endpoint,
            sizing.capacity,
            env,
            price=facts.price,
            small=sizing.is_small,
            learnt=sizing.learnt,
            client=client,
            has_fallback=bool(choice.fallbacks),
        )
        for line in (*sizing.notes(), *caveats(route, facts, choice, env, served)):
            report(Note(line))
    except BaseException:
        await client.aclose()
        raise
    if not (served.server.may_cut or served.server.loads_late):
        return model
    from clew.providers.selfhosted.watched import WatchedModel

    return WatchedModel(model, sizing, discovery if served.server.loads_late else None, report)


def _local_name(choice: Choice, env: Mapping[str, str]) -> str | None:
    name = chosen_name(choice, env)
    if not is_local(name):
        return None
    if choice.base_url and choice.base_url_for is None:
        raise ProviderError(f"{name} runs inside Clew. Leave out --base-url, or name that server's model.")
    return name


def facts_of(route: Route, clew_home: Path) -> Facts:
    if facts := claude_facts(route.model):
        return facts
    # `openai/` also leads to servers of the user's own, whose models no catalogue describes.
    is_openai = route.vendor is OPENAI and (route.is_vendors_own or _is_openais(route.model))
    if not (is_openai or route.vendor in (OPENROUTER, GEMINI)):
        return Facts()
    from clew.providers.catalogue import look_up

    vendor = "google" if route.vendor is GEMINI else route.vendor.prefix.rstrip("/")
    return look_up(vendor, route.model, clew_home)


def _is_openais(model: str) -> bool:
    """gpt-oss is as large as whoever serves it has made it."""
    return bool(openai_generation(model)) or (model.startswith("gpt-") and not model.startswith("gpt-oss"))
