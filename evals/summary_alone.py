"""The arm that Clew's handoff is compared with: a model's summary, and the most recent steps.

It differs from the product in what the summariser is asked for, and in what a compaction keeps.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from clew.engine.events import Message, Notice, Reply
from clew.engine.quoting import escape, is_reply
from clew.engine.reasoning import fit_for_rewrite
from clew.engine.request import Request
from clew.engine.rewrites.tail import choose_tail
from clew.loop.context.compaction_host import CompactionHost
from clew.loop.loop import Loop
from clew.session.ladder import Ladder

_INSTRUCTION = """\
Write the handoff summary. This session's history is about to be removed, the user's messages too, and the
work will go on from your summary alone. Use these headings:

- Constraints: every rule, preference and value that the user has stated, word for word, unless withdrawn
- Goal: the user's latest request, word for word
- Decisions: with their reasons, and dead ends
- Details: key snippets and values, exactly as they appeared
- Done: the files changed, the commands run, and how they ended
- Open risks: and open questions
- Next: all that is pending, and the very next step

Carry over what still matters from any earlier summary, and all of its constraints. Claim only what happened.
Reply with the summary alone, in at most {words} words, and call no tool."""
_LAST_WORDS = "and call no tool."  # of the product's prompt. What it adds for the occasion goes to both arms
_TOKENS_PER_WORD = 4  # as the product reckons


def install(loop: Loop) -> None:
    loop.ladder = _SummaryLadder(loop.session, loop.resources.sources, _SummaryHost(loop))


class _SummaryHost(CompactionHost):
    def __init__(self, loop: Loop) -> None:
        super().__init__(loop.models, loop.session.journal, loop.hooks, loop.notices)
        self._session = loop.session

    async def summarise(self, request: Request, patience: float) -> Reply:
        budgets = self._session.budgets
        _, found, additions = request.instruction.partition(_LAST_WORDS)
        assert found
        # It may be as long as all three parts of a handoff together.
        words = (budgets.words + budgets.ledger + budgets.summary) // _TOKENS_PER_WORD
        asking = _INSTRUCTION.format(words=words) + additions
        return await super().summarise(replace(request, instruction=asking), patience)


class _SummaryLadder(Ladder):
    async def _compact(self, *_: object, **__: object) -> bool:
        state, budgets = self._state, self.session.budgets
        if not state.draft:
            self._writer.cancel()  # nothing is dropped, and the next step asks again
            return False

        def size(messages: Sequence[Message]) -> int:
            return state.meter.count_messages(fit_for_rewrite(messages, server_drops=self._server_drops))

        history = [each for each in state.view if not (isinstance(each, Notice) and each.kind == "handoff")]
        unseen = next((each.id + 1 for each in reversed(history) if is_reply(each)), 0)
        tail = choose_tail(history, unseen, needed=budgets.wanted, wanted=budgets.tail, size=size)
        text = (
            "<summary>\nEarlier history was replaced by this summary. The user's constraints in it still "
            "hold. Go on with the latest request. The Recall tool searches all that has left your view.\n\n"
            f"{escape(state.draft.reply.text.strip())}\n</summary>"
        )
        at = self._journal.next_id
        view = [Notice("handoff", text, id=at), *tail]
        self.rewrite("compact", "kept a summary", replace(state, view=view, compacted_at=at))
        return True
