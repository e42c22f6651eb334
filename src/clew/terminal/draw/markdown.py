"""Markdown as it streams. A row is given once it can no longer change, and never depends on the chunks.

The text is taken in pieces: a line, or a fixed length of a long one. Only a bounded amount is ever held, so
the time is in proportion to the length. That rules out a parser of whole documents for the blocks.
Line breaks are kept, as in a chat. Code is neither indented nor wrapped, so a copy of it is exact.
"""

import copy
import re
from collections.abc import Iterable, Iterator
from functools import partial

from msgspec import Struct
from rich.text import Text

from clew.terminal.draw.code import Highlighter, lexer_for
from clew.terminal.draw.inline import inline, is_open
from clew.terminal.draw.page import TAB, Page, styled, wrap
from clew.terminal.draw.scrollback import GAP, Drawing
from clew.terminal.draw.table import Table, opens_table

_PIECE = 1_000  # characters
_MOST_HELD_LINES = 4  # of a paragraph, while something that began in them may yet end
_QUOTE = re.compile(r" {0,3}> ?")
_ITEM = re.compile(r"( *)([-*+]|\d{1,9}[.)])( {1,4}|$)(\[[ xX]\] )?")
_RULE = re.compile(r" {0,3}([-*_=])(?: *\1){2,} *")
_HEADING = re.compile(r" {0,3}(#{1,6}) +(.*)")
_FENCE = re.compile(r"( *)(`{3,}(?=[^`]*$)|~{3,}) *(.*)")
_BULLETS = "•◦"


class _Container(Struct, frozen=True):
    """A quotation, or an item of a list."""

    mark: str
    rest: str
    """The margin of each row after the first."""
    indent: int = 0
    """The column of an item's text in the source. 0 for a quotation."""
    least: int = 0
    """The indent at which a line still belongs to the item. Models often nest with less than is due."""

    @property
    def is_quote(self) -> bool:
        return not self.indent


class _Fence(Struct, frozen=True):
    mark: str
    indent: int


