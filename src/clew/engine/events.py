"""The events of a log. All that a model is sent is first logged here, as rendered.

These structs are the stored format: a field may be added with a default, and never renamed or removed.
The one event that replaces the view, `Rewrite`, is in `state`, beside what it carries.
"""

import zlib
from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct

from clew.engine.facts import Fact, FileChanged

FORMAT = 1


class Text(Struct, frozen=True, tag_field="type", tag="text"):
    text: str


class Reasoning(Struct, frozen=True, omit_defaults=True, tag_field="type", tag="reasoning"):
    text: str
    signature: str = ""
    """Opaque. It binds the block to all that came before, so a rewrite invalidates it."""
    form: str = "thinking"
    """The block type or field that it arrived in, and so goes back in."""


class ToolCall(Struct, frozen=True, omit_defaults=True, tag_field="type", tag="call"):
    id: str
    name: str
    input: dict[str, Any]
    malformed: str | None = None
    """The arguments as sent, if they were not a JSON object. `input` is then empty."""


Block = Text | Reasoning | ToolCall


class Usage(Struct, frozen=True, omit_defaults=True):
    """Tokens of one request. The three kinds of input never overlap, however the provider reports them."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    cache_write_1h: int = 0
    """The part of `cache_write` that is kept for an hour."""
    cache_write_30m: int = 0
    """The part that is kept for half an hour, as OpenAI does. It has no price of its own."""
    searches: int = 0
    """How many web searches the provider ran for it. Each has a fee."""

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(getattr(self, name) + getattr(other, name) for name in self.__struct_fields__))


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    schema: dict[str, Any]


class Section(Struct, frozen=True):
    """Standing context from one source, such as an instruction file, as the model reads it."""

    kind: str
    name: str
    text: str

    @property
    def version(self) -> str:
        return f"{zlib.crc32(self.text.encode(errors='replace')):08x}"

    def as_notice(self) -> "Notice":
        return Notice(self.kind, self.text, self.name, self.version)


class Media(Struct, frozen=True):
    """An image. Its bytes are in the session's folder, and never in the log."""

    name: str
    """Of its file: a digest of the contents, and the format as a suffix."""
    label: str
    width: int
    height: int
    size: int
    """In bytes."""

    @property
    def type(self) -> str:
        return f"image/{self.name.rpartition('.')[2]}"


class Preamble(Struct, frozen=True):
    """What precedes the conversation. It changes only at a rewrite."""

    system: str = ""
    tools: tuple[ToolSpec, ...] = ()
    sections: tuple[Section, ...] = ()

    @property
    def context(self) -> str:
        """Opens the first user message: text from a repository does not belong in the system prompt."""
        return "\n\n".join(section.text for section in self.sections)


def address(event_id: int) -> str:
    return f"e{event_id}"


