"""/goal [condition|clear] and /loop [interval] [prompt]"""

import re
from functools import partial

from clew.commands.effects import Work
from clew.commands.registry import LOOP_LISTING, LOOP_STOPPING, STOPPING, command_named, parse_command
from clew.engine.progress import Note
from clew.engine.quoting import one_line
from clew.engine.unattended import GoalCleared, LoopEnded, LoopSet, Repeat
from clew.errors import ClewError
from clew.loop.loop import Loop
from clew.loop.unattended import repeat_run
from clew.loop.unattended.goal import set_goal, standing, up_to_date
from clew.loop.unattended.repeat_run import LIFETIME, SHORTEST, UNITS, span

_LONGEST_CONDITION = 4_000
_MOST_LOOPS = 50
_INTERVAL = r"(\d{1,9}(?:\.\d+)?) ?(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?)"
# The rest need the user, or are done once.
_REPEATABLE = ("compact", "context", "tasks", "recall", "btw", "mcp")


async def goal(loop: Loop, condition: str) -> str | Work:
    state = loop.session.state
    active, settled = state.unattended.goal, state.unattended.settled
    if not condition:
        if shown := up_to_date(active, state) if active else settled:
            return f"{shown.condition}\n{standing(shown)}"
        return "There is no goal. /goal CONDITION works until it is met."
    if re.fullmatch(STOPPING, condition):
        if not active:
            return "There is no goal to clear."
        loop.session.journal.record(GoalCleared())
        return f"Cleared the goal: {one_line(active.condition, 200)}"
    if len(condition) > _LONGEST_CONDITION:
        raise ClewError(
            f"The condition has {len(condition):,} characters, and {_LONGEST_CONDITION:,} is the most. "
            "Put the details in a file, and name it."
        )
    _require_room(loop, condition)
    if active:
        loop.session.journal.listener(Note(f"This replaces the goal: {one_line(active.condition, 200)}"))
    return Work(condition, then=partial(set_goal, loop, condition))


async def loop(loop: Loop, arguments: str) -> str | Work:
    journal, loops = loop.session.journal, loop.session.state.unattended.loops
    if re.fullmatch(LOOP_LISTING, arguments) or (loops and not arguments):
        return _listing(loops)
    if found := re.fullmatch(LOOP_STOPPING, arguments.lower()):
        return _stop(loop, found[1])
    interval, prompt = _with_interval(arguments)
    _require_repeatable(loop, prompt)
    if len(loops) >= _MOST_LOOPS:
        raise ClewError(f"A session holds {_MOST_LOOPS} loops at most. /loop list shows them.")
    if interval is not None and interval < SHORTEST:
        journal.listener(Note(f"The shortest interval is {span(SHORTEST)}, so that is used."))
        interval = SHORTEST
    where = journal.record(LoopSet(prompt, interval)).address
    journal.listener(Note(f"Loop {where} runs {_pace(interval)}, starting now. /loop stop {where} ends it."))
    return Work("")


def _with_interval(arguments: str) -> tuple[int | None, str]:
    """It comes first, or last after "every"."""
    if found := re.fullmatch(rf"(?is)(?:every )?{_INTERVAL}(?:\s+(.*))?", arguments):
        number, unit, prompt = found.groups("")
    elif found := re.fullmatch(rf"(?is)(.*\S)\s+every {_INTERVAL}\.?", arguments):
        prompt, number, unit = found.groups("")
    elif re.match(r"(?i)-\d+[smhd]\b|\d+(ms|w|y|[smhd]\d+[smhd]?)\b|\d+(\s+/|$)", arguments):
        raise ClewError(
            f"{arguments.split()[0]} is not an interval. Give one number and s, m, h or d, as in 90m."
        )
    else:
        return None, arguments
    if (seconds := round(float(number) * UNITS[unit[0].lower()])) > LIFETIME:
        raise ClewError(f"A loop expires after {span(LIFETIME)}, so it cannot wait {span(seconds)}.")
    return seconds, prompt


def _require_repeatable(loop: Loop, prompt: str) -> None:
    skills = loop.workspace.skills
    name, _ = parse_command(prompt, skills)
    if not prompt:
        repeat_run.prompt_file(loop.workspace)
    elif command := command_named(name, skills):
        if command.name not in _REPEATABLE:
            listed = " ".join(f"/{one}" for one in _REPEATABLE)
            raise ClewError(f"/{name} cannot be repeated. A message or a skill can, as can {listed}.")
    elif name and not (skills.named(name) or name.startswith("mcp__")):
        raise ClewError(f"/{name} is neither a command nor a skill, so it cannot be repeated.")
    _require_room(loop, prompt)


def _require_room(loop: Loop, text: str) -> None:
    tokens, limit = loop.session.state.meter.count(text), loop.session.budgets.words
    if tokens > limit:
        raise ClewError(
            f"That would take {tokens:,} tokens of every request, and in this window {limit:,} is the most. "
            "Put the details in a file, and name it."
        )


def _pace(interval: int | None) -> str:
    return f"every {span(interval)}" if interval else "at the agent's own pace"


def _listing(loops: tuple[Repeat, ...]) -> str:
    rows = [
        f"{one.address}  {_pace(one.interval)}; {repeat_run.standing(one)}; {repeat_run.next_run(one)}: "
        + one_line(one.prompt or "(loop.md)", 200)
        for one in loops
    ]
    return "\n".join(rows) or "There is no loop. /loop 5m PROMPT starts one."


def _stop(loop: Loop, where: str | None) -> str:
    loops = loop.session.state.unattended.loops
    chosen = [one for one in loops if where in (None, "all", one.address)]
    if where not in (None, "all") and not chosen:
        raise ClewError(f"{where} is not the address of a loop. /loop list shows them.")
    for one in chosen:
        loop.session.journal.record(LoopEnded(one.id, "stopped"))
    told = [f"Loop {one.address} stopped after {repeat_run.standing(one)}." for one in chosen]
    return "\n".join(told) or "There is no loop to stop."
