"""The size of the view: the last usage that a provider reported, plus an estimate of what came after.

No tokenizer is used, as the ones that matter are unpublished. A text's *weight* is a guess at its tokens
from the kinds of byte in it, and the meter learns how many real tokens a unit of weight is.
"""

import math
import string
from collections.abc import Callable, Iterable

import msgspec

from clew.engine.events import Block, Illustrated, Media, Message, Preamble, Reasoning, Reply, Text, ToolSpec

Count = Callable[[str], int]

PATCH = 28
"""The side, in pixels, of the square of an image that Claude reads as one token. Others charge less."""

_LETTERS = string.ascii_letters.encode()
_NON_ASCII = bytes(range(128, 256))
_FRAMING = 8  # role markers and ids around a message or a call
_SIGNATURE_CHARS_PER_TOKEN = 5  # reasoning that is not displayed still travels, encrypted, in its signature

_FIRST_SCALE = 1.25  # until something is measured, assume a tokenizer as dear as the newest Claude's
_FIRST_SCALE_WEIGHT = 1_000  # keeps a provider's fixed overhead on a small request from skewing the scale
_LEAST_SCALE = 1.0  # cheap text so far promises nothing about the next output
_MOST_SCALE = 4.0
_ERROR = 0.15  # allowed for in an estimate
_IMPLAUSIBLE = 0.2  # tokens per unit of weight that no tokenizer reaches: such usage is a placeholder


def weigh(text: str) -> int:
    """A token for every 4.2 letters, 2.6 bytes beyond ASCII or 8 spaces, and 0.7 for any other byte."""
    data = text.encode(errors="replace")
    rest = data.translate(None, _LETTERS)
    narrow = rest.translate(None, _NON_ASCII)
    letters, wide, spaces = len(data) - len(rest), len(rest) - len(narrow), narrow.count(b" ")
    return math.ceil(letters / 4.2 + wide / 2.6 + spaces / 8 + (len(narrow) - spaces) * 0.7)


def patches(width: int, height: int) -> int:
    return math.ceil(width / PATCH) * math.ceil(height / PATCH)


def weigh_media(media: Media) -> int:
    return _FRAMING + weigh(media.label) + patches(media.width, media.height)


def weigh_messages(messages: Iterable[Message]) -> int:
    return sum(_FRAMING + _weigh_message(message) for message in messages)


def weigh_tool(tool: ToolSpec) -> int:
    # A tokenizer joins each quotation mark to the colon or comma beside it, and a schema is full of them.
    return weigh(msgspec.json.encode(tool).decode().replace('"', ""))


def weigh_preamble(preamble: Preamble) -> int:
    return weigh(preamble.system) + sum(map(weigh_tool, preamble.tools)) + weigh(preamble.context)


def _weigh_message(message: Message) -> int:
    if isinstance(message, Reply):
        return sum(map(_weigh_block, message.blocks))
    if isinstance(message, Illustrated) and message.media:
        return weigh(message.text) + sum(map(weigh_media, message.media))
    return weigh(message.text)


def _weigh_block(block: Block) -> int:
    if isinstance(block, Text):
        return weigh(block.text)
    if isinstance(block, Reasoning):
        return max(weigh(block.text), len(block.signature) // _SIGNATURE_CHARS_PER_TOKEN)
    return _FRAMING + weigh(block.name + (block.malformed or msgspec.json.encode(block.input).decode()))


class Meter(msgspec.Struct):
    scale: float = _FIRST_SCALE
    """Tokens per unit of weight."""
    preamble_weight: int = 0
    weight: int = 0
    """Of the whole view, preamble included."""
    measured: int = 0
    """Real tokens in the view when it weighed `measured_weight`. Zero after a rewrite."""
    measured_weight: int = 0

    @property
    def size(self) -> int:
        return self.size_at(self.weight)

    @property
    def at_most(self) -> int:
        """The size, allowing for error in the part that is an estimate."""
        return self.size + math.ceil((self.size - self.measured) * _ERROR)

    def size_at(self, weight: int) -> int:
        """Tokens in the leading part of the view that weighs this much."""
        if weight < self.measured_weight:
            return math.ceil(self.measured * weight / self.measured_weight)
        return self.measured + self.tokens(weight - self.measured_weight)

    def tokens(self, weight: int) -> int:
        return math.ceil(weight * self.scale)

    def count(self, text: str) -> int:
        return self.tokens(weigh(text))

    def count_messages(self, messages: Iterable[Message]) -> int:
        return self.tokens(weigh_messages(messages))

    def measure(self, tokens: int) -> None:
        """The provider counted this many tokens in the view as it now stands."""
        if tokens <= self.weight * _IMPLAUSIBLE:
            return
        self.measured, self.measured_weight = tokens, self.weight
        scale = (tokens + _FIRST_SCALE * _FIRST_SCALE_WEIGHT) / (self.weight + _FIRST_SCALE_WEIGHT)
        self.scale = min(max(scale, _LEAST_SCALE), _MOST_SCALE)

    def measure_reply(self, output: int) -> None:
        """For the reply just added. Its count may include reasoning that never goes back, hence the cap."""
        estimate = self.tokens(self.weight - self.measured_weight)
        if self.measured and output > estimate:
            self.measured, self.measured_weight = self.measured + min(output, 2 * estimate), self.weight

    def recounted(self, preamble: Preamble, view: Iterable[Message]) -> "Meter":
        preamble_weight = weigh_preamble(preamble)
        return Meter(self.scale, preamble_weight, preamble_weight + weigh_messages(view))
