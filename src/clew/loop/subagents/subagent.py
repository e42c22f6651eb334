"""One run of a subagent, from opening its log to its report. However it ends, it gives a report."""

import asyncio
from contextlib import AsyncExitStack, suppress
from time import monotonic

from msgspec import Struct
from msgspec.structs import replace

from clew.engine.events import (
    FORMAT,
    Allowed,
    Assigned,
    ModeSet,
    Notice,
    Queued,
    Reply,
    Spent,
    Started,
    SummaryWritten,
    Usage,
    UserMessage,
)
from clew.engine.handoff.surroundings import Surroundings
from clew.engine.progress import FromSubagent, Note, Progress, Retrying, Summarising
from clew.engine.quoting import from_clew, one_line, quote_piped, subject
from clew.engine.state import LogEvent
from clew.errors import ClewError
from clew.loop.context.repository import repository_state
from clew.loop.gate import Answer, Question
from clew.loop.input.intake import Intake
from clew.loop.loop import Loop
from clew.loop.resources.build import build_resources
from clew.loop.subagents.fork import inherit
from clew.loop.subagents.models import models_for
from clew.loop.subagents.report import Activity, Trouble, has_unread, report, report_limit, worktree_name
from clew.loop.subagents.role import SubagentRole
from clew.providers.variables import whole_number
from clew.session.journal import Journal
from clew.session.output import Output
from clew.session.session import Session
from clew.store.subagents import Card, log_of
from clew.system import git
from clew.system.threads import Stop, in_thread
from clew.version import VERSION
from clew.workspace.agents import AgentDefinition

LOOK_EVERY = 10.0  # seconds
_STALL = "CLEW_SUBAGENT_STALL_MS"
_STALL_MS = 900_000  # longer than a provider may stay silent, by default
_PURPOSE = "subagent "
_FIRST = "Your task, from the agent that started you, who is not the user:"
_FORKED = "You are now a fork of the conversation above, which goes on without you. Do only the task below."
_LATER = "A later message from the agent that started you. It outranks its earlier ones:"
_GO = Notice(
    "nudge", from_clew("Do what the latest message from the agent that started you asks, then report.")
)


class Launch(Struct, frozen=True):
    """What to run: a new subagent with its task, or an earlier one with a message."""

    card: Card
    definition: AgentDefinition
    text: str
    call_id: str = ""
    allowed: tuple[str, ...] = ()
    """A skill's rules."""
    piped: str = ""


