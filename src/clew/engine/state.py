"""The view and all that goes with it, as a fold over the log.

Whatever the log holds, the view is valid: each call has exactly one result, directly after its reply, and
no reply is empty. Between rewrites it only grows. A rewrite carries the whole state that follows it, so a
reader of the log starts at the last one.
"""

from collections.abc import Iterable
from functools import reduce
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from clew.engine.cost.bill import Bill
from clew.engine.events import (
    Allowed,
    Assigned,
    CallStarted,
    Changing,
    Event,
    Forbidden,
    JobBegun,
    Message,
    ModelSet,
    ModeSet,
    Notice,
    Overflowed,
    Pinned,
    Planned,
    Preamble,
    Queued,
    Reply,
    Restoring,
    Rewound,
    Spent,
    Started,
    SummaryWritten,
    Surveyed,
    ToolResult,
    TurnEnded,
    UserMessage,
    Withdrawn,
    Woke,
    calls_in,
)
from clew.engine.facts import FileSeen
from clew.engine.handoff.ledger import Ledger
from clew.engine.handoff.summary import Summary
from clew.engine.handoff.words import Said, Words, question_in
from clew.engine.size.budgets import Budgets
from clew.engine.size.counting import Meter, weigh_messages
from clew.engine.size.limits import Capacity, Controls, MediaLimit
from clew.engine.unattended import Unattended, UnattendedEvent

PREAMBLE_KINDS = (
    "environment",
    "mode",
    "instructions",
    "memory",
    "skills",
    "agents",
    "tools",
    "pin",
    "prohibition",
    "assignment",
    "goal",
)
"""A change to one of these arrives as a notice, and moves into the preamble at the next rewrite."""
IN_USE_KINDS = ("plan", "scoped", "skill", "schema")
"""These arrive as notices when they are first needed, and are reloaded after a compaction."""

_ATTACHED_KINDS = ("piped", "attached", "skill", "prompt", "resource")
"""One of these that directly follows a message of the user's is a part of that request."""
_LOST = "The record of this result was lost, so the outcome is unknown."


