"""One run of a repeated prompt, and whether there is to be another."""

import re
import time
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from clew.engine.events import Ending, Section, ToolResult
from clew.engine.handoff.words import Said
from clew.engine.progress import Note
from clew.engine.quoting import counted, escape, from_clew
from clew.engine.size.bounding import clip
from clew.engine.unattended import LoopEnded, LoopEnding, LoopFired, LoopRan, Repeat, spending, spent_since
from clew.errors import ClewError
from clew.loop.context.repository import repository_state
from clew.loop.input.intake import Intake
from clew.loop.repeated_calls import gist
from clew.loop.unattended.evidence import progress_mark
from clew.loop.unattended.schedule import Clock
from clew.workspace.workspace import Workspace

UNITS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}
SHORTEST = UNITS["m"]
LIFETIME = 7 * UNITS["d"]

_USUAL, _LONGEST_CHOSEN = 10 * UNITS["m"], UNITS["h"]
# Both must be passed: a quick poll sees the same thing many times, and a slow one for a long time.
_MOST_IDLE_RUNS, _LONGEST_IDLE = 12, 2 * UNITS["h"]
_MOST_FAILURES = 3
_NEXT_RUN = (
    r"(?i)[\W_]*next run[\W_]+(?:(?P<never>never)|(?:in )?(?P<count>\d{1,6}) ?(?P<unit>[smhd])[a-z]*)[\W_]*"
)
_ONCE = (
    "This is run {run} of a prompt that the user has set to repeat. Do it once, now: Clew does the waiting."
)
_CHOOSE = "End your answer with a line such as `Next run: 10m`, from 1m to 60m."
_MAY_END = "If what it waits for has happened, so that no more runs are needed, end with `Next run: never`."


def span(seconds: int) -> str:
    return next(f"{seconds // size}{unit}" for unit, size in UNITS.items() if seconds % size == 0)


def standing(repeat: Repeat) -> str:
    return f"{counted(repeat.runs, 'run')}, {spending(repeat.spent)}"


def next_run(repeat: Repeat) -> str:
    return time.strftime("next at %a %H:%M", time.localtime(repeat.due)) if repeat.due else "due now"


def prompt_file(workspace: Workspace) -> tuple[Path, str]:
    if not (found := workspace.loop_prompt()):
        raise ClewError(
            "There is no prompt to repeat. Give one, as in /loop 5m PROMPT, or write .claude/loop.md."
        )
    return found


class RepeatRun:
    """Use it with `with`. However the run ends, the next is put off, so that no failure can spin."""

    def __init__(self, intake: Intake, repeat: Repeat, clock: Clock) -> None:
        self._intake, self._repeat, self._clock = intake, repeat, clock
        self._journal = journal = intake.loop.session.journal
        self._began, self._first_event, self._billed = clock.now(), journal.next_id, journal.state.bill.total
        self._ending: Ending = "interrupted"
        self._text = ""

    def if_expired(self) -> str | None:
        """Ends a loop whose time ran out while the session was closed, and returns what to tell the user."""
        if not (self._repeat.expires and self._began > self._repeat.expires):
            return None
        return self._end(self._repeat, "expired", f"{span(LIFETIME)} is the most")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, ClewError):
            self._ending, self._text = "error", str(error)
        if all(one.id != self._repeat.id for one in self._journal.state.unattended.loops):
            return  # the user stopped it during the run
        repeat = self._after_run()
        self._journal.record(LoopRan(repeat))
        # A first run that cannot even begin, as when a hook refuses the prompt, leaves no loop behind.
        if isinstance(error, ClewError) and not self._repeat.runs:
            told = self._end(repeat, "failed", "it could not begin")
        elif ending := self._why_end(repeat):
            told = self._end(repeat, *ending)
        else:
            told = f"Loop {repeat.address}: {standing(repeat)}; {next_run(repeat)}."
        self._journal.listener(Note(told))

    async def begin(self, skill: tuple[str, str] | None) -> None:
        intake, loop, repeat = self._intake, self._intake.loop, self._repeat
        task = Said(repeat.id, repeat.prompt).render() if repeat.prompt else self._from_file()
        await intake.receive(repeat.prompt or "/loop", "", skill, again=repeat.runs > 0)
        run = repeat.runs + 1
        guidance = " ".join([_ONCE.format(run=run), *([] if repeat.interval else [_CHOOSE]), _MAY_END])
        name = f"run {run} of the loop {repeat.address}"
        self._journal.record(LoopFired(Section("goal", name, f"{from_clew(guidance)}\n{task}")))
        loop.notices.between_steps(force=True)

    def ended(self, ending: Ending, text: str) -> None:
        self._ending, self._text = ending, text

    def _from_file(self) -> str:
        """Read at each run, so that the user can steer by editing it."""
        session = self._intake.loop.session
        path, text = prompt_file(self._intake.loop.workspace)
        shown = clip(text, session.budgets.page, session.state.meter.count, f"[… Read {path} for the rest.]")
        return f"{from_clew(f'The prompt is the text of {path}:')}\n{escape(shown)}"

    @property
    def _choice(self) -> re.Match[str] | None:
        """The answer's `Next run:` line. Only the last line counts, so that a quotation chooses nothing."""
        last = self._text.rstrip().rpartition("\n")[2]
        return re.fullmatch(_NEXT_RUN, last) if self._ending == "completed" else None

    def _after_run(self) -> Repeat:
        loop, repeat, now = self._intake.loop, self._repeat, self._clock.now()
        state = loop.session.state
        seen = [
            gist(one) for one in state.view if isinstance(one, ToolResult) and one.id >= self._first_event
        ]
        idle = repeat.idle.after(progress_mark(loop, repository_state(loop.workspace, state), *seen))
        if repeat.interval:
            due = now + repeat.interval - (now - self._began) % repeat.interval
        elif (choice := self._choice) and choice["count"]:
            seconds = int(choice["count"]) * UNITS[choice["unit"].lower()]
            due = now + min(max(seconds, SHORTEST), _LONGEST_CHOSEN)
        else:
            due = now + _USUAL
        return replace(
            repeat,
            due=due,
            expires=repeat.expires or self._began + LIFETIME,
            runs=repeat.runs + 1,
            spent=repeat.spent + spent_since(self._billed, state.bill.total),
            idle=idle,
            news_at=repeat.news_at if idle.rounds else now,
            failures=0 if self._ending in ("completed", "interrupted") else repeat.failures + 1,
        )

    def _why_end(self, repeat: Repeat) -> tuple[LoopEnding, str] | None:
        if (choice := self._choice) and choice["never"]:
            return "finished", "the agent says that no more runs are needed"
        if repeat.failures >= _MOST_FAILURES:
            return "failed", f"the last {repeat.failures} runs ended badly"
        if repeat.idle.rounds >= _MOST_IDLE_RUNS and self._clock.now() - repeat.news_at >= _LONGEST_IDLE:
            return "stalled", f"the last {repeat.idle.rounds} runs saw nothing new and changed nothing"
        if repeat.expires and repeat.due > repeat.expires:
            return "expired", f"{span(LIFETIME)} is the most"
        return None

    def _end(self, repeat: Repeat, ending: LoopEnding, why: str) -> str:
        told = f"Loop {repeat.address} {ending} after {standing(repeat)}: {why}."
        self._journal.record(LoopEnded(repeat.id, ending, told))
        return told
