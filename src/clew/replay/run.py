"""Runs a recorded session through the real engine. No model is asked and no command is run.

The agent's actions are replayed as they were, whatever it would have seen, so this says what a policy costs
and keeps, and nothing of whether the task would have been done.
"""

import asyncio
from collections import Counter
from collections.abc import Iterable, Sequence
from operator import is_
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from clew.engine.cost.bill import Charge
from clew.engine.events import (
    FORMAT,
    Block,
    Message,
    Notice,
    Preamble,
    Reasoning,
    Reply,
    Started,
    Text,
    ToolCall,
    ToolResult,
    TurnEnded,
    Usage,
    UserMessage,
    address,
)
from clew.engine.facts import FileSeen
from clew.engine.masking import NO_SECRETS, Masker
from clew.engine.progress import Progress
from clew.engine.request import Request
from clew.engine.state import PREAMBLE_KINDS, LogEvent, Rewrite
from clew.replay.disk import RecordedDisk
from clew.replay.facts import body_of
from clew.replay.identifiers import held_by, identifiers, used_by
from clew.replay.provider import SUMMARY_TOKENS, Provider
from clew.replay.recordings import characters_per_token, read_recording, with_whole_outputs
from clew.replay.setting import Setting
from clew.session.host import Trigger
from clew.session.journal import TemporaryJournal
from clew.session.ladder import Ladder
from clew.session.output import Output
from clew.session.session import Session
from clew.version import VERSION

PREAMBLE_TOKENS = 3_000
"""Stands in for the prompt and tools, which only Clew's own logs hold. Clew's take at most this much."""
_SIGNED = Reasoning("", signature="s")


class Outcome(Struct):
    steps: Charge = field(default_factory=Charge)
    summaries: Charge = field(default_factory=Charge)
    recorded: Charge = field(default_factory=Charge)
    """The recording's own usage, at the same prices."""
    rewrites: Counter[str] = field(default_factory=Counter)
    needed: int = 0
    """Uses, in a call, of an identifier that had come up before."""
    in_view: int = 0
    messages: int = 0
    messages_in_view: int = 0
    """Those of the user's that every later request held whole."""
    largest: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    """Records that are in neither bill, as they are "unreadable" or of an "unknown" type."""

    @property
    def bill(self) -> Charge:
        return self.steps + self.summaries

    def __add__(self, other: "Outcome") -> "Outcome":
        summed = Outcome(*(getattr(self, name) + getattr(other, name) for name in self.__struct_fields__))
        return replace(summed, largest=max(self.largest, other.largest))


async def replay_file(path: Path, setting: Setting, masker: Masker) -> Outcome:
    replay = Replay(setting, characters_per_token(read_recording(path, Counter())), masker)
    return await replay.run(with_whole_outputs(read_recording(path, replay.outcome.skipped), path))


