"""The subagents of one loop. Each is a job; one in the foreground is a job that its caller waits for."""

import asyncio

from msgspec.structs import replace

from clew.engine.events import JobBegun, ToolCall
from clew.engine.quoting import one_line
from clew.errors import ClewError
from clew.hooks.outcome import NOTHING
from clew.loop.context.repository import note_prior_deletions
from clew.loop.loop import Loop
from clew.loop.subagents.definitions import subagent_types, type_named
from clew.loop.subagents.subagent import Launch, Subagent
from clew.loop.subagents.tools import AgentInput, MessageInput
from clew.permissions.access import Harmless
from clew.session.output import Output
from clew.store.subagents import Card, agent_of, cards, keep_card, new_id
from clew.tools import jobs
from clew.tools.skill import Invocation
from clew.workspace import fields
from clew.workspace.agents import AgentDefinition
from clew.workspace.skills.file import Grants

AT_ONCE = 20  # as in Claude Code


class Subagents:
    def __init__(self, loop: Loop) -> None:
        self._loop, self._workspace, self._journal = loop, loop.workspace, loop.session.journal
        self.running: dict[str, Subagent] = {} if loop is loop.main else loop.main.subagents.running
        """The whole session's, at every depth."""

    async def start(self, call: AgentInput, call_id: str) -> Output:
        if not call.prompt.strip():
            raise ClewError("`prompt` is empty. Say what the subagent should do.")
        definition = self._type(call.subagent_type)
        card = self._new_card(definition, call.description)
        isolated = card.isolated or call.isolation is not None
        card = replace(card, name=call.name.strip(), model=call.model, isolated=isolated)
        return await self._run(Launch(card, definition, call.prompt, call_id), call.run_in_background)

    async def send(self, call: MessageInput, call_id: str) -> Output:
        if not call.message.strip():
            raise ClewError("`message` is empty.")
        card = self._card(call.to.strip())
        if (running := self.running.get(card.id)) and running.is_listening:
            running.tell(call.message)
            return Output(f"Subagent {card.id} is running, and will read it before its next step.")
        definition, grants = self._type(card.type), Grants()
        if card.skill:
            if not (skill := self._workspace.skills.named(card.skill)):
                raise ClewError(f"Subagent {card.id} ran the skill {card.skill}, which is gone.")
            grants = self._workspace.skills.grants(skill)
        await self._require_permission(definition, call_id)
        launch = Launch(card, _with_skill(definition, grants), call.message, call_id)
        return await self._run(launch, call.run_in_background)

    async def run_skill(self, invoked: Invocation, call_id: str, *, piped: str = "") -> Output:
        """For one with `context: fork`. Its body is the subagent's task."""
        document = self._workspace.skills.chosen(invoked.section.name, by_user=not call_id).document
        definition = _with_skill(self._type(document.frontmatter.text("agent")), invoked)
        await self._require_permission(definition, call_id)
        name = invoked.section.name
        card = replace(self._new_card(definition, f"/{name}"), skill=name)
        launch = Launch(card, definition, invoked.section.text, call_id, invoked.allowed_tools, piped)
        wanted = fields.switch(document, "background", self._workspace.findings, default=True)
        return await self._run(launch, wanted and self._loop.attended)

    async def run_typed_skill(self, invoked: Invocation, piped: str) -> None:
        session = self._loop.session
        output = await self.run_skill(invoked, "", piped=piped)
        opening = (
            f"/{invoked.section.name} runs in a subagent, so do not do its work. Tell the user its result."
        )
        session.add_output("job", opening, output, session.budgets.batch)
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError

    def _type(self, name: str) -> AgentDefinition:
        if not (definition := type_named(self._workspace, name)):
            known = ", ".join(subagent_types(self._workspace))
            raise ClewError(f"There is no subagent type {one_line(name, 60)!r}. The types are: {known}.")
        return definition

    def _card(self, name: str) -> Card:
        own = [card for card in cards(self._journal.path) if card.parent == agent_of(self._journal.path)]
        for card in reversed(own):  # a name that was given twice means the later one
            if name and name in (card.id, card.name):
                return card
        known = ", ".join(
            f"{card.id} ({card.name or one_line(card.description, 40)})" for card in own[-AT_ONCE:]
        )
        raise ClewError(f"You have started no subagent {one_line(name, 60)!r}. Yours are: {known or 'none'}.")

    def _new_card(self, definition: AgentDefinition, description: str) -> Card:
        log = self._journal.path
        return Card(
            new_id(log),
            definition.name,
            self._journal.masker.mask(one_line(description, 100)),
            parent=agent_of(log),
            isolated=definition.isolation is not None,
            forked_at=self._journal.next_id if definition.forks else 0,
        )

    async def _require_permission(self, definition: AgentDefinition, call_id: str) -> None:
        """A rule on the Agent tool also covers a start by a skill or by SendMessage."""
        call, gate = ToolCall(call_id, "Agent", {"subagent_type": definition.name}), self._loop.gate
        refusal = await gate.settle(call, gate.decision(call, Harmless(definition.name), NOTHING))
        if not isinstance(refusal, ToolCall):
            raise ClewError(refusal.text)

    async def _run(self, launch: Launch, in_background: bool) -> Output:
        loop, card = self._loop, launch.card
        if len(self.running) >= AT_ONCE:
            raise ClewError(f"{AT_ONCE} subagents are running, which is the most. Wait for one to end.")
        if not launch.definition.read_only:
            note_prior_deletions(self._workspace, self._journal)
        subagent = Subagent(launch, loop)
        begun = JobBegun(card.id, "agent", f"{card.type}: {card.description}", str(subagent.log))
        if not subagent.log.exists():  # cards are in the order in which they were written
            keep_card(self._journal.path, card)
        loop.jobs.start(begun, subagent.run(), subagent.so_far)
        task = loop.jobs.open[card.id].task
        self.running[card.id] = subagent
        task.add_done_callback(lambda _: self.running.pop(card.id))

        try:
            if not jobs.allowed(self._workspace.env):
                await asyncio.wait([task])
            elif in_background or launch.definition.background:
                await subagent.opened.wait()  # a fork must see the view as it is now
            else:
                await loop.jobs.wait(task, None)
        except asyncio.CancelledError:  # what it did until now must still reach the ledger
            await asyncio.shield(loop.jobs.stop(card.id, "as the turn was interrupted"))
        if task.done():
            return loop.jobs.take(card.id)
        return Output(
            f"Subagent {card.id} runs in the background. Its report will arrive by itself, so do not poll."
        )


def _with_skill(definition: AgentDefinition, skill: Grants) -> AgentDefinition:
    return replace(
        definition,
        disallowed_tools=(*definition.disallowed_tools, *skill.disallowed_tools),
        hooks=(*definition.hooks, *skill.hooks),
        model=skill.model or definition.model,
        effort=skill.effort or definition.effort,
    )
