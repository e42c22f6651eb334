"""Finds where a summary gives the user a stance on something.

A statement that has the user as its source is taken to put them behind what it names, whatever its verb,
unless a word of restraint puts them against it, or it says that they have yet to speak.
"""

from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from clew.engine.check.prose.mood import is_open
from clew.engine.check.prose.sentences import Phrase, Sentence, is_label
from clew.engine.check.prose.vocabulary import NEGATIONS, USER
from clew.engine.check.prose.words import Idioms, Word, Words, first_of, has_any, is_adverb, is_past, words_of
from clew.engine.check.user import vocabulary as vocab

Kind = Literal["consent", "request", "wish", "other"]
"""The first two are marked even where no message bears on them. `other` may be for a thing or against it."""

# Distances and lengths, in words.
_REACH_BEFORE = 4  # from "user" to the word that gives the kind: "approval was given by the user"
_REACH_AFTER = 5  # "the user has now given the go-ahead"
_NEEDED_REACH = 3  # "the user's approval is needed"
_PASSIVE_REACH = 2  # "the user has been asked"
_VALUE_OPENING = 3  # "user approval: not yet given"
_TOPIC_IN_LEAD_UP = 12  # at the end of the sentence before

_TOPIC_PHRASES = 2  # before a stance, which may say what it is on

_IDIOMS = Idioms(vocab.IDIOMS)


class Stance(Struct, frozen=True):
    kind: Kind
    words: Words
    """Those that give the stance, and those that say what it is on."""
    end: int

    @property
    def may_be_against(self) -> bool:
        return has_any(self.words, vocab.RESTRAINING)


def topic_words(words: Iterable[str]) -> list[str]:
    return [word for word in words if word not in vocab.NO_TOPIC and word not in vocab.RESTRAINING]


def mentions_user(sentence: Sentence) -> bool:
    """If its line does, "they" is the user."""
    text = (sentence.lead_up + sentence.text).lower()
    return "user" in text or "asked" in text


def with_pronouns_as_user(words: Words) -> Words:
    return tuple("user" if word in vocab.PRONOUNS else word for word in words)


def stances_in(sentence: Sentence) -> list[Stance]:
    if not (has_any(sentence.words, vocab.CUES) or has_any(sentence.label_words, USER)):
        return []
    has_quotation = '"' in sentence.text or "“" in sentence.text  # which is judged as one
    if has_quotation or is_open(sentence.text) or is_label(sentence.text):
        return []
    return list(_SentenceReader(sentence).stances())


class _SentenceReader:
    """Takes a sentence's phrases in order, and pairs each stance with what it is on.

    That may be in the same phrase, in a later one ("the user approved: delete legacy/"), or in an earlier one
    ("I proposed deleting legacy/, and the user agreed").
    """

    def __init__(self, sentence: Sentence) -> None:
        self._sentence = sentence
        label = sentence.label
        self._is_listed = bool(label and not label.is_plan and _kind_of(label.words, is_asserted=True))
        """It comes under a label such as "The user wants"."""
        self._shared = Stance("wish", (), 0) if self._is_listed else None
        """What the next phrase may share of the last stance: its kind, and any word of refusal."""
        self._without_topic: Stance | None = None
        """The last stance, if nothing has yet said what it is on."""
        self._earlier: list[Words] = []
        """Phrases since the last stance, which may say what the next one is on."""

    def stances(self) -> Iterator[Stance]:
        sentence = self._sentence
        previous, they_is_user = sentence.label_words, mentions_user(sentence)
        for phrase, following in zip_longest(sentence.phrases, sentence.phrases[1:]):
            words = _IDIOMS.simplify(with_pronouns_as_user(phrase.words) if they_is_user else phrase.words)
            value = _value_given_by(following)
            if _is_still_due(phrase, previous) or has_any((*words, *value), vocab.UNSETTLED):
                self._shared = self._without_topic = None
                if "whether" in words:  # "I asked whether to delete it, and they agreed"
                    self._earlier.append(words)
            elif stance := self._stance_of(phrase, words):
                restraints = vocab.RESTRAINING.intersection(value)  # "the user's answer: no"
                yield from self._with_topics(replace(stance, words=(*stance.words, *restraints)))
            else:
                self._earlier.append(words)
            previous = words
        if self._without_topic:
            yield self._without_topic

    def _stance_of(self, phrase: Phrase, words: Words) -> Stance | None:
        if kind := _kind_of(words, is_asserted=bool(phrase.asserted)):
            return Stance(kind, words, phrase.end)
        if not (self._shared and self._continues_last_stance(phrase, words)):
            return None
        if not is_past(words[0]):  # "approved this and that"
            return Stance(self._shared.kind, (*words, *self._shared.words), phrase.end)
        # "Approved this and declined that"
        return Stance(self._shared.kind if words[0] in vocab.REFUSING else "other", words, phrase.end)

    def _continues_last_stance(self, phrase: Phrase, words: Words) -> bool:
        """True of "… and the upgrade", but not of "… and I have begun"."""
        is_expected = self._is_listed or self._without_topic is not None
        is_own_clause = has_any(words, vocab.CLAUSE_MARKERS) and not is_expected
        return phrase.joint in vocab.SHARING_JOINTS and not is_own_clause

    def _with_topics(self, stance: Stance) -> list[Stance]:
        """The stance once for each thing that it is on. One that is on nothing waits for the next phrase."""
        if topic_words(stance.words):
            placed = [stance]
        else:
            placed = [replace(stance, words=(*stance.words, *topic)) for topic in self._earlier_topics()]
        self._shared = replace(stance, words=tuple(vocab.REFUSING.intersection(stance.words)))
        self._without_topic = None if placed else stance
        self._earlier = []
        return placed

    def _earlier_topics(self) -> list[Words]:
        if topics := [words for words in self._earlier[-_TOPIC_PHRASES:] if topic_words(words)]:
            return topics
        lead_up = words_of(self._sentence.lead_up)[-_TOPIC_IN_LEAD_UP:]
        return [lead_up] if topic_words(lead_up) else []


