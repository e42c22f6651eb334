"""The loop's side of a compaction: the model writes the summary, and hooks run before and after."""

from clew.engine.events import Reply
from clew.engine.request import Request
from clew.hooks.hooks import Hooks
from clew.loop.input.notices import Notices
from clew.loop.models.models import Models
from clew.providers.errors import ContextOverflowError, ProviderError, UnavailableError
from clew.session.host import SummariserError, SummaryRefusedError, SummaryTooLargeError, Trigger
from clew.session.journal import Journal


class CompactionHost:
    def __init__(self, models: Models, journal: Journal, hooks: Hooks, notices: Notices) -> None:
        self._models = models
        self._journal = journal
        self._hooks = hooks
        self._notices = notices

    async def summarise(self, request: Request, patience: float) -> Reply:
        try:
            # Nothing is reported: a summary is not the agent talking, and may be written while it does.
            return await self._models.current.reply(request, lambda _: None, patience=patience)
        except ContextOverflowError as error:
            raise SummaryTooLargeError(str(error), error.window) from error
        except UnavailableError as error:
            raise SummariserError(str(error)) from error
        except ProviderError as error:
            raise SummaryRefusedError(str(error)) from error

    async def objection(self, trigger: Trigger, focus: str) -> str | None:
        outcome = await self._hooks.pre_compact(trigger, focus)
        reason = outcome.stop if outcome.block is None else outcome.block
        return None if reason is None else f"A PreCompact hook blocked the compaction: {reason}"

    async def compacted(self, trigger: Trigger) -> None:
        state = self._journal.state
        await self._hooks.post_compact(trigger, state.summary.text or state.summary.render())
        await self._hooks.instructions_loaded(state.preamble.sections, "compact")
        self._notices.from_hooks(await self._hooks.session_start("compact"))
