"""The parts of one conversation, the main one or a subagent's. `turn.py` has the step that uses them."""

import asyncio
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from clew.engine.events import ModelSet, Preamble, TurnEnded
from clew.errors import ClewError
from clew.hooks.hooks import Hooks
from clew.loop.context.compaction_host import CompactionHost
from clew.loop.failures import ending_for, failure_kind
from clew.loop.gate import Ask, Gate
from clew.loop.input.background import Background
from clew.loop.input.notices import Notices
from clew.loop.menus import Choose
from clew.loop.models.models import Models
from clew.loop.models.side_questions import SideQuestions
from clew.loop.resources.resources import Resources
from clew.loop.turn import Turn
from clew.providers.errors import ProviderError
from clew.providers.model import Model
from clew.session.ladder import Ladder
from clew.session.session import Session
from clew.tools.toolbox import Toolbox

if TYPE_CHECKING:
    from clew.loop.subagents.manager import Subagents

_SERVER_DELAY = 0.05  # seconds: by then the first request is out, and loading MCP cannot hold it up


class Loop:
    def __init__(
        self,
        session: Session,
        models: Models,
        resources: Resources,
        *,
        ask: Ask | None,
        choose: Choose | None,
        attended: bool,
    ) -> None:
        """`attended`: a front end stays after the turn, so results that come later can wake the agent."""
        journal = session.journal
        self.session, self.models, self.resources = session, models, resources
        self.ask, self.choose, self.attended = ask, choose, attended
        self.workspace, self.jobs = resources.workspace, session.jobs
        self.toolbox: Toolbox = resources.toolbox
        self.side_questions = SideQuestions(models, journal)
        self.hooks: Hooks = Hooks(self.workspace, journal, self.side_questions.ask)
        resources.role.attach(self.hooks)
        self.gate: Gate = Gate(resources, journal, self.hooks, ask)
        self.notices: Notices = Notices(session, resources, self.hooks)
        self.background = Background(session, attended=attended)
        self.ladder = Ladder(
            session, resources.sources, CompactionHost(models, journal, self.hooks, self.notices)
        )
        self._fitted: ModelSet | None = None
        parent = resources.role.parent
        self.lineage: tuple[Loop, ...] = (self, *parent.lineage) if parent else (self,)
        """This loop, its parent, and so on up to the main conversation."""
        self.first_mode = session.state.mode
        self.concluded: TurnEnded | None = None
        """Set by a tool after which the model is not to be asked again."""

    @property
    def model(self) -> Model:
        return self.models.current

    @property
    def main(self) -> "Loop":
        return self.lineage[-1]

    @cached_property
    def subagents(self) -> "Subagents":
        from clew.loop.subagents.manager import Subagents

        return Subagents(self)

    async def fit(self) -> Preamble:
        """Adapts the tools and the view to the model now wanted. Returns the preamble, read afresh."""
        session, resources = self.session, self.resources
        choice, before = await self.models.settle(session.state.mode), session.state.model
        if choice != self._fitted:
            self._fitted = choice
            resources.refit(self.model.capacity, small=self.model.small)
            session.refit(self.model.capacity, resources.controls)
        # A learnt window that leaves no room is worth asking the server about again.
        mislearnt = session.state.real_window and not session.budgets.workable
        if not before or mislearnt or replace(before, id=0, at=0.0) != choice:
            session.journal.record(choice)
        await self.toolbox.prepare()
        preamble = resources.sources.preamble(session.state)
        self.ladder.prepare(preamble, model_changed=before is not None and before.model != choice.model)
        return preamble

    def reload_controls(self) -> None:
        """Takes in the settings on compaction, for the current model."""
        capacity = self.model.capacity
        self.resources.controls = self.workspace.controls(capacity.model)
        self.session.refit(capacity, self.resources.controls)

    async def fit_if_model_changed(self) -> None:
        if await self.models.settle(self.session.state.mode) != self._fitted:
            await self.fit()

    async def turn(self, max_steps: int | None = None) -> TurnEnded:
        """Works on what was just added. However it ends, the session can go on."""
        servers = asyncio.get_running_loop().call_later(_SERVER_DELAY, self.toolbox.start)
        try:
            ended = await Turn(self).run(max_steps)
        except asyncio.CancelledError:
            self.session.journal.record(TurnEnded("interrupted"))
            raise
        except ClewError as error:
            ended = TurnEnded(ending_for(error), str(error))
            if isinstance(error, ProviderError):
                await self._after_failure(error)
        finally:
            servers.cancel()
            followed_skill = self.models.follows_skill
            self.models.end_turn()
        ended = self.session.journal.record(ended)
        if followed_skill and self.attended:  # the screen and the next command must have the session's model
            await self.fit()
        return ended

    async def _after_failure(self, error: ProviderError) -> None:
        if self.models.give_up_unproven(self.session.journal, error):
            with suppress(ClewError):  # the turn's own failure is the one to report
                await self.fit()
        await self.hooks.stop_failure(failure_kind(error.status), str(error))

    async def close(self, reason: str) -> None:
        await self.background.close()
        await self.ladder.close()
        await self.hooks.session_end(reason)
        await self.hooks.close()
