"""A fork goes on from its parent's view as it stands, so that it shares the parent's cache."""

from msgspec.structs import replace

from clew.engine.cost.bill import Bill
from clew.engine.events import Started, ToolResult
from clew.engine.media import media_in
from clew.engine.state import Rewrite
from clew.engine.unattended import Unattended
from clew.session.journal import Journal
from clew.store.subagents import copy_media

_ELSEWHERE = "This call belongs to the conversation that you were forked from. Do not repeat it."


def inherit(journal: Journal, parent: Journal, started: Started) -> None:
    """`journal` holds only `started`. What the parent must finish, or the user decides, stays behind."""
    state = parent.state.copy()
    state = replace(
        state,
        started=started,
        words=replace(state.words.settled("unfinished"), pins=()),
        ledger=replace(state.ledger, jobs={}, question=""),
        unattended=Unattended(),
        bill=Bill(),
        draft=None,
        woken=False,
        queued=(),
        assigned=(),
        allowed=(),
        forbidden=(),
    )
    if started.cwd != parent.state.start:
        state.ledger.cwd = started.cwd
    copy_media(media_in(state.view), parent.files, journal.files)
    journal.record(Rewrite("start", 0, state))
    for call_id in state.unanswered:
        journal.record(ToolResult(call_id, _ELSEWHERE))
