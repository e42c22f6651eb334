"""Which check a word names, and how much of it: "lint", "the parser tests", "all 48 tests", `pytest -k a`."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from clew.engine.check.commands import Check, checks_in
from clew.engine.check.programs import TOOLS, Kind
from clew.engine.check.prose.words import Word, Words, has_any, is_adverb, is_past, words_where
from clew.engine.check.results import vocabulary as vocab

# How many words from its noun each of these may be.
_WHOLE_REACH = 3  # "full Python unit tests"
_MODIFIER_REACH = 2  # "date parser tests"
_COMPLEMENT_REACH = 3  # "tests for the date parser"
_COUNT_REACH = 2  # "48 unit tests"

_LONGEST_COUNT = 6  # digits


class Subject(Struct, frozen=True):
    """The check that a claim is about."""

    kind: Kind
    is_whole: bool = False
    names: tuple[str, ...] = ()
    """The words that narrow it, as in "the parser tests"."""
    tool: str = ""
    """The program or command that it names."""
    count: int | None = None
    is_unit: bool = False
    """Of "the unit tests", which may be all of them or a part."""
    count_is_total: bool = False
    """Its count is given as that of a whole run."""


@lru_cache(maxsize=4096)
def is_cue(word: str) -> bool:
    """A phrase with no such word is spared a reading."""
    return word in vocab.CUES or names_check(word)


@lru_cache(maxsize=4096)
def names_check(word: str) -> bool:
    return bool(_kind_of(word)) or _is_command(word) or _is_test_name(word)


def is_on_topic(word: str) -> bool:
    """Whether it could stand in a report of any check."""
    return word in vocab.ON_TOPIC or word[0].isdigit() or is_adverb(word)


def test_names(words: Iterable[str]) -> tuple[str, ...]:
    """Test files and test functions."""
    return tuple(word.strip("`") for word in words if _is_test_name(word))


def _is_test_name(word: str) -> bool:
    may_be = ("est" in word or "spec" in word) and " " not in word  # quicker than the pattern
    return may_be and bool(re.search(vocab.TEST_NAME_PATTERN, word))


def _is_command(word: str) -> bool:
    return " " in word and bool(re.fullmatch(vocab.COMMAND_PATTERN, word))


def _kind_of(word: str) -> Kind | None:
    return vocab.CHECK_NOUNS.get(word) or TOOLS.get(word.strip("`"))


def subject_of(noun: Word) -> Subject:
    """Takes a word that `names_check`."""
    name = noun.text.strip("`")
    if _is_command(noun.text):
        check = next((one for one in checks_in(name) if one.kind != "unknown"), Check("unknown", name))
        return Subject(check.kind, is_whole=not check.targets, names=check.targets, tool=name)
    kind = _kind_of(noun.text)
    if kind is None:
        return Subject("tests", names=(name,))
    tool = name if name in TOOLS or name == "ci" or kind == "unknown" else ""
    return _tests(noun, tool) if kind == "tests" else Subject(kind, tool=tool)


def _tests(noun: Word, tool: str) -> Subject:
    names = () if _is_called_whole(noun) else (*_modifiers(noun), *_complements(noun))
    count = count_in(noun.phrase)
    says_all = not names and has_any(noun.before, vocab.ALL_TESTS)
    # "All tests" is the suite, but "all 13 tests" may be those of one file.
    says_whole = "suite" in noun.text or (says_all and count is None) or has_any(noun.phrase, vocab.WHOLE)
    return Subject(
        "tests",
        is_whole=says_whole and not names,
        names=names,
        tool=tool,
        count=count,
        is_unit="unit" in noun.phrase,
        count_is_total=says_all or bool(tool),
    )


def _is_called_whole(noun: Word) -> bool:
    """In "the full backend suite", "backend" narrows nothing."""
    near = noun.preceding(_WHOLE_REACH)
    return (has_any(near, vocab.WHOLE) or "every" in near) and not test_names(noun.phrase)


def _modifiers(noun: Word) -> Iterator[str]:
    """The "parser" of "the parser tests" and of "the parser test suite"."""
    for word in reversed(noun.preceding(_MODIFIER_REACH)):
        if _narrows(word):
            yield word.strip("`")
        elif word not in vocab.CHECK_NOUNS:
            break


def _narrows(word: str) -> bool:
    is_verb = is_past(word) and word not in vocab.NARROWING_PARTICIPLES
    return word in vocab.NARROWING_NOUNS or not (is_on_topic(word) or is_verb or word == "failing")


def _complements(noun: Word) -> list[str]:
    """The "parser" of "the tests for the parser"."""
    if noun.next not in vocab.PREPOSITIONS:
        return []
    return [word.strip("`") for word in noun.following(_COMPLEMENT_REACH, skip=1) if not is_on_topic(word)]


def count_in(words: Words) -> int | None:
    """The number in "48 tests" or "2 failed", but not that in "step 2 passed"."""
    for number in words_where(words, str.isdecimal):
        may_count = len(number.text) <= _LONGEST_COUNT and number.previous not in vocab.NUMBERED
        if may_count and any(map(_is_counted, number.following(_COUNT_REACH))):
            return int(number.text)
    return None


def _is_counted(word: str) -> bool:
    return word in vocab.SUCCESS or word in vocab.TROUBLE or vocab.CHECK_NOUNS.get(word) == "tests"


def distinct(subjects: Iterable[Subject]) -> list[Subject]:
    """In "pytest suite" or "lint checks", two words name one thing, and the more exact stands for it."""
    by_kind: dict[Kind, Subject] = {}
    for one in sorted(subjects, key=lambda one: (one.is_whole, bool(one.names), bool(one.tool))):
        vaguer = by_kind.get(one.kind, one)
        by_kind[one.kind] = replace(one, tool=one.tool or vaguer.tool)
    return [one for one in by_kind.values() if one.kind != "any" or one.tool or len(by_kind) == 1]


def merged(first: Subject, second: Subject) -> Subject:
    """Two mentions of one check. In "ran tests/a.py: all tests pass", the first says which "all" means."""
    names = first.names or (test_names(second.names) if first.is_whole else second.names)
    return replace(
        first,
        is_whole=not names and (first.is_whole or second.is_whole),
        names=names,
        tool=first.tool or second.tool,
        count=first.count or second.count,
        is_unit=first.is_unit or second.is_unit,
    )
