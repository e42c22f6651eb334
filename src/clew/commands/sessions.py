"""/clear, /rename, /resume and /branch"""

import asyncio
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path

from clew.commands.effects import Switch
from clew.engine.quoting import escape, one_line
from clew.errors import ClewError
from clew.loop.loop import Loop
from clew.loop.menus import Choose, Menu, Option
from clew.store import catalogue
from clew.store.catalogue import Entry

_LISTED = 20
_FIRST_SHOWN = 300  # to read thousands would take longer than Clew takes to start
_NAME_LENGTH = 60
_NAMING = (
    "Name this coding session in two to five words, from the user's first requests. Give the name alone."
)


async def clear(loop: Loop, name: str) -> Switch:
    log, state = loop.session.journal.path, loop.session.state
    told = ["This is a new session."]
    if not state.is_empty:
        if name:
            catalogue.rename(log, name)
        told.append(f"{_way_back(log)} goes back to the last one.")
    if state.words.pins or state.forbidden:
        told.append("Its pins and prohibitions do not apply here.")
    return Switch(catalogue.new_log(log.parent), "clear", " ".join(told) + _left_waiting(loop))


async def rename(loop: Loop, name: str) -> str:
    name = catalogue.rename(loop.session.journal.path, name or await _invented(loop))
    return f"This session is now named {name}."


async def resume(loop: Loop, name: str) -> str | Switch:
    project, cwd, current = loop.workspace.project_folder, loop.workspace.cwd, loop.session.journal.path
    others = _resumable(loop)
    if name:
        log = catalogue.named_log(project, cwd, name)
    elif not (latest := await asyncio.to_thread(list, islice(others, _FIRST_SHOWN + 1))):
        return "This directory has no other interactive session. `clew sessions` lists them all."
    elif not loop.choose:
        rows = (f"{option.description}  {option.label}" for option in map(_as_option, latest[:_LISTED]))
        return "\n".join(["Choose one with /resume ID:", *rows])
    elif picked := await _picked(loop.choose, latest, others):
        log = picked.log
    else:
        return "No session was chosen."
    if log == current:
        return "You are in that session."
    if not log.exists():
        raise ClewError(f"Session {log.stem} has just been removed.")
    return Switch(log, "resume", f"Resumed {catalogue.name_of(log) or log.stem}.{_left_waiting(loop)}")


async def branch(loop: Loop, name: str) -> Switch:
    original = loop.session.journal.path
    if loop.session.state.is_empty:
        raise ClewError("This session is new, so /branch has nothing to copy.")
    name = name and catalogue.valid_name(name)
    copy = await asyncio.to_thread(catalogue.branch, original)
    if name:
        catalogue.rename(copy, name)
    told = f"You are now in a copy, {name or copy.stem}. {_way_back(original)} goes back to the original."
    return Switch(copy, "fork", f"{told} Both work on the same files.")


def _way_back(log: Path) -> str:
    return f"/resume {log.stem}" + (f" ({name})" if (name := catalogue.name_of(log)) else "")


def _left_waiting(loop: Loop) -> str:
    unattended = loop.session.state.unattended
    waiting = {"goal": unattended.goal, "loops": unattended.loops}
    things = " and ".join(name for name, is_set in waiting.items() if is_set)
    return f" The {things} of the session that you left will wait for you there." if things else ""


async def _invented(loop: Loop) -> str:
    if not (said := loop.session.state.words.said):
        raise ClewError("There is nothing yet to make a name from. Give one: /rename NAME")
    requests = "\n".join(f"> {escape(one_line(one.text, 300))}" for one in said[:3])
    answer = await loop.side_questions.ask(f"{_NAMING}\n{requests}")
    return one_line(answer.strip().partition("\n")[0].strip("\"'`*#. ") or said[0].text, _NAME_LENGTH)


def _resumable(loop: Loop) -> Iterator[Entry]:
    """Each log is read when it is wanted."""
    here, current = str(loop.workspace.cwd), loop.session.journal.path.name
    for log in catalogue.latest_first(loop.workspace.project_folder, everywhere=False):
        for entry in catalogue.entries([log]):
            if entry.interactive and entry.directory == here and log.name != current:
                yield entry


async def _picked(choose: Choose, entries: list[Entry], older: Iterator[Entry]) -> Entry | None:
    if entries[_FIRST_SHOWN:]:
        question = f"Resume which? These are the latest {_FIRST_SHOWN}, and the last choice shows the rest."
        options = (*map(_as_option, entries[:_FIRST_SHOWN]), Option("All sessions"))
        picked = await choose(Menu(question, options, searchable=True))
        if not picked or picked.positions[0] < _FIRST_SHOWN:
            return entries[picked.positions[0]] if picked else None
        entries += await asyncio.to_thread(list, older)
    picked = await choose(Menu("Resume which?", tuple(map(_as_option, entries)), searchable=True))
    return entries[picked.positions[0]] if picked else None


def _as_option(entry: Entry) -> Option:
    return Option(
        entry.title, f"{datetime.fromtimestamp(entry.modified):%Y-%m-%d %H:%M}  {entry.log.stem[:8]}"
    )
