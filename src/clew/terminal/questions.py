"""What the user is asked: permission for a call, a choice from a menu, and trust in a repository."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from clew.loop.gate import Answer, Question
from clew.loop.menus import Menu, Option, Picked
from clew.terminal.cells import wrapped
from clew.terminal.console import Console
from clew.terminal.dialog import Dialog
from clew.workspace.workspace import Workspace


class Questions:
    def __init__(self, console: Console, cwd: Callable[[], Path]) -> None:
        self._console, self._cwd = console, cwd
        self.follows_command = False
        """A command of the user's is running, so they expect its menus."""

    async def permission(self, question: Question) -> Answer:
        options: dict[Literal["once", "session", "always"], Option] = {"once": Option("Yes")}
        if question.rules:
            options["session"] = Option("Yes, for this session", f"Allows {', '.join(question.rules)}")
        if question.rules and question.lasting:
            saved = f"Saves the rule{'s' * (len(question.lasting) > 1)} {', '.join(question.lasting)}"
            options["always"] = Option("Yes, always in this project", saved)
        title = f"{question.call.name} needs your approval"
        detail = self._drawn(
            lambda: self._console.transcript.question_lines(question, self._cwd()), repr(question.call.input)
        )
        paint, why = self._console.transcript.paint, f"Why it asks: {question.reason}"
        menu = Menu("Go ahead?", tuple(options.values()), other="No, and say what to do instead")
        dialog = Dialog(
            menu,
            lambda: [*detail(), "", *(paint(line, "dim") for line in self._plain(why))],
            title=title,
            blank_other="Type it, or press Enter just to stop",
        )
        picked = await self._console.ask(dialog, "agent", alert=title)
        if picked and picked.positions:
            return Answer(list(options)[picked.positions[0]])
        return Answer("no", picked.text if picked else "")

    async def choose(self, menu: Menu) -> Picked | None:
        markdown = self._console.transcript.markdown_lines
        detail = self._drawn(lambda: markdown(menu.detail) if menu.detail else [], menu.detail)
        dialog = Dialog(menu, detail)
        if menu.call:
            return await self._console.ask(dialog, "agent", alert=menu.question)
        return await self._console.ask(dialog, "command" if self.follows_command else "agent")

    async def trust(self, workspace: Workspace) -> bool:
        options = (
            Option("Go on without them"),
            Option("Trust it from now on", "They can run programs as you"),
        )
        menu = Menu(f"Do you trust {workspace.root}?", options)
        waiting = "\n".join(f"- {line.removeprefix(f'{workspace.root}/')}" for line in workspace.withheld)
        return await self.plainly("These wait until you trust this repository", waiting, menu) == 1

    async def plainly(self, title: str, text: str, menu: Menu) -> int | None:
        """The position of the answer to a question of Clew's own, which the user does not expect."""
        picked = await self._console.ask(Dialog(menu, lambda: self._plain(text), title=title), "agent")
        return picked.positions[0] if picked else None

    def _drawn(self, draw: Callable[[], list[str]], raw: str) -> Callable[[], list[str]]:
        """Nothing may be approved unseen, so what cannot be drawn is shown raw."""

        def lines() -> list[str]:
            with self._console.guard():
                return draw()
            return self._plain(raw)

        return lines

    def _plain(self, text: str) -> list[str]:
        return wrapped(text, self._console.width() - 4) if text else []
