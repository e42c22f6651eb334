"""Images are budgeted in bytes and count as well as tokens, since a request has a limit on each.

One that leaves the view leaves a reference, whose address brings it back.
"""

from collections.abc import Iterable, Sequence
from typing import Literal, TypeVar

from msgspec.structs import replace

from clew.engine import markers
from clew.engine.events import Illustrated, Media, Message, Reply
from clew.engine.size.counting import Meter, weigh_media, weigh_messages
from clew.engine.size.limits import Capacity, MediaLimit

Refusal = Literal["bytes", "count", "vision", "image"]
"""What a provider objected to: the body's size, the number of images, any image at all, or a certain one."""

Holder = TypeVar("Holder", bound=Illustrated)

_BELOW_REFUSED = 0.75  # a refusal shows only that the limit is lower, not by how much
_BYTES_PER_WEIGHT = 4


def media_in(view: Iterable[Message]) -> list[Media]:
    return [media for message in view if isinstance(message, Illustrated) for media in message.media]


def first_unseen(view: Sequence[Message]) -> int:
    """The position after the last reply."""
    return next((at for at in range(len(view), 0, -1) if isinstance(view[at - 1], Reply)), 0)


def over_budget(view: Sequence[Message], capacity: Capacity) -> bool:
    return not capacity.media.holds(media_in(view))


def shed(view: Sequence[Message], capacity: Capacity, *, everything: bool = False) -> list[Message]:
    """The older half gives way, so that the next such rewrite is far off. Unseen images stay if they fit.

    `everything` is for a provider that will not take even those.
    """
    held = MediaLimit.of(media_in(view))
    half = held.within(capacity.media).times(0.5)
    limit, why = capacity.media, ", refused by the provider" if everything else ""
    kept: list[Media] = []
    after: list[Message] = []
    for message in reversed(view):
        if isinstance(message, Reply):
            limit = half
        elif isinstance(message, Illustrated) and message.media:
            kept += message.media
            if everything or not limit.holds(kept):
                message = referenced(message, why)
        after.append(message)
    return after[::-1]


def repaired(refusal: Refusal, view: Sequence[Message], capacity: Capacity) -> list[Message]:
    """With fewer images than the view that was refused: the older ones go first, and then everything.

    Losing the older ones cannot mend a bad image, since the provider has taken those before.
    """
    if refusal == "vision":
        return shed(view, capacity, everything=True)
    if refusal == "image":
        unseen = first_unseen(view)
        fewer = [*view[:unseen], *shed(view[unseen:], capacity, everything=True)]
    else:
        fewer = shed(view, capacity)
    return fewer if media_in(fewer) != media_in(view) else shed(view, capacity, everything=True)


def referenced(result: Holder, why: str = "") -> Holder:
    """With a reference in place of its images."""
    if not result.media:
        return result
    reference = markers.cleared(described(result.media) + why, result.address)
    return replace(result, text=f"{result.text}\n{reference}", media=())


def described(media: Sequence[Media]) -> str:
    first, last = media[0].label, media[-1].label
    return f"{len(media)} images, from {first} to {last}" if media[1:] else f"the image {first}"


def fitting(media: Sequence[Media], limit: MediaLimit, tokens: int, meter: Meter) -> int:
    """How many of these, from the first, one result may show. Tokens never rule out the first."""
    shown = 0
    while shown < len(media) and limit.holds(media[: shown + 1]):
        tokens -= meter.tokens(weigh_media(media[shown]))
        if shown and tokens < 0:
            break
        shown += 1
    return shown


def is_mostly_media(view: Sequence[Message]) -> bool:
    """Whether images, rather than text, are what makes a request's body large."""
    media = media_in(view)
    if not media:
        return False
    text = weigh_messages(view) - sum(map(weigh_media, media))
    return MediaLimit.of(media).bytes > text * _BYTES_PER_WEIGHT


def limit_shown_by(refusal: Refusal, view: Sequence[Message], capacity: Capacity) -> MediaLimit:
    """What the provider takes, given that it refused this view."""
    limit, lower = capacity.media, MediaLimit.of(media_in(view)).times(_BELOW_REFUSED)
    match refusal:
        case "bytes":
            return limit.within(replace(limit, bytes=lower.bytes))
        case "count":
            return limit.within(replace(limit, count=lower.count))
        case "vision":
            return MediaLimit()
        case "image":
            return limit
