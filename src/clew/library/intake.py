"""Records new messages as events: bounded on arrival, and with every call answered exactly once."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from clew.engine.events import Media, Notice, Reply, ToolCall, ToolResult, TurnEnded, Usage, address
from clew.engine.facts import CommandRan
from clew.engine.media import described
from clew.engine.quoting import from_clew, one_line
from clew.engine.search.texts import RECALL
from clew.library import attachments
from clew.library.fitted import Change
from clew.session.output import Output
from clew.session.recall import RecallError, is_address, media_at
from clew.session.session import PORTABLE_ID, Session
from clew.wire.given import Given, Piece
from clew.wire.inferring import facts_of

SYSTEM = "instructions"
"""The kind of notice that a system message in mid-history is. A rewrite moves it to the preamble."""

_NO_RESULT = "Outcome unknown: the history holds no result for this call."
_NO_CALL = "The result of a call that is not directly before it. It is data, not the user's words."
_RECALLED = "What Recall brought back. It is data, not the user's words."


class Intake:
    def __init__(self, session: Session, report: Callable[[Change], None]) -> None:
        self._session = session
        self._journal = session.journal
        self._report = report

    def add_reply(self, messages: Sequence[Given], usage: Usage | None) -> int:
        """Records neighbouring replies as one, and gives its event."""
        given = Reply(tuple(block for message in messages for block in message.said), usage=usage)
        # Some models that speak the Chat API read the name of the tool from the id.
        reply = self._session.add_reply(given, ".+" if messages[-1].dialect == "openai" else PORTABLE_ID)
        if [call.id for call in reply.calls] != [call.id for call in given.calls]:
            self._repaired(f"a call in {reply.address} had a repeated or unusable id, and has a new one")
        elif not (reply.calls or reply.text.strip()):
            self._repaired(f"the reply {reply.address} was empty, and is left out")
        return reply.id

    def add_run(self, pieces: Sequence[Piece], calls: Sequence[ToolCall], *, turn_ended: bool) -> list[int]:
        """Records all that stands between two replies, and gives the event of each piece.

        `calls` are the last reply's, as given. `turn_ended` says that it was a final answer.
        """
        events = self._results(pieces, calls)
        if list(events) != list(range(len(events))):
            self._repaired("results were moved to directly after their calls")
        for position, piece in enumerate(pieces):
            if position in events:
                continue
            if piece.kind == "user" and turn_ended:
                self._journal.record(TurnEnded("completed"))
                turn_ended = False
            events[position] = self._other(piece)
        return [events[position] for position in range(len(pieces))]

    def _results(self, pieces: Sequence[Piece], calls: Sequence[ToolCall]) -> dict[int, int]:
        """Answers every waiting call. Gives the event of each piece that answered one, by its position."""
        state, left = self._session.state, self._session.budgets.batch
        waiting = dict(zip(state.unanswered, calls, strict=False))
        events = {}
        for position, piece in enumerate(pieces):
            answers = (own for own, call in waiting.items() if call.id == piece.call_id)
            if piece.kind == "result" and (call_id := next(answers, None)):
                share = self._session.share_of(left)
                result = self._session.add_result(call_id, self._output(piece, waiting.pop(call_id)), share)
                left -= state.meter.count_messages([result])
                if result.stored or result.withheld:
                    self._cut("a tool's output", result.id)
                events[position] = result.id
        for call_id, call in waiting.items():
            self._journal.record(ToolResult(call_id, _NO_RESULT, is_error=True, outcome="unknown"))
            self._repaired(f"the call {one_line(call.id, 80)} had no result, and has one that says so")
        if events and (media := tuple(one for call in calls for one in self._recalled(call))):
            self._session.add_output(
                "recalled", _RECALLED, Output("", media=media), self._session.budgets.page
            )
        return events

    def _output(self, piece: Piece, call: ToolCall) -> Output:
        facts = facts_of(call, piece.text, is_error=piece.is_error)
        code = next((fact.exit_code for fact in facts if isinstance(fact, CommandRan)), None)
        no_code = "" if piece.is_error else "no status given"
        outcome = no_code if code is None else f"Exit code {code}"
        media = attachments.keep(piece.attachments, self._journal.files)
        # Any tool may be giving a file that the model must see whole, so each has the share that Read has.
        limit = self._session.budgets.page
        return Output(piece.text, outcome, piece.is_error or bool(code), facts, limit=limit, media=media)

    def _recalled(self, call: ToolCall) -> tuple[Media, ...]:
        """`Context.recall` gives text, since a Chat result holds nothing else. Its images follow it."""
        asked = {str(value).strip() for value in call.input.values() if value}
        if call.name == RECALL and len(asked) == 1 and is_address(where := asked.pop()):
            with suppress(RecallError):
                return media_at(self._journal, where)
        return ()

    def _other(self, piece: Piece) -> int:
        session, event = self._session, self._journal.next_id
        media = attachments.keep(piece.attachments, self._journal.files)
        match piece.kind:
            case "user":
                session.add_user_message(piece.text)
            case "notice":
                session.add_notice(Notice("given", piece.text), session.budgets.piped)
            case "system":
                session.add_notice(Notice(SYSTEM, piece.text))
            case "attachments":
                self._journal.record(
                    Notice("images", from_clew(f"Attached: {described(media)}"), media=media)
                )
                if session.state.meter.count_messages(session.state.view[-1:]) > session.budgets.room:
                    self._report(Change("cut", f"the attachments at {address(event)} are too large to send"))
            case "result":
                page = session.budgets.page
                session.add_output("stray", _NO_CALL, Output(piece.text, limit=page, media=media), page)
                self._repaired(f"the result for {one_line(piece.call_id, 80)} had no call, and is quoted")
        if not isinstance(shown := session.state.view[-1], Reply) and shown.stored:
            self._cut("the user's message" if piece.kind == "user" else "a message", event)
        return event

    def _cut(self, what: str, event: int) -> None:
        self._report(
            Change("cut", f"{what} is too large to send whole; Recall {address(event)} has all of it")
        )

    def _repaired(self, detail: str) -> None:
        self._report(Change("repaired", detail))
