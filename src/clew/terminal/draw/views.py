"""The drawn form of a command's result."""

from collections.abc import Iterator
from functools import cache, partial

from msgspec import Struct

from clew.commands.views import Changes, Help, Sectioned, UsageReport
from clew.engine.quoting import counted
from clew.loop.context.overview import Itemised, Overview
from clew.terminal.draw.context import context_lines
from clew.terminal.draw.diff import compare, diff_lines, tally
from clew.terminal.draw.page import Page, styled
from clew.terminal.draw.scrollback import GAP, Drawing
from clew.terminal.draw.usage import usage_lines

_WIDEST_USAGE = 26  # cells. A longer one has a line of its own


def view_lines(view: Struct, page: Page) -> Drawing | None:
    """None if it has no drawn form, and its plain text is shown instead."""
    match view:
        case Overview():
            return context_lines(view, page, everything=False)
        case Itemised():
            return context_lines(view.overview, page, everything=True)
        case UsageReport():
            return usage_lines(view, page)
        case Changes() if view.files:
            return _changes(view, page)
        case Help():
            return _help(view, page)
        case Sectioned():
            return _sectioned(view, page)
    return None


def _sectioned(view: Sectioned, page: Page) -> Drawing:
    """Not as Markdown, which would change the user's words, and a name such as __init__.py."""
    for line in view.text.split("\n"):
        yield from page.ink.fill(line, "bold" if line.startswith(view.mark) else "")


def _changes(changes: Changes, page: Page) -> Drawing:
    """The list comes last, where it stays in sight."""
    listed: list[str] = []
    for file in changes.files:
        before, after = (text.replace("\r\n", "\n") for text in (file.before, file.after))
        rows = cache(partial(compare, before, after))
        yield rows
        counts = tally(rows()) or (file.note or "no visible change", "dim")
        listed += page.hang((f"  {file.status:<9}", "dim"), file.path, " ", counts)
        if rows():
            yield from page.hang("", (file.path, "bold"), (f" {file.status} ", "dim"), counts)
            yield from diff_lines(rows(), page)
            yield GAP
    yield page.fit((f"{counted(len(changes.files) + changes.more, 'file')} changed", "bold"))
    yield from listed
    if changes.more:
        yield page.fit((f"  … {changes.more:,} more", "dim"))


def _help(listing: Help, page: Page) -> Iterator[str | None]:
    widths = [styled(entry.usage).cell_len for entries in listing.groups.values() for entry in entries]
    column = max((width for width in widths if width <= min(_WIDEST_USAGE, page.width // 3)), default=0)
    for heading, entries in listing.groups.items():
        yield from (GAP, page.fit((heading, "bold")))
        for entry in entries:
            name, space, arguments = entry.usage.partition(" ")
            usage = styled("  ", (name, "cyan"), space, (arguments, "dim"))
            if usage.cell_len > column + 2:
                yield from page.hang("", usage, rest="    ")
                usage = styled()
            usage.pad_right(column + 4 - usage.cell_len)
            also = f" (also /{', /'.join(entry.aliases)})" if entry.aliases else ""
            yield from page.hang(usage, entry.does, (also, "dim"))
