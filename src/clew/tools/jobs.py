"""TaskOutput and TaskStop, for commands and subagents alike."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import replace

from clew.permissions.access import Harmless
from clew.providers.variables import is_on
from clew.session.jobs import Jobs
from clew.session.output import Output
from clew.tools.base import CallContext, Tool, ToolError

SWITCH = "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"
SWITCHED_OFF = f"Nothing can run in the background, as the user has set {SWITCH}."
_LONGEST_WAIT_MS = 600_000

_JobId = Annotated[str, Meta(description="The id that Bash or Agent gave; not one from the task list")]


def allowed(env: Mapping[str, str]) -> bool:
    return not is_on(env, SWITCH)


def tools(env: Mapping[str, str]) -> list[Tool[Any]]:
    return [TaskOutputTool(), TaskStopTool()] if allowed(env) else []


class TaskOutputInput(Struct, frozen=True):
    task_id: _JobId
    block: Annotated[bool, Meta(description="Wait for it to end; by default true")] = True
    timeout: Annotated[
        float, Meta(ge=0, description=f"Milliseconds to wait; by default 30000, at most {_LONGEST_WAIT_MS}")
    ] = 30_000


class TaskOutputTool(Tool[TaskOutputInput]):
    name = "TaskOutput"
    description = (
        "Wait for a background command or subagent, or look at one that still runs. It gives only output "
        "that you have not had. A result arrives by itself when its job ends, so do not poll."
    )
    brief = "Wait for a background job, and get its output."
    input_type = TaskOutputInput

    def access(self, call: TaskOutputInput, context: CallContext) -> Harmless:
        return Harmless(call.task_id)

    async def run(self, call: TaskOutputInput, context: CallContext) -> Output:
        jobs = _jobs_with(call.task_id, context)
        if call.block and (job := jobs.open.get(call.task_id)):
            await jobs.wait(job.task, min(call.timeout, _LONGEST_WAIT_MS) / 1000)
        if (job := jobs.open.get(call.task_id)) and not job.task.done():
            fresh = await jobs.peek(call.task_id)
            state = f"[{call.task_id} is still running{'' if fresh.body else ', with no new output'}.]"
            return replace(fresh, body=followed_by(fresh.body, state))
        return _result(jobs, call.task_id)


class TaskStopInput(Struct, frozen=True):
    task_id: _JobId


class TaskStopTool(Tool[TaskStopInput]):
    name = "TaskStop"
    description = "Stop a background command or subagent, with all that it started, and get its last output."
    brief = "Stop a background job."
    input_type = TaskStopInput

    def access(self, call: TaskStopInput, context: CallContext) -> Harmless:
        return Harmless(call.task_id, alone=True)  # the next call may need its port

    async def run(self, call: TaskStopInput, context: CallContext) -> Output:
        jobs = _jobs_with(call.task_id, context)
        if call.task_id in jobs.open:
            await jobs.stop(call.task_id, "by TaskStop")
        return replace(_result(jobs, call.task_id), is_error=False)


def followed_by(body: str | Path, line: str) -> str | Path:
    """Adds a line of its own to an output, in memory or in its spool file."""
    if isinstance(body, str):
        return body + line if not body or body.endswith("\n") else f"{body}\n{line}"
    with body.open("r+b") as spool:
        spool.seek(-1, os.SEEK_END)
        spool.write((line if spool.read(1) == b"\n" else f"\n{line}").encode())
    return body


def _jobs_with(job: str, context: CallContext) -> Jobs:
    """Raises ToolError unless this process has started that job."""
    if not (jobs := context.jobs):
        raise ToolError(SWITCHED_OFF)
    if job not in jobs.open and job not in jobs.outcomes:
        raise ToolError(f"{jobs.no_such(job)} If it ended earlier, Recall finds its result by its id.")
    return jobs


def _result(jobs: Jobs, job: str) -> Output:
    if job not in jobs.open:
        outcome = jobs.outcomes[job]
        return Output(
            f"[{job} has ended: {outcome}. You have had its result; Recall finds it by that id.]", outcome
        )
    output = jobs.take(job)
    return replace(output, body=followed_by(output.body, f"[{job} has ended: {output.outcome}]"))
