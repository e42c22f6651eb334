"""What a search looks for. Any text is a query: it has words and quoted phrases, and no operators.

Terms match UTF-8 whose ASCII letters have been lowered, which is quick and moves no byte. They match
anywhere, so no script needs a tokenizer, and a whole word counts for more than a part of one.
"""

import re
from collections.abc import Iterable
from functools import cached_property

from msgspec import Struct

_MOST_TERMS = 12  # each costs a pass over the session
_LONGEST = 500  # characters
_WORDS = r'"([^"]+)"(?!\w)|(\S+)'
_PUNCTUATION = "\"'`()[]{}<>,.;:?!*“”\u2018\u2019「」、。\uff0c\uff1a\uff1f\uff01"
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai, kana, Han, Hangul


class Term:
    def __init__(self, text: str) -> None:
        self.text = text
        # JSON escapes some characters, and others may be in another case or be other white space.
        plain = (c if c not in '"\\' and c > " " and len(_cases(c)) == 1 else " " for c in text)
        self.needle = max(_lowered("".join(plain)).split(), key=len, default=b"")
        """Bytes that every match holds, even inside JSON. Looking for them is quicker than any pattern."""

    @cached_property
    def anywhere(self) -> re.Pattern[bytes]:
        return re.compile(_pattern(self.text))

    @cached_property
    def whole(self) -> re.Pattern[bytes]:
        # Looking behind only after the first word leaves `re` a literal to skip ahead to.
        first = re.split(r"(?a)\W", self.text)[0]
        opening = rb"%b(?<!\w%b)" % (_lowered(first), _lowered(first)) if first else b""
        closing = rb"(?!\w)" if re.match(r"(?a)\w", self.text[-1]) else b""
        return re.compile(opening + _pattern(self.text[len(first) :]) + closing)


class Query(Struct, frozen=True):
    text: str
    terms: tuple[Term, ...]
    phrase: Term | None = None
    """The query as it was typed, if that is more than its one term."""

    @classmethod
    def of(cls, text: str) -> "Query":
        """`text` must hold something other than white space."""
        text = text.strip()[:_LONGEST]
        words = (quoted.strip() or word.strip(_PUNCTUATION) for quoted, word in re.findall(_WORDS, text))
        terms = _terms(words) or _terms(text.split())
        text = quoted[1].strip() or text if (quoted := re.fullmatch('"([^"]+)"', text)) else text
        return cls(text, terms, Term(text) if text != terms[0].text else None)

    def in_parts(self) -> "Query | None":
        """For when nothing matches: words split at punctuation, and unspaced scripts into pairs."""
        pairs = re.findall(f"(?=([{_UNSPACED}]{{2}}))", self.text)
        terms = _terms([*re.findall(rf"[^\W{_UNSPACED}]{{3,}}", self.text), *pairs[::2], *pairs[1::2]])
        known = {term.text for term in self.terms}
        return Query(self.text, terms) if any(term.text not in known for term in terms) else None


def _terms(words: Iterable[str]) -> tuple[Term, ...]:
    distinct = {word.lower(): word for word in words if word}
    return tuple(map(Term, sorted(distinct.values(), key=len, reverse=True)[:_MOST_TERMS]))


def _pattern(text: str) -> bytes:
    def either_case(character: str) -> bytes:
        cases = [re.escape(case) for case in _cases(character)]
        return b"(?:%b)" % b"|".join(cases) if cases[1:] else cases[0]

    return rb"\s+".join(b"".join(map(either_case, word)) for word in re.split(r"(?a)\s+", text))


def _cases(character: str) -> list[bytes]:
    return sorted({_lowered(case) for case in (character, character.lower(), character.upper())})


def _lowered(text: str) -> bytes:
    return text.encode(errors="replace").lower()
