"""Offers commands after `/` and paths after `@`, as the user types."""

import asyncio
import re
from collections.abc import Callable

from msgspec import Struct
from prompt_toolkit.buffer import Buffer

from clew.agent.agent import Agent
from clew.commands.registry import COMMANDS
from clew.terminal.cells import POINTER, Paint, cut, padded, width_of, window
from clew.terminal.editing.paths import Paths, mention

EXITS = ("exit", "quit")
_COMMAND = re.compile(r"/([\w.:-]*)")
_MENTION = re.compile(r'(?<![^\s(])@(?:"([^"\n]*)|(\S*))$')
_MOST_ROWS = 8


class Offer(Struct, frozen=True):
    text: str
    """What takes the place of the word."""
    label: str
    about: str = ""
    is_whole: bool = False
    """It can be sent as it is."""
    names: tuple[str, ...] = ()
    """A command's name and aliases. A path has none."""


class Completion:
    def __init__(self, buffer: Buffer, agent: Agent, on_change: Callable[[], None]) -> None:
        self._buffer, self._agent, self._on_change = buffer, agent, on_change
        self._paths = Paths(agent.workspace.cwd, agent.workspace.env)
        self._commands: list[Offer] = []
        """Read once for each `/`, since skills are on disk."""
        self._search: asyncio.Task[None] | None = None
        self._word = ""
        self._offers: list[Offer] = []
        self._chosen = 0

    @property
    def chosen(self) -> Offer | None:
        """None while the offers are for an older text, so that a quick Enter sends what was typed."""
        is_current = self._offers and self._search and self._search.done()
        return self._offers[self._chosen] if is_current else None

    @property
    def is_open(self) -> bool:
        return bool(self._offers)

    @property
    def is_typed_out(self) -> bool:
        return self.chosen is not None and self._word == self.chosen.text.rstrip()

    def update(self) -> None:
        before = self._buffer.document.text_before_cursor
        found = _COMMAND.fullmatch(before) or (None if before.startswith("!") else _MENTION.search(before))
        if not found:
            self.close()
            return
        if self._search:
            self._search.cancel()
        self._word = found[0]
        self._search = asyncio.create_task(self._find(found[found.lastindex or 0]))
        # Raises any fault at once, for the loop's exception handler to show.
        self._search.add_done_callback(lambda search: search.cancelled() or search.result())

    def close(self) -> None:
        if self._search:
            self._search.cancel()
        self._search, self._offers, self._commands = None, [], []

    def move(self, step: int) -> None:
        self._chosen = (self._chosen + step) % len(self._offers)

    def accept(self) -> None:
        """If Tab comes before the offers do, the first is taken when it arrives, unless the user types on."""
        search, offer = self._search, self.chosen
        if search and not offer and self._word.startswith("/"):
            offer = next(iter(self._commands_like(self._word[1:])), None)
        if offer:
            self._buffer.delete_before_cursor(len(self._word))
            self._buffer.insert_text(offer.text)
        elif search and not search.done():
            search.add_done_callback(lambda _: self.accept() if self._search is search else None)

    def lines(self, width: int, height: int, paint: Paint) -> list[str]:
        widest = max(width_of(offer.label) for offer in self._offers)
        room = min(widest, width * 2 // 5) if any(offer.about for offer in self._offers) else width - 2
        lines = []
        for number in window(len(self._offers), self._chosen, min(height, _MOST_ROWS)):
            offer, is_chosen = self._offers[number], number == self._chosen
            # A path is cut at its start, since the file's name matters most.
            label = cut(offer.label, room) if offer.names else cut(offer.label[::-1], room)[::-1]
            label = paint(f"{POINTER} {label}", "bold cyan") if is_chosen else f"  {label}"
            about = paint(cut(offer.about, width - room - 4), "cyan" if is_chosen else "dim")
            lines.append(f"{padded(label, room + 4)}{about}" if offer.about else label)
        return lines

    async def _find(self, typed: str) -> None:
        if self._word.startswith("/"):
            offers = self._commands_like(typed)
        else:
            workspace = self._agent.workspace
            paths = await self._paths.like(typed)
            offers = [_path_offer(path) for path in paths if workspace.may_read(workspace.cwd / path)]
        self._offers, self._chosen = offers, 0
        self._on_change()

    def _commands_like(self, typed: str) -> list[Offer]:
        self._commands = self._commands or self._all_commands()
        ranked = ((_rank(typed.lower(), offer), offer) for offer in self._commands)
        return [offer for rank, offer in sorted(ranked, key=lambda pair: -pair[0]) if rank]

    def _all_commands(self) -> list[Offer]:
        offers = {"exit": _command_offer(EXITS, "", "Leave Clew")}
        for name, about in self._agent.prompts.items():
            offers[name] = _command_offer((name,), "", f"{about} (MCP)".strip(), is_whole=False)
        for skill in self._agent.workspace.skills.for_user():
            hint = skill.document.frontmatter.text("argument-hint")
            offers[skill.name] = _command_offer((skill.name,), hint, skill.description, is_whole=not hint)
        for name, command in COMMANDS.items():
            if name in offers and not self._agent.command_in(f"/{name}"):
                name = f"clew:{name}"
            is_whole = command.arguments[:1] in ("", "[")
            offers[name] = _command_offer(
                (name, *command.aliases), command.arguments, command.does, is_whole=is_whole
            )
        return [offers[name] for name in sorted(offers)]


def _command_offer(names: tuple[str, ...], arguments: str, about: str, *, is_whole: bool = True) -> Offer:
    return Offer(f"/{names[0]} ", f"/{names[0]} {arguments}".strip(), about, is_whole, names)


def _path_offer(path: str) -> Offer:
    """A folder is left open, to go on typing in."""
    return Offer(mention(path).removesuffix('"') if path.endswith("/") else f"{mention(path)} ", path)


def _rank(typed: str, offer: Offer) -> int:
    """The higher the better, and 0 for no match."""
    names = [name.lower() for name in offer.names]
    tests = (
        any(typed in name for name in names),
        any(name.startswith(typed) for name in names),
        names[0].startswith(typed),
        typed in names,
    )
    return max((rank for rank, passed in enumerate(tests, 1) if passed), default=0)
