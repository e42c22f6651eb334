"""/statusline [command|off]"""

from msgspec import to_builtins

from clew.commands.picking import UNCHANGED, pick
from clew.engine.markers import masks_in
from clew.errors import ClewError
from clew.loop.loop import Loop
from clew.loop.menus import Option
from clew.workspace.settings.file import StatusLineSettings

_OFF = ("off", "clear", "remove", "delete")
_HOW = "/statusline COMMAND runs it with the session as JSON on its input, and shows what it prints."
_COST = '(.cost.total_cost_usd | if . then "$\\(. * 100 | round / 100)" else "cost unknown" end)'
_READY_MADE = {
    "git branch --show-current 2>/dev/null || true": "The git branch",
    f"""jq -r '.workspace.current_dir + " · " + {_COST}'""": "The folder and the cost (needs jq)",
}


async def statusline(loop: Loop, command: str) -> str:
    scopes = loop.workspace.scopes
    current = scopes.status_line()
    if not command:
        now = f"The status line runs: {current.command}" if current else "There is no status line."
        if not loop.choose:
            return f"{now}\n{_HOW}"
        options = {line: Option(label, line) for line, label in _READY_MADE.items()}
        options |= {"off": Option("None", f"Now: {current.command}")} if current else {}
        if not (picked := await pick(loop, "What should the status line show?", options, other="A command")):
            return f"{UNCHANGED} {_HOW}"
        command = picked[0]
    if any(masks_in(command)):
        raise ClewError("The command holds a secret. Name its variable in place of the value.")
    # An empty command, unlike no key, also hides a status line that a lower file sets.
    command = "" if command.lower() in _OFF else command
    kept = {key: value for key, value in to_builtins(current or StatusLineSettings()).items() if value}
    path = scopes.save(["statusLine"], kept | {"command": command})
    if ((in_force := scopes.status_line()) and in_force.command) != (command or None):
        return f"Saved in {path}, but a higher setting, or one that switches hooks off, overrides it."
    return f"Saved in {path}. " + (
        "/statusline off removes it." if command else "There is no status line now."
    )
