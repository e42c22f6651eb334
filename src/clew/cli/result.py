"""The `result` object of a headless run, with Claude Code's field names."""

import json
import time
import uuid
from typing import Any

from clew.agent.agent import Agent, Result
from clew.engine.cost.bill import Bill, Charge
from clew.engine.events import Event, Reply, Spent, SummaryWritten, Usage
from clew.engine.progress import CallDenied, FromSubagent, Progress
from clew.engine.state import LogEvent
from clew.engine.unattended import Goal, GoalJudged, LoopEnded, LoopSet
from clew.terminal.text import inert

Json = dict[str, Any]

_STOP_REASONS = {"end": "end_turn", "length": "max_tokens", "refusal": "refusal", "pause": "pause_turn"}
_SUBTYPES = {
    "completed": "success",
    "max_turns": "error_max_turns",
    "max_budget": "error_max_budget_usd",
    "no_structured_output": "error_max_structured_output_retries",
}


class Tally:
    """What has happened since the last result. Only the spending by model adds up over the whole run."""

    def __init__(self) -> None:
        self._whole = Bill()
        self._api_seconds = 0.0
        self.restart()

    def restart(self) -> None:
        self._started = time.monotonic()
        self.first_event = self.steps = 0
        self._last_reply: Reply | None = None
        self._usage = Usage()
        self._denied: list[CallDenied] = []
        self.has_set_loop = False
        self.judged: Goal | None = None
        self.failed_loops: list[LoopEnded] = []

    @property
    def lacked_approval(self) -> bool:
        """Whether a call was denied only because a person would have had to approve it."""
        return any("no one to ask" in denial.reason for denial in self._denied)

    def __call__(self, event: LogEvent | Progress) -> None:
        if isinstance(event, Event):
            self.first_event = self.first_event or event.id
        inner = event
        while isinstance(inner, FromSubagent):
            inner = inner.event
        if isinstance(inner, CallDenied):
            self._denied.append(inner)
        match event:
            case Reply():
                self.steps, self._last_reply = self.steps + 1, event
                self._charge(event)
            case SummaryWritten(reply=billed) | (Spent() as billed):
                self._charge(billed)
            case GoalJudged():
                self.judged = event.goal
            case LoopSet():
                self.has_set_loop = True
            case LoopEnded(ending="stalled" | "failed"):
                self.failed_loops.append(event)

    def result_object(self, result: Result, agent: Agent) -> Json:
        capacity, last, completed = agent.model.capacity, self._last_reply, result.ending == "completed"
        main = last.model if last else capacity.model
        charges = {main: Charge()} | self._whole.by_model
        by_model = {name: _model_usage(charge) for name, charge in charges.items()}
        by_model[main] |= {"contextWindow": capacity.window, "maxOutputTokens": capacity.max_output}
        before = self._api_seconds
        if self.first_event:  # or else the session may not have opened
            self._api_seconds = agent.loop.models.connections.costs.seconds
        is_structured = (
            completed and self.steps and not result.from_command and agent.loop.resources.structured_output
        )
        return {
            "type": "result",
            "subtype": _SUBTYPES.get(result.ending, "error_during_execution"),
            "is_error": not completed,
            **({"result": result.text} if completed else {"errors": [inert(result.text)]}),
            **({"structured_output": json.loads(result.text)} if is_structured else {}),
            "terminal_reason": result.ending,
            "stop_reason": last and stop_reason(last),
            "session_id": agent.session_id,
            "uuid": str(uuid.uuid4()),
            "num_turns": self.steps,
            "duration_ms": round((time.monotonic() - self._started) * 1000),
            "duration_api_ms": round((self._api_seconds - before) * 1000),
            "total_cost_usd": self._whole.total.known_cost,
            "usage": usage_object(self._usage),
            "modelUsage": by_model,
            "permission_denials": [
                {"tool_name": one.call.name, "tool_use_id": one.call.id, "tool_input": one.call.input}
                for one in self._denied
            ],
        }

    def _charge(self, billed: Reply | Spent) -> None:
        self._whole = self._whole.plus(billed.model, billed.usage, billed.cost)
        self._usage += billed.usage or Usage()


def stop_reason(reply: Reply) -> str:
    return "tool_use" if reply.calls else _STOP_REASONS[reply.stop]


def usage_object(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input,
        "output_tokens": usage.output,
        "cache_creation_input_tokens": usage.cache_write,
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation": {
            "ephemeral_5m_input_tokens": usage.cache_write - usage.cache_write_1h,
            "ephemeral_1h_input_tokens": usage.cache_write_1h,
        },
    }


def goal_object(goal: Goal) -> Json:
    return {
        "condition": goal.condition,
        "status": goal.verdict,
        "reason": goal.reason,
        "rounds": goal.rounds,
        "cost_usd": goal.spent.known_cost,
    }


def _model_usage(charge: Charge) -> Json:
    return {
        "inputTokens": charge.usage.input,
        "outputTokens": charge.usage.output,
        "cacheCreationInputTokens": charge.usage.cache_write,
        "cacheReadInputTokens": charge.usage.cache_read,
        "webSearchRequests": charge.usage.searches,
        "costUSD": charge.known_cost,
    }
