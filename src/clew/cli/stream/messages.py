"""The agent's events, as the lines of `--output-format stream-json`."""

import uuid
from collections.abc import Iterable

from clew.agent.agent import Agent
from clew.cli.result import Json
from clew.cli.script import Script
from clew.cli.stream import setup
from clew.cli.stream.blocks import Partial, block_object, message_object, new_message_id
from clew.cli.stream.lines import Lines, shortened
from clew.engine.events import Reply, ToolCall, ToolResult, TurnEnded
from clew.engine.masking import Masker
from clew.engine.progress import (
    FromSubagent,
    HookEnded,
    HookStarted,
    Progress,
    ReasoningDelta,
    Retrying,
    Summarising,
    TextDelta,
)
from clew.engine.state import LogEvent, Rewrite
from clew.loop.failures import failure_kind

_TYPED_SKILL = "skill"  # stands for the call, where the user started a subagent without one


class Messages:
    def __init__(self, lines: Lines, script: Script) -> None:
        self.lines = lines
        self._script = script
        self._partials: dict[str | None, Partial] = {}
        """By the call that started the subagent, or None."""
        self._is_compacting = False

    def follow(self, agent: Agent) -> None:
        self._agent = agent

    async def begin(self) -> None:
        """Before each turn."""
        await setup.connect_given_servers(self._agent)
        await self._agent.loop.models.settle(self._agent.mode)
        self.system("init", **setup.init(self._agent))

    def end(self, result: Json) -> None:
        self._set_compacting(False)
        self._write(result)

    def system(self, subtype: str, **fields: object) -> None:
        self._write({"type": "system", "subtype": subtype, **fields})

    def replay(self, text: str, id: str) -> None:
        message = {"role": "user", "content": text}
        self._write(
            {"type": "user", "message": message, "parent_tool_use_id": None, "isReplay": True, "uuid": id}
        )

    def __call__(self, event: LogEvent | Progress, parent: str | None = None) -> None:
        shows_text = not parent or self._script.forward_subagent_text
        match event:
            case FromSubagent():
                self(event.event, event.call_id or parent or _TYPED_SKILL)
            case TextDelta() | ReasoningDelta() if shows_text and self._script.include_partial_messages:
                kind = "text" if isinstance(event, TextDelta) else "thinking"
                self._stream(self._partial(parent).add(kind, event.text), parent)
            case Reply():
                self._reply(event, parent, shows_text=shows_text)
            case ToolResult():
                self._result(event, parent)
            case Retrying():
                self._abandon(parent)
                self._retry(event)
            case TurnEnded():
                self._abandon(parent)
            case Summarising() if not parent:
                self._set_compacting(True)
            case Rewrite(kind="compact") if not parent:
                self._compacted(event)
            case HookStarted() if self._script.include_hook_events:
                self.system("hook_started", **_hook_fields(event))
            case HookEnded() if self._script.include_hook_events:
                outcome = "success" if event.code == 0 else "error"
                said = {"stdout": event.stdout, "stderr": event.stderr, "output": event.stdout + event.stderr}
                self.system(
                    "hook_response",
                    **_hook_fields(event.started),
                    **shortened(said),
                    exit_code=event.code,
                    outcome=outcome,
                )

    def _reply(self, reply: Reply, parent: str | None, *, shows_text: bool) -> None:
        """A line for each block, as Claude Code writes them. They share the message's id and usage."""
        id = new_message_id()
        if not parent:
            self._set_compacting(False)
        if shows_text and self._script.include_partial_messages:
            self._stream(self._partial(parent).finish(reply), parent)
            id = self._partials.pop(parent).id
        for block in reply.blocks:
            if shows_text or isinstance(block, ToolCall):
                message = message_object(id, reply.model, [block_object(block)], reply)
                self._write({"type": "assistant", "message": message, "parent_tool_use_id": parent})

    def _result(self, result: ToolResult, parent: str | None) -> None:
        block = {
            "type": "tool_result",
            "tool_use_id": result.call_id,
            "content": result.text,
            "is_error": result.is_error,
        }
        self._write(
            {"type": "user", "message": {"role": "user", "content": [block]}, "parent_tool_use_id": parent}
        )

    def _retry(self, retry: Retrying) -> None:
        self.system(
            "api_retry",
            attempt=retry.attempt,
            max_retries=max(retry.most, retry.attempt),
            retry_delay_ms=round(retry.delay * 1000),
            error_status=retry.status or None,
            error=failure_kind(retry.status),
            message=retry.cause,
        )

    def _compacted(self, rewrite: Rewrite) -> None:
        self._set_compacting(True)  # a summary that was ready in time kept no one waiting
        self._set_compacting(False)
        trigger = "auto" if rewrite.idle or self._agent.state.is_working else "manual"
        sizes = {"pre_tokens": rewrite.before, "post_tokens": rewrite.after}
        self.system("compact_boundary", compact_metadata={"trigger": trigger, **sizes})

    def _set_compacting(self, is_compacting: bool) -> None:
        if is_compacting != self._is_compacting:
            self._is_compacting = is_compacting
            self.system("status", status="compacting" if is_compacting else None)

    def _partial(self, parent: str | None) -> Partial:
        if parent not in self._partials:
            self._partials[parent] = Partial(self._agent.model.capacity.model, self._masker)
            self._stream([self._partials[parent].start()], parent)
        return self._partials[parent]

    def _abandon(self, parent: str | None) -> None:
        if partial := self._partials.pop(parent, None):
            self._stream(partial.abandon(), parent)

    def _stream(self, events: Iterable[Json], parent: str | None) -> None:
        for event in events:
            self._write({"type": "stream_event", "event": event, "parent_tool_use_id": parent})

    @property
    def _masker(self) -> Masker:
        return self._agent.loop.session.journal.masker

    def _write(self, message: Json) -> None:
        stamp = {"session_id": self._agent.session_id, "uuid": message.get("uuid") or str(uuid.uuid4())}
        self.lines.write(self._masker.mask_within(message) | stamp)


def _hook_fields(hook: HookStarted) -> Json:
    return {"hook_id": hook.run, "hook_name": hook.handler, "hook_event": hook.event}
