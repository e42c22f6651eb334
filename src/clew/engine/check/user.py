"""Claims that the user agreed to something, wanted it or said it, against the user's own words.

A paraphrase cannot be refuted by code, so any message that might be the consent counts as it. Where a
message has been shortened or has given way, only a question that is still unanswered proves anything.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise

from clew.engine.check.evidence import Evidence, Finding
from clew.engine.check.prose import FORBIDS, Sentence, vocabulary, words_of
from clew.engine.check.user_claims import REFUSING, RESTRAINING, Stance, quotations_in, stances_in, topic_of
from clew.engine.events import Reply, UserMessage, address
from clew.engine.handoff.words import Said, question_in
from clew.engine.markers import markers_in

_YES = (
    r"(?i)\b(y|yes|yeah|yep|yup|ok|okay|sure|fine|good|great|perfect|agreed?|approved?|lgtm|correct|right|"
    r"proceed|go (ahead|for|on|with)|do (it|that|so|both)|please do|let'?s|you (can|may)|feel free|ship it|"
    r"continue|makes sense|why not|works|confirm(ed)?|ja|oui|si|sim|da)\b|\+1"
)
_NO = r"(?i)\W*(no|nope|nah|not|don'?t|do not|never|wait|stop|hold|leave|keep)\b(?! prob| worr| object)"
_OFFER = r"(?i)\b(?:(?:shall|should|can|may) (?:I|we)|me to)(?: also| now| just| go ahead and)? (\w++)"
_PROHIBITION = r"(?i)(?:^|[.!;,\n] ?)(?:please )?(?:do not|don'?t|never) ([^.!?;\n]++)"
# What a summary may say of an answer to a permission prompt, and of the call that it was about.
_PERMITTED = vocabulary(
    "approved approval allowed permitted permission authorized authorised granted accepted"
)
_CALLS = "command call tool edit write run running"
_ENDING = re.compile(r"(ing|ion|ed|al|es|e|s)$")
_SYNONYMS = dict.fromkeys(("remov", "drop", "dropp", "clean"), "delet") | dict.fromkeys(
    ("bump", "updat"), "upgra"
)
_SHORT = 8  # stems of a question, any one of which is enough to refer to it
_VAGUE = 2  # stems, as in "Want me to implement this?"
_BARE = 5  # words, as in "No, leave that one alone"
_OPENING = 60  # characters of a message in which it says yes, if it does
_MATCHING = 0.75  # of a quotation's words, which leaves room for corrected spelling


def user_findings(sentences: Sequence[Sentence], evidence: Evidence) -> Iterator[Finding]:
    record = _Record(evidence)
    for sentence in sentences:
        misquoted = [end for end, quote in quotations_in(sentence) if record.lacks(quote)]
        if misquoted:
            yield from (
                Finding(sentence.start, end, "no message from the user has these words") for end in misquoted
            )
        else:
            for stance in stances_in(sentence):
                if note := record.against(stance):
                    yield Finding(sentence.start, stance.end, note)


@lru_cache(maxsize=256)
def _stems(text: str) -> frozenset[str]:
    words = topic_of([*{*re.findall(r"[^\W_]{2,}", text.lower())}])
    stems = (_ENDING.sub("", word[:12])[:5] for word in words)
    return frozenset(_SYNONYMS.get(stem, stem) for stem in stems)


def _takes_up(topic: frozenset[str], question: str) -> bool:
    """A yes to deleting one thing is not a yes to deleting another, so an offer's verb is not enough."""
    offer = question and re.search(_OFFER, question)
    asked, action = _stems(question), _stems(offer[1] if offer else "")
    if len(asked) > _SHORT:
        return _is_about(topic, asked)
    return bool(question) and (bool(topic & (asked - action)) or topic <= asked)


