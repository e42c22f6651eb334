"""Forbid: the agent turns what the user said into a rule that code enforces. It can only tighten."""

from collections.abc import Callable
from typing import Annotated

from msgspec import Meta, Struct

from clew.engine.events import Forbidden, UserMessage
from clew.permissions.access import Access, Harmless
from clew.permissions.prohibitions import rule_for
from clew.permissions.rules import RuleError
from clew.session.journal import Journal
from clew.session.output import Output
from clew.store.log import events_of
from clew.tools.base import CallContext, Tool, ToolError

_SHORTEST_QUOTE = 4  # characters: almost any message holds something shorter


class ForbidInput(Struct, frozen=True):
    rule: Annotated[str, Meta(description="Such as Bash(git push *) or Edit(tests/**)")]
    quote: Annotated[str, Meta(description="The user's exact words")]


class ForbidTool(Tool[ForbidInput]):
    name = "Forbid"
    description = brief = (
        "When the user rules out a command or a path, call this at once. Matching calls then need their "
        "approval for the rest of the session, however long it runs. Only they can lift it."
    )
    input_type = ForbidInput

    def __init__(self, journal: Callable[[], Journal]) -> None:
        self._journal = journal

    def access(self, call: ForbidInput, context: CallContext) -> Access:
        return Harmless(alone=True)

    async def run(self, call: ForbidInput, context: CallContext) -> Output:
        journal, quote = self._journal(), " ".join(call.quote.split())
        if len(quote) < _SHORTEST_QUOTE or not _was_said(quote, journal):
            raise ToolError("`quote` is not in any message from the user. Copy their words exactly.")
        try:
            rule = rule_for(call.rule, context.start, context.env)
        except RuleError as error:
            raise ToolError(str(error)) from error
        if all(each.rule != rule for each in journal.state.forbidden):
            journal.record(Forbidden(rule, quote))
        return Output(f"{rule} now needs the user's approval, in every mode.")


def _was_said(quote: str, journal: Journal) -> bool:
    """The log is read only if the words in view, which may have been shortened, do not hold it."""
    words = journal.state.words
    if any(quote in " ".join(said.text.split()) for said in (*words.said, *words.pins)):
        return True
    logged = (said for said in events_of(journal.path, UserMessage) if not journal.state.is_rewound(said.id))
    return any(quote in " ".join(said.text.split()) for said in logged)
