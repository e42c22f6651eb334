"""Holds claims that a file was changed against the edits in the ledger, the commands that ran, and git."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from clew.engine.check.commands import file_name, files_named, may_write_unnamed
from clew.engine.check.evidence import Evidence, Finding
from clew.engine.check.files.claims import FileClaim, claims_in, file_above, path_in
from clew.engine.check.files.vocabulary import CREATES_OR_DELETES, DELETES, DOCUMENTS
from clew.engine.check.prose.sentences import Sentence
from clew.engine.check.prose.words import has_any
from clew.engine.handoff.ledger import ANY_FILE
from clew.engine.quoting import one_line

_LONGEST_SHOWN = 80  # characters of a path


def file_findings(sentences: Sequence[Sentence], evidence: Evidence) -> Iterator[Finding]:
    record = _ChangeRecord(evidence)
    for sentence, claim in _doubtful_claims(sentences, record):
        if note := record.contradiction(_as_written(claim.path, sentence), claim.verb):
            yield Finding(sentence.start, claim.end, note)


def unseen_changes(sentences: Sequence[Sentence], evidence: Evidence) -> Iterator[tuple[int, int]]:
    """The place of each claim whose file may have changed, though neither the log nor git shows it."""
    record = _ChangeRecord(evidence)
    for sentence, claim in _doubtful_claims(sentences, record):
        if not record.statuses(claim.path):
            yield sentence.start, claim.end


def _doubtful_claims(
    sentences: Sequence[Sentence], record: "_ChangeRecord"
) -> Iterator[tuple[Sentence, FileClaim]]:
    for sentence in sentences:
        if not sentence.is_plan and _may_be_false(sentence, record):
            yield from ((sentence, claim) for claim in claims_in(sentence))


def _may_be_false(sentence: Sentence, record: "_ChangeRecord") -> bool:
    """Spares most sentences a reading: of a file that did change, only "new" or "deleted" can be false."""
    paths = [*filter(None, (*map(path_in, sentence.words), file_above(sentence)))]
    if not paths:
        return False
    return has_any(sentence.words, CREATES_OR_DELETES) or not all(map(record.statuses, paths))


def _as_written(path: str, sentence: Sentence) -> str:
    """A sentence's words are in lower case, and a mark should name the file as the summary does."""
    found = re.search(re.escape(path), sentence.text, re.IGNORECASE) if "." in path else None
    return found[0] if found else path


def _name(path: str) -> str:
    """What a file is looked up by. A README is any file of that name, whatever its extension."""
    name = file_name(path.lower())
    stem = name.partition(".")[0]
    return stem if stem in DOCUMENTS else name


class _ChangeRecord:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._ledger = evidence.ledger

    def contradiction(self, path: str, verb: str) -> str | None:
        """What the log shows instead, if it contradicts the claim."""
        statuses = self.statuses(path)
        is_overstated = statuses == {"modified"} and verb in CREATES_OR_DELETES
        if (statuses and not is_overstated) or self._may_have_changed_otherwise(path):
            return None
        shown = f"the {path}" if path in DOCUMENTS else one_line(path, _LONGEST_SHOWN)
        if is_overstated:
            return f"git shows {shown} as modified, not {'deleted' if verb in DELETES else 'new'}"
        if self._git_would_show(path):
            return f"neither the log nor git shows a change to {shown}"
        return None if self._has_unseen_writes else f"the log shows no change to {shown}"

    def statuses(self, path: str) -> set[str]:
        """Of the changed files that it may mean: a summary often leaves out some of the folders."""
        *folders, name = [part for part in path.lower().split("/") if part.strip(".~")]
        namesakes = self._changes.get(_name(name), {})
        return {status for real, status in namesakes.items() if set(folders) <= set(real.split("/"))}

    def _may_have_changed_otherwise(self, path: str) -> bool:
        """A command may have written it, and "the changelog" may go by another name, such as NEWS.md."""
        if path in DOCUMENTS and any(name.endswith((".md", ".mdx", ".rst")) for name in self._changes):
            return True
        return _name(path) in self._named_by_commands or ANY_FILE in self._named_by_commands

    def _git_would_show(self, path: str) -> bool:
        """An empty list from git may mean that there is no repository."""
        has_git = any(one.status in ("added", "modified", "deleted") for one in self._evidence.git_changes)
        is_outside = path.startswith(("/", "~", "..")) and not path.startswith(self._evidence.start)
        return has_git and not is_outside

    @cached_property
    def _changes(self) -> dict[str, dict[str, str]]:
        """Git's status, or an empty one, for each changed path, by the file's name."""
        from_git = {one.path: one.status for one in self._evidence.git_changes}
        by_name: dict[str, dict[str, str]] = {}
        for path, status in (dict.fromkeys(self._ledger.changed, "") | from_git).items():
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
