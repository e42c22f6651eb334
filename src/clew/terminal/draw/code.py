"""Highlights code a line at a time, at a cost that does not grow with the block."""

from functools import lru_cache

from msgspec import Struct
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename, get_lexer_by_name
from pygments.token import Comment, Generic, Keyword, Name, Number, Operator, String, _TokenType
from pygments.util import ClassNotFound
from rich.text import Text

from clew.terminal.draw.page import styled

_STYLES = {
    Comment.Preproc: "magenta",
    Comment: "dim",
    Keyword.Type: "cyan",
    Keyword.Constant: "cyan",
    Keyword: "magenta",
    Operator.Word: "magenta",
    String: "green",
    Number: "cyan",
    Name.Builtin: "cyan",
    Name.Decorator: "cyan",
    Name.Attribute: "cyan",
    Name.Tag: "magenta",
    Name.Function: "bold",
    Name.Class: "bold",
    Generic.Inserted: "green",
    Generic.Deleted: "red",
    Generic.Heading: "bold",
    Generic.Subheading: "cyan",
    Generic.Prompt: "dim",
}
# Appended to each line, since many lexers see a comment only if it ends. If the `x` is then read as part of a
# string or comment, one is still open.
_CLOSERS = "x*/-->\n"
_LONGEST = 400  # characters: some lexers take quadratic time over a line
_MOST_OPEN = 200  # lines, so that a stray quote does not colour all that follows


@lru_cache(64)
def lexer_for(language: str) -> Lexer | None:
    """By its name, or by the name of a file. The first call for a language is slow."""
    try:
        return get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        found = find_lexer_class_for_filename(language if "." in language else f"a.{language}")
        return found(stripnl=False) if found else None


class Highlighter(Struct, frozen=True):
    language: str
    opener: str = ""
    """The first line of a string or comment that is still open. The lexer gets no other context."""
    open_for: int = 0
    """In lines."""

    def after(self, line: str) -> tuple[Text, "Highlighter"]:
        """The line in colour, and the highlighter for the next one."""
        lexer = lexer_for(self.language) if self.language else None
        if not lexer or len(line) > _LONGEST:
            return styled(line), self
        start, source = len(self.opener), f"{self.opener}{line}\n"
        parts, at, is_open = [], 0, False
        for _, kind, text in lexer.get_tokens_unprocessed(source + _CLOSERS):
            parts.append((text[max(0, start - at) : max(0, len(source) - 1 - at)], _style(kind)))
            at += len(text)
            if at > len(source):
                is_open = (_is(kind, String) or _is(kind, Comment)) and self.open_for < _MOST_OPEN
                break
        is_whole = "".join(text for text, _ in parts) == line  # a lexer may drop what it does not know
        following = (self.opener or source, self.open_for + 1) if is_open else ("", 0)
        return styled(*parts) if is_whole else styled(line), Highlighter(self.language, *following)


@lru_cache(256)
def _style(kind: _TokenType) -> str:
    return next((style for family, style in _STYLES.items() if _is(kind, family)), "")


def _is(kind: _TokenType, family: _TokenType) -> bool:
    return kind[: len(family)] == family
