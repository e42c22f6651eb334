"""The subagents of a transcript: where their records are, and which call started each."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from clew.engine.events import Notice, ToolCall, ToolResult
from clew.engine.facts import FileChanged
from clew.engine.masking import Masker
from clew.engine.quoting import one_line
from clew.replay.transcripts.reading import entries, opened
from clew.replay.transcripts.steps import Entry
from clew.replay.transcripts.tree import TranscriptError, Tree
from clew.store import subagents

_STARTERS = ("Task", "Agent")


class Label(Struct, frozen=True, rename="camel"):
    """What the file beside a subagent's record says of it."""

    agent_type: str | None = None
    description: str | None = None
    tool_use_id: str | None = None


class RecordedSubagent(Struct, frozen=True):
    id: str
    label: Label
    entries: Iterator[Entry]
    """They can be read only until the next subagent is asked for, which closes this one's file."""


def recorded_subagents(tree: Tree) -> Iterator[RecordedSubagent]:
    """Within the transcript (version 1), beside it (2.0), or in a folder of its name (2.1)."""
    for agent, links in tree.sides.items():
        yield RecordedSubagent(agent, Label(), entries(tree, links))
    beside = (path for path in tree.path.parent.glob("agent-*.jsonl") if _id(path) in tree.named_agents)
    for path in sorted({*beside, *(tree.path.with_suffix("") / "subagents").rglob("agent-*.jsonl")}):
        if _id(path) in tree.sides:
            continue
        try:
            with opened(path, of_subagent=True) as own:
                own.stored = tree.stored
                links = [*own.main, *(link for side in own.sides.values() for link in side)]
                yield RecordedSubagent(_id(path), _label(path), entries(own, links))
                tree.unknown.update(own.unknown)
                tree.damage.update(own.damage)
        except TranscriptError:
            tree.damage["unreadable record of a subagent"] += 1


def _id(path: Path) -> str:
    return path.stem.removeprefix("agent-")


def _label(path: Path) -> Label:
    with suppress(OSError, ValueError):
        return msgspec.json.decode(path.with_suffix(".meta.json").read_bytes(), type=Label)
    return Label()


class Delegate(Struct, eq=False):
    """A subagent that has been imported."""

    id: str
    recorded_id: str
    label: Label
    prompt: str
    changed: tuple[str, ...]
    started: bool = False
    """By a call on the live branch."""
    reported: bool = False

    @property
    def changes(self) -> tuple[FileChanged, ...]:
        return tuple(FileChanged(path, by=self.id) for path in self.changed)

    def with_address(self, report: Entry) -> Entry:
        assert isinstance(report.event, Notice | ToolResult)
        text = f"{report.event.text}\n[The subagent's whole record: Recall {self.id}]"
        return replace(report, event=replace(report.event, text=text))


class Delegates:
    def __init__(self, log: Path, masker: Masker) -> None:
        self.all: list[Delegate] = []
        self._log, self._masker = log, masker

    def id_for(self, recorded: RecordedSubagent) -> str:
        """The recorded id, which the conversation uses, if it has the form of Clew's and is free."""
        if re.fullmatch(subagents.ID, recorded.id) and not subagents.log_of(self._log, recorded.id).exists():
            return recorded.id
        return subagents.new_id(self._log)

    def add(self, delegate: Delegate) -> None:
        self.all.append(delegate)
        self._keep_card(delegate, {})

    def reporting_in(self, entry: Entry) -> Delegate | None:
        """The subagent that this result or notification is from, if any. Notes how far it has come."""
        delegate = None
        if entry.call and entry.record and entry.call.name in _STARTERS:
            detail = entry.record.detail
            if delegate := self._started_by(entry.call, detail.get("agentId")):
                delegate.started, delegate.reported = True, not detail.get("isAsync")
                self._keep_card(delegate, entry.call.input)
        elif isinstance(entry.event, Notice) and (delegate := self._named_in(entry.event)):
            delegate.reported = True
        return delegate

    def _started_by(self, call: ToolCall, recorded_id: object) -> Delegate | None:
        """Version 1 records no id, so there it is the first with that prompt."""
        for one in self.all:
            if one.recorded_id == recorded_id or one.label.tool_use_id == call.id:
                return one
        if recorded_id:
            return None
        prompt = call.input.get("prompt")
        return next((one for one in self.all if one.prompt == prompt and not one.started), None)

    def _named_in(self, notification: Notice) -> Delegate | None:
        named = re.search(r"<task-id>(.*?)</task-id>", notification.text[:500])
        return next((one for one in self.all if one.recorded_id == named[1]), None) if named else None

    def _keep_card(self, delegate: Delegate, call: dict[str, object]) -> None:
        label = delegate.label
        kind = str(call.get("subagent_type") or label.agent_type or "general-purpose")
        description = self._masker.mask(str(call.get("description") or label.description or delegate.prompt))
        subagents.keep_card(self._log, subagents.Card(delegate.id, kind, one_line(description, 80)))
