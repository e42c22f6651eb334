"""The whole agent, as the terminal, a script, an editor and a Python program all drive it."""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from msgspec.structs import replace

from clew.agent import worktree
from clew.agent.arguments import as_tool, checked, known_answer, one_at_a_time
from clew.agent.consent import require_allowed
from clew.agent.dispatch import Dispatch
from clew.agent.open_session import OpenSession, Run
from clew.agent.options import Options
from clew.agent.result import Result
from clew.commands.registry import Command
from clew.engine.events import JobBegun, Queued, Withdrawn
from clew.engine.masking import Masker
from clew.engine.progress import Progress
from clew.engine.size.budgets import Budgets
from clew.engine.state import LogEvent, State
from clew.engine.tasks import Tasks
from clew.errors import ClewError
from clew.loop.gate import Answer, Question
from clew.loop.loop import Loop
from clew.loop.menus import Menu, Picked
from clew.loop.models.connections import Connections
from clew.loop.models.costs import CostTracker
from clew.loop.models.models import Models
from clew.loop.unattended.schedule import Clock
from clew.permissions.modes import parse_mode
from clew.providers.model import Model
from clew.session.journal import Listener
from clew.store import catalogue
from clew.store.tasks import TaskList
from clew.tools.base import Tool
from clew.workspace.workspace import Workspace

if TYPE_CHECKING:
    from clew.loop.input.attachments import Attachment

__all__ = ["Agent", "Result"]


