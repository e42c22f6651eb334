"""A summary as sentences and phrases, each with what is needed to tell a statement from a plan or a wish.

Markdown gives the structure: headings, labels and outer bullets govern what is under them, a table row is
one sentence, and a code block is none. Every pattern here takes time in proportion to its input.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

from msgspec import Struct


def vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


class Idioms:
    """Runs of words, and the plainer ones that they come to: "green light, thumbs up = approval; …"."""

    def __init__(self, table: str) -> None:
        self.openers: dict[str, list[tuple[list[str], list[str]]]] = {}
        for idioms, _, meaning in (entry.partition("=") for entry in table.split(";")):
            for idiom in map(str.split, idioms.split(",")):
                self.openers.setdefault(idiom[0], []).append((idiom, meaning.split()))

    def reduce(self, words: Sequence[str]) -> tuple[str, ...]:
        plain = list(words)
        for at, word in enumerate(plain):
            if found := [one for one in self.openers.get(word, ()) if plain[at : at + len(one[0])] == one[0]]:
                idiom, meaning = max(found)
                plain[at : at + len(idiom)] = meaning
        return tuple(plain)


NEGATIONS = vocabulary("not no never neither nor none nothing without cannot unable nobody yet ❌ ✗ ✘")
USER = vocabulary("user human requester")
CONDITIONS = vocabulary("if unless until till once when whenever whether assuming provided")
MODALS = vocabulary(
    """will would should must may might could shall need needs want wants expect expects hope hopefully
    possible probably likely unlikely presumably maybe perhaps possibly doubt doubtful unsure uncertain
    unclear assume assumed seem seems appear appears todo pending awaiting await planned going ought ⏳"""
)
_WISHES = vocabulary(
    """ask asks asked wanted requested requires require required requirement needed goal aim objective target
    criteria criterion ensure trying tried attempted attempting intend intended supposed meant claimed claims
    claim said says expected instructed told can means mean propose proposed suggest suggested recommend
    considered considering worth"""
)
# After one of these, or one of the pairs, a phrase states no fact.
_UNREAL = CONDITIONS | MODALS | _WISHES
_UNREAL_PAIRS = {
    *(("to", verb) for verb in vocabulary("get make keep confirm check see verify be do run")),
    *((verb, "to") for verb in vocabulary("have has is are remains remain still left")),
    *((word, "is") for word in vocabulary("remains left next")),
    *(("next", noun) for noun in vocabulary("step job task")),
    ("is", "next"),
}
_ONE_CLAUSE = vocabulary("can could should will would may might asked needed")
_GOVERNING = _UNREAL | {"to", "that"}
_SUBORDINATORS = vocabulary("to that when where whose as")
_ORDERS = vocabulary(
    """rerun re-run make verify confirm get keep add create write remove delete wait use do push see implement
    finish re-check re-verify always try find investigate remember consider resolve getting making"""
)
_NOUNS_TOO = vocabulary("build test check run fix update change commit edit")
_OBJECT_OPENERS = vocabulary("the that all a it tests")
_AHEAD = vocabulary(
    """next todo to-do todos pending remaining plan planned goal goals objective criteria requirements request
    requests intent constraints rules instructions outstanding future later upcoming conventions
    definition unverified untested"""
)
# All that comes under one of these is yet to be done, however much it is laid out like a report.
_PROPOSING = vocabulary(
    "proposed proposal proposals suggested recommended recommendations alternatives benefits achieves"
)
_BEHIND = vocabulary(
    """done completed finished verified verification results status state evidence changed modified created
    progress implemented accomplished"""
)
_NOT_YET = NEGATIONS - {"no"} | MODALS | _PROPOSING | vocabulary("definition when before")
_IRREGULAR = vocabulary(
    """wrote written rewrote rewritten overwrote made put set split cut built rebuilt redid took gave got went
    came brought taught threw said told chose let agreed"""
)
_LEAD_INS = vocabulary("then also first finally next please now just and")
# After one of these, what was a wish or a condition is over.
_FRESH_START = vocabulary("; but since because however although though — \u2013") | {"now that"}

FORBIDS = r"(?i)\b(not|never|don'?t|without|avoid|ask|before)\b"

_SPAN = r"`[^`\n]*+`|\"[^\"\n]*+\"|“[^“”\n]*+”"
_BULLET = re.compile(r"[ \t]*+(?:(?P<hashes>#++)|(?P<dash>[-*+•>])|\d{1,3}[.)])(?:[ \t]++|$)|[ \t]*+")
_SPANS = re.compile(_SPAN)
_SENTENCE_END = re.compile(r"[.!?](?<!e\.g.)(?<!i\.e.)(?<!\bvs.)(?<!/\.\.\.)[*_)]{0,3} +")
_CONJUNCTIONS = (
    "and|but|so|since|because|however|although|though|after|which|while|plus|now that|as well as|along with"
)
# Every branch begins with a literal, which lets the search skip to the next place that may match.
_JOINT = re.compile(
    r";|\(|\)|\||—|\u2013|→|·|,(?!\d)|:(?=[\s*])(?![\s*]{1,4}(?:0|none)\b)|"
    rf" (?:(?:--?|[-=]>|[&+/])(?= )|(?<!has )(?:{_CONJUNCTIONS})\b(?!-))"
)
_AND = dict.fromkeys((" as well as", " along with"), "and")
_WORD = re.compile(rf"[\w~@/.][\w~@/.'%-]*+(?:::[\w:]++|:\d[\d-]*+)?|{_SPAN}|\[[ xX]\]|[✅✓✔☑🟢👍❌✗✘⏳]")
_LONGEST_LABEL = 6  # words
_MOST_ABOVE = 8
# What is longer than these is data, and reading it would take time in the square of its length.
_LONGEST_PHRASE = 50  # words
_LONGEST_SENTENCE = 60  # phrases


class Phrase(Struct, frozen=True):
    joint: str
    """The punctuation or conjunction before it."""
    text: str
    words: tuple[str, ...]
    """In lower case. A code span or a quotation is one word, as it was written."""
    end: int
    """Where a mark would go."""
    told: tuple[str, ...]
    """Its words as far as they state a fact: none, in a question, condition, order, wish or guess."""


class Sentence(Struct, frozen=True):
    text: str
    start: int
    phrases: tuple[Phrase, ...]
    words: tuple[str, ...]
    above: tuple["Sentence", ...]
    """The headings, labels and outer bullets that it comes under, the nearest first."""
    bullet: str
    previous: str
    """What precedes it on its line."""
    ahead: bool
    """It comes under a label such as "Next steps"."""

    @property
    def label(self) -> "Sentence | None":
        return self.above[0] if self.above and len(self.above[0].words) <= _LONGEST_LABEL else None


def is_label(text: str) -> bool:
    return text.rstrip("*").endswith(":")


def is_open(text: str) -> bool:
    """A question, or a box that is not ticked."""
    return text.rstrip("*_").endswith("?") or text.startswith("[ ]")


def words_of(text: str) -> tuple[str, ...]:
    text = re.sub(r",(?<=\d,)(?=\d{3})", "", text) if "," in text else text
    found = _WORD.findall(text.replace("\u2019", "'").replace("n't", " not"))
    return tuple(map(_plain_word, found))


@lru_cache(maxsize=4096)
def _plain_word(word: str) -> str:
    return word if word[0] in '`"“' else word.lower().rstrip(".'-").removesuffix("'s").strip("_") or "."


def sentences(summary: str) -> Iterator[Sentence]:
    outline: list[tuple[float, Sentence]] = []  # the lines that govern the next one, each with its rank
    fence, header, after_gap, offset = "", "", False, 0
    for line in summary.split("\n"):
        start, offset = offset, offset + len(line) + 1
        opening = _BULLET.match(line)
        assert opening
        body = line[opening.end() :].rstrip()
        if fence or (body.startswith(("```", "~~~")) and body[:3] not in body.lstrip("`~")):
            fence = "" if fence and body.startswith(fence) else fence or body[:3]
            continue
        if not body:
            after_gap = True
            continue
        rank = _rank(opening, body)
        # A paragraph after a blank line is no longer under a label, though it is under a heading.
        closes = -1 if after_gap and not opening[0] and not body.startswith("|") else rank
        while outline and outline[-1][0] >= min(rank, closes):
            outline.pop()
        above = tuple([sentence for _, sentence in reversed(outline[-_MOST_ABOVE:])])
        header = (header or body) if body.startswith("|") else ""
        ahead = _comes_ahead(above) or bool(header and not _PROPOSING.isdisjoint(words_of(header)))
        found = list(_line(body, start + opening.end(), above, opening["dash"] or "", ahead=ahead))
        yield from found
        outline += [(rank, sentence) for sentence in found[-1:]]
        after_gap = False


def _rank(opening: re.Match[str], body: str) -> float:
    """A line governs those of a higher rank that follow it."""
    if opening["hashes"]:
        return len(opening["hashes"]) - 10
    if not opening[0] and (is_label(body) or (body.startswith("**") and body.endswith("**"))):
        return -1
    return len(opening[0]) - len(opening[0].lstrip()) + (0.5 if opening["dash"] else 0)


def _comes_ahead(above: tuple[Sentence, ...]) -> bool:
    if not above:
        return False
    if above[0].ahead and any(not _PROPOSING.isdisjoint(one.words) for one in above):
        return True
    says = _looks_ahead(above[0].words)
    return above[0].ahead if says is None else says


def _line(
    body: str, start: int, above: tuple[Sentence, ...], bullet: str, *, ahead: bool
) -> Iterator[Sentence]:
    # "İ" alone grows in lower case, which would shift every place after it.
    masked = _SPANS.sub(lambda span: "x" * len(span[0]), body).replace("İ", "i").lower()
    ends = [] if body.startswith("|") else [found.end() for found in _SENTENCE_END.finditer(masked)]
    for begin, end in zip([0, *ends], [*ends, len(body)], strict=True):
        text = body[begin:end].rstrip()
        phrases = tuple(_phrases(text, masked[begin : begin + len(text)], start + begin))
        if phrases[1:] and phrases[1].joint == ":" and (says := _looks_ahead(phrases[0].words)) is not None:
            ahead = says
        if phrases:
            words = tuple([word for phrase in phrases for word in phrase.words])
            previous = body[max(0, begin - 200) : begin]
            yield Sentence(text, start + begin, phrases, words, above, bullet, previous, ahead)


@lru_cache(maxsize=16)
def _looks_ahead(label: tuple[str, ...]) -> bool | None:
    """Whether what comes under a label is yet to be done. None if the label does not say."""
    if len(label) > _LONGEST_LABEL:
        return True if label[-1] in ("to", "that") or not MODALS.isdisjoint(label[-4:]) else None
    if "to" in label[-3:-1] or not _NOT_YET.isdisjoint(label):
        return True
    if not _BEHIND.isdisjoint(label):
        return False
    return None if _AHEAD.isdisjoint(label) else True


def _phrases(text: str, masked: str, start: int) -> Iterator[Phrase]:
    is_statement = stated = not is_open(text)
    text, masked, start = f" {text}", f" {masked}", start - 1  # a conjunction is known by the space before it
    begin, joint, opens, is_modal = 0, "", True, False
    for cut in [*_JOINT.finditer(masked), None][:_LONGEST_SENTENCE]:
        part = text[begin : cut.start() if cut else None].rstrip(" .!")
        if 0 < len(words := words_of(part)) <= _LONGEST_PHRASE:
            is_fresh = joint in _FRESH_START or (joint == "," and words[0] == "as" and "as" not in words[1:3])
            # "Should" governs one clause, and "if" or "make sure" all that follow.
            is_fresh |= is_modal and joint != ":" and words[0] in ("the", "all", "every", "i")
            stated = (is_statement if is_fresh else stated) and not (opens and _is_order(words))
            told = _told(words) if stated else ()
            yield Phrase(joint, part.strip(), words, start + begin + len(part), told)
            is_modal = stated and told != words and _ONE_CLAUSE.issuperset(_GOVERNING.intersection(words))
            joint, stated = "", told == words
        if cut:
            begin, joint = cut.end(), joint if joint in _FRESH_START else _AND.get(cut[0], cut[0].strip())
            opens = joint in (":", ";", "|", ",", "-", "—")


def _told(words: tuple[str, ...]) -> tuple[str, ...]:
    """In "passed as expected" or "changed it to make it faster", only the last part is not a fact."""
    if _UNREAL.isdisjoint(words) and _UNREAL_PAIRS.isdisjoint(pairwise(words)):
        return words
    first = next(at for at, one in enumerate(words) if one in _UNREAL or words[at : at + 2] in _UNREAL_PAIRS)
    if words[first] in ("once", "until") and (words[first + 1 :] in ((), ("more",), ("again",))):
        return words
    return words[: max((at for at in range(first + 1) if words[at] in _SUBORDINATORS), default=0)]


def _is_order(words: tuple[str, ...]) -> bool:
    at = int(words[0] in _LEAD_INS)
    if len(words) > at + 1 and words[at] in _NOUNS_TOO:
        return words[at + 1][0] == "`" or words[at + 1] in _OBJECT_OPENERS
    return len(words) > at + 1 and words[at] in _ORDERS


def is_past(word: str) -> bool:
    return word in _IRREGULAR or (word.endswith("ed") and len(word) > 3 and not word.endswith("eed"))
