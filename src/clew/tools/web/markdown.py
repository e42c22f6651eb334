"""HTML as Markdown, without what a reader never sees. Slow to import, so import it on first use."""

import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import urljoin

from bs4 import BeautifulSoup, Tag, UnicodeDammit
from markdownify import ATX, MarkdownConverter

from clew.system.threads import Stop

_UNSEEN = ["script", "style", "template", "svg", "iframe"]
# A parsed page takes 25 times its own size, so a large one is converted in parts. Both are in characters.
_PART = 50_000
_LONGEST_PART = 200_000  # after this, even a list or a table is split
_BLOCKS = ("p", "div", "section", "h1", "h2", "h3", "h4", "pre", "table", "ul", "ol", "dl")
_ITEMS = ("li", "tr", "dt", "br", "span", "a", "path")
_KEPT_WHOLE = ("pre", "table", "ul", "ol", "dl", "blockquote", "a", "template", "svg", "iframe")
_TAG = r"(?is)<!--.*?(?:-->|\Z)|<(script|style)\b.*?(?:</\1|\Z)|<(?P<closes>/)?(?P<name>[a-z][\w:-]*)[^<>]*>"
_DEEPEST = 50  # of the tags that a part inherits; more were never meant to stay open


class _Converter(MarkdownConverter):
    def __init__(self, base: str, stop: Stop) -> None:
        # An escaped name could not be copied into code, or found again with Recall.
        super().__init__(heading_style=ATX, bullets="-", escape_asterisks=False, escape_underscores=False)
        self._base = base
        self._stop = stop

    def process_tag(self, node: Tag, parent_tags: set[str] | None = None) -> str:
        self._stop.check()
        if node.name in _UNSEEN:
            return ""
        for name in ("href", "src", "poster"):
            if link := node.get(name):
                node[name] = _resolved(self._base, str(link))
        return str(super().process_tag(node, parent_tags))  # type: ignore[misc]


def to_markdown(html: bytes, charset: str | None, url: str, stop: Stop) -> str:
    base, converted = "", []
    for part in _parts(UnicodeDammit(html, [charset] if charset else [], is_html=True).unicode_markup or ""):
        stop.check()
        # A browser takes any `<![…]>` for a comment, where Python's parser may give up.
        soup = BeautifulSoup(part.replace("<![", "<!-["), "html.parser")
        if not base:
            declared = soup.find("base", href=True)
            base = _resolved(url, str(declared["href"])) if declared else url
        try:
            converted.append(_Converter(base, stop).convert_soup(soup).strip())
        except (RecursionError, ValueError):  # tags that are never closed, or a number that is not one
            converted.append(soup.get_text("\n", strip=True))
        soup.clear(decompose=True)  # its nodes refer to each other, so they would wait for the collector
    return "\n\n".join(filter(None, converted))


def _parts(html: str) -> Iterator[str]:
    """Cut between blocks where possible. A part that begins inside a list or the like opens that again."""
    start, reopening = 0, ""
    inside: list[str] = []
    for tag in re.finditer(_TAG, html):
        name, size = (tag["name"] or "").lower(), tag.start() - start
        if tag["closes"]:
            while name in inside:
                if inside.pop() == name:
                    break
            continue
        is_between_blocks = name in _BLOCKS and not inside
        if (size > _PART and is_between_blocks) or (size > _LONGEST_PART and name in _BLOCKS + _ITEMS):
            yield reopening + html[start : tag.start()]
            start, reopening = tag.start(), "".join(f"<{each}>" for each in inside)
        if name in _KEPT_WHOLE and not tag[0].endswith("/>") and len(inside) < _DEEPEST:
            inside.append(name)
    yield reopening + html[start:]


def _resolved(base: str, link: str) -> str:
    """A link that can be fetched as it stands, or none for one that holds data or a script."""
    link = link.strip()
    if link.startswith("#"):
        return link
    if not link.lower().startswith(("data:", "javascript:")):
        with suppress(ValueError):
            return urljoin(base, link)
    return ""
