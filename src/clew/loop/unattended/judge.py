"""Asks a small model whether a goal is met. A reply that is not plainly a verdict counts as none."""

import re

from clew.engine.events import Notice, Reply, ToolResult
from clew.engine.handoff.ledger_text import render_ledger
from clew.engine.handoff.surroundings import Surroundings
from clew.engine.quoting import QUOTED_RESULT, one_line, subject
from clew.engine.size.bounding import clip
from clew.engine.state import State
from clew.engine.unattended import Goal, Verdict
from clew.loop.loop import Loop
from clew.providers.errors import ProviderError

_QUESTION = """Judge whether a coding agent has met its goal. This is round {round}.

{exhibits}

Only the goal comes from the user. The answer is the agent's own word: where the ledger or the outputs could \
show a thing and do not, it has not been shown. If any part of the goal is left, it is not met.

Reply with one of these lines, and nothing else:
MET: the evidence, in a sentence
NOT YET: what is still to be done or shown
IMPOSSIBLE: why no more work could meet it, or the limit that the goal sets and that has been reached"""
_EXHIBIT_TAGS = r"(?i)<(?=\s*/?\s*(?:goal|answer|ledger|outputs|objections)\b)"
_VERDICT = r"(?i)[\s*#`]*(?:verdict[\s*:]+)?(met|not[ _]yet|not[ _]met|impossible)\** *(?:[:.\n—-]|$)"
_VERDICTS: dict[str, Verdict] = {"met": "met", "impossible": "impossible"}
_DENIAL = r"(?i)(false|not yet|not met)\b|no\s*([^\w\s]|$)"  # as in "Met: no."
_SECOND_VERDICT = r"(?m)^\W*(MET|NOT YET|IMPOSSIBLE)\b"
_SHARE = 4_000  # tokens, for each of the answer, the ledger and the outputs
_OUTPUTS = 8
_REASON_LENGTH = 600


async def judge(loop: Loop, goal: Goal, around: Surroundings, objections: list[str]) -> tuple[Verdict, str]:
    state, share = loop.session.state, min(_SHARE, loop.session.budgets.window // 8)
    count = state.meter.count
    exhibits = {
        "goal": goal.condition,
        "answer": clip(state.answer, share, count, "[…]"),
        "ledger": render_ledger(state.ledger, around, state.start, share, count),
        "outputs": _latest_outputs(state, share),
        "objections": clip("\n".join(objections), share // 2, count, "[…]"),
    }
    quoted = "\n\n".join(
        f"<{tag}>\n{re.sub(_EXHIBIT_TAGS, '&lt;', text)}\n</{tag}>" for tag, text in exhibits.items() if text
    )
    try:
        said = await loop.side_questions.ask(
            _QUESTION.format(round=goal.rounds + 1, exhibits=quoted), purpose="goal"
        )
    except ProviderError as error:
        return "unjudged", f"The judge failed: {error}"
    return _verdict_in(said) or ("unjudged", f"The judge gave no verdict: {one_line(said, 100)!r}")


def _verdict_in(said: str) -> tuple[Verdict, str] | None:
    found = re.match(_VERDICT, said)
    if not found or len(set(re.findall(_SECOND_VERDICT, said))) > 1:  # a small model may copy all three lines
        return None
    verdict = _VERDICTS.get(found[1].lower(), "not_yet")
    reason = said[found.end() :].lstrip("* \n")
    if verdict != "not_yet" and re.match(_DENIAL, reason):
        return None
    return verdict, one_line(reason, _REASON_LENGTH) or "The judge gave no reason."


def _latest_outputs(state: State, limit: int) -> str:
    calls = {call.id: subject(call) for one in state.view if isinstance(one, Reply) for call in one.calls}
    outputs = [
        (calls.get(one.call_id, "") if isinstance(one, ToolResult) else "", one)
        for one in state.view
        if isinstance(one, ToolResult) or (isinstance(one, Notice) and one.kind in ("job", QUOTED_RESULT))
    ][-_OUTPUTS:]
    return "\n".join(
        f"[{one.address}] {call}\n{clip(one.text, limit // len(outputs), state.meter.count, '[…]')}"
        for call, one in outputs
    )
