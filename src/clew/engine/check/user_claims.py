"""Finds where a summary gives the user a stance on something, and where it quotes them.

A statement that has the user as its source is taken to put them behind what it names, whatever its verb,
unless a word of restraint puts them against it, or it says that they have yet to speak.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from clew.engine.check import prose
from clew.engine.check.prose import NEGATIONS, USER, Idioms, Phrase, Sentence, is_past, vocabulary, words_of

Kind = Literal["consent", "request", "wish", "other"]
"""The first two are marked even where no message bears on them. `other` may be for a thing or against it."""

# These need no subject, since no one else is there to give them.
_APPROVED = vocabulary(
    """approved approves agreed agrees okayed ok'd oked authorized authorised consented green-lit greenlit
    sanctioned go-ahead sign-off approval consent blessing permission allowed permitted cleared yes"""
)
_DECLINED = vocabulary("declined vetoed")
_AGREED = _APPROVED | vocabulary("confirmed confirmation accepted granted ok okay fine happy")
_REQUESTED = vocabulary("asked requested instructed told directed request instruction instructions")
_SPEECH = _REQUESTED | vocabulary(
    """said says wrote writes replied answered responded stated added insisted noted typed words quote quotes
    message messages reply answer response feedback verbatim clarified explained specified put saying"""
)
REFUSING = vocabulary(
    """declined declines refused refuses rejected vetoed denied opposed objected against keep keeping kept
    leave leaving left stay stays remain remains preserve preserved retain retained untouched alone hold"""
)
RESTRAINING = (NEGATIONS | REFUSING) | vocabulary(
    """skip skipped skipping avoid avoided refrain stop wait postpone postponed defer deferred forbade forbids
    forbidden prohibited prohibits prohibition banned barred disallowed off-limits limits down rule rules
    ruled unchanged current pinned local unpushed restriction constraint"""
)
_UNSAID = (NEGATIONS | prose.CONDITIONS | prose.MODALS) - {"want", "wants"} | vocabulary(
    "ask asking wait waiting requires require needed before get obtain seek seeking only be can"
)
_UNSETTLED = vocabulary(
    """whether if unless how why what pending outstanding unanswered undecided awaiting awaited open questions
    yet none nothing lack lacks missing required silent themselves himself herself manually prompt dialog"""
)
_FUNCTION_WORDS = vocabulary(
    """the a an to of for and or but that this its be been i we my our they them their he she on in at by as
    so do did does done go should shall can could would will want like now then also already explicit off up
    all any from about after when which whether if please there proceed decision decisions status note next
    step exact own last latest first second original anything both folder directory file files let out has
    have had with per well too since old idea task you your one other code only"""
)
NO_TOPIC = (_AGREED | _SPEECH | _FUNCTION_WORDS | USER) | vocabulary(
    """it is are was were me us gave given gives got received obtained wants wanted prefers opted decided
    chose ahead good proposal proposals plan question explicitly not no"""
)
"""These say nothing of what a stance is on."""
_SOURCES = vocabulary("by from per following given at as that with has have got is was on when once")
_AUXILIARIES = vocabulary("has have had been is was are were did does do also then later since now already")
_PRONOUNS = vocabulary("they he she who")
_HINTS = USER | _APPROVED | _DECLINED | _PRONOUNS
_HINTS |= vocabulary("you your told instructed requested light signed user-approved")
_IDIOMS = Idioms(
    """no objection, no objections, not object, not mind, not mind if, open to, lifted the restriction,
    lifted the ban, not want to keep = agreed; not want, no to, said not to, me not to = refused;
    would like = wants; both questions = both; green light, signed off = sign-off; you, your = user;
    as it is, as is, off the table = unchanged; user-approved = user approved;
    as requested, as instructed, i was told, i was asked, i was instructed = user asked"""
)
_QUOTED = r"\"[^\"]*+\"|“[^“”]*+”|`[^`]*+`|(?<!\w)'(?:[^']|(?<=\w)'(?=\w)){1,300}+'"


class Stance(Struct, frozen=True):
    kind: Kind
    words: tuple[str, ...]
    """Those that give the stance, and those that say what it is on."""
    end: int


def stances_in(sentence: Sentence) -> Iterator[Stance]:
    label = sentence.label.words if sentence.label else ()
    if _HINTS.isdisjoint(sentence.words) and USER.isdisjoint(label):
        return
    # A quotation is judged as one.
    if prose.is_open(sentence.text) or prose.is_label(sentence.text) or re.search('["“]', sentence.text):
        return
    is_listed = bool(sentence.label and not sentence.label.ahead and _kind(label, told=True))
    carried = Stance("wish", (), 0) if is_listed else None  # one that the next phrase may share
    unplaced: Stance | None = None  # one that has not said what it is on
    earlier: list[tuple[str, ...]] = []  # phrases that may say what a later stance is on
    for phrase, following in zip(sentence.phrases, [*sentence.phrases[1:], None], strict=True):
        words = _plain(sentence, phrase)
        value = following.words[:3] if following and following.joint in (":", "|", "(") else ()
        # Under "Pending", or after "after", only what is past has happened.
        is_due = phrase.joint == "after" or (phrase.joint in ("", ":") and not _UNSETTLED.isdisjoint(label))
        label = words
        if (is_due and not any(map(is_past, phrase.told))) or not _UNSETTLED.isdisjoint((*words, *value)):
            carried = unplaced = None
            if "whether" in words:
                earlier.append(words)
            continue
        kind = _kind(words, told=bool(phrase.told))
        is_object = unplaced or is_listed or (_AUXILIARIES - {"also"} | {"i", "we"}).isdisjoint(words)
        if not kind and carried and is_object and phrase.joint in ("", "and", ",", ":", "|"):
            is_verb = is_past(words[0])  # "approved this and declined that"
            kind = "other" if is_verb and words[0] not in REFUSING else carried.kind
            words += () if is_verb else carried.words
        if not kind:
            earlier.append(words)
            continue
        words += tuple(RESTRAINING.intersection(value))
        carried = Stance(kind, tuple(REFUSING.intersection(words)), 0)
        earlier = [*filter(topic_of, earlier[-2:])] or [words_of(sentence.previous)[-12:]]
        topics = [()] if topic_of(words) else [*filter(topic_of, earlier)]
        yield from (Stance(kind, (*words, *one), phrase.end) for one in topics)
        unplaced, earlier = None if topics else Stance(kind, words, phrase.end), []
    if unplaced:
        yield unplaced


def topic_of(words: Sequence[str]) -> list[str]:
    return [word for word in words if word not in NO_TOPIC and word not in RESTRAINING]


def _names_user(sentence: Sentence) -> bool:
    """If so, "they" is the user."""
    text = (sentence.previous + sentence.text).lower()
    return "user" in text or "asked" in text


def _plain(sentence: Sentence, phrase: Phrase) -> tuple[str, ...]:
    return _IDIOMS.reduce(
        ["user" if one in _PRONOUNS and _names_user(sentence) else one for one in phrase.words]
    )


def _kind(words: tuple[str, ...], *, told: bool) -> Kind | None:
    user = next((at for at, word in enumerate(words) if word in USER), None)
    if user is None:
        return _kind_without_user(words, told=told)
    before = [word for word in words[:user] if word != "the"]
    after = [word for word in words[user + 1 :] if not word.endswith("ly") or word == "reply"]
    source, verb = "".join(before[-1:]), next((word for word in after if word not in _AUXILIARIES), "")
    # "Once the user agreed, I went on" is no condition.
    is_over = source == "by" or (is_past(verb) and after[0] == verb)
    is_unsaid = _UNSAID.intersection((*before, verb)) - ({"once", "when", "be", "will"} if is_over else set())
    is_passive = after[:1] in (["was"], ["is"]) or "been" in after[:2]
    if (source and source not in _SOURCES) or is_unsaid or "needed" in after[:3]:
        return None
    if is_passive and is_past(verb) and verb not in _AGREED:  # "the user was asked"
        return None
    near = {*before[-4:], *after[:5]}
    if near & _AGREED or near & _REQUESTED:
        return "consent" if near & _AGREED else "request"
    is_known = source != "with" and (verb in NO_TOPIC or verb in REFUSING)
    if is_known or source in ("by", "per") or words == ("user",):
        return "wish"
    return "other" if source != "with" and (is_past(verb) or verb.endswith("s") or is_passive) else None


def _kind_without_user(words: tuple[str, ...], *, told: bool) -> Kind | None:
    at = next((at for at, word in enumerate(words) if word in _APPROVED or word in _DECLINED), None)
    if at is None or not (_UNSAID.isdisjoint(words[:at]) and NEGATIONS.isdisjoint(words)) or "asked" in words:
        return None
    if not (told or is_past(words[at]) or words[0] in ("with", "i", "we", "got", "received")):
        return None
    is_mutual = words[at] == "agreed" and words[at - 1] in ("as", "we")
    return "consent" if is_mutual or words[at] in ("go-ahead", "sign-off") else "wish"


def _follows_user(before: Sequence[str]) -> bool:
    """Whether the user is the subject, and not a word in "user table" or "the user sees"."""
    for word in reversed(before):
        if word in USER or not (word in NO_TOPIC or word.endswith("ly")):
            return word in USER
    return False


def quotations_in(sentence: Sentence) -> Iterator[tuple[int, str]]:
    """Each with where it ends in the summary."""
    label = sentence.above[0].words if sentence.above else ()
    is_listed = len(label) <= 8 and not USER.isdisjoint(label) and not _SPEECH.isdisjoint(label)
    text = sentence.text
    if is_listed and sentence.bullet == ">" and text[0] not in '"“':
        yield sentence.start + len(text), text
    elif is_listed or _names_user(sentence):
        for quote in re.finditer(_QUOTED, text):
            before = words_of(text[max(0, quote.start() - 80) : quote.start()])[-8:]
            after = words_of(text[quote.end() : quote.end() + 40])[:4]
            is_trailed = not USER.isdisjoint(after[:3]) and NO_TOPIC.issuperset(after)
            stands_alone = not before and (is_trailed or (is_listed and not sentence.previous))
            if quote[0][0] != "`" and (stands_alone or _introduces(before)):
                yield sentence.start + quote.end(), quote[0][1:-1]


def _introduces(before: Sequence[str]) -> bool:
    before = ["user" if word in _PRONOUNS else word for word in before]
    if not _follows_user(before) or before[-1] in _FUNCTION_WORDS:
        return False
    speaker = max(at for at, word in enumerate(before) if word in USER)
    is_addressed = not {"asked", "told", "tell", "show", "to"}.isdisjoint(before[:speaker][-2:])
    is_unsaid = not (prose.CONDITIONS - {"whether", "when"} | NEGATIONS).isdisjoint(before)
    return not (is_addressed or is_unsaid or "to" in before[speaker:])
