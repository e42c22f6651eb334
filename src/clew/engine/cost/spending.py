"""Where the money went. docs/usage.md states the method, and this is all of it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, get_args

from msgspec import Struct

from clew.engine.cost.bill import Charge
from clew.engine.cost.cache import CacheWatch, Miss
from clew.engine.events import ModelSet, Notice, Reply, Spent, SummaryWritten, TurnEnded
from clew.engine.quoting import unwrapped
from clew.engine.state import LogEvent, Rewrite

LONG_CONTEXT = 150_000
FLAGGED_SHARE = 0.1
EVENTS = (Reply, SummaryWritten, Spent, Notice, TurnEnded, Rewrite, ModelSet)
"""No other kind bears on spending."""

_RELAYED = "subagent "  # the purpose of a parent's copy of what a subagent's own log holds

Kind = Literal["model", "skill", "subagent", "plugin", "server"]
KINDS: tuple[Kind, ...] = get_args(Kind)
Owner = tuple[Kind, str]


class Billed(Struct, frozen=True):
    """One request."""

    event: int
    at: float
    charge: Charge
    owners: frozenset[Owner]
    miss: Miss | None = None


class Share(Struct, frozen=True):
    name: str
    share: float
    """From 0 to 1."""
    charge: Charge


class Period(Struct, frozen=True):
    label: str
    sessions: int
    total: Charge
    basis: Literal["cost", "tokens"]
    """What the shares are of. One unknown price rules out the cost."""
    shares: dict[Kind, tuple[Share, ...]]
    """The largest first. A request may count for several skills or servers, or for none."""
    long_context: Share
    missed: Share
    """The requests that missed the cache."""
    causes: tuple[Share, ...]
    """Of those misses."""
    flags: tuple[str, ...]
    """A sentence for each of those two that reaches `FLAGGED_SHARE`."""


def billed(events: Iterable[LogEvent], owners: Iterable[Owner] = ()) -> Iterator[Billed]:
    """The requests that one log's own loop made. `owners` are those of the whole log."""
    cache, always = CacheWatch(), frozenset(owners)
    skills: set[Owner] = set()
    servers: set[Owner] = set()

    def of(event: LogEvent, paid: Reply | Spent, *also: Owner, miss: Miss | None = None) -> Billed:
        named = always | skills | {("model", paid.model), *also}
        return Billed(event.id, event.at, Charge.of(paid.usage, paid.cost), named, miss)

    for event in events:
        miss = cache.after(event)
        match event:
            case Reply(imported=False):
                yield of(event, event, *servers, miss=miss)
                names = (unwrapped(call).name for call in event.calls)
                servers = {("server", name.split("__")[1]) for name in names if name.startswith("mcp__")}
            case SummaryWritten() if not event.reply.imported:
                yield of(event, event.reply)
            case Spent() if not event.purpose.startswith(_RELAYED):
                yield of(event, event)
            case Notice(kind="skill"):
                skills.add(("skill", event.name))
            case TurnEnded():
                skills.clear()


class Account:
    """Adds up requests as they come, in memory that does not grow with their number."""

    def __init__(self, label: str, since: float, plugins: Iterable[str] = ()) -> None:
        self.label, self.since = label, since
        # How the names of a plugin's skills and subagents begin, and how those of its servers do.
        self._plugins = {name: (f"{name}:", f"plugin_{name.replace('.', '_')}_") for name in plugins}
        self._sessions: set[str] = set()
        self._total = self._long = self._missed = Charge()
        self._owners: dict[Owner, Charge] = defaultdict(Charge)
        self._causes: dict[str, Charge] = defaultdict(Charge)

    def add(self, session: str, request: Billed) -> None:
        if request.at < self.since:
            return
        charge = request.charge
        self._sessions.add(session)
        self._total += charge
        for owner in request.owners:
            self._owners[owner] += charge
        for plugin, prefixes in self._plugins.items():
            if any(kind != "model" and name.startswith(prefixes) for kind, name in request.owners):
                self._owners["plugin", plugin] += charge
        if charge.usage.prompt > LONG_CONTEXT:
            self._long += charge
        if miss := request.miss:
            self._missed += charge
            self._causes[f"rewrite ({miss.detail})" if miss.cause == "rewrite" else miss.cause] += charge

    def period(self) -> Period:
        total = self._total
        by_cost = total.cost > 0 and not total.unpriced
        basis: Literal["cost", "tokens"] = "cost" if by_cost else "tokens"

        def share(name: str, charge: Charge) -> Share:
            part, whole = (charge.cost, total.cost) if by_cost else (charge.tokens, total.tokens)
            return Share(name, part / whole if whole else 0.0, charge)

        def ranked(charges: Iterable[tuple[str, Charge]]) -> tuple[Share, ...]:
            return tuple(sorted((share(*each) for each in charges), key=lambda one: (-one.share, one.name)))

        shares = {
            kind: ranked((name, charge) for (its, name), charge in self._owners.items() if its == kind)
            for kind in KINDS
        }
        long, missed = share("long context", self._long), share("cache misses", self._missed)
        flags = (
            (long, f"requests over {LONG_CONTEXT // 1000}K tokens. /clear between tasks, or /compact"),
            (missed, "requests that missed the cache"),
        )
        return Period(
            self.label,
            len(self._sessions),
            total,
            basis,
            shares,
            long,
            missed,
            ranked(self._causes.items()),
            tuple(
                f"{one.name.capitalize()}: {one.share:.0%} of the {basis} went to {what}."
                for one, what in flags
                if one.share >= FLAGGED_SHARE
            ),
        )
