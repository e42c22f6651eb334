"""`clew.Context`: fits a history that the caller keeps into a window, by the same ladder as the agent's."""

import asyncio
import inspect
import logging
import os
import re
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import takewhile
from threading import Lock
from typing import Any, Self

from clew.engine.events import FORMAT, Started
from clew.engine.media import over_budget
from clew.engine.progress import Progress, SummaryFailed
from clew.engine.request import Request
from clew.engine.rewrites.policy import worth_compacting
from clew.engine.size.limits import Capacity, Controls, MediaLimit
from clew.engine.state import LogEvent, Rewrite, RewriteKind
from clew.errors import ClewError
from clew.library.arguments import check_settings, folder_of, preamble_of, usage_of
from clew.library.blocking import Call, beside_loop, without_loop
from clew.library.codec import Codec
from clew.library.fitted import Change, ChangeKind, Fitted
from clew.library.host import CallerHost, CallerSources, Summarize
from clew.library.mirror import Difference, Mirror
from clew.library.outgoing import Outgoing
from clew.library.swaps import Swaps
from clew.library.values import restored, snapshot
from clew.session.journal import Journal, Listener, TemporaryJournal
from clew.session.ladder import Ladder
from clew.session.recall import RecallError, look_up, recall, scoped
from clew.session.session import Session
from clew.store.home import StoreError
from clew.version import VERSION
from clew.wire.given import InputError

_MEDIA = MediaLimit(count=100, bytes=24_000_000)  # as base64, in the 32 MB that a request may be
_RECALLED_SHARE = 0.9  # of a page: usage may correct the count before the result arrives
_NO_MESSAGE = "The history has no message from the user."
_HANDOFF = r"(?m)^<handoff>$"
_REWRITES: dict[RewriteKind, ChangeKind] = {
    "clear": "cleared",
    "compact": "compacted",
    "refresh": "refreshed",
    "rewind": "edited",
}


class BusyError(ClewError):
    """Another call is using the context."""


