"""Reads a report out of a session. It takes no lock and changes nothing, so the session may be running."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from heapq import nlargest
from pathlib import Path

from clew.engine.cost.bill import Charge
from clew.engine.events import Media, address
from clew.replay.report.contents import Report, Stored, Subagent
from clew.replay.report.misses import Misses
from clew.replay.report.views import Views
from clew.store import subagents
from clew.store.catalogue import entries
from clew.store.files import SessionFiles
from clew.store.home import StoreError
from clew.store.log import events_from, load

_COSTLIEST = 50
_ROOM = 32 << 20  # bytes, for whole outputs and again for images: one command may have printed gigabytes


def read_report(log: Path, clew_home: Path) -> Report:
    is_torn, card = load(log).torn, subagents.own_card(log)
    views, misses = Views(first_event=(card and card.forked_at) or 1), Misses(clew_home)
    is_readable = False
    for event in events_from(log, 1):
        misses.follow(event, len(views.steps), views.state.model)
        views.follow(event)
        is_readable = True
    if not is_readable:
        raise StoreError(
            f"{log} holds no record of a Clew session. For a Claude Code transcript, use clew import first."
        )
    state = views.state
    total = state.bill.total + Charge(unpriced=views.imported)  # imported steps are not on the bill
    items, descendants = views.items.finished(state.meter, state.start), subagents.descendants(log)
    return Report(
        session=subagents.agent_of(log) or log.stem,
        title=f"{card.type}: {card.description}" if card else entries([log])[0].title,
        directory=state.start,
        notes=list(_notes(views, is_torn)),
        cost=total.cost_text,
        hit_rate=total.hit_rate,
        excess=misses.excess.cost_text,
        texts=views.items.texts,
        items=items,
        views=views.all,
        steps=views.steps,
        misses=misses.all,
        costliest=nlargest(_COSTLIEST, views.burdens(), lambda one: items[one.item].tokens * one.requests),
        stored=_stored(log, views.stored),
        images=dict(_images(log, views.items.media.values())),
        subagents=[
            Subagent(one.id, one.type, one.description)
            for one in subagents.cards(log)
            if one.id in descendants
        ],
    )


def _notes(views: Views, is_torn: bool) -> Iterator[str]:
    if views.imported:
        yield (
            f"Steps up to {views.imported:,} were imported. Their requests are rebuilt without Claude Code's "
            "prompt, tools and clearings, and their sizes are estimates. Abandoned branches come last."
        )
    if views.lost:
        yield f"The log is damaged: {views.lost:,} of its records cannot be read. The rest is shown."
    if is_torn:
        yield "The log's last record is cut off, damaged or still being written. All before it is shown."


def _stored(log: Path, items: dict[int, int]) -> list[Stored]:
    files = SessionFiles(log.with_suffix(""))
    paths = {item: files.output(address(event)) for event, item in items.items()}
    sizes = {item: path.stat().st_size for item, path in paths.items() if path.is_file()}
    texts = {}
    for item in _smallest_that_fit(sizes):
        with suppress(OSError):
            texts[item] = paths[item].read_bytes().decode(errors="replace")
    return [Stored(item, texts.get(item)) for item in paths]


def _images(log: Path, media: Iterable[Media]) -> Iterator[tuple[str, str]]:
    files, images = SessionFiles(log.with_suffix("")), list(media)
    for place in _smallest_that_fit({place: image.size for place, image in enumerate(images)}):
        if contents := files.media(image := images[place]):
            yield image.name, f"data:{image.type};base64,{b64encode(contents).decode()}"


def _smallest_that_fit(sizes: dict[int, int]) -> Iterator[int]:
    room = _ROOM
    for key in sorted(sizes, key=sizes.__getitem__):
        if (room := room - sizes[key]) >= 0:
            yield key
