"""Rewrites the view during an import: where the transcript was compacted, and where no model could hold more.

No request will ever hold the handoffs of distant history, and each would cost a compaction's work. So those
compactions are put off: they only empty the view in memory, and a later one stands for them all.
"""

from pathlib import Path

from msgspec.structs import replace

from clew.engine.events import Reply, SummaryWritten
from clew.engine.handoff.ledger import ANY_FILE, KEPT_RUNS, Ledger
from clew.engine.handoff.surroundings import Surroundings
from clew.engine.rewrites import policy
from clew.engine.rewrites.compaction import compact
from clew.engine.state import Rewrite, RewriteKind, State
from clew.session.session import Session


class Rewriter:
    def __init__(self, session: Session, log: Path) -> None:
        """`log` is where the log will be once it is whole, which a handoff tells the model."""
        self.is_distant = False
        """Whether the history that is now being written lies far from the transcript's end."""
        self._session, self._journal = session, session.journal
        self._surroundings = Surroundings(log_path=str(log))
        self._trigger = session.budgets.trigger
        self._put_off = 0
        """How many messages have left the view with no compaction in the log."""

    def make_room(self) -> None:
        if not self.is_distant:
            self.catch_up()
        state = self._journal.state
        if state.meter.size < self._trigger:
            return
        if not self.is_distant and (cleared := policy.cleared(state, state.preamble, self._session.budgets)):
            self.record("clear", cleared, policy.what_was_cleared(state, cleared))
        else:
            self._compact(summarised=False)

    def compact_with(self, summary: Reply) -> None:
        """An empty summary is no reason to lose steps that could still be in view."""
        if not self.is_distant:
            self.catch_up()
        if summary.text:
            # A rewind to this time folds the log, in which nothing that was put off has left the view.
            covers = self._put_off + len(self._journal.state.view)
            self._journal.record(SummaryWritten(replace(summary, imported=True), covers))
        if summary.text or self.is_distant:
            self._compact(summarised=bool(summary.text))

    def pass_over(self, messages: int) -> None:
        """These were logged, and never shown in the view in memory."""
        self._put_off += messages

    def catch_up(self) -> None:
        """One compaction stands for all that were put off. The steps since the last of them stay in view."""
        if not self._put_off:
            return
        state, self._put_off = self._journal.state, 0
        draft = state.draft and replace(state.draft, covers=0)
        after, _ = self._compacted(replace(state, view=[], draft=draft, ledger=_lightened(state.ledger)))
        after = after.with_summary(replace(after.summary, behind=state.summary.behind))
        view = [*after.view, *state.view]
        self.record("compact", after.showing(after.preamble, view), "the distant history of an import")

    def empty_view(self) -> None:
        """In memory alone. A later rewrite brings the log into step."""
        state = self._journal.state
        state.view, state.meter = [], state.meter.recounted(state.preamble, [])

    def record(self, kind: RewriteKind, state: State, detail: str) -> None:
        self._journal.record(Rewrite(kind, self._journal.state.meter.size, state, detail))

    def _compact(self, *, summarised: bool) -> None:
        state = self._journal.state
        if self.is_distant:
            self._put_off += len(state.view)
            state.summary = replace(state.summary, behind=not summarised)
            self.empty_view()
        else:
            self.record("compact", *self._compacted(state))

    def _compacted(self, state: State) -> tuple[State, str]:
        budgets, rewrite_id = self._session.budgets, self._journal.next_id
        return compact(state, self._surroundings, budgets, rewrite_id=rewrite_id, server_drops=False)


def _lightened(ledger: Ledger) -> Ledger:
    """Without the runs that a compaction would forget, since parsing them would be most of a long import.

    Unparsed, they may have done anything, and the ledger says so.
    """
    if not (forgotten := {run.id for run in ledger.ranked_runs()[KEPT_RUNS:]}):
        return ledger
    return replace(
        ledger,
        runs={key: run for key, run in ledger.runs.items() if run.id not in forgotten},
        written=(ANY_FILE,),
        forgot_runs=True,
        delegated=max(ledger.delegated, *forgotten),
    )
