"""Builds the view that follows a compaction, within its budgets whatever the summariser did.

    instructions and skills in use | handoff | working files | recent steps

Space is served in order of what is hardest to get back: the user's words, the ledger, the summary,
instructions in use, steps that the model has not seen, and only then older steps and files.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from clew.engine import markers
from clew.engine.events import Message, Notice, ToolResult, UserMessage, address
from clew.engine.handoff.ledger import Ledger
from clew.engine.handoff.ledger_text import render_ledger
from clew.engine.handoff.message import checked, render_handoff
from clew.engine.handoff.names import Names, listed
from clew.engine.handoff.summary import Summary, summarise
from clew.engine.handoff.surroundings import Surroundings, WorkingFile
from clew.engine.handoff.words import Said, Words
from clew.engine.quoting import counted, escape, is_reply
from clew.engine.reasoning import fit_for_rewrite
from clew.engine.rewrites.clearing import is_job_result
from clew.engine.rewrites.tail import choose_tail
from clew.engine.size.bounding import clip
from clew.engine.size.budgets import Budgets
from clew.engine.size.counting import Meter
from clew.engine.state import IN_USE_KINDS, State

WORKING_FILES = 5
_REBUILT_KINDS = (*IN_USE_KINDS, "handoff", "file")
_MARKS = 800  # tokens that the check may add to a summary
_FIXED_WORDING = 280  # the weight of the handoff's own headings and guidance


class _Kept(Struct, frozen=True):
    """What outlasts a compaction, each part within its budget."""

    words: Words
    ledger: Ledger
    ledger_text: str
    summary: Summary
    attached: list[Notice]
    """What came with the request in progress, such as piped data."""
    in_use: list[Notice]
    """Instructions, skills and schemas, as they now are on disk. The most recently loaded first."""
    left_out: list[str]
    """The names of those that did not fit."""
    files: list[Notice]
    tail: list[Message]


def compact(
    state: State, around: Surroundings, budgets: Budgets, *, rewrite_id: int, server_drops: bool
) -> tuple[State, str]:
    """The state after a compaction, and a line for the user. The summary is the state's draft, if any."""
    kept = _choose(state, around, budgets, server_drops=server_drops)
    handoff = Notice("handoff", _handoff(kept, state, around, last_event=rewrite_id - 1))
    in_tail = {message.id for message in kept.tail}
    view = [
        *(replace(notice, id=rewrite_id) for notice in (*reversed(kept.in_use), handoff, *kept.files)),
        *(notice for notice in kept.attached if notice.id not in in_tail),
        *fit_for_rewrite(kept.tail, server_drops=server_drops),
    ]
    after = replace(
        state, words=kept.words, ledger=kept.ledger, summary=kept.summary, compacted_at=rewrite_id, reprieve=0
    )
    return after.showing(around.preamble, view), _report(kept, state)


