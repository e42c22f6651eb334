"""The one form that every question takes: what it is about, the question, and numbered answers."""

import asyncio
from collections.abc import Callable, Sequence
from functools import lru_cache

from prompt_toolkit.buffer import Buffer

from clew.loop.menus import Menu, Option, Picked
from clew.terminal.canvas import Frame
from clew.terminal.cells import POINTER, Paint, cut, fitting, padded, shown, width_of, window, wrapped

_MOST_FOUND = 10
_CANCEL = "Esc to cancel"


class Dialog:
    def __init__(
        self, menu: Menu, detail: Callable[[], list[str]], *, title: str = "", blank_other: str = ""
    ) -> None:
        """`detail` gives the lines above the question, for the present width.

        With `blank_other`, the answer in the user's own words may be empty, and this is its placeholder.
        """
        self.menu = menu
        self.answer: asyncio.Future[Picked | None] = asyncio.get_running_loop().create_future()
        self.field = Buffer(on_text_changed=lambda _: self._search())
        """The search, or the answer in the user's own words."""
        self._title, self._blank_other = title, blank_other
        self._detail = lru_cache(1)(lambda _width: detail())
        self._options = [*menu.options, *([Option(menu.other)] if menu.other else [])]
        self._found: Sequence[int] = range(len(self._options))
        """The positions of the options that match the search."""
        self._chosen = 0
        """A position in `_found`."""
        self.is_pointed = True
        self._ticked: set[int] = set()
        self._is_spilt = False

    @property
    def is_typing(self) -> bool:
        return self.menu.searchable or self._is_on_other

    @property
    def tab_ticks(self) -> bool:
        """Since Space belongs to the search."""
        return self.menu.several and self.menu.searchable

    def unpoint(self) -> None:
        """No answer is preselected, so Enter does nothing until the user has moved to one."""
        self.is_pointed = self.is_typing

    def move(self, step: int) -> None:
        if not self.is_pointed:
            self.is_pointed = True
        elif self._found and abs(step) == 1:
            self._chosen = (self._chosen + step) % len(self._found)
        elif self._found:  # by a page, which stops at the ends
            self._chosen = min(max(self._chosen + step, 0), len(self._found) - 1)

    def pick(self, number: int) -> None:
        if 0 < number <= len(self._options):
            self._chosen, self.is_pointed = number - 1, True
            if self.menu.several:
                self.tick()
            elif not self._is_on_other:
                self.confirm()

    def tick(self) -> None:
        if self._found and not self._is_on_other:
            self._ticked ^= {self._found[self._chosen]}

    def confirm(self) -> None:
        if not self.is_pointed:
            return
        own_words = self.field.text.strip() if not self.menu.searchable else ""
        if self.menu.several and (self._ticked or own_words):
            self.close(Picked(tuple(sorted(self._ticked)), own_words))
        elif self._is_on_other:
            if own_words or self._blank_other:
                self.close(Picked(text=own_words))
        elif self._found:
            self.close(Picked((self._found[self._chosen],)))

    def close(self, picked: Picked | None) -> None:
        if not self.answer.done():
            self.answer.set_result(picked)

    def frame(
        self,
        width: int,
        height: int,
        paint: Paint,
        spill: Callable[[str], None],
        *,
        has_keys: bool,
        waits_for_tab: bool,
    ) -> Frame:
        """A detail that does not fit is given whole to `spill`, for the terminal's own scrollback."""
        title = [paint(f" {row}", "bold cyan") for row in wrapped(self._title, width - 2) if row]
        head = [paint("─" * width, "cyan"), *title]
        detail = [f" {line}" for line in self._detail(width)]
        question = [paint(f" {row}", "bold") for row in wrapped(self.menu.question, width - 2)]
        room = max(height - len(question) - 4, 2)
        if self.menu.searchable:
            answers = self._search_results(width, room, paint)
        else:
            answers = self._numbered_answers(width, room, paint, has_keys)
        hint = ""
        if has_keys:
            hint = paint(_hint_line(self._hints, width), "dim")
        elif waits_for_tab:
            hint = paint(_hint_line(("Your keys go to the draft", "Tab to answer"), width), "yellow")
        bottom = [*question, *answers.lines, "", hint]

        top = head
        if detail:
            top = [*head, *([""] if title else []), *detail, ""]
            if not self._is_spilt and len(top) + len(bottom) > height:
                self._is_spilt = True
                spill("".join(f"{line}\n" for line in top))
        if self._is_spilt:
            above = cut(f"↑ Scroll up to read all {len(detail):,} lines.", width - 2)
            top = [*head, paint(f" {above}", "yellow")]
        cursor = answers.cursor and (len(top) + len(question) + answers.cursor[0], answers.cursor[1])
        return Frame([*top, *bottom], cursor)

    @property
    def _is_on_other(self) -> bool:
        return bool(self._found) and self._found[self._chosen] == len(self.menu.options)

    @property
    def _hints(self) -> tuple[str, ...]:
        if not self.is_pointed:
            return "A digit, or ↑↓ and Enter, to choose", _CANCEL
        if self._is_on_other:
            return "↑↓ to move", "Enter to answer", _CANCEL
        if self.menu.several:
            return f"{'Tab' if self.tab_ticks else 'Space'} to tick", "Enter to choose", _CANCEL
        return "↑↓ to move", "Enter to choose", _CANCEL

    def _search(self) -> None:
        if self.menu.searchable:
            words = self.field.text.casefold().split()
            texts = (f"{option.label} {option.description}".casefold() for option in self._options)
            self._found = [at for at, text in enumerate(texts) if all(word in text for word in words)]
            self._chosen = 0

    def _box(self, position: int) -> str:
        if not self.menu.several or position == len(self.menu.options):
            return ""
        return "[x] " if position in self._ticked else "[ ] "

    def _numbered_answers(self, width: int, height: int, paint: Paint, has_keys: bool) -> Frame:
        lines: list[str] = []
        cursor, chosen_row = None, 0
        usual_style = "" if has_keys else "dim"
        for at, option in enumerate(self._options):
            if at == self._chosen:
                chosen_row = len(lines)
            is_chosen = has_keys and self.is_pointed and at == self._chosen
            style = "bold cyan" if is_chosen else usual_style
            lead = f" {POINTER if is_chosen else ' '} {at + 1}. {self._box(at)}"
            indent, room = " " * len(lead), width - len(lead) - 1
            for row, text in enumerate(wrapped(option.label, room)):
                lines.append(paint((indent if row else lead) + text, style))
            lines += [indent + paint(text, "dim") for text in wrapped(option.description, room) if text]
            if at == len(self.menu.options) and (is_chosen or self.field.text):
                text, column = self._field_row(room, self._blank_other or "Type your answer", paint)
                cursor = (len(lines), len(indent) + column) if is_chosen else None
                lines.append(indent + text)
        if len(lines) <= height:
            return Frame(lines, cursor)
        visible = window(len(lines), cursor[0] if cursor else chosen_row, height - 1)
        more = paint("   ↓ more" if visible.stop < len(lines) else "   ↑ more", "dim")
        cursor = cursor and (cursor[0] - visible.start, cursor[1])
        return Frame([*lines[visible.start : visible.stop], more], cursor)

    def _search_results(self, width: int, height: int, paint: Paint) -> Frame:
        count = f"{self._chosen + 1} of {len(self._found):,}" if self._found else "no match"
        text, column = self._field_row(width - len(count) - 6, "Type to search", paint)
        lines = [padded(f" {paint('>', 'bold')} {text}", width - len(count) - 1) + paint(count, "dim")]
        visible = window(len(self._found), self._chosen, min(height - 1, _MOST_FOUND))
        options = [self._options[self._found[row]] for row in visible]
        side = min(max((width_of(shown(option.description)) for option in options), default=0), width // 2)
        for row, option in zip(visible, options, strict=True):
            box = self._box(self._found[row])
            label = padded(cut(box + option.label, width - side - 6), width - side - 4)
            label = paint(f" {POINTER} {label}", "bold cyan") if row == self._chosen else f"   {label}"
            lines.append(label + paint(cut(option.description, side), "dim"))
        return Frame(lines, (0, 3 + column))

    def _field_row(self, width: int, blank: str, paint: Paint) -> tuple[str, int]:
        """The part around the cursor, and the cursor's column."""
        before, after = self.field.document.text_before_cursor, self.field.document.text_after_cursor
        before = before[len(before) - fitting(before[::-1], width - 1) :]
        return cut(before + after, width) or paint(cut(blank, width), "dim"), width_of(shown(before))


def _hint_line(hints: Sequence[str], width: int) -> str:
    """In a narrow window, the first ones are left out."""
    while len(hints) > 1 and len(" · ".join(hints)) > width - 2:
        hints = hints[1:]
    return f" {cut(' · '.join(hints), width - 2)}"
