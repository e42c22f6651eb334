"""Follows a session's events: draws what is settled, and keeps what is not for the live area."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from msgspec.structs import replace

from clew.agent.agent import Agent
from clew.engine.events import (
    CallStarted,
    Event,
    Notice,
    Planned,
    Reply,
    ToolCall,
    ToolResult,
    TurnEnded,
    UserMessage,
    Woke,
)
from clew.engine.progress import (
    FromSubagent,
    Note,
    Printing,
    Progress,
    ReasoningDelta,
    Retrying,
    Summarising,
    TextDelta,
)
from clew.engine.quoting import is_reply, unwrapped
from clew.engine.state import LogEvent, Rewrite, State
from clew.engine.tasks import TaskError
from clew.terminal.draw import calls, rewrites
from clew.terminal.draw.activity import Activity, Subagent
from clew.terminal.draw.diff import Row
from clew.terminal.draw.files import Written, shown_path
from clew.terminal.draw.header import user_lines
from clew.terminal.draw.markdown import Markdown, markdown
from clew.terminal.draw.page import Page, styled, wrap
from clew.terminal.draw.scrollback import GAP, Drawing, Item, Slow
from clew.terminal.text import announcement, duration

_Whole = Callable[[], Iterable[Item]]
"""Draws in full what was shown in short."""

_FOLDS = 200  # kept for Ctrl+O
_FOLDS_AT_ONCE = 10
_REPLAYED = 30  # messages
_THOUGHT_ROWS = 2
_LONG_TURN = 30  # seconds


class Story:
    def __init__(self, page: Page, *, has_keys: bool) -> None:
        self.agent: Agent | None = None
        self._page = page
        self._has_keys = has_keys
        self._hint = " (ctrl+o)" if has_keys else ""
        self._activity = Activity(page)
        self._calls: dict[str, ToolCall] = {}
        self._reply: Markdown | None = None
        self._pending: tuple[int, list[str]] | None = None
        """The reply's unsettled rows, and the width they were made for."""
        self._delegated: list[Written] = []
        """Subagents' changes, which must not land in the middle of the reply."""
        self._has_streamed = False
        self._is_in_scrollback = False
        """Part of the reply that is streaming has been written, and cannot be taken back."""
        self._thought: list[str] = []
        self._thought_began = 0.0
        self._began: float | None = None
        self._stretch = 0
        """Counts the user's messages and the compactions. One Ctrl+O never reaches across either."""
        self._folds: deque[tuple[int, _Whole]] = deque(maxlen=_FOLDS)
        self._after_one_line = False
        """Calls of one line each stand together, with no gap."""

    def tell(self, event: LogEvent | Progress, written: Written | None) -> Drawing:
        if isinstance(event, TextDelta | ReasoningDelta | Reply | Rewrite | TurnEnded):
            self._activity.waiting = None
        yield from self._drawn(event, written)
        if isinstance(event, Event):
            self._read_state()

    def _drawn(self, event: LogEvent | Progress, written: Written | None) -> Drawing:
        activity = self._activity
        match event:
            case TextDelta():
                if not self._has_streamed:
                    self._has_streamed, self._is_in_scrollback = True, False
                yield from self._say(event.text)
            case ReasoningDelta():
                yield from self._end_reply()
                if not self._thought:
                    self._thought_began = time.time()
                self._thought.append(event.text)
            case Reply():
                yield from self._replied(event)
            case CallStarted() if event.call_id in self._calls:
                activity.running[event.call_id] = (self._calls[event.call_id], event.at)
            case Printing():
                activity.printed[event.call_id] = event.text
            case ToolResult():
                yield from self._finished(event, written)
            case UserMessage() if event.queued or event.asked:
                yield from self.user(event.text)
            case UserMessage() | Woke():
                self._began = event.at
            case Notice(kind="scoped"):
                yield self._page.fit((f"  └ Loaded {shown_path(event.name, self._cwd)}", "dim"))
            case Notice(kind="attached"):
                label = event.text.partition("\n")[0].partition(": ")[2].removesuffix("</notice>")
                yield self._page.fit((f"  └ Attached {shown_path(label, self._cwd)}", "dim"))
            case Notice(kind="job"):
                self._fold(lambda: map(self._page.ink.paint, event.text.split("\n")))
            case Planned(approved=True):  # the question that showed it has gone
                yield from self.apart([self._page.rule("the plan")])
                yield from self.apart(markdown(event.text, self._page))
            case Rewrite(kind="rewind"):
                pass  # the command's result says what it did, below the conversation as it now stands
            case Rewrite() if announcement(event):
                yield from self._rewritten(event)
            case Summarising():
                activity.waiting, activity.waiting_since = event, time.time()
            case Retrying():
                yield from self._void(event)
            case FromSubagent():
                new = Subagent(event.kind, event.label, event.call_id)
                activity.subagents.setdefault(event.agent, new).hear(event)
                if written:
                    self._delegated.append(written)
                if not self._reply:
                    yield from self._subagents_changes()
                yield from self._noted(event)
            case TurnEnded():
                yield from self._turn_ended(event)
            case Event() | Note():
                yield from self._noted(event)

    def live(self, height: int, *, is_busy: bool, with_tasks: bool, after_blank: bool) -> list[str]:
        """Where there is too little room, the reply gives way first, and the status last."""
        activity, cwd = self._activity, self._cwd
        activity.jobs = self.agent.jobs if self.agent else []
        status = list(activity.messages())
        if is_busy:
            self._began = self._began or time.time()
            status.insert(0, activity.status("Thinking" if self._thought else "Working", self._began))
        standing = list(activity.standing(cwd))
        if with_tasks and activity.has_open_tasks:
            standing += activity.task_list()
        below = [*status, *standing][: max(1, height - 3)]
        above = [*self._thought_rows(), *self._pending_rows(), *activity.calls(cwd)]
        gap = [""] if below and (above or not after_blank) else []
        if above and not (after_blank or self._reply or self._after_one_line):
            above.insert(0, "")
        return [*above, *gap, *below][-height:] if height > 0 else []

    def apart(self, lines: Iterable[Item]) -> Drawing:
        """With a blank line before and after."""
        self._after_one_line = False
        yield GAP
        yield from lines
        yield GAP

    def user(self, text: str) -> Drawing:
        self._after_one_line, self._stretch = False, self._stretch + 1
        yield GAP
        yield from user_lines(text, self._page.ink)

    def settle(self) -> Drawing:
        """The work has ended, in whichever way: draws what was held, and empties the live area."""
        yield from self._end_thought()
        yield from self._end_reply()
        self._has_streamed, self._began, self._activity.waiting = False, None, None
        self._activity.running.clear()
        self._activity.printed.clear()
        self._read_state()
        self._read_tasks()

    def expand(self) -> Drawing:
        """Draws the latest few folds in full and forgets them, so that each press goes further back."""
        stretch = self._folds[-1][0] if self._folds else 0
        wholes: list[_Whole] = []
        while self._folds and self._folds[-1][0] == stretch and len(wholes) < _FOLDS_AT_ONCE:
            wholes.append(self._folds.pop()[1])
        for whole in reversed(wholes):
            yield from self.apart(whole())
        if self._folds or not wholes:
            told = f"ctrl+o again for {len(self._folds)} earlier" if wholes else "Nothing more to expand."
            yield from self.apart([self._page.fit((told, "dim"))])

    def replay(self, state: State) -> Drawing:
        self._folds.clear()
        self._read_tasks()
        self._activity.subagents.clear()
        told = [each for each in state.view if not isinstance(each, Notice) or is_reply(each)]
        shown = told[-_REPLAYED:]
        while shown and isinstance(shown[0], ToolResult):
            shown.pop(0)
        if state.compacted_at or len(shown) < len(told):
            yield from self.apart([self._page.rule("earlier history is in /recall")])
        # After a compaction, the latest request may be in the handoff alone.
        if state.words.said and all(each.id != state.words.said[-1].id for each in shown):
            yield from self.user(state.words.said[-1].text)
        for message in shown:
            if isinstance(message, UserMessage):
                yield from self.user(message.text)
            elif isinstance(message, Notice):
                yield from self._say(_unquoted(message))
                yield from self._end_reply()
            else:
                yield from self._drawn(message, None)
        yield from self.settle()
        yield GAP

    @property
    def _cwd(self) -> Path:
        return self.agent.workspace.cwd if self.agent else Path()

    def _say(self, text: str) -> Drawing:
        yield from self._end_thought()
        if not self._reply:
            if not text.strip("\n"):
                return
            self._reply, self._after_one_line = Markdown(self._page), False
            yield GAP
        for item in self._reply.feed(text):
            self._is_in_scrollback |= isinstance(item, str)
            yield item
        self._pending = None

    def _replied(self, reply: Reply) -> Drawing:
        yield from self._say("" if self._has_streamed else reply.text)
        self._has_streamed = False
        if reply.calls or reply.stop not in ("length", "pause"):  # or the next goes on in mid-sentence
            yield from self._end_reply()
        self._calls = {call.id: unwrapped(call) for call in reply.calls}

    def _end_reply(self) -> Drawing:
        reply, self._reply, self._pending = self._reply, None, None
        if reply:
            yield from reply.finish()
        yield from self._subagents_changes()

    def _end_thought(self) -> Drawing:
        thought, self._thought = "".join(self._thought).strip(), []
        if thought:
            seconds = time.time() - self._thought_began
            if not self._after_one_line:
                yield GAP
            took = f" for {duration(seconds)}" if seconds >= 1 else ""
            yield self._page.fit((f"∴ Thought{took}", "dim italic"))
            self._after_one_line = True
            self._fold(partial(self._page.ink.fill, thought, "dim italic", "∴ "))

    def _void(self, retry: Retrying) -> Drawing:
        """Scrollback cannot be taken back, so what has reached it is marked."""
        if self._has_streamed:
            if self._is_in_scrollback or not self._reply:
                yield self._page.fit(("✗ The reply above broke off, and is void.", "red"))
            self._reply = self._pending = None
        self._has_streamed, self._thought = False, []
        self._activity.waiting, self._activity.waiting_since = retry, time.time()
        yield from self._noted(retry)

    def _finished(self, result: ToolResult, written: Written | None) -> Drawing:
        if not (call := self._calls.get(result.call_id)):
            return
        activity = self._activity
        diff = (yield from self._changes(written)) if written else []
        activity.printed.pop(call.id, None)
        _, began = activity.running.pop(call.id, (call, result.at))
        done = calls.Finished(call, result, result.at - began, diff)
        for subagent in activity.subagents.values():
            if subagent.call_id == call.id and subagent.is_done:
                done = replace(done, steps=tuple(subagent.steps), report=subagent.said)
        yield from self._call(done)
        if call.name in ("TaskCreate", "TaskUpdate"):
            had_open = activity.has_open_tasks
            self._read_tasks()
            if had_open and activity.tasks.tasks and not activity.has_open_tasks:  # it leaves the live area
                yield from self.apart(activity.task_list(len(activity.tasks.tasks)))

    def _subagents_changes(self) -> Drawing:
        while self._delegated:
            written = self._delegated.pop(0)
            call = ToolCall("", "Edit" if written.snapshot else "Write", {"file_path": written.path})
            diff = yield from self._changes(written)
            yield from self._call(calls.Finished(call, written.result, diff=diff, by=written.by))

    def _changes(self, written: Written) -> Generator[Slow, None, list[Row]]:
        assert self.agent
        rows = cache(partial(calls.changes, written, self.agent.mask))
        yield rows
        return rows()

    def _call(self, done: calls.Finished) -> Drawing:
        lines, has_more = calls.in_short(done, self._cwd, self._page, self._hint)
        if has_more:
            self._fold(partial(calls.in_full, done, self._cwd, self._page))
        if len(lines) > 1 or not self._after_one_line:
            yield GAP
        yield from lines
        self._after_one_line = len(lines) == 1

    def _rewritten(self, rewrite: Rewrite) -> Drawing:
        yield from self.apart(rewrites.in_short(rewrite, self._page, self._hint))
        if rewrite.kind == "compact":
            self._stretch += 1
            whole = partial(rewrites.in_full, rewrite, self._page)
            self._fold(whole)
            if not self._has_keys:
                yield from self.apart(whole())

    def _turn_ended(self, ended: TurnEnded) -> Drawing:
        seconds = ended.at - (self._began or ended.at)
        yield from self.settle()
        activity = self._activity
        running = {job.job for job in self.agent.jobs} if self.agent else set()
        activity.subagents = {name: each for name, each in activity.subagents.items() if name in running}
        if seconds >= _LONG_TURN:
            yield from self.apart([self._page.fit((f"Worked for {duration(seconds)}", "dim"))])

    def _noted(self, event: LogEvent | Progress) -> Drawing:
        if text := announcement(event):
            yield from self.apart(self._page.ink.fill(text, "", "! ", "bold yellow"))

    def _fold(self, whole: _Whole) -> None:
        self._folds.append((self._stretch, whole))

    def _read_state(self) -> None:
        if self.agent:
            state, activity = self.agent.state, self._activity
            activity.unattended = state.unattended
            activity.queued = [each.text for each in state.queued if not each.asked]

    def _read_tasks(self) -> None:
        with suppress(TaskError):  # the model is told, and /tasks says so
            self._activity.tasks = self.agent.tasks if self.agent else self._activity.tasks

    def _thought_rows(self) -> Iterator[str]:
        latest = " ".join("".join(self._thought[-200:])[-4 * self._page.width :].split())
        if latest:
            for row in wrap(styled((latest, "dim italic")), self._page.width - 2)[-_THOUGHT_ROWS:]:
                yield self._page.ansi("  ", row)

    def _pending_rows(self) -> list[str]:
        if not self._pending or self._pending[0] != self._page.width:
            rows = self._reply.pending() if self._reply else []
            self._pending = (self._page.width, [piece for row in rows for piece in self._page.folded(row)])
        return self._pending[1]


def _unquoted(quoted: Notice) -> str:
    """Without the frame that `quote_step` gives it."""
    return quoted.text.partition("\n")[2].rpartition("\n")[0]