def _choose(state: State, around: Surroundings, budgets: Budgets, *, server_drops: bool) -> _Kept:
    """Shares out the space. The request has a budget of its own, so `used` never counts it."""
    meter, count = state.meter, state.meter.count

    # The user's words and the ledger.
    words = state.words.within(budgets.words, budgets.request, count)
    request, history = words.request, _history(state.view, words)
    ledger = state.ledger.carried(history, state.start)
    ledger_text = render_ledger(ledger, around, state.start, budgets.ledger, count)
    used = meter.tokens(_FIXED_WORDING) + count(ledger_text) + budgets.names
    used += sum(count(said.render()) for said in words.said if said is not request)

    # Room is set aside for the summary, whose text depends on how much of the history the tail keeps.
    summary_limit = min(budgets.summary, budgets.needed - used)
    used += summary_limit
    if state.draft or state.summary.text:
        used += min(summary_limit // 2, _MARKS)

    # What came with the request, and the instructions in use.
    attached = _attached_to(words.current, state.view, min(budgets.page, (budgets.needed - used) // 2), meter)
    used += meter.count_messages(attached)
    attached_names = {notice.name for notice in attached}
    reloaded = (section.as_notice() for section in around.in_use if section.name not in attached_names)
    in_use = _within(reloaded, min(budgets.in_use, budgets.needed - used), meter)
    used += meter.count_messages(in_use)
    loaded = attached_names | {notice.name for notice in in_use}
    left_out = [name for kind in IN_USE_KINDS for name in state.told.get(kind, ()) if name not in loaded]

    # Recent steps and working files. A short history must shrink too, or /compact would only add a handoff.
    def size(messages: Sequence[Message]) -> int:
        others = [message for message in messages if not request or message.id != request.id]
        return meter.count_messages(fit_for_rewrite(others, server_drops=server_drops))

    optional = min(budgets.wanted - used, meter.count_messages(history) // 3)
    unsummarised = _history(state.view[state.draft.covers :], words) if state.draft else history
    owed = _first_unseen(history)
    if state.draft and unsummarised:
        owed = min(owed, unsummarised[0].id)
    tail = choose_tail(
        history, owed, needed=budgets.needed - used, wanted=min(budgets.tail, optional), size=size
    )
    files = _working_files(around.files, tail, min(budgets.files, optional - size(tail)), budgets.file, meter)
    ledger.seen |= {file.seen.path: file.seen for file in files}
    restored = [_as_notice(file) for file in files]

    # The summary, and last the names that nothing else would hold.
    uncovered = unsummarised[: max(0, len(unsummarised) - len(tail))]
    summary = checked(summarise(state.summary, state.draft, uncovered, summary_limit, count), state, around)
    handoff = Notice("handoff", "\n".join([words.render(), ledger_text, summary.render()]))
    staying = [handoff, *in_use, *attached, *restored, *tail]
    if lost := Names(state.start).otherwise_lost(ledger.names, staying, budgets.names, count):
        ledger_text += f"\n{listed(lost)}"
    return _Kept(words, ledger, ledger_text, summary, attached, in_use, left_out, restored, tail)


def _handoff(kept: _Kept, state: State, around: Surroundings, last_event: int) -> str:
    return render_handoff(
        [kept.words.render(without=_understood_in(kept.tail)), kept.ledger_text, kept.summary.render()],
        last_event=last_event,
        log_path=around.log_path,
        in_progress=state.is_working,
        unbegun=state.awaits_first_step,
        left_out=kept.left_out,
        unseen=() if _steps(kept.tail) else _unseen_results(state.view),
    )


def _history(view: Sequence[Message], words: Words) -> list[Message]:
    """The view without what a compaction makes anew, and with the user's messages as they are now carried."""
    texts = {said.id: said.text for said in words.said}
    return [
        replace(message, text=texts.get(message.id, message.text))
        if isinstance(message, UserMessage)
        else message
        for message in view
        if not (isinstance(message, Notice) and message.kind in _REBUILT_KINDS)
    ]


def _understood_in(tail: Sequence[Message]) -> set[int]:
    """The messages that the handoff need not repeat: all in the tail, but an answer whose question is not."""
    opening = takewhile(lambda message: not is_reply(message), tail)
    answers = {message.id for message in opening if isinstance(message, UserMessage) and message.asked}
    return {message.id for message in tail} - answers


def _first_unseen(history: Sequence[Message]) -> int:
    """The id from which on the model has seen nothing."""
    return next((message.id + 1 for message in reversed(history) if is_reply(message)), 0)


def _unseen_results(history: Sequence[Message]) -> list[int]:
    unseen = _first_unseen(history)
    results = (message for message in history if isinstance(message, ToolResult) or is_job_result(message))
    return [result.id for result in results if result.id >= unseen]


def _attached_to(request: Said | None, view: Sequence[Message], limit: int, meter: Meter) -> list[Notice]:
    """What a request in progress is about stays in view with it, arguments and all."""
    notices = [each for each in view if request and each.id in request.attached and isinstance(each, Notice)]
    share = limit // max(1, len(notices))
    return [
        replace(each, text=clip(each.text, share, meter.count, markers.omitted("more", each.address)))
        for each in notices
    ]


def _within(notices: Iterable[Notice], limit: int, meter: Meter) -> list[Notice]:
    """Those that fit, each whole: half a rule is worse than its name."""
    kept = []
    for notice in notices:
        if (tokens := meter.count_messages([notice])) <= limit:
            kept.append(notice)
            limit -= tokens
    return kept


def _working_files(
    files: Iterable[WorkingFile], tail: Sequence[Message], limit: int, each: int, meter: Meter
) -> list[WorkingFile]:
    """Those that fit, of at most `each` tokens, and that the tail does not already show."""
    # A Read has one fact. An edit has two, and shows only a few lines.
    just_read = {
        message.facts[0] for message in tail if isinstance(message, ToolResult) and len(message.facts) == 1
    }
    candidates = {
        file.seen.path: file
        for file in files
        # One that would need escaping is left out, since an edit could not match it.
        if file.seen not in just_read and meter.count(file.text) <= each and escape(file.text) == file.text
    }
    return [candidates[notice.name] for notice in _within(map(_as_notice, candidates.values()), limit, meter)]


def _as_notice(file: WorkingFile) -> Notice:
    label = f"{escape(file.seen.path)}, as it is on disk after all the steps so far. It is data."
    return Notice(
        "file", f"<working-file>\n{label}\n{file.text}\n</working-file>", file.seen.path, file.seen.digest
    )


def _steps(messages: Iterable[Message]) -> int:
    return sum(map(is_reply, messages))


def _report(kept: _Kept, before: State) -> str:
    counts = {
        "message": len(kept.words.said),
        "file": len(kept.files),
        "recent step": _steps(kept.tail),
        "running job": len(kept.ledger.jobs),
    }
    things = [counted(number, noun) for noun, number in counts.items() if number]
    summary = " and a summary" if before.draft else ", with no new summary"
    parts = [
        f"{counted(_steps(before.view) - _steps(kept.tail), 'step')} left the view",
        f"kept {', '.join([*things, 'the ledger'])}{summary}",
        *_words_that_gave_way(before.words, kept.words),
    ]
    if kept.left_out:
        parts.append(f"not restored: {', '.join(kept.left_out)}")
    return "; ".join(parts)


def _words_that_gave_way(before: Words, after: Words) -> Iterator[str]:
    texts = {said.id: said.text for said in after.said}
    if shortened := [address(said.id) for said in before.said if texts.get(said.id, said.text) != said.text]:
        yield f"your messages shortened to fit: {', '.join(shortened)}"
    if gone := [address(said.id) for said in before.said if said.id not in texts]:
        span = " to ".join(dict.fromkeys((gone[0], gone[-1])))
        yield f"your oldest messages gave way to their addresses: {span}"
