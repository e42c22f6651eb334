"""A whole conversation as Markdown. Each message is a quotation, so that none can pass for another's."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from clew.engine.events import Notice, Pinned, Reply, ToolResult, UserMessage
from clew.engine.quoting import unwrapped
from clew.engine.state import LogEvent, Rewrite

_SPEAKERS = {UserMessage: "You", Pinned: "You", Reply: "Clew"}
_NOTICES = {"piped": "Piped input", "shell": "A command that you ran", "attached": "Attached"}
_CONTROLS = "[\x00-\x08\x0b-\x1f\x7f-\x9f]"
# Code, to be left as it is, or else the start of a tag or of an image, which a viewer would fetch.
_CODE_OR_MARKUP = (
    r"(?ms)(^(`{3,})[^`\n]*\n.*?^\2`*[ \t]*$|(?<![`\\])(`+)[^`\n]+\3(?!`))|(\\*)(<(?=[A-Za-z/!?])|!(?=\[))"
)


def as_markdown(events: Iterable[LogEvent]) -> Iterator[str]:
    """Its blocks, in order."""
    speaker = ""
    for event in events:
        if (now := _SPEAKERS.get(type(event), speaker)) != speaker:
            speaker = now
            yield f"## {speaker}"
        yield from (re.sub(_CONTROLS, lambda found: ascii(found[0])[1:-1], each) for each in _blocks(event))


def _blocks(event: LogEvent) -> Iterator[str]:
    match event:
        case UserMessage():
            if event.asked:
                yield from ("In answer to:", _quoted(event.asked))
            yield _quoted(event.text)
        case Pinned():
            yield from ("Pinned:", _quoted(event.text))
        case Reply():
            if event.text.strip():
                yield _quoted(event.text)
            for call in map(unwrapped, event.calls):
                yield _fenced(f"{call.name} {call.malformed or _as_json(call.input)}")
        case ToolResult():
            yield from (f"{'Error' if event.is_error else 'Result'} ({event.address}):", _fenced(event.text))
        case Notice() if event.kind in _NOTICES or event.facts:
            yield from (f"{_NOTICES.get(event.kind, 'Notice')} ({event.address}):", _fenced(event.text))
        case Rewrite(kind="compact"):
            yield f"*Compacted here, from {event.before:,} to {event.after:,} tokens.*"


def _as_json(value: Any) -> str:
    return msgspec.json.format(msgspec.json.encode(value)).decode()


def _quoted(text: str) -> str:
    def disarmed(found: re.Match[str]) -> str:
        return found[1] or found[4] * 2 + ("&lt;" if found[5] == "<" else "\\!")

    lines = re.sub(_CODE_OR_MARKUP, disarmed, text.replace("\r\n", "\n")).strip("\n").split("\n")
    return "\n".join(f"> {line}" if line else ">" for line in lines)


def _fenced(text: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return "\n".join([fence, text.replace("\r\n", "\n").rstrip("\n"), fence])