class Event(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type"):
    id: int = 0
    """Rises through the log. Stamped, like `at`, when the event is recorded."""
    at: float = 0.0

    @property
    def address(self) -> str:
        return address(self.id)


class Started(Event, frozen=True, tag="started"):
    """The first line of every log."""

    format: int
    version: str
    cwd: str
    commit: str | None = None
    interactive: bool = False


class UserMessage(Event, frozen=True, tag="user"):
    """What the user said. No other event has their authority."""

    text: str
    asked: str = ""
    """The agent's question, if this answers one that a tool put."""
    queued: int = 0
    """The id of the `Queued` event that this delivers, if any."""
    stored: bool = False
    """`text` is an excerpt, and the whole is in a file beside the log."""


class Queued(Event, frozen=True, tag="queued"):
    """Words of the user's that came in mid-step. They are saved at once, and delivered when the step ends."""

    text: str
    asked: str = ""


class Assigned(Event, frozen=True, tag="assigned"):
    """What a subagent is told by its parent. It stays in view, but never has the user's authority."""

    text: str


class Woke(Event, frozen=True, tag="woke"):
    """A turn begins without a message from the user."""

    cause: str


class JobBegun(Event, frozen=True, tag="job"):
    """Work that goes on in the background, until an event brings the fact `JobDone`."""

    job: str
    kind: Literal["command", "agent"]
    label: str
    record: str = ""
    """The file that has its output or its log, should its result never come."""


Stop = Literal["end", "length", "refusal", "pause"]
"""Why a reply ended: by the model's choice (calls or none), cut off, refused, or paused to be resent."""


class Reply(Event, frozen=True, tag="reply"):
    """One answer of the model's: text, reasoning and calls."""

    blocks: tuple[Block, ...]
    stop: Stop = "end"
    model: str = ""
    usage: Usage | None = None
    """None if the provider reported none, which is not the same as zero."""
    cost: float | None = None
    """In US dollars. None if the usage or the price is unknown."""
    imported: bool = False
    """Another program asked for it, so it is on no bill of Clew's."""
    trigger: int = 0
    """As it stood for this reply's request. 0 if auto-compaction was off, or another loop asked."""

    @property
    def text(self) -> str:
        return "\n\n".join(block.text for block in self.blocks if isinstance(block, Text))

    @property
    def calls(self) -> list[ToolCall]:
        return [block for block in self.blocks if isinstance(block, ToolCall)]


class CallStarted(Event, frozen=True, tag="call_started"):
    """Written before a tool runs, so that a resume can tell "outcome unknown" from "not started"."""

    call_id: str
    if_stopped: tuple[Fact, ...] = ()
    """What is known if no result ever comes."""


class Changing(Event, frozen=True, tag="changing"):
    """Written before a file is, so that no kill can hide an edit from a rewind."""

    call_id: str
    file: FileChanged


class ToolResult(Event, frozen=True, tag="result"):
    """What a call gave, as the model is shown it."""

    call_id: str
    text: str
    is_error: bool = False
    outcome: str = ""
    """A few words, such as "Exit code 1", that outlive the text in a stub."""
    facts: tuple[Fact, ...] = ()
    stored: bool = False
    media: tuple[Media, ...] = ()
    withheld: tuple[Media, ...] = ()
    """Further images, which the model was not shown. Recall has them."""


class Notice(Event, frozen=True, tag="notice"):
    """Text for the model that neither the user nor a tool call produced."""

    kind: str
    text: str
    name: str = ""
    """Its source, where it has one that may change, such as a file."""
    version: str = ""
    facts: tuple[Fact, ...] = ()
    """What a job established, if this is its result."""
    stored: bool = False
    media: tuple[Media, ...] = ()
    """Those of the result that has this notice's id, where the step was quoted before they were seen."""


Message = UserMessage | Reply | ToolResult | Notice
"""The events that the view is made of."""
Illustrated = ToolResult | Notice
"""Those that may hold images."""


def calls_in(messages: Iterable[Message]) -> dict[str, ToolCall]:
    """By id."""
    return {call.id: call for message in messages if isinstance(message, Reply) for call in message.calls}


Ending = Literal[
    "completed",
    "interrupted",
    "max_turns",
    "max_budget",
    "goal_not_met",
    "stalled",
    "repeated_failure",
    "refused",
    "no_answer",
    "no_structured_output",
    "prompt_too_long",
    "rapid_refill_breaker",
    "error",
]


class TurnEnded(Event, frozen=True, tag="turn_ended"):
    """The agent has stopped, and why."""

    ending: Ending
    detail: str = ""


class SummaryWritten(Event, frozen=True, tag="summary"):
    """The summariser's whole reply, usable or not. It never enters the view as it is."""

    reply: Reply
    covers: int | None = None
    """How many messages of the view it stands for. None if it is not usable."""
    focus: str = ""


class Spent(Event, frozen=True, tag="spent"):
    """A model call outside the conversation, such as a hook's or a subagent's."""

    model: str
    usage: Usage
    purpose: str
    cost: float | None = None
    """In US dollars. None if the price is unknown."""


class Overflowed(Event, frozen=True, tag="overflowed"):
    """The provider refused a request for its size, which corrects the count, the window or both."""

    tokens: int
    window: int


class Surveyed(Event, frozen=True, tag="surveyed"):
    """What git showed before the session first changed a file. A deleted file has no time to date it by."""

    already_deleted: tuple[str, ...]


class ModelSet(Event, frozen=True, tag="model"):
    """The model that is asked from here on."""

    model: str
    name: str
    """As the user would type it, so that a resumed session stays with its provider."""
    base_url: str | None = None
    window: int = 0
    effort: str | None = None

    @property
    def endpoint(self) -> tuple[str, str | None, int]:
        return self.model, self.base_url, self.window


class ModeSet(Event, frozen=True, tag="mode"):
    """The permission mode from here on."""

    mode: str


class Planned(Event, frozen=True, tag="planned"):
    """The plan as it was put forward. Unless the user approved it, it is only the turn's answer."""

    text: str
    approved: bool = False


class Allowed(Event, frozen=True, tag="allowed"):
    """The user approved calls that match a rule, for the rest of the session."""

    rule: str


class Forbidden(Event, frozen=True, tag="forbidden"):
    """A permission rule that binds for the rest of the session, until the user lifts it."""

    rule: str
    quote: str | None = None
    """The user's words, if the agent made the rule from them. Such a rule asks, and the user's own denies."""


class Pinned(Event, frozen=True, tag="pinned"):
    """Words of the user's that stay in view, whole, until they are withdrawn."""

    text: str
    page: str = ""
    """The version of the handoff that it was written into, if it was."""


class Restoring(Event, frozen=True, tag="restoring"):
    """Written before a rewind changes any file, so that one which a kill cuts off can still be undone."""

    to: int
    files: tuple[FileChanged, ...]


class Rewound(Event, frozen=True, tag="rewound"):
    """The user went back to just before an event. It is a moment to go back to as well."""

    to: int
    files: tuple[FileChanged, ...] = ()


class Withdrawn(Event, frozen=True, tag="withdrawn"):
    """A prohibition was lifted, a pin removed, or a queued message taken back or refused by a hook."""

    event: int
