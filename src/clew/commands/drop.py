"""/drop [address…]"""

import re

from clew.commands.picking import UNCHANGED, pick
from clew.engine.events import address
from clew.engine.rewrites.dropping import droppable, dropped
from clew.errors import ClewError
from clew.loop.loop import Loop
from clew.loop.menus import Option

_LISTED = 15


async def drop(loop: Loop, arguments: str) -> str:
    state = loop.session.state
    items = droppable(state)
    if not arguments and items and loop.choose:
        options = {
            address(event): Option(what, f"{tokens:,} tokens, {address(event)}")
            for tokens, event, what in items[:_LISTED]
        }
        if not (arguments := " ".join(await pick(loop, "Remove what from the view?", options, several=True))):
            return UNCHANGED
        state = loop.session.state
    if not arguments:
        rows = [f"{address(event):>7} {tokens:>8,}  {what}" for tokens, event, what in items[:_LISTED]]
        heading = "The largest items in view, with their tokens. Remove some with /drop ADDRESS…"
        return "\n".join([heading, *rows]) if rows else "There is nothing in view to drop."
    known = {address(event): event for _, event, _ in items}
    chosen = list(dict.fromkeys(re.findall(r"[^\s,]+", arguments)))
    if unknown := [name for name in chosen if name not in known]:
        raise ClewError(
            f"{', '.join(unknown)}: not in view, so nothing was dropped. /drop lists the addresses."
        )
    after = dropped(state, [known[name] for name in chosen])
    loop.ladder.rewrite("drop", f"{', '.join(chosen)} left the view; all else was kept", after)
    return f"Dropped {', '.join(chosen)}. /recall brings any of them back."
