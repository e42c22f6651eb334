"""Each event that a hook can be attached to, with its documented input.

This is imported at every start, so it only finds the hooks that match. The rest loads once one does.
No call raises: a hook that fails is reported to the user, and blocks nothing.
"""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from clew.engine.events import Section, ToolCall, ToolResult
from clew.hooks.outcome import AFTER_A_CALL, NOTHING, Outcome
from clew.session.journal import Journal
from clew.session.output import Output
from clew.tools.base import CallContext
from clew.workspace.plans import plan_file, read_plan
from clew.workspace.settings.hooks import Hook
from clew.workspace.workspace import Workspace

if TYPE_CHECKING:
    from clew.hooks.runner import Runner

__all__ = ["Hooks", "Outcome"]

_JOB_TYPES = {"command": "shell", "agent": "subagent"}


class Hooks:
    def __init__(
        self, workspace: Workspace, journal: Journal, judge: Callable[[str, str | None], Awaitable[str]]
    ) -> None:
        """`judge(prompt, model)` answers a prompt handler, or raises ClewError."""
        self._workspace, self._journal, self._judge = workspace, journal, judge
        self._by_event: dict[str, list[Hook]] = {}
        self._prompt_event = 0
        """The id of the user's latest message."""
        self._late_context: list[str] = []
        self._parent: Hooks | None = None
        self._agent: dict[str, str] = {}
        """The fields that name a subagent in each input. Empty in the main conversation."""
        self._mode: Callable[[], str] = lambda: journal.state.mode
        self.env: Mapping[str, str] = workspace.env
        """The tools' environment: the workspace's, with what SessionStart wrote to CLAUDE_ENV_FILE."""
        self._add(workspace.scopes.hooks())
        self._add(workspace.flags.host.hooks if workspace.flags.host else ())

    def adopt(self, hooks: Sequence[Hook]) -> None:
        """A skill's, for the rest of the session."""
        if not self._workspace.scopes.only_managed_hooks:
            self._add(hooks)

    def work_for(self, parent: "Hooks", agent_id: str, agent_type: str, mode: Callable[[], str]) -> None:
        """Makes these a subagent's. Its parent's run here too, even those that are adopted later."""
        self._parent, self._mode, self.env = parent, mode, parent.env
        self._by_event = {}
        self._agent = {"agent_id": agent_id, "agent_type": agent_type}

    async def subagent_start(self) -> Outcome:
        return await self._run(self._matching("SubagentStart", self._agent["agent_type"]))

    async def session_start(self, source: str) -> Outcome:
        if self._agent or not (hooks := self._matching("SessionStart", source)):
            return NOTHING
        model = self._journal.state.model
        outcome = await self._run(hooks, source=source, **({"model": model.model} if model else {}))
        self.env = await self._runner.exported()
        self._journal.masker.learn(self.env)
        return outcome

    async def user_prompt_submit(self, prompt: str) -> Outcome:
        self._prompt_event = self._journal.next_id
        return self._with_late_context(await self._run(self._matching("UserPromptSubmit"), prompt=prompt))

    async def user_prompt_expansion(self, name: str, arguments: str, prompt: str) -> Outcome:
        if not (hooks := self._matching("UserPromptExpansion", name)):
            return NOTHING
        from clew.hooks.inputs import expansion

        return await self._run(hooks, **expansion(name, arguments, self._workspace), prompt=prompt)

    async def pre_tool_use(self, call: ToolCall, context: CallContext) -> Outcome:
        if not (hooks := self._for_call("PreToolUse", call, context)):
            return NOTHING
        return await self._run(hooks, **self._described(call))

    async def permission_request(self, call: ToolCall, context: CallContext, rules: Sequence[str]) -> Outcome:
        if not (hooks := self._for_call("PermissionRequest", call, context)):
            return NOTHING
        from clew.hooks.inputs import suggestions

        return await self._run(hooks, **self._described(call), permission_suggestions=suggestions(rules))

    async def post_tool_use(
        self, call: ToolCall, context: CallContext, output: Output, seconds: float
    ) -> tuple[Output, Outcome]:
        """PostToolUseFailure, if the output is an error. Gives the output that the model is to get."""
        event = "PostToolUseFailure" if output.is_error else "PostToolUse"
        if not (hooks := self._for_call(event, call, context)):
            return output, NOTHING
        from clew.hooks.results import after_call

        fields: dict[str, Any] = self._described(call) | {"duration_ms": round(seconds * 1000)}
        return await after_call(
            ToolCall(call.id, call.name, fields["tool_input"]),
            output,
            context,
            hooks,
            run=lambda chosen, result: self._run(chosen, **fields, **result),
            warn=self._runner.warn,
        )

    def may_replace_output(self, call: ToolCall, context: CallContext) -> bool:
        """A prompt handler can only object, and one in the background answers too late."""
        hooks = [hook for event in AFTER_A_CALL for hook in self._for_call(event, call, context)]
        return any(hook.type != "prompt" and not hook.background for hook in hooks)

    async def post_job_output(
        self, call: ToolCall, context: CallContext, began: float, output: Output
    ) -> Output:
        """For a later part of a call's output. Its step is over, so a hook can only change it and comment."""
        output, outcome = await self.post_tool_use(call, context, output, time.monotonic() - began)
        self._late_context += filter(None, (outcome.stop, outcome.block, *outcome.context))
        return output

    async def post_tool_batch(self, results: Sequence[tuple[ToolCall, ToolResult]]) -> Outcome:
        if not (hooks := self._matching("PostToolBatch")):
            return self._with_late_context(NOTHING)
        calls = [self._described(call) | {"tool_response": result.text} for call, result in results]
        return self._with_late_context(await self._run(hooks, tool_calls=calls))

    async def stop(self, active: bool, answer: str) -> Outcome:
        """For a subagent it is SubagentStop, and so are the Stop hooks of its own definition and skills."""
        hooks, more = self._matching("Stop"), {}
        if self._agent:
            own = [replace(hook, event="SubagentStop") for hook in self._by_event.get("Stop", ())]
            hooks = [*self._matching("SubagentStop", self._agent["agent_type"]), *own]
            more = {"agent_transcript_path": str(self._journal.path)}
        return await self._run(
            hooks,
            stop_hook_active=active,
            last_assistant_message=answer,
            background_tasks=[
                {"id": job.job, "type": _JOB_TYPES[job.kind], "status": "running", "description": job.label}
                for job in self._journal.state.ledger.jobs.values()
            ],
            session_crons=[
                {
                    "id": loop.address,
                    "schedule": f"every {loop.interval} s" if loop.interval else "self-paced",
                    "recurring": True,
                    "prompt": loop.prompt,
                }
                for loop in self._journal.state.unattended.loops
            ],
            **more,
        )

    async def task_event(self, event: str, task_id: str, subject: str, description: str) -> Outcome:
        """TaskCreated or TaskCompleted, before it takes effect. A block refuses it."""
        hooks = self._matching(event)
        return await self._run(hooks, task_id=task_id, task_subject=subject, task_description=description)

    async def stop_failure(self, error: str, detail: str) -> Outcome:
        return await self._run(self._matching("StopFailure", error), error=error, error_details=detail)

    async def pre_compact(self, trigger: str, focus: str) -> Outcome:
        hooks = self._matching("PreCompact", trigger)
        return await self._run(hooks, trigger=trigger, custom_instructions=focus)

    async def post_compact(self, trigger: str, summary: str) -> Outcome:
        hooks = self._matching("PostCompact", trigger)
        return await self._run(hooks, trigger=trigger, compact_summary=summary)

    async def instructions_loaded(
        self, sections: Sequence[Section], reason: str, touched: Path | None = None
    ) -> Outcome:
        """Unless `reason` is "compact", each file gives its own. `touched` brought the scoped ones in."""
        if self._matching("InstructionsLoaded"):
            from clew.hooks.inputs import loaded

            for fields in loaded(sections, reason, touched, self._workspace):
                await self._run(self._matching("InstructionsLoaded", fields["load_reason"]), **fields)
        return NOTHING

    async def notification(self, kind: str, message: str) -> Outcome:
        hooks = self._matching("Notification", kind)
        return await self._run(hooks, message=message, title="Clew", notification_type=kind)

    async def session_end(self, reason: str) -> Outcome:
        return await self._run([] if self._agent else self._matching("SessionEnd", reason), reason=reason)

    async def close(self) -> None:
        """Ends all that hooks have left running."""
        if "_runner" in self.__dict__:
            await self._runner.close()

    def _add(self, hooks: Sequence[Hook]) -> None:
        for hook in hooks:
            if hook not in (known := self._by_event.setdefault(hook.event, [])):
                known.append(hook)

    def _matching(self, event: str, name: str | None = None) -> list[Hook]:
        """An event with no name to match takes no notice of matchers."""
        own = [hook for hook in self._by_event.get(event, ()) if name is None or hook.matches(name)]
        return [*self._parent._matching(event, name), *own] if self._parent else own

    def _for_call(self, event: str, call: ToolCall, context: CallContext) -> list[Hook]:
        hooks = self._matching(event, call.name)
        return [hook for hook in hooks if not hook.condition or self._runner.applies(hook, call, context)]

    def _described(self, call: ToolCall) -> dict[str, Any]:
        from clew.hooks.inputs import described

        if call.name == "ExitPlanMode":
            path = plan_file(self._workspace, self._journal.path)
            plan = {"plan": self._journal.masker.mask(read_plan(path)), "planFilePath": str(path)}
            call = replace(call, input=call.input | plan)
        return described(call, self._runner.directory(), self._workspace.user_home)

    async def _run(self, hooks: Sequence[Hook], **fields: Any) -> Outcome:
        if not hooks:
            return NOTHING
        fields |= {"permission_mode": self._mode(), **self._agent}
        return await self._runner.run(hooks, fields, self._prompt_event)

    def _with_late_context(self, outcome: Outcome) -> Outcome:
        """What background hooks have said since the model was last spoken to."""
        if not self._late_context or outcome.block or outcome.stop:
            return outcome
        context = (*self._late_context, *outcome.context)
        self._late_context.clear()
        return replace(outcome, context=context)

    @cached_property
    def _runner(self) -> "Runner":
        from clew.hooks.runner import Runner

        return Runner(self._workspace, self._journal, self._judge, self._late_context.extend)
