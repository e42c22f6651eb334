"""Draws the agent's events: what is settled goes to scrollback, and the rest is `live`.

No call here blocks. Each adds to a queue, and the heavy half of the drawing loads when it is first needed.
"""

import gc
import shutil
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Self

import click
from msgspec import Struct

from clew.agent.agent import Agent, Result
from clew.engine.events import ModelSet, ModeSet, Started
from clew.engine.masking import Masker
from clew.engine.progress import Note, Progress
from clew.engine.state import LogEvent, State
from clew.loop.gate import Question
from clew.terminal.draw import header
from clew.terminal.draw.files import written_in
from clew.terminal.draw.ink import Ink
from clew.terminal.draw.scrollback import GAP, Drawing, Item, Scrollback

if TYPE_CHECKING:
    from clew.terminal.draw.page import Page
    from clew.terminal.draw.story import Story

_DIALOG_MARGIN = 4


class Transcript:
    def __init__(
        self,
        write: Callable[[str], None],
        width: Callable[[], int],
        env: Mapping[str, str],
        *,
        has_keys: bool = True,
    ) -> None:
        """`write` puts whole lines of ANSI text, each with its newline, into scrollback.

        `has_keys` is False where there is no Ctrl+O, so a handoff is drawn in full.
        """
        self._env = env
        self._has_keys = has_keys
        self._ink = Ink(width, colour=not env.get("NO_COLOR"))
        self._scrollback = Scrollback(write, lambda: self.on_change())
        self._agent: Agent | None = None
        self._story: Story | None = None
        self._is_shell = False
        self.on_change: Callable[[], None] = lambda: None
        """Called when `live` may give something new."""
        self.tasks_shown = True

    @classmethod
    def printing(cls, env: Mapping[str, str]) -> Self:
        """To standard output, with no live area. A pipe gets no escape sequences."""
        return cls(
            partial(click.echo, nl=False), lambda: shutil.get_terminal_size().columns, env, has_keys=False
        )

    def follow(self, agent: Agent) -> None:
        """Shows this agent's task list, jobs and goal. Call it before the agent is entered."""
        self._agent = agent
        if self._story:
            self._story.agent = agent

    def preload(self, *modules: str) -> None:
        """Imports the heavy half of the drawing now, and then these, in a thread."""
        imports = [partial(import_module, name) for name in modules]
        # What they make lasts for the whole run, and would only lengthen each pause for garbage collection.
        self._draw(lambda _: [*imports, gc.freeze])

    def __call__(self, event: LogEvent | Progress) -> None:
        if isinstance(event, Note) and not self._story:
            self._scrollback.add(self._ink.fill(event.text, "", "! ", "bold yellow"), at_once=True)
        elif not isinstance(event, Started | ModeSet | ModelSet):
            written = written_in(event, self._agent.log) if self._agent else None
            self._draw(lambda story: story.tell(event, written))

    def live(self, height: int) -> list[str]:
        """At most `height` lines of ANSI text, none wider than the terminal."""
        if not self._story:
            return []
        return self._story.live(
            height,
            is_busy=self.is_animated,
            with_tasks=self.tasks_shown,
            after_blank=self._scrollback.ends_blank,
        )

    @property
    def is_animated(self) -> bool:
        """Whether `live` changes with the clock alone. Ten redraws a second are enough."""
        return bool(self._agent and self._agent.is_busy)

    def flush(self) -> None:
        """Writes all that waits, however long that takes. For when the terminal is to be handed over."""
        self._scrollback.flush()

    async def settled(self) -> None:
        """Waits until all that is queued has been written."""
        await self._scrollback.settled()

    def user(self, text: str) -> None:
        """What was typed and sent. Not for `Agent.queue`: such a message is drawn from its events."""
        self._is_shell = text.startswith("!")
        self._draw(lambda story: story.user(text))

    def result(self, result: Result) -> None:
        ink, lines = self._ink, list[str]()
        if not self.is_animated:  # otherwise it is the result of a command, and the turn goes on
            self._draw(lambda story: story.settle())
        if (view := result.view) is not None:
            self._draw(lambda story: story.apart(self._view_lines(view, result.text)))
            return
        if result.ending == "interrupted":
            lines += ink.fill(result.text or "Interrupted.", "", "■ ", "yellow")
        elif result.ending != "completed":
            lines += ink.fill(result.text, "red", "✗ ")
        elif result.from_command and self._is_shell:
            lines += ink.paint(result.text).split("\n")
        elif result.from_command and result.text != "Compacted.":  # the rewrite has its own line
            lines += ink.fill(result.text)
        self._is_shell = False
        self._draw(lambda story: story.apart(lines if any(lines) else ()))

    def error(self, text: str) -> None:
        if self._story and not self.is_animated:
            self._draw(lambda story: story.settle())
        self._scrollback.add([GAP, *self._ink.fill(text, "red", "✗ "), GAP], at_once=True)

    def line(self, text: str, style: str | None = None) -> None:
        """Plain text, not wrapped. A style is words such as "dim", "bold" and "yellow"."""
        self._scrollback.add([self.paint(line, style or "") for line in text.split("\n")], at_once=True)

    def paint(self, text: str, style: str) -> str:
        return self._ink.paint(text, style)

    def expand(self) -> None:
        """Writes in full what was shown in short."""
        self._draw(lambda story: story.expand())

    def replay(self, state: State) -> None:
        """Draws the last messages of a session that was resumed, switched to or rewound."""
        if state.view or self._story:
            then = state.copy()
            self._draw(lambda story: story.replay(then))

    def question_lines(self, question: Question, cwd: Path) -> list[str]:
        """All that the call would run or write, uncut, wrapped to four columns less than the terminal."""
        from clew.terminal.draw.question import proposed

        mask = self._agent.mask if self._agent else Masker(self._env).mask
        return list(proposed(question, cwd, Path(self._env.get("HOME") or "~"), mask, self._dialog_page))

    def markdown_lines(self, text: str) -> list[str]:
        """Wrapped like `question_lines`."""
        from clew.terminal.draw.markdown import markdown

        lines: list[str] = []
        for item in markdown(text, self._dialog_page):
            if isinstance(item, str):
                lines += self._dialog_page.folded(item)
            elif item is GAP and lines and lines[-1]:
                lines.append("")
        return lines

    def start_line(self, agent: Agent) -> None:
        lines = header.start_lines(agent, self._ink, self._env.get("HOME", ""))
        self._scrollback.add(list(lines), at_once=True)

    def gauge(self, size: int, trigger: int) -> str:
        """One short line of ANSI text, for the footer."""
        return header.gauge(size, trigger, self._ink)

    @cached_property
    def _dialog_page(self) -> "Page":
        from clew.terminal.draw.page import Page

        return Page(self._ink, _DIALOG_MARGIN)

    def _view_lines(self, view: Struct, text: str) -> Drawing:
        from clew.terminal.draw.page import Page
        from clew.terminal.draw.views import view_lines

        yield from view_lines(view, Page(self._ink)) or self._ink.fill(text)

    def _draw(self, drawing: Callable[["Story"], Iterable[Item]]) -> None:
        def when_due() -> Drawing:
            if not self._story:
                yield lambda: import_module("clew.terminal.draw.story")
                from clew.terminal.draw.page import Page
                from clew.terminal.draw.story import Story

                self._story = Story(Page(self._ink), has_keys=self._has_keys)
                self._story.agent = self._agent
            yield from drawing(self._story)

        self._scrollback.add(when_due())
