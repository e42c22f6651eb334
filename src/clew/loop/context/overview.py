"""What fills a view, item by item, and what would save the most."""

from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from clew.engine.events import Message, Notice, Reply, ToolResult, UserMessage, address
from clew.engine.rewrites.dropping import droppable
from clew.engine.rewrites.policy import itemise
from clew.engine.size.budgets import Budgets
from clew.engine.size.limits import Capacity
from clew.engine.state import State
from clew.loop.resources.resources import Resources
from clew.session.errors import ContextLimitError

ALWAYS = "always"
IN_VIEW = "in view"
_LONG_FILE = 200  # lines: Claude Code's advice, as models follow a longer file less well
_WORTH_SAYING = 500  # tokens
_REMEDIES = {
    "instructions": "Move parts of it into path-scoped rules or skills, which load only when needed.",
    "memory": "Move detail out of the index, into topic files.",
    "skills": "Shorten descriptions, or set skillOverrides for skills that you seldom need.",
    "server": "Disable it with /mcp, or let its tools load on demand.",
    "pin": "/unpin removes it.",
}


class Item(Struct, frozen=True):
    kind: str
    name: str
    tokens: int
    loads: str = ALWAYS
    """When it enters the view. An item that has not yet done so has no tokens."""


class Overview(Struct, frozen=True):
    model: str
    window: int
    window_source: str
    trigger: int | None
    """None when auto-compaction is off."""
    total: int
    measured: bool
    """Whether the total rests on a provider's count. The items are always estimates."""
    items: list[Item]
    warnings: list[str]
    suggestion: str


class Itemised(Struct, frozen=True):
    """To be shown down to each item."""

    overview: Overview


def overview(state: State, capacity: Capacity, resources: Resources) -> Overview:
    budgets = state.budgets(capacity, resources.controls)
    items = [*_fixed(state, resources, budgets), *_messages(state)]
    warnings = [*_long_files(state), *resources.warnings, *resources.workspace.warnings]
    if not budgets.workable:
        warnings.append(str(ContextLimitError.fixed_content(state, budgets.window)))
    return Overview(
        model=capacity.model,
        window=budgets.window,
        window_source=capacity.source if budgets.window == capacity.window else "learnt from an overflow",
        trigger=budgets.trigger if resources.controls.automatic else None,
        total=state.meter.size if state.view else sum(item.tokens for item in items),
        measured=bool(state.meter.measured),
        items=items,
        warnings=warnings,
        suggestion=_suggestion(items),
    )


def by_kind(items: list[Item]) -> Counter[str]:
    kinds: Counter[str] = Counter()
    for item in items:
        kinds[item.kind] += item.tokens
    return +kinds


def _fixed(state: State, resources: Resources, budgets: Budgets) -> Iterator[Item]:
    count = state.meter.count
    loaded = {(kind, name) for kind, name, _ in itemise(state)}
    lists_skills = any(kind == "skills" for kind, _ in loaded)
    others = []
    for kind, name, text, when in resources.workspace.inventory(budgets.window):
        if (kind, name) not in loaded:
            is_listed = text and lists_skills and kind != "memory"
            others.append(Item(kind, name, count(text)) if is_listed else Item(kind, name, 0, when))
    listed = sum(item.tokens for item in others if item.kind in ("skill", "command"))
    for kind, name, tokens in itemise(state):
        if kind == "skills":
            yield Item(kind, "the listing's heading", max(0, tokens - listed))
        elif kind == "tools" and name.startswith("MCP server "):
            yield Item("server", name.removeprefix("MCP server "), tokens)
        else:
            yield Item("tool" if kind == "tools" else kind, name, tokens)
    yield from others


def _messages(state: State) -> Iterator[Item]:
    described = {event: what for _, event, what in droppable(state)}
    for message in state.view:
        what = (
            (message.name or message.kind)
            if isinstance(message, Notice)
            else described.get(message.id, "dropped")
        )
        yield Item(
            _kind_of(message), f"{address(message.id)} {what}", state.meter.count_messages([message]), IN_VIEW
        )


def _kind_of(message: Message) -> str:
    match message:
        case UserMessage():
            return "your messages"
        case Reply():
            return "replies"
        case ToolResult():
            return "tool results"
        case Notice():
            return "handoff" if message.kind == "handoff" else "notices"


def _long_files(state: State) -> Iterator[str]:
    for section in state.preamble.sections:
        if section.kind == "instructions" and (lines := section.text.count("\n")) > _LONG_FILE:
            advice = f"Models follow a file under {_LONG_FILE} lines better."
            yield f"{section.name} is about {lines} lines long. {advice}"


def _suggestion(items: list[Item]) -> str:
    messages = sum(item.tokens for item in items if item.loads == IN_VIEW)
    fixed = sum(item.tokens for item in items) - messages
    if messages > fixed:
        largest = max((item for item in items if item.loads == IN_VIEW), key=lambda item: item.tokens)
        return (
            f"Messages take most of the view ({messages:,} tokens, against {fixed:,} of start-up content). "
            "/compact saves the most. /drop removes single items, "
            f"such as {largest.name} ({largest.tokens:,})."
        )
    skills = sum(item.tokens for item in items if item.kind in ("skill", "command", "skills"))
    choices = [
        Item("skills", "the skill listing", skills),
        *(item for item in items if item.kind in _REMEDIES),
    ]
    largest = max(choices, key=lambda item: item.tokens)
    if largest.tokens < _WORTH_SAYING:
        return "There is little to save yet."
    opening = (
        f"Start-up content takes {'most' if messages else 'all'} of the view, so compacting would not help."
    )
    saving = f"The largest saving is in {largest.name} ({largest.tokens:,} tokens)."
    return f"{opening} {saving} {_REMEDIES[largest.kind]}"
