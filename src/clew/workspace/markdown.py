"""Markdown as people type it: frontmatter that is nearly YAML, comments and `@` imports."""

import re
import textwrap
from collections.abc import Iterable
from functools import lru_cache
from typing import Self

from msgspec import Struct, field

from clew.workspace.flags import split_outside

_FENCE = r"^[ \t]*(?P<fence>`{3,}|~{3,})[^`\n]*$(?s:.*?)(?:^[ \t]*(?P=fence)[`~]*[ \t]*$|\Z)"
_COMMENT = r"^ {0,3}<!--(?s:.*?)(?:(?P<closed>-->[ \t]*\n?)|\Z)"
_SPAN = r"``.*?``|`[^`\n]*`"
_IMPORT = r"(?<![A-Za-z0-9/@\\])@(?P<path>(?:\\ |[^\s`])+)"
_FRONTMATTER = r"(?ms)\s*---+[ \t]*\n(?P<lines>.*?)(?:(?P<closing>^---+[ \t]*$)|\Z)"
_ENTRY = r"""["']?(?P<key>\w[\w-]*)["']?[ \t]*:(?P<value>.*)"""

_QUOTED = r"""(?:"[^"\\\n]*"|'[^'\n]*')"""
_LONGEST = 100_000  # characters of frontmatter: many times a long description with examples
_MOST_ALIASES = 20  # merged aliases multiply, and a hundred would take hours


class Entry(Struct):
    key: str
    value: str
    """Both are as typed."""
    line: int = 1


class Frontmatter(Struct, frozen=True):
    """Each key is read on its own, as YAML or else as typed, so that a slip in one costs no other.

    Case, `-` and `_` do not count in a key, as skills have `disallowed-tools` and agents `disallowedTools`.
    """

    entries: dict[str, Entry] = field(default_factory=dict)
    problems: tuple[tuple[int, str], ...] = ()
    """Each with its line."""

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> Self:
        found: dict[str, Entry] = {}
        problems = []
        for entry in entries:
            if _folded(entry.key) in found:
                problems.append(
                    (entry.line, f"the frontmatter gives {entry.key} twice, and the last one counts.")
                )
            found[_folded(entry.key)] = entry
        return cls(found, tuple(problems))

    def __contains__(self, key: str) -> bool:
        return _folded(key) in self.entries

    @property
    def is_unreadable(self) -> bool:
        """There is frontmatter, but it was taken for text."""
        return bool(self.problems) and not self.entries

    def line(self, key: str) -> int:
        return self._entry(key).line

    def other_than(self, keys: Iterable[str]) -> list[str]:
        known = set(map(_folded, keys))
        return [entry.key for key, entry in self.entries.items() if key not in known]

    def text(self, key: str) -> str:
        value = _value(self._entry(key).value)
        return " ".join((value if isinstance(value, str) else " ".join(value)).split())

    def items(self, key: str) -> tuple[str, ...]:
        """A list, or a string with commas between the items."""
        return _items(self._entry(key).value, "{}")

    def rules(self, key: str) -> list[str]:
        """Tools or permission rules. Spaces separate them too, but nothing does inside parentheses."""
        return split_outside(", ".join(_items(self._entry(key).value, "()")), ", ", "()")

    def data(self, key: str) -> object:
        """A nested value. Raises ValueError, as there is no guessing at one that is not YAML."""
        return _yaml(self._entry(key).value)

    def _entry(self, key: str) -> Entry:
        return self.entries.get(_folded(key)) or Entry(key, "")


