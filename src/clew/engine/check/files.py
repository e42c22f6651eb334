"""Claims that a file was changed, against the edits in the ledger, the commands that ran, and git."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from clew.engine.check.commands import files_named, may_write_unnamed
from clew.engine.check.evidence import Evidence, Finding
from clew.engine.check.file_claims import BY_STEM, CREATES, DELETES, file_claims, path_in
from clew.engine.check.prose import Sentence
from clew.engine.handoff.ledger import ANY_FILE
from clew.engine.quoting import one_line

_WHOLE_FILE = CREATES | DELETES


def file_findings(sentences: Sequence[Sentence], evidence: Evidence) -> Iterator[Finding]:
    record = _Record(evidence)
    for sentence in filter(record.may_contradict, sentences):
        for claim in file_claims(sentence):
            # Its words are in lower case, and a mark should name the file as it was written.
            written = "." in claim.path and re.search(re.escape(claim.path), sentence.text, re.IGNORECASE)
            if note := record.against(written[0] if written else claim.path, claim.verb):
                yield Finding(sentence.start, claim.end, note)


def unseen_changes(sentences: Sequence[Sentence], evidence: Evidence) -> Iterator[tuple[int, int]]:
    """The place of each claim whose file may have changed, though neither the log nor git shows it."""
    record = _Record(evidence)
    for sentence in filter(record.may_contradict, sentences):
        yield from (
            (sentence.start, one.end) for one in file_claims(sentence) if not record.statuses(one.path)
        )


def _name(path: str) -> str:
    """A README is any file of that name, whatever its extension."""
    name = path.lower().rpartition("/")[2]
    stem = name.partition(".")[0]
    return stem if stem in BY_STEM else name


class _Record:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._ledger = evidence.ledger

    @cached_property
    def _changes(self) -> dict[str, dict[str, str]]:
        """Git's status, if any, for each changed path, by the file's name."""
        statuses = dict.fromkeys(self._ledger.changed, "") | {
            one.path: one.status for one in self._evidence.git_changes
        }
        by_name: dict[str, dict[str, str]] = {}
        for path, status in statuses.items():
            by_name.setdefault(_name(path), {})[path.lower()] = status
        return by_name

    @cached_property
    def _named_by_commands(self) -> set[str]:
        named = (name for run in self._ledger.runs.values() for name in files_named(run))
        return {_name(name) for name in (*self._ledger.written, *named)}

    @cached_property
    def _has_unseen_writes(self) -> bool:
        delegated = self._ledger.last_delegation(self._evidence.history)
        return bool(delegated) or any(map(may_write_unnamed, self._ledger.runs.values()))

    def statuses(self, path: str) -> list[str]:
        """Of the changed files that it may mean: a summary often leaves out some of the folders."""
        *folders, name = [part for part in path.lower().split("/") if part.strip(".~")]
        return [
            status
            for real, status in self._changes.get(_name(name), {}).items()
            if set(folders) <= set(real.split("/"))
        ]

    def may_contradict(self, sentence: Sentence) -> bool:
        """Of a file that did change, only its creation or deletion can be false."""
        words = (*sentence.words, sentence.above[0].words[0]) if sentence.above else sentence.words
        paths = [] if sentence.ahead else [*filter(None, map(path_in, words))]
        return bool(paths) and not (_WHOLE_FILE.isdisjoint(words) and all(map(self.statuses, paths)))

    def against(self, path: str, verb: str) -> str | None:
        statuses, shown = set(self.statuses(path)), f"the {path}" if path in BY_STEM else one_line(path, 80)
        if statuses and not (statuses == {"modified"} and verb in _WHOLE_FILE):
            return None
        # "The changelog" may be a file of another name, such as NEWS.md.
        if path in BY_STEM and any(name.endswith((".md", ".mdx", ".rst")) for name in self._changes):
            return None
        if {_name(path), ANY_FILE} & self._named_by_commands:
            return None
        if statuses:
            return f"git shows {shown} as modified, not {'deleted' if verb in DELETES else 'new'}"
        # An empty list from git may mean that there is no repository.
        is_outside = path.startswith(("/", "~", "..")) and not path.startswith(self._evidence.start)
        has_git = any(one.status in ("added", "modified", "deleted") for one in self._evidence.git_changes)
        if has_git and not is_outside:
            return f"neither the log nor git shows a change to {shown}"
        return None if self._has_unseen_writes else f"the log shows no change to {shown}"
