"""Plan mode and its file. Only the user ends the mode, and only the text that they saw counts as approved."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec import Struct

from clew.engine.events import ModeSet, Planned, Queued, Section, ToolCall, ToolSpec, TurnEnded
from clew.engine.masking import Masker
from clew.engine.quoting import escape, from_clew
from clew.engine.size.bounding import clip
from clew.engine.state import State
from clew.loop.menus import Menu, Option
from clew.loop.tools.ask_user import AskingTool, AskUserQuestionTool
from clew.session.output import Output
from clew.tools.base import CallContext, Tool, ToolError
from clew.workspace.plans import plan_file, read_plan
from clew.workspace.workspace import Workspace

if TYPE_CHECKING:
    from clew.loop.loop import Loop

_QUESTION = "Go ahead with this plan?"
_LOOK_ONLY = "Plan mode is on: look into the task and propose a plan. Change nothing."
_PLAN_MODE = (
    "Plan mode is on: look into the task, and change nothing. Write your plan to {path}, the one file that "
    "you may edit: the approach, the files to change, and how to verify the work. It must make sense without "
    "this conversation. Then call ExitPlanMode, with no input, to put it to the user."
)
_MODES_AFTER_APPROVAL = {
    "default": Option("Yes, and ask before each edit"),
    "acceptEdits": Option("Yes, and accept edits"),
    "dontAsk": Option("Yes, and go back to dontAsk mode"),
    "bypassPermissions": Option("Yes, and go back to skipping permissions"),
}
_WINDOW_SHARE = 12  # within what a compaction has for all that is in use
_MOST_TOKENS = 16_000


def tools(loop: Callable[[], "Loop"], *, has_user: bool) -> list[Tool[Any]]:
    """With no one to end plan mode, the agent cannot begin it."""
    asking: list[Tool[Any]] = [EnterPlanModeTool(loop), AskUserQuestionTool(loop)] if has_user else []
    return [ExitPlanModeTool(loop), *asking]


def sections(workspace: Workspace, log: Path, state: State, *, can_exit: bool) -> list[Section]:
    if state.mode != "plan":
        return []
    text = _PLAN_MODE.format(path=plan_file(workspace, log)) if can_exit else _LOOK_ONLY
    return [Section("mode", "plan mode", from_clew(text))]


def line(workspace: Workspace, log: Path, state: State, masker: Masker) -> str:
    """Where the plan is and how it stands. Empty if there is none."""
    path, text = on_disk(workspace, log, masker)
    if not state.plan:
        return f"{path} (not approved)" if text else ""
    if text == state.plan.text:
        return f"{path} (approved)"
    return f"{path} ({'changed' if text else 'gone'} since it was approved)"


def reload(workspace: Workspace, log: Path, state: State, masker: Masker) -> Section | None:
    """The approved plan, and apart from it whatever has changed in its file since."""
    if not state.plan:
        return None
    path, text = on_disk(workspace, log, masker)
    window = min(state.model.window, state.real_window or state.model.window) if state.model else 0
    limit, count = min(window // _WINDOW_SHARE or _MOST_TOKENS, _MOST_TOKENS), state.meter.count
    cut = "[Part of this is left out for its length. Read the plan's file.]"
    after = ""
    if not text:
        after = "Its file is gone or empty. The above is the text that was approved."
    elif text != state.plan.text:
        from difflib import unified_diff

        changes = list(unified_diff(state.plan.text.split("\n"), text.split("\n"), n=1, lineterm=""))[2:]
        after = "The file has changed since, as follows. The user has NOT approved these changes:\n"
        after += clip("\n".join(changes), limit // 3, count, cut)
    opening = (
        f"The user approved the plan below, which is in {path}. You wrote it, so their own words outrank it. "
        "Do not redo the steps that are done."
    )
    approved = from_clew(f"{opening}\n\n{clip(state.plan.text, limit - count(after), count, cut)}")
    return Section("plan", "the plan", f"{approved}\n{from_clew(after)}" if after else approved)


def on_disk(workspace: Workspace, log: Path, masker: Masker) -> tuple[Path, str]:
    """Masked, as the approved text is."""
    path = plan_file(workspace, log)
    return path, masker.mask(read_plan(path))


def approve(loop: "Loop", plan: str, mode: str) -> tuple[Section, ...]:
    """For the user's own act alone. Gives the plan for the model, which may not have seen their edits."""
    journal = loop.session.journal
    journal.record(Planned(plan, approved=True))
    journal.record(Queued("[Approved the plan]", _QUESTION))
    if mode != journal.state.mode:
        journal.record(ModeSet(mode))
    return tuple(filter(None, [reload(loop.workspace, journal.path, journal.state, journal.masker)]))


class NoInput(Struct, frozen=True):
    pass


class EnterPlanModeTool(AskingTool[NoInput]):
    name = "EnterPlanMode"
    description = brief = (
        "Switch to plan mode, in which you can only look, until the user approves your plan. For a large "
        "change whose approach they would want a say in, or when they ask for a plan."
    )
    input_type = NoInput

    async def run(self, call: NoInput, context: CallContext) -> Output:
        self._require_asking_allowed()
        journal = self._loop().session.journal
        if journal.state.mode != "plan":
            journal.record(ModeSet("plan"))
        return Output("Plan mode is on.")


class ExitInput(Struct, frozen=True, rename="camel"):
    """A hook is given these, and may hand them back. The model is offered neither."""

    plan: str = ""
    plan_file_path: str = ""


class ExitPlanModeTool(AskingTool[ExitInput]):
    name = "ExitPlanMode"
    description = brief = "In plan mode, put the plan that you have written in the plan file to the user."
    input_type = ExitInput
    unsupported: ClassVar[Mapping[str, str]] = {
        "allowedPrompts": "Leave it out: the user chooses what is allowed."
    }

    def spec(self, *, small: bool = False) -> ToolSpec:
        return ToolSpec(self.name, self.description, {"type": "object", "properties": {}})

    async def run(self, call: ExitInput, context: CallContext) -> Output:
        loop = self._loop()
        journal = loop.session.journal
        if journal.state.mode != "plan":
            raise ToolError("Plan mode is not on, so there is nothing to leave.")
        path, plan = on_disk(loop.workspace, journal.path, journal.masker)
        if not plan or call.plan.strip() not in ("", plan) or call.plan_file_path not in ("", str(path)):
            raise ToolError(f"The plan is read from {path}. Write it there, then call this with no input.")
        if not loop.choose:
            journal.record(Planned(plan))
            loop.concluded = TurnEnded("completed")
            return Output("No one is here to approve the plan, so it is your answer. Plan mode stays on.")

        # Skipping permissions is offered only where this run began with it.
        modes = [
            mode for mode in _MODES_AFTER_APPROVAL if mode in ("default", "acceptEdits", loop.first_mode)
        ]
        options = tuple(_MODES_AFTER_APPROVAL[mode] for mode in modes)
        asking = ToolCall(context.call_id, self.name, {"planFilePath": str(path)})
        picked = await self._show(Menu(_QUESTION, options, plan, other="No, change the plan", call=asking))
        if picked.text.strip():
            told = await self._answer(_QUESTION, "", picked.text)
            sent_back = "The plan is not approved, and plan mode stays on. The user's reply follows."
            return Output(escape("\n".join([sent_back, *told])), "not approved")
        mode = modes[picked.positions[0]]
        report = f"The user approved the plan. The permission mode is now {mode}. Carry the plan out."
        return Output(report, "approved", sections=approve(loop, plan, mode))