class Subagent:
    def __init__(self, launch: Launch, parent: Loop) -> None:
        self.card = launch.card
        self.log = log_of(parent.session.journal.path, launch.card.id)
        self.is_listening = True
        """A message would still be read in this run."""
        self.opened = asyncio.Event()
        """Its log is open, or will never be."""
        self._launch, self._definition = launch, launch.definition
        self._parent, self._workspace = parent, parent.workspace
        self._loop: Loop | None = None
        self._early: list[str] = []
        """Messages that came before its log was open."""
        self._calls_made: list[str] = []
        self._heard_at = monotonic()
        self._questions = 0
        self._last_question = ""
        self._cleanup = AsyncExitStack()

    def so_far(self) -> str:
        return "".join(self._calls_made)

    def tell(self, message: str) -> None:
        if self._loop:
            self._loop.session.journal.record(Assigned(f"{_LATER}\n{message}"))
        else:
            self._early.append(message)

    async def run(self) -> Output:
        work = asyncio.create_task(self._work())
        work.add_done_callback(lambda _: self.opened.set())
        try:
            trouble = await self._watch(work)
        except asyncio.CancelledError:
            trouble = Trouble("Stopped")
        self.is_listening = False
        ending = asyncio.create_task(self._end(work, trouble))
        while not ending.done():  # a second interrupt must not leave its commands running
            with suppress(asyncio.CancelledError):
                await asyncio.wait([ending])
        return ending.result()

    async def _watch(self, work: asyncio.Task[None]) -> Trouble | None:
        """Until the work ends or stalls."""
        patience = (whole_number(self._workspace.env, _STALL, least=1) or _STALL_MS) / 1000
        while not work.done():
            if self._questions or self._waits_within_another_limit():
                self._heard_at = monotonic()
            if (left := self._heard_at + patience - monotonic()) <= 0:
                return Trouble(
                    "Stalled", f"It showed no progress for {patience:g} s ({_STALL}), so it was stopped."
                )
            await asyncio.wait([work], timeout=min(left, LOOK_EVERY))
        if error := work.exception():
            why = str(error) if isinstance(error, ClewError | OSError) else repr(error)
            return Trouble("Failed", one_line(why, 600))
        return None

    def _waits_within_another_limit(self) -> bool:
        """Its subagents have watchers of their own, and a command has its timeout, which may be longer."""
        if not (loop := self._loop):
            return False
        in_command = any(call and call.if_stopped for call in loop.session.state.unanswered.values())
        return in_command or any(job.kind == "agent" for job in loop.jobs.running)

    async def _work(self) -> None:
        intake = await self._open()
        self.opened.set()
        loop, piped = intake.loop, self._launch.piped
        loop.gate.allowed_this_turn = (*self._parent.gate.allowed_this_turn, *self._launch.allowed)
        await intake.wake("assigned", [Notice("piped", quote_piped(piped))] if piped else [])
        self._require_tools(loop)
        loop.notices.from_hooks(await loop.hooks.subagent_start())
        while True:
            loop.session.add_notice(_GO)
            ended = await loop.turn()
            if ended.ending != "completed" or not has_unread(loop.session.state):
                self.is_listening = False
                return
            await intake.wake("message")  # it came while the report was being written

    async def _open(self) -> Intake:
        parent = self._parent
        if self.card.isolated:
            await in_thread(self._check_out)
        role = SubagentRole(self._workspace, parent, self._definition, self.card.id)
        if role.memory:
            role.memory.adopt()
        journal = self._open_log(role)
        models = models_for(parent, self.card, self._definition)
        await models.settle(role.mode)
        resources = build_resources(
            role,
            models.current,
            None if models.connections.given else models.choice,
            masker=journal.masker,
            log=self.log,
            loop=lambda: loop,
            report=self._relay,
            given=parent.resources.given,
        )
        self._cleanup.push_async_callback(resources.close)
        session = Session(journal, models.current.capacity, resources.controls)
        ask = self._ask if parent.ask else None
        loop: Loop = Loop(session, models, resources, ask=ask, choose=None, attended=False)
        self._loop = loop
        self._cleanup.push_async_callback(loop.close, "other")
        for message in self._early:
            self.tell(message)
        return Intake(loop)

    def _open_log(self, role: SubagentRole) -> Journal:
        """Begins it, unless this is a resume, and records the task."""
        workspace, parent = self._workspace, self._parent.session.journal
        journal = Journal(self.log, self._relay, parent.masker)
        self._cleanup.callback(journal.close)
        if not journal.state.started:
            journal.next_id = self.card.forked_at or 1
            commit = git.head(workspace.root, workspace.env).commit
            started = journal.record(Started(FORMAT, VERSION, str(workspace.cwd), commit))
            if self.card.forked_at:
                inherit(journal, parent, started)
        if journal.state.assigned:
            opening = _LATER
        else:
            opening = f"{_FORKED}\n{role.guidance}\n\n{_FIRST}" if role.is_fork else _FIRST
        journal.record(Assigned(f"{opening}\n{self._launch.text}"))
        journal.record(ModeSet(role.mode))
        return journal

    def _check_out(self, _: Stop) -> None:
        from clew.loop.worktrees.worktrees import check_out

        self._workspace = check_out(self._workspace, worktree_name(self.card.id), from_head=True)

    def _require_tools(self, loop: Loop) -> None:
        named = [rule.partition("(")[0] for rule in self._definition.tools or ()]
        missing = [name for name in named if not loop.toolbox.may_have(name)]
        if self._definition.tools is not None and missing == named and not self._definition.mcp_servers:
            raise ClewError(
                f"{self._definition.path} leaves it no tool. It lists: {', '.join(named) or 'none'}."
            )
        if missing and not self._definition.read_only:
            self._parent.workspace.findings.warn(
                self._definition.path, f"it has no {', '.join(missing)} here."
            )

    async def _ask(self, question: Question) -> Answer:
        ask = self._parent.main.ask
        assert ask
        self._questions += 1
        self._last_question = f"May the subagent {self.card.id} run {subject(question.call)}?"
        try:
            asker = f"the subagent {self._definition.name} asks, for «{one_line(self.card.description, 60)}»"
            return await ask(replace(question, reason=f"{question.reason} ({asker})"))
        finally:
            self._questions -= 1
            self._heard_at = monotonic()

    def _relay(self, event: LogEvent | Progress) -> None:
        if not isinstance(event, Retrying | Summarising | Note | Assigned):
            self._heard_at = monotonic()
        parent = self._parent.session.journal
        parent.listener(
            FromSubagent(
                self.card.id, self._definition.name, self.card.description, self._launch.call_id, event
            )
        )
        match event:
            case Reply():
                self._calls_made += [f"{subject(call)}\n" for call in event.calls]
                self._charge(event)
            case SummaryWritten():
                self._charge(event.reply)
            case Spent():
                is_attributed = event.purpose.startswith(_PURPOSE)
                parent.record(
                    event if is_attributed else replace(event, purpose=_PURPOSE + self._definition.name)
                )
            case Allowed():
                parent.record(event)
            case UserMessage(queued=0):  # typed in refusing a call, and meant for the work as a whole
                for above in self._parent.lineage:
                    above.session.journal.record(Queued(event.text, f"{self._last_question} (Refused.)"))

    def _charge(self, reply: Reply) -> None:
        spent = Spent(reply.model, reply.usage or Usage(), _PURPOSE + self._definition.name, reply.cost)
        self._parent.session.journal.record(spent)

    async def _end(self, work: asyncio.Task[None], trouble: Trouble | None) -> Output:
        work.cancel()
        await asyncio.gather(work, return_exceptions=True)
        await self._cleanup.aclose()
        parent, begun = self._parent, self._parent.jobs.open[self.card.id].begun
        activity, around, kept = Activity(begun), Surroundings(), None
        if activity.ledger.runs and not self._definition.read_only:
            around = await in_thread(lambda _: repository_state(self._workspace, activity.state))
        if self._workspace is not parent.workspace:
            from clew.loop.worktrees.worktrees import remove_if_unchanged

            kept = await in_thread(lambda _: remove_if_unchanged(self._workspace))
        limit = report_limit(parent.workspace.env)
        return report(activity, parent.session, limit=limit, around=around, trouble=trouble, kept=kept)
