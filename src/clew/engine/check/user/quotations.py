"""Finds the words that a summary puts in the user's mouth."""

import re
from collections.abc import Iterator

from msgspec import Struct

from clew.engine.check.prose.sentences import Sentence
from clew.engine.check.prose.vocabulary import USER
from clew.engine.check.prose.words import Words, has_any, is_adverb, words_among, words_of
from clew.engine.check.user import vocabulary as vocab
from clew.engine.check.user.claims import mentions_user, with_pronouns_as_user

# A code span is matched only so that the quotation marks inside it are passed over.
_QUOTED = r"\"[^\"]*+\"|“[^“”]*+”|`[^`]*+`|(?<!\w)'(?:[^']|(?<=\w)'(?=\w)){1,300}+'"

# Distances and lengths, in words.
_LONGEST_LABEL = 8
_LONGEST_INTRODUCTION = 8
_ADDRESSING_REACH = 2  # "told the user"
_LONGEST_ATTRIBUTION = 4  # after a quotation
_ATTRIBUTION_REACH = 3  # from a quotation on to "user": "…," said the user
_CHARACTERS_A_WORD = 10  # enough to find that many words without splitting the whole sentence


class Quotation(Struct, frozen=True):
    end: int
    text: str


def quotations_in(sentence: Sentence) -> Iterator[Quotation]:
    text, is_listed = sentence.text, _is_listed_as_said(sentence)
    if is_listed and sentence.bullet == ">" and not text.startswith(('"', "“")):
        yield Quotation(sentence.start + len(text), text)
    elif is_listed or mentions_user(sentence):
        is_item = is_listed and not sentence.lead_up
        for quoted in re.finditer(_QUOTED, text):
            if not quoted[0].startswith("`") and _is_the_users(quoted, is_item=is_item):
                yield Quotation(sentence.start + quoted.end(), quoted[0][1:-1])


def _is_listed_as_said(sentence: Sentence) -> bool:
    """It comes under a line such as "User messages"."""
    label = sentence.above[0].words if sentence.above else ()
    return len(label) <= _LONGEST_LABEL and has_any(label, USER) and has_any(label, vocab.SPEECH)


def _is_the_users(quoted: re.Match[str], *, is_item: bool) -> bool:
    if before := _words_before(quoted, _LONGEST_INTRODUCTION):
        return _introduces_user(with_pronouns_as_user(before))
    return is_item or _attributes_to_user(_words_after(quoted, _LONGEST_ATTRIBUTION))


def _words_before(found: re.Match[str], count: int) -> Words:
    start = max(0, found.start() - count * _CHARACTERS_A_WORD)
    return words_of(found.string[start : found.start()])[-count:]


def _words_after(found: re.Match[str], count: int) -> Words:
    end = found.end() + count * _CHARACTERS_A_WORD
    return words_of(found.string[found.end() : end])[:count]


def _introduces_user(words: Words) -> bool:
    """True of "the user said", but not of "the user sees", "I told the user" or "if the user says"."""
    mentions = words_among(words, USER)
    if not mentions or words[-1] in vocab.FUNCTION_WORDS or has_any(words, vocab.NOT_QUOTED):
        return False
    user = mentions[-1]
    if has_any(user.preceding(_ADDRESSING_REACH), vocab.ADDRESSING) or "to" in user.after:
        return False
    return all(word in vocab.NO_TOPIC or is_adverb(word) for word in user.after)


def _attributes_to_user(words: Words) -> bool:
    return has_any(words[:_ATTRIBUTION_REACH], USER) and vocab.NO_TOPIC.issuperset(words)
