"""/context [all]"""

from collections import Counter

from clew.commands.effects import Show
from clew.errors import ClewError
from clew.loop.context.overview import ALWAYS, IN_VIEW, Itemised, Overview, by_kind, overview
from clew.loop.loop import Loop


async def context(loop: Loop, arguments: str) -> Show:
    if arguments not in ("", "all"):
        raise ClewError("/context gives the categories, and /context all each item.")
    found = overview(loop.session.state, loop.session.capacity, loop.resources)
    return Show(render(found, everything=bool(arguments)), Itemised(found) if arguments else found)


def render(found: Overview, *, everything: bool) -> str:
    compaction = f"compacts at {found.trigger:,}" if found.trigger else "auto-compaction is off"
    basis = "as the provider last counted, with the rest estimated" if found.measured else "estimated"
    lines = [f"{found.model}: window {found.window:,} ({found.window_source}), {compaction}", ""]
    waiting = [item for item in found.items if item.loads not in (ALWAYS, IN_VIEW)]
    for kind, tokens in by_kind(found.items).items():
        lines.append(f"{tokens:>9,}  {kind}")
        members = [item for item in found.items if item.kind == kind and item.tokens]
        if everything or kind in ("instructions", "memory", "server"):
            lines += [f"{item.tokens:>18,}  {item.name}" for item in members]
    lines.append(f"{found.total:>9,}  tokens in all, {basis}")
    if waiting and everything:
        lines += [
            "",
            "Costing nothing now:",
            *(f"  {item.kind}: {item.name} ({item.loads})" for item in waiting),
        ]
    elif waiting:
        kinds = Counter(item.kind for item in waiting)
        lines += [
            "",
            "Costing nothing now: " + ", ".join(f"{kind} {number}" for kind, number in kinds.items()),
        ]
    return "\n".join([*lines, "", found.suggestion, *found.warnings])