def split_frontmatter(text: str) -> tuple[Frontmatter, str]:
    block = text.lstrip().startswith("---") and re.match(_FRONTMATTER, text)
    if not block:
        return Frontmatter(), text
    if len(block["lines"]) > _LONGEST and block["closing"]:
        problem = f"the frontmatter is over {_LONGEST:,} characters, so it is read as text."
        return Frontmatter(problems=((1, problem),)), text
    entries: list[Entry] = []
    strays = []
    opening = text.count("\n", 0, block.start("lines"))
    flush = textwrap.dedent(block["lines"]) if block["lines"][:1].isspace() else block["lines"]
    for number, line in enumerate(flush[:_LONGEST].split("\n"), opening + 1):
        if entry := re.fullmatch(_ENTRY, line):
            entries.append(Entry(entry["key"], entry["value"], number))
        elif not line.strip() or line.startswith("#"):
            continue
        elif entries:
            entries[-1].value += f"\n{line}"
        else:
            strays.append((number, f"the frontmatter line `{line}` is ignored. Write it as `key: value`."))
    if not entries and block["lines"].strip():  # prose after a ruled line
        return Frontmatter(), text
    if not block["closing"]:
        unclosed = (opening, "the frontmatter has no closing ---, so it is read as text.")
        return Frontmatter(problems=(unclosed,)), text
    found = Frontmatter.of(entries)
    return Frontmatter(found.entries, (*strays, *found.problems)), text[block.end() :]


@lru_cache(maxsize=256)
def _folded(key: str) -> str:
    return key.lower().replace("-", "").replace("_", "")


@lru_cache(maxsize=1024)
def _value(written: str) -> str | tuple[str, ...]:
    typed = written.strip()
    # Importing PyYAML takes longer than the rest of Clew's start, and most files hold only these forms.
    if not typed or (typed[0].isalnum() and " # " not in typed):  # in plain text, "#12" is no comment
        return typed
    if re.match(r"[>|][+-]?\n", typed):
        return typed.partition("\n")[2]
    if re.fullmatch(_QUOTED, typed):
        return typed[1:-1]
    if typed[0] in "-[" and not re.search(r"[#\\]", typed) and (typed[0] == "-" or typed[-1] == "]"):
        return typed  # a list, which `_items` can take apart
    try:
        value = _yaml(written)
    except ValueError:
        return typed
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return tuple(value)
    return "" if value is None else str(value) if isinstance(value, str | int) else typed


@lru_cache(maxsize=1024)
def _items(written: str, brackets: str) -> tuple[str, ...]:
    value = _value(written)
    if not isinstance(value, str):
        return tuple(item for item in value if item)
    if value.startswith("[") and value.endswith("]"):
        value = value[1:-1]
    lines = (line.partition(" #")[0].removeprefix("- ") for line in split_outside(value, "\n", brackets))
    items = (item.strip("\"'") for line in lines for item in split_outside(line, ",", brackets))
    return tuple(item for item in items if item and not item.startswith("#"))


def _yaml(written: str) -> object:
    import yaml

    if "&" in written and len(re.findall(r"[\s\[{,:]\*[\w-]", written)) > _MOST_ALIASES:
        raise ValueError(f"it has over {_MOST_ALIASES} aliases")
    try:
        return yaml.safe_load(f"key: {written}")["key"]
    except Exception as error:  # besides its own errors, PyYAML lets built-in ones escape, as for 2024-13-45
        raise ValueError(getattr(error, "problem", error)) from None


def without_comments(text: str, filler: str = "") -> str:
    """Drop HTML comments that open a line, except in code blocks. Each line that goes leaves `filler`."""
    if "<!--" not in text:
        return text
    return re.sub(
        f"(?m){_FENCE}|{_COMMENT}",
        lambda found: filler * found[0].count("\n") if found["closed"] else found[0],
        text,
    )


def mentions(text: str) -> list[str]:
    """What follows each `@` outside code, punctuation and all. Many are names, not paths."""
    if "@" not in text:
        return []
    found = re.finditer(f"(?m){_FENCE}|{_SPAN}|{_IMPORT}", text)
    return [match["path"].replace("\\ ", " ") for match in found if match["path"]]


def bare_path(mention: str) -> str:
    """Without the sentence's punctuation, or a heading's anchor."""
    return re.split(r"[#)\]、。]", mention)[0].rstrip(".,:;!?*_\"'>")


def looks_like_file(path: str) -> bool:
    """Unlike `@alice`, `@scope/package`, `@/components` or `@pytest.fixture`."""
    return re.search(r"^(\.\.?|~)/|\.(md|txt)$|^[^@]+/[^/@]+\.[a-z]+$", path) is not None
