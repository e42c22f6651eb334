"""/rewind [prompt] [what]"""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path

from clew.commands.effects import Refill
from clew.commands.picking import UNCHANGED
from clew.engine.events import Rewound, UserMessage, address
from clew.engine.quoting import one_line
from clew.errors import ClewError
from clew.loop.context.rewind import Restored, Rewind
from clew.loop.loop import Loop
from clew.loop.menus import Choose, Menu, Option
from clew.loop.unsaved_changes import objection_to_change
from clew.session import timeline
from clew.session.restore import Found
from clew.session.timeline import Moment
from clew.workspace.plans import plan_file

_ACTIONS = {
    "both": Option("Restore the code and the conversation"),
    "conversation": Option("Restore the conversation", "The files stay as they are"),
    "code": Option("Restore the code", "The conversation stays as it is"),
    "from": Option("Summarise from here", "All before it stays word for word"),
    "upto": Option("Summarise up to here", "This prompt and all after it stay word for word"),
}
_SUMMARIES = ("from", "upto")
_USAGE = "/rewind ADDRESS|N both|code [force], conversation, or from|upto [focus]"
_ARGUMENTS = (
    r"(?s)(?P<where>e?[0-9]{1,12})?"
    r"(?:\s+(?:(?P<restore>both|code)(?P<force>\s+force)?|(?P<talk>conversation)|(?P<part>from|upto)(?:\s+(?P<focus>.*))?))?"
)
_NAMED = 20


async def rewind(loop: Loop, arguments: str) -> str | Refill:
    if not (given := re.fullmatch(_ARGUMENTS, arguments)):
        raise ClewError(f"Use {_USAGE}. /rewind alone lists the prompts.")
    state, choose = loop.session.state, loop.choose
    moments = timeline.moments(loop.session.journal.path)[::-1]
    offered = [one for one in moments if isinstance(one, Rewound) or not state.is_rewound(one.id)]
    if not offered:
        return "There is no prompt to go back to."
    if given["where"]:
        moment = _named(given["where"], moments, offered)
    elif not choose:
        rows = (f"{option.description}  {option.label}" for option in map(_as_option, offered))
        return "\n".join([f"The latest first. Go back to just before one with {_USAGE}.", *rows])
    elif picked := await choose(
        Menu("Go back to before which?", tuple(map(_as_option, offered)), searchable=True)
    ):
        moment = offered[picked.positions[0]]
    else:
        return UNCHANGED

    plan = Rewind(loop, moment)
    action, focus = given["restore"] or given["talk"] or given["part"], given["focus"] or ""
    if not action:
        if not choose:
            raise ClewError(f"Say what to do at {moment.address}: {_USAGE}.")
        action, focus = await _ask_what(loop, choose, plan)
    if not action:
        return UNCHANGED
    if action in _SUMMARIES:
        return await _summarise(loop, plan, focus, later=action == "from")
    return await _restore(loop, plan, action, force=bool(given["force"]))


def _named(where: str, moments: Sequence[Moment], offered: Sequence[Moment]) -> Moment:
    """By its address, or by how many prompts back it is."""
    prompts = (one for one in offered if isinstance(one, UserMessage))
    known = {one.address: one for one in moments} | {str(back): one for back, one in enumerate(prompts, 1)}
    if where not in known:
        raise ClewError(f"There is no prompt {where}. /rewind alone lists them.")
    return known[where]


def _as_option(moment: Moment) -> Option:
    label = (
        one_line(moment.text, 100)
        if isinstance(moment, UserMessage)
        else f"(the rewind to {address(moment.to)})"
    )
    return Option(label, f"{moment.address:>6}  {datetime.fromtimestamp(moment.at):%Y-%m-%d %H:%M}")


async def _ask_what(loop: Loop, choose: Choose, plan: Rewind) -> tuple[str, str]:
    """The action, which is empty if the user backed out, and the focus."""
    actions = [
        *(("both", "conversation", "code") if plan.files else ("conversation",)),
        *(_SUMMARIES if _can_summarise(loop, plan.moment) else ()),
    ]
    names = _listed(loop, (found.path for found in plan.files))
    detail = _verbatim(f"Edited since: {names}") if names else "No edit since then is left to undo."
    question = f"Going back to before: {_as_option(plan.moment).label}"
    menu = Menu(question, tuple(_ACTIONS[action] for action in actions), detail)
    if not (picked := await choose(menu)):
        return "", ""
    if (action := actions[picked.positions[0]]) not in _SUMMARIES:
        return action, ""
    focus = await choose(
        Menu("What should the summary dwell on?", (Option("Nothing in particular"),), other="A focus")
    )
    return (action, loop.session.journal.masker.mask(focus.text)) if focus else ("", "")


def _can_summarise(loop: Loop, moment: Moment) -> bool:
    return isinstance(moment, UserMessage) and not loop.session.state.is_rewound(moment.id)


