"""/help"""

from clew.commands.effects import Show
from clew.commands.registry import GROUPS, command_named
from clew.commands.views import Help, HelpEntry
from clew.engine.quoting import one_line
from clew.loop.loop import Loop

_ABOUT = 100  # characters of a skill's description


async def help(loop: Loop, _: str) -> Show:
    skills = loop.workspace.skills

    def typed(name: str) -> str:
        return f"/{name}" if command_named(name, skills) else f"/clew:{name}"

    groups = {
        heading: tuple(
            HelpEntry(f"{typed(each.name)} {each.arguments}".strip(), each.does, each.aliases)
            for each in commands
        )
        for heading, commands in GROUPS.items()
    }
    if own := [skill for skill in skills.find().values() if skill.for_user]:
        groups["Skills"] = tuple(
            HelpEntry(f"/{each.name}", one_line(each.description, _ABOUT)) for each in own
        )
    lines = []
    for heading, entries in groups.items():
        lines += ["", heading, *(f"  {entry.usage:<28} {entry.does}" for entry in entries)]
    return Show("\n".join(lines).lstrip(), Help(groups))
