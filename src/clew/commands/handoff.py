"""/handoff [edit]"""

from clew.commands.editor import edit
from clew.commands.effects import Show
from clew.commands.views import Sectioned
from clew.errors import ClewError
from clew.loop.loop import Loop
from clew.session.handoff_page import handoff_path, write_handoff_page


async def handoff(loop: Loop, arguments: str) -> Show | str:
    if arguments not in ("", "edit"):
        raise ClewError(
            "/handoff shows the handoff, and /handoff edit opens it. To add a note, use /pin TEXT."
        )
    journal = loop.session.journal
    page = write_handoff_page(journal, loop.ladder.sources.surroundings(journal.state))
    path = handoff_path(journal.files)
    if not arguments:
        text = f"{page}\nTo change it, use /handoff edit, or edit {path}"
        return Show(text, Sectioned(text, "#"))
    if not await edit(path, loop.workspace):
        return f"EDITOR is not set. Edit {path}, and Clew takes the changes in with your next message."
    if loop.ladder.take_edit():
        return "Your edit is in. /pin lists what you added."
    return "The handoff is unchanged."
