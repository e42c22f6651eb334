"""/recall query|address. The answer is for the user: it does not enter the view."""

from clew.commands.effects import Show
from clew.commands.views import Sectioned
from clew.loop.loop import Loop
from clew.session.recall import PAGE_FOR_A_PERSON, is_address, look_up


async def recall(loop: Loop, arguments: str) -> Show | str:
    journal = loop.session.journal
    text = await look_up(journal, arguments, PAGE_FOR_A_PERSON, journal.state.meter.count)
    return text if is_address(arguments) else Show(text, Sectioned(text, "["))
