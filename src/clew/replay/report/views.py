"""Folds a log as the session did, and notes what was in view at each step."""

from collections import Counter
from collections.abc import Iterator

from clew.engine.cost.bill import Charge
from clew.engine.events import Notice, Reply, SummaryWritten, ToolResult, UserMessage, address
from clew.engine.state import LogEvent, Rewrite, State
from clew.replay.report.contents import Burden, Change, Step, View
from clew.replay.report.items import Items

_GAP = "Records before this step cannot be read, so the request may have differed from what is shown."
_IMPORTED = "Claude Code made this request. What is shown is rebuilt from its record, and is not exact."


class Views:
    def __init__(self, first_event: int) -> None:
        self.state = State()
        self.items = Items()
        self.all = [View(None, 0, [])]
        self.steps: list[Step] = []
        self.stored: dict[int, int] = {}
        """The item of each event that holds only a part of its text."""
        self.lost = 0
        """Events that cannot be read."""
        self.imported = 0
        """Steps that another program took."""
        self._next_event = first_event
        self._has_gaps = False
        self._shown = 0  # how many of the state's messages are among the last view's items
        self._summaries = Charge()

    def follow(self, event: LogEvent) -> None:
        if event.id > self._next_event:
            self.lost += event.id - self._next_event
            self._has_gaps = True
        self._next_event = event.id + 1
        estimate = self.state.meter.size
        self.state = self.state.after(event)
        if isinstance(event, Rewrite):
            self._begin_view(event)
            return
        added, self._shown = self.state.view[self._shown :], len(self.state.view)
        items = self.all[-1].items
        items += map(self.items.of_message, added)
        own = items[-1] if added and added[-1] is event else None  # the event's own item
        match event:
            case Reply():
                self._add_step(event, own, estimate)
            case SummaryWritten(reply=reply):
                self._summaries += Charge.of(reply.usage, reply.cost)
            case UserMessage() | ToolResult() | Notice() if event.stored and own is not None:
                self.stored[event.id] = own

    def burdens(self) -> Iterator[Burden]:
        """Each output that was sent, with how many requests carried it."""
        ending_at = Counter((step.view, step.length) for step in self.steps)
        requests: Counter[int] = Counter()
        for place, view in enumerate(self.all):
            reaching = 0  # requests that are at least this long
            for length in range(len(view.items), 0, -1):
                reaching += ending_at[place, length]
                requests[view.items[length - 1]] += reaching
        for item, count in requests.items():
            if count and self.items.all[item].category == "results":
                yield Burden(item, count)

    def _add_step(self, reply: Reply, own: int | None, estimate: int) -> None:
        self.imported += reply.imported
        caveat = _GAP if self._has_gaps else ""
        self.steps.append(
            Step(
                address=reply.address,
                at=reply.at,
                model=reply.model,
                view=len(self.all) - 1,
                length=len(self.all[-1].items) - (own is not None),
                tokens=(reply.usage and reply.usage.prompt) or estimate,
                trigger=reply.trigger,
                usage=reply.usage,
                cost=Charge.of(reply.usage, reply.cost).cost_text,
                reply=own,
                caveat=_IMPORTED if reply.imported else caveat,
            )
        )

    def _begin_view(self, rewrite: Rewrite) -> None:
        state = self.state
        items = [*self.items.of_preamble(state.preamble), *map(self.items.of_message, state.view)]
        self.all.append(View(self._change(rewrite, self.all[-1].items, items), len(self.steps), items))
        self._shown, self._has_gaps, self._summaries = len(state.view), False, Charge()

    def _change(self, rewrite: Rewrite, before: list[int], after: list[int]) -> Change:
        def source(item: int) -> str:
            """What two wordings of one thing share."""
            return self.items.all[item].address or self.items.all[item].label

        old, new = set(before), set(after)
        gone = [item for item in before if item not in new]
        come = [item for item in after if item not in old]
        replaced = {*map(source, gone)} & {*map(source, come)}
        gone = [item for item in gone if source(item) not in replaced]
        said = {address(one.id) for one in self.state.words.said} if self.state.compacted_at else set()
        return Change(
            address=rewrite.address,
            at=rewrite.at,
            kind=rewrite.kind,
            detail=rewrite.detail,
            before=rewrite.before,
            after=rewrite.after,
            summary_cost=self._summaries.cost_text if self._summaries.requests else None,
            left=[item for item in gone if source(item) not in said],
            reworded=[item for item in come if source(item) in replaced],
            carried=[item for item in gone if source(item) in said],
            entered=[item for item in come if source(item) not in replaced],
            stayed=[item for item in after if item in old],
        )
