"""Markdown within a line. A link always shows its target, and nothing that was written is hidden."""

import re

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.text import Text

from clew.terminal.draw.page import styled

_PARSER = MarkdownIt("commonmark", {"html": False}).enable("strikethrough").disable("text_join")
_MARKUP = re.compile(r"[*_`~\[<\\&]")
_STYLES = {"strong": "bold", "em": "italic", "s": "strike", "link": "underline"}
_CODE_SPAN = re.compile(r"(`+).*?\1", re.DOTALL)


def inline(source: str, *, colour: bool, style: str = "") -> Text:
    """Without colour, code keeps its backticks."""
    if not _MARKUP.search(source):
        return styled((source, style))
    parts: list[tuple[str, str]] = []
    styles, link, link_began = [style], Token("", "", 0), 0
    for token in _PARSER.parseInline(source)[0].children or ():
        kind = token.type.removesuffix("_open").removesuffix("_close")
        if token.markup == "__":  # far more often __init__.py than emphasis
            parts.append((token.markup, " ".join(styles)))
        elif token.nesting > 0:
            styles.append(_STYLES[kind])
            if kind == "link":
                link, link_began = token, len(parts)
        elif token.nesting < 0:
            styles.pop()
            if kind == "link":
                parts += _target(link, "href", "".join(text for text, _ in parts[link_began:]))
        elif kind == "image":
            parts += [(f"[image: {token.content}]", " ".join(styles)), *_target(token, "src", "")]
        elif kind == "code_inline":
            parts.append((token.content if colour else f"`{token.content}`", " ".join([*styles, "cyan"])))
        else:
            parts.append((_text(token), " ".join(styles)))
    return styled(*((text, words.strip()) for text, words in parts))


def is_open(source: str) -> bool:
    """Whether code, bold text or a link may have begun in it, and not ended."""
    rest = _CODE_SPAN.sub("", source)
    return "`" in rest or rest.count("**") % 2 == 1 or rest.count("[") > rest.count("]")


def _text(token: Token) -> str:
    if token.type in ("softbreak", "hardbreak"):
        return "\n"
    is_visible = token.content == "\xa0" or (token.content.isprintable() and token.content != "\ufffd")
    return token.markup if token.info == "entity" and not is_visible else token.content


def _target(link: Token, attribute: str, label: str) -> list[tuple[str, str]]:
    target, title = str(link.attrs[attribute]), link.attrs.get("title")
    shown = [] if target.removeprefix("mailto:") == label else [target]
    if title:
        shown.append(f'"{title}"')
    return [(f" ({' '.join(shown)})", "dim")] if shown else []
