"""The keys that edit the draft and answer a question. The usual Emacs keys come from prompt_toolkit."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from prompt_toolkit.application import get_app
from prompt_toolkit.filters import Condition
from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.key_binding.key_bindings import ConditionalKeyBindings, KeyBindingsBase
from prompt_toolkit.keys import Keys

from clew.terminal.cells import Paint, cut, padded

if TYPE_CHECKING:
    from clew.terminal.console import Console
    from clew.terminal.dialog import Dialog

# Shift+Enter, in the two spellings of terminals that tell it from Enter.
ANSI_SEQUENCES.update(dict.fromkeys(("\x1b[13;2u", "\x1b[27;2;13~"), Keys.ControlJ))

# prompt_toolkit would search, drop the text, or begin a selection that cannot be seen.
_UNWANTED = (
    *("c-r", "c-s", "c-o", "escape #", "c-@", "s-up", "s-down"),
    *(f"{held}-{key}" for held in ("s", "c-s") for key in ("left", "right", "home", "end")),
)
_PAGE = 10
_HELP = {
    "/": "commands, skills",
    "@": "attach a file",
    "!": "shell command",
    "\\ Enter": "new line",
    "↑ ↓": "history",
    "Ctrl+R": "search history",
    "Ctrl+G": "write in $EDITOR",
    "Ctrl+V": "paste an image",
    "Ctrl+_": "undo",
    "Esc": "stop the agent",
    "Esc Esc": "clear, or rewind",
    "Shift+Tab": "change mode",
    "Ctrl+O": "show in full",
    "Ctrl+T": "show, hide tasks",
    "Ctrl+B": "to the background",
    "Ctrl+L": "clear the screen",
    "Ctrl+Z": "suspend",
    "Ctrl+D": "leave, or /exit",
}
_HELP_COLUMN = 31


@Condition
def _is_lone_escape() -> bool:
    """Alt and a letter arrive together, as Escape and the letter."""
    following = get_app().key_processor.input_queue
    return not following or following[0].key == Keys.Escape


def bind(
    keys: KeyBindings, *names: str, to: Callable[[], object], when: Callable[[], bool] = lambda: True
) -> None:
    """A name may be several keys in a row. Of two bindings that apply, the later wins."""

    def handle(_: KeyPressEvent) -> None:
        to()

    for name in names:
        eager = _is_lone_escape if name == "escape" else False
        keys.add(*name.split(), filter=Condition(when), eager=eager)(handle)


def unknown_sequences() -> KeyBindingsBase:
    """Drops those that prompt_toolkit would read as an Esc and text, such as a report of focus."""
    keys = KeyBindings()

    @keys.add("escape", "[")
    def _(event: KeyPressEvent) -> None:
        rest = event.key_processor.input_queue
        while rest and " " <= rest[0].data <= "~":
            if rest.popleft().data >= "@":  # its last character, by ECMA-48
                break

    return keys


def help_lines(width: int, paint: Paint) -> list[str]:
    columns = max(1, min((width + 2) // _HELP_COLUMN, 3))
    room = width // columns
    cells = [
        padded(f"  {paint(padded(key, 10), 'bold')}{paint(cut(does, room - 12), 'dim')}", room)
        for key, does in _HELP.items()
    ]
    count = math.ceil(len(cells) / columns)
    return ["".join(cells[row::count]).rstrip() for row in range(count)]


def draft_keys(console: "Console") -> KeyBindingsBase:
    keys, draft, focus = KeyBindings(), console.draft, console.focus

    @keys.add(Keys.BracketedPaste)
    def _(event: KeyPressEvent) -> None:
        draft.paste(event.data)

    bind(keys, *_UNWANTED, "tab", "s-tab", to=lambda: None)
    bind(keys, "tab", to=focus.on_tab, when=lambda: focus.dialog is not None)
    bind(keys, "backspace", to=draft.backspace)
    bind(keys, "c-j", "escape enter", to=lambda: draft.buffer.insert_text("\n"))
    bind(keys, "enter", to=lambda: console.entered.append(draft.take()) if focus.may_send else None)
    bind(keys, "c-c", to=lambda: console.on_interrupt())
    bind(keys, "c-z", to=lambda: get_app().suspend_to_background())
    return ConditionalKeyBindings(keys, Condition(lambda: not focus.is_on_dialog))


def dialog_keys(console: "Console") -> KeyBindingsBase:
    """What cannot be an answer, such as a letter, goes into the draft, which then has the keys again."""
    keys, draft, focus = KeyBindings(), console.draft, console.focus

    def dialog() -> "Dialog":
        assert focus.dialog
        return focus.dialog

    def is_choosing() -> bool:
        return not dialog().is_typing

    def tab() -> None:
        if dialog().tab_ticks:
            dialog().tick()
        elif dialog().is_pointed:  # or a double Tab would select an answer
            dialog().move(1)

    @keys.add(Keys.BracketedPaste)
    def _(event: KeyPressEvent) -> None:
        if is_choosing():
            draft.paste(event.data)
        else:
            dialog().field.insert_text(event.data.replace("\r\n", "\n").replace("\r", "\n"))

    @keys.add(Keys.Any, filter=Condition(is_choosing))
    def _(event: KeyPressEvent) -> None:
        if event.data in list("123456789"):
            dialog().pick(int(event.data))
        elif event.data == " " and dialog().menu.several and dialog().is_pointed:
            dialog().tick()
        elif event.data.isprintable():
            draft.buffer.insert_text(event.data)

    bind(keys, *_UNWANTED, "c-j", "escape enter", to=lambda: None)
    bind(keys, "up", "c-p", "s-tab", to=lambda: dialog().move(-1))
    bind(keys, "down", "c-n", to=lambda: dialog().move(1))
    bind(keys, "tab", to=tab)
    bind(keys, "pageup", to=lambda: dialog().move(-_PAGE))
    bind(keys, "pagedown", to=lambda: dialog().move(_PAGE))
    bind(keys, "backspace", to=draft.backspace, when=is_choosing)
    bind(keys, "enter", to=lambda: dialog().confirm())
    bind(keys, "escape", "c-c", to=lambda: dialog().close(None))
    bind(keys, "c-z", to=lambda: get_app().suspend_to_background())
    return ConditionalKeyBindings(keys, Condition(lambda: focus.is_on_dialog))
