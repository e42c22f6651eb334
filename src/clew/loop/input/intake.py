"""All that happens to a message before the model sees it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from clew.engine.events import Notice, Preamble, Section, ToolCall, TurnEnded, Woke
from clew.engine.quoting import one_line
from clew.errors import ClewError
from clew.hooks.hooks import Outcome
from clew.loop.calls import call_context, with_live_output
from clew.loop.context.repository import note_prior_deletions
from clew.loop.input import skills
from clew.loop.input.user_messages import add_message, deliver_queued, why_blocked
from clew.loop.loop import Loop
from clew.tools.base import ToolError

if TYPE_CHECKING:
    from clew.loop.input.attachments import Attachment


class Intake:
    def __init__(self, loop: Loop, source: str | None = None) -> None:
        """`source` is what a SessionStart hook is told, unless that is plain from the log."""
        self.loop = loop
        self._source = source
        self._begun = False

    async def prepare(self) -> Preamble:
        """Closes what a kill left open, and fits the view to the model. Returns the preamble, read afresh."""
        loop, session = self.loop, self.loop.session
        session.abandon_calls()
        if session.state.is_working:
            session.journal.record(TurnEnded("interrupted"))
        loop.ladder.take_edit()
        loop.models.end_turn()  # a skill's model, if its message never began a turn
        preamble = await loop.fit()
        loop.background.report_lost()
        return preamble

    async def wake(self, cause: str, notices: Sequence[Notice] = ()) -> None:
        """Opens a turn that no message of the user's begins, such as for a job's result."""
        loop = self.loop
        preamble = await self._open()
        loop.session.journal.record(Woke(cause))
        loop.notices.at_turn(preamble)
        await skills.preload(loop)
        for notice in notices:
            loop.session.add_notice(notice)

    async def _open(self) -> Preamble:
        preamble = await (self.prepare() if self._begun else self._begin())
        self.loop.ladder.doubt_count()
        self.loop.ladder.require_room()
        return preamble

    async def _begin(self) -> Preamble:
        """At this process's first message. A command alone, such as /context, begins nothing."""
        loop, state = self.loop, self.loop.session.state
        self._begun = True
        loop.workspace.adopt_memory()
        # First, since a hook may write the very files that are about to be read.
        started = await loop.hooks.session_start(
            self._source or ("resume" if state.words.said else "startup")
        )
        preamble = await self.prepare()
        loop.notices.from_hooks(started)
        await loop.hooks.instructions_loaded(preamble.sections, "session_start")
        known = loop.workspace.skills
        for skill in filter(None, map(known.named, state.skills)):
            loop.hooks.adopt(known.grants(skill).hooks)
        return preamble

    async def shell(self, command: str) -> str:
        """Runs what the user typed, unasked. The model reads of it with the next message."""
        loop = self.loop
        await self._open()
        call, bash = await loop.toolbox.resolve(ToolCall("", "Bash", {"command": command}))
        note_prior_deletions(loop.workspace, loop.session.journal)
        try:
            output = await bash.run(
                bash.parse(call.input), with_live_output(call_context(loop), loop.session)
            )
        except ToolError as error:
            raise ClewError(str(error)) from error
        opening = f"The user ran this themselves: `{one_line(command, 2_000)}`. {output.outcome}. It printed:"
        notice = loop.session.add_output("shell", opening, output, loop.session.budgets.output)
        printed = notice.text.partition("\n")[2].removesuffix("</notice>")
        return "\n".join(filter(None, [printed, output.outcome if output.is_error else ""]))

    async def receive(
        self,
        text: str,
        piped: str,
        command: tuple[str, str] | None,
        given: "Sequence[Attachment]" = (),
        *,
        again: bool = False,
        literal: bool = False,
    ) -> None:
        """Adds the user's message, and after it whatever the model should know as it reads that.

        `command` is the name and arguments of the skill or MCP prompt that the message invokes.
        `again` is for a later run of /loop. Its prompt is not added, as copies would crowd out other words.
        """
        loop, session = self.loop, self.loop.session
        preamble = await self._open()
        loop.gate.allowed_this_turn = loop.gate.denied_this_turn = ()
        await deliver_queued(loop)  # what an interrupt or a kill left waiting was said first
        hooked = [_unless_blocked(await loop.hooks.user_prompt_submit(f"{text}\n{piped}" if piped else text))]
        attached: list[Section] = [] if literal else await loop.toolbox.mentioned(text)
        forked = None
        if command:
            hooked.append(_unless_blocked(await loop.hooks.user_prompt_expansion(*command, text)))
            if command[0].startswith("mcp__"):
                attached.append(await loop.toolbox.prompt(*command))
            elif loop.resources.forks(command[0]):
                forked = await skills.expand(loop, *command, by_user=True)
            else:
                attached.append(await skills.load(loop, *command, by_user=True))
        if again:
            session.journal.record(Woke("loop"))
        else:
            await add_message(loop, text, piped, given, literal=literal)
        loop.notices.at_turn(preamble)
        await skills.preload(loop)
        for section in attached:
            session.add_notice(section.as_notice())
        loop.notices.from_hooks(*hooked)
        if forked:
            await loop.subagents.run_typed_skill(forked, piped)


def _unless_blocked(outcome: Outcome) -> Outcome:
    if blocked := why_blocked(outcome):
        raise ClewError(blocked)
    return outcome
