"""The types of subagent, and how the model is told of them."""

from collections.abc import Callable

from clew.engine.events import Section
from clew.engine.quoting import from_clew, one_line
from clew.workspace.agents import AgentDefinition
from clew.workspace.workspace import Workspace

GENERAL = "general-purpose"

_LISTING_SHARE = 0.08  # characters for each token of the window, which is about 2% of it
_LONGEST_DESCRIPTION = 1536  # as for a skill
_READING_TOOLS = ("Read", "Grep", "Glob", "Bash", "WebFetch", "WebSearch", "Skill", "mcp__*", "*McpResource*")


def _read_only(name: str, description: str, prompt: str) -> AgentDefinition:
    return AgentDefinition(
        name, description, prompt, tools=_READING_TOOLS, omit_claude_md=True, read_only=True
    )


_BUILT_IN = (
    AgentDefinition(GENERAL, "the default"),
    _read_only(
        "Explore",
        "read-only search",
        "You find things out in a codebase, and can change nothing. Search widely first, under every likely "
        "name, and then read what matters. Make independent calls together. Report what the code shows, "
        "quoting the lines that settle it, and say where you looked for what you did not find.",
    ),
    _read_only(
        "Plan",
        "read-only design",
        "You work out how a change should be made, and can change nothing. Read the code that it touches, "
        "its callers and its tests, and find what can be reused. Report one plan: the steps in order, the "
        "files for each, how to verify it, and the risks and choices that remain.",
    ),
    AgentDefinition("fork", "has this whole conversation", forks=True),
)


def subagent_types(workspace: Workspace) -> dict[str, AgentDefinition]:
    """A definition of the user's replaces a built-in one of the same name."""
    return {definition.name: definition for definition in (*_BUILT_IN, *workspace.agents())}


def type_named(workspace: Workspace, name: str) -> AgentDefinition | None:
    known, name = subagent_types(workspace), name.strip() or GENERAL
    alike = [
        definition for definition in known.values() if name.lower() in _spellings(definition.name.lower())
    ]
    return known.get(name) or (alike[0] if len(alike) == 1 else None)


def listing(workspace: Workspace, window: int, may_start: Callable[[str], bool]) -> Section:
    """Over its share, each description is shortened and every name stays."""
    offered = [definition for definition in subagent_types(workspace).values() if may_start(definition.name)]
    room, longest = int(window * _LISTING_SHARE), _LONGEST_DESCRIPTION
    while longest > 40 and sum(min(longest, len(definition.description)) for definition in offered) > room:
        longest = longest * 9 // 10
    lines = (f"{definition.name}: {one_line(definition.description, longest)}" for definition in offered)
    return Section("agents", "subagent types", from_clew("\n".join(["Subagent types:", *lines])))


def _spellings(name: str) -> tuple[str, str]:
    return name, name.rpartition(":")[2]
