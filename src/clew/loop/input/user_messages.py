"""How the user's words enter the conversation, whether they begin a turn or come in the middle of one."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from clew.engine.events import Notice, Withdrawn
from clew.engine.progress import Note
from clew.engine.quoting import from_clew
from clew.hooks.hooks import Outcome
from clew.session.pointer import pointer

if TYPE_CHECKING:
    from clew.loop.input.attachments import Attachment
    from clew.loop.loop import Loop


async def add_message(
    loop: "Loop",
    text: str,
    piped: str = "",
    given: "Sequence[Attachment]" = (),
    *,
    asked: str = "",
    queued: int = 0,
    literal: bool = False,
) -> None:
    """Adds the user's message, the files that it names, and a pointer to related history out of view."""
    session = loop.session
    where = pointer(session.journal.path, session.state, text)
    session.add_user_message(text, piped, asked=asked, queued=queued)
    mentions = "" if literal or asked else text  # an answer may quote the model's own options
    if given or "@" in mentions:
        from clew.loop.input.attachments import attach

        await attach(loop, mentions, given)
    if where:
        session.add_notice(Notice("pointer", from_clew(where)))


async def deliver_queued(loop: "Loop") -> bool:
    """Adds what the user said during the step. False if there was nothing, or hooks refused it all."""
    journal, heard = loop.session.journal, False
    while journal.state.queued:
        queued = journal.state.queued[0]
        hooked = Outcome() if queued.asked else await loop.hooks.user_prompt_submit(queued.text)
        if queued not in journal.state.queued:  # taken back while the hook ran
            continue
        if blocked := why_blocked(hooked):
            journal.record(Withdrawn(queued.id))
            journal.listener(Note(blocked))
        else:
            await add_message(loop, queued.text, asked=queued.asked, queued=queued.id)
            loop.notices.from_hooks(hooked)
            heard = True
    return heard


def why_blocked(hooked: Outcome) -> str | None:
    reason = hooked.block or hooked.stop
    return reason and f"A hook blocked your message, so it was not sent: {reason}"
