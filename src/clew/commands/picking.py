"""Lets the user choose what a bare command is to act on."""

from collections.abc import Mapping

from clew.loop.loop import Loop
from clew.loop.menus import Menu, Option

UNCHANGED = "Nothing was changed."

_SEARCHED_FROM = 10


async def pick(
    loop: Loop, question: str, options: Mapping[str, Option], *, several: bool = False, other: str = ""
) -> list[str]:
    """The keys of the chosen options, or what the user typed. Empty if they chose none."""
    assert loop.choose
    searchable = len(options) >= _SEARCHED_FROM and not (several or other)
    menu = Menu(question, tuple(options.values()), several=several, other=other, searchable=searchable)
    if not (picked := await loop.choose(menu)):
        return []
    keys = list(options)
    if picked.positions:
        return [keys[position] for position in picked.positions]
    return [picked.text.strip()] if picked.text.strip() else []


def marked(about: str, is_current: bool) -> str:
    """An option's description, which says so if it is the one in use."""
    if not is_current:
        return about
    return f"in use, {about}" if about else "in use"
