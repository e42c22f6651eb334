"""Finds what the sentences of a summary claim of checks.

The subject and the result may share a phrase, or be joined across phrases, a table row or a heading:
"ran the suite: all green", "lint, types and tests pass", "Passing: lint, types".
"""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from clew.engine.check.prose.sentences import Phrase, Sentence
from clew.engine.check.prose.words import Words, has_any, is_past, words_of
from clew.engine.check.results import vocabulary as vocab
from clew.engine.check.results.reading import Reading, may_be_result, read
from clew.engine.check.results.subjects import Subject, is_cue, merged, test_names

Says = Literal["passed", "implied", "ran", "failed"]
"""`implied` is a statement that nothing exempts. `failed` includes a check that is said not to have run."""

# Lengths, in words.
_LONGEST_LIST_ITEM = 8  # a sentence that may take its subject or its result from the label above it
_LONGEST_VALUE = 3  # "Build: all sorted now"
_RAN_REACH = 2  # from the start of its phrase: "I ran"

# The most off-topic words in a phrase that still does each of these.
_TO_KEEP_TOPIC = 3
_TO_GIVE_RESULT = 2  # for checks that an earlier phrase named
_TO_RETRACT = 1


class Claim(Struct, frozen=True):
    subject: Subject
    start: int
    end: int
    says: Says
    is_past_tense: bool = False
    is_history: bool = False
    """It speaks of an earlier time, so it is true if the check ever passed."""


def claims_of_success(sentences: Sequence[Sentence]) -> Iterator[Claim]:
    """Those of a whole summary, in which a later sentence may make history of an earlier one."""
    claims = _without_list_headings([(one, claim) for one in sentences for claim in claims_in(one)])
    last_mention = {claim.subject.kind: claim.start for claim in claims}
    disowned_until = max((one.start for one in sentences if _disowns_results(one)), default=-1)
    for claim in claims:
        if claim.says == "failed":
            continue
        # A summary that tells the story in order is held to the present only by its last word on a check.
        may_be_a_step = claim.is_past_tense or claim.subject.names
        is_superseded = may_be_a_step and claim.start < last_mention[claim.subject.kind]
        yield replace(claim, is_history=True) if is_superseded or claim.start <= disowned_until else claim


def _without_list_headings(found: list[tuple[Sentence, Claim]]) -> list[Claim]:
    """Above a list of tests, "all tests pass" means only those."""
    headings = {one.above[0].start for one, claim in found if one.above and test_names(claim.subject.names)}
    return [claim for _, claim in found if not (claim.subject.is_whole and claim.start in headings)]


def _disowns_results(sentence: Sentence) -> bool:
    """As in "these results are stale" and "it has not been rerun"."""
    may_disown = has_any(sentence.words, vocab.DISOWNING)
    return may_disown and bool(re.search(vocab.DISOWNING_PATTERN, sentence.text))


def claims_in(sentence: Sentence) -> list[Claim]:
    label = _label_on_checks(sentence)
    if not (label or _has_cue(sentence.words)):
        return []
    reader = _SentenceReader(sentence, label)
    for phrase in sentence.phrases:
        reader.take(phrase)
    # That a check ran is worth holding against the log only if nothing more is said.
    claims = [one for one in reader.claims if one.says != "ran"] or reader.claims
    return [_narrowed_by_context(one, sentence) for one in claims]


def _has_cue(words: Words) -> bool:
    return any(map(is_cue, words))


def _label_on_checks(sentence: Sentence) -> Reading | None:
    """The label above a short list item, if it speaks of checks: "Passing:" or "Lint:"."""
    if len(sentence.words) > _LONGEST_LIST_ITEM or sentence.is_plan or not (label := sentence.label):
        return None
    words = label.phrases[-1].asserted
    return read(words) if _has_cue(words) else None


def _narrowed_by_context(claim: Claim, sentence: Sentence) -> Claim:
    """A bare "tests pass" means those that the line or its label has named."""
    subject = claim.subject
    if subject.kind != "tests" or subject.is_whole or subject.names:
        return claim
    names = test_names((*sentence.words, *words_of(sentence.lead_up), *sentence.label_words))
    return replace(claim, subject=replace(subject, names=names))


