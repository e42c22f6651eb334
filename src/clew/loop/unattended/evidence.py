"""What the log and the disk show of unattended work: for judging it, and for telling whether it moves."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from clew.engine.check.commands import check_runs
from clew.engine.check.evidence import Evidence
from clew.engine.handoff.surroundings import Surroundings
from clew.engine.state import State
from clew.loop.loop import Loop
from clew.system import git
from clew.tools import tasks
from clew.tools.files.contents import digest_of

_COMPARED_FILES = 500
_WALKED_FILES = 5_000
_BY_PRODUCTS = (".log", ".pyc")  # running a check again changes them
_UNWALKED = (".", "node_modules", "__pycache__")


def evidence_of(state: State, around: Surroundings) -> Evidence:
    return Evidence(state.ledger, around.git_changes, state.start, state.words, state.view, is_strict=True)


def progress_mark(loop: Loop, around: Surroundings, *more: str) -> str:
    """A digest of where the work stands: the files' contents, the commit, the checks and the tasks."""
    state, workspace = loop.session.state, loop.workspace
    changed = {change.path: change.at for change in around.git_changes}
    if not git.repository_root(workspace.root) and state.started:
        walked = islice(_files_under(workspace.root), _WALKED_FILES)
        changed |= {path: at for path, at in walked if at >= state.started.at}
    latest = [*sorted(changed, key=changed.__getitem__)[-_COMPARED_FILES:]]
    latest += [*state.ledger.changed][-_COMPARED_FILES:]
    files = {f"{path} {digest_of(Path(path))}" for path in latest if not path.endswith(_BY_PRODUCTS)}
    # By kind, or each new way to run the tests would pass for progress.
    checks = {one.check.kind: one.outcome for one in reversed(check_runs(state.ledger.runs.values()))}
    passing = [kind for kind, outcome in checks.items() if outcome == "passed" and kind != "unknown"]
    commit = git.head(workspace.root, workspace.env).commit
    parts = sorted({*files, *passing, *tasks.lines(workspace, loop.session.journal.path), *more})
    return hashlib.sha256(ascii((commit, parts)).encode()).hexdigest()[:12]


def _files_under(root: Path) -> Iterator[tuple[str, float]]:
    """Outside a repository, nothing else shows what a command has written."""
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if not name.startswith(_UNWALKED))
        for name in sorted(names):
            with suppress(OSError):
                yield f"{folder}/{name}", os.lstat(f"{folder}/{name}").st_ctime
