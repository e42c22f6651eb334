"""How much a model may be sent, from its facts, the user's variables and what its server has said."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from clew.engine.size.limits import STANDARD_WINDOW, Capacity, MediaLimit
from clew.providers.errors import ProviderError
from clew.providers.facts import MILLION, Facts
from clew.providers.learnt import LearntWindow
from clew.providers.routes import ANTHROPIC, OLLAMA, Route
from clew.providers.servers import Served, presumed
from clew.providers.variables import is_on, listed, whole_number
from clew.wire.messages import BINDING_BETA

WINDOW_VARIABLE = "CLAUDE_CODE_MAX_CONTEXT_TOKENS"
_NO_MILLION_VARIABLE = "CLAUDE_CODE_DISABLE_1M_CONTEXT"
_LEARNT = f"learnt from the server; {WINDOW_VARIABLE} overrides it"
_ASSUMED = "assumed"
# Ollama's own default, 4K on most machines, holds no session. An 8B model needs some 4 GB of cache for this.
OLLAMA_WINDOW = 32_768
_SMALL_WINDOW = 8_192  # the full prompt and tool list would take over a third of it
_MAX_OUTPUT = 32_000  # Claude Code's default, and what the trigger leaves room for
# Anthropic takes 100 images and a body of 32 MB. These bytes are 12 MB in base64, which every step uploads.
# No catalogue says which models lack vision, so one is taken to have it until it refuses.
_MEDIA = MediaLimit(count=100, bytes=9_000_000)


class Sizing:
    """One model's capacity, kept up to date as more is found out about its server."""

    def __init__(self, route: Route, facts: Facts, env: Mapping[str, str], clew_home: Path) -> None:
        self._route, self._facts, self._env = route, facts, env
        self._stated = whole_number(env, WINDOW_VARIABLE)
        self.learnt = LearntWindow(route, clew_home)
        self.served = presumed(route)
        self.capacity = self._capacity()

    @property
    def is_small(self) -> bool:
        """Whether the model needs the short prompt and the short tool list."""
        is_servers_limit = bool(self.served.window) or self.capacity.source == _LEARNT
        return not self.served.takes_tools or (is_servers_limit and self.capacity.window <= _SMALL_WINDOW)

    @property
    def is_guess(self) -> bool:
        """Whether the window comes from neither a catalogue, the user, nor the server's own pages."""
        return self.capacity.source in (_ASSUMED, _LEARNT)

    def discovered(self, served: Served) -> None:
        self.served = served
        self.capacity = self._capacity()
        if served.window:
            self.learnt.learn(served.window)  # for `describe`, and for a start at which the server is silent

    def shrink(self, window: int) -> None:
        self.learnt.learn(window)
        self.capacity = replace(self.capacity, window=window, source=_LEARNT)

    def notes(self) -> Iterator[str]:
        """A line for each of the server's limits that the user should hear of."""
        model, window, served = self._route.model, self.capacity.window, self.served
        widening = "" if window == served.largest else served.server.widening
        stated = self._stated or 0
        if served.window and stated > window:
            yield f"{WINDOW_VARIABLE} is {stated:,}, but {model} holds only {window:,}. {widening}".strip()
        if not served.takes_tools:
            yield f"{model}'s chat template has no tools, so it gets a few, through a JSON schema."
        elif self.is_small:
            yield f"{model} holds {window:,} tokens, so it gets the short tool list. {widening}".strip()

    def _capacity(self) -> Capacity:
        route, facts, env, served = self._route, self._facts, self._env, self.served
        window, source = self._window()
        no_million = is_on(env, _NO_MILLION_VARIABLE)
        if no_million and window > STANDARD_WINDOW:
            window, source = STANDARD_WINDOW, _NO_MILLION_VARIABLE
        max_output = whole_number(env, "CLAUDE_CODE_MAX_OUTPUT_TOKENS") or _MAX_OUTPUT
        return Capacity(
            route.model,
            window,
            min(max_output, facts.max_output or max_output),
            source,
            whole_window=route.wants_million and not no_million,
            price_step=facts.price.steps[0].above if facts.price and facts.price.steps else None,
            drops_stale_reasoning=_drops_stale_reasoning(route, facts, env),
            one_slot=served.one_slot,
            media=_MEDIA if served.sees and served.takes_tools else MediaLimit(),
        )

    def _window(self) -> tuple[int, str]:
        """With its source. The user may ask for less than the server holds, but not for more."""
        window, source = self._expected_window()
        served, stated = self.served, self._stated
        if not served.window:
            learnt = None if stated else self.learnt.read()
            return (learnt, _LEARNT) if learnt and learnt < window else (window, source)
        most = served.largest or served.window
        if stated and stated <= most:
            return window, source
        source = "asked of Ollama" if served.largest else "stated by the server"
        return (most, source) if stated else (served.window, source)

    def _expected_window(self) -> tuple[int, str]:
        """Before anything that the server has said."""
        route, facts = self._route, self._facts
        if self._stated and takes_stated_window(facts, self._env):
            return self._stated, WINDOW_VARIABLE
        if route.vendor is OLLAMA and not route.wants_million:
            return OLLAMA_WINDOW, "asked of Ollama"
        if route.wants_million and facts.million == "never" and not is_on(self._env, _NO_MILLION_VARIABLE):
            raise ProviderError(f"{route.model} has no 1M window. Leave out [1m], or choose another model.")
        if route.wants_million and (facts.million == "beta" or facts.window is None):
            return MILLION, "[1m]"
        return (facts.window, "known model") if facts.window else (STANDARD_WINDOW, _ASSUMED)


def takes_stated_window(facts: Facts, env: Mapping[str, str]) -> bool:
    """As in Claude Code, a Claude model's window is overridden only where compaction is off."""
    return not facts.is_claude or is_on(env, "DISABLE_COMPACT")


def _drops_stale_reasoning(route: Route, facts: Facts, env: Mapping[str, str]) -> bool:
    if route.vendor is not ANTHROPIC or is_on(env, "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS"):
        return False
    if BINDING_BETA in listed(env, "ANTHROPIC_BETAS"):
        return facts.thinks or not facts.is_claude  # `drop_block` is a part of adaptive thinking
    return facts.checks_prefix and route.is_vendors_own