class _SentenceReader:
    """Takes a sentence's phrases in order, and pairs the checks that they name with results."""

    def __init__(self, sentence: Sentence, label: Reading | None) -> None:
        self.claims: list[Claim] = []
        self._sentence = sentence
        self._waiting: list[Subject] = []
        """Checks that have been named, and have no result yet."""
        self._follows_success = False
        """If so, a bare name shares that success: "Passing: lint, types"."""
        self._follows_failure_count = False
        if label and not (label.denies_success or label.off_topic):
            self._waiting = label.subjects
            self._follows_success = label.states_success and not label.subjects

    def take(self, phrase: Phrase) -> None:
        """The first rule that fits the phrase decides what it does."""
        if not (self._waiting or self.claims or _has_cue(phrase.asserted)):
            return
        reading = read(phrase.asserted)
        shares_success = self._follows_success and _is_bare_name(reading)
        self._follows_success = False
        if not reading.words or self._ticks_off_a_task(reading):
            self._waiting = []
        elif reading.denies_success or self._continues_failure_count(reading):
            self._take_denial(phrase, reading)
        elif reading.states_success or shares_success:
            self._take_success(phrase, reading)
        elif reading.implies_success:
            self._waiting = self._joined_with_waiting(phrase, reading.subjects)
            self._claim("implied", self._waiting, phrase, reading)
        elif _changes_topic(reading):
            self._waiting = []
        elif reading.subjects:
            if _says_only_that_it_ran(reading):
                self._claim("ran", reading.subjects, phrase, reading)
            self._waiting = self._joined_with_waiting(phrase, reading.subjects)
        elif _stands_for_all_tests(reading.words):
            self._waiting = [Subject("tests", is_whole=True)]
        elif self._is_closing_value(phrase, reading):
            self._claim("implied", [one for one in self._waiting if not one.names], phrase, reading)

    def _ticks_off_a_task(self, reading: Reading) -> bool:
        """The tick in "Updated the tests (a.test.ts) ✅" is for the updating."""
        return vocab.TICKS.issuperset(reading.words) and has_any(self._sentence.words, vocab.DESCRIBING)

    def _continues_failure_count(self, reading: Reading) -> bool:
        """After "2 failed", "46 passed" is the rest of the same result."""
        return self._follows_failure_count and bool(reading.count) and not reading.subjects

    def _is_closing_value(self, phrase: Phrase, reading: Reading) -> bool:
        """As in "Build: sorted"."""
        is_value = phrase.joint in vocab.VALUE_JOINTS and phrase is self._sentence.phrases[-1]
        return is_value and len(reading.words) <= _LONGEST_VALUE and may_be_result(reading.words)

    def _joined_with_waiting(self, phrase: Phrase, subjects: list[Subject]) -> list[Subject]:
        """In "ran a_test.py, and all tests pass" there is one check, and in "mypy and pyright" two."""
        is_listed = phrase.joint in vocab.LIST_JOINTS
        by_kind = {one.kind: one for one in subjects}
        repeated = [merged(one, by_kind[one.kind]) for one in self._waiting if one.kind in by_kind]
        if repeated and not (is_listed and any(map(_is_specific, subjects))):
            return repeated
        return [*self._waiting, *subjects] if subjects and (is_listed or phrase.joint == "(") else subjects

    def _take_success(self, phrase: Phrase, reading: Reading) -> None:
        subjects = self._joined_with_waiting(phrase, reading.subjects)
        if not subjects and self._waiting and reading.off_topic <= _TO_GIVE_RESULT:  # "ran lint: clean"
            subjects = [replace(one, count=one.count or reading.count) for one in self._waiting]
        if not subjects and _is_bare_pass(reading):
            subjects = self._subjects_of_bare_pass(reading)
            if reading.count and self.claims:  # "the suite is green (48 passed)"
                last = self.claims[-1]
                self.claims[-1] = replace(last, subject=replace(last.subject, count=reading.count))
        self._claim("passed", subjects, phrase, reading)
        self._waiting = []
        self._follows_success = bool(subjects) or not reading.off_topic

    def _subjects_of_bare_pass(self, reading: Reading) -> list[Subject]:
        """What "48 passed", "everything passes" and "all green" are about, where no check is named."""
        if reading.count:
            return [] if self.claims else [Subject("tests", count=reading.count)]
        if "everything" in reading.words:
            return [Subject("tests", is_whole=True, count=reading.count)]
        return [Subject("any")] if reading.words == ("all", "green") and not self.claims else []

    def _take_denial(self, phrase: Phrase, reading: Reading) -> None:
        is_over = _tells_of_old_failure(phrase)
        if self.claims and (
            self.claims[-1].says == "implied" or (_retracts(phrase, reading) and not is_over)
        ):
            retracted = self.claims[-1].end
            self.claims = [one for one in self.claims if one.end != retracted or one.says == "failed"]
        subjects = reading.subjects or self._waiting
        self.claims += [Claim(one, self._sentence.start, phrase.end, "failed") for one in subjects]
        self._follows_failure_count = bool(reading.count) and not is_over
        # "The suite was red, and now passes" keeps its subject.
        self._waiting = subjects if is_over or _says_was(phrase) else []

    def _claim(self, says: Says, subjects: list[Subject], phrase: Phrase, reading: Reading) -> None:
        sentence = self._sentence
        is_past_tense = any(word in vocab.PAST or is_past(word) for word in phrase.asserted)
        # Under "Next steps", only what is put as having happened is a claim.
        if sentence.is_plan and not (_is_premise(phrase, sentence) or (is_past_tense and says == "passed")):
            return
        is_history = _speaks_of_earlier(sentence, phrase, reading, is_past_tense=is_past_tense)
        self.claims += [
            Claim(one, sentence.start, phrase.end, says, is_past_tense, is_history)
            for one in subjects
            if one.kind != "unknown" or says == "passed"
        ]


