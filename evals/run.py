"""One task in one arm: the real agent, in a temporary home and project, and then the grader."""

import asyncio
import random
import shutil
import time
from collections import Counter
from pathlib import Path

from clew import Agent, Flags, Options
from clew.engine.cost.bill import Charge
from clew.engine.events import Reply, SummaryWritten
from clew.engine.progress import SummaryFailed
from clew.engine.state import Rewrite
from clew.providers.model import Model
from evals import summary_alone
from evals.grading import grade
from evals.results import Arm, Outcome
from evals.task import Task, commit
from support.environment import from_scratch

_FLAGS = Flags(
    tools=("Read", "Write", "Edit", "Bash", "Grep", "Glob", "Recall"),
    allowed_tools=("Bash(python *)", "Bash(python3 *)"),
    setting_sources=(),
)
_VARIABLES = {
    # The lowest trigger that Clew takes: 2,000 tokens above the prompt and the request. A small window
    # would do the same, but would also cut off the replies of a model that reasons.
    "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
}
_NOT_THE_ARMS_DOING = ("error", "interrupted", "max_budget")
_LOG_PAGES = 9
_LOG_LINES = 10  # about the most that one output may take, so that none is cut


async def run(task: Task, arm: Arm, model: Model, folder: Path, logs: Path, max_turns: int) -> Outcome:
    """`folder` is made and removed. If this is cancelled, it still returns what was spent."""
    home, project = folder / "home", folder / "project"
    env = from_scratch(home) | _VARIABLES
    home.mkdir(parents=True)
    task.lay_out(project)
    commit(project, env)
    options = Options(
        project, env, _FLAGS, permission_mode="acceptEdits", max_turns=max_turns, session_folder=logs
    )
    tally, endings, stopped, began = _Tally(), [], "", time.monotonic()
    try:
        async with Agent(options, tally, model=model) as agent:
            if arm == "summary":
                summary_alone.install(agent.loop)
            for number, message in enumerate(task.messages):
                if number:
                    await _look_at_a_log(agent, home, number)
                result = await agent.send(message, literal=True)
                endings.append(result.ending)
                if result.ending in _NOT_THE_ARMS_DOING:
                    stopped = result.text
                    break
    except asyncio.CancelledError:
        stopped = "Interrupted."
    seconds = round(time.monotonic() - began)
    graded = grade(task, project, env)
    shutil.rmtree(folder)
    return Outcome(graded, tuple(endings), tally.charge, seconds, stopped, **tally.counts)


async def _look_at_a_log(agent: Agent, home: Path, seed: int) -> None:
    """Stands for the output that fills a long session, so that even the tersest model is compacted."""
    pick = random.Random(seed).choice
    jobs = ("nightly backup", "search index refresh", "thumbnail sweep", "mail digest", "cache warm-up")
    ends = ("finished with nothing to report", "was skipped, as nothing had changed", "finished on time")
    places = ("the staging cluster", "the spare build machine", "the office server")
    for _ in range(_LOG_PAGES):
        lines = (f"info: the {pick(jobs)} on {pick(places)} {pick(ends)}\n" for _ in range(_LOG_LINES))
        (home / "jobs.log").write_text("".join(lines))
        await agent.shell("tail ~/jobs.log")


class _Tally:
    def __init__(self) -> None:
        self.charge = Charge()
        self.counts = Counter[str]()

    def __call__(self, event: object) -> None:
        match event:
            case Reply():
                self.counts["steps"] += 1
                self.charge += Charge.of(event.usage, event.cost)
            case SummaryWritten(reply=reply):
                self.charge += Charge.of(reply.usage, reply.cost)
            case SummaryFailed():
                self.counts["failed_summaries"] += 1
            case Rewrite(kind="compact"):
                self.counts["compactions"] += 1
