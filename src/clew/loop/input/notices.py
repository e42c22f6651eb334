"""Tells the model what has changed around it. Each notice is appended, so the cache holds."""

import time
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

from clew.engine.events import Notice, Preamble, Section
from clew.engine.quoting import escape, from_clew
from clew.engine.state import PREAMBLE_KINDS, State
from clew.hooks.hooks import Hooks, Outcome
from clew.loop.resources.resources import Resources
from clew.session.session import Session
from clew.tools import tasks
from clew.tools.files.contents import digest_of

_WATCHED_FILES = 20
_IDLE_PER_LOOK = 20  # so that looking at the disk between steps takes a twentieth of the time at most


class Notices:
    def __init__(self, session: Session, resources: Resources, hooks: Hooks) -> None:
        self._session = session
        self._resources = resources
        self._hooks = hooks
        self._next_look = self._next_rules = 0.0
        self._tools_version = resources.toolbox.version
        self._constraints = self._current_constraints()

    def tell(self, text: str) -> None:
        self._session.add_notice(Notice("nudge", from_clew(text)))

    def from_hooks(self, *outcomes: Outcome) -> None:
        """However many hooks have something to say, they share the budget of one output."""
        texts = dict.fromkeys(text for each in outcomes for text in (each.block, *each.context) if text)
        if texts:
            framed = "\n".join(["<notice>From the user's hooks:", *map(escape, texts), "</notice>"])
            self._session.add_notice(Notice("hook", framed), self._session.budgets.output)

    async def add_sections(self, sections: Mapping[Section, Path | None]) -> None:
        """Adds those that are not yet in view. Each maps to the file whose use brought it in, if any."""
        state = self._session.state
        fresh = [section for section in sections if _told(state, section) != section.version]
        for section in fresh:
            self._session.add_notice(section.as_notice())
        for section in fresh:
            if section.kind == "scoped":
                await self._hooks.instructions_loaded([section], "nested_traversal", sections[section])

    def at_turn(self, preamble: Preamble) -> None:
        """Announces what has changed in the preamble, the files that were read and the task list."""
        state = self._session.state
        news = tasks.news(self._resources.workspace, self._session)
        for notice in [*self._standing_changes(state, preamble), *_changed_files(state), *news]:
            self._session.add_notice(notice, self._session.budgets.window if notice.kind == "pin" else None)

    def before_calls(self) -> None:
        """A deny rule that the user has just written must stop the very next call."""
        if (began := time.monotonic()) >= self._next_rules:
            self._resources.workspace.tighten()
            self._next_rules = began + (time.monotonic() - began) * _IDLE_PER_LOOK

    def before_request(self) -> None:
        """The mode, a pin and the like may change at any moment, and the very next request must say so."""
        if (constraints := self._current_constraints()) != self._constraints:
            self._constraints = constraints
            self.between_steps(force=True)

    def between_steps(self, *, force: bool) -> None:
        """Announces changes to the preamble. Unless forced, it looks only as often as that stays cheap."""
        began, version = time.monotonic(), self._resources.toolbox.version
        if force or began >= self._next_look or version != self._tools_version:
            state = self._session.state
            for notice in list(self._standing_changes(state, self._resources.sources.preamble(state))):
                self._session.add_notice(notice)
            self._tools_version = version
            self._next_look = began + (time.monotonic() - began) * _IDLE_PER_LOOK

    def _current_constraints(self) -> object:
        state = self._resources.role.in_force(self._session.state)
        return state.mode, state.forbidden, state.words.pins, state.assigned

    def _standing_changes(self, state: State, preamble: Preamble) -> Iterator[Notice]:
        scoped = (self._resources.workspace.reload("scoped", name) for name in state.told.get("scoped", ()))
        current = {(each.kind, each.name): each for each in (*preamble.sections, *filter(None, scoped))}
        for section in current.values():
            if (told := _told(state, section)) != section.version and not _wrote_it(state, section):
                replaces = from_clew("This replaces the earlier version.") + "\n" if told else ""
                yield Notice(section.kind, replaces + section.text, section.name, section.version)
        for kind in (*PREAMBLE_KINDS, "scoped"):
            for name, told in state.told.get(kind, {}).items():
                if (
                    told and (kind, name) not in current and kind != "assignment"
                ):  # it still holds, out of view
                    yield Notice(kind, from_clew(f"No longer in force: {name}"), name)


def _told(state: State, section: Section) -> str | None:
    return state.told.get(section.kind, {}).get(section.name)


def _wrote_it(state: State, section: Section) -> bool:
    """The agent has no need to be read its own notes back."""
    seen = state.ledger.seen.get(section.name) if section.kind == "memory" else None
    return bool(seen and section.name in state.ledger.changed and seen.digest == digest_of(Path(seen.path)))


def _changed_files(state: State) -> Iterator[Notice]:
    for seen in islice(reversed(state.ledger.seen.values()), _WATCHED_FILES):
        digest = digest_of(Path(seen.path)) or "gone"
        if digest not in (seen.digest, state.told.get("changed", {}).get(seen.path)):
            what = "is gone" if digest == "gone" else "has changed"
            yield Notice(
                "changed", from_clew(f"{seen.path} {what} since you last saw it."), seen.path, digest
            )
