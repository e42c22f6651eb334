"""What one of the user's messages is about, and whether it says yes or no.

A topic is a set of stems, so that "deleting the legacy folder" and "remove legacy/" are the same one.
"""

import re
from functools import cached_property, lru_cache
from itertools import pairwise

from clew.engine.check.prose.vocabulary import FORBIDDING_PATTERN
from clew.engine.check.prose.words import has_any, words_of
from clew.engine.check.user import vocabulary as vocab
from clew.engine.check.user.claims import topic_words
from clew.engine.handoff.words import Said

Topic = frozenset[str]

_SUFFIX = re.compile(vocab.SUFFIX_PATTERN)
_STEM_LETTERS = 5
_SEARCHED_LETTERS = 12  # of a word: a suffix further on cannot shorten its stem

# Sizes of topics, in stems.
LEAST_DEFINITE = 2  # "Want me to implement this?" has one
_SHORT_QUESTION = 8  # any one of its stems is enough to refer to it
_ENOUGH_SHARED = 3  # or more than half, of a smaller topic

# Lengths of messages.
_BRIEF = 3  # words: "the first one" replies to whatever was asked
_BARE = 5  # words: "No, leave that one alone" says nothing else
_OPENING = 60  # characters in which a message says yes, if it does

# How close a quotation must be, which leaves room for corrected spelling.
_MATCHING_WORDS = 0.75
_MATCHING_PAIRS = 0.5  # of neighbouring words
_PAIRED_WORDS = 40  # at its start

_LAST_LATIN = "\u036f"
_FIRST_SIGN, _LAST_SIGN = "\u2000", "\u2bff"  # punctuation, arrows and other signs


@lru_cache(maxsize=256)
def topic_of(text: str) -> Topic:
    words = topic_words(set(re.findall(r"[^\W_]{2,}", text.lower())))
    stems = (_SUFFIX.sub("", word[:_SEARCHED_LETTERS])[:_STEM_LETTERS] for word in words)
    return frozenset(vocab.SAME_STEMS.get(stem, stem) for stem in stems)


def is_raised_in(topic: Topic, text: Topic) -> bool:
    return len(topic & text) >= min(_ENOUGH_SHARED, len(topic) // 2 + 1)


def is_asked_in(topic: Topic, question: str) -> bool:
    """A yes to deleting one thing is not a yes to deleting another, so an offer's verb is not enough."""
    if not question:
        return False
    asked = topic_of(question)
    if len(asked) > _SHORT_QUESTION:
        return is_raised_in(topic, asked)
    offer = re.search(vocab.OFFER_PATTERN, question)
    objects = asked - topic_of(offer[1]) if offer else asked
    return bool(topic & objects) or topic <= asked


def spelling_of(text: str) -> list[str]:
    """Its words without case or punctuation. In other scripts, each letter counts as a word."""
    return re.findall(r"[a-z0-9]+|[^\W_]", text.lower().replace("'", "").replace("\u2019", ""))


class UserTurn:
    """A message or a pin, with the agent's question that it followed."""

    def __init__(self, said: Said) -> None:
        self.id, self.text, self.question = said.id, said.text, said.asked

    @cached_property
    def topic(self) -> Topic:
        return topic_of(self.text)

    @cached_property
    def wanted(self) -> Topic:
        """The topic of its sentences that forbid nothing."""
        sentences = re.split(r"[.!?;]\s|\n", self.text)
        return topic_of(" ".join(one for one in sentences if not re.search(FORBIDDING_PATTERN, one)))

    def forbids(self, topic: Topic) -> bool:
        return any(forbidden and forbidden <= topic for forbidden in self._prohibitions)

    @cached_property
    def _prohibitions(self) -> list[Topic]:
        return [topic_of(clause) for clause in re.findall(vocab.PROHIBITION_PATTERN, self.text)]

    # As an answer

    @property
    def refuses(self) -> bool:
        return bool(re.match(vocab.NO_PATTERN, self.text))

    @cached_property
    def agrees(self) -> bool:
        """Code cannot tell a yes from a no in another script or in emoji, so either counts as a yes."""
        opening = self.text[:_OPENING]
        is_foreign = any(one > _LAST_LATIN and not _FIRST_SIGN <= one <= _LAST_SIGN for one in opening)
        return not self.refuses and (is_foreign or bool(re.search(vocab.YES_PATTERN, opening)))

    def answers(self, topic: Topic) -> bool:
        """It follows a question on the topic, and is no change of subject and no question back."""
        if not is_asked_in(topic, self.question):
            return False
        keeps_to_it = self.refuses or len(self.text.split()) <= _BRIEF or bool(self.topic & self._asked)
        return self.agrees or (keeps_to_it and not self.text.endswith("?"))

    @property
    def is_bare_answer(self) -> bool:
        """It answers a definite question, and is too short to say much else."""
        return len(self._asked) >= LEAST_DEFINITE and len(self.text.split()) <= _BARE

    @property
    def is_plain_answer(self) -> bool:
        """Its yes means "do it" and its no means "do not", unlike those to "Shall I keep it?"."""
        return self.is_bare_answer and not has_any(words_of(self.question), vocab.RESTRAINING)

    @property
    def may_agree_to_anything(self) -> bool:
        """A yes that follows no definite question may answer any proposal."""
        return self.agrees and not LEAST_DEFINITE < len(self._asked) <= _SHORT_QUESTION

    @cached_property
    def _asked(self) -> Topic:
        return topic_of(self.question)

    # As the source of a quotation

    def has_words(self, quoted: list[str]) -> bool:
        """Takes the `spelling_of` a quotation."""
        text, known = self._spelling
        if f" {' '.join(quoted)}" in text:
            return True
        if sum(word in known for word in quoted) < _MATCHING_WORDS * len(quoted):
            return False
        pairs = [f" {first} {second} " for first, second in pairwise(quoted[:_PAIRED_WORDS])]
        return sum(pair in text for pair in pairs) >= _MATCHING_PAIRS * len(pairs)

    @cached_property
    def _spelling(self) -> tuple[str, set[str]]:
        words = spelling_of(self.text)
        return f" {' '.join(words)} ", set(words)
