"""Invoking a skill in a conversation, under its permissions and hooks."""

from functools import partial

from msgspec.structs import replace

from clew.engine.events import Section
from clew.engine.progress import Note
from clew.errors import ClewError
from clew.loop.calls import call_context
from clew.loop.loop import Loop
from clew.providers.choice import Choice
from clew.store.subagents import log_of
from clew.tools.skill import Invocation, invoke
from clew.workspace.skills.file import Grants


async def expand(loop: Loop, name: str, arguments: str, *, by_user: bool = False) -> Invocation:
    """Its body, with arguments and shell substitutions filled in. Nothing is put in force."""
    return await invoke(
        loop.workspace,
        name,
        arguments,
        by_user=by_user,
        session_id=log_of(loop.session.journal.path, "").stem,
        may_run=partial(loop.gate.may_run, context=call_context(loop)),
        env=loop.hooks.env,
        effort=loop.workspace.effort,
    )


async def load(loop: Loop, name: str, arguments: str, *, by_user: bool = False) -> Section:
    """Expands it, puts its rules, hooks, model and effort in force, and returns its body."""
    skill = await expand(loop, name, arguments, by_user=by_user)
    _grant(loop, skill)
    if skill.model or skill.effort:
        await _use_its_model(loop, skill)
    return skill.section


async def preload(loop: Loop) -> None:
    """Puts the skills that an agent's definition lists in force, and adds those that are not in view.

    The definition chooses the model, so theirs is not used.
    """
    if not (definition := loop.resources.role.definition):
        return
    known = loop.workspace.skills
    for name in definition.skills:
        try:
            if (found := known.named(name)) and found.name in loop.session.state.told.get("skill", {}):
                _grant(loop, known.grants(found))
            else:
                skill = await expand(loop, name, "")
                _grant(loop, skill)
                loop.session.add_notice(skill.section.as_notice())
        except ClewError as error:
            loop.main.workspace.findings.warn(definition.path, f"a skill is not preloaded. {error}")


def _grant(loop: Loop, grants: Grants) -> None:
    gate = loop.gate
    gate.allowed_this_turn = tuple(dict.fromkeys((*gate.allowed_this_turn, *grants.allowed_tools)))
    gate.denied_this_turn = tuple(dict.fromkeys((*gate.denied_this_turn, *grants.disallowed_tools)))
    loop.hooks.adopt(grants.hooks)


async def _use_its_model(loop: Loop, skill: Invocation) -> None:
    models, tell = loop.models, loop.session.journal.listener
    choice = replace(models.active, effort=skill.effort or models.active.effort)
    try:
        choice = await _with_usable_model(loop, choice, skill.model)
    except ClewError as error:
        tell(Note(f"The skill {skill.section.name} asks for {skill.model}, which is not used. {error}"))
    if choice.model != models.active.model:
        tell(Note(f"The skill {skill.section.name} uses {skill.model} until this turn ends."))
    if choice != models.active:
        models.follow_skill(choice)


async def _with_usable_model(loop: Loop, choice: Choice, name: str | None) -> Choice:
    """Raises ClewError with the reason, if the conversation must stay with its model."""
    if not (wanted := loop.models.with_model(choice, name)):
        raise ClewError("It is another provider's.")
    model, _ = await loop.models.connections.to(wanted)
    state, capacity = loop.session.state, model.capacity
    if capacity.window < loop.model.capacity.window:  # a compaction would outlast the skill's turn
        budgets = state.budgets(capacity, loop.workspace.controls(capacity.model))
        if state.meter.size >= budgets.trigger:
            raise ClewError("The conversation would have to be compacted to fit its window.")
    return wanted
