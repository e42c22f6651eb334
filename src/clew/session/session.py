"""A session: all that enters the view comes through here, and is masked and then bounded on arrival."""

import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from msgspec.structs import replace

from clew.engine import markers
from clew.engine.events import Block, Notice, Reply, ToolCall, ToolResult, UserMessage, address
from clew.engine.masking import must_be_quoted
from clew.engine.media import described, fitting
from clew.engine.progress import Note
from clew.engine.quoting import from_clew, quote_piped
from clew.engine.reasoning import fit_for_rewrite
from clew.engine.size.bounding import clip, excerpt
from clew.engine.size.budgets import Budgets
from clew.engine.size.limits import Capacity, Controls
from clew.engine.state import Rewrite, State
from clew.session.jobs import Jobs
from clew.session.journal import Journal
from clew.session.output import Output

PORTABLE_ID = r"[A-Za-z0-9_-]{1,64}"
"""The ids of calls that every provider takes."""

_CHUNK = 1 << 20
_LEAST_SHARE = 150  # tokens: an outcome, a line or two, and an address
_NOT_STARTED = "Not started: the turn was stopped before this call ran."
_OVERTAKEN = "Not started: the user has sent a message. Read it first."
_WITHOUT_SIGHT = "Do not guess at what is there: use a program such as OCR, or ask the user."
_UNKNOWN = (
    "Outcome unknown: the turn was stopped while this call ran. Check its effects before you run it again."
)


