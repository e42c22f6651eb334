"""Which model a loop asks: the session's, or for one turn a fallback or a skill's."""

from contextlib import suppress
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from clew.engine.events import ModelSet
from clew.engine.progress import Note, Retrying
from clew.loop.models.connections import Connections
from clew.providers.connect import Choice
from clew.providers.errors import (
    ContextOverflowError,
    ProviderError,
    UnavailableError,
    UnknownModelError,
    UnreachableError,
    is_outage,
)
from clew.providers.model import Model, Report
from clew.providers.options import effort_for
from clew.providers.routes import ANTHROPIC, Vendor, base_url_in_use, bound, chosen_name, is_local, route_for
from clew.session.journal import Journal
from clew.workspace.agents import names_vendor

_PLANNER = "opusplan"


class _StandIn(Struct, frozen=True):
    """A choice that takes the place of the session's until the turn ends."""

    replaces: Choice
    choice: Choice
    is_fallback: bool


class Models:
    current: Model
    """Set by `settle`."""

    def __init__(self, choice: Choice, connections: Connections) -> None:
        self.connections = connections
        self.choice = choice if connections.given else bound(choice, connections.env)
        """The session's. A change takes effect at the next request."""
        self._stand_in: _StandIn | None = None
        self._settled: ModelSet | None = None
        self._settled_for: tuple[Choice, Choice, bool] | None = None

    @property
    def active(self) -> Choice:
        """The session's choice, unless a fallback or a skill's stands in for it."""
        stand_in = self._stand_in
        return stand_in.choice if stand_in and stand_in.replaces == self.choice else self.choice

    @property
    def follows_skill(self) -> bool:
        return self._stand_in is not None and not self._stand_in.is_fallback

    async def settle(self, mode: str) -> ModelSet:
        """Makes `current` the model that is wanted in this mode, and returns the event that says so."""
        choice, active, is_planning = wanted = self.choice, self.active, mode == "plan"
        window = self._settled and self.current.capacity.window  # a server may state it late
        if self._settled and (self._settled_for, self._settled.window) == (wanted, window):
            return self._settled
        env = self.connections.env
        _, name = await self.connections.to(choice)  # what a resume chooses, so never a stand-in's
        if (typed := chosen_name(choice, env)).lower().startswith(_PLANNER):
            name = typed
        self.current, _ = await self.connections.to(self._for_planning(active) if is_planning else active)
        model, window = self.current.capacity.model, self.current.capacity.window
        self._settled = ModelSet(model, name, self._base_url(), window, effort_for(active, env))
        self._settled_for = wanted
        return self._settled

    async def fall_back(self, error: ProviderError, report: Report) -> bool:
        """Goes on with the next fallback that can be used, until `end_turn`. False if there is none."""
        if self.connections.given or not is_outage(error):
            return False
        failed = self.active
        for position, fallback in enumerate(failed.fallbacks):
            choice = replace(failed, model=fallback, fallbacks=failed.fallbacks[position + 1 :])
            try:
                _, name = await self.connections.to(choice)
            except ProviderError as refusal:
                report(Note(f"The fallback model {fallback} cannot be used. {refusal}"))
                continue
            report(Retrying(1, 0.0, str(error), error.status))
            report(Note(f"{self.current.capacity.model} is not available, so this turn goes on with {name}."))
            self._stand_in = _StandIn(self.choice, choice, is_fallback=True)
            return True
        return False

    def follow_skill(self, choice: Choice) -> None:
        """Uses a skill's model or effort, until `end_turn`."""
        self._stand_in = _StandIn(self.choice, choice, is_fallback=False)

    def end_turn(self) -> None:
        self._stand_in = None

    def with_model(self, choice: Choice, name: str | None) -> Choice | None:
        """`choice` with the model that a skill or an agent's definition names.

        None for an alias of another provider's: only a prefix takes the conversation elsewhere.
        """
        if not name or name == "inherit" or self.connections.given:
            return choice
        wanted = replace(choice, model=name)
        if (vendor := self._vendor(choice)) and vendor is self._vendor(wanted):
            return wanted
        return replace(wanted, base_url=None) if names_vendor(name) else None

    def for_subagent(self, effort: str | None, cache_ttl: str | None) -> Choice:
        """What it inherits. It never waits for a person, so its cache is the short one by default."""
        choice = self.active if self.follows_skill else self.choice
        name = chosen_name(choice, self.connections.env)
        return replace(
            choice, model=name, effort=effort or choice.effort, cache_ttl=cache_ttl, interactive=False
        )

    async def named(self, name: str) -> Model:
        """Another of Anthropic's models, for a question outside the conversation.

        Where Claude is reached through another vendor, the question stays there, with the current model.
        """
        if (self._stand_in and self._stand_in.is_fallback) or self._vendor(self.choice) is not ANTHROPIC:
            return self.current
        choice = replace(self.choice, model=name, effort=None, interactive=False, fallbacks=())
        return (await self.connections.to(choice))[0]

    def give_up_unproven(self, journal: Journal, error: ProviderError) -> bool:
        """After a failed turn, drops a model that has never answered, here and for a resume.

        True if the session is back with the last one that did.
        """
        tried, proven = journal.state.model, journal.state.proven_model
        if not tried or (proven and (proven.name, proven.base_url) == (tried.name, tried.base_url)):
            return False
        may_pass = isinstance(error, UnavailableError) and not isinstance(error, UnreachableError)
        if proven and not (may_pass or isinstance(error, ContextOverflowError)):
            self._go_back(proven)
            journal.record(replace(tried, name=proven.name, base_url=proven.base_url))
            journal.listener(Note(f"{tried.name} did not answer, so the session is back with {proven.name}."))
            return True
        if isinstance(error, UnknownModelError):  # a server that is only down keeps its session
            journal.record(replace(tried, name="", base_url=None))  # so a resume chooses afresh
        return False

    def _go_back(self, earlier: ModelSet) -> None:
        """To a model that this session has used, at the address that it had."""
        self.choice = replace(self.choice, model=earlier.name)
        with suppress(ProviderError):  # a bare name, with no address at all
            if self._base_url() == earlier.base_url:
                return
        unbound = replace(self.choice, base_url=earlier.base_url, base_url_for=None)
        self.choice = bound(unbound, self.connections.env)

    def _for_planning(self, choice: Choice) -> Choice:
        typed = chosen_name(choice, self.connections.env)
        is_planner = typed.lower().startswith(_PLANNER)
        return replace(choice, model=f"opus{typed[len(_PLANNER) :]}") if is_planner else choice

    def _vendor(self, choice: Choice) -> Vendor | None:
        """None for the embedded model."""
        env = self.connections.env
        return None if is_local(chosen_name(choice, env)) else route_for(choice, env).vendor

    def _base_url(self) -> str | None:
        return _without_secrets(base_url_in_use(self.choice, self.connections.env))


def _without_secrets(url: str | None) -> str | None:
    """A password or a key in the query must not reach the log."""
    parts = urlsplit(url or "")
    return url and parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()
