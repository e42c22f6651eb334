"""Runs the handlers of one event side by side, each once and within its time, and reports their faults."""

import asyncio
import os
import re
import uuid
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any

import msgspec
from msgspec.structs import replace

from clew.engine.events import ToolCall
from clew.engine.progress import HookEnded, HookStarted, Note
from clew.engine.quoting import one_line
from clew.errors import ClewError
from clew.hooks.answers import Reading, combined
from clew.hooks.conditions import Conditions
from clew.hooks.exports import Exports
from clew.hooks.handlers import Answer, ask_model, call_back, post, run_command
from clew.hooks.outcome import NOTHING, Outcome
from clew.hooks.payload import as_file
from clew.hooks.scripts import is_worktree_guard, project_dir, with_users_scripts
from clew.session.journal import Journal
from clew.store.subagents import log_of
from clew.system.environment import child_environment
from clew.system.processes import Processes
from clew.system.threads import in_thread
from clew.tools.base import CallContext
from clew.workspace.settings.hooks import Hook
from clew.workspace.workspace import Workspace

# Seconds. All four are Claude Code's documented values.
_TIMEOUT = 600.0
_PROMPT_TIMEOUT = 30.0
_AT_EXIT = 1.5
_EVENT_TIMEOUTS = {"UserPromptSubmit": 30.0, "SessionEnd": _AT_EXIT}

_NOTICEABLE = 1.0  # seconds of waiting, after which a status message is shown
_LONGEST_MESSAGE = 10_000  # characters, as documented
_NEVER_AWAITED = ("Notification", "InstructionsLoaded")  # they decide nothing, and must not hold up a prompt
_FALSE_TEST = Answer(code=1)  # how `grep -q secret && exit 2` ends when all is well


