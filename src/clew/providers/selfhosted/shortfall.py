"""Whether a server counted fewer tokens in a prompt than any tokenizer could have.

The estimate that sizes the view errs high, so it cannot show this. The *floor* here errs low: tokenizers
split text into words, short numbers and runs of punctuation before they merge anything.
"""

import re
from collections.abc import Iterable, Sequence

from msgspec import Struct

from clew.engine.events import Message, Preamble, Reasoning, Reply, ToolResult
from clew.engine.request import Request
from clew.engine.size.counting import weigh_messages

_PIECE = re.compile(r"[^\W\d_]+|\d{1,3}|[^\w\s]+(?!\w)")
_CHARACTERS = 4  # to a token, as gateways that only estimate have it
_OF_WHOLE = 0.85  # the least share of its floor that a whole prompt is counted as
_OF_GROWTH = 0.5  # the same for what has been added since the last count
_SLACK = 100  # tokens: a chat template may render the last turn unlike the earlier ones
_LEAST_CUT = 200  # tokens: a smaller count is a placeholder
_CONVERSATIONS = 16  # subagents share a model


class _Counted(Struct, frozen=True):
    """A request whose count was believed. It holds no messages, so that a rewrite frees them."""

    preamble: Preamble
    length: int
    identity: int
    """Of its `length` messages."""
    tokens: int
    measured: int
    """How many of the messages `floor` includes."""
    floor: int
    bound: int
    """At least the floor of all of them."""


class Counts:
    """The latest believable count of each conversation, so that only what is new is read."""

    def __init__(self) -> None:
        self._latest: dict[int, _Counted] = {}

    def believes(self, request: Request, tokens: int) -> bool:
        """Whether `tokens` could be the count of the whole request. If so, it is remembered."""
        last, messages = self._extended_by(request), request.messages
        added = list(map(_text, messages[last.length :]))
        # Finding the floor takes milliseconds for a large file. Most counts pass even against a bound on it.
        growth = sum(len(text) // _CHARACTERS for text in added)
        measured, floor, bound = last.measured, last.floor, last.bound + growth
        if not _is_enough(tokens, request, last, bound, growth):
            growth = _floor(added)
            floor += _floor(map(_text, messages[measured : last.length])) + growth
            measured, bound = len(messages), floor
            if not _is_enough(tokens, request, last, floor, growth):
                return False
        if not request.instruction:
            preamble, identity = request.preamble, _identity(messages)
            self._remember(_Counted(preamble, len(messages), identity, tokens, measured, floor, bound))
        return True

    def last_whole(self, request: Request) -> int:
        """The size of the last prompt of this conversation that was read whole."""
        last = self._latest.get(id(request.preamble))
        return last.tokens if last else 0

    def _extended_by(self, request: Request) -> _Counted:
        """The last request of this conversation if this one extends it, or else the preamble alone."""
        preamble = request.preamble
        last = self._latest.get(id(preamble))
        if last and last.identity == _identity(request.messages[: last.length]):
            return last
        floor = _always_kept(preamble) + _floor([preamble.context])
        return _Counted(preamble, length=0, identity=0, tokens=0, measured=0, floor=floor, bound=floor)

    def _remember(self, counted: _Counted) -> None:
        self._latest.pop(id(counted.preamble), None)
        self._latest[id(counted.preamble)] = counted
        if len(self._latest) > _CONVERSATIONS:
            del self._latest[next(iter(self._latest))]


def _identity(messages: Sequence[Message]) -> int:
    return hash(tuple(map(id, messages)))


def _is_enough(tokens: int, request: Request, last: _Counted, floor: int, growth: int) -> bool:
    if tokens < (floor + _floor([request.instruction])) * _OF_WHOLE - _SLACK:
        return False
    # A server that drops the oldest messages shows sooner, as a count that stops growing.
    least = last.tokens + growth * _OF_GROWTH - _SLACK
    return tokens >= least or tokens >= least - _dropped_reasoning(request, last.length)


def could_be_cut_to(request: Request, tokens: int) -> bool:
    """A smaller count is of the uncached part alone, or a placeholder."""
    return tokens >= max(_LEAST_CUT, _always_kept(request.preamble) * _OF_WHOLE)


def _always_kept(preamble: Preamble) -> int:
    return _floor((preamble.system, *(tool.description for tool in preamble.tools)))


def _floor(texts: Iterable[str]) -> int:
    return sum(min(_PIECE.subn("", text)[1], len(text) // _CHARACTERS) for text in texts)


def _text(message: Message) -> str:
    """Without reasoning, which a server may rightly leave out."""
    if not isinstance(message, Reply):
        return message.text
    values = (value for call in message.calls for value in call.input.values() if isinstance(value, str))
    return "\n".join((message.text, *values))


def _dropped_reasoning(request: Request, new_from: int) -> int:
    """A high estimate of the reasoning that many servers drop at the next user message."""
    earlier, added = request.messages[:new_from], request.messages[new_from:]
    if not request.instruction and not any(map(_has_user_role, added)):
        return 0
    replies = (message for message in earlier if isinstance(message, Reply))
    thoughts = tuple(block for reply in replies for block in reply.blocks if isinstance(block, Reasoning))
    return 2 * weigh_messages([Reply(thoughts)])


def _has_user_role(message: Message) -> bool:
    """A result's images follow it in a user message."""
    return bool(message.media) if isinstance(message, ToolResult) else not isinstance(message, Reply)
