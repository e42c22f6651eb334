"""What keeps the agent working while no one is there: a goal, and prompts that repeat.

All that decides whether to go on is folded from the log, so a kill resets no count.
"""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from clew.engine.cost.bill import Charge
from clew.engine.events import Event, Section, Usage, address
from clew.engine.handoff.words import Said
from clew.engine.quoting import from_clew

_KEPT_MARKS = 20
_GOAL = (
    "The user has set the goal below. Work on it unprompted, since no one may be there to answer questions. "
    "Each time you answer, it is judged on the log's evidence as well as your word: any check that it names "
    "must have passed after your last edit. If it cannot be met, say why."
)

Verdict = Literal["met", "not_yet", "unjudged", "impossible", "stalled"]
LoopEnding = Literal["stopped", "finished", "expired", "stalled", "failed"]
"""Stopped by the user, or finished on the agent's word."""


class Idleness(Struct, frozen=True, omit_defaults=True):
    """How long work has gone on without reaching anywhere new."""

    marks: tuple[str, ...] = ()
    """Digests of where it has been, so that undoing an edit is no progress."""
    rounds: int = 0

    def after(self, mark: str) -> "Idleness":
        if mark in self.marks:
            return replace(self, rounds=self.rounds + 1)
        return Idleness((*self.marks, mark)[-_KEPT_MARKS:])


class Goal(Struct, frozen=True, omit_defaults=True):
    id: int
    condition: str
    billed_before: Charge
    idle: Idleness
    rounds: int = 0
    spent: Charge = Charge()
    """Up to the last verdict."""
    verdict: Verdict = "not_yet"
    reason: str = ""
    judged_at: int = 0
    without_calls: int = 0
    unjudged: int = 0
    """Like `without_calls`, it counts rounds in a row."""


class Repeat(Struct, frozen=True, omit_defaults=True):
    id: int
    prompt: str
    """Empty for that of loop.md."""
    interval: int | None
    """In seconds. None if the agent chooses each one."""
    due: float = 0.0
    expires: float | None = None
    """Set by the first run."""
    runs: int = 0
    spent: Charge = Charge()
    idle: Idleness = Idleness()
    news_at: float = 0.0
    failures: int = 0
    """In a row."""

    @property
    def address(self) -> str:
        return address(self.id)


class GoalSet(Event, frozen=True, tag="goal"):
    """The user set a condition to work until."""

    condition: str
    billed_before: Charge
    mark: str


class GoalJudged(Event, frozen=True, tag="goal_judged"):
    """A round of a goal has ended."""

    goal: Goal
    """As it stands after the round."""


class GoalCleared(Event, frozen=True, tag="goal_cleared"):
    """The goal no longer stands, and nor does its verdict."""


class LoopSet(Event, frozen=True, tag="loop"):
    """The user set a prompt to repeat."""

    prompt: str
    interval: int | None


class LoopFired(Event, frozen=True, tag="loop_fired"):
    """A run of a loop begins."""

    run: Section
    """What the agent is to do. It stands in view until the turn ends."""


class LoopRan(Event, frozen=True, tag="loop_ran"):
    """A run of a loop has ended."""

    repeat: Repeat
    """As it stands after the run. One that a kill cuts off is never recorded, and so is still due."""


class LoopEnded(Event, frozen=True, tag="loop_ended"):
    """A loop will not run again."""

    loop: int
    ending: LoopEnding
    detail: str = ""


UnattendedEvent = GoalSet | GoalJudged | GoalCleared | LoopSet | LoopFired | LoopRan | LoopEnded


class Unattended(Struct, frozen=True, omit_defaults=True):
    goal: Goal | None = None
    """A stalled one stays, since a hint from the user may be all that it needs."""
    settled: Goal | None = None
    """The last goal, if it was met or found impossible."""
    loops: tuple[Repeat, ...] = ()
    run: Section | None = None

    def after(self, event: UnattendedEvent) -> "Unattended":
        match event:
            case GoalSet():
                goal = Goal(event.id, event.condition, event.billed_before, Idleness((event.mark,)))
                return replace(self, goal=goal, settled=None)
            case GoalJudged():
                goal = replace(event.goal, judged_at=event.id)
                is_over = goal.verdict in ("met", "impossible")
                return replace(self, goal=None, settled=goal) if is_over else replace(self, goal=goal)
            case GoalCleared():
                return replace(self, goal=None, settled=None)
            case LoopSet():
                return replace(self, loops=(*self.loops, Repeat(event.id, event.prompt, event.interval)))
            case LoopFired():
                return replace(self, run=event.run)
            case LoopRan(repeat=repeat):
                return replace(
                    self, loops=tuple(repeat if one.id == repeat.id else one for one in self.loops)
                )
            case LoopEnded():
                return replace(self, loops=tuple(one for one in self.loops if one.id != event.loop))

    def after_turn(self) -> "Unattended":
        return replace(self, run=None)

    def sections(self) -> list[Section]:
        """They belong to the preamble, so no compaction can touch them."""
        sections = [self.run] if self.run else []
        if goal := self.goal:
            text = f"{from_clew(_GOAL)}\n{Said(goal.id, goal.condition).render()}"
            sections.append(Section("goal", f"the goal {address(goal.id)}", text))
        return sections


def spent_since(before: Charge, now: Charge) -> Charge:
    usage = (getattr(now.usage, name) - getattr(before.usage, name) for name in now.usage.__struct_fields__)
    return Charge(
        now.requests - before.requests,
        Usage(*usage),
        now.cost - before.cost,
        now.unpriced - before.unpriced,
    )


def spending(charge: Charge) -> str:
    """In tokens where a price is unknown, which is never taken for free."""
    if charge.unpriced:
        return f"{charge.usage.prompt + charge.usage.output:,} tokens"
    return f"${charge.cost:.{2 if charge.cost >= 0.1 else 3}f}"
