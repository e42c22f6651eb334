"""When the view is rewritten, and how.

Each rewrite costs the prompt cache, so they are rare and land far below the trigger. docs/policy.md has the
measurements behind the thresholds.
"""

from collections.abc import Sequence
from itertools import islice, pairwise

from msgspec.structs import replace

from clew.engine.cost import cache
from clew.engine.events import Message, Overflowed, Preamble, Reply, ToolResult, UserMessage
from clew.engine.handoff.names import Names
from clew.engine.reasoning import fit_for_rewrite, is_signed, loop_start
from clew.engine.rewrites.clearing import clear_outputs
from clew.engine.rewrites.tail import cuts
from clew.engine.size.budgets import Budgets
from clew.engine.size.counting import weigh_tool
from clew.engine.state import State

_LEAST_HISTORY = 500  # tokens: about what a handoff costs

# When to clear. Sizes are shares of the trigger.
_WORTH_CLEARING = 0.4
_WORTH_IT_WHEN_FREE = 0.25  # once the cache has expired, there is none to lose
_SURELY_FILLED = 0.75  # any turn of substance that starts above this reaches the trigger
_NEXT_TURN = 1.25  # its likely size, as a multiple of the last turn's

# How much a clearing may leave.
_LEFT_OF_ROOM = 1 / 3
_LEFT_WHEN_FREE = 0.7  # of the view

# When to begin a summary. Sizes are shares of the trigger.
_SHORTLY_BEFORE = 0.95  # with the room above the trigger, that leaves some twenty ordinary steps
_EARLIEST = 0.5
_LEAD_STEPS = 4  # before the window is full
_QUICK_STEP = 0.25  # seconds: a lead of such steps would save less than a second of waiting
_OVERDUE_TURNS = 2

SHRINK = 0.75
"""What is left of the window after an overflow that does not state it."""
_SMALLEST_LIKELY = 6_000  # few windows are smaller, so below this it was more likely the reply's room


def clearing_is_due(state: State, budgets: Budgets) -> bool:
    size, trigger = state.meter.size, budgets.trigger
    is_free = size >= trigger * _WORTH_IT_WHEN_FREE and cache.has_expired(state)
    return (size >= trigger or is_free or _is_last_chance(state, trigger)) and can_clear(state)


def _is_last_chance(state: State, trigger: int) -> bool:
    """Whether a turn is starting that will reach the trigger. Its signed reasoning will bar clearing."""
    size, view = state.meter.size, state.view
    if size < trigger * _WORTH_CLEARING:
        return False
    latest = next((message for message in reversed(view) if isinstance(message, Reply | UserMessage)), None)
    if not (isinstance(latest, UserMessage) and is_signed(view)):
        return False
    this_turn, *earlier = (at for at in cuts(view) if isinstance(view[at], UserMessage))
    last_turn = state.meter.count_messages(view[earlier[0] if earlier else 0 : this_turn])
    return size >= trigger * _SURELY_FILLED or size + last_turn * _NEXT_TURN >= trigger


def can_clear(state: State) -> bool:
    """Whether the reasoning of the turn in progress would survive it."""
    return not is_signed(state.view[loop_start(state.view) :])


def nears_trigger(state: State, budgets: Budgets) -> bool:
    """Whether a summary begun later might keep the user waiting. Large steps call for an earlier start."""
    size, view = state.meter.size, state.view
    if size >= budgets.trigger * _SHORTLY_BEFORE:
        return True
    if size < budgets.trigger * _EARLIEST:
        return False
    steps = list(pairwise(sorted(islice(cuts(view), _LEAD_STEPS))))
    if all(view[end].at - view[start].at < _QUICK_STEP for start, end in steps):
        return False
    # The pace of several steps: one large one says little, and a needless summary costs money.
    pace = state.meter.count_messages(view[steps[0][0] : steps[-1][1]]) / (_LEAD_STEPS - 1)
    return size + _LEAD_STEPS * pace >= budgets.limit


def is_overdue(state: State, budgets: Budgets) -> bool:
    """Whether several turns have ended above the trigger, so that work must now wait for a summary.

    Exit cancels a summary, so a series of short runs would otherwise begin one each and finish none.
    """
    answers = (
        message.usage.prompt
        for message in state.view
        if isinstance(message, Reply)
        and message.id > state.rewritten_at
        and message.usage
        and not message.calls
    )
    return sum(prompt >= budgets.trigger for prompt in answers) >= _OVERDUE_TURNS


