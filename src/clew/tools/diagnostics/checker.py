"""Finds which errors an edit introduced. Whatever a server does costs a bounded wait, never the session."""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from clew.engine.facts import FileChanged
from clew.engine.progress import Note
from clew.engine.quoting import counted, one_line
from clew.system.threads import in_thread
from clew.tools.base import CallContext
from clew.tools.diagnostics.problem import Problem, ServerError
from clew.tools.files.contents import small_text_file
from clew.workspace.servers.language import LanguageServer
from clew.workspace.workspace import Workspace

if TYPE_CHECKING:
    from clew.tools.diagnostics.client import Client

_LARGEST_FILE = 2 << 20  # bytes: anything larger is generated
_NEIGHBOURS = 5
_LISTED = 10
_MESSAGE = 240  # characters
_MOST_MISSES = 3

_Texts = Mapping[Path, str]


class Checker:
    def __init__(
        self, server: LanguageServer, workspace: Workspace, report: Callable[[Note], object]
    ) -> None:
        self._server, self._workspace, self._report = server, workspace, report
        self._client: Client | None = None
        self._starts_left = 1 + (server.max_restarts if server.restart_on_crash else 0)
        self._misses = 0
        """Checks in a row that ran out of time."""
        self._told: Note | None = None
        self._turn = asyncio.Lock()  # subagents share the server
        self._checks: set[asyncio.Task[list[Problem] | None]] = set()
        self._overdue: asyncio.Task[list[Problem] | None] | None = None

    async def check(self, change: FileChanged, context: CallContext) -> str:
        """What to tell the model, if anything."""
        path, name = Path(change.path), self._server.name
        before = context.files.snapshot(change.snapshot) if change.snapshot else b""
        if self._is_given_up or before is None or (after := _text_of(path)) is None:
            return ""
        unchecked = f"[The language server {name} gave no answer, so this change is not checked.]"
        if self._overdue and not self._overdue.done():
            return unchecked
        texts = {path: after, **self._neighbours(path, context)}
        task = asyncio.create_task(self._compare(texts, {**texts, path: _decoded(before)}, context))
        self._checks.add(task)
        task.add_done_callback(self._checks.discard)
        # It is left to finish: a server that is still loading the project will be ready for a later edit.
        await asyncio.wait([task], timeout=self._server.diagnostics_timeout / 1000)
        if not task.done():
            self._overdue, self._misses = task, self._misses + 1
            then = "It is no longer asked." if self._is_given_up else "Edits go unchecked until it has."
            self._report(Note(f"The language server {name} has not answered in time. {then}"))
            return unchecked
        self._misses = 0
        problems = task.result()
        return unchecked if problems is None else _listed(name, problems, context)

    async def close(self) -> None:
        for task in self._checks:
            task.cancel()
        await asyncio.gather(*self._checks, return_exceptions=True)
        if self._client:
            await self._client.close()

    @property
    def _is_given_up(self) -> bool:
        return self._misses >= _MOST_MISSES or not (self._client or self._starts_left or self._checks)

    def _neighbours(self, path: Path, context: CallContext) -> _Texts:
        """The files that the model has had in hand are the likeliest to use what it has changed."""
        seen = (Path(each.path) for each in reversed(list(context.seen.values())) if not each.hidden)
        others = (each for each in seen if each != path and self._server.language_of(each))
        texts = {each: _text_of(each) for each in islice(filter(context.may_read, others), _NEIGHBOURS)}
        return {each: text for each, text in texts.items() if text is not None}

    async def _compare(self, after: _Texts, before: _Texts, context: CallContext) -> list[Problem] | None:
        """The new text goes first: most edits leave no error, and then the old one need not be tried."""
        async with self._turn:
            try:
                client = await self._started()
                await client.tell_of_changes()
                now = await client.errors_in(after)
                return _introduced(now, await client.errors_in(before), after, before) if now else []
            except ServerError as error:
                await self._drop_if_ended()
                then = "" if self._client or self._starts_left else " It is no longer asked."
                why = one_line(context.masker.mask(str(error)), 2 * _MESSAGE).rstrip(".")
                note = Note(f"The language server {self._server.name} failed: {why}.{then}")
                if note != self._told:
                    self._report(note)
                    self._told = note
                return None

    async def _drop_if_ended(self) -> None:
        if self._client and not self._client.is_ready:
            await self._client.close()
            self._client = None

    async def _started(self) -> "Client":
        await self._drop_if_ended()
        if not self._client:
            if not self._starts_left:
                raise ServerError("it has ended")
            self._starts_left -= 1
            await in_thread(lambda _: import_module("clew.tools.diagnostics.client"))  # slow to load
            from clew.tools.diagnostics.client import Client

            self._client = Client(self._server, self._workspace)
            await self._client.start()
        return self._client


class _OnLine(Struct, frozen=True):
    problem: Problem
    text: str
    """Of the line that it is on."""


def _introduced(
    now: Sequence[Problem], then: Sequence[Problem], after: _Texts, before: _Texts
) -> list[Problem]:
    """Pairs off the old errors with the present ones, which may have moved, and gives those left over.

    Errors on lines of the same text are paired first, so that of two alike, the one on a new line is left.
    """
    new, old = _on_lines(now, after), _on_lines(then, before)
    for key in (lambda each: (each.problem.gist, each.text), lambda each: each.problem.gist):
        new, old = _unpaired(new, old, key), _unpaired(old, new, key)
    return [each.problem for each in new]


def _on_lines(problems: Sequence[Problem], texts: _Texts) -> list[_OnLine]:
    lines = {path: dict(enumerate(text.split("\n"), 1)) for path, text in texts.items()}
    return [_OnLine(each, lines[each.path].get(each.line, "").strip()) for each in problems]


def _unpaired(these: list[_OnLine], those: list[_OnLine], key: Callable[[_OnLine], object]) -> list[_OnLine]:
    partners, left = Counter(map(key, those)), []
    for each in these:
        partners[key(each)] -= 1
        if partners[key(each)] < 0:
            left.append(each)
    return left


def _listed(server: str, problems: Sequence[Problem], context: CallContext) -> str:
    if not problems:
        return ""
    lines = []
    for each in problems[:_LISTED]:
        message = context.masker.mask(f"{each.message} [{each.code}]" if each.code else each.message)
        lines.append(f"{context.show(each.path)}:{each.line}:{each.column}: {one_line(message, _MESSAGE)}")
    more = [f"and {len(problems) - _LISTED} more"] if len(problems) > _LISTED else []
    opening = f"The language server {server} reports {counted(len(problems), 'new error')} after this change:"
    return "\n".join([opening, *lines, *more])


def _text_of(path: Path) -> str | None:
    contents = small_text_file(path, _LARGEST_FILE)
    return None if contents is None else _decoded(contents)


def _decoded(contents: bytes) -> str:
    return contents.decode("utf-8-sig", "replace")
