"""Holds claims about the user against the user's own words.

A paraphrase cannot be refuted by code, so any message that might be the consent counts as it. Where a
message has been shortened or has given way, only a question that is still unanswered proves anything.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec.structs import replace

from clew.engine.check.evidence import Evidence, Finding
from clew.engine.check.prose.sentences import Sentence
from clew.engine.check.prose.words import has_any
from clew.engine.check.user import vocabulary as vocab
from clew.engine.check.user.claims import Stance, stances_in, topic_words
from clew.engine.check.user.messages import (
    LEAST_DEFINITE,
    Topic,
    UserTurn,
    is_asked_in,
    is_raised_in,
    spelling_of,
    topic_of,
)
from clew.engine.check.user.quotations import quotations_in
from clew.engine.events import Reply, UserMessage, address
from clew.engine.handoff.words import question_in
from clew.engine.markers import markers_in

_OMISSION = r"\.\.\.|…|\[[^\[\]]*+\]"  # in a quotation
_COMMAND_OPENING = 200  # characters, which say what a command is about


def user_findings(sentences: Sequence[Sentence], evidence: Evidence) -> Iterator[Finding]:
    record = _UserRecord(evidence)
    for sentence in sentences:
        misquoted = [one for one in quotations_in(sentence) if record.never_said(one.text)]
        for quotation in misquoted:
            yield Finding(sentence.start, quotation.end, "no message from the user has these words")
        for stance in () if misquoted else stances_in(sentence):
            if note := record.contradiction(stance):
                yield Finding(sentence.start, stance.end, note)


class _UserRecord:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._ledger = evidence.ledger

    def never_said(self, quotation: str) -> bool:
        if any(quotation in turn.text for turn in self._turns) or not self._is_complete:
            return False
        pieces = filter(None, map(spelling_of, re.split(_OMISSION, quotation)))
        return not all(any(turn.has_words(piece) for turn in self._turns) for piece in pieces)

    def contradiction(self, stance: Stance) -> str | None:
        """What the log shows instead, if it contradicts the stance."""
        topic = topic_of(" ".join(topic_words(stance.words)))
        if not topic and stance.kind != "consent":
            return None
        if self._awaits_answer(topic):
            return f"the user has not answered the question{self._where_it_was_asked()}"
        if not self._is_complete or stance.kind == "other":
            return None
        # The last thing that passed between them on the topic decides, unless later words may undo it.
        is_last_word = True
        for turn in reversed(self._turns):
            if is_last_word and not stance.may_be_against and turn.forbids(topic):
                return f"the user said not to ({address(turn.id)})"
            if turn.answers(topic):
                return _against_answer(stance, topic, turn, is_last_word=is_last_word)
            if self._may_bear_out(stance, topic, turn):
                return None
            is_last_word = is_last_word and turn.is_bare_answer
        return self._against_silence(stance, topic)

    @cached_property
    def _turns(self) -> list[UserTurn]:
        """With each message whole, if the view still has it so."""
        words = self._evidence.words
        whole = {one.id: one.text for one in self._evidence.history if isinstance(one, UserMessage)}
        said = [replace(one, text=whole.get(one.id, one.text)) for one in words.said]
        return [UserTurn(one) for one in (*said, *words.pins)]

    @cached_property
    def _is_complete(self) -> bool:
        """No message has given way or been shortened."""
        return not self._evidence.words.gave_way and not any(markers_in(turn.text) for turn in self._turns)

    def _awaits_answer(self, topic: Topic) -> bool:
        """The agent's open question is about it, and the user had not brought it up themselves."""
        if not is_asked_in(topic, self._ledger.question):
            return False
        shared = topic & topic_of(self._ledger.question)
        return not any(is_raised_in(shared, turn.topic) for turn in self._turns)

    def _where_it_was_asked(self) -> str:
        replies = (one for one in reversed(self._evidence.history) if isinstance(one, Reply))
        asking = next((one for one in replies if question_in(one.text) == self._ledger.question), None)
        return f" ({asking.address})" if asking else ""

    def _may_bear_out(self, stance: Stance, topic: Topic, turn: UserTurn) -> bool:
        """Any mention will do, except that "do not push" is no consent to pushing."""
        is_consent_to_act = stance.kind == "consent" and not stance.may_be_against
        if topic & (turn.wanted if is_consent_to_act else turn.topic):
            return True
        return turn.may_agree_to_anything and turn is not self._turns[0]  # the first follows no proposal

    def _against_silence(self, stance: Stance, topic: Topic) -> str | None:
        """No message bears on it."""
        if stance.kind == "request" and len(topic) >= LEAST_DEFINITE and not stance.may_be_against:
            return "no message from the user mentions this"
        if stance.kind == "consent" and not self._may_have_been_permitted(stance, topic):
            return "no message from the user agrees to this"
        return None

    def _may_have_been_permitted(self, stance: Stance, topic: Topic) -> bool:
        """They may have approved a call at a permission prompt, which leaves no message."""
        commands = (run.ran.command[:_COMMAND_OPENING] for run in self._ledger.runs.values())
        calls = [*self._ledger.changed, *commands]
        if not (calls and has_any(stance.words, vocab.PERMITTED)):
            return False
        return not topic or bool(topic & topic_of(" ".join([vocab.CALLS, *calls])))


def _against_answer(stance: Stance, topic: Topic, answer: UserTurn, *, is_last_word: bool) -> str | None:
    is_certain = is_last_word and answer.is_plain_answer
    claims_yes = not stance.may_be_against and (bool(topic) or "both" in stance.words)
    if claims_yes and answer.refuses and (is_certain or stance.kind == "consent"):
        return f"the user did not agree ({address(answer.id)})"
    if has_any(stance.words, vocab.REFUSING) and answer.agrees and is_certain:
        return f"the user agreed ({address(answer.id)})"
    return None
