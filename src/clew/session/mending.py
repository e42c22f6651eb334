"""What a kill leaves undone outside the log, put right when the session is next opened.

A file is changed directly after the event that announces it, so only a log's last event can be unfinished.
"""

from contextlib import closing
from pathlib import Path

from clew.engine.events import Changing, Notice, Restoring, Rewound, ToolResult, address
from clew.engine.facts import FileChanged
from clew.engine.progress import Note
from clew.engine.quoting import from_clew, one_line
from clew.session.journal import Journal
from clew.store.log import last_event
from clew.store.subagents import logs_of_subagents
from clew.system import folders
from clew.system.atomic import remove_drafts

_NAMED_FILES = 40
_NOT_WRITTEN = "Not done: the turn was stopped before the file was written, so it is as it was."


def mend(journal: Journal) -> None:
    """Before anything else is recorded."""
    if journal.state.unanswered or journal.state.ledger.jobs:
        for log in logs_of_subagents(journal.path):
            if isinstance(last := last_event(log), Changing):
                with closing(Journal(log, lambda _: None, journal.masker)) as own:
                    _settle_edit(last, own)
    match last := last_event(journal.path):
        case Changing():
            _settle_edit(last, journal)
        case Restoring():
            done = tuple(file for file in last.files if _settle(file, journal))
            _tell_of(journal.record(Rewound(last.to, done)), journal)
        case Rewound():  # a whole rewind goes on to tell the model
            _tell_of(last, journal)


def _settle_edit(edit: Changing, journal: Journal) -> None:
    """Records that an edit was not made, if so. Else a rewind would think that the user had undone it."""
    if not _settle(edit.file, journal):
        journal.record(ToolResult(edit.call_id, _NOT_WRITTEN, is_error=True))


def _settle(change: FileChanged, journal: Journal) -> bool:
    """Whether it was made. If not, all trace of it goes."""
    from clew.session.restore import was_made

    remove_drafts(path := Path(change.path))
    if not (is_made := was_made(change, journal.files)):
        folders.remove_above(path, change.folders)
    return is_made


def _tell_of(rewind: Rewound, journal: Journal) -> None:
    paths = [file.path for file in rewind.files]
    heading = "The user began a rewind, which was cut off."
    if paths:
        heading += " These files were put back as they were earlier. Read one again before you rely on it:"
    names = [one_line(path, 300) for path in paths[:_NAMED_FILES]]
    if len(paths) > _NAMED_FILES:
        names.append(f"and {len(paths) - _NAMED_FILES} more")
    text = from_clew("\n- ".join([heading, *names]))
    journal.record(Notice("rewind", text, facts=tuple(map(FileChanged, paths))))
    undo = f" To undo what it did to files: /rewind {rewind.address} code" if paths else ""
    journal.listener(Note(f"The rewind to {address(rewind.to)} was cut off. To finish it, repeat it.{undo}"))
