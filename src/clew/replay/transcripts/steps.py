"""Turns one branch of a transcript into Clew's events, in an order that every provider takes.

A transcript has a record for each part of a reply, and results and all else may come between them. Here the
parts are joined, and each call has exactly one result, directly after its reply.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from clew.engine.events import (
    Block,
    Notice,
    Reply,
    SummaryWritten,
    Text,
    ToolCall,
    ToolResult,
    TurnEnded,
    Usage,
    UserMessage,
)
from clew.engine.facts import UnknownEffects
from clew.replay.facts import Inference
from clew.replay.recorded import RecordedEvent
from clew.replay.transcripts.asides import aside_in
from clew.replay.transcripts.records import Message, Part, Record, parts_of
from clew.replay.transcripts.tree import Tree
from clew.replay.transcripts.voices import (
    ATTACHED,
    INTERRUPTED,
    SUMMARY_OPENING,
    answers,
    attached_in,
    parts_in,
    voices,
)

_UNANSWERED = "The record has no result for this call, so the outcome is unknown. Check its effects."
_STORED = re.compile(r"\s*<persisted-output>\s*[^\n]*saved to: [^\n]*?([^\n/\\]+)\n")
_AFTER_SUMMARY = (
    r"\n+(?:If you need specific details from before|(?:Please c|C)ontinue the conversation from)"
)
_COMPLETED, _INTERRUPTED = TurnEnded("completed"), TurnEnded("interrupted")
_REASONING = ("thinking", "redacted_thinking")
# With any of these in its detail, a command that did not fail need not have exited with 0.
_HIDES_STATUS = ("interrupted", "returnCodeInterpretation", "backgroundTaskId")


class Entry(Struct, frozen=True):
    event: RecordedEvent
    attached: tuple[Part, ...] = ()
    """The images and documents that came with it."""
    call: ToolCall | None = None
    record: Record | None = None
    """For a result that was recorded, the call that it answers and its line."""


class _Step(Struct):
    """A reply whose records are still being gathered."""

    first: Message
    at: float
    texts: list[str] = []
    calls: list[ToolCall] = []
    usage: Usage | None = None
    results: dict[int, Entry] = {}
    """By the place of the call, since ids may repeat."""

    def open_call(self, call_id: str) -> int | None:
        for place, call in enumerate(self.calls):
            if call.id == call_id and place not in self.results:
                return place
        return None


class Steps:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._inference = Inference()
        self._at = 0.0
        self._in_turn = False
        self._ending: TurnEnded | None = None
        """How the turn ended, if nothing more follows. None while calls are being made."""
        self._step: _Step | None = None
        self._held: list[Entry] = []
        """What has come since the step began, and must follow its results."""

    def entries(self, records: Iterable[Record]) -> Iterator[Entry]:
        for record in records:
            self._at = record.at or self._at
            if record.is_reply:
                if not self._continues_the_step(record.body):
                    yield from self._close()
                self._add_to_step(record.body)
            elif record.type != "assistant":
                self._add_other(record)
                if not self._step:
                    yield from self._close()
            elif record.is_api_error_message:
                yield from self._close()
                self._ending = TurnEnded("error", _text(record.body.parts))
        yield from self._close()
        yield from self._end_turn(self._at)

    def _continues_the_step(self, message: Message) -> bool:
        if not (self._step and message.id and message.id == self._step.first.id):
            return False
        return not any(_is_prompt(entry.event) for entry in self._held)

    def _add_to_step(self, message: Message) -> None:
        step = self._step = self._step or _Step(message, self._at)
        # Each part repeats the usage so far, so the one with the most output has all of it.
        usage = message.tokens
        if usage and (not step.usage or usage.output > step.usage.output):
            step.usage = usage
        for part in message.parts:
            if part.type == "tool_use":
                given = part.input if isinstance(part.input, dict) else {}
                if (call := ToolCall(part.id or "", part.name or "unnamed", given)) not in step.calls:
                    step.calls.append(call)
            elif part.type == "text":
                if part.text and part.text.strip() and part.text not in step.texts:
                    step.texts.append(part.text)
            elif part.type not in _REASONING:
                self._tree.unknown[f"{part.type} block"] += 1

    def _add_other(self, record: Record) -> None:
        parts = parts_in(record)
        if len(parts) == 1 and parts[0].type == "tool_result" and record.type == "user":  # as most are
            self._add_result(parts[0], record)
            return
        if record.type == "user" and (summary := _summary(record)) is not None:
            self._hold(SummaryWritten(Reply((Text(summary),))))
            return
        for part in parts:
            if part.type == "tool_result":
                self._add_result(part, record)
            elif part.type not in ("text", *ATTACHED):
                self._tree.unknown[f"{part.type} block"] += 1
        first, *others = voices(record) or [Notice("meta", "")]
        attached = attached_in(parts)
        if first.text or attached:
            self._hold(first, attached)
        for voice in others:
            self._hold(voice)
        if aside := aside_in(record, self._tree.unknown):
            self._hold(Notice("meta", aside))

    def _add_result(self, part: Part, record: Record) -> None:
        parts, failed, step = parts_of(part.content), bool(part.is_error), self._step
        text, attached = self._whole(_text(parts)), attached_in(parts)
        if not step or (place := step.open_call(part.tool_use_id or "")) is None:
            self._tree.damage["result without a call"] += 1
            self._hold(Notice("meta", f"A tool's result, without its call:\n{text}"), attached)
            return
        call = step.calls[place]
        hidden = call.name == "Bash" and any(map(record.detail.get, _HIDES_STATUS))
        result = self._inference.result(call, text, failed, cwd=record.cwd or "", status_known=not hidden)
        step.results[place] = Entry(replace(result, at=self._at), attached, call, record)
        for answer in answers(call, record, text, failed):
            self._hold(answer)

    def _whole(self, text: str) -> str:
        """The output that `text` is a preview of, if it is one.

        Only the file's name is taken from the record, which must not be able to point wherever it likes.
        """
        if not (found := _STORED.match(text)):
            return text
        path = self._tree.stored / found[1].strip()
        with suppress(OSError):
            if path.is_file() and not path.is_symlink():
                return path.read_bytes().decode(errors="replace")
        self._tree.damage["missing stored output"] += 1
        return text

    def _hold(self, event: RecordedEvent, attached: tuple[Part, ...] = ()) -> None:
        self._held.append(Entry(replace(event, at=self._at), attached))

    def _close(self) -> list[Entry]:
        """The step that is open, if any, and then what was held back for it."""
        entries = self._finished(self._step) if self._step else []
        for entry in self._held:
            event = entry.event
            if _is_prompt(event):
                if self._ending:  # otherwise calls are being made, and the words add to the request
                    entries += self._end_turn(event.at)
                self._in_turn, self._ending = True, _INTERRUPTED
            elif isinstance(event, SummaryWritten) and self._ending == _COMPLETED:
                entries += self._end_turn(event.at)
            elif isinstance(event, Notice) and event.text.startswith(INTERRUPTED):
                self._ending = _INTERRUPTED
            entries.append(entry)
        self._step, self._held = None, []
        return entries

    def _finished(self, step: _Step) -> list[Entry]:
        blocks: tuple[Block, ...] = (*map(Text, step.texts), *step.calls)
        entries = [Entry(Reply(blocks, model=step.first.model or "", usage=step.usage, at=step.at))]
        for place, call in enumerate(step.calls):
            entries.append(step.results.get(place) or self._lost_result(call, step.at))
        if step.calls:
            self._ending = None if len(step.results) == len(step.calls) else _INTERRUPTED
        else:
            self._ending = _COMPLETED if blocks else _INTERRUPTED
        return entries

    def _lost_result(self, call: ToolCall, at: float) -> Entry:
        self._tree.damage["call without a result"] += 1
        return Entry(ToolResult(call.id, _UNANSWERED, is_error=True, facts=(UnknownEffects(),), at=at))

    def _end_turn(self, at: float) -> list[Entry]:
        was_in_turn, self._in_turn = self._in_turn, False
        return [Entry(replace(self._ending or _INTERRUPTED, at=at or self._at))] if was_in_turn else []


def _is_prompt(event: RecordedEvent) -> bool:
    return isinstance(event, UserMessage) and not event.asked


def _summary(record: Record) -> str | None:
    """The summary of a compaction, without the words around it, which speak to Claude Code's model."""
    text = _text(record.body.parts)
    if not record.is_compact_summary and not text.startswith(SUMMARY_OPENING):
        return None
    if text.startswith(SUMMARY_OPENING) and "\n" in text:
        text = text.partition("\n")[2]
    return re.split(_AFTER_SUMMARY, text)[0].strip()


def _text(parts: Iterable[Part]) -> str:
    return "\n".join([part.text for part in parts if part.text])
