"""One pass over a transcript, which finds its branches, its subagents and its title.

Only links are kept in memory. A record is read again when it is wanted.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from clew.errors import ClewError
from clew.replay.recorded import lines_of
from clew.replay.transcripts.links import (
    FILE_ORDER,
    Link,
    by_subagent,
    join_orphans,
    mark_live,
    parents_first,
)
from clew.replay.transcripts.queue import Queue
from clew.replay.transcripts.records import QUEUE, Record, parse
from clew.replay.transcripts.voices import typed_in

_CONVERSATION = {"user", "assistant", "system", "attachment"}
_BOOKKEEPING = {
    *("agent-color", "agent-name", "agent-setting", "ai-title", "attribution-snapshot", "custom-title"),
    *("file-history-snapshot", "last-prompt", "mode", "permission-mode", "pr-link", "progress", QUEUE),
    *("summary", "tag", "worktree-state"),
}
_AGENT = re.compile(rb'"agentId": ?"([\w-]+)"')


class TranscriptError(ClewError):
    """The file cannot be read as a transcript."""


class Tree:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path, self._file = path, file
        self.unknown: Counter[str] = Counter()
        """Records of types that mean nothing to Clew."""
        self.damage: Counter[str] = Counter()
        self.cwd = ""
        """Where the session began."""
        self.began = 0.0
        self.stored = path.with_suffix("") / "tool-results"
        """The folder of outputs that were too long for the transcript."""
        self.named_agents: set[str] = set()
        self._custom_title = self._generated_title = ""
        self._summaries: list[Record] = []
        self._by_uuid: dict[str, Link] = {}

        links = list(parents_first(self._scan(), self._by_uuid))
        join_orphans(links, self.damage)
        self.sides = by_subagent(links)
        """The records of each subagent that are in this file."""
        self.main = [link for link in links if not link.is_side]
        mark_live(self.main)
        self.size = self.unread = file.tell()
        """In bytes: the file as it was scanned, and what follows the record that was last read."""

    @property
    def live(self) -> list[Link]:
        return [link for link in self.main if link.is_live]

    @property
    def title(self) -> str:
        # A file may also hold the summaries of other sessions.
        own = (one.summary for one in reversed(self._summaries) if one.leaf_uuid in self._by_uuid)
        return self._custom_title or self._generated_title or next(own, "")

    def read(self, links: Iterable[Link]) -> Iterator[Record]:
        for link in links:
            if link.type in _CONVERSATION or link.type == QUEUE:
                self.unread = self.size - link.offset
                yield self._record_of(link)

    def _record_of(self, link: Link) -> Record:
        self._file.seek(link.offset)
        if not (record := parse(self._file.readline())):
            raise TranscriptError(f"{self.path} was rewritten while it was being read. Try again.")
        return record

    def _scan(self) -> list[Link]:
        links, queue, is_transcript = [], Queue(), False
        for offset, record in self._records():
            has_message = record.type in ("user", "assistant") and record.message is not None
            is_linked = record.type in _CONVERSATION and bool(record.uuid)
            is_transcript |= has_message or is_linked or record.type in _BOOKKEEPING
            self._note(record)
            typed = typed_in(record)
            if delivered := queue.follow(record, offset, typed):
                links.append(delivered)
            if self._is_repeat(record):
                self.damage["repeated record"] += 1
            elif record.uuid or has_message:
                links.append(self._link(record, offset, is_prompt=record.type == "user" and bool(typed)))
        if not is_transcript:
            raise TranscriptError(f"{self.path} is not a Claude Code transcript: {self._what_it_is()}.")
        return [link for link in links if not queue.is_echo(link)]

    def _records(self) -> Iterator[tuple[int, Record]]:
        offset = 0
        for line in lines_of(self.path, self._file.readline):
            if record := parse(line):
                yield offset, record
            elif line.strip():
                self.damage["unreadable line"] += 1
            offset += len(line)

    def _note(self, record: Record) -> None:
        """What the record says of the session as a whole."""
        if record.type not in _CONVERSATION and record.type not in _BOOKKEEPING:
            self.unknown[record.type] += 1
        self.cwd = self.cwd or record.cwd or ""
        self.began = self.began or record.at
        self._custom_title = record.custom_title or self._custom_title
        self._generated_title = record.ai_title or self._generated_title
        if record.type == "summary" and isinstance(record.summary, str):
            self._summaries.append(record)
        for name in _AGENT.findall(record.tool_use_result):
            self.named_agents.add(name.decode())

    def _what_it_is(self) -> str:
        self._file.seek(0)
        opening = self._file.read(32)
        if opening.startswith((b"\xff\xfe", b"\xfe\xff")):
            return "it is in UTF-16, and a transcript is in UTF-8"
        if opening.startswith(b'{"type":"started"'):
            return "it is the log of a Clew session"
        if opening.lstrip().startswith((b"[", b"{\n", b"{\r\n")):
            return "a transcript has one JSON object on each line, and this is laid out otherwise"
        return "no line of it is a JSON record of a conversation" if opening else "it is empty"

    def _is_repeat(self, record: Record) -> bool:
        """A resume or a compaction may write a record again. With other contents, it is another record."""
        link = self._by_uuid.get(record.uuid or "")
        if link is None or link.type != record.type:
            return False
        scanned = self._file.tell()
        earlier = self._record_of(link)
        self._file.seek(scanned)
        return (earlier.body.content, earlier.attachment) == (record.body.content, record.attachment)

    def _link(self, record: Record, offset: int, *, is_prompt: bool) -> Link:
        link = Link(
            offset,
            record.type,
            parent=self._by_uuid.get(record.parent_uuid or record.logical_parent_uuid or ""),
            parent_uuid=record.parent_uuid if record.uuid else FILE_ORDER,
            reply=(record.body.id or f"at{offset}") if record.is_reply else "",
            is_prompt=is_prompt,
            is_summary=record.type == "user" and bool(record.is_compact_summary),
            is_side=bool(record.is_sidechain),
            agent=record.agent_id or "",
        )
        if record.uuid:
            self._by_uuid[record.uuid] = link
        return link