class Context:
    """Keeps one conversation within a window. Give `fit` the whole history before each request.

    `summarize` takes messages, the last of which asks for a summary, and returns the model's text.
    `system` and `tools` are only counted. `max_tokens` is kept free for the reply.
    With a `folder`, a later process goes on where this one stopped. Otherwise nothing is kept.
    """

    _codec = Codec()

    def __init__(
        self,
        window: int,
        summarize: Summarize | None = None,
        *,
        system: str | Sequence[Any] | None = None,
        tools: Sequence[Any] | None = None,
        max_tokens: int = 0,
        folder: str | os.PathLike[str] | None = None,
    ) -> None:
        check_settings(window, summarize, max_tokens)
        preamble_of(system, tools, [])  # so that a bad one fails here, and not at the first fit
        self._window, self._summarize = window, summarize
        self._system, self._tools = system, tools
        self._changes: list[Change] = []
        journal = _open(folder, partial(_report, self._changes, summarize is not None))
        self._close = weakref.finalize(self, journal.close)
        if journal.next_id == 1:
            journal.record(Started(FORMAT, VERSION, ""))
        usable = window - max_tokens
        # With one slot a summary is waited for, so the caller's function never runs behind their back.
        capacity = Capacity("", usable, usable, whole_window=True, one_slot=True, media=_MEDIA)
        self._session = Session(journal, capacity, Controls())
        self._mirror = Mirror(self._session, self._codec, self._changes.append)
        self._outgoing = Outgoing(journal, self._mirror, self._codec)
        self._swaps = Swaps(journal, self._mirror)
        self._sources = CallerSources(self._mirror, usable)
        self._fixed: dict[str, Any] = {}
        """A snapshot of the system prompt, the tools and the system messages that open the history."""
        self._in_use = Lock()

    def fit(
        self,
        history: Sequence[Any],
        *,
        usage: Any = None,
        system: str | Sequence[Any] | None = None,
        tools: Sequence[Any] | None = None,
    ) -> Fitted:
        """The messages to send. `usage` is that of the response to the previous ones.

        `system` and `tools` stand in for the context's own, in this request.
        """
        if inspect.iscoroutinefunction(self._summarize):
            raise InputError("summarize is async, so use `await context.afit(history)`.")
        with self._alone():
            ladder, host = self._follow(history, usage, system, tools)
            if self._is_rewrite_due():  # only then is an event loop worth starting
                return beside_loop(partial(self._finish, ladder, host))
            return without_loop(self._finish(ladder, host, asyncio.to_thread))

    async def afit(
        self,
        history: Sequence[Any],
        *,
        usage: Any = None,
        system: str | Sequence[Any] | None = None,
        tools: Sequence[Any] | None = None,
    ) -> Fitted:
        """As `fit`. An async summariser is awaited, and any other runs in a thread."""
        with self._alone():
            ladder, host = self._follow(history, usage, system, tools)
            return await self._finish(ladder, host, asyncio.to_thread)

    def recall(self, /, query: str | None = "", address: str | None = "", **unknown: object) -> str:
        """The result of a call to the Recall tool. A model's mistake is answered, never raised."""
        self._require_open()
        if unknown:
            return f"Recall has no field `{next(iter(unknown))}`. Its fields are: query, address."
        session, words, where = self._session, str(query or "").strip(), str(address or "").strip()
        limit, count = int(session.budgets.page * _RECALLED_SHARE), session.state.meter.count
        try:
            if where and words in ("", where):
                return recall(session.journal, where, limit, count)
            words = scoped(words, where) if where else words
            return without_loop(look_up(session.journal, words, limit, count))
        except RecallError as error:
            return str(error)

    def close(self) -> None:
        """Release the folder, or remove what was stored. Forgetting the context does the same."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _require_open(self) -> None:
        if not self._close.alive:
            raise ClewError("This context is closed.")

    @contextmanager
    def _alone(self) -> Iterator[None]:
        self._require_open()
        if not self._in_use.acquire(blocking=False):
            raise BusyError("This context is fitting another history. Give each conversation its own.")
        try:
            yield
        finally:
            self._in_use.release()

    def _follow(
        self, history: Sequence[Any], usage: Any, system: Any, tools: Any
    ) -> tuple[Ladder, CallerHost]:
        """Bring the session up to the history. A ladder lasts one call, as the next may have another loop."""
        opening, messages = self._split(history)
        mirror, session, reported = self._mirror, self._session, usage_of(usage)
        # A total over several requests, as with a server's own tools. No rewrite could make room for it.
        if reported and reported.prompt > self._window and not worth_compacting(session.state):
            reported = None
        opening, messages = self._swaps.undo(opening, messages)
        difference = mirror.compare(messages, len(opening))
        self._refuse_own_output(difference)
        self._set_fixed(system, tools, opening)

        went_back = mirror.go_back(difference, len(opening))
        if difference.restyled:
            self._outgoing.restyled(mirror.entries[min(difference.restyled)])
        host = CallerHost(self._summarize, self._for_summary)
        ladder = Ladder(session, self._sources, host)
        if not (session.state.view and session.budgets.workable):
            ladder.prepare(self._sources.fixed, model_changed=False)
            ladder.require_room()
        has_foreign_reasoning = mirror.extend(difference.new, reported, len(opening), went_back=went_back)
        if not session.state.view:
            raise InputError(_NO_MESSAGE)
        ladder.prepare(self._sources.fixed, model_changed=False)
        if has_foreign_reasoning and (went_back or self._outgoing.is_altered):
            ladder.rewrite("refresh", "reasoning was signed against other messages than these")
        ladder.require_room()
        return ladder, host

    def _split(self, history: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """The system messages that open it, and the rest."""
        if not isinstance(history, Sequence) or isinstance(history, str | bytes):
            hint = " Pass its `messages`." if isinstance(history, Fitted) else ""
            raise InputError(f"The history is a {type(history).__name__}, not a list of messages.{hint}")
        messages = list(history)
        opening = list(takewhile(self._codec.is_system, messages))
        del messages[: len(opening)]
        if not messages:
            raise InputError(_NO_MESSAGE)
        return opening, messages

    def _is_rewrite_due(self) -> bool:
        session = self._session
        is_full = session.state.meter.size >= session.budgets.trigger
        return is_full or bool(over_budget(session.state.view, session.capacity))

    async def _finish(self, ladder: Ladder, host: CallerHost, call: Call) -> Fitted:
        host.call = call
        try:
            await ladder.next_request()
        finally:
            await ladder.close()
        messages, tokens = self._opening() + self._outgoing.messages(), self._session.state.meter.size
        self._swaps.remember(self._outgoing.sent)
        changes = tuple(self._changes)
        self._changes.clear()
        return Fitted(messages, tokens, self._window - tokens, changes)

    def _set_fixed(self, system: Any, tools: Any, opening: list[Any]) -> None:
        system = self._system if system is None else system
        tools = self._tools if tools is None else tools
        fixed = {"system": system, "tools": tools, "opening": opening}
        if self._fixed != fixed:
            read = (self._mirror.read(message, position) for position, message in enumerate(opening))
            self._sources.fixed = preamble_of(system, tools, [one.given.pieces[0].text for one in read])
            self._fixed = snapshot(fixed)

    def _opening(self) -> list[Any]:
        return list(restored(self._fixed["opening"]))

    def _for_summary(self, request: Request) -> list[Any]:
        asked = self._outgoing.for_summary(request.preamble, request.messages, request.instruction)
        return self._codec.gather(self._opening() + asked if request.messages else asked)

    def _refuse_own_output(self, difference: Difference) -> None:
        """Raises if the history holds text of Clew's that could not be swapped back for the originals."""
        pieces = [piece for one in difference.new for piece in one.given.pieces]
        first = () if difference.kept else difference.new[0].given.pieces
        if any(piece.kind == "user" and re.search(_HANDOFF, piece.text) for piece in first):
            raise InputError(
                "The history opens with a handoff that was changed, or is not this context's latest. To keep "
                "`fitted.messages` as the history from one process to the next, give the context a folder. "
                "To go on from this handoff as plain data, pass its text through `clew.not_user`."
            )
        if difference.kept < len(self._mirror.entries) and self._outgoing.wrote_any(pieces):
            raise InputError(
                "The history holds a message that `fit` shortened, but it was changed or moved. "
                "To edit that freely, keep your own list, and pass the whole of it."
            )


def _open(folder: str | os.PathLike[str] | None, listener: Listener) -> Journal:
    if folder is None:
        return TemporaryJournal(listener)
    try:
        return Journal(folder_of(folder) / "context.jsonl", listener)
    except StoreError as error:
        cause = error.__cause__.strerror if isinstance(error.__cause__, OSError) else None
        if not (cause or "another process" in str(error)):
            raise
        raise StoreError(
            f"Cannot keep a context in {folder}: {cause or 'another one has it open'}."
        ) from error


def _report(changes: list[Change], has_summariser: bool, event: LogEvent | Progress) -> None:
    if isinstance(event, Rewrite) and event.kind in _REWRITES:
        sizes = f"{event.before:,} to {event.after:,} tokens"
        changes.append(Change(_REWRITES[event.kind], f"{event.detail} ({sizes})"))
    elif isinstance(event, SummaryFailed) and has_summariser:
        changes.append(Change("summary_failed", event.text))
        logging.getLogger("clew").warning(event.text)
