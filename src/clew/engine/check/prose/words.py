"""Words, and the means by which a rule looks at a word's neighbours."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache

from msgspec import Struct

from clew.engine.check.prose.vocabulary import IRREGULAR_PAST

Words = tuple[str, ...]
"""In lower case. A code span or a quotation is one word, as it was written."""

SPAN_PATTERN = r"`[^`\n]*+`|\"[^\"\n]*+\"|“[^“”\n]*+”"
"""A code span or a quotation."""
_WORD_OR_PATH = r"[\w~@/.][\w~@/.'%-]*+(?:::[\w:]++|:\d[\d-]*+)?"  # with "::test_name" or ":12-20"
_TICK_OR_CROSS = r"\[[ xX]\]|[✅✓✔☑🟢👍❌✗✘⏳]"
_WORD = re.compile(f"{_WORD_OR_PATH}|{SPAN_PATTERN}|{_TICK_OR_CROSS}")
_THOUSANDS_COMMA = r",(?<=\d,)(?=\d{3})"


class Word(Struct, frozen=True):
    """One word in its phrase. Past either end of the phrase, a neighbour is the empty string."""

    phrase: Words
    index: int

    @property
    def text(self) -> str:
        return self.phrase[self.index]

    @property
    def previous(self) -> str:
        return self.phrase[self.index - 1] if self.index else ""

    @property
    def next(self) -> str:
        return self.phrase[self.index + 1] if self.index + 1 < len(self.phrase) else ""

    @property
    def before(self) -> Words:
        return self.phrase[: self.index]

    @property
    def after(self) -> Words:
        return self.phrase[self.index + 1 :]

    @property
    def onward(self) -> Words:
        """This word and all after it."""
        return self.phrase[self.index :]

    def preceding(self, count: int) -> Words:
        return self.before[-count:]

    def following(self, count: int, *, skip: int = 0) -> Words:
        return self.after[skip : skip + count]

    def between(self, other: "Word") -> Words:
        return self.phrase[min(self.index, other.index) + 1 : max(self.index, other.index)]


def words_where(phrase: Words, test: Callable[[str], object]) -> list[Word]:
    return [Word(phrase, index) for index, text in enumerate(phrase) if test(text)]


def words_among(phrase: Words, wanted: frozenset[str]) -> list[Word]:
    return [Word(phrase, index) for index, text in enumerate(phrase) if text in wanted]


def first_of(phrase: Words, wanted: frozenset[str]) -> Word | None:
    return next(iter(words_among(phrase, wanted)), None)


def up_to(phrase: Words, stops: frozenset[str]) -> Words:
    stop = first_of(phrase, stops)
    return stop.before if stop else phrase


def has_any(words: Iterable[str], wanted: frozenset[str]) -> bool:
    return not wanted.isdisjoint(words)


def words_of(text: str) -> Words:
    if "," in text:
        text = re.sub(_THOUSANDS_COMMA, "", text)
    found = _WORD.findall(text.replace("\u2019", "'").replace("n't", " not"))
    return tuple(map(_normalized, found))


@lru_cache(maxsize=4096)
def _normalized(word: str) -> str:
    if word[0] in '`"“':
        return word
    return word.lower().rstrip(".'-").removesuffix("'s").strip("_") or "."


def is_past(word: str) -> bool:
    """True of "fixed" and "wrote", but not of "red" or "need"."""
    return word in IRREGULAR_PAST or (word.endswith("ed") and len(word) > 3 and not word.endswith("eed"))


def is_adverb(word: str) -> bool:
    return word.endswith("ly")


class Idioms:
    """Rewrites set phrases as plainer words, so that a rule need know only those."""

    def __init__(self, idioms_by_meaning: Mapping[str, str]) -> None:
        """Takes a table such as `{"sign-off": "green light, signed off"}`."""
        self._by_first_word: dict[str, list[tuple[list[str], list[str]]]] = {}
        for meaning, idioms in idioms_by_meaning.items():
            for idiom in map(str.split, idioms.split(",")):
                self._by_first_word.setdefault(idiom[0], []).append((idiom, meaning.split()))
        for rivals in self._by_first_word.values():
            rivals.sort(key=lambda entry: -len(entry[0]))

    def simplify(self, words: Sequence[str]) -> Words:
        """Where several idioms start at one word, the longest wins."""
        plain = list(words)
        for start, word in enumerate(plain):
            for idiom, meaning in self._by_first_word.get(word, ()):
                place = slice(start, start + len(idiom))
                if plain[place] == idiom:
                    plain[place] = meaning
                    break
        return tuple(plain)