class Runner:
    def __init__(
        self,
        workspace: Workspace,
        journal: Journal,
        judge: Callable[[str, str | None], Awaitable[str]],
        deliver: Callable[[Sequence[str]], None],
    ) -> None:
        """`deliver` takes what a background hook has for the model."""
        self._workspace, self._journal, self._judge, self._deliver = workspace, journal, judge, deliver
        self._env = child_environment(workspace.env, workspace.cwd)
        self._processes = Processes()
        self._conditions = Conditions(workspace)
        self._exports = Exports(self._processes)
        self._background: dict[asyncio.Task[Outcome], Hook] = {}
        self._spent: set[tuple[str, bytes]] = set()
        """The handlers that have run and passed, so that one marked `once` is not run again."""
        self._warned: set[str] = set()

    def directory(self) -> Path:
        """Where the shell was left, if that is still there."""
        left = self._journal.state.ledger.cwd
        return Path(left) if left and os.access(f"{left}/.", os.X_OK) else self._workspace.cwd

    def applies(self, hook: Hook, call: ToolCall, context: CallContext) -> bool:
        """A guard whose `if` cannot be understood still runs."""
        try:
            return self._conditions.holds(hook, call, context)
        except ClewError as error:
            self.warn(f"{_name(hook)} runs whatever its `if` says. {error}")
            return True

    async def run(self, hooks: Sequence[Hook], fields: Mapping[str, Any], prompt_event: int) -> Outcome:
        payload = self._journal.masker.mask_within({**self._common(hooks[0].event, prompt_event), **fields})
        distinct: dict[tuple[str, bytes], Hook] = {}
        for hook in hooks:
            if hook.condition and "tool_name" not in fields:
                self.warn(f"{_name(hook)} never runs, as `if` is only for the events of a tool call.")
            else:
                distinct.setdefault(_identity(hook), hook)
        awaited, unstarted = [], []
        async with asyncio.TaskGroup() as group:
            for identity, hook in distinct.items():
                if hook.once and identity in self._spent:
                    continue
                self._spent.add(identity)
                try:
                    # Written now, even for a background hook: the output's spool file is about to be moved.
                    stdin = await in_thread(lambda stop: as_file(payload, self._journal.files.folder, stop))
                except OSError as error:
                    unstarted.append(self._failed(hook, f"its input cannot be written: {error.strerror}"))
                    continue
                if hook.background or hook.event in _NEVER_AWAITED:
                    task = asyncio.create_task(self._in_background(hook, stdin))
                    self._background[task] = hook
                    task.add_done_callback(self._background.pop)
                else:
                    awaited.append(group.create_task(self._in_foreground(hook, stdin)))
        return combined([*unstarted, *(task.result() for task in awaited)])

    async def exported(self) -> Mapping[str, str]:
        """The workspace's environment, with what SessionStart hooks have exported."""
        return await self._exports.applied(self._workspace.env, self._workspace.cwd, self.warn)

    def warn(self, text: str) -> None:
        """For a fault in how a hook is written, which would otherwise be repeated at every call."""
        if text not in self._warned:
            self._warned.add(text)
            self._tell(text)

    async def close(self) -> None:
        try:
            if self._background:
                await asyncio.wait(self._background, timeout=_AT_EXIT)
            for task, hook in self._background.items():
                self._tell(f"{_name(hook)} was still running when the session ended, so it was stopped.")
                task.cancel()
            await asyncio.gather(*self._background, return_exceptions=True)
        finally:
            self._processes.close()

    def _common(self, event: str, prompt_event: int) -> dict[str, Any]:
        journal, main = self._journal, log_of(self._journal.path, "")
        common: dict[str, Any] = {
            "session_id": main.stem,
            "transcript_path": str(main),
            "cwd": str(self.directory()),
            "hook_event_name": event,
        }
        if prompt_event:
            common["prompt_id"] = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{journal.path.stem} {prompt_event}"))
        if effort := self._workspace.effort:
            common["effort"] = {"level": effort}
        return common

    async def _in_foreground(self, hook: Hook, stdin: IO[bytes]) -> Outcome:
        if not hook.status_message:
            return await self._outcome(hook, stdin)
        status = asyncio.get_running_loop().call_later(_NOTICEABLE, self._tell, hook.status_message)
        try:
            return await self._outcome(hook, stdin)
        finally:
            status.cancel()

    async def _in_background(self, hook: Hook, stdin: IO[bytes]) -> Outcome:
        outcome = await self._outcome(hook, stdin)
        if too_late := outcome.block or outcome.stop:
            self._tell(f"{_name(hook)} runs in the background, so it cannot block: {one_line(too_late, 300)}")
        self._deliver(outcome.context)
        return outcome

    async def _outcome(self, hook: Hook, stdin: IO[bytes]) -> Outcome:
        usual = _PROMPT_TIMEOUT if hook.type == "prompt" else _TIMEOUT
        seconds = hook.timeout or min(usual, _EVENT_TIMEOUTS.get(hook.event, usual))
        try:
            with stdin:
                async with asyncio.timeout(seconds):
                    answer = await self._announced(hook, stdin)
        except TimeoutError:
            return self._failed(hook, f"it was stopped after {seconds:g} s. A longer `timeout` can be set")
        except (ClewError, OSError, ValueError) as error:  # the last is for a NUL in a command
            return self._failed(hook, str(error))
        reading = Reading(hook, _name(hook), answer)
        if reading.ignored:
            self.warn(
                f"{_name(hook)} gave output that is ignored: {one_line(', '.join(reading.ignored), 300)}."
            )
        for message in reading.messages:
            self._tell(message)
        if reading.failure:
            return combined([reading.outcome, self._failed(hook, reading.failure, answer)])
        if answer.code or reading.outcome.block:
            self._spent.discard(_identity(hook))
        return reading.outcome

    async def _announced(self, hook: Hook, stdin: IO[bytes]) -> Answer:
        """Runs it, and tells the front end when it starts and ends."""
        journal, mask = self._journal, self._journal.masker.mask
        started = HookStarted(str(uuid.uuid4()), hook.event, mask(_name(hook)))
        ended = HookEnded(started)
        journal.listener(started)
        try:
            answer = await self._answer(hook, stdin)
            ended = HookEnded(started, answer.code, mask(answer.stdout), mask(answer.stderr))
            return answer
        finally:
            journal.listener(ended)

    async def _answer(self, hook: Hook, stdin: IO[bytes]) -> Answer:
        variables = {"CLAUDE_PROJECT_DIR": str(project_dir(hook, self._workspace)), **hook.variables}
        if hook.type == "prompt":
            return await ask_model(hook, stdin, self._judge)
        if hook.type == "callback" and (host := self._workspace.flags.host):
            return await call_back(hook, stdin, host)
        if hook.type == "http":
            return await post(hook, stdin, self._env | variables)
        with self._exports.file_for(hook, self._journal.files) as offered:
            env, cwd = self._env | variables | offered, self.directory()
            to_run = with_users_scripts(hook, self._workspace, cwd)
            return await in_thread(partial(run_command, to_run, stdin, variables, env, cwd, self._processes))

    def _failed(self, hook: Hook, cause: str, answer: Answer | None = None) -> Outcome:
        self._spent.discard(_identity(hook))  # `once` counts only a run that passed
        cause = one_line(self._journal.masker.mask(cause), 400)
        # What it lacks here, it may have in the user's checkout.
        if is_worktree_guard(hook, self._workspace) and answer != _FALSE_TEST:
            advice = "It may need a file that is not committed: commit that, or list it in .worktreeinclude"
            return Outcome(
                block=f"{_name(hook)} failed in this worktree ({cause}). {advice}", permission="deny"
            )
        self._tell(f"{_name(hook)} in {hook.source} failed, which blocks nothing: {cause}")
        return NOTHING

    def _tell(self, text: str) -> None:
        self._journal.listener(Note(self._journal.masker.mask(text)[:_LONGEST_MESSAGE]))


def _identity(hook: Hook) -> tuple[str, bytes]:
    """Equal for two handlers that would do the same, wherever and however they were attached."""
    work = replace(hook, source="", matcher="", condition=None, timeout=None, status_message=None)
    return hook.event, msgspec.json.encode(work, order="sorted")


def _name(hook: Hook) -> str:
    # Of an address, only the host: a webhook's path is often its secret.
    host = re.split("[/?#]", hook.url.split("//", 1)[-1])[0].rpartition("@")[2]
    command = " ".join([hook.command, *(hook.args or ())])
    what = {"http": host, "prompt": hook.prompt}.get(hook.type, command)
    return f"The {hook.event} hook `{one_line(what, 80)}`"
