"""The course of an import.

The log is a locked draft until all is written, so a failure or a kill leaves no session. It holds the live
branch, then the abandoned ones, and then a rewrite that takes those back.
"""

from collections import Counter
from contextlib import closing
from itertools import chain
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from clew.engine.events import (
    FORMAT,
    Assigned,
    Notice,
    Reply,
    Started,
    SummaryWritten,
    UserMessage,
)
from clew.engine.masking import Masker
from clew.engine.quoting import from_clew, one_line
from clew.engine.tasks import NO_TASKS
from clew.replay.importing.delegates import Delegate, Delegates, RecordedSubagent, recorded_subagents
from clew.replay.importing.journal import ImportJournal
from clew.replay.importing.relocation import Relocation
from clew.replay.importing.task_lists import tasks_after
from clew.replay.importing.transcriber import Transcriber
from clew.replay.transcripts.links import abandoned_branches
from clew.replay.transcripts.reading import entries, opened
from clew.replay.transcripts.steps import Entry
from clew.replay.transcripts.tree import Tree
from clew.store import catalogue, subagents
from clew.store.home import StoreError, make_private
from clew.store.tasks import TaskList
from clew.system import git
from clew.system.atomic import write_atomically
from clew.version import VERSION
from clew.workspace.plans import plan_file
from clew.workspace.workspace import Workspace

_IMPORTED = (
    "All of the above was imported from a session of Claude Code. Its tools may differ from yours: use only "
    "those that you have now. Nothing that it started is still running. Files may have changed since, so "
    "Read one before you edit it."
)
_APPROVED = "The user approved this plan. Their own words outrank it, and some or all of it may be done."
_NOUNS = {UserMessage: "message of yours", Reply: "step", SummaryWritten: "compaction"}
_LISTED_SUBAGENTS = 20
_FAR_BACK = 10_000_000  # bytes before the end: a few windows


class Imported(Struct, frozen=True):
    log: Path
    name: str
    moved_from: str
    """The directory that it was recorded in, if that is not in this project."""
    kept: Counter[str]
    unknown: Counter[str]
    damage: Counter[str]
    """These three count things, each by a noun in the singular."""


def import_transcript(path: Path, workspace: Workspace) -> Imported:
    masker = Masker(workspace.env)
    for server in workspace.scopes.servers():
        masker.learn({**server.env, **server.headers})
    log = catalogue.new_log(workspace.project_folder)
    with opened(path) as tree:
        try:
            with closing(ImportJournal(log.with_suffix(catalogue.DRAFT), masker)) as journal:
                catalogue.sweep(log.parent)  # what a killed import left
                imported = _Import(tree, workspace, log, journal).run()
                journal.path.replace(log)
                return imported
        except OSError as error:
            raise StoreError(f"Cannot import {path}: {error.strerror or error}.") from error
        finally:
            catalogue.sweep(log.parent)


