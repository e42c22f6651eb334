"""Turns messages and preambles into items, and keeps each text and each item once."""

from collections.abc import Iterator

from msgspec.json import encode
from msgspec.structs import replace

from clew.engine.events import (
    Block,
    Media,
    Message,
    Notice,
    Preamble,
    Reasoning,
    Reply,
    Text,
    ToolCall,
    ToolResult,
    UserMessage,
)
from clew.engine.media import media_in
from clew.engine.quoting import QUOTED_REPLY, QUOTED_RESULT, one_line, subject
from clew.engine.rewrites.clearing import is_job_result
from clew.engine.size.counting import Meter, weigh, weigh_messages, weigh_tool
from clew.engine.state import IN_USE_KINDS, PREAMBLE_KINDS
from clew.replay.report.contents import Category, Item, Part
from clew.wire.history import caption, is_blank, or_blank

_LABEL = 120  # characters
_NOTICES: dict[str, Category] = {
    **dict.fromkeys((*PREAMBLE_KINDS, *IN_USE_KINDS), "instructions"),
    "handoff": "handoff",
    QUOTED_REPLY: "replies",
    QUOTED_RESULT: "results",
}


class Items:
    def __init__(self) -> None:
        self.all: list[Item] = []
        """Their `tokens` are weights until `finished`, as the best scale is known only at the log's end."""
        self.media: dict[str, Media] = {}
        self._texts: dict[str, int] = {}
        self._places: dict[tuple[str, tuple[Part, ...]], int] = {}
        self._subjects: dict[str, str] = {}  # by call
        self._labels: dict[int, str] = {}  # by event

    @property
    def texts(self) -> list[str]:
        return list(self._texts)

    def finished(self, meter: Meter, directory: str) -> list[Item]:
        """With weights turned into tokens, and paths in labels made relative to `directory`."""
        prefix = f" {directory}/" if directory else " "
        return [
            replace(item, tokens=meter.tokens(item.tokens), label=item.label.replace(prefix, " "))
            for item in self.all
        ]

    def of_preamble(self, preamble: Preamble) -> Iterator[int]:
        for tool in preamble.tools:
            definition = encode({"description": tool.description, "input_schema": tool.schema}).decode()
            part = Part("system", "tool", self._text(definition), tool.name)
            yield self._place(Item("", "system", f"Tool: {tool.name}", weigh_tool(tool), (part,)))
        if not is_blank(preamble.system):
            part = Part("system", "text", self._text(preamble.system))
            yield self._place(Item("", "system", "System prompt", weigh(preamble.system), (part,)))
        for section in preamble.sections:
            label, part = _named(section.kind, section.name), Part("user", "text", self._text(section.text))
            yield self._place(Item("", "instructions", label, weigh(section.text), (part,)))

    def of_message(self, message: Message) -> int:
        if isinstance(message, Reply):
            self._subjects |= {call.id: subject(call) for call in message.calls}
        parts = tuple(self._parts(message))
        if (known := self._places.get((message.address, parts))) is not None:
            return known
        label = one_line(self._label(message), _LABEL)
        self._labels.setdefault(message.id, label)
        return self._place(Item(message.address, _category(message), label, weigh_messages([message]), parts))

    def _place(self, item: Item) -> int:
        place = self._places.setdefault((item.address, item.parts), len(self.all))
        if place == len(self.all):
            self.all.append(item)
        return place

    def _text(self, text: str) -> int:
        return self._texts.setdefault(text, len(self._texts))

    def _parts(self, message: Message) -> Iterator[Part]:
        match message:
            case Reply():
                yield from filter(None, map(self._block, message.blocks))
            case ToolResult():
                text = self._text(or_blank(message.text))
                yield Part("user", "result", text, call_id=message.call_id, is_error=message.is_error)
            case _ if not is_blank(message.text):
                yield Part("user", "text", self._text(message.text))
        for image in media_in([message]):
            self.media[image.name] = image
            yield Part("user", "image", self._text(caption(image, is_gone=False)), image.name)

    def _block(self, block: Block) -> Part | None:
        match block:
            case Text():
                return None if is_blank(block.text) else Part("assistant", "text", self._text(block.text))
            case Reasoning():
                return Part("assistant", "reasoning", self._text(block.text), signature=block.signature)
            case ToolCall():
                arguments = self._text(encode(block.input).decode())
                return Part("assistant", "call", arguments, block.name, block.id)

    def _label(self, message: Message) -> str:
        match message:
            case UserMessage():
                return message.text
            case Reply():
                calls = ", ".join(self._subjects[call.id] for call in message.calls)
                return " · ".join(filter(None, [calls and f"Calls {calls}", message.text.strip()]))
            case ToolResult():
                return f"Output of {self._subjects.get(message.call_id, 'a call')}"
            case Notice() if message.kind in (QUOTED_REPLY, QUOTED_RESULT) and message.id in self._labels:
                return f"Quoted: {self._labels[message.id]}"
            case Notice(kind="handoff"):
                return "Handoff"
            case Notice():
                return _named(message.kind, message.name or message.text.removeprefix("<notice>"))


def _category(message: Message) -> Category:
    match message:
        case UserMessage():
            return "user"
        case Reply():
            return "replies"
        case ToolResult():
            return "results"
        case Notice():
            return "results" if is_job_result(message) else _NOTICES.get(message.kind, "notices")


def _named(kind: str, name: str) -> str:
    return f"{kind.capitalize()}: {name}" if name and name != kind else kind.capitalize()