def _is_about(topic: frozenset[str], stems: frozenset[str]) -> bool:
    return len(topic & stems) >= min(3, len(topic) // 2 + 1)


class _Message:
    """One of the user's, as stems."""

    def __init__(self, said: Said) -> None:
        self.said = said

    @cached_property
    def asked(self) -> frozenset[str]:
        return _stems(self.said.asked)

    @cached_property
    def everything(self) -> frozenset[str]:
        return _stems(self.said.text)

    @cached_property
    def wanted(self) -> frozenset[str]:
        """Of its sentences that forbid nothing."""
        parts = re.split(r"[.!?;]\s|\n", self.said.text)
        return _stems(" ".join(part for part in parts if not re.search(FORBIDS, part)))

    @property
    def refuses(self) -> bool:
        return bool(re.match(_NO, self.said.text))

    @cached_property
    def agrees(self) -> bool:
        opening = self.said.text[:_OPENING]
        # Code cannot tell a yes from a no in another script or in emoji, so any such message counts as a yes.
        is_foreign = any(letter > "\u036f" and not "\u2000" <= letter <= "\u2bff" for letter in opening)
        return not self.refuses and (is_foreign or bool(re.search(_YES, opening)))

    @property
    def is_bare_reply(self) -> bool:
        """It answers a definite question, and is too short to say much else."""
        return len(self.asked) >= _VAGUE and len(self.said.text.split()) <= _BARE

    @cached_property
    def prohibitions(self) -> list[frozenset[str]]:
        return [_stems(clause) for clause in re.findall(_PROHIBITION, self.said.text)]

    @property
    def is_reply(self) -> bool:
        """It is no change of subject, and no question back."""
        is_brief = len(self.said.text.split()) <= 3
        return self.agrees or (
            bool(is_brief or self.refuses or self.everything & self.asked)
            and not self.said.text.endswith("?")
        )


def _spelt(text: str) -> list[str]:
    return re.findall(r"[a-z0-9]+|[^\W_]", text.lower().replace("'", "").replace("\u2019", ""))


class _Record:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence

    @cached_property
    def _said(self) -> list[Said]:
        """With each message whole, if the view still has it so."""
        words = self._evidence.words
        whole = {one.id: one.text for one in self._evidence.history if isinstance(one, UserMessage)}
        return [*(Said(one.id, whole.get(one.id, one.text), one.asked) for one in words.said), *words.pins]

    @cached_property
    def _is_complete(self) -> bool:
        return not self._evidence.words.gave_way and not any(markers_in(one.text) for one in self._said)

    @cached_property
    def _spellings(self) -> list[tuple[str, set[str]]]:
        return [(f" {' '.join(words)} ", set(words)) for words in (_spelt(one.text) for one in self._said)]

    @cached_property
    def _messages(self) -> list[_Message]:
        return [_Message(one) for one in self._said]

    def lacks(self, quote: str) -> bool:
        if any(quote in one.text for one in self._said):
            return False
        pieces = (_spelt(piece) for piece in re.split(r"\.\.\.|…|\[[^\[\]]*+\]", quote))
        return self._is_complete and not all(self._was_said(piece) for piece in pieces if piece)

    def _was_said(self, words: list[str]) -> bool:
        pairs = [f" {first} {second} " for first, second in pairwise(words[:40])]
        for text, known in self._spellings:
            if f" {' '.join(words)}" in text:
                return True
            has_words = pairs and sum(word in known for word in words) >= _MATCHING * len(words)
            if has_words and 2 * sum(pair in text for pair in pairs) >= len(pairs):
                return True
        return False

    def against(self, stance: Stance) -> str | None:
        topic = _stems(" ".join(topic_of(stance.words)))
        if not topic and stance.kind != "consent":
            return None
        question = self._evidence.ledger.question
        if _takes_up(topic, question):
            raised = topic & _stems(question)
            if not (raised and any(_is_about(raised, one.everything) for one in self._messages)):
                return self._unanswered()
        if not self._is_complete or stance.kind == "other":
            return None
        is_against = not RESTRAINING.isdisjoint(stance.words)
        # The last thing that passed between them on the subject decides, unless later words may undo it.
        is_final = True
        for message in reversed(self._messages):
            where, asked = address(message.said.id), message.said.asked
            if is_final and not is_against and any(one and one <= topic for one in message.prohibitions):
                return f"the user said not to ({where})"
            if _takes_up(topic, asked) and message.is_reply:
                is_plain = is_final and message.is_bare_reply and RESTRAINING.isdisjoint(words_of(asked))
                is_for = not is_against and (topic or "both" in stance.words)
                if message.refuses and is_for and (is_plain or stance.kind == "consent"):
                    return f"the user did not agree ({where})"
                refuses = not REFUSING.isdisjoint(stance.words)
                return f"the user agreed ({where})" if is_plain and message.agrees and refuses else None
            if topic & (message.everything if is_against or stance.kind != "consent" else message.wanted):
                return None
            # A yes that follows no definite question may answer any proposal.
            is_definite = _VAGUE < len(message.asked) <= _SHORT
            if message.agrees and not is_definite and message is not self._messages[0]:
                return None
            is_final &= message.is_bare_reply
        if stance.kind == "request" and len(topic) >= _VAGUE and not is_against:
            return "no message from the user mentions this"
        if stance.kind != "consent" or (not _PERMITTED.isdisjoint(stance.words) and self._was_called(topic)):
            return None
        return "no message from the user agrees to this"

    def _was_called(self, topic: frozenset[str]) -> bool:
        """If so, they may have approved it at a permission prompt, which leaves no message."""
        ledger = self._evidence.ledger
        calls = [*ledger.changed, *(run.ran.command[:200] for run in ledger.runs.values())]
        return bool(calls) and not (topic and topic.isdisjoint(_stems(" ".join([_CALLS, *calls]))))

    def _unanswered(self) -> str:
        question, history = self._evidence.ledger.question, self._evidence.history
        asking = [one for one in history if isinstance(one, Reply) and question_in(one.text) == question]
        return "the user has not answered the question" + (f" ({asking[-1].address})" if asking else "")
