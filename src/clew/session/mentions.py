"""Finds where the things that a message names have gone, within a fixed amount of reading."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from clew.engine.events import address
from clew.engine.handoff.names import without_lists
from clew.engine.quoting import one_line
from clew.engine.search.matching import Passage, line_around, shown
from clew.engine.search.mentions import mentioned_in
from clew.engine.search.query import Term
from clew.engine.search.texts import RECALL, text_of
from clew.engine.state import State
from clew.store.scan import Source, sources

# Each megabyte takes 3 to 5 ms.
_LOG_BYTES = 6 << 20
_ALL_BYTES = 8 << 20
_MOST_EVENTS = 500
_MOST_NAMES = 24
_MOST_SOUGHT = 4
_BEFORE, _QUOTED = 30, 110  # bytes


def point_out(log: Path, state: State, message: str) -> str | None:
    if not (sought := _absent(mentioned_in(message)[:_MOST_NAMES], state)):
        return None
    found: dict[Term, str] = {}
    for event_id, passage in _passages(log, state, [term.needle for term in sought]):
        lowered = passage.data.lower()
        for term in sought:
            if term not in found and (match := next(passage.matches(term.whole, lowered), None)):
                start, end = line_around(passage.data, *match.span(), _BEFORE, _QUOTED)
                quote = one_line(shown(passage.data, start, end), 2 * _QUOTED)
                found[term] = f"{address(event_id)}@{passage.offset + start} has «{quote}»"
        if len(found) == len(sought):
            break
    if not found:
        return None
    places = "; ".join(dict.fromkeys(found.values()))
    return f"This names something outside your view, which Recall brings back. Quoted as data: {places}"


def _absent(names: Sequence[str], state: State) -> list[Term]:
    """The first few that nothing in view holds."""
    if not names:
        return []
    texts = [state.preamble.context, *map(text_of, state.view)]
    view = without_lists("\n".join(texts)).encode(errors="replace").lower()
    terms = (term for term in map(Term, names) if term.needle not in view or not term.whole.search(view))
    return list(islice(terms, _MOST_SOUGHT))


def _passages(log: Path, state: State, needles: Sequence[bytes]) -> Iterator[tuple[int, Passage]]:
    """With their events' ids: the end of the log, and then stored outputs, the smallest first."""
    size = log.stat().st_size
    left = _ALL_BYTES - min(size, _LOG_BYTES)
    stored: list[tuple[int, int, Source]] = []
    found = sources(log, needles, max(0, size - _LOG_BYTES))
    events = (source for source in found if source and not state.is_rewound(source.event.id))
    for source in islice(events, _MOST_EVENTS):
        if source.file:
            stored.append((source.file.stat().st_size, source.event.id, source))
        elif not source.call or source.call.name != RECALL:
            yield from ((source.event.id, passage) for passage in source.passages())
    for _, event_id, source in sorted(stored):
        for passage in source.passages():
            if (left := left - len(passage.data)) < 0:
                return
            yield event_id, passage
