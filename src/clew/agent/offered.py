"""All that may follow a slash, for a front end that lists it."""

from msgspec import Struct

from clew.agent.agent import Agent
from clew.commands.registry import COMMANDS


class SlashCommand(Struct, frozen=True):
    name: str
    description: str
    hint: str = ""
    """What its arguments are."""


def slash_commands(agent: Agent) -> list[SlashCommand]:
    """By name. A command of Clew's whose name a skill has taken is listed as `clew:NAME`."""
    found = [SlashCommand(name, f"{about} (MCP)".strip()) for name, about in agent.prompts.items()]
    for skill in agent.workspace.skills.for_user():
        hint = skill.document.frontmatter.text("argument-hint")
        found.append(SlashCommand(skill.name, skill.description, hint))
    for command in COMMANDS.values():
        name = command.name if agent.command_in(f"/{command.name}") else f"clew:{command.name}"
        found.append(SlashCommand(name, command.does, command.arguments))
    by_name = {each.name: each for each in found}
    return [by_name[name] for name in sorted(by_name)]
