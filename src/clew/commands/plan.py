"""/plan [request|open|approve|off]"""

from clew.commands.editor import edit
from clew.commands.effects import Work
from clew.engine.events import ModeSet
from clew.engine.progress import Note
from clew.errors import ClewError
from clew.loop.loop import Loop
from clew.loop.tools import planning
from clew.store.home import make_private


async def plan(loop: Loop, arguments: str) -> str | Work:
    journal = loop.session.journal
    path, text = planning.on_disk(loop.workspace, journal.path, journal.masker)
    is_on = journal.state.mode == "plan"
    match arguments:
        case "off" if is_on:
            journal.record(ModeSet("default"))
            return "Plan mode is off, with nothing approved. The permission mode is default."
        case "off":
            return "Plan mode is not on."
        case "open":
            make_private(path.parent)
            if not await edit(path, loop.workspace):
                return f"EDITOR is not set. The plan's file is {path}"
            return f"{_standing(loop)}\n/plan approve approves it as it is now."
        case "approve":
            if not text:
                raise ClewError(f"There is no plan to approve: {path} is missing or empty.")
            sections = planning.approve(loop, text, "default" if is_on else journal.state.mode)
            await loop.notices.add_sections(dict.fromkeys(sections))
            told = f"{text}\n\nApproved. The permission mode is {journal.state.mode}."
            if not loop.attended:
                return told
            journal.listener(Note(told))
            return Work("")
    if not is_on:
        journal.record(ModeSet("plan"))
    if arguments:
        return Work(arguments)
    told = "Plan mode is on: nothing is edited until you approve a plan. /plan off leaves it."
    return f"{text}\n\n{_standing(loop)}\n{told}" if text else told


def _standing(loop: Loop) -> str:
    journal = loop.session.journal
    return f"Plan: {planning.line(loop.workspace, journal.path, journal.state, journal.masker) or 'none yet'}"
