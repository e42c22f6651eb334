"""What one phrase says of checks: which it names, and how they ended.

There is no end to the ways of saying "passed", so a statement whose subject is a check is taken to say so
unless something exempts it: a negation, a failure, a part, or talk of what the check is and does.

A word that could not stand in a report of any check is *off topic*. Each rule tolerates a few of them, and
more mean that the phrase is about something else, as in "the parser passes a token to the test helper".
The limits are empirical: `bench.check.planted` shows what a change to one costs.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from msgspec import Struct

from clew.engine.check.prose.vocabulary import NEGATIONS, USER
from clew.engine.check.prose.words import Idioms, Word, Words, has_any, is_past, words_among, words_where
from clew.engine.check.results import vocabulary as vocab
from clew.engine.check.results.subjects import (
    Subject,
    count_in,
    distinct,
    is_on_topic,
    names_check,
    subject_of,
)

# The most off-topic words that may stand in each place.
_WITH_CONFIRMED = 1  # "the migration was verified by the tests"
_WITH_TICK = 2  # "date parser tests ✅"
_WITH_BUILT = 2  # "the docker image built cleanly"
_BEFORE_SUBJECT = 1  # "the parser tests hold"
_BEFORE_VERDICT = 1  # between a check and its word of success: "the tests nonetheless pass"
_BEFORE_VERDICT_WITH_PREPOSITION = 3  # "the tests for the ISO date parser pass"

# Distances and lengths, in words.
_LATEST_SUBJECT = 4  # from the start of its phrase
_LONGEST_RESULT = 8
_OBJECT_REACH = 3  # from "passes the" to the check that is passed
_NEGATION_REACH = 6  # "no new lint or type errors"
_NOT_REACH = 2  # less, since "not run because of errors" is no success

_IDIOMS = Idioms(vocab.IDIOMS)
_FRACTION = r"\b(\d+)(?:/|\nof\n|\nout\nof\n)(\d+)\b"  # in words that are joined by line breaks
_FILLER = "the"  # no rule objects to it, and it keeps the distances between the other words


class Reading(Struct, frozen=True):
    words: Words
    """With idioms made plain, and "no errors" and the like as "ok"."""
    subjects: list[Subject]
    states_success: bool
    """It has a plain word of success."""
    implies_success: bool
    """It says something of its subjects that nothing exempts: "the suite sails through"."""
    denies_success: bool
    """This outweighs the other two."""
    off_topic: int
    """How many of its words are, leaving out those of failure and negation."""
    count: int | None
    """The number of tests that it gives."""


def read(phrase: Sequence[str]) -> Reading:
    words = _cancel_complaints(_resolve_fractions(_IDIOMS.simplify(phrase)))
    nouns = words_where(words, names_check)
    verdicts = [word for word in words_among(words, vocab.VERDICTS) if _is_verdict(word)]
    passed = [subject_of(noun) for noun in nouns if any(_applies_to(one, noun) for one in verdicts)]
    passed = passed or _git_commands(words)
    neutral = (word for word in words if word not in vocab.FAILURE and word not in vocab.NONE_OF)
    return Reading(
        words,
        subjects=distinct(passed or map(subject_of, nouns)),
        states_success=bool(passed or (verdicts and not nouns)),
        implies_success=any(map(_is_given_a_result, nouns)),
        denies_success=_denies_success(words, verdicts[0] if verdicts else None),
        off_topic=_off_topic(neutral),
        count=count_in(words),
    )


@lru_cache(maxsize=4096)
def _is_off_topic(word: str) -> bool:
    return not (is_on_topic(word) or names_check(word))


def _off_topic(words: Iterable[str]) -> int:
    return sum(map(_is_off_topic, words))


# Success that is put in a roundabout way


def _resolve_fractions(words: Words) -> Words:
    """Turns "48 of 48" into "48 ok", and "46/48" into "some"."""

    def plain(fraction: re.Match[str]) -> str:
        return f"{fraction[1]}\nok" if fraction[1] == fraction[2] else "some"

    return tuple(re.sub(_FRACTION, plain, "\n".join(words)).split("\n")) if words else ()


def _cancel_complaints(words: Words) -> Words:
    """Two negatives make a success, so "no errors" and "the failures are gone" each come to "ok"."""
    for index in range(len(words)):
        if words[index] == "nothing" and _is_empty_report(word := Word(words, index)):
            words = (*word.before, "ok", *word.after)
        elif words[index] in vocab.COMPLAINTS and _is_cancelled(word := Word(words, index)):
            words = _as_success(word)
    return words


def _is_empty_report(nothing: Word) -> bool:
    """As in "ruff found nothing" and "nothing to report"."""
    return bool(nothing.previous or nothing.next == "to") and not has_any(nothing.phrase, vocab.TROUBLE)


def _is_cancelled(complaint: Word) -> bool:
    """As in "no errors", "errors: 0" and "the errors are gone"."""
    counts_none = complaint.next in ("0", "none", "nothing")
    return counts_none or bool(_negations_of(complaint)) or _is_mended(complaint)


def _negations_of(complaint: Word) -> list[int]:
    is_verb_negated = "not" in complaint.before and "any" not in complaint.phrase
    reach = _NOT_REACH if is_verb_negated else _NEGATION_REACH
    near = range(max(0, complaint.index - reach), complaint.index)
    return [index for index in near if complaint.phrase[index] in vocab.NONE_OF]


def _is_mended(complaint: Word) -> bool:
    """True of "the errors are fixed" and "fixed all errors", but "fixed an error" may leave others."""
    scope = complaint.phrase if has_any(complaint.before, vocab.ALL_COMPLAINTS) else complaint.after
    return has_any(scope, vocab.MENDED) and not has_any(complaint.phrase, NEGATIONS)


def _as_success(complaint: Word) -> Words:
    """Its phrase with "ok" in its place, and without the words that cancelled it."""
    negations = _negations_of(complaint)
    words = [
        _FILLER if index in negations or word in ("none", "nothing") or word in vocab.MENDED else word
        for index, word in enumerate(complaint.phrase)
    ]
    words[complaint.index] = "ok"
    return tuple(words)


# Plain words of success


def _is_verdict(word: Word) -> bool:
    """Whether a word that can mean success does so here."""
    text, phrase = word.text, word.phrase
    if text in vocab.CHECKING_VERBS:  # "it builds again", but not "the builds" or "it builds a tree"
        return word.previous not in ("", "the", "all") and word.next in vocab.AFTER_CHECKING_VERB
    if text in vocab.SATISFIES:  # "it satisfies mypy"
        return _off_topic(phrase) <= _WITH_CONFIRMED
    if text in vocab.CONFIRMED:  # "verified by the tests", but not "verified the tests exist"
        return _off_topic(phrase) <= _WITH_CONFIRMED and word.next in vocab.AFTER_CONFIRMED
    if text in vocab.TICKS:  # beside "tests for the parser", it says that they were written
        return _off_topic(phrase) <= _WITH_TICK and not (has_any(phrase, vocab.DESCRIBING) or "for" in phrase)
    return text == "ok" or not (_is_only_an_aim(word) or _takes_an_object(word))


def _is_only_an_aim(verb: Word) -> bool:
    """True of "for the tests to pass", but not of "got the tests to pass"."""
    return verb.previous == "to" and not has_any(verb.phrase, vocab.REACHED)


def _takes_an_object(verb: Word) -> bool:
    """True of "passes a flag", "passed to the runner" and "clean up", but not of "passes the tests"."""
    if verb.next == "the":
        return not any(word in vocab.CHECK_NOUNS for word in verb.following(_OBJECT_REACH, skip=1))
    return verb.next in vocab.OBJECT_OPENERS or (bool(verb.next) and _is_off_topic(verb.next))


def _applies_to(verdict: Word, noun: Word) -> bool:
    between = noun.between(verdict)
    if has_any(between, vocab.DESCRIBING):  # "the tests verify that login succeeds"
        return False
    if noun.text == "built" and _off_topic(noun.phrase) > _WITH_BUILT:  # "built a clean date picker widget"
        return False
    limit = _BEFORE_VERDICT_WITH_PREPOSITION if has_any(between, vocab.PREPOSITIONS) else _BEFORE_VERDICT
    return _off_topic(between) <= limit


def _git_commands(words: Words) -> list[Subject]:
    """To say "the fix is committed" is to say that `git commit` succeeded, unless the user did it."""
    if not has_any(words, vocab.WORK) or has_any(words, USER):
        return []
    return [Subject("unknown", tool=vocab.GIT_COMMANDS[word]) for word in words if word in vocab.GIT_COMMANDS]


def _denies_success(words: Words, verdict: Word | None) -> bool:
    if has_any(words, vocab.PARTIAL):
        return True
    # "Passes without the flag" denies nothing.
    relevant = words[: words.index("without")] if verdict and "without" in verdict.after else words
    has_failed = has_any(relevant, vocab.FAILURE) and not (verdict and _is_recovery(verdict))
    return has_failed or has_any(relevant, NEGATIONS)


def _is_recovery(verdict: Word) -> bool:
    """As in "the failing test passes" and "went from red to green"."""
    return "failing" in verdict.before or has_any(verdict.phrase, vocab.RECOVERY)


# Success in any other words


def _is_given_a_result(noun: Word) -> bool:
    """Whether a check is the subject of its phrase, and what is said of it may be how it ended."""
    verb = _verb_of(noun) if _is_subject(noun) else None
    return verb is not None and may_be_result(verb.onward)


def _is_subject(noun: Word) -> bool:
    """It comes early, and is not the object of a verb, as it is in "reworked the tests"."""
    is_early = noun.index <= _LATEST_SUBJECT and _off_topic(noun.before) <= _BEFORE_SUBJECT
    return is_early and not (is_past(noun.phrase[0]) or has_any(noun.before, vocab.DESCRIBING))


def _verb_of(noun: Word) -> Word | None:
    """The "sails" of "the lint step sails through"."""
    later = (Word(noun.phrase, index) for index in range(noun.index + 1, len(noun.phrase)))
    verb = next((word for word in later if word.text not in vocab.NOUN_TAILS), None)
    if verb is None or (noun.text in vocab.AMBIGUOUS_NOUNS and not noun.between(verb)):
        return None
    agrees_with_singular = verb.text.endswith("s") and not noun.text.endswith("s") and bool(verb.next)
    return verb if verb.text in vocab.PREDICATE_VERBS or is_past(verb.text) or agrees_with_singular else None


def may_be_result(predicate: Words) -> bool:
    """It is short, says more than that the check ran, and nothing exempts it."""
    if len(predicate) > _LONGEST_RESULT or all(map(is_on_topic, predicate)):
        return False
    is_exempt = has_any(predicate, vocab.NO_RESULT) or re.search(vocab.NO_RESULT_PATTERN, " ".join(predicate))
    return not is_exempt
