"""The message that is being written. A long paste or an image is a placeholder in it until it is sent."""

import re
from bisect import bisect_right
from pathlib import Path

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document

from clew.terminal.canvas import Frame
from clew.terminal.cells import Paint, fitting, rows, shown, width_of, window
from clew.terminal.editing.images import images_named_by
from clew.terminal.editing.paths import mention

_PLACEHOLDER = re.compile(r"\[(?:Pasted text|Image) #\d+(?: \+\d+ lines)?\]")
_COMPLETABLE = re.compile(r"(?:^/\S*|^!.*\S|(?<![^\s(])@\S*)\Z")
_SHOWN_LINES, _SHOWN_LENGTH = 5, 800  # of a paste
_LONGEST_RECALLED = 4_000
_MARGIN = 3  # the mark, a space, and the cursor's cell after a full row


class Draft:
    def __init__(self) -> None:
        self.buffer = Buffer(multiline=True)
        self._parts: dict[str, str | Path] = {}
        self._earlier: list[str] = []
        """While going through the history: the draft as it was, then the entries."""
        self._back = 0
        """The position in `_earlier` of what is shown."""

    @property
    def text(self) -> str:
        return self.buffer.text

    @property
    def is_shell(self) -> bool:
        return self.text.startswith("!")

    @property
    def is_in_completable_word(self) -> bool:
        """The cursor is where people press Tab to complete: in a `/name`, an `@path` or a shell command."""
        return _COMPLETABLE.search(self.buffer.document.text_before_cursor) is not None

    @property
    def is_recalled(self) -> bool:
        return self._back > 0 and self._earlier[self._back] == self.text

    @property
    def whole(self) -> str:
        """As it would be sent."""

        def expanded(found: re.Match[str]) -> str:
            if isinstance(part := self._parts.get(found[0], found[0]), str):
                return part
            before, after = self.text[: found.start()][-1:], self.text[found.end() :][:1]
            return f"{' ' if before.strip() else ''}{mention(str(part))}{' ' if after.strip() else ''}"

        text = _PLACEHOLDER.sub(expanded, self.text)
        # Only a `!` that the user can see may run a command.
        return f" {text}" if text.startswith("!") and not self.is_shell else text

    def take(self) -> str:
        text, self._back = self.whole, 0
        self.buffer.reset()
        return text

    def replace(self, text: str) -> None:
        self.buffer.document = Document(self._folded(text))

    def restore(self, text: str) -> None:
        """Puts a text back, before whatever has been typed since."""
        self.buffer.document = Document("\n".join(filter(None, [self._folded(text), self.text])))

    def paste(self, text: str) -> None:
        text = re.sub(r"\r\n?", "\n", text)
        if not self.text.startswith(("!", "/")) and (images := images_named_by(text)):
            for image in images:
                self.attach(image)
        elif text.count("\n") >= _SHOWN_LINES or len(text) > _SHOWN_LENGTH:
            self.buffer.insert_text(self._placeholder(text))
        else:
            self.buffer.insert_text(text)

    def attach(self, image: Path) -> None:
        self.buffer.insert_text(f"{self._placeholder(image)} ")

    def backspace(self) -> None:
        """A placeholder is deleted as a whole."""
        before = self.buffer.document.text_before_cursor
        self.buffer.delete_before_cursor(
            next((len(name) for name in self._parts if before.endswith(name)), 1)
        )

    def move(self, step: int, width: int) -> bool:
        """Moves the cursor up or down a row on the screen. False if there is no such row."""
        spans, row, column = self._layout(width)
        if not 0 <= row + step < len(spans):
            return False
        start, end = spans[row + step]
        is_wrapped = self.text[end : end + 1] not in ("", "\n")
        self.buffer.cursor_position = start + fitting(self.text[start : end - is_wrapped], column)
        return True

    def recall(self, step: int, entries: list[str]) -> None:
        """Goes back through the history for a step of 1. The draft, and edits to entries, are kept."""
        if not self._back:
            self._earlier = ["", *entries]
        if 0 <= self._back + step < len(self._earlier):
            self._earlier[self._back] = self.text
            self._back += step
            if self._back:
                self._earlier[self._back] = self._folded(self._earlier[self._back])
            self.buffer.document = Document(self._earlier[self._back])

    def frame(self, width: int, height: int, paint: Paint) -> Frame:
        spans, row, column = self._layout(width)
        lines, visible = [], window(len(spans), row, height)
        for number in visible:
            start, end = spans[number]
            text = _PLACEHOLDER.sub(lambda found: paint(found[0], "cyan"), shown(self.text[start:end]))
            mark = paint("!", "bold magenta") if self.is_shell else paint(">", "bold")
            if number:
                hides_rows = number == visible[0] or (number == visible[-1] and number < len(spans) - 1)
                mark = paint("⋮", "dim") if hides_rows else " "
            lines.append(f"{mark} {text}")
        return Frame(lines, (row - visible[0], min(2 + column, width - 1)))

    def _layout(self, width: int) -> tuple[list[tuple[int, int]], int, int]:
        """The rows, and the cursor's row and column. A leading `!` is shown as the mark."""
        skip, cursor = int(self.is_shell), self.buffer.cursor_position
        spans = [(start + skip, end + skip) for start, end in rows(self.text[skip:], width - _MARGIN)]
        row = max(bisect_right(spans, cursor, key=lambda span: span[0]) - 1, 0)
        return spans, row, width_of(shown(self.text[spans[row][0] : cursor]))

    def _folded(self, text: str) -> str:
        is_long = len(text) > _LONGEST_RECALLED and not text.startswith("!")
        return self._placeholder(text) if is_long else text

    def _placeholder(self, part: str | Path) -> str:
        number = sum(isinstance(other, str) == isinstance(part, str) for other in self._parts.values()) + 1
        if isinstance(part, Path):
            name = f"[Image #{number}]"
        else:
            lines = part.rstrip("\n").count("\n") + 1
            name = f"[Pasted text #{number} +{lines} lines]" if lines > 1 else f"[Pasted text #{number}]"
        self._parts[name] = part
        return name