class State(Struct):
    """All that a session knows. Each rewrite stores one, so its fields are a part of the log's format.

    An `int` that ends in `_at` is the id of an event, or 0 if there has been none.
    """

    started: Started | None = None
    already_deleted: tuple[str, ...] | None = None
    """The files that git showed as deleted before the session changed any. None until that is looked up."""

    # What the next request holds.
    preamble: Preamble = Preamble()
    view: list[Message] = []
    meter: Meter = field(default_factory=Meter)
    call_ids: set[str] = set()
    """Of the calls in view."""
    unanswered: dict[str, CallStarted | None] = {}
    """The calls that await a result, each with its start if it has had one."""
    told: dict[str, dict[str, str]] = {}
    """The version of each source that is in view, such as an instruction file, by kind and name."""

    # What a compaction makes its handoff of.
    words: Words = Words()
    ledger: Ledger = field(default_factory=Ledger)
    summary: Summary = Summary()
    """The one in the handoff that is in view."""
    draft: SummaryWritten | None = None
    """The latest usable summary of this view, or of its first part. The next compaction takes it."""
    hidden: frozenset[str] = frozenset()
    """Files that no compaction restores: a hook kept them from the model, or the user dropped them."""

    # The turn in progress.
    queued: tuple[Queued, ...] = ()
    assigned: tuple[Assigned, ...] = ()
    woken: bool = False
    """It began without a message from the user."""
    has_replied: bool = False
    """Since the user's last message."""
    called_at: int = 0
    """The latest reply that made a call."""
    answer: str = ""
    """The text of the last reply, joined to those before it that were cut off in mid-answer."""
    answer_is_open: bool = False
    """The last reply was cut off, so the next one continues it."""
    unattended: Unattended = Unattended()

    # Rewrites, and what the user has undone.
    rewritten_at: int = 0
    compacted_at: int = 0
    """The compaction whose handoff is in view."""
    dropped: tuple[int, ...] = ()
    """The events that the user has removed from the view, which no undo brings back."""
    rewound: tuple[tuple[int, int], ...] = ()
    """The first and last event of each stretch that the user has taken back, words and all."""
    reprieve: int = 0
    """After the user has undone a compaction, the trigger is at least this until the next one."""

    # What the agent may do.
    mode: str = "default"
    plan: Planned | None = None
    """The latest that the user approved."""
    allowed: tuple[str, ...] = ()
    forbidden: tuple[Forbidden, ...] = ()
    skills: tuple[str, ...] = ()
    """All that have been invoked. Their hooks hold whether or not their text is in view."""

    # The model, and what its refusals have shown.
    model: ModelSet | None = None
    proven_model: ModelSet | None = None
    """The latest that has answered."""
    real_window: int | None = None
    media_limit: MediaLimit | None = None
    reasoning_refused: bool = False
    bill: Bill = Bill()

    @property
    def start(self) -> str:
        """The directory that the session was started in."""
        return self.started.cwd if self.started else ""

    @property
    def is_working(self) -> bool:
        return self.woken or self.words.current is not None

    @property
    def awaits_first_step(self) -> bool:
        """Whether the model has yet to reply to the user's latest message."""
        return self.words.current is not None and not self.has_replied

    @property
    def is_empty(self) -> bool:
        """Whether the user has put nothing into the session."""
        spoke = self.words.said or self.words.gave_way or self.queued or self.rewound or self.bill.requests
        return not (spoke or self.words.pins or self.forbidden or self.unattended != Unattended())

    def is_rewound(self, event: int) -> bool:
        return any(first <= event <= last for first, last in self.rewound)

    def budgets(self, capacity: Capacity, controls: Controls) -> Budgets:
        return Budgets.of(
            capacity,
            controls,
            window=min(capacity.window, self.real_window or capacity.window),
            preamble=self.meter.tokens(self.meter.preamble_weight),
            request=self.meter.tokens(self.words.request_weight),
            reprieve=self.reprieve,
        )

    def pinned_tokens(self, *more: str) -> int:
        return sum(map(self.meter.count, (*(pin.text for pin in self.words.pins), *more)))

    def server_drops(self, capacity: Capacity) -> bool:
        """Whether stale reasoning can be left in the view, for the server to discard."""
        return capacity.drops_stale_reasoning and not self.reasoning_refused

    def copy(self) -> "State":
        return replace(
            self,
            view=list(self.view),
            meter=replace(self.meter),
            call_ids=set(self.call_ids),
            unanswered=dict(self.unanswered),
            told={kind: dict(names) for kind, names in self.told.items()},
            ledger=self.ledger.copy(),
        )

    def showing(self, preamble: Preamble, view: Iterable[Message]) -> "State":
        """A copy with another preamble and view, counted afresh.

        Notices of changes to the preamble are left out, since the new preamble holds those changes.
        """
        view = [each for each in view if not (isinstance(each, Notice) and each.kind in PREAMBLE_KINDS)]
        state = replace(
            self.copy(),
            preamble=preamble,
            view=view,
            meter=self.meter.recounted(preamble, view),
            call_ids=set(calls_in(view)),
            told={},
            draft=None,
        )
        for message in (*(section.as_notice() for section in preamble.sections), *view):
            if isinstance(message, Notice):
                state._note_version(message)
        return state

    def with_summary(self, summary: Summary) -> "State":
        """With the handoff in view amended to match. The caller must count the view afresh."""

        def amended(handoff: Notice) -> Notice:
            # From the end, since the user's words come first and may hold the same text.
            before, found, after = handoff.text.rpartition(self.summary.render())
            return replace(handoff, text=before + summary.render() + after) if found else handoff

        view = [
            amended(one) if isinstance(one, Notice) and one.kind == "handoff" else one for one in self.view
        ]
        return replace(self, summary=summary, view=view)

    def after(self, event: "LogEvent") -> "State":
        """Fold in one event. It may change this state or make another, so use only the one returned."""
        match event:
            case Rewrite():
                return replace(event.state.copy(), rewritten_at=event.id)
            case Started():
                self.started, self.ledger.cwd = event, event.cwd
            case Surveyed():
                self.already_deleted = event.already_deleted

            # The messages of the view.
            case UserMessage():
                self._add_user_message(event)
            case Reply():
                self._add_reply(event)
            case ToolResult():
                self._add_result(event)
            case Notice():
                self._add_notice(event)

            # The course of a turn.
            case Queued():
                self.queued = (*self.queued, event)
            case Assigned():
                self.assigned = (*self.assigned, event)
            case Woke():
                self.woken, self.answer_is_open = True, False
                if event.cause == "resumed":
                    self.words = self.words.resumed()
            case CallStarted() if event.call_id in self.unanswered:
                self.unanswered[event.call_id] = event
            case Changing() if event.call_id in self.unanswered:
                self.unanswered[event.call_id] = CallStarted(event.call_id, if_stopped=(event.file,))
            case JobBegun():
                self.ledger.jobs[event.job] = event
            case Planned(approved=False):
                self.answer = event.text
            case TurnEnded():
                self._end_turn(event)

            # The model.
            case ModelSet():
                self._set_model(event)
            case Overflowed():
                self.meter.measure(event.tokens)
                self.real_window = event.window
            case SummaryWritten():
                self.bill = self.bill.after(event.reply)
                if event.covers is not None:
                    self.draft = event
            case Spent():
                self.bill = self.bill.plus(event.model, event.usage, event.cost)

            # The user's standing decisions.
            case ModeSet():
                self.mode = event.mode
            case Planned():
                self.plan = event
            case Allowed():
                self.allowed = (*self.allowed, event.rule)
            case Forbidden():
                self.forbidden = (*self.forbidden, event)
            case Pinned():
                pin = Said(event.id, event.text, status="pinned", page=event.page)
                self.words = replace(self.words, pins=(*self.words.pins, pin))
            case Withdrawn():
                self._withdraw(event.event)
            case _ if isinstance(event, UnattendedEvent):
                self.unattended = self.unattended.after(event)
        return self

    def _add_user_message(self, event: UserMessage) -> None:
        self.words = self.words.heard(Said(event.id, event.text, event.asked or self.ledger.question))
        self.queued = tuple(each for each in self.queued if each.id != event.queued)
        self.has_replied = self.answer_is_open = False
        self.ledger.question = ""
        self._close_step(event.id)
        self._append(event)

    def _add_reply(self, reply: Reply) -> None:
        self.has_replied, self.proven_model = True, self.model
        self.bill = self.bill.after(reply)
        if reply.usage:
            self.meter.measure(reply.usage.prompt)
        if not (reply.calls or reply.text.strip()):
            return  # providers refuse a history with an empty reply in it
        self._close_step(reply.id)
        self._append(reply)
        if reply.usage:
            self.meter.measure_reply(reply.usage.output)
        if reply.calls:
            self.unanswered = dict.fromkeys(call.id for call in reply.calls)
            self.call_ids.update(self.unanswered)
            self.called_at = reply.id
        self.answer = (self.answer if self.answer_is_open else "") + reply.text
        self.answer_is_open = reply.stop == "length" and not reply.calls

    def _add_result(self, result: ToolResult) -> None:
        self.ledger.note(result)
        self.hidden |= {fact.path for fact in result.facts if isinstance(fact, FileSeen) and fact.hidden}
        if result.call_id in self.unanswered:
            del self.unanswered[result.call_id]
            self._append(result)

    def _add_notice(self, notice: Notice) -> None:
        if notice.kind in _ATTACHED_KINDS and not self.has_replied:
            self.words = self.words.with_attachment(notice.id, piped=notice.kind == "piped")
        if notice.kind == "skill" and notice.name not in self.skills:
            self.skills = (*self.skills, notice.name)
        self.ledger.note(notice)
        self._note_version(notice)
        self._close_step(notice.id)
        self._append(notice)

    def _close_step(self, event_id: int) -> None:
        """Nothing may come between a call and its result. Only a damaged log goes on without one."""
        for call_id in self.unanswered:
            self._append(ToolResult(call_id, _LOST, is_error=True, id=event_id))
        self.unanswered.clear()

    def _append(self, message: Message) -> None:
        self.view.append(message)
        self.meter.weight += weigh_messages([message])

    def _note_version(self, notice: Notice) -> None:
        if notice.name:
            versions = self.told.setdefault(notice.kind, {})
            versions.pop(notice.name, None)  # the latest goes last
            versions[notice.name] = notice.version

    def _end_turn(self, event: TurnEnded) -> None:
        completed = event.ending == "completed"
        self.words = self.words.settled("finished" if completed else "unfinished")
        self.woken, self.unattended = False, self.unattended.after_turn()
        if completed:
            self.ledger.question = question_in(self.answer)

    def _set_model(self, event: ModelSet) -> None:
        before, self.model = self.model, event
        if before and before.effort != event.effort and before.endpoint == event.endpoint:
            return  # what the provider's refusals have shown still holds
        self.real_window = self.media_limit = None
        self.reasoning_refused = False

    def _withdraw(self, event_id: int) -> None:
        self.forbidden = tuple(rule for rule in self.forbidden if rule.id != event_id)
        self.words = replace(self.words, pins=tuple(pin for pin in self.words.pins if pin.id != event_id))
        self.queued = tuple(each for each in self.queued if each.id != event_id)


RewriteKind = Literal["start", "refresh", "clear", "compact", "drop", "uncompact", "edit", "rewind"]


class Rewrite(Event, frozen=True, tag="rewrite"):
    """Any change to the view other than appending."""

    kind: RewriteKind
    before: int
    """The view's size until now, in tokens."""
    state: State
    detail: str = ""
    """What left and what was kept, for the user."""
    idle: bool = False
    """A compaction that was made while the user was away, before the cache expired."""

    @property
    def after(self) -> int:
        return self.state.meter.size


LogEvent = (
    Started
    | UserMessage
    | Reply
    | CallStarted
    | Changing
    | ToolResult
    | Notice
    | TurnEnded
    | SummaryWritten
    | Rewrite
    | Overflowed
    | Spent
    | Surveyed
    | ModelSet
    | ModeSet
    | Allowed
    | Forbidden
    | Pinned
    | Planned
    | Withdrawn
    | Queued
    | Assigned
    | Woke
    | Restoring
    | Rewound
    | JobBegun
    | UnattendedEvent
)


def fold(events: Iterable[LogEvent]) -> State:
    return reduce(State.after, events, State())