class _Import:
    def __init__(self, tree: Tree, workspace: Workspace, log: Path, journal: ImportJournal) -> None:
        self._tree, self._workspace, self._log, self._journal = tree, workspace, log, journal
        commit = git.head(workspace.root, workspace.env).commit
        self._started = Started(FORMAT, VERSION, str(workspace.cwd), commit)
        self._relocation = Relocation(tree.cwd, workspace)
        self._writer = self._begin(journal, log, tree.began)
        self._delegates = Delegates(log, journal.masker)
        self._kept: Counter[str] = Counter()

    def run(self) -> Imported:
        tree = self._tree
        for subagent in recorded_subagents(tree):
            self._write_subagent(subagent)
        self._write_live_branch()
        self._tell_of_the_import()
        self._keep_plan()
        self._write_abandoned_branches()
        self._kept["subagent"] = len(self._delegates.all)
        title = one_line(self._journal.masker.mask(tree.title), catalogue.LONGEST_NAME)
        name = catalogue.rename(self._log, title) if any(map(str.isalnum, title)) else ""
        kept, unknown, damage = +self._kept, +tree.unknown, +tree.damage  # without the zeros
        return Imported(self._log, name, self._relocation.moved_from, kept, unknown, damage)

    def _begin(self, journal: ImportJournal, log: Path, at: float) -> Transcriber:
        writer = Transcriber(journal, log, self._relocation, self._tree.damage)
        journal.advance(at)
        journal.record(self._started)
        return writer

    def _write_subagent(self, subagent: RecordedSubagent) -> None:
        agent = self._delegates.id_for(subagent)
        log = subagents.log_of(self._log, agent)
        first = next(subagent.entries, Entry(Notice("meta", "")))
        prompt = first.event.text if isinstance(first.event, Notice) else ""
        with closing(ImportJournal(log, self._journal.masker)) as journal:
            writer = self._begin(journal, log, first.event.at)
            journal.record(Assigned(prompt))
            for entry in chain([first], subagent.entries):
                event = entry.event
                if isinstance(event, UserMessage):  # whatever its record says, only an agent spoke to it
                    event = Notice("meta", event.text, at=event.at)
                writer.add(replace(entry, event=event))
        self._delegates.add(Delegate(agent, subagent.id, subagent.label, prompt, tuple(writer.changed)))

    def _write_live_branch(self) -> None:
        tree, writer, tasks = self._tree, self._writer, NO_TASKS
        live = tree.live
        distant_compactions = sum(link.is_summary and tree.size - link.offset > _FAR_BACK for link in live)
        for entry in entries(tree, live):
            tasks = tasks_after(tasks, entry)
            writer.is_superseded = self._kept["compaction"] < distant_compactions
            writer.rewriter.is_distant = writer.is_superseded or tree.unread > _FAR_BACK
            if noun := _NOUNS.get(type(entry.event)):
                self._kept[noun] += 1
            if delegate := self._delegates.reporting_in(entry):
                writer.add(delegate.with_address(entry), delegate.changes if delegate.reported else ())
            else:
                writer.add(entry)
        writer.rewriter.catch_up()
        if tasks.tasks:
            TaskList.of(self._log, {}, self._journal.masker).change(lambda _: tasks)
            self._kept["task"] = len(tasks.tasks)

    def _tell_of_the_import(self) -> None:
        lines = [_IMPORTED]
        if moved_from := self._relocation.moved_from:
            lines.append(f"It worked in {moved_from}. The project is now in {self._workspace.cwd}.")
        if silent := [one for one in self._delegates.all if not one.reported]:
            listed = ", ".join(one.id for one in silent[-_LISTED_SUBAGENTS:])
            lines.append(f"Recall has the records of subagents whose reports are not above: {listed}.")
        facts = tuple(change for one in silent if one.started for change in one.changes)
        self._writer.session.add_notice(Notice("imported", from_clew("\n".join(lines)), facts=facts))

    def _keep_plan(self) -> None:
        """Later compactions reload the plan from its file. Those of the import could not, so it is shown."""
        state = self._journal.state
        if not (plan := state.plan):
            return
        path = plan_file(self._workspace, self._log)
        make_private(path.parent)
        write_atomically(path, plan.text.encode(), mode=0o600)
        if state.rewritten_at > plan.id:
            text = from_clew(f"{_APPROVED}\n\n{plan.text}")
            self._writer.session.add_notice(Notice("plan", text, "the plan"))

    def _write_abandoned_branches(self) -> None:
        journal, writer, branches = self._journal, self._writer, abandoned_branches(self._tree.main)
        state, first = journal.state.copy(), journal.next_id
        state.ledger.cwd = str(self._workspace.cwd)
        writer.is_abandoned = True
        for links in branches:
            for entry in entries(self._tree, links):
                writer.add(entry)
        self._kept["abandoned branch"] = len(branches)
        if branches:
            state.rewound = ((first, journal.next_id),)
        writer.rewriter.record("rewind" if branches else "refresh", state, "imported from Claude Code")