class Session:
    def __init__(self, journal: Journal, capacity: Capacity, controls: Controls) -> None:
        self.journal = journal
        self.jobs = Jobs(journal)
        self.refit(capacity, controls)

    def refit(self, capacity: Capacity, controls: Controls) -> None:
        self._capacity, self.controls = capacity, controls

    @property
    def capacity(self) -> Capacity:
        """The model's, less what its refusals of images have shown."""
        learnt = self.state.media_limit
        return replace(self._capacity, media=learnt) if learnt else self._capacity

    @property
    def state(self) -> State:
        return self.journal.state

    @property
    def budgets(self) -> Budgets:
        return self.state.budgets(self.capacity, self.controls)

    def add_user_message(self, text: str, piped: str = "", *, asked: str = "", queued: int = 0) -> None:
        limit = self.budgets.request
        shown, stored = self._clipped(text, limit)
        self._add_input("Your message", UserMessage(shown, asked, queued, stored))
        if piped:
            left = min(self.budgets.piped, max(self.budgets.output, limit - self.state.meter.count(shown)))
            shown, stored = self._bounded(piped, left)
            self._add_input("The piped input", Notice("piped", quote_piped(shown), stored=stored))

    def add_notice(self, notice: Notice, limit: int | None = None) -> None:
        shown, stored = self._clipped(notice.text, limit or self.budgets.page)
        self.journal.record(replace(notice, text=shown, stored=stored))

    def add_output(self, kind: str, opening: str, output: Output, limit: int) -> Notice:
        """A result that answers no call, such as a job's. `opening` is Clew's own, and the rest is data."""
        body, stored = self._body(output, limit)
        if output.original is not None:
            body = body.rstrip("\n")
            body, stored = f"{body}\n{self._keep_original(output.original, body, was_cut=stored)}", True
        shown, note = self._admit_media(output, limit - self.state.meter.count(body) if output.media else 0)
        text = from_clew("\n".join(filter(None, [opening, body.rstrip("\n"), note])))
        return self.journal.record(
            Notice(kind, text, stored=stored, media=output.media[:shown], facts=output.facts)
        )

    def add_reply(self, reply: Reply, sound_id: str = PORTABLE_ID) -> Reply:
        if reply.calls:
            reply = replace(reply, blocks=tuple(self._with_sound_ids(reply.blocks, sound_id)))
        return self.journal.record(reply)

    def share_of(self, left: int) -> int:
        """For the next result, given what is left of its batch's budget."""
        return max(_LEAST_SHARE, left // max(1, len(self.state.unanswered)))

    def add_result(self, call_id: str, output: Output, limit: int) -> ToolResult:
        """`limit` is this call's share of its batch."""
        opening = f"{output.outcome}\n" if output.is_error and output.outcome else ""
        text, stored = self._body(output, limit)
        lines = [(opening + text).rstrip("\n")]
        if output.original is not None:
            lines.append(self._keep_original(output.original, lines[0], was_cut=stored))
            stored = True
        shown, note = self._admit_media(output, limit - self.state.meter.count(text) if output.media else 0)
        text = "\n".join(filter(None, [*lines, note])) or ("(images only)" if shown else "(no output)")
        media, withheld = output.media[:shown], output.media[shown:]
        return self._answer(
            ToolResult(call_id, text, output.is_error, output.outcome, output.facts, stored, media, withheld)
        )

    def abandon_calls(self) -> None:
        """Answer the calls that an interrupt or a kill left open. None is run again."""
        unstarted = _OVERTAKEN if self.state.queued else _NOT_STARTED
        for call_id, started in list(self.state.unanswered.items()):
            text, facts = (_UNKNOWN, started.if_stopped) if started else (unstarted, ())
            self._answer(ToolResult(call_id, text, is_error=True, facts=facts))

    def _body(self, output: Output, limit: int) -> tuple[str, bool]:
        if output.paged and isinstance(output.body, str):
            return output.body, False
        return self._bounded(output.body, min(limit, output.limit or self.budgets.output), output.head_share)

    def _keep_original(self, original: str | Path, shown: str, *, was_cut: bool) -> str:
        """Stores the original at the same address as what replaced it. Gives a marker that points to it."""
        files, where = self.journal.files, address(self.journal.next_id)
        if was_cut:  # its markers count bytes from the start of what is stored
            where += f"@{files.extend_output(where, original)}"
        else:
            files.keep_output(where, original)
            files.extend_output(where, f"[It was replaced by this.]\n{shown}")
        return markers.omitted("the original output, which the text above replaced", where)

    def _admit_media(self, output: Output, tokens: int) -> tuple[int, str]:
        """How many of its images the view gets, and a line about the rest."""
        media, limit = output.media, self.capacity.media
        # The Messages API takes only text in a failed call's result.
        shown = 0 if output.is_error else fitting(media, limit, tokens, self.state.meter)
        if not (rest := media[shown:]):
            return shown, ""
        if not limit.count:
            return 0, f"[Not shown, as this model cannot see images: {described(rest)}. {_WITHOUT_SIGHT}]"
        if not limit.holds(rest[:1]):
            most = f"{limit.bytes:,} bytes"
            return shown, f"[Not shown, as the provider takes only {most} of images: {described(rest)}.]"
        return shown, markers.omitted(described(rest), f"{address(self.journal.next_id)}#{shown + 1}")

    def _answer(self, result: ToolResult) -> ToolResult:
        result = self.journal.record(result)
        if not self.state.unanswered:
            self._quote_step_if_masked()
        return result

    def _quote_step_if_masked(self) -> None:
        """Masking breaks the signature of reasoning, so such a step goes back as quoted text.

        No request has held it yet, so the cache and all earlier reasoning stay valid.
        """
        state = self.state
        results = [*takewhile(lambda message: isinstance(message, ToolResult), reversed(state.view))]
        at = len(state.view) - len(results) - 1
        if results and isinstance(reply := state.view[at], Reply) and must_be_quoted(reply):
            view = state.view[:at] + fit_for_rewrite(state.view[at:], server_drops=False)
            quoted = replace(state, view=view, meter=state.meter.recounted(state.preamble, view))
            self.journal.record(Rewrite("refresh", state.meter.size, quoted, "reasoning held a credential"))

    def _clipped(self, text: str, limit: int) -> tuple[str, bool]:
        """What the view gets of prose, and whether the whole was stored."""
        text, where = self.journal.masker.mask(text), address(self.journal.next_id)
        marker = markers.omitted(f"the middle of {len(text):,} characters, which may amend the rest", where)
        if (shown := clip(text, limit, self.state.meter.count, marker)) != text:
            self.journal.files.keep_output(where, text)
        return shown, shown != text

    def _bounded(self, body: str | Path, limit: int, head_share: float = 0.5) -> tuple[str, bool]:
        """What the view gets of an output, and whether the whole was stored."""
        count = self.state.meter.count
        if isinstance(body, str):
            body = self.journal.masker.mask(body)
        elif body.stat().st_size <= _CHUNK:
            spool, body = body, body.read_bytes().decode(errors="replace")
            spool.unlink()
        if isinstance(body, str) and len(body) <= _CHUNK and count(body) <= limit:
            return body, False
        where = address(self.journal.next_id)
        self.journal.files.keep_output(where, body)
        with self.journal.files.output(where).open("rb") as file:
            chunks = iter(lambda: file.read(_CHUNK) + file.readline(_CHUNK), b"")
            return excerpt(chunks, limit, count, where, head_share), True

    def _with_sound_ids(self, blocks: tuple[Block, ...], sound_id: str) -> Iterator[Block]:
        """Some servers give no ids, or the same ones in every reply, and others refuse both."""
        taken = set()
        for position, block in enumerate(blocks):
            if isinstance(block, ToolCall):
                reused = block.id in taken or block.id in self.state.call_ids
                if reused or not re.fullmatch(sound_id, block.id):
                    block = replace(block, id=f"call_{self.journal.next_id}_{position}")
                taken.add(block.id)
            yield block

    def _add_input(self, what: str, message: UserMessage | Notice) -> None:
        where = self.journal.record(message).address
        if message.stored:
            note = f"{what} is too long to send whole. The model can page through it at {where}."
            self.journal.listener(Note(note))
