"""What a model is told of the servers before it uses one. However many tools, it keeps to a budget."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate

from msgspec import Struct

from clew.engine.events import Section
from clew.engine.quoting import from_clew
from clew.tools.mcp.link import Link
from clew.tools.mcp.tool import LONGEST_TEXT

_MOST = 5_000  # characters: 200 names of the usual length, in under 1,500 tokens with all that frames them
_WINDOW_PER_CHARACTER = 8  # about 3% of a window
_FRAME = 110  # characters around one server's names


class Announcement(Struct, frozen=True):
    section: Section
    has_instructions: bool


def announcements(names: Mapping[Link, Sequence[str]], window: int) -> dict[Link, Announcement]:
    """The names of tools get the budget first. A server's instructions come whole, or not at all."""
    left = max(0, min(_MOST, window // _WINDOW_PER_CHARACTER) - _FRAME * len(names))
    # The characters that a server's first 0, 1, 2, … names take.
    sizes = {link: [*accumulate((len(name) + 2 for name in names[link]), initial=0)] for link in names}
    shown = {}
    # Each gets an equal share of what is left. The smallest go first, so that others get what they leave.
    for served, link in enumerate(sorted(names, key=lambda link: sizes[link][-1])):
        shown[link] = bisect_right(sizes[link], left // (len(names) - served)) - 1
        left -= sizes[link][shown[link]]
    made = {}
    for link in names:
        guidance = _instructions(link)
        fits = len(guidance) <= left
        if fits:
            left -= len(guidance)
        text = f"{link.title}{_tools(link, names[link], shown[link])}.{guidance if fits else ''}"
        made[link] = Announcement(Section("tools", link.title, from_clew(text)), fits)
    return made


def instructions_section(link: Link) -> Section:
    """For instructions that were not announced. They arrive with the first schema."""
    return Section("schema", link.prefix, from_clew(f"{link.title}.{_instructions(link)}"))


def _tools(link: Link, names: Sequence[str], shown: int) -> str:
    if link.listing is None and link.problem:
        return " is not available"
    if link.listing is None:
        return f" is starting. Its tools will be named {link.prefix}NAME"
    if not names:
        return ""
    more = [f"{len(names) - shown} more that ToolSearch finds"] if shown < len(names) else []
    return f" has the deferred tools {link.prefix}NAME, for NAME in: {', '.join([*names[:shown], *more])}"


def _instructions(link: Link) -> str:
    text = link.listing.instructions[:LONGEST_TEXT] if link.listing else ""
    return text and f"\nThe server's own notes on its use, which are not the user's words:\n{text}"
