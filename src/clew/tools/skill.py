"""Invoking a skill. Its body arrives as standing context, so it outlasts a compaction."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict

from clew.engine.events import Section
from clew.engine.masking import Masker
from clew.engine.quoting import escape, one_line
from clew.errors import ClewError
from clew.permissions.access import Access, Harmless
from clew.session.output import Output
from clew.store.home import make_private
from clew.system.environment import child_environment, find_program
from clew.system.processes import AWAIT_GATE, Processes
from clew.system.threads import Stop, in_thread
from clew.tools.base import CallContext, Tool, ToolError
from clew.tools.shell.bash import default_seconds
from clew.workspace.skills.file import Grants, Skill, SkillError
from clew.workspace.workspace import Workspace

_KEPT_BYTES = 16_000  # of each command: about 4,000 tokens, so that a long diff cannot crowd out the skill
_QUOTED = 300  # characters of a command, or of its output, in an error


class Invocation(Grants, frozen=True, kw_only=True):
    section: Section


async def invoke(
    workspace: Workspace,
    name: str,
    arguments: str,
    *,
    by_user: bool,
    session_id: str,
    may_run: Callable[[str, Sequence[str]], Awaitable[bool]],
    env: Mapping[str, str] | None = None,
    effort: str | None = None,
) -> Invocation:
    """Raises SkillError. No command runs unless `may_run` passes them all, given the skill's allow rules."""
    skills = workspace.skills
    skill = skills.chosen(name, by_user=by_user)
    grants = skills.grants(skill)
    effort = grants.effort or effort or workspace.effort or "default"
    skills.session_variables = {"CLAUDE_SESSION_ID": session_id, "CLAUDE_EFFORT": effort}
    script, outputs = skills.script(skill, arguments.strip()), None
    if script.commands and skills.runs_commands(skill):
        for command in script.commands:
            if not await may_run(command, grants.allowed_tools):
                fix = "A skill cannot ask: check its allowed-tools, the settings and any PreToolUse hook."
                raise _aborted(skill, command, f"is not allowed. {fix}")
        outputs = [
            await in_thread(partial(_run, each, skill, workspace, env or workspace.env))
            for each in script.commands
        ]
    return Invocation(section=skills.render(skill, script, outputs, by_user=by_user), **asdict(grants))


def _run(command: str, skill: Skill, workspace: Workspace, given: Mapping[str, str], stop: Stop) -> str:
    if not (bash := find_program("bash", given) or find_program("bash", {})):
        raise _aborted(skill, command, "needs bash, which is not installed.")
    seconds = default_seconds(workspace.env)
    env = child_environment(given, workspace.cwd) | workspace.skills.variables(skill)
    masker, kept, size = Masker(given), b"", 0
    try:
        if skill.home.plugin:
            make_private(Path(env["CLAUDE_PLUGIN_DATA"]))
        with (
            closing(Processes()) as processes,
            processes.start([bash, "-c", AWAIT_GATE + command], workspace.cwd, env, gated=True) as child,
        ):
            for chunk in child.output(seconds, stop):
                kept += chunk[: _KEPT_BYTES + masker.reach - len(kept)]
                size += len(chunk)
    except (OSError, ValueError) as error:
        raise _aborted(skill, command, f"could not start ({error}).") from None
    text = masker.part(kept, 0, min(size, _KEPT_BYTES)).decode(errors="replace").replace("\0", "").rstrip()
    if child.exit_code is None:
        raise _aborted(skill, command, f"was stopped after {seconds:g} s. See BASH_DEFAULT_TIMEOUT_MS.")
    if child.exit_code:
        raise _aborted(skill, command, f"exited with {child.exit_code}. {one_line(text[-_QUOTED:], _QUOTED)}")
    if size > _KEPT_BYTES:
        text += f"\n[Cut at {_KEPT_BYTES:,} of {size:,} bytes. The command was: {one_line(command, _QUOTED)}]"
    return escape(text)


def _aborted(skill: Skill, command: str, problem: str) -> SkillError:
    quoted = one_line(command, _QUOTED)
    return SkillError(f"The skill {skill.name} was not loaded, as `{quoted}` {problem}".rstrip())


class SkillInput(Struct, frozen=True):
    skill: str
    args: str = ""


class SkillTool(Tool[SkillInput]):
    name = "Skill"
    description = "Load the instructions of a listed skill by name, with any arguments. Then follow them."
    brief = "Load the instructions of a listed skill."
    input_type = SkillInput

    def __init__(
        self, workspace: Workspace, invoke: Callable[[str, str, str], Awaitable[Section | Output]]
    ) -> None:
        """`invoke` takes the name, the arguments and the call's id. It applies what the skill grants and
        gives its body, or gives the result of the subagent that ran it."""
        self._workspace, self._invoke = workspace, invoke

    def access(self, call: SkillInput, context: CallContext) -> Access:
        skill = self._workspace.skills.named(call.skill)  # so that no spelling gets past a rule
        return Harmless(f"{skill.name if skill else call.skill} {call.args.strip()}".rstrip(), alone=True)

    async def run(self, call: SkillInput, context: CallContext) -> Output:
        try:
            loaded = await self._invoke(call.skill, call.args, context.call_id)
        except ClewError as error:
            raise ToolError(str(error)) from None
        if isinstance(loaded, Output):
            return loaded
        return Output(f"Loaded the skill {loaded.name}.", sections=(loaded,))
