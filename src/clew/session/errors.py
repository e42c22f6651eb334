"""The ways in which a session cannot go on. Each leaves it whole, and says what would help."""

from clew.engine.rewrites.policy import itemise
from clew.engine.state import State
from clew.errors import ClewError

_ITEMISED = 6


class ContextLimitError(ClewError):
    @classmethod
    def fixed_content(cls, state: State, window: int) -> "ContextLimitError":
        items = itemise(state)
        sizes = {name: tokens for kind, name, tokens in items if kind != "tool"}
        for kind, name, tokens in items:
            if kind == "tool":
                group = f"the tools of {name.split('__')[1]}" if name.startswith("mcp__") else "tools"
                sizes[group] = sizes.get(group, 0) + tokens
        largest = sorted(sizes.items(), key=lambda item: -item[1])[:_ITEMISED]
        return cls(
            f"Context limit: what loads before any message takes {sum(sizes.values()):,} of the window's "
            f"{window:,} tokens, which leaves no room to work "
            f"({', '.join(f'{name} {tokens:,}' for name, tokens in largest)}). "
            "Shorten the largest, or use a model with a larger window."
        )

    @classmethod
    def nothing_to_remove(cls, state: State, window: int) -> "ContextLimitError":
        meter = state.meter
        fixed, estimate = meter.tokens(meter.preamble_weight), meter.tokens(meter.weight)
        counted = f" The provider counts {meter.size:,} in all." if meter.size > estimate else ""
        return cls(
            f"Context limit reached, and no compaction makes room in a window of {window:,} tokens. What "
            f"loads before any message takes about {fixed:,}, and the conversation {estimate - fixed:,}."
            f"{counted} Try again with a shorter message, or use a model with a larger window."
        )

    @classmethod
    def compaction_off(cls, state: State, window: int, *, manual: bool) -> "ContextLimitError":
        remedy = (
            "Run /compact, or turn it back on."
            if manual
            else "Unset DISABLE_COMPACT, or start a new session."
        )
        return cls(
            f"Context limit reached: the session holds {state.meter.size:,} tokens of a {window:,} window, "
            f"and auto-compaction is off. {remedy}"
        )


class ThrashError(ClewError):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"Stopped: the context was refilled three times running by the same steps ({cause}). "
            "Ask for smaller ranges of it, or use a model with a larger window."
        )


class CompactionBlockedError(ClewError):
    pass
