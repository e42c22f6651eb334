"""How much a model can hold, and the size at which its view is rewritten."""

from collections.abc import Sequence

from msgspec import Struct

from clew.engine.events import Media

STANDARD_WINDOW = 200_000
_REPLY_ROOM = 33_000  # Claude Code's documented reserve: 167K of 200K, and 967K of 1M
_UNDER_PRICE_STEP = 0.9  # the step that crosses the trigger is still sent once, to be summarised


class MediaLimit(Struct, frozen=True):
    """The images that one request may hold. The default is a model without vision."""

    count: int = 0
    bytes: int = 0
    """As they are stored. In base64 they are a third larger."""

    @classmethod
    def of(cls, media: Sequence[Media]) -> "MediaLimit":
        return cls(len(media), sum(one.size for one in media))

    def holds(self, media: Sequence[Media]) -> bool:
        return len(media) <= self.count and self.of(media).bytes <= self.bytes

    def within(self, other: "MediaLimit") -> "MediaLimit":
        return MediaLimit(min(self.count, other.count), min(self.bytes, other.bytes))

    def times(self, share: float) -> "MediaLimit":
        return MediaLimit(int(self.count * share), int(self.bytes * share))


class Capacity(Struct, frozen=True):
    """What the engine needs to know of a model."""

    model: str
    window: int
    max_output: int
    source: str = "assumed"
    """Where the window's size came from, in a few words for the user."""
    whole_window: bool = False
    """The user asked for all of a large window, with `[1m]`."""
    price_step: int | None = None
    """The prompt size above which tokens cost more."""
    drops_stale_reasoning: bool = False
    """The endpoint is known to accept `drop_block`."""
    one_slot: bool = False
    """The server answers one request at a time, so nothing is gained in the background."""
    media: MediaLimit = MediaLimit()


class Controls(Struct, frozen=True):
    """The user's say in compaction."""

    automatic: bool = True
    manual: bool = True
    window: int | None = None
    """The auto-compact window. None is `auto`."""
    percent: float | None = None
    window_source: str = ""
    """The variable, flag or file that gave the window."""
    while_idle: bool = True
    idle_least: int | None = None
    """The smallest view to compact while idle, if the user has said."""


def worked_window(window: int, capacity: Capacity, controls: Controls) -> int:
    """How much of a window is used. It may be smaller than the capacity's, if an overflow has shown that."""
    return min(window, controls.window or (window if capacity.whole_window else STANDARD_WINDOW))


def trigger_for(window: int, capacity: Capacity, controls: Controls) -> int:
    worked = worked_window(window, capacity, controls)
    trigger = worked - min(_REPLY_ROOM, worked * _REPLY_ROOM // STANDARD_WINDOW)
    if capacity.price_step and not (controls.window or capacity.whole_window):
        trigger = min(trigger, int(capacity.price_step * _UNDER_PRICE_STEP))
    if controls.percent:
        trigger = min(trigger, int(worked * controls.percent / 100))
    return trigger