class Agent:
    """A session with a model, its tools and the project's files. Use it with `async with`, or call `run`."""

    def __init__(
        self,
        options: Options | None = None,
        listener: Listener | None = None,
        *,
        ask: Callable[[Question], Awaitable[Answer] | Answer] | None = None,
        choose: Callable[[Menu], Awaitable[Picked | None] | Picked | None] | None = None,
        tools: Sequence[Callable[..., Any] | Tool[Any]] = (),
        model: Model | None = None,
        clock: Clock | None = None,
    ) -> None:
        """Without `ask`, a call that needs approval is denied. `model` overrides the options' choice.

        `tools` run unasked, unless a rule or plan mode says otherwise.
        """
        given = tuple(map(as_tool, tools))
        options = worktree.enter(checked(options or Options()))
        self.workspace = _workspace(options, given)
        if self.workspace.wants_worktree and options.resume is None and not options.continue_latest:
            options = worktree.enter(replace(options, worktree=""))
            self.workspace = _workspace(options, given)
        masker = Masker(self.workspace.env)
        for server in self.workspace.scopes.servers():  # a server may echo its own token
            masker.learn({**server.env, **server.headers})
        self._listeners = [listener] if listener else []
        asking = asyncio.Lock()
        self._run = run = Run(
            options=options,
            workspace=self.workspace,
            masker=masker,
            connections=Connections(
                self.workspace, masker, self._announce, CostTracker(options.max_budget_usd), model
            ),
            listener=self._announce,
            ask=one_at_a_time(ask, asking, known_answer),
            choose=one_at_a_time(choose, asking),
            tools=given,
            clock=clock or Clock(),
        )
        first = OpenSession(run, self._first_log(), "fork" if options.fork_session else None)
        self._dispatch = Dispatch(run, first)
        self._busy = asyncio.Lock()
        self._work: asyncio.Task[Result] | None = None
        self._cleanup: AsyncExitStack | None = None
        self._thread: int | None = None
        """The thread of the event loop that it is open in. None unless it is open."""

    async def __aenter__(self) -> Self:
        if self._cleanup:
            raise ClewError("An agent is opened once. To go on, make another with Options(resume=…).")
        async with AsyncExitStack() as cleanup:
            cleanup.push_async_callback(self._leave_worktree)
            cleanup.push_async_callback(self._run.connections.close)
            reason = "prompt_input_exit" if self._run.options.interactive else "other"
            cleanup.push_async_callback(lambda: self._open.close(reason))
            await self._open.start()
            if self._run.options.name is not None:
                catalogue.rename(self._open.journal.path, self._run.options.name)
            self._cleanup, self._thread = cleanup.pop_all(), threading.get_ident()
        return self

    async def __aexit__(self, *_: object) -> None:
        assert self._cleanup
        self._thread = None  # a message that waits for the turn in progress must not begin the next
        async with self._cleanup:
            if work := self._work:
                work.cancel()
                await asyncio.wait([work])

    def run(self, text: str) -> Result:
        """For a program with no event loop: opens the agent, works on one message, and closes it."""

        async def once() -> Result:
            async with self:
                return await self.send(text)

        with suppress(RuntimeError):
            asyncio.get_running_loop()
            raise ClewError("An event loop is running. Use `async with agent`, and `await agent.send(…)`.")
        return asyncio.run(once())

    async def send(
        self, text: str, *, piped: str = "", attachments: "Sequence[Attachment]" = (), literal: bool = False
    ) -> Result:
        """Run a slash command, or work on a message until the model answers. It waits for a turn in progress.

        `piped` and `attachments` are data that goes with the message, and have none of the user's authority.
        In a `literal` message, neither `/` nor `@` means anything.
        """
        command = self.command_in(_required(text))
        if command and not literal and command.any_time and self.is_busy:
            return await self._dispatch.run_command(command, text, piped, in_mid_turn=True)
        return await self._exclusively(
            lambda: self._dispatch.handle(text, piped, attachments, literal=literal)
        )

    async def stream(
        self, text: str, *, piped: str = "", attachments: "Sequence[Attachment]" = ()
    ) -> AsyncIterator[LogEvent | Progress | Result]:
        """As `send`, with each event as it happens and the result last. Closing it early interrupts."""
        events: asyncio.Queue[LogEvent | Progress | None] = asyncio.Queue()
        self._listeners.append(events.put_nowait)
        turn = asyncio.create_task(self.send(text, piped=piped, attachments=attachments))
        turn.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while (event := await events.get()) is not None:
                yield event
            yield turn.result()
        finally:
            self._listeners.remove(events.put_nowait)
            turn.cancel()
            await asyncio.wait([turn])

    async def shell(self, command: str) -> Result:
        """Runs a command of the user's own. Its output joins the conversation as data, and begins no turn."""

        async def run() -> Result:
            return Result("completed", await self._open.intake.shell(command), from_command=True)

        return await self._exclusively(run)

    async def wait_for_work(self) -> None:
        """Between turns: returns when there is something for `go_on`. It may be cancelled at any time."""
        await self._dispatch.wait_for_work()

    async def go_on(self) -> Result:
        """A turn without a new message: for a job's result, a repeated prompt, or work that was cut off."""
        return await self._exclusively(self._dispatch.wake)

    def interrupt(self) -> None:
        """Stops the step and its children, from any thread. The turn's result is "interrupted"."""
        if not (work := self._work):
            return
        if threading.get_ident() == self._thread:
            work.cancel()
        else:
            work.get_loop().call_soon_threadsafe(work.cancel)

    def queue(self, text: str) -> None:
        """A message while the agent works. It is saved at once, and delivered before the next tool runs."""
        self.loop.session.journal.record(Queued(_required(text)))
        self.user_is_back()

    def unqueue(self) -> list[str]:
        """Takes back the messages that have not been delivered."""
        waiting = [each for each in self.state.queued if not each.asked]
        for each in waiting:
            self.loop.session.journal.record(Withdrawn(each.id))
        return [each.text for each in waiting]

    def user_is_back(self) -> None:
        """Gives up an idle compaction in progress. Sending or queueing anything does so too."""
        if self._open.is_begun:
            self._open.idle.user_is_back()

    def to_background(self) -> bool:
        """The command that the agent waits for goes on as a job. False if it waits for none."""
        return self._open.is_begun and self.loop.jobs.release()

    def set_mode(self, name: str) -> None:
        """Changes the permission mode, from the next call on. It may be used in mid-turn."""
        mode, warning = parse_mode(name)
        require_allowed(self.workspace, mode)
        self._open.set_mode(mode)
        self._run.warn(warning)

    async def set_model(self, name: str | None) -> None:
        """From the next request on, in mid-turn too. One that cannot be connected to changes nothing."""
        choice = replace(self.models.choice, model=name)
        await self.models.connections.to(choice)
        self.models.choice = choice

    def set_effort(self, level: str) -> None:
        """From the next request on, in mid-turn too. It is not saved."""
        self.models.choice = replace(self.models.choice, effort=level)

    def command_in(self, text: str) -> Command | None:
        return self._dispatch.command_in(text)

    def is_message(self, text: str) -> bool:
        """Neither a command nor a skill, and so fit for `queue`."""
        return self._dispatch.invocation(text) is None

    def mask(self, text: str) -> str:
        return self._run.masker.mask(text)

    @property
    def is_busy(self) -> bool:
        return self._busy.locked()

    @property
    def log(self) -> Path:
        return self._open.log

    @property
    def session_id(self) -> str:
        return self.log.stem

    @property
    def model(self) -> Model:
        return self._open.models.current

    @property
    def models(self) -> Models:
        return self._open.models

    @property
    def mode(self) -> str:
        return self._open.mode

    @property
    def state(self) -> State:
        return self._open.state

    @property
    def loop(self) -> Loop:
        return self._open.loop

    @property
    def tasks(self) -> Tasks:
        """The task list as it is now, with other sessions' changes. Raises TaskError if it is damaged."""
        return TaskList.of(self.log, self.workspace.env).read()

    @property
    def jobs(self) -> list[JobBegun]:
        """The background jobs that are running."""
        return self.loop.jobs.running if self._open.is_begun else []

    @property
    def prompts(self) -> dict[str, str]:
        """The MCP servers' prompts that are known so far, each with its description."""
        servers = self._open.resources.toolbox.servers
        return {
            name: prompt.description or " ".join(prompt.arguments)
            for name, (_, prompt) in (servers.prompts() if servers else {}).items()
        }

    @property
    def compacts(self) -> bool:
        return self._open.resources.controls.automatic

    @property
    def budgets(self) -> Budgets:
        return self.state.budgets(self.model.capacity, self._open.resources.controls)

    @property
    def _open(self) -> OpenSession:
        return self._dispatch.open

    async def _exclusively(self, work: Callable[[], Coroutine[Any, Any, Result]]) -> Result:
        """Runs it once no other work does, in a task that `interrupt` can cancel."""
        self.user_is_back()
        async with self._busy:
            if self._thread is None:
                raise ClewError("The agent is not open. Use it inside `async with`.")
            self._work = asyncio.create_task(work())
            try:
                return await self._work
            except asyncio.CancelledError:
                if (task := asyncio.current_task()) and task.cancelling():
                    raise
                return Result("interrupted", "Interrupted.")
            finally:
                self._work = None
                self._run.warn()

    def _announce(self, event: LogEvent | Progress) -> None:
        for listener in self._listeners:
            listener(event)

    async def _leave_worktree(self) -> None:
        self._run.warn(await worktree.leave(self.workspace, self._run.options, self._run.choose))

    def _first_log(self) -> Path:
        options, project, cwd = self._run.options, self.workspace.project_folder, self.workspace.cwd
        if options.resume is not None:
            log = catalogue.named_log(project, cwd, options.resume)
        elif options.continue_latest:
            log = catalogue.latest_log(project, cwd)
        else:
            return catalogue.new_log(options.session_folder or project, options.session_id)
        if options.fork_session or options.session_folder:
            return catalogue.branch(log, options.session_id, options.session_folder)
        return log


def _required(text: str) -> str:
    if not text.strip():
        raise ClewError("The message is empty. Say what you want done.")
    return text


def _workspace(options: Options, given: Sequence[Tool[Any]]) -> Workspace:
    allowed = (*options.flags.allowed_tools, *(tool.name for tool in given))
    return Workspace(options.cwd, options.env, replace(options.flags, allowed_tools=allowed))
