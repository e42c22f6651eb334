"""Splits a summary into sentences, and each sentence into phrases.

Markdown gives the structure: headings, labels and outer bullets govern what is under them, a table row is
one sentence, and a code block is none. Every pattern here takes time in proportion to its input.
"""

import re
from collections.abc import Iterator

from msgspec import Struct

from clew.engine.check.prose.mood import LONGEST_LABEL, Mood, announces_plans
from clew.engine.check.prose.vocabulary import FRESH_START_JOINTS, PROPOSAL_LABELS
from clew.engine.check.prose.words import SPAN_PATTERN, Words, has_any, words_of

_MARGIN = re.compile(r"[ \t]*+(?:(?P<hashes>#++)|(?P<bullet>[-*+•>])|\d{1,3}[.)])(?:[ \t]++|$)|[ \t]*+")
"""What comes before a line's text: its indent, and any heading mark, bullet or number."""
_FENCES = ("```", "~~~")
_SPAN = re.compile(SPAN_PATTERN)
_SENTENCE_END = re.compile(r"[.!?](?<!e\.g.)(?<!i\.e.)(?<!\bvs.)(?<!/\.\.\.)[*_)]{0,3} +")
_CONJUNCTIONS = (
    "and|but|so|since|because|however|although|though|after|which|while|plus|now that|as well as|along with"
)
# Every branch begins with a literal, which lets the search skip to the next place that may match.
_JOINT = re.compile(
    r";|\(|\)|\||—|\u2013|→|·"
    r"|,(?!\d)"  # not in "1,200"
    r"|:(?=[\s*])(?![\s*]{1,4}(?:0|none)\b)"  # not in "a.py:12" or "errors: 0"
    r"| (?:(?:--?|[-=]>|[&+/])(?= )"  # a sign between spaces
    rf"|(?<!has )(?:{_CONJUNCTIONS})\b(?!-))"  # not in "has since passed" or "so-called"
)
_SAME_AS_AND = ("as well as", "along with")

# A line governs the lines after it that have a higher rank. That of an ordinary line is its indent.
_HEADING_RANK = -10  # plus the heading's level
_LABEL_RANK = -1
_BULLET_RANK = 0.5  # plus the indent, so that a bullet comes under plain text with the same indent

_MOST_ABOVE = 8  # governing lines that a sentence keeps
_MOST_LEAD_UP = 200  # characters
# What is longer than these is data, and reading it would take time in the square of its length.
_LONGEST_PHRASE = 50  # words
_LONGEST_SENTENCE = 60  # phrases


class Phrase(Struct, frozen=True):
    joint: str
    """The punctuation or conjunction before it. Empty at the start of a sentence."""
    text: str
    words: Words
    end: int
    """Where in the summary a mark would go."""
    asserted: Words
    """Its words as far as they state a fact: none, in a question, condition, order, wish or guess."""


class Sentence(Struct, frozen=True):
    text: str
    start: int
    phrases: tuple[Phrase, ...]
    words: Words
    above: tuple["Sentence", ...]
    """The headings, labels and outer bullets that it comes under, the nearest first."""
    bullet: str
    lead_up: str
    """What precedes it on its line."""
    is_plan: bool
    """It comes under a label such as "Next steps"."""

    @property
    def label(self) -> "Sentence | None":
        """The line that it comes directly under, if that is short."""
        return self.above[0] if self.above and len(self.above[0].words) <= LONGEST_LABEL else None

    @property
    def label_words(self) -> Words:
        return label.words if (label := self.label) else ()


class _Line(Struct, frozen=True):
    text: str
    """Without its margin."""
    start: int
    bullet: str
    rank: float
    table_header: str
    """The first row of the table that it is in, if any."""


def sentences(summary: str) -> Iterator[Sentence]:
    outline: list[tuple[float, Sentence]] = []  # the lines that may govern the next, each with its rank
    for line, opens_paragraph in _prose_lines(summary):
        # A new paragraph is no longer under a label, though it is still under a heading.
        closes = min(line.rank, _LABEL_RANK) if opens_paragraph else line.rank
        while outline and outline[-1][0] >= closes:
            outline.pop()
        above = tuple([sentence for _, sentence in reversed(outline[-_MOST_ABOVE:])])
        if found := list(_sentences_of(line, above)):
            yield from found
            outline.append((line.rank, found[-1]))


def is_label(text: str) -> bool:
    return text.rstrip("*").endswith(":")


