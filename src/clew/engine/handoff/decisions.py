"""Finds the goal, the decisions and the dead ends in a summary, which need follow no format.

A heading, a label or an outer bullet says what is under it. Anywhere else, a sentence counts only if it says
that it is one of these. Nothing that is still to be done counts, as it may have been done since,
and nor does a claim that the check has marked.
"""

import re
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from clew.engine import markers
from clew.engine.quoting import one_line

Topic = Literal["goal", "decision", "pending", "other"]

_TITLES: dict[Topic, str] = {
    "pending": r"next|pending|remaining|to-?do|to do|(?:open )?(?:risk|question)",
    "decision": r"decision|decided|dead[ -]end|rejected|abandoned|ruled out|failed approach",
    "goal": r"goal|objective|intent",
    "other": r"detail|done|finished|completed|progress|status|files|summary",
}
_SAYS_GOAL = r"(?i)\b(goal|objective|aim) (is|was)\b"
_SAYS_DECISION = (
    r"(?i)\b(decided|decision (is|was)|chose|opted|settled on|agreed (to|on)|ruled out|dead[ -]end|"
    r"(^|(we|I|user|was|were|and|but) )(rejected|abandoned)|(^|(we|I) )tried\b.{1,200}\bbut)\b"
)
_SAYS_PENDING = r"(?i)^(next,|then\b|\[ \])|\b(next step|todo|currently|still (needs?|to)|(yet|remains) to)\b"

_LINE = r"(?P<indent>\s*)(?:(?P<hashes>#+) +|(?P<dash>[-*+•]) +|(?P<number>\d+[.)]) +)?(?P<text>.*)"
_LABEL = r"\**(?P<title>[A-Za-z][\w ,/&-]{1,40}?)(?:\**:\**(?= |$)|\*\*$)"
_CODE = r"(?ms)^[ \t]*```.*?(?:^[ \t]*```|\Z)"
_SENTENCE_END = r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.) +(?!(?:It|This|That|They|So|But|Because|Reason)\b|[a-z])"
_REFUTED = "\0"  # stands for a mark, whose own words must not be read as the summary's
_LONGEST = 400  # characters
_LONGEST_CONTEXT = 60

# How deep in the outline a line is. A Markdown heading is at its level, and a bullet's indent is added.
_LABEL_DEPTH, _PROSE_DEPTH, _NUMBERED_LABEL_DEPTH, _BULLET_DEPTH = 10, 11, 12, 13


class Decision(Struct, frozen=True, omit_defaults=True):
    """Or a goal, or a dead end."""

    text: str
    """As the model wrote it."""
    line: str
    """As it is shown away from its summary: with what it stood under, its address, and any marks."""
    address: str
    is_goal: bool = False


class _Outer(Struct, frozen=True):
    """A line that others stand under."""

    depth: int
    topic: Topic
    text: str


def decisions_in(summary: str, address: str) -> list[Decision]:
    # Where a summary was cut, the lines on either side are halves, and what follows has lost its heading.
    pieces = re.split(r"(?m)(?:^.*\n)?^\[omitted: .*\n?.*", markers.without_marks(summary, _REFUTED))
    found = {
        text: Decision(text, f"- {under}{one_line(text, _LONGEST)} ({address})", address, topic == "goal")
        for piece in pieces
        for topic, under, text in _statements(re.sub(_CODE, "", piece))
        if topic in ("goal", "decision") and _REFUTED not in text and not re.search(_SAYS_PENDING, text)
    }
    return list(found.values())


def _statements(summary: str) -> Iterator[tuple[Topic, str, str]]:
    """Each with its topic, and the words to put before it. Without "Dead ends", one would read as advice."""
    outline = [_Outer(0, "other", "")]
    for line in re.finditer(_LINE, summary):
        if not (text := line["text"].strip()):
            continue
        title, is_heading = _title(line)
        depth = _depth(line, is_heading=is_heading, has_topic=bool(_topic_of(title)))
        while outline[-1].depth >= depth:
            outline.pop()
        outer = outline[-1]
        topic = _topic_of(title) or outer.topic
        if depth != _PROSE_DEPTH or text.endswith(":"):
            name = title if is_heading or depth == _LABEL_DEPTH else text
            outline.append(_Outer(depth, topic, one_line(name.strip("*: "), _LONGEST_CONTEXT)))
        if not is_heading:
            is_item = depth >= _BULLET_DEPTH and topic in ("goal", "decision")
            yield from _in_line(text, outer, is_item=is_item)


def _in_line(text: str, outer: _Outer, *, is_item: bool) -> Iterator[tuple[Topic, str, str]]:
    """An item of a list is one statement. Prose is one a sentence, and a label in it changes the topic."""
    topic, under = outer.topic, f"{outer.text}: "
    for sentence in re.split(_SENTENCE_END + (r"(?=[\w *]{1,20}:)" if is_item else ""), text):
        if (label := re.match(_LABEL, sentence)) and (own := _topic_of(label["title"])):
            topic, under = own, f"{label['title']}: "
            yield topic, "", sentence
        elif topic != "other":
            yield topic, under, sentence
        elif re.search(_SAYS_DECISION, sentence):
            yield "decision", "", sentence
        elif re.search(_SAYS_GOAL, sentence):
            yield "goal", "", sentence


def _title(line: re.Match[str]) -> tuple[str, bool]:
    """Its heading or label, and whether that is all of the line."""
    text = line["text"].strip()
    if line["hashes"]:
        return text, True
    if label := re.match(_LABEL, text):
        is_bold_item = line["dash"] and ":" not in text and not _topic_of(text)
        return label["title"], label.end() == len(text) and not is_bold_item
    is_bare_title = re.fullmatch(rf"(?i)({'|'.join(_TITLES.values())})s?( steps)?", text)
    return (text, True) if is_bare_title else ("", False)


def _depth(line: re.Match[str], *, is_heading: bool, has_topic: bool) -> int:
    if line["hashes"]:
        return len(line["hashes"])
    indent = len(line["indent"].rpartition("\n")[2])
    if line["number"] and has_topic and not indent:
        return _NUMBERED_LABEL_DEPTH  # the bullets under it are often not indented
    if line["dash"] or line["number"] or indent:
        return _BULLET_DEPTH + indent
    return _LABEL_DEPTH if is_heading or has_topic else _PROSE_DEPTH


def _topic_of(title: str) -> Topic | None:
    return next(
        (topic for topic, words in _TITLES.items() if re.search(rf"(?i)\b({words})s?\b", title)), None
    )
