"""Judges a goal each time that the agent answers. A model gives the verdict, and code may overrule it."""

from msgspec.structs import replace

from clew.engine.check.conditions import unmet_checks
from clew.engine.check.marks import marked
from clew.engine.events import TurnEnded
from clew.engine.progress import Note
from clew.engine.quoting import counted
from clew.engine.state import State
from clew.engine.unattended import Goal, GoalJudged, GoalSet, Idleness, spending, spent_since
from clew.loop.context.repository import repository_state
from clew.loop.loop import Loop
from clew.loop.unattended.evidence import evidence_of, progress_mark
from clew.loop.unattended.judge import judge
from clew.tools import tasks

_MOST_WITHOUT_CALLS = 3
_MOST_WITHOUT_CHANGE = 6  # more, since finding a cause can take several rounds of reading
_MOST_UNJUDGED = 3
_MOST_OBJECTIONS = 5
_STANDS = "The goal stands: --continue or a message goes on with it, and /goal clear ends it."
_VERDICT_WORDS = {
    "met": "met",
    "not_yet": "not yet met",
    "unjudged": "not judged",
    "impossible": "impossible",
    "stalled": "stalled",
}


def set_goal(loop: Loop, condition: str) -> None:
    state = loop.session.state
    mark = progress_mark(loop, repository_state(loop.workspace, state))
    loop.session.journal.record(GoalSet(condition, state.bill.total, mark))
    loop.notices.between_steps(force=True)


def standing(goal: Goal) -> str:
    rounds = counted(goal.rounds, "round")
    return (
        f"Goal {_VERDICT_WORDS[goal.verdict]} after {rounds}, {spending(goal.spent)}. {goal.reason}".strip()
    )


def up_to_date(goal: Goal, state: State) -> Goal:
    return replace(goal, spent=spent_since(goal.billed_before, state.bill.total))


async def review(loop: Loop) -> TurnEnded | None:
    """How the turn ends. None if work goes on, and the agent has been told why."""
    journal = loop.session.journal
    if any(job.kind == "agent" for job in loop.jobs.running):
        journal.listener(Note("The goal will be judged once the subagents have reported."))
        return TurnEnded("completed")
    assert journal.state.unattended.goal
    goal = _unless_stalled(await _judged(loop, journal.state.unattended.goal))
    if not journal.state.unattended.goal:  # the user cleared it while the judge was asked
        return TurnEnded("completed")
    journal.record(GoalJudged(goal))
    if goal.verdict == "impossible":
        return TurnEnded("goal_not_met", standing(goal))
    if goal.verdict == "stalled":
        return TurnEnded("goal_not_met", f"{standing(goal)}\n{_STANDS}")
    journal.listener(Note(standing(goal)))
    if goal.verdict == "met":
        return TurnEnded("completed")
    loop.notices.tell(_sending_back(goal, has_jobs=bool(loop.jobs.running)))
    return None


async def _judged(loop: Loop, goal: Goal) -> Goal:
    session = loop.session
    around = repository_state(loop.workspace, session.state)
    around = replace(around, tasks=tasks.lines(loop.workspace, session.journal.path))
    evidence = evidence_of(session.state, around)
    objections = [*unmet_checks(goal.condition, evidence), *marked(session.state.answer, evidence)[1]]
    objections = objections[:_MOST_OBJECTIONS]
    has_called = session.state.called_at > max(goal.id, goal.judged_at)
    idle = goal.idle.after(progress_mark(loop, around))

    verdict, reason = await judge(loop, goal, around, objections)
    if objections and verdict != "impossible":
        # The log shows that it is unmet, whatever the judge said, and even if it failed.
        judges_reason = reason if verdict == "not_yet" else ""
        verdict, reason = "not_yet", f"{judges_reason} The log is against it: {'; '.join(objections)}."
    return replace(
        up_to_date(goal, session.state),
        rounds=goal.rounds + 1,
        verdict=verdict,
        reason=reason.strip(),
        idle=idle,
        without_calls=0 if has_called else goal.without_calls + 1,
        unjudged=goal.unjudged + 1 if verdict == "unjudged" else 0,
    )


def _unless_stalled(goal: Goal) -> Goal:
    causes = {
        f"No verdict in {goal.unjudged} rounds.": goal.unjudged >= _MOST_UNJUDGED,
        f"No call in {goal.without_calls} rounds.": goal.without_calls >= _MOST_WITHOUT_CALLS,
        f"No progress in {goal.idle.rounds} rounds.": goal.idle.rounds >= _MOST_WITHOUT_CHANGE,
    }
    cause = next((cause for cause, holds in causes.items() if holds), None)
    if not cause or goal.verdict in ("met", "impossible"):
        return goal
    # The counts start again, for whoever goes on with it.
    patient = replace(goal, idle=Idleness(goal.idle.marks), without_calls=0, unjudged=0)
    return replace(patient, verdict="stalled", reason=f"{cause} {goal.reason}")


def _sending_back(goal: Goal, *, has_jobs: bool) -> str:
    if goal.verdict == "unjudged":
        return "Your answer could not be judged. Go on if work is left. If not, give the evidence again."
    parts = [f"The goal is not met yet. {goal.reason}", "Go on with it."]
    if has_jobs:
        parts.append("To wait for a job, use TaskOutput.")
    if goal.without_calls == _MOST_WITHOUT_CALLS - 1 or goal.idle.rounds == _MOST_WITHOUT_CHANGE - 1:
        parts.append("One more round like this will end the work: try another way, or say why there is none.")
    return "\n".join(parts)