class Replay:
    def __init__(self, setting: Setting, characters_per_token: float, masker: Masker = NO_SECRETS) -> None:
        self.outcome = Outcome()
        self._setting = setting
        self._provider = Provider(characters_per_token, setting.cache_life)
        self._now = 0.0
        self._journal = TemporaryJournal(self._count_rewrite)
        self._journal.now, self._journal.masker = lambda: self._now, masker
        self._session = Session(self._journal, setting.capacity, setting.controls)
        self._disk = RecordedDisk(Preamble(self._provider.filler(PREAMBLE_TOKENS)))
        self._ladder = Ladder(self._session, self._disk, self)
        self._calls: dict[str, tuple[str, ToolCall]] = {}
        """By recorded id: the id that the session gave it, and the call."""
        self._batch_left = 0
        self._known: set[str] = set()
        """The identifiers that have come up so far."""
        self._shown: list[Message] = []
        self._in_view: set[str] = set()
        self._whole: dict[int, str] = {}
        """By event, the user's messages that have always been in view."""

    async def run(self, events: Iterable[LogEvent]) -> Outcome:
        try:
            self._journal.record(Started(FORMAT, VERSION, ""))
            self._ladder.prepare(self._disk.standing, model_changed=False)
            for event in events:
                await self._take(event)
        finally:
            await self._ladder.close()
            self._journal.close()
        self.outcome.messages_in_view = len(self._whole)
        return self.outcome

    async def _take(self, event: LogEvent) -> None:
        session = self._session
        if not isinstance(event, Reply):  # a reply's time is when it ended, which is after its request
            self._now = max(self._now, event.at)
        if isinstance(event, UserMessage | Notice | Reply | TurnEnded):
            session.abandon_calls()
        match event:
            case UserMessage():
                self._hear(event)
            case Notice():
                # A rewrite drops notices of these kinds, expecting a fresh preamble, which a replay lacks.
                kind = "recorded" if event.kind in PREAMBLE_KINDS else event.kind
                session.add_notice(replace(event, kind=kind, media=()))
                self._disk.note_notice(event)
            case Rewrite() if event.state.preamble.system:
                self._disk.standing = event.state.preamble
                if not session.state.view:
                    self._ladder.prepare(self._disk.standing, model_changed=False)
            case Reply() if session.state.view:
                await self._step(event)
            case ToolResult() if event.call_id in self._calls:
                self._answer(event)
            case TurnEnded():
                self._journal.record(TurnEnded(event.ending))
        if isinstance(event, Message):
            self._known |= held_by(event)

    def _hear(self, said: UserMessage) -> None:
        self._session.add_user_message(said.text, asked=said.asked)
        self.outcome.messages += 1
        if isinstance(shown := self._session.state.view[-1], UserMessage) and not shown.stored:
            self._whole[shown.id] = shown.text

    async def _step(self, recorded: Reply) -> None:
        outcome, price = self.outcome, self._setting.price
        request = await self._ladder.next_request()
        usage = replace(self._provider.bill(request, self._now), output=self._provider.output(recorded))
        outcome.steps += Charge.of(usage, price.of(usage))
        outcome.recorded += Charge.of(recorded.usage, price.of(recorded.usage) if recorded.usage else None)
        outcome.largest = max(outcome.largest, usage.prompt)
        self._look_at(request)
        for call in recorded.calls:
            needed = used_by(call) & self._known
            outcome.needed += len(needed)
            outcome.in_view += len(needed & self._in_view)

        self._now = max(self._now, recorded.at)
        blocks: tuple[Block, ...] = tuple(one for one in recorded.blocks if not isinstance(one, Reasoning))
        if self._setting.signs_reasoning:
            blocks = (_SIGNED, *blocks)
        reply = self._session.add_reply(Reply(blocks, usage=replace(usage, output=0)))
        self._calls = {old.id: (new.id, old) for old, new in zip(recorded.calls, reply.calls, strict=True)}
        self._batch_left = self._session.budgets.batch
        if reply.calls:
            self._ladder.look_ahead()
        await asyncio.sleep(0)  # lets a summary that has just been begun be written

    def _answer(self, recorded: ToolResult) -> None:
        session, (call_id, call) = self._session, self._calls.pop(recorded.call_id)
        share = session.share_of(self._batch_left)
        is_read = [type(fact) for fact in recorded.facts] == [FileSeen]
        limit = session.budgets.page if is_read else None
        output = Output(body_of(recorded), recorded.outcome, recorded.is_error, recorded.facts, limit=limit)
        self._batch_left -= session.state.meter.count_messages([session.add_result(call_id, output, share)])
        self._disk.note(call, recorded)

    def _look_at(self, request: Request) -> None:
        """Brings the identifiers and the user's messages that are in view up to date."""
        messages = request.messages
        was_rewritten = len(messages) < len(self._shown) or not all(map(is_, messages, self._shown))
        if was_rewritten:
            self._shown, self._in_view = [], identifiers(request.preamble.context)
            self._whole = _held_whole(self._whole, messages)
        for message in messages[len(self._shown) :]:
            self._in_view |= held_by(message)
            self._shown.append(message)

    def _count_rewrite(self, event: LogEvent | Progress) -> None:
        if isinstance(event, Rewrite) and event.kind != "start":
            self.outcome.rewrites[event.kind] += 1

    # What the ladder asks of its host.

    async def summarise(self, request: Request, patience: float) -> Reply:
        tokens = min(SUMMARY_TOKENS, request.max_tokens, self._session.budgets.summary // 2)
        usage = replace(self._provider.bill(request, self._now), output=tokens)
        self.outcome.summaries += Charge.of(usage, self._setting.price.of(usage))
        return Reply((Text(self._provider.filler(tokens)),), usage=Usage(output=tokens))

    async def objection(self, trigger: Trigger, focus: str) -> str | None:
        return None

    async def compacted(self, trigger: Trigger) -> None:
        pass


def _held_whole(said: dict[int, str], view: Sequence[Message]) -> dict[int, str]:
    """Those that the view holds whole. Each is sought at its address, as "yes" is in almost any text."""
    shown = {each.id: each.text for each in view if isinstance(each, UserMessage)}
    handoff = "".join(each.text for each in view if isinstance(each, Notice) and each.kind == "handoff")

    def is_carried(event: int, text: str) -> bool:
        from_it = handoff.partition(f'<user-message address="{address(event)}"')[2]
        return from_it.partition("\n")[2].startswith(f"{text}\n</user-message>")

    return {
        event: text for event, text in said.items() if shown.get(event) == text or is_carried(event, text)
    }
