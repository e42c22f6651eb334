"""Turns a session's events into the editor's updates, as they happen or from the log."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from uuid import uuid4

from msgspec import Struct

from clew.acp import calls
from clew.acp.editor import Editor, escaped, text_block
from clew.acp.rpc import Json
from clew.agent.agent import Agent
from clew.engine.events import (
    CallStarted,
    Reasoning,
    Reply,
    Text,
    ToolCall,
    ToolResult,
    TurnEnded,
    UserMessage,
    Woke,
)
from clew.engine.masking import NO_SECRETS
from clew.engine.progress import (
    CallDenied,
    FromSubagent,
    Note,
    Progress,
    ReasoningDelta,
    Retrying,
    Summarising,
    TextDelta,
)
from clew.engine.quoting import one_line, subject, unwrapped
from clew.engine.state import LogEvent, Rewrite
from clew.engine.tasks import TaskError
from clew.store.files import SessionFiles
from clew.store.log import events_from
from clew.store.subagents import log_of
from clew.terminal.text import announcement

_WHY_AWAKE = {"news": "Work in the background has news.", "loop": "A repeated prompt is due."}


class _Announced(Struct, frozen=True):
    id: str
    """The editor's. A model's own ids will not do, since some servers use them again in the next reply."""
    call: ToolCall


class Narrator:
    def __init__(self, editor: Editor, agent: Callable[[], Agent]) -> None:
        self._editor, self.agent = editor, agent
        self._calls: dict[tuple[str, str], _Announced] = {}
        """Those without a result, by the subagent that made each, if any, and the model's id for it."""
        self._message_id = str(uuid4())
        self._streamed: set[type] = set()
        """The kinds of block in this reply that the editor has had already."""
        self._compaction_id: str | None = None

    @property
    def cwd(self) -> Path:
        return Path(self.agent().state.ledger.cwd or self.agent().workspace.cwd)

    def id_of(self, call: ToolCall) -> str:
        """The editor's. A question does not say which subagent puts it, and a hook may have changed it."""
        alike = [each for each in self._calls.values() if each.call.id == call.id]
        same = [each for each in alike if each.call == call] or alike[-1:]
        return same[0].id if same else call.id

    def hear(self, event: LogEvent | Progress) -> None:
        match event:
            case TextDelta() | ReasoningDelta():
                kind = Text if isinstance(event, TextDelta) else Reasoning
                self._streamed.add(kind)
                self._speak(kind(event.text))
            case Reply():
                self._replied(event)
                self.tell_usage()
            case CallStarted() | ToolResult():
                self._step(event)
            case FromSubagent():
                self._from_subagent(event)
            case Woke() if event.cause in _WHY_AWAKE:
                self._editor.say(_WHY_AWAKE[event.cause])
            case Retrying():
                if Text in self._streamed:
                    self._editor.say("The reply above broke off, and is void.")
                self._next_message()
                self._note(event)
            case Summarising() if not self._compaction_id:
                self._tell_compaction("in_progress")
                self._note(event, "info")
            case Rewrite():
                if event.kind == "compact":
                    self._compacted(event)
                self._note(event, "info")
                self.tell_usage()
            case TurnEnded():
                self.settle()
            case Summarising() | CallDenied():  # a denial is the call's result too
                pass
            case _:
                self._note(event)

    async def replay(self) -> None:
        """The whole conversation, compacted parts too, but for what was rewound."""
        agent = self.agent()
        for event in events_from(agent.log, 1):
            if agent.state.is_rewound(event.id):
                continue
            match event:
                case UserMessage():
                    chunk = {"content": text_block(event.text), "messageId": str(uuid4())}
                    self._editor.update("user_message_chunk", chunk)
                case Reply():
                    self._fail_open_calls()
                    self._replied(event)
                case ToolResult():
                    self._step(event)
                case Rewrite(kind="compact") if self._editor.supports("session.compaction"):
                    self._compacted(event)
                case Rewrite(kind="compact") if line := announcement(event):
                    self._editor.say(escaped(line))
            await asyncio.sleep(0)  # the editor's other sessions go on meanwhile
        self._fail_open_calls()

    def settle(self) -> None:
        """The reply and the compaction in progress have ended, in whichever way."""
        self._next_message()
        if self._compaction_id:
            self._tell_compaction("cancelled")

    def tell_usage(self) -> None:
        agent = self.agent()
        usage: Json = {"used": agent.state.meter.size, "size": agent.budgets.window}
        if (dollars := agent.state.bill.total.known_cost) is not None:
            usage["cost"] = {"amount": dollars, "currency": "USD"}
        self._editor.update("usage_update", usage)

    def tell_tasks(self, *, even_none: bool = True) -> None:
        try:
            tasks = self.agent().tasks.tasks
        except TaskError:  # the model is told, and /tasks says so
            return
        entries = [{"content": one.subject, "priority": "medium", "status": one.status} for one in tasks]
        if not (entries or even_none):
            return
        if self._editor.supports("plan"):
            self._editor.update(
                "plan_update", {"plan": {"type": "items", "planId": "tasks", "entries": entries}}
            )
        else:
            self._editor.update("plan", {"entries": entries})

    def _speak(self, block: Text | Reasoning) -> None:
        kind = "agent_message_chunk" if isinstance(block, Text) else "agent_thought_chunk"
        if block.text:
            self._editor.update(kind, {"content": text_block(block.text), "messageId": self._message_id})

    def _next_message(self) -> None:
        self._message_id, self._streamed = str(uuid4()), set()

    def _replied(self, reply: Reply) -> None:
        for block in reply.blocks:
            if isinstance(block, ToolCall):
                self._announce(block, reply)
            elif type(block) not in self._streamed:
                self._speak(block)
        self._next_message()

    def _announce(self, call: ToolCall, reply: Reply, subagent: str = "", kind: str = "") -> None:
        call = unwrapped(call)
        id = ":".join(filter(None, [subagent, reply.address, call.id]))
        self._calls[subagent, call.id] = _Announced(id, call)
        fields = calls.described(call, self.cwd, kind)
        self._editor.update("tool_call", {"toolCallId": id, "status": "pending", **fields})

    def _update_call(self, announced: _Announced, fields: Json) -> None:
        self._editor.update("tool_call_update", {"toolCallId": announced.id, **fields})

    def _step(self, event: CallStarted | ToolResult, subagent: str = "") -> None:
        if not (announced := self._calls.get((subagent, event.call_id))):
            return
        if isinstance(event, CallStarted):
            self._update_call(announced, {"status": "in_progress"})
            return
        del self._calls[subagent, event.call_id]
        agent = self.agent()
        files = SessionFiles(log_of(agent.log, subagent).with_suffix(""), NO_SECRETS)
        self._update_call(announced, calls.outcome(announced.call, event, files, agent.mask))
        if announced.call.name in ("TaskCreate", "TaskUpdate"):
            self.tell_tasks()

    def _fail_open_calls(self) -> None:
        """In a log, a call without a result was cut off by a kill."""
        for announced in self._calls.values():
            self._update_call(announced, {"status": "failed"})
        self._calls.clear()

    def _from_subagent(self, told: FromSubagent, parent: str = "") -> None:
        """Its calls are shown as any others are, and the call that started it says what it is doing."""
        match told.event:
            case FromSubagent() as deeper:
                self._from_subagent(deeper, told.agent)
            case Reply() as reply:
                for call in reply.calls:
                    self._announce(call, reply, told.agent, told.kind)
                if starter := self._calls.get((parent, told.call_id)):
                    doing = one_line(reply.text or ", ".join(map(subject, reply.calls)), 300)
                    self._update_call(starter, {"content": [calls.shown(escaped(doing))]})
            case CallStarted() | ToolResult() as step:
                self._step(step, told.agent)
            case Note():
                self._note(told)

    def _compacted(self, rewrite: Rewrite) -> None:
        """The protocol wants the summary without the framing that the model gets."""
        summary = rewrite.state.summary
        self._tell_compaction("completed", summary.text or "\n\n".join(summary.conclusions))

    def _tell_compaction(self, status: str, summary: str = "") -> None:
        id = self._compaction_id or str(uuid4())
        self._compaction_id = id if status == "in_progress" else None
        if self._editor.supports("session.compaction"):
            content = [text_block(summary)] if summary else []
            self._editor.update(
                "compaction_update", {"compactionId": id, "status": status, "summary": content}
            )

    def _note(self, event: LogEvent | Progress, severity: str = "warning") -> None:
        if line := announcement(event):
            self._editor.note(line, severity)
