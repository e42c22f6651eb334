"""The start-up lines, the user's messages and the gauge."""

from collections.abc import Iterator
from pathlib import Path

from clew.agent.agent import Agent
from clew.terminal.draw.ink import Ink
from clew.terminal.text import tokens
from clew.version import VERSION

_GAUGE_CELLS = 8
_NEAR = 0.8
_MESSAGE_LINES, _MESSAGE_LENGTH = 20, 4_000


def start_lines(agent: Agent, ink: Ink, home: str) -> Iterator[str]:
    budgets, cwd = agent.budgets, agent.workspace.cwd
    folder = Path("~", cwd.relative_to(home)) if home and cwd.is_relative_to(home) else cwd
    yield ink.paint("Clew", "bold cyan") + ink.paint(f" {VERSION} · {folder}", "dim")
    facts = [
        agent.model.capacity.model,
        f"window {tokens(budgets.window)}",
        f"compacts at {tokens(budgets.trigger)}" if agent.compacts else "auto-compaction off",
        f"starts at {tokens(agent.state.meter.size)} tokens",
    ]
    rows = facts[:1]
    for fact in facts[1:]:
        joined = f"{rows[-1]} · {fact}"
        if len(joined) <= ink.width:
            rows[-1] = joined
        else:
            rows.append(fact)
    yield from map(ink.paint, rows)
    if agent.compacts and budgets.trigger < budgets.window // 2:
        yield from ink.fill("/autocompact sets how much of the window is used.", "dim")


def user_lines(text: str, ink: Ink) -> Iterator[str]:
    """A large paste is cut short."""
    text = text.strip("\n")
    shown = "\n".join(text[:_MESSAGE_LENGTH].split("\n")[:_MESSAGE_LINES])
    yield from ink.fill(shown, "bold", "> ", "bold cyan")
    if len(shown) < len(text):
        lines = text.count("\n", len(shown))
        more = f"{lines:,} more lines" if lines > 1 else f"{len(text) - len(shown):,} more characters"
        yield ink.paint(f"  … {more}", "dim")


def gauge(size: int, trigger: int, ink: Ink) -> str:
    share = size / max(1, trigger)
    figures = f"{tokens(size)} of {tokens(trigger)}"
    if share < _NEAR:
        return f"{ink.bar(share, _GAUGE_CELLS, 'cyan')} {ink.paint(figures, 'dim')}"
    return f"{ink.bar(share, _GAUGE_CELLS, 'red' if share >= 1 else 'yellow')} {figures}"
