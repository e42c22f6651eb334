"""The wire format of a route, with the options that the model takes and the user has asked for."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from clew.engine.size.limits import STANDARD_WINDOW, Capacity
from clew.providers.capacity import WINDOW_VARIABLE, takes_stated_window
from clew.providers.choice import Choice
from clew.providers.credentials import custom_headers, endpoint_for
from clew.providers.errors import ProviderError
from clew.providers.facts import EFFORTS, Facts, openai_generation
from clew.providers.routes import ANTHROPIC, OPENAI, Route, is_local, route_for
from clew.providers.servers import HOSTED, OPENROUTER, UNKNOWN, Served, Server
from clew.providers.variables import is_on, listed, text
from clew.wire.messages import CacheLife, MessagesWire
from clew.wire.protocol import Wire

_MILLION_BETA = "context-1m-2025-08-07"
# The generations of GPT from which each is true.
_HAS_XHIGH = (5, 2)
_LABELS_PHASES = (5, 4)
_NEEDS_RESPONSES = (5, 4)


def wire_for(
    route: Route, facts: Facts, capacity: Capacity, choice: Choice, env: Mapping[str, str], served: Served
) -> Wire:
    if not served.takes_tools:  # llama.cpp would silently drop them, but can hold a reply to a schema
        from clew.wire.constrained import ConstrainedWire

        return ConstrainedWire(route.model)
    effort = _nearest(effort_for(choice, env), _efforts(route, facts, served.server))
    match route.api:
        case "messages":
            betas, cache = _betas(route, facts, capacity, env), _cache_life(route, choice, env)
            return MessagesWire(route.model, cache=cache, thinks=facts.thinks, effort=effort, betas=betas)
        case "chat":
            return _chat(route, served.server, effort, choice, env)
        case "responses":
            return _responses(route, effort, choice)
        case "ollama":
            from clew.wire.ollama import OllamaWire

            return OllamaWire(route.model, capacity.window)


def caveats(
    route: Route, facts: Facts, choice: Choice, env: Mapping[str, str], served: Served
) -> Iterator[str]:
    """A line for each thing that the user asked for, or would expect, and will not get."""
    if effort_for(choice, env) and not _efforts(route, facts, served.server):
        yield f"No effort level is sent to {route.name}, which is not known to take one."
    if text(env, "MAX_THINKING_TOKENS"):
        yield "MAX_THINKING_TOKENS is not supported. Set CLAUDE_CODE_EFFORT_LEVEL instead."
    if text(env, WINDOW_VARIABLE) and not takes_stated_window(facts, env):
        yield f"{WINDOW_VARIABLE} does not apply to {route.model}. To compact sooner, use --autocompact."
    if _cannot_reason_with_tools(route):
        yield f"{route.model} runs with reasoning off: Chat Completions does not allow it beside tools."
    for name in choice.fallbacks:
        try:
            if not is_local(name):
                endpoint_for(route_for(replace(choice, model=name), env), env, choice)
        except ProviderError as error:
            yield f"The fallback model {name} cannot be used. {error}"


def _betas(route: Route, facts: Facts, capacity: Capacity, env: Mapping[str, str]) -> list[str]:
    betas = listed(env, "ANTHROPIC_BETAS") + listed(custom_headers(ANTHROPIC, env), "anthropic-beta")
    needs_beta = facts.million == "beta" if facts.is_claude else "claude" in route.model
    if needs_beta and capacity.window > STANDARD_WINDOW and _MILLION_BETA not in betas:
        betas.append(_MILLION_BETA)
    return betas


def _chat(route: Route, server: Server, effort: str | None, choice: Choice, env: Mapping[str, str]) -> Wire:
    from clew.wire.chat import ChatWire

    options = dict(server.options)
    if _cannot_reason_with_tools(route):
        effort = "none"
    if effort:
        options["reasoning_effort"] = effort
    caches = server is OPENROUTER and route.model.startswith("anthropic/")  # Claude caches only if asked
    if caches and (life := _cache_life(route, choice, env)):
        options["cache_control"] = {"type": "ephemeral", "ttl": life}
    # OpenAI's newer models refuse the older name, which is the only one that every other server knows.
    is_openai = route.vendor is OPENAI and server in (UNKNOWN, HOSTED)
    return ChatWire(
        route.model,
        options=options,
        limit_field="max_completion_tokens" if is_openai else "max_tokens",
        stand_in_signature=server.stand_in_signature,
        states_cost=server.states_cost,
    )


def _responses(route: Route, effort: str | None, choice: Choice) -> Wire:
    from clew.wire.responses import ResponsesWire

    generation = openai_generation(route.model)
    if generation is None:
        return ResponsesWire(route.model, scope=str(choice.cwd))
    reasoning = {"summary": "auto"} | ({"effort": effort} if effort else {})
    phases = generation >= _LABELS_PHASES
    return ResponsesWire(route.model, reasoning=reasoning, phases=phases, scope=str(choice.cwd))


def _efforts(route: Route, facts: Facts, server: Server) -> tuple[str, ...]:
    """The levels that can be sent on this route."""
    if route.api == "messages":
        return facts.efforts
    generation = openai_generation(route.model) if route.vendor is OPENAI else None
    if generation and not _cannot_reason_with_tools(route):
        return EFFORTS[: EFFORTS.index("xhigh" if generation >= _HAS_XHIGH else "high") + 1]
    return server.efforts if route.api == "chat" else ()


def _cannot_reason_with_tools(route: Route) -> bool:
    generation = openai_generation(route.model) if route.vendor is OPENAI and route.api == "chat" else None
    return bool(generation and generation >= _NEEDS_RESPONSES)


def effort_for(choice: Choice, env: Mapping[str, str]) -> str | None:
    effort = (text(env, "CLAUDE_CODE_EFFORT_LEVEL") or choice.effort or "auto").lower()
    if effort not in (*EFFORTS, "auto"):
        source = "CLAUDE_CODE_EFFORT_LEVEL" if text(env, "CLAUDE_CODE_EFFORT_LEVEL") else "The effort level"
        raise ProviderError(f"{source} is {effort!r}. Use {', '.join(EFFORTS)} or auto.")
    return None if effort == "auto" else effort


def _nearest(effort: str | None, offered: tuple[str, ...]) -> str | None:
    """The highest level that the model has, up to the one asked for."""
    allowed = EFFORTS[: EFFORTS.index(effort) + 1] if effort else ()
    return next((level for level in reversed(allowed) if level in offered), None)


def _cache_life(route: Route, choice: Choice, env: Mapping[str, str]) -> CacheLife | None:
    families = [f"_{name.upper()}" for name in ("opus", "sonnet", "haiku", "fable") if name in route.model]
    if any(is_on(env, f"DISABLE_PROMPT_CACHING{suffix}") for suffix in ("", *families)):
        return None
    if is_on(env, "FORCE_PROMPT_CACHING_5M"):
        return "5m"
    stated = text(env, "CLAUDE_CODE_PROMPT_CACHE_TTL") or choice.cache_ttl
    if stated and stated not in ("5m", "1h"):
        raise ProviderError(f"CLAUDE_CODE_PROMPT_CACHE_TTL or promptCacheTtl is {stated!r}. Use 5m or 1h.")
    if stated:
        return "1h" if stated == "1h" else "5m"
    return "1h" if choice.interactive or is_on(env, "ENABLE_PROMPT_CACHING_1H") else "5m"