async def _summarise(loop: Loop, plan: Rewind, focus: str, *, later: bool) -> str | Refill:
    where = plan.moment.address
    if not _can_summarise(loop, plan.moment):
        raise ClewError(f"{where} is not a prompt of the conversation as it now stands.")
    if not loop.session.controls.manual:
        raise ClewError("Compaction is switched off. Unset DISABLE_COMPACT to summarise.")
    side = f"from {where} on" if later else f"before {where}"
    if not await plan.summarise(focus, later=later):
        return f"{UNCHANGED} The part {side} is summarised already, or is too short to gain by it."
    is_behind = loop.session.state.summary.behind
    lacking = ", but no summary could be written of all or part of it" if is_behind else ""
    told = f"Compacted the conversation {side}{lacking}. Your words are kept. /uncompact undoes it."
    return _refilled(loop, plan.moment, told) if later else told


async def _restore(loop: Loop, plan: Rewind, action: str, *, force: bool) -> str | Refill:
    where, code, conversation = plan.moment.address, action != "conversation", action != "code"
    files = plan.files if code else []
    contested = [found for found in files if found.needs_consent]
    agreed = contested if force else await _consent(loop, contested)
    if agreed is None:
        return UNCHANGED
    kept = [found for found in contested if found not in agreed]
    files = [found for found in files if found not in kept]
    for found in files:
        if why := await objection_to_change.get()(found.path):
            return f"{UNCHANGED} {why}"
    # First, since the rewind itself changes files.
    beyond = list(_beyond_reach(loop, plan)) if code else []
    done = plan.go_back(files, conversation=conversation)

    lines = [f"The conversation is as it was before {where}."] if conversation else []
    if code:
        lines += [*_what_changed(loop, done, agreed), *_what_did_not(loop, plan, done, kept), *beyond]
    elif plan.files:
        lines.append(f"These keep their later edits: {_listed(loop, (found.path for found in plan.files))}")
    lines += done.remarks
    if plan.tasks_changed():
        lines.append("The task list has changed since, and is not rewound. See /tasks.")
    if done.address:
        lines.append(f"To undo this: /rewind {done.address} {action}")
    return _refilled(loop, plan.moment, "\n".join(lines)) if conversation else "\n".join(lines)


async def _consent(loop: Loop, contested: Sequence[Found]) -> list[Found] | None:
    """Those that may be overwritten. None calls the rewind off."""
    if not (contested and loop.choose):
        return []
    options = [Option("Leave them as they are"), Option("Overwrite them", "A copy of each is kept")]
    if len(contested) > 1:
        options.append(Option("Choose among them"))
    names = [_shown(loop, found.path) for found in contested]
    question = "You or a command changed these files too. Restoring them would undo that."
    if not (picked := await loop.choose(Menu(question, tuple(options), _verbatim(*names)))):
        return None
    if picked.positions == (0,):
        return []
    if picked.positions == (1,):
        return list(contested)
    picked = await loop.choose(Menu("Overwrite which?", tuple(map(Option, names)), several=True))
    return None if picked is None else [contested[position] for position in picked.positions]


def _what_changed(loop: Loop, done: Restored, overwritten: Sequence[Found]) -> Iterator[str]:
    if restored := _listed(loop, (fact.path for fact in done.files if fact.digest)):
        yield f"Restored: {restored}"
    if removed := _listed(loop, (fact.path for fact in done.files if not fact.digest)):
        yield f"Removed, as new since then: {removed}"
    theirs, files = {str(found.path) for found in overwritten}, loop.session.journal.files
    for fact in done.files:
        if fact.snapshot and fact.path in theirs:
            yield f"Your version of {_shown(loop, fact.path)} is kept at {files.snapshot_path(fact.snapshot)}"


def _what_did_not(loop: Loop, plan: Rewind, done: Restored, kept: Sequence[Found]) -> Iterator[str]:
    where = plan.moment.address
    if not (plan.files or plan.unrestorable):
        yield f"No edit since {where} was left to undo."
    if names := _listed(loop, (found.path for found in kept)):
        yield f"Also changed by you or a command, and so not restored: {names}"
        yield f"To overwrite: /rewind {where} code force"
    yield from (f"Not restored, as {why}: {_shown(loop, path)}" for path, why in done.left.items())


def _beyond_reach(loop: Loop, plan: Rewind) -> Iterator[str]:
    if others := _listed(loop, plan.changed_otherwise()):
        yield f"Changed by you or a command alone, and so not restored: {others}"
    if commands := plan.since.commands:
        named = _some([f"`{one_line(command, 60)}`" for command in reversed(commands)], 5)
        yield f"What these commands did is not undone: {named}"
    if running := loop.jobs.running:
        yield f"Still running, and may change files: {_some([begun.job for begun in running], _NAMED)}"


def _refilled(loop: Loop, moment: Moment, told: str) -> str | Refill:
    if not isinstance(moment, UserMessage):
        return told
    whole = loop.session.journal.files.output(moment.address)
    is_whole = moment.stored and whole.is_file()
    return Refill(whole.read_bytes().decode(errors="replace") if is_whole else moment.text, told)


def _shown(loop: Loop, path: Path | str) -> str:
    if Path(path) == plan_file(loop.workspace, loop.session.journal.path).resolve():
        return "the plan"
    return one_line(str(path).removeprefix(f"{loop.workspace.cwd}/"), 300)


def _listed(loop: Loop, paths: Iterable[Path | str]) -> str:
    return _some([_shown(loop, path) for path in paths], _NAMED)


def _some(names: Sequence[str], most: int) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def _verbatim(*lines: str) -> str:
    """As a block of code, since a file's name is not Markdown."""
    return "\n".join(f"    {line}" for line in lines)
