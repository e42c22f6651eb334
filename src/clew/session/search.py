"""Searches all that has ever been in a session. It gives way to the event loop every few milliseconds."""

import asyncio
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec import Struct

from clew.engine.events import Notice, Pinned, Reply, SummaryWritten, ToolResult, UserMessage
from clew.engine.quoting import one_line, subject
from clew.engine.search.matching import Matches
from clew.engine.search.query import Query
from clew.engine.search.ranking import Hit, Ranking
from clew.engine.search.texts import RECALL
from clew.engine.size.counting import Count
from clew.engine.state import State
from clew.store.scan import Source, sources
from clew.store.subagents import descendants, lineage, log_of

_LINES = 3
_LINES_OF_ONE_EVENT = 30
_MOST_TOKENS = 2_500
_TURN_SECONDS = 0.005
_IN_PARTS = "[Nothing holds that as it is written. These hold parts of it.]"


class Scope(Struct, frozen=True):
    first: int = 1
    last: int = sys.maxsize
    offset: int = 0
    user_only: bool = False
    agent: str = ""
    """Whose record. With no scope at all, those of all the searcher's subagents are searched too."""

    def holds(self, source: Source) -> bool:
        if self.user_only and not isinstance(source.event, UserMessage | Pinned):
            return False
        is_echo = source.call is not None and source.call.name == RECALL
        return self.first <= source.event.id <= self.last and (self.first == self.last or not is_echo)


async def search(log: Path, state: State, text: str, scope: Scope, limit: int, count: Count) -> str:
    query = Query.of(text)
    opening, ranking = "", await _rank(log, state, query, scope)
    if not ranking.events and (parts := query.in_parts()):
        opening, ranking = _IN_PARTS, await _rank(log, state, parts, scope)
    if not ranking.events:
        where = "in this session" if scope == Scope() else "there"
        return f"Nothing {where} matches. Try other words, or a part of one."
    return ranking.render(opening, min(limit, _MOST_TOKENS), count)


async def _rank(log: Path, state: State, query: Query, scope: Scope) -> Ranking:
    ranking, turns = Ranking(query), _Turns()
    shown = {message.id: message.text for message in (*state.words.said, *state.words.pins, *state.view)}
    for within, source in _sources(log, scope, [term.needle for term in query.terms]):
        if turns.due():
            await asyncio.sleep(0)
        if not source or not scope.holds(source):
            continue
        rewound = not within and not isinstance(source.event, Pinned) and state.is_rewound(source.event.id)
        if rewound and scope.user_only:
            continue
        matches = Matches(query, _LINES_OF_ONE_EVENT if scope.first == scope.last else _LINES)
        for passage in source.passages(scope.offset):
            matches.add(passage)
            if turns.due():
                await asyncio.sleep(0)
        if matches.lines:
            label = _label(source, in_subagent=bool(within)) + (", rewound" if rewound else "")
            original = isinstance(source.event, UserMessage | Pinned | ToolResult)
            in_view = not within and _is_in_view(source, state, shown)
            ranking.add(Hit(source.event.id, label, original, in_view, matches, within))
    return ranking


def _is_in_view(source: Source, state: State, shown: Mapping[int, str]) -> bool:
    if isinstance(event := source.event, SummaryWritten):
        return event.address == state.summary.address
    return not source.file and shown.get(event.id) == event.text


def _sources(log: Path, scope: Scope, needles: list[bytes]) -> Iterator[tuple[str, Source | None]]:
    """Each with what goes before its address."""
    within = f"{scope.agent}:" if scope.agent else ""
    for path, ids in lineage(log_of(log, scope.agent) if scope.agent else log):
        yield from ((within, one if one and one.event.id in ids else None) for one in sources(path, needles))
    for agent in descendants(log) if scope == Scope() else ():
        yield from ((f"{agent}:", one) for one in sources(log_of(log, agent), needles))


def _label(source: Source, *, in_subagent: bool) -> str:
    """Who wrote a text, since only the user's has their authority."""
    match event := source.event:
        case UserMessage() | Pinned():
            return "the user"
        case Reply():
            return "a subagent" if in_subagent else "the agent"
        case ToolResult():
            what = f"output of {subject(source.call)}" if source.call else "output"
            return f"{what}: {one_line(event.outcome, 40) or 'failed'}" if event.is_error else what
        case Notice():
            return f"notice, {event.kind}"
    return "summary"


class _Turns:
    """Says when the event loop is due a turn."""

    def __init__(self) -> None:
        self._next = 0.0

    def due(self) -> bool:
        if due := (now := time.monotonic()) >= self._next:
            self._next = now + _TURN_SECONDS
        return due
