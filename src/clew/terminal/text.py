"""Wording that every front end shares. Text from a model, tool or file never drives the terminal."""

import re

from clew.engine.events import Forbidden, Overflowed, ToolResult
from clew.engine.progress import CallDenied, FromSubagent, Note, Progress, Retrying, Summarising
from clew.engine.quoting import subject
from clew.engine.state import LogEvent, Rewrite

# Controls other than tab and newline, the marks that reorder what is displayed, and those that hide text.
_UNSAFE = (
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069"
    "\u200b\U000e0000-\U000e007f]"
)
_REWRITES = {
    "clear": "Cleared",
    "compact": "Compacted",
    "uncompact": "Uncompacted",
    "drop": "Dropped",
    "edit": "Edited the handoff",
    "rewind": "Rewound",
    "refresh": "Rebuilt the context",
}
# What the model is told of a call that was stopped or refused, and what the user is told instead.
_RETOLD = {
    r"The user declined this call, so it did not run\.": "You declined it.",
    r"The user dismissed the question without an answer\.": "Not answered.",
    r"Not started: the turn was stopped .*": "Not run.",
    r"Not started: the user has sent a message\..*": "Not run: your message came first.",
    r"Not started: a hook stopped the turn\.": "Not run: a hook stopped the turn.",
    r"Outcome unknown: the turn was stopped .*": "Stopped while it ran. It may have had some effect.",
    r"(?s)Permission denied: (.*)\. Do not work around it;.*": r"Not run: \1.",
}


def inert(text: str) -> str:
    """With each character that could drive the terminal, or mislead the reader, spelt as an escape."""
    if text.isprintable():  # none of them is, and this is far quicker
        return text
    return re.sub(_UNSAFE, lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def as_last_drawn(line: str) -> str:
    """What a terminal would be left showing of a line that was redrawn, as a progress bar's is."""
    return line.rstrip("\r").rpartition("\r")[2]


def tokens(count: int) -> str:
    if count >= 1_000_000:
        return f"{count / 1e6:.3g}M"
    return f"{count / 1e3:.{0 if count >= 10_000 else 1}f}K"


def duration(seconds: float) -> str:
    minutes, seconds = divmod(max(0, int(seconds)), 60)
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60:02}m"
    return f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"


def verb_of(rewrite: Rewrite) -> str:
    return _REWRITES[rewrite.kind] + (" while idle" if rewrite.idle else "")


def for_user(result: ToolResult) -> str:
    """Its text, unless that only instructs the model."""
    if result.is_error and not result.outcome:
        for told, retold in _RETOLD.items():
            if found := re.fullmatch(told, result.text):
                return found.expand(retold)
    return result.text


def announcement(event: LogEvent | Progress) -> str | None:
    """What the user must be told even when they are shown nothing else."""
    match event:
        case Note():
            return event.text
        case FromSubagent(event=Note() | CallDenied() as inner):
            return f"{event.kind} {event.agent}: {announcement(inner)}"
        case Retrying():
            return f"Retrying in {event.delay:.1f} s: {event.cause}"
        case CallDenied():
            return f"Denied {subject(event.call)}: {event.reason}"
        case Summarising():
            so_far = f": {tokens(event.done)} done" if event.done else ""
            waited = f" ({event.seconds:.0f} s)" if event.seconds >= 1 else ""
            return f"Summarising {tokens(event.tokens)} tokens{so_far}{waited}…"
        case Overflowed():
            return f"A request was refused for its size. The window is now taken as {tokens(event.window)}."
        case Forbidden() if event.quote:
            return f"{event.rule} now needs your approval, as you said. /unforbid {event.address} lifts that."
        case Rewrite() if event.kind in _REWRITES:
            sizes = f"{tokens(event.before)} to {tokens(event.after)} tokens"
            return f"{verb_of(event)}: {sizes}; {event.detail}."
    return None
