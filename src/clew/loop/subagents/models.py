"""Which model a subagent asks."""

from clew.engine.progress import Note
from clew.loop.loop import Loop
from clew.loop.models.models import Models
from clew.store.subagents import Card
from clew.workspace.agents import AgentDefinition


def models_for(parent: Loop, card: Card, definition: AgentDefinition) -> Models:
    workspace, models = parent.workspace, parent.models
    cache_ttl = (
        definition.cache_ttl
        or workspace.env.get("CLAUDE_CODE_SUBAGENT_PROMPT_CACHE_TTL")
        or workspace.scopes.first(lambda values: values.subagent_prompt_cache_ttl)
    )
    inherited = models.for_subagent(definition.effort, cache_ttl)
    default = None if definition.forks else workspace.env.get("CLAUDE_CODE_SUBAGENT_MODEL", "").strip()
    name = card.model or definition.model or default
    if not (choice := models.with_model(inherited, name)):
        note = f"The subagent {definition.name} uses the session's model, as {name} is another provider's."
        parent.session.journal.listener(Note(note))
    return Models(choice or inherited, models.connections)