def _value_given_by(following: Phrase | None) -> Words:
    """The "pending" of "user approval: pending"."""
    return following.words[:_VALUE_OPENING] if following and following.joint in vocab.VALUE_JOINTS else ()


def _is_still_due(phrase: Phrase, label: Words) -> bool:
    """Under "Pending", or after "after", only what is in the past tense has happened."""
    is_under_pending = phrase.joint in ("", ":") and has_any(label, vocab.UNSETTLED)
    return (is_under_pending or phrase.joint == "after") and not any(map(is_past, phrase.asserted))


def _kind_of(words: Words, *, is_asserted: bool) -> Kind | None:
    if user := first_of(words, USER):
        return _Clause(user).kind()
    ruling = first_of(words, vocab.RULINGS)
    return _kind_of_ruling(ruling, is_asserted=is_asserted) if ruling else None


class _Clause:
    """A phrase that names the user, seen from that word, and without "the" before it or adverbs after it."""

    def __init__(self, user: Word) -> None:
        self._stands_alone = user.phrase == ("user",)
        self._before = [word for word in user.before if word != "the"]
        self._after = [word for word in user.after if not is_adverb(word) or word == "reply"]
        self._previous = self._before[-1] if self._before else ""
        self._next = self._after[0] if self._after else ""
        self._verb = next((word for word in self._after if word not in vocab.AUXILIARIES), "")

    def kind(self) -> Kind | None:
        if self._previous not in vocab.BEFORE_USER or self._has_yet_to_speak() or self._is_acted_on():
            return None
        near = [*self._before[-_REACH_BEFORE:], *self._after[:_REACH_AFTER]]
        if has_any(near, vocab.AGREED):
            return "consent"
        if has_any(near, vocab.REQUESTED):
            return "request"
        if self._previous == "with":  # "discussed with the user"
            return None
        if self._gives_a_wish():
            return "wish"
        has_verb = is_past(self._verb) or self._verb.endswith("s") or self._is_passive()
        return "other" if has_verb else None  # without one, it is a word in a name: "the user table"

    def _has_yet_to_speak(self) -> bool:
        """As in "if the user agrees" and "the user's approval is needed"."""
        doubts = vocab.NOT_YET_SAID.intersection((*self._before, self._verb))
        if self._previous == "by" or (is_past(self._verb) and self._next == self._verb):
            doubts -= vocab.HARMLESS_IN_THE_PAST
        return bool(doubts) or "needed" in self._after[:_NEEDED_REACH]

    def _is_passive(self) -> bool:
        return self._next in ("was", "is") or "been" in self._after[:_PASSIVE_REACH]

    def _is_acted_on(self) -> bool:
        """As in "the user was asked"."""
        return self._is_passive() and is_past(self._verb) and self._verb not in vocab.AGREED

    def _gives_a_wish(self) -> bool:
        """As in "the user wants", "the user refused", "per the user" and the label "User:"."""
        has_known_verb = self._verb in vocab.NO_TOPIC or self._verb in vocab.REFUSING
        return has_known_verb or self._previous in ("by", "per") or self._stands_alone


def _kind_of_ruling(ruling: Word, *, is_asserted: bool) -> Kind | None:
    """Of one that does not say whose it is: "the deletion was approved", "got the go-ahead"."""
    words = ruling.phrase
    if has_any(ruling.before, vocab.NOT_YET_SAID) or has_any(words, NEGATIONS) or "asked" in words:
        return None
    if not (is_asserted or is_past(ruling.text) or words[0] in vocab.OBTAINING):
        return None
    is_mutual = ruling.text == "agreed" and ruling.previous in ("as", "we")
    return "consent" if is_mutual or ruling.text in ("go-ahead", "sign-off") else "wish"