def _is_bare_name(reading: Reading) -> bool:
    """True of "the linter", but not of "ran the linter"."""
    return bool(reading.subjects) and not reading.off_topic and not has_any(reading.words, vocab.RUNNING)


def _is_bare_pass(reading: Reading) -> bool:
    return not reading.off_topic and has_any(reading.words, vocab.PASSING)


def _says_only_that_it_ran(reading: Reading) -> bool:
    return not reading.off_topic and has_any(reading.words[:_RAN_REACH], vocab.RAN)


def _changes_topic(reading: Reading) -> bool:
    return reading.off_topic > _TO_KEEP_TOPIC or has_any(reading.words, vocab.DESCRIBING)


def _stands_for_all_tests(words: Words) -> bool:
    """As in "reran everything: green" and "lint is clean, and all (48) pass"."""
    return words == ("all",) or ("everything" in words and has_any(words, vocab.RUNNING))


def _is_specific(subject: Subject) -> bool:
    """It cannot be just another word for a check that was named before."""
    return bool(subject.tool or subject.names) or (subject.is_whole and not subject.count_is_total)


def _says_was(phrase: Phrase) -> bool:
    return "was" in phrase.words or "were" in phrase.words


def _tells_of_old_failure(phrase: Phrase) -> bool:
    """As in "it passes, after failing twice" and "it passes (was 3 errors)"."""
    is_contrast = phrase.joint in vocab.CONTRAST_JOINTS
    return phrase.joint in vocab.STORY_JOINTS or (_says_was(phrase) and not is_contrast)


def _retracts(phrase: Phrase, denial: Reading) -> bool:
    """Whether it takes back the success before it: "72 pass, 14 fail" or "passed, but not rerun since"."""
    if denial.count is not None or has_any(denial.words, vocab.PARTIAL):
        return True
    if denial.subjects or "skipped" in denial.words:
        return False
    return denial.off_topic <= _TO_RETRACT or phrase.joint in vocab.CONTRAST_JOINTS


def _is_premise(phrase: Phrase, sentence: Sentence) -> bool:
    """As in "commit, since the tests pass" and "lint is already clean"."""
    return phrase.joint in vocab.PREMISE_JOINTS or "already" in sentence.words


def _speaks_of_earlier(sentence: Sentence, phrase: Phrase, reading: Reading, *, is_past_tense: bool) -> bool:
    """As in "the tests passed earlier" and "the tests passed, and then I changed the parser"."""
    if not is_past_tense and has_any(reading.words, vocab.PRESENT):
        return False
    if has_any((*sentence.words, *reading.words), vocab.EARLIER) and "now" not in sentence.words:
        return True
    rest = sentence.text[phrase.end - sentence.start :]
    return is_past_tense and bool(re.search(vocab.SEQUEL_PATTERN, rest))
