"""Tells what a text asserts from what it asks, orders, supposes, wishes or plans."""

from functools import lru_cache
from itertools import pairwise

from clew.engine.check.prose import vocabulary as vocab
from clew.engine.check.prose.words import Word, Words, has_any

LONGEST_LABEL = 6
"""Words. A longer line above a list is a sentence that leads into it."""
_LEAD_IN_ENDING = 4  # words at the end of such a sentence, which give the mood of the list


class Mood:
    """Follows one sentence phrase by phrase, since an "if" or an order governs the phrases after it too."""

    def __init__(self, sentence: str) -> None:
        self._is_statement = not is_open(sentence)
        self._is_asserting = self._is_statement
        self._ends_with_clause = False
        """What stopped the asserting was a word such as "should", which governs only its own clause."""

    def asserted(self, joint: str, words: Words) -> Words:
        """As much of the sentence's next phrase as states a fact."""
        if not self._is_asserting and self._starts_afresh(joint, words):
            self._is_asserting = self._is_statement
        if not self._is_asserting or (joint in vocab.ORDER_JOINTS and _is_order(words)):
            self._is_asserting = self._ends_with_clause = False
            return ()
        facts = _factual_part(words)
        self._is_asserting = facts == words
        self._ends_with_clause = not (self._is_asserting or has_any(words, vocab.OUTLASTS_ITS_CLAUSE))
        return facts

    def _starts_afresh(self, joint: str, words: Words) -> bool:
        """As in "it should work, but lint fails" and "this may be slow, and the tests pass"."""
        if joint in vocab.FRESH_START_JOINTS or (joint == "," and _gives_reason(words)):
            return True
        return self._ends_with_clause and joint != ":" and words[0] in vocab.SUBJECT_OPENERS


def is_open(text: str) -> bool:
    """A question, or a box that is not ticked."""
    return text.rstrip("*_").endswith("?") or text.startswith("[ ]")


def _gives_reason(words: Words) -> bool:
    """True of "as the tests pass", but not of "as soon as the tests pass"."""
    return words[0] == "as" and "as" not in Word(words, 0).following(2)


def _is_order(words: Words) -> bool:
    """True of "then rerun lint" and "build the docs", but not of "build passes"."""
    verb, *rest = words[1:] if words[0] in vocab.LEAD_INS and len(words) > 1 else words
    if not rest:
        return False
    if verb in vocab.IMPERATIVES_OR_NOUNS:
        return rest[0].startswith("`") or rest[0] in vocab.OBJECT_OPENERS
    return verb in vocab.IMPERATIVES


def _factual_part(words: Words) -> Words:
    """All of "the tests pass", the start of "passed as expected", and none of "the tests should pass"."""
    turn = _first_hypothetical(words)
    if turn is None or _only_counts_times(turn):
        return words
    clause_starts = [index for index in range(turn.index + 1) if words[index] in vocab.SUBORDINATORS]
    return words[: max(clause_starts, default=0)]


def _first_hypothetical(words: Words) -> Word | None:
    if vocab.HYPOTHETICAL.isdisjoint(words) and vocab.HYPOTHETICAL_PAIRS.isdisjoint(pairwise(words)):
        return None
    pairs = enumerate(pairwise((*words, "")))
    return next(
        Word(words, index)
        for index, pair in pairs
        if pair[0] in vocab.HYPOTHETICAL or pair in vocab.HYPOTHETICAL_PAIRS
    )


def _only_counts_times(word: Word) -> bool:
    """The "once" of "it passed once more" opens no condition."""
    return word.text in ("once", "until") and word.after in ((), ("more",), ("again",))


@lru_cache(maxsize=16)
def announces_plans(label: Words) -> bool | None:
    """True of "Next steps", false of "Done", and None of a label that does not say, such as "Parser"."""
    if len(label) > LONGEST_LABEL:
        return True if _leads_into_plans(label) else None
    if _ends_in_infinitive(label) or has_any(label, vocab.NOT_YET_LABELS):
        return True
    if has_any(label, vocab.DONE_LABELS):
        return False
    return True if has_any(label, vocab.PLAN_LABELS) else None


def _leads_into_plans(sentence: Words) -> bool:
    """As in "… the next person has to:" and "… after which we should have:"."""
    return sentence[-1] in ("to", "that") or has_any(sentence[-_LEAD_IN_ENDING:], vocab.MODALS)


def _ends_in_infinitive(label: Words) -> bool:
    """As in "Files to change" and "Still to be verified"."""
    return "to" in Word(label, len(label) - 1).preceding(2)