def cleared(state: State, preamble: Preamble, budgets: Budgets) -> State | None:
    """The view with old outputs as stubs, if that is worth the cache that it costs."""
    if not (bare := cleared_without_names(state, preamble, budgets)):
        return None
    names = Names(state.start)
    lost = names.otherwise_lost(
        names.working_set({}, state.view), bare.view, budgets.names, state.meter.count
    )
    return _with_stubs(state, preamble, budgets, lost, names)


def cleared_without_names(state: State, preamble: Preamble, budgets: Budgets) -> State | None:
    """As `cleared`, but the stubs list no names. It decides the same, and is several times as quick."""
    meter, bare = state.meter, _with_stubs(state, preamble, budgets, (), Names(state.start))
    if cache.has_expired(state) and meter.size < budgets.trigger:
        return bare if bare.meter.weight <= meter.weight * _LEFT_WHEN_FREE else None
    # Any higher, and a compaction is cheaper even with its summary.
    lands_low = bare.meter.size <= budgets.trigger - budgets.room * (1 - _LEFT_OF_ROOM)
    return bare if lands_low and bare.meter.weight <= meter.weight // 2 else None


def _with_stubs(
    state: State, preamble: Preamble, budgets: Budgets, wanted: Sequence[str], names: Names
) -> State:
    view = clear_outputs(state.view, budgets.tail, state.meter, wanted, names.in_text)
    return replace(state.showing(preamble, fit_for_rewrite(view, server_drops=False)), reprieve=0)


def with_request_cut(state: State, budgets: Budgets) -> State | None:
    """With the user's request shortened, for a window that has turned out smaller. None if it fits.

    The caller must count the view afresh.
    """
    request = state.words.request
    if not request or (cut := request.within(budgets.request, state.meter.count)) == request:
        return None
    words = replace(state.words, said=tuple(cut if one.id == cut.id else one for one in state.words.said))
    view = [
        replace(each, text=cut.text) if isinstance(each, UserMessage) and each.id == cut.id else each
        for each in state.view
    ]
    return replace(state, view=view, words=words)


def what_was_cleared(before: State, after: State) -> str:
    texts = {message.id: message.text for message in before.view if isinstance(message, ToolResult)}
    kept = [texts[result.id] == result.text for result in after.view if isinstance(result, ToolResult)]
    return f"{kept.count(False)} old tool outputs became stubs that Recall can open; all else was kept"


def history_size(state: State) -> int:
    """The tokens that a compaction could remove."""
    meter = state.meter
    return meter.tokens(meter.weight - meter.preamble_weight - state.words.request_weight)


def worth_compacting(state: State, without: Sequence[Message] = ()) -> bool:
    return history_size(state) - state.meter.count_messages(without) > _LEAST_HISTORY


def after_overflow(
    size: int, reply: int, known: int, *, window: int | None, tokens: int | None, first: bool
) -> Overflowed:
    """The correction to the count or the window, after a request was refused for its size.

    It held `size` tokens and asked for a `reply` of so many, in a window that was taken to be `known`.
    `window` and `tokens` are what the refusal states, if anything. `first`: no request has been accepted yet.
    """
    # Some servers count the room for the reply against the window, and in the figure that they state.
    if tokens and tokens > 2 * size and abs(tokens - reply - size) < size // 2:
        tokens -= reply
    if not window:
        # With no request accepted yet, nothing says that the window is anywhere near this size.
        shrunk = min(int((tokens or size) * SHRINK), known // 2 if first else known)
        return Overflowed(tokens or 0, min(known, shrunk) if shrunk >= _SMALLEST_LIKELY else known // 2)
    if window < known:
        return Overflowed(tokens or 0, window)
    # The window was right, so the count was wrong.
    return Overflowed(max(tokens or int(size / SHRINK), known - reply), known)


def itemise(state: State) -> list[tuple[str, str, int]]:
    """The kind, name and tokens of each part of the preamble."""
    meter, preamble = state.meter, state.preamble
    return [
        ("system", "system prompt", meter.count(preamble.system)),
        *(("tool", tool.name, meter.tokens(weigh_tool(tool))) for tool in preamble.tools),
        *((section.kind, section.name, meter.count(section.text)) for section in preamble.sections),
    ]
