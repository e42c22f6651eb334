"""What git and the disk show of a session's work."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from clew.engine.events import Surveyed
from clew.engine.handoff.surroundings import DRIFTED, GitChange, Surroundings
from clew.engine.state import State
from clew.session.journal import Journal
from clew.system import git
from clew.tools.files.contents import digest_of
from clew.workspace.workspace import Workspace

_CLOCK_SLACK = 0.02  # a file's time comes from a coarser clock than an event's
_COMPARED_FILES = 200


def note_prior_deletions(workspace: Workspace, journal: Journal) -> None:
    """Before the session's first change. A deleted file has no time by which to tell whose doing it was."""
    if journal.state.already_deleted is None:
        changes = _in_git(workspace, journal.state)
        journal.record(Surveyed(tuple(str(change.path) for change in changes if change.status == "deleted")))


def repository_state(workspace: Workspace, state: State) -> Surroundings:
    """What was uncommitted before the session began is the user's work, so it is left out."""
    began = state.started.at - _CLOCK_SLACK if state.started else 0.0
    deleted = set(state.already_deleted or ())
    changes = {
        path: GitChange(path, change.status, at)
        for change in _in_git(workspace, state)
        if (path := str(change.path)) not in deleted or change.status != "deleted"
        if (at := _changed_at(change.path)) >= began
    }
    drifted = {change.path: change for change in _drifted(state, began)}
    branch = git.head(workspace.root, workspace.env).branch
    return Surroundings(branch=branch, git_changes=tuple((drifted | changes).values()))


def _in_git(workspace: Workspace, state: State) -> list[git.Change]:
    return git.changes_since(workspace.root, state.started.commit, workspace.env) if state.started else []


def _drifted(state: State, since: float) -> Iterator[GitChange]:
    """Git cannot show an edit that was undone, or one outside a repository. Either makes a check stale."""
    for seen in islice(reversed(state.ledger.seen.values()), _COMPARED_FILES):
        path = Path(seen.path)
        if (at := _changed_at(path)) >= since and digest_of(path) != seen.digest:
            yield GitChange(seen.path, DRIFTED, at)


def _changed_at(path: Path) -> float:
    """A deletion shows in the time of the folder that held the file."""
    for candidate in chain([path], path.parents):
        try:
            return candidate.lstat().st_ctime
        except OSError:
            continue
    return 0.0
