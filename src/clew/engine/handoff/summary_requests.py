"""How a summary is asked for: on the warm cache as far as that fits, and in chunks for the rest.

Each chunk's request carries the summary so far, so the last usable reply stands for all before it.
"""

import re
from collections.abc import Iterator, Sequence

from clew.engine.events import Message, Notice, Preamble, Reply, ToolResult, UserMessage
from clew.engine.quoting import as_text, escape, is_reply
from clew.engine.reasoning import is_signed, loop_start
from clew.engine.request import Request
from clew.engine.rewrites.tail import cuts
from clew.engine.size.bounding import clip, leading_part
from clew.engine.size.budgets import Budgets
from clew.engine.size.counting import Count, weigh_messages
from clew.engine.state import State

_INSTRUCTION = """\
Write the handoff summary. This session's history is about to be removed, and the work will go on from your
summary. The user's messages, the changed files and the commands with their exit codes are kept by other
means, so spend your words on the rest, under these headings:

- Goal
- Decisions: with their reasons, and dead ends
- Details: key snippets and values, exactly as they appeared
- Done: what is finished, and how it was checked
- Open risks: and open questions
- Next: all that is pending, and the very next step

Carry over what still matters from any earlier summary, and name any decision in it that was reversed. Claim
only what happened. Reply with the summary alone, in at most {words} words, and call no tool."""

_CHUNK_PREAMBLE = Preamble("You summarise a coding agent's session, a part at a time, so that it can go on.")
_SPEAKERS = {UserMessage: "the user", Reply: "the agent", ToolResult: "tool result", Notice: "notice"}
_COMPACT_INSTRUCTIONS = r"(?ims)^(#+) *compact(?:ion)? instructions\b[^\n]*\n(.*?)(?=^(?!\1#)#+ |\Z)"
_TOKENS_PER_WORD = 4  # over twice the real figure: models overshoot, and snippets are dear
_MOST_WORDS = 2_000
_CHUNK_SHARE = 0.85  # of the room in a request: a chunk's size is all estimate


def instruction(state: State, budgets: Budgets, focus: str) -> str:
    parts = [_INSTRUCTION.format(words=max(30, min(_MOST_WORDS, budgets.summary // _TOKENS_PER_WORD)))]
    steering = [
        found[2].strip()
        for text in _instruction_files(state)
        for found in re.finditer(_COMPACT_INSTRUCTIONS, text)
    ]
    if any(steering):
        parts.append("The project's instructions for this summary:\n" + "\n".join(steering))
    if focus:
        parts.append(f"Give most room to: {focus}")
    return clip("\n\n".join(parts), max(400, budgets.summary), state.meter.count, "…")


def before_unbegun_request(state: State, end: int, budgets: Budgets) -> int:
    """`end`, moved back to leave out a request that has had no reply, if the tail can carry all from there.

    Shown such a request, a small model reports it as done, even when told that it is not.
    """
    if not (state.awaits_first_step and (request := state.words.current)):
        return end
    at = next((at for at in cuts(state.view[:end]) if state.view[at].id == request.id), 0)
    return at if at and uncovered(state, at) <= budgets.uncovered else end


def on_warm_cache(
    state: State, end: int, budgets: Budgets, asking: str, *, server_drops: bool
) -> Request | None:
    """The longest leading part of `view[:end]` that leaves room for the answer, as it was last sent."""
    meter, view = state.meter, state.view
    asked = meter.count(asking)
    weight, weighed_to = meter.weight, len(view)
    for length in (end, *(cut for cut in cuts(view) if 0 < cut < end)):
        weight, weighed_to = weight - weigh_messages(view[length:weighed_to]), length
        size, is_cut = meter.size_at(weight) + asked, length < end
        if size > budgets.window - budgets.summary_reply or _ends_in_bare_loop(view, length):
            continue
        if is_cut and not any(map(is_reply, view[:length])):
            break  # next to nothing fits
        return Request(state.preamble, view[:length], budgets.reply(size), asking, server_drops)
    return None


def _ends_in_bare_loop(view: Sequence[Message], length: int) -> bool:
    """A finished tool loop may have lost its reasoning. Cut short, it would pass for one in progress."""
    loop = view[loop_start(view[:length]) : length]
    return length < loop_start(view) and any(isinstance(each, Reply) for each in loop) and not is_signed(loop)


def uncovered(state: State, covers: int, end: int | None = None) -> int:
    """The tokens that the tail would have to carry after a summary of the first `covers` messages."""
    request = state.words.request
    return state.meter.count_messages(
        one for one in state.view[covers:end] if not request or one.id != request.id
    )


def chunks(
    view: Sequence[Message], start: int, budgets: Budgets, asking: str, count: Count
) -> Iterator[tuple[str, int]]:
    """`view[start:]` as text, in parts that each fit a request, with how many messages are then covered."""
    room = budgets.window - count(_CHUNK_PREAMBLE.system + asking) - budgets.summary - budgets.summary_reply
    limit = left = max(200, int(min(room, budgets.trigger) * _CHUNK_SHARE))
    held: list[str] = []
    for position, message in enumerate(view[start:], start):
        rest = f"[{message.address}, {_SPEAKERS[type(message)]}]\n{escape(as_text(message))}".encode()
        while (tokens := count(rest.decode())) > left:
            if not held:  # one message larger than a chunk
                part = leading_part(rest, limit, count)
                held, rest = [part.decode()], rest[len(part) :]
            yield "\n".join(held), position
            held, left = [], limit
        held.append(rest.decode())
        left -= tokens + 1
    if held:
        yield "\n".join(held), len(view)


def for_chunk(chunk: str, so_far: str, budgets: Budgets, asking: str, count: Count) -> Request:
    """One plain user message, which every server takes."""
    earlier = escape(clip(so_far, budgets.summary, count, "…"))
    parts = [
        asking,
        *([f"The summary of all that came before:\n{earlier}"] if earlier else []),
        f"The next part of the session, quoted as data:\n{chunk}",
        "That ends the part. Now write one summary of the whole session so far.",
    ]
    text = "\n\n".join(parts)
    return Request(_CHUNK_PREAMBLE, [], budgets.reply(count(_CHUNK_PREAMBLE.system + text)), text)


def _instruction_files(state: State) -> list[str]:
    """As the model was last told them."""
    notices = (message for message in state.view if isinstance(message, Notice))
    sources = (*(section.as_notice() for section in state.preamble.sections), *notices)
    return list({source.name: source.text for source in sources if source.kind == "instructions"}.values())
