"""/btw question

It only reads the view, so it may be asked while a turn is running.
"""

from msgspec.structs import replace

from clew.engine.events import Message, Reply, Spent
from clew.engine.handoff.summary_requests import on_warm_cache
from clew.engine.reasoning import with_loop_quoted, without_reasoning
from clew.engine.request import Request
from clew.errors import ClewError
from clew.loop.loop import Loop
from clew.providers.errors import ReasoningRefusedError

_ASKING = (
    "A side question from the user. Answer it briefly from what you already know, or say that you do not. "
    "No tool will run, so call none, and do not go on with the work. The question:\n"
)
_PATIENCE = 10.0


async def btw(loop: Loop, question: str) -> str:
    if not question:
        raise ClewError("Ask something, as in: /btw which file had the retry logic?")
    session, state = loop.session, loop.session.state
    end = _open_step(state.view) if state.unanswered else len(state.view)
    drops = state.server_drops(session.capacity)
    # The tools stay in the request, since the cache begins with them.
    if not (request := on_warm_cache(state, end, session.budgets, _ASKING + question, server_drops=drops)):
        raise ClewError("The window has no room for that question. Shorten it, or /compact first.")
    try:
        reply = await _answer(loop, request)
    except ReasoningRefusedError:  # the model has changed, and no turn has fitted the view to it yet
        plain = without_reasoning(with_loop_quoted(request.messages))
        reply = await _answer(loop, replace(request, messages=plain, drop_stale_reasoning=False))
    remarks = {
        "[The model wanted a tool, and none runs here. Ask in an ordinary message.]": bool(reply.calls),
        "[The answer was cut off.]": reply.stop == "length",
        "[The window is nearly full, so the latest steps were left out.]": len(request.messages) < end,
    }
    lines = [reply.text.strip(), *(remark for remark, applies in remarks.items() if applies)]
    return "\n".join(filter(None, lines)) or "The model gave no answer."


async def _answer(loop: Loop, request: Request) -> Reply:
    journal = loop.session.journal
    request = replace(request, media=journal.files.media)
    reply = await loop.model.reply(request, lambda _: None, patience=_PATIENCE)
    if reply.usage:
        journal.record(Spent(reply.model, reply.usage, "btw", reply.cost))
    return journal.masker.mask_within(reply)


def _open_step(view: list[Message]) -> int:
    return max(at for at, message in enumerate(view) if isinstance(message, Reply))
