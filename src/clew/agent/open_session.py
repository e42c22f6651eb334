"""One session, and all that runs for it. A new one is kept only once it holds something of the user's."""

from contextlib import AsyncExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import Struct

from clew.agent.consent import refuse_unguarded_run, starting_mode, withheld_warning
from clew.agent.options import Options, model_choice
from clew.engine.events import FORMAT, ModeSet, Started
from clew.engine.masking import Masker
from clew.engine.progress import Note
from clew.engine.state import State
from clew.loop.context.idle_compaction import IdleCompaction
from clew.loop.gate import Ask
from clew.loop.input.intake import Intake
from clew.loop.loop import Loop
from clew.loop.menus import Choose
from clew.loop.models.connections import Connections
from clew.loop.models.models import Models
from clew.loop.resources.build import build_resources, main_role
from clew.loop.unattended.schedule import Clock
from clew.providers.choice import Choice
from clew.session.journal import Journal, Listener
from clew.session.mending import mend
from clew.session.session import Session
from clew.store.catalogue import remove
from clew.system import git
from clew.tools.base import Tool
from clew.version import VERSION
from clew.workspace.workspace import Workspace


class Run(Struct, frozen=True):
    """What stays the same when the user moves to another session."""

    options: Options
    workspace: Workspace
    masker: Masker
    connections: Connections
    listener: Listener
    ask: Ask | None
    choose: Choose | None
    tools: tuple[Tool[Any], ...]
    clock: Clock
    warned: set[str] = set()

    def warn(self, *warnings: str | None) -> None:
        """Shows these, and any that loading the user's files has added, unless they were shown before."""
        for warning in filter(None, (*warnings, *self.workspace.warnings)):
            if warning not in self.warned:
                self.warned.add(warning)
                self.listener(Note(warning))


class OpenSession:
    def __init__(self, run: Run, log: Path, source: str | None = None) -> None:
        """`source` is for SessionStart hooks: "clear", "resume" or "fork"."""
        self.log = log
        self._run, self._source = run, source
        self._is_new = not log.exists()
        self._mode = "default"
        self._cleanup = AsyncExitStack()

    async def start(self, choice: Choice | None = None, mode: str | None = None) -> None:
        """`choice` and `mode` carry over from the session that is being left."""
        run, workspace = self._run, self._run.workspace
        state = State() if self._is_new else self.journal.state
        warning = None
        if not mode:
            mode, warning = starting_mode(run.options, workspace, None if self._is_new else state.mode)
        self._mode = mode
        if not run.ask:
            refuse_unguarded_run(workspace, self._mode, state.allowed)
        self.models = Models(choice or model_choice(run.options, workspace, state.model), run.connections)
        await self.models.settle(self._mode)
        self.resources = build_resources(
            main_role(workspace),
            self.models.current,
            None if run.connections.given else self.models.choice,
            masker=run.masker,
            log=self.log,
            loop=lambda: self.loop,
            report=run.listener,
            has_user=run.choose is not None,
            given=run.tools,
        )
        self._cleanup.push_async_callback(self.resources.close)
        run.warn(warning, *self.resources.warnings, *withheld_warning(workspace))

    @property
    def is_begun(self) -> bool:
        """Whether its loop exists. That is made on first use, as making it writes to the log."""
        return "intake" in vars(self)

    @property
    def loop(self) -> Loop:
        return self.intake.loop

    @cached_property
    def idle(self) -> IdleCompaction:
        return IdleCompaction(self.loop, self._run.clock)

    @property
    def mode(self) -> str:
        return self.journal.state.mode if self.is_begun else self._mode

    @property
    def state(self) -> State:
        """Before the first message, what that message would find."""
        if self.log.exists() and self.journal.state.preamble.sections:
            return self.journal.state
        return self.resources.sources.first_state(self.mode)

    def set_mode(self, mode: str) -> None:
        self._mode = mode
        if self.is_begun and self.journal.state.mode != mode:
            self.journal.record(ModeSet(mode))

    @cached_property
    def journal(self) -> Journal:
        journal = Journal(self.log, self._run.listener, self._run.masker)
        self._cleanup.callback(self._close_journal, journal)
        return journal

    @cached_property
    def intake(self) -> Intake:
        run, workspace, journal = self._run, self._run.workspace, self.journal
        mend(journal)
        if not journal.state.started:
            commit = git.head(workspace.root, workspace.env).commit
            journal.record(Started(FORMAT, VERSION, str(workspace.cwd), commit, run.options.interactive))
        if journal.state.mode != self._mode:
            journal.record(ModeSet(self._mode))
        session = Session(journal, self.models.current.capacity, self.resources.controls)
        loop = Loop(
            session,
            self.models,
            self.resources,
            ask=run.ask,
            choose=run.choose,
            attended=run.options.interactive,
        )
        return Intake(loop, self._source)

    async def close(self, reason: str) -> None:
        async with self._cleanup:
            if self.is_begun:
                await self.loop.close(reason)

    def _close_journal(self, journal: Journal) -> None:
        journal.close()
        # It would become the latest session, and so the one that --continue goes on with.
        if self._is_new and journal.state.is_empty:
            remove(self.log)
