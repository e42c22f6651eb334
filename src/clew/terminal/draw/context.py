"""/context: a grid of what fills the view. Each category has a shape as well as a colour."""

from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest

from msgspec import Struct
from rich.text import Text

from clew.loop.context.overview import ALWAYS, IN_VIEW, Item, Overview
from clew.terminal.draw.page import Page, styled
from clew.terminal.text import tokens

_ROWS = 10
_LEGEND = 36  # cells


class _Category(Struct, frozen=True):
    name: str
    shape: str
    style: str
    kinds: tuple[str, ...] = ()


_OTHER = _Category("Notices", "◇", "blue")
_CATEGORIES = (
    _Category("System prompt", "◆", "blue", ("system", "environment", "mode")),
    _Category("Tools", "▲", "cyan", ("tool",)),
    _Category("MCP servers", "▼", "cyan", ("server",)),
    _Category("Instructions", "■", "yellow", ("instructions", "pin", "prohibition", "goal", "assignment")),
    _Category("Memory", "◀", "yellow", ("memory",)),
    _Category("Skills and agents", "★", "red", ("skill", "skills", "command", "agent", "agents")),
    _Category("Handoff", "◈", "magenta", ("handoff",)),
    _Category("Your messages", "▶", "green", ("your messages",)),
    _Category("Replies", "◉", "green", ("replies",)),
    _Category("Tool results", "●", "magenta", ("tool results",)),
    _OTHER,
)
_FREE = _Category("Free", "·", "dim")
_RESERVED = _Category("Past the trigger", "░", "dim")


def context_lines(found: Overview, page: Page, *, everything: bool) -> Iterator[str]:
    members: dict[_Category, list[Item]] = {category: [] for category in _CATEGORIES}
    for item in filter(lambda item: item.tokens, found.items):
        members[next((each for each in _CATEGORIES if item.kind in each.kinds), _OTHER)].append(item)
    sizes = {category: sum(item.tokens for item in items) for category, items in members.items() if items}
    limit = found.trigger or found.window
    # Of a window that is far beyond the trigger, the part in use would be too small to see.
    scale = max(found.total, found.window if 2 * limit > found.window else limit)
    rest = {_FREE: max(0, limit - found.total), _RESERVED: scale - max(limit, found.total)}

    basis = "" if found.measured else ", estimated"
    used = f"{tokens(found.total)} of {tokens(limit)} tokens ({found.total / limit:.0%}{basis})"
    yield from page.hang("", ("Context ", "bold"), used)
    compaction = f"compacts at {tokens(found.trigger)}" if found.trigger else "auto-compaction is off"
    window = f"window {tokens(found.window)} ({found.window_source})"
    yield from page.hang("", (f"{found.model} · {window} · {compaction}", "dim"))
    yield ""
    legend = [_entry(each, size, scale) for each, size in (sizes | rest).items() if size or each is _FREE]
    columns = 20 if page.width >= 42 + _LEGEND else 10
    grid = _grid(sizes, found.total, rest[_RESERVED], scale, columns)
    if page.width >= 2 * columns + 2 + _LEGEND:
        for row, entry in zip_longest(grid, legend):
            yield page.ansi(row or " " * (2 * columns - 1), *(["   ", entry] if entry else []))
    else:
        yield from map(page.fit, [*grid, Text(), *legend])
    if found.measured:
        yield from page.hang("", ("The parts are estimates, so they may not add up to the total.", "dim"))
    for category, items in members.items():
        named = [item for item in items if everything or item.kind in ("instructions", "memory", "server")]
        if named:
            yield from ("", page.fit((f"{category.shape} ", category.style), (category.name, "bold")))
        for item in named:
            size = (f"{item.tokens:>9,}  ", "dim")
            if item.loads == IN_VIEW:
                yield page.fit(size, item.name)
            else:  # it may be a path, which is of no use if it is cut
                yield from page.hang(size, item.name)
    yield from _waiting(found, page, everything=everything)
    yield ""
    yield from page.hang(("→ ", "cyan"), found.suggestion)
    for warning in found.warnings:
        yield from page.hang(("! ", "bold yellow"), warning)


def _grid(sizes: dict[_Category, int], total: int, reserved: int, scale: int, columns: int) -> list[Text]:
    """The sizes are estimates, so they are scaled to fill the cells of the total. Each gets at least one."""
    count, estimated = _ROWS * columns, max(1, sum(sizes.values()))
    shares = {each: max(1, round(size / estimated * total / scale * count)) for each, size in sizes.items()}
    while sum(shares.values()) > count:
        shares[max(shares, key=shares.__getitem__)] -= 1
    left = count - sum(shares.values())
    beyond = min(left, round(reserved / scale * count))
    shares |= {_FREE: left - beyond, _RESERVED: beyond}
    cells = [styled((each.shape, each.style)) for each, share in shares.items() for _ in range(share)]
    return [Text(" ").join(cells[start : start + columns]) for start in range(0, count, columns)]


def _entry(category: _Category, size: int, scale: int) -> Text:
    figures = f"{category.name:<18}{size:>9,}"
    return styled((f"{category.shape} ", category.style), figures, (f"{size / scale:>7.1%}", "dim"))


def _waiting(found: Overview, page: Page, *, everything: bool) -> Iterator[str]:
    waiting = [item for item in found.items if item.loads not in (ALWAYS, IN_VIEW)]
    if not waiting:
        return
    yield ""
    if everything:
        yield page.fit(("Costing nothing now", "bold"))
        for item in waiting:
            yield from page.hang("  ", f"{item.kind}: {item.name}", (f" ({item.loads})", "dim"), rest="    ")
    else:
        kinds = ", ".join(
            f"{kind} {number}" for kind, number in Counter(item.kind for item in waiting).items()
        )
        yield from page.hang("", (f"Costing nothing now: {kinds}. /context all lists each item.", "dim"))
