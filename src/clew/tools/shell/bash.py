"""Bash: a fresh shell for each command. Only the directory carries over, and that through the log.

A command that nobody waits for any longer becomes a job, whether the model, the user or the clock said so.
"""

import asyncio
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from clew.engine.events import JobBegun
from clew.engine.markers import masks_in
from clew.engine.quoting import one_line
from clew.permissions.access import RunsCommand
from clew.providers.variables import whole_number
from clew.session.jobs import Jobs
from clew.session.output import Output
from clew.system.processes import Processes
from clew.tools.base import CallContext, Tool, ToolError
from clew.tools.jobs import SWITCHED_OFF, followed_by
from clew.tools.shell.command import Command

_DEFAULT_TIMEOUT_MS = 120_000  # both are Claude Code's documented values
_MAX_TIMEOUT_MS = 600_000


class BashInput(Struct, frozen=True):
    command: str
    description: Annotated[str, Meta(description="What it does, in a few words, for the user")] = ""
    timeout: Annotated[float, Meta(gt=0, description="Milliseconds; by default 120000")] | None = None
    run_in_background: bool = False


class BashTool(Tool[BashInput]):
    name = "Bash"
    description = (
        "Run a command in a new bash and get its output and errors together. The working directory carries "
        "over to the next call; variables do not. There is no input or terminal, so pass flags that avoid "
        "prompts. Long output is stored and shortened for you: do not pipe into head or tail, which hides "
        "the exit code. For a server or a long job, set run_in_background; you are told when it ends. "
        "For files, prefer Read, Edit, Write, Grep and Glob. Do not run what cannot be undone (deleting the "
        "user's work, git reset --hard, a forced push) unless the user asked for it."
    )
    brief = "Run a shell command, such as the tests, and get its output."
    input_type = BashInput
    unsupported: ClassVar = {"dangerouslyDisableSandbox": "There is no sandbox; leave the field out."}

    def __init__(self) -> None:
        self._processes = Processes()

    def access(self, call: BashInput, context: CallContext) -> RunsCommand:
        return RunsCommand(call.command, _directory(context))

    async def run(self, call: BashInput, context: CallContext) -> Output:
        if not call.command.strip():
            raise ToolError("`command` is empty.")
        if mask := next(filter(context.masker.uses, masks_in(call.command)), None):
            raise ToolError(
                f"The command holds {mask}, which only stands for a secret. Use the variable itself, as in "
                '"$NAME". The keys of the model\'s provider are not passed to commands.'
            )
        if call.run_in_background and not context.jobs:
            raise ToolError(f"{SWITCHED_OFF} Leave out `run_in_background`.")
        longest = _longest_seconds(context.env)
        seconds = min(call.timeout / 1000 if call.timeout else default_seconds(context.env), longest)
        command = Command(call.command, _directory(context), context, self._processes)
        try:
            if call.run_in_background and context.jobs:
                untimed = ", where `timeout` does not apply" if call.timeout else ""
                return _as_job(command, context.jobs, context, f"Started in the background{untimed}")
            return await _waited_for(command, context, seconds, longest)
        except BaseException:
            await command.abandon()
            raise

    async def close(self) -> None:
        self._processes.close()


async def _waited_for(command: Command, context: CallContext, seconds: float, longest: float) -> Output:
    if jobs := context.jobs:
        by_user = await jobs.wait(command.task, seconds)
        if not command.task.done():
            why = "The user moved it" if by_user else f"Still running after {seconds:g} s, so it was moved"
            return _as_job(command, jobs, context, f"{why} to the background")
    else:
        await asyncio.wait([command.task], timeout=seconds)
    await command.stop()
    return command.output(
        f"Timed out after {seconds:g} s",
        "[The command and all that it started were stopped. If it needs longer, set `timeout` "
        f"(at most {longest * 1000:.0f}) or run it with `>log 2>&1 &`.]",
    )


def _as_job(command: Command, jobs: Jobs, context: CallContext, how: str) -> Output:
    async def to_its_end() -> Output:
        with suppress(asyncio.CancelledError):  # that reaches the command too, and waits until it has gone
            await command.task
        return command.output()

    job = f"b{jobs.next_event}"
    # What a hook may redact must reach the model through that hook alone, never through a file.
    record = None if context.may_be_hidden() else context.files.output(job)
    printed = command.detach(record, after=jobs.next_event)
    begun = JobBegun(job, "command", one_line(context.masker.mask(command.text), 200), str(record or ""))
    jobs.start(begun, to_its_end(), printed, context.screen)

    note = f"[{how}. It is job {job}, and its result will arrive when it ends.{_controls(jobs, record)}]"
    if re.search(r"\b(cd|pushd)\s", command.text):
        note += f"\n[A job does not change your directory, which is still {context.cwd}.]"
    return Output(followed_by(jobs.fresh(job), note), f"Became job {job}")


def _controls(jobs: Jobs, record: Path | None) -> str:
    """The ways in which this model can look at a job or stop it."""
    ways = []
    if jobs.model_has("TaskOutput"):
        ways.append("TaskOutput waits or gives new output")
    elif record:
        ways.append(f"Read {record} to look")
    if jobs.model_has("TaskStop"):
        ways.append("TaskStop stops it")
    return f" {', and '.join(ways)}." if ways else ""


def _directory(context: CallContext) -> Path:
    """Where the shell was left or, if that has gone, the start directory or the nearest one above it."""
    for folder in (context.cwd, context.start, *context.start.parents):
        if os.access(f"{folder}/.", os.X_OK):
            return folder
    raise ToolError(f"{context.start} cannot be entered.")


def default_seconds(env: Mapping[str, str]) -> float:
    return (whole_number(env, "BASH_DEFAULT_TIMEOUT_MS") or _DEFAULT_TIMEOUT_MS) / 1000


def _longest_seconds(env: Mapping[str, str]) -> float:
    if milliseconds := whole_number(env, "BASH_MAX_TIMEOUT_MS"):
        return milliseconds / 1000
    return max(default_seconds(env), _MAX_TIMEOUT_MS / 1000)