def _prose_lines(summary: str) -> Iterator[tuple[_Line, bool]]:
    """Each line that is neither blank nor code, and whether it opens a paragraph."""
    fence = table_header = ""
    follows_blank, next_start = False, 0
    for raw in summary.split("\n"):
        start, next_start = next_start, next_start + len(raw) + 1
        margin = _MARGIN.match(raw)
        assert margin
        text = raw[margin.end() :].rstrip()
        if fence:
            fence = "" if text.startswith(fence) else fence
        elif not text:
            follows_blank = True
        elif _opens_code_block(text):
            fence = text[:3]
        else:
            table_header = (table_header or text) if text.startswith("|") else ""
            bullet = margin["bullet"] or ""
            line = _Line(text, start + margin.end(), bullet, _rank(margin, text), table_header)
            yield line, follows_blank and not margin[0] and not table_header
            follows_blank = False


def _opens_code_block(text: str) -> bool:
    """It starts with a fence, and does not close it on the same line."""
    return text.startswith(_FENCES) and text[:3] not in text.lstrip("`~")


def _rank(margin: re.Match[str], text: str) -> float:
    if margin["hashes"]:
        return _HEADING_RANK + len(margin["hashes"])
    if not margin[0] and (is_label(text) or (text.startswith("**") and text.endswith("**"))):
        return _LABEL_RANK
    indent = len(margin[0]) - len(margin[0].lstrip())
    return indent + _BULLET_RANK if margin["bullet"] else indent


def _sentences_of(line: _Line, above: tuple[Sentence, ...]) -> Iterator[Sentence]:
    is_plan = _is_under_plans(above) or _is_in_table_of_proposals(line)
    masked = _masked(line.text)
    ends = [] if line.table_header else [found.end() for found in _SENTENCE_END.finditer(masked)]
    for begin, end in zip([0, *ends], [*ends, len(line.text)], strict=True):
        text, start = line.text[begin:end].rstrip(), line.start + begin
        phrases = _phrases(text, masked[begin : begin + len(text)], start)
        if not phrases:
            continue
        # A label inside the line, as in "Next: rerun lint", holds for the rest of it.
        has_label = len(phrases) > 1 and phrases[1].joint == ":"
        if has_label and (announced := announces_plans(phrases[0].words)) is not None:
            is_plan = announced
        words = tuple([word for phrase in phrases for word in phrase.words])
        lead_up = line.text[max(0, begin - _MOST_LEAD_UP) : begin]
        yield Sentence(text, start, phrases, words, above, line.bullet, lead_up, is_plan)


def _is_under_plans(above: tuple[Sentence, ...]) -> bool:
    """The nearest label that says decides, except that "Files changed" under "Proposal" is still a plan."""
    if not above:
        return False
    nearest = above[0]
    if nearest.is_plan and any(has_any(one.words, PROPOSAL_LABELS) for one in above):
        return True
    announced = announces_plans(nearest.words)
    return nearest.is_plan if announced is None else announced


def _is_in_table_of_proposals(line: _Line) -> bool:
    """As under "| Current | Proposed |"."""
    return bool(line.table_header) and has_any(words_of(line.table_header), PROPOSAL_LABELS)


def _masked(text: str) -> str:
    """In lower case and of the same length, with nothing to split at inside a code span or a quotation."""
    # "İ" alone grows in lower case, which would shift every place after it.
    return _SPAN.sub(lambda span: "x" * len(span[0]), text).replace("İ", "i").lower()


def _phrases(text: str, masked: str, start: int) -> tuple[Phrase, ...]:
    mood = Mood(text)
    text, masked, start = f" {text}", f" {masked}", start - 1  # a conjunction is known by the space before it
    phrases = []
    begin, joint = 0, ""
    for cut in [*_JOINT.finditer(masked), None][:_LONGEST_SENTENCE]:
        part = text[begin : cut.start() if cut else None].rstrip(" .!")
        words = words_of(part)
        if 0 < len(words) <= _LONGEST_PHRASE:
            end = start + begin + len(part)
            phrases.append(Phrase(joint, part.strip(), words, end, mood.asserted(joint, words)))
            joint = ""
        if cut:
            begin = cut.end()
            # Of two joints in a row, the later counts, but "; and" is still a fresh start.
            if joint not in FRESH_START_JOINTS:
                joint = cut[0].strip()
                joint = "and" if joint in _SAME_AS_AND else joint
    return tuple(phrases)