class Markdown:
    """Every field is immutable, so a shallow copy can be finished without disturbing the stream."""

    def __init__(self, page: Page) -> None:
        self._page = page
        self._unread = ""
        self._in_mid_line = False
        self._is_feeding = False
        self._containers: tuple[_Container, ...] = ()
        self._marked = 0
        """How many of the containers have had their mark drawn."""
        self._after_blank = True
        self._held = ""
        """The source of a paragraph that is not drawn yet."""
        self._last_row = Text()
        """The unfinished row of a long line that is partly drawn."""
        self._table: Table | None = None
        self._fence: _Fence | None = None
        self._highlighter = Highlighter("")
        self._long_code: tuple[str, ...] = ()

    def feed(self, delta: str) -> Drawing:
        text, at = self._unread + delta, 0
        self._is_feeding = True
        while (end := text.find("\n", at, at + _PIECE + 1)) >= 0 or len(text) - at > _PIECE:
            if end >= 0:
                piece, at = text[at:end].removesuffix("\r"), end + 1
            else:
                piece, at = text[at : at + _PIECE], at + _PIECE
            yield from self._take(piece, ends_line=end >= 0)
        self._unread, self._is_feeding = text[at:], False

    def finish(self) -> Drawing:
        if self._unread or self._in_mid_line:
            yield from self.feed("\n")
        yield from self._close()

    def pending(self) -> list[str]:
        """How what is held would look if the text ended here."""
        if self._is_feeding:
            return []
        ended = copy.copy(self)
        ended._long_code = ()
        if ended._fence:
            may_be_closing = not ended._unread.strip(" `~")
            rows = [] if may_be_closing else list(ended.feed("\n"))
        else:
            if _FENCE.match(ended._unread.lstrip("> ")):  # its language is not known yet
                ended._unread = ""
            rows = list(ended.finish())
        return [row for row in rows if isinstance(row, str)]

    def _take(self, piece: str, *, ends_line: bool) -> Drawing:
        goes_on, self._in_mid_line = self._in_mid_line, not ends_line
        if self._fence:
            yield from self._code(piece, self._fence, goes_on=goes_on)
        elif goes_on:
            self._held += piece
            yield from self._settle()
        else:
            yield from self._line(piece)

    def _line(self, line: str) -> Drawing:
        body = line.lstrip(" \t")
        kept, rest = self._within(line[: len(line) - len(body)].expandtabs(TAB) + body)
        is_blank = not (rest.strip() or self._in_mid_line)
        if kept < len(self._containers) or is_blank or _opens_block(rest):
            yield from self._close()
        self._containers, self._marked = self._containers[:kept], min(self._marked, kept)
        was_after_blank, self._after_blank = self._after_blank, is_blank
        if is_blank:
            yield self._margined(Text()) if any(each.is_quote for each in self._containers) else GAP
            return
        rest = self._entering(rest)
        if self._in_mid_line:
            yield from self._close()
            self._held = rest
            yield from self._settle()
        elif not rest.strip():
            yield self._margined(Text())
        elif fence := _FENCE.match(rest):
            if self._marked < len(self._containers):  # code has no margin, so the mark gets a row
                yield self._margined(Text())
            yield from self._open_fence(fence)
        elif _RULE.fullmatch(rest):
            yield self._page.rule()
        elif heading := _HEADING.match(rest):
            if not self._containers:
                yield GAP
            style = "bold underline" if len(heading[1]) == 1 else "bold"
            yield from self._rows(wrap(self._inline(re.sub(" #+$", "", heading[2]), style), self._room))
        elif was_after_blank and rest.startswith(" " * TAB) and not self._containers:
            self._after_blank = True  # so that the lines that follow are code too
            yield self._page.ink.paint(rest)
        else:
            yield from self._text(rest)

    def _within(self, line: str) -> tuple[int, str]:
        """How many of the containers the line is in, and the line without their margins."""
        for depth, container in enumerate(self._containers):
            indent = len(line) - len(line.lstrip(" "))
            if not container.is_quote and (indent >= container.least or not line.strip()):
                line = line[min(indent, container.indent) :]
            elif container.is_quote and (quote := _QUOTE.match(line)):
                line = line[quote.end() :]
            else:
                return depth, line
        return len(self._containers), line

    def _entering(self, line: str) -> str:
        """Opens the containers that the line begins, and gives the rest of it."""
        while self._room > self._page.width // 2 and not _RULE.fullmatch(line):
            if found := _QUOTE.match(line):
                container = _Container("│ ", "│ ")
            elif found := _ITEM.match(line):
                indent, sign, box = len(found[1]), found[2], found[4]
                bullet = _BULLETS[sum(not each.is_quote for each in self._containers) % len(_BULLETS)]
                ticked = f"{'☐' if box == '[ ] ' else '☑'} " if box else ""
                mark = f"{sign} {ticked}" if sign[0].isdigit() else ticked or f"{bullet} "
                container = _Container(mark, " " * len(mark), max(found.end(3), indent + 2), indent + 2)
            else:
                break
            self._containers, line = (*self._containers, container), line[found.end() :]
        return line

    def _text(self, line: str) -> Drawing:
        before, _, last = self._held.rpartition("\n")
        if self._table and "|" in line:
            self._table = table = self._table.adding(line, self._page)
            if table.is_due:
                self._table = table.drawn()
                yield from self._rows(table.rows(self._room))
        elif "|" in last and opens_table(last, line):
            self._held = before
            yield from self._close()
            self._table = Table.of(last, line, self._page)
        else:
            if not is_open(self._held) or self._held.count("\n") + 1 >= _MOST_HELD_LINES:
                yield from self._close()
            self._held += f"\n{line}" if self._held else line
            if not (is_open(self._held) or "|" in line):  # which may be a table's header
                yield from self._close()

    def _settle(self) -> Drawing:
        """Draws most of what is held of a long line, up to a space that is outside any markup."""
        if not self._in_mid_line:
            yield from self._close()
            return
        spaces = [found.end() for found in re.finditer(" +(?=[^ ])", self._held)][:-20:-1]
        cut = next((at for at in spaces if not is_open(self._held[:at])), len(self._held))
        source, self._held = self._held[:cut], self._held[cut:]
        *rows, last = wrap(styled(self._last_row, self._inline(source)), self._room)
        self._last_row = styled(last, " " * source.endswith(" "))
        yield from self._rows(rows)

    def _open_fence(self, fence: re.Match[str]) -> Drawing:
        language = re.split(r"[\s,:{]", fence[3].strip("{. "))[0].lower()
        yield from self._close()
        if language:
            yield partial(lexer_for, language)
        self._fence, self._highlighter = _Fence(fence[2], len(fence[1])), Highlighter(language)
        label = styled((fence[3].strip(), "dim"))
        if label.cell_len > self._page.width // 2:
            yield from self._page.hang("", label)
            yield self._page.rule()
        else:
            yield self._page.rule(label.plain)

    def _code(self, line: str, fence: _Fence, *, goes_on: bool) -> Drawing:
        if not goes_on:
            kept, line = self._within(line)
            if any(each.is_quote for each in self._containers[kept:]):  # its quotation has ended
                self._containers = self._containers[:kept]
                yield from self._close()
                yield from self._line(line)
                return
            indent = len(line) - len(line.lstrip(" "))
            mark = line.strip()
            if indent < fence.indent + TAB and mark.startswith(fence.mark) and not mark.strip(fence.mark[0]):
                self._in_mid_line = False
                yield from self._close()
                return
            line = line[min(indent, fence.indent) :]
        if goes_on or self._in_mid_line:
            self._long_code += (self._page.ink.paint(line),)
            if not self._in_mid_line:
                whole, self._long_code = "".join(self._long_code), ()
                yield whole
        else:
            text, self._highlighter = self._highlighter.after(line)
            yield self._page.ansi(text)

    def _close(self) -> Drawing:
        """Draws all that is held."""
        fence, table, held, row = self._fence, self._table, self._held, self._last_row
        self._fence, self._table, self._held, self._last_row = None, None, "", Text()
        if fence:
            yield self._page.rule()
        elif table:
            yield from self._rows(table.rows(self._room))
        elif held or row:
            yield from self._rows(wrap(styled(row, self._inline(held)), self._room))

    def _inline(self, source: str, style: str = "") -> Text:
        return inline(source, colour=self._page.ink.colour, style=style)

    @property
    def _room(self) -> int:
        return self._page.width - sum(len(container.mark) for container in self._containers)

    def _rows(self, rows: Iterable[Text]) -> Iterator[str]:
        return map(self._margined, rows)

    def _margined(self, row: Text) -> str:
        marks = (
            (each.rest if depth < self._marked else each.mark, "dim" if each.is_quote else "")
            for depth, each in enumerate(self._containers)
        )
        whole = styled(*marks, row)
        whole.rstrip()
        self._marked = len(self._containers)
        return self._page.ansi(whole)


def _opens_block(line: str) -> bool:
    return any(kind.match(line) for kind in (_QUOTE, _ITEM, _HEADING, _FENCE)) or bool(_RULE.fullmatch(line))


def markdown(text: str, page: Page) -> Drawing:
    stream = Markdown(page)
    yield from stream.feed(text)
    yield from stream.finish()
