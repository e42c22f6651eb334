"""What an editor may offer the user: modes, models, effort, and slash commands."""

from collections.abc import Mapping

from msgspec import Struct

from clew.acp.rpc import Json
from clew.agent.agent import Agent
from clew.agent.offered import slash_commands
from clew.commands.model import LEVELS, offered_models
from clew.loop.menus import Option
from clew.providers.options import effort_for
from clew.providers.routes import chosen_name

# The editor knows a session by its id, so a command that moved to another would strand the work there.
NOT_IN_AN_EDITOR = {
    "clear": "Start a new thread there.",
    "resume": "Open the session from its history.",
    "branch": "Branch the session in a terminal.",
    "statusline": "It belongs to the terminal.",
}
_MODES = {
    "default": Option("Ask", "Asks before edits and commands"),
    "acceptEdits": Option("Accept edits", "Edits the project unasked, and asks before commands"),
    "plan": Option("Plan", "Only looks, until you approve a plan"),
    "dontAsk": Option("Don't ask", "Denies whatever no rule allows"),
    "bypassPermissions": Option("Skip permissions", "Runs all unasked. Deny rules hold"),
}


class Picker(Struct, frozen=True):
    category: str
    current: str
    options: Mapping[str, Option]


def pickers(agent: Agent, *, may_bypass: bool) -> dict[str, Picker]:
    choice, env = agent.models.choice, agent.workspace.env
    modes = {mode: option for mode, option in _MODES.items() if may_bypass or mode != "bypassPermissions"}
    levels = {level: Option(level) for level in LEVELS}
    return {
        "mode": Picker("mode", agent.mode, modes),
        "model": Picker("model", chosen_name(choice, env), offered_models(agent.models, env)),
        "effort": Picker("thought_level", effort_for(choice, env) or "auto", levels),
    }


def settings(pickers: Mapping[str, Picker]) -> Json:
    """The mode is given twice, since older editors know no config options."""
    mode = pickers["mode"]
    return {
        "modes": {"currentModeId": mode.current, "availableModes": _listed(mode, "id")},
        "configOptions": [
            {
                "type": "select",
                "id": name,
                "name": name.capitalize(),
                "category": picker.category,
                "currentValue": picker.current,
                "options": _listed(picker, "value"),
            }
            for name, picker in pickers.items()
        ],
    }


def commands(agent: Agent) -> list[Json]:
    return [
        {
            "name": each.name,
            "description": each.description,
            "input": {"hint": each.hint} if each.hint else None,
        }
        for each in slash_commands(agent)
        if not _is_withheld(agent, each.name)
    ]


def _is_withheld(agent: Agent, name: str) -> bool:
    command = agent.command_in(f"/{name}")
    return bool(command and command.name in NOT_IN_AN_EDITOR)


def _listed(picker: Picker, key: str) -> list[Json]:
    return [
        {key: value, "name": option.label, "description": option.description or None}
        for value, option in picker.options.items()
    ]
