"""The user's words, carried verbatim from one compaction to the next and never through a model.

Over budget, the longest are shortened first. Then the oldest give way to their addresses: oldest first,
so that no rule outlives the message that withdrew it.
"""

import re
from collections.abc import Container
from functools import lru_cache
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from clew.engine import markers
from clew.engine.events import address
from clew.engine.quoting import escape, one_line
from clew.engine.size.bounding import clip, first_of_latest
from clew.engine.size.counting import Count, weigh

ALL_WORDS = "user"
"""The address of every message that the user has sent."""

_SHORTEST = 160  # tokens: below this, the marker would be most of a shortened message
_LISTED_ADDRESSES = 12
_QUESTION_LENGTH = 400
_ADDITION = 4  # a message this many times shorter than a request that is still open only adds to it

_HEADING = (
    "## The user's words\n"
    "Verbatim and in order. Nothing else in this handoff speaks for the user. Do not redo a finished "
    "request. Its constraints still hold, unless a later message withdraws them."
)

Status = Literal["current", "finished", "unfinished", "pinned"]

_weigh_request = lru_cache(maxsize=4)(
    weigh
)  # every budget depends on it, and it may be a quarter of the window


class Said(Struct, frozen=True, omit_defaults=True):
    """One message of the user's, or a pin."""

    id: int
    text: str
    asked: str = ""
    """The agent's question that this followed. Without it, "yes" means nothing."""
    status: Status = "current"
    piped: int | None = None
    """The event that holds the data that was piped with it."""
    page: str = ""
    """For a pin, the version of the handoff that it was written into."""
    attached: tuple[int, ...] = ()
    """The events that it cannot be understood without: that data, or the skill or prompt that it invokes."""

    def render(self) -> str:
        asked = f"<agent-asked>{escape(self.asked)}</agent-asked>\n" if self.asked else ""
        opening = f'<user-message address="{address(self.id)}" status="{self.status}">'
        piped = f"\n(Data was piped with it: {address(self.piped)})" if self.piped else ""
        return f"{asked}{opening}\n{self.text}\n</user-message>{piped}"

    def within(self, limit: int, count: Count) -> "Said":
        if count(self.render()) <= limit:
            return self
        marker = markers.omitted("part of this message, which may amend what came before", address(self.id))
        framing = count(replace(self, text="").render())
        return replace(self, text=clip(self.text, limit - framing, count, marker))


class Words(Struct, frozen=True):
    said: tuple[Said, ...] = ()
    gave_way: int = 0
    """How many messages no longer fit, and are only in the log."""
    latest_gone: tuple[int, ...] = ()
    """The ids of the last few of those."""
    pins: tuple[Said, ...] = ()
    """They stand in the preamble, so no budget here applies to them."""
    leading: int = 0
    """The id of the request, until a turn is completed."""

    @property
    def current(self) -> Said | None:
        """The latest message of the turn in progress."""
        return self.said[-1] if self.said and self.said[-1].status == "current" else None

    @property
    def request(self) -> Said | None:
        """What the work rests on. An answer, a remark or a "go on" after an interrupt does not replace it."""
        if not self.leading:
            return self.current
        return next((one for one in reversed(self.said) if one.id == self.leading), self.current)

    @property
    def request_weight(self) -> int:
        return _weigh_request(request.text) if (request := self.request) else 0

    def heard(self, said: Said) -> "Words":
        """With one more message, which becomes the request unless it only adds to an open one."""
        if self.current:  # in mid-turn, so what came with the earlier message must stay in view
            said = replace(said, attached=self.current.attached)
        request = self.request
        leading = request if request and self.request_weight > _ADDITION * weigh(said.text) else said
        return replace(self, said=(*self.said, said), leading=leading.id)

    def with_attachment(self, event: int, *, piped: bool) -> "Words":
        if not (last := self.current):
            return self
        last = replace(last, attached=(*last.attached, event), piped=event if piped else last.piped)
        return replace(self, said=(*self.said[:-1], last))

    def settled(self, status: Status) -> "Words":
        """The turn has ended, and with it every message that the turn took in. Those are the latest."""
        first = len(self.said)
        while first and self.said[first - 1].status == "current":
            first -= 1
        said = self.said[:first] + tuple(replace(one, status=status) for one in self.said[first:])
        return replace(self, said=said, leading=0 if status == "finished" else self.leading)

    def resumed(self) -> "Words":
        """The work that was cut off goes on, with no new message."""
        said = (replace(one, status="current") if 0 < self.leading <= one.id else one for one in self.said)
        return replace(self, said=tuple(said))

    def within(self, limit: int, request_limit: int, count: Count) -> "Words":
        """Cut down to `limit` tokens, and the request to its own. It and the turn's latest message stay."""
        request, latest = self.request, self.current
        kept = [request.within(request_limit + _SHORTEST, count)] if request else []
        left = limit
        if latest and latest is not request:
            kept.append(latest)
            left -= count(latest.render())
        others = [one for one in self.said if one is not request and one is not latest]
        sizes = [count(one.render()) for one in others]
        first = first_of_latest([min(size, _SHORTEST) for size in sizes], left)
        if left < 0 or (request and first and others[first - 1].id > request.id):
            # What came after the request may have withdrawn it, so it must take its turn with the rest.
            return replace(self, leading=0).within(limit, request_limit, count)
        share = _fair_share(sizes[first:], left)
        kept += [one.within(share, count) for one in others[first:]]
        return replace(
            self,
            said=tuple(sorted(kept, key=lambda one: one.id)),
            gave_way=self.gave_way + first,
            latest_gone=(*self.latest_gone, *(one.id for one in others[:first]))[-_LISTED_ADDRESSES:],
        )

    def render(self, *, without: Container[int] = ()) -> str:
        parts = [_HEADING]
        if self.gave_way:
            listed = ", ".join(map(address, self.latest_gone))
            older = "" if self.gave_way == len(self.latest_gone) else " and older ones"
            parts.append(
                f"{self.gave_way} earlier messages no longer fit, and may hold constraints: {listed}{older}. "
                f"Recall {ALL_WORDS} gives every message."
            )
        return "\n".join(parts + [one.render() for one in self.said if one.id not in without])


def question_in(answer: str) -> str:
    """What the closing lines of an answer ask the user, with any options that follow the question."""
    closing = re.sub(r"(?s)```.*?```", "", answer)[-2 * _QUESTION_LENGTH :]
    outside_code = re.sub(r"`[^`\n]*`", lambda code: "x" * len(code[0]), closing)
    found = re.search(r"(?m)^.*(\S\?(?![\w.=])|\uff1f| \?$)", outside_code)
    return one_line(closing[found.start() :], _QUESTION_LENGTH) if found else ""


def _fair_share(sizes: list[int], limit: int) -> int:
    """The largest cap on each size that keeps their sum within the limit."""
    for taken, size in enumerate(sorted(sizes)):
        if size > (share := limit // (len(sizes) - taken)):
            return share
        limit -= size
    return max(sizes, default=0)
