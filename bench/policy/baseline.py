"""A model of Claude Code's documented policy, billed and judged exactly as a replay is.

At the trigger, history gives way to a summary and up to five files. The documents do not say how many recent
messages stay, so it is given a tail of 15K tokens, or when old outputs are cleared, so none are.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from clew.engine.cost.bill import Charge
from clew.engine.events import Message, Notice, Preamble, Reply, ToolResult, UserMessage
from clew.engine.request import Request
from clew.engine.state import LogEvent, State
from clew.replay.disk import RecordedDisk
from clew.replay.identifiers import held_by, used_by
from clew.replay.provider import SUMMARY_TOKENS, Provider
from clew.replay.run import Outcome

PREFIX = 18_000
_TAIL, _FILE = 15_000, 5_000


def baseline(events: Iterable[LogEvent], characters_per_token: float, trigger: int, life: float) -> Outcome:
    provider, outcome = Provider(characters_per_token, life), Outcome()
    disk = RecordedDisk(preamble := Preamble(provider.filler(PREFIX)))
    state, calls, view, size, now = State(), {}, [], PREFIX, 0.0
    known, in_view = set(), set()
    for event in events:
        if isinstance(event, Reply):
            if size >= trigger:
                usage = provider.bill(Request(preamble, view, 0, "Summarise."), now)
                outcome.summaries += Charge.of(replace(usage, output=SUMMARY_TOKENS), None)
                outcome.rewrites["compact"] += 1
                files = (Notice("file", file.text) for file in disk.surroundings(state).files)
                restored = [file for file in files if provider.tokens(file) <= _FILE]
                view = [Notice("summary", provider.filler(SUMMARY_TOKENS)), *restored, *_tail(view, provider)]
                size, in_view = PREFIX + sum(map(provider.tokens, view)), set().union(*map(held_by, view))
            outcome.steps += Charge.of(provider.bill(Request(preamble, view, 0), now), None)
            calls = {call.id: call for call in event.calls}
            for needed in (used_by(call) & known for call in event.calls):
                outcome.needed += len(needed)
                outcome.in_view += len(needed & in_view)
        elif isinstance(event, ToolResult) and event.call_id in calls:
            state.ledger.note(event)
            disk.note(calls[event.call_id], event)
        now = max(now, event.at)
        if isinstance(event, Message):
            outcome.messages += isinstance(event, UserMessage)
            view.append(event)
            size += provider.tokens(event)
            known |= (held := held_by(event))
            in_view |= held
    outcome.messages_in_view = sum(isinstance(message, UserMessage) for message in view)
    return outcome


def _tail(view: list[Message], provider: Provider) -> list[Message]:
    first, left = len(view), _TAIL
    while first and (left := left - provider.tokens(view[first - 1])) >= 0:
        first -= 1
    return view[first:]
