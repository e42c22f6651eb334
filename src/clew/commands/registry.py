"""Tells a slash command from a message, and finds what it names. A command is imported when it is used."""

import re
from functools import partial
from importlib import import_module

from msgspec import Struct
from msgspec.structs import replace

from clew.commands.effects import Effect
from clew.errors import ClewError
from clew.loop.loop import Loop
from clew.workspace.skills.skills import Skills


class Command(Struct, frozen=True):
    """`module` has a function named `name`, which takes the loop and the arguments and returns the output."""

    name: str
    module: str
    does: str
    arguments: str = ""
    needs_history: bool = False
    keeps_view: bool = False
    """The view is not fitted to the model before it runs, which could cost the cache."""
    any_time: bool = False
    """It may run while the agent works."""
    any_time_with: str | None = None
    """A pattern for the arguments with which it may."""
    aliases: tuple[str, ...] = ()

    def with_arguments(self, arguments: str) -> "Command":
        is_urgent = self.any_time_with is not None and re.fullmatch(self.any_time_with, arguments)
        return replace(self, any_time=True) if is_urgent else self

    async def run(self, loop: Loop, arguments: str) -> str | Effect:
        if arguments and not self.arguments:
            raise ClewError(f"/{self.name} takes no arguments.")
        function = getattr(import_module(f"clew.commands.{self.module}"), self.name)
        outcome: str | Effect = await function(loop, arguments)
        return outcome


STOPPING = "(?i:clear|stop|off|cancel|reset|none)"
LOOP_LISTING, LOOP_STOPPING = "list|status", rf"{STOPPING}(?:\s+(e\d+|all))?"

_VIEWER = partial(Command, keeps_view=True, any_time=True)
_KEEPS_VIEW = partial(Command, keeps_view=True)
_ANY_TIME = partial(Command, any_time=True)
_ON_HISTORY = partial(Command, needs_history=True)

GROUPS = {
    "Context": (
        _VIEWER("context", "context", "Show what fills the view", "[all]"),
        _ON_HISTORY("compact", "compact", "Compact now", "[focus]"),
        _ON_HISTORY("uncompact", "uncompact", "Undo the last compaction"),
        _ON_HISTORY("drop", "drop", "Remove something from the view", "[address…]"),
        _ON_HISTORY("handoff", "handoff", "Show or edit where the work stands", "[edit]"),
        _VIEWER("recall", "recall", "Search the whole session", "query|address", needs_history=True),
        _ANY_TIME("pin", "pin", "Keep words in view, verbatim", "[text]"),
        _ANY_TIME("unpin", "pin", "Remove a pin", "[address]"),
        _KEEPS_VIEW("memory", "memory", "List or open instruction and memory files", "[name]"),
    ),
    "Work": (
        Command(
            "plan",
            "plan",
            "Plan before changing anything",
            "[request|open|approve|off]",
            any_time_with="off|",
        ),
        _VIEWER("tasks", "tasks", "Show tasks and background jobs", "[stop id]"),
        Command(
            "goal",
            "unattended",
            "Work until a condition is met",
            "[condition|clear]",
            any_time_with=f"{STOPPING}|",
        ),
        Command(
            "loop",
            "unattended",
            "Repeat a prompt",
            "[interval] [prompt]",
            any_time_with=f"{LOOP_LISTING}|{LOOP_STOPPING}",
        ),
        _VIEWER("btw", "btw", "Ask a side question, kept out of the history", "question"),
        _VIEWER("diff", "diff", "Show what has changed in this session", "[path]"),
        _ANY_TIME("forbid", "forbid", "Deny calls for the rest of the session", "[rule]"),
        _ANY_TIME("unforbid", "forbid", "Lift a prohibition", "[address|rule]"),
        _VIEWER("permissions", "permissions", "List the rules in force"),
    ),
    "Sessions": (
        _ON_HISTORY("rewind", "rewind", "Go back to an earlier prompt", "[prompt] [what]", aliases=("undo",)),
        _KEEPS_VIEW(
            "clear", "sessions", "Start a new session, and name this one", "[name]", aliases=("reset", "new")
        ),
        _VIEWER("rename", "sessions", "Name this session", "[name]"),
        _KEEPS_VIEW("resume", "sessions", "Go on with another session", "[id|name]", aliases=("continue",)),
        _KEEPS_VIEW("branch", "sessions", "Go on in a copy of this session", "[name]", needs_history=True),
        _VIEWER("export", "export", "Write the conversation as Markdown", "[file]", needs_history=True),
        _VIEWER("usage", "usage", "Show cost and cache use", "[d|w]", aliases=("cost", "stats")),
    ),
    "Settings": (
        _KEEPS_VIEW("model", "model", "Change this session's model", "[name]"),
        _KEEPS_VIEW("effort", "model", "Set how hard the model thinks", "[level]"),
        _KEEPS_VIEW("autocompact", "autocompact", "Set the window to work in, for this model", "[auto|size]"),
        _KEEPS_VIEW("config", "config", "Show or change settings", "[key[=value]]", aliases=("settings",)),
        _VIEWER("statusline", "statusline", "Set up a status line", "[command|off]"),
        Command("mcp", "mcp", "Show and manage MCP servers", "[enable|disable|reconnect|login name]"),
        _VIEWER("help", "help", "List the commands"),
    ),
}
COMMANDS = {command.name: command for commands in GROUPS.values() for command in commands}
_BY_NAME = {name: command for command in COMMANDS.values() for name in (command.name, *command.aliases)}
# Teams have their own of these. /forbid is not among them: no repository may take its place.
_GIVE_WAY = ("uncompact", "drop", "recall", "handoff", "pin", "unpin", "plan", "tasks", "goal", "loop", "new")


def parse_command(text: str, skills: Skills | None = None) -> tuple[str, str]:
    """The name and arguments. The name is empty for a message, such as one that opens with `/etc/hosts`."""
    found = re.fullmatch(r"/([\w./:-]+)(?:\s+(.*))?", text.strip(), re.DOTALL)
    if not found or not (re.fullmatch(r"[\w:-]+", found[1]) or (skills and skills.named(found[1]))):
        return "", ""
    return found[1], found[2] or ""


def command_named(name: str, skills: Skills) -> Command | None:
    """A team's own `/handoff` keeps working, and Clew's is then `/clew:handoff`."""
    if name in _GIVE_WAY and skills.named(name):
        return None
    return _BY_NAME.get(name.removeprefix("clew:"))


def unknown_command(name: str, skills: Skills) -> ClewError:
    from difflib import get_close_matches

    known = [*_BY_NAME, *(skill.name for skill in skills.find().values() if skill.for_user)]
    guess = "".join(f" Did you mean /{each}?" for each in get_close_matches(name, known, n=1))
    return ClewError(f"/{name} is neither a command nor a skill that you can run.{guess} /help lists them.")
