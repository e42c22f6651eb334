"""What a call established, inferred from another agent's record of it: Claude Code's, Codex's or pi's.

No record has digests, snapshots or the status of a pipeline's stages, so these facts lack them too.
These agents' conventions are known, so nothing is guessed from a tool's name or from its words.
"""

import posixpath
import re
from collections.abc import Iterator

from clew.engine.events import ToolCall, ToolResult
from clew.engine.facts import CommandRan, Fact, FileChanged, FileSeen, UnknownEffects
from clew.wire.inferring import exit_code_in, paths_in

_NEVER_RAN = (
    r"<tool_use_error>|The user doesn't want|Permission .* denied|exec_command failed|"
    r"This command requires approval|Claude requested permissions|PreToolUse:|Hook PreToolUse:"
)
_IN_BACKGROUND = r"Command (?:running in background|was manually backgrounded)"


class Inference:
    """Give it one conversation's results, in order."""

    def __init__(self) -> None:
        self._running: dict[str, str] = {}
        """Codex's commands that outlived their call, by the id that it polls them with."""
        self._cwd = ""

    def result(
        self, call: ToolCall, text: str, failed: bool, *, cwd: str = "", status_known: bool = True
    ) -> ToolResult:
        """`cwd` is where the call left the shell. Without `status_known`, success is not exit code 0."""
        self._cwd = cwd or self._cwd
        facts = tuple(self._facts(call, text, failed, status_known))
        code = facts[0].exit_code if facts and isinstance(facts[0], CommandRan) else None
        return ToolResult(call.id, text, failed, "" if code is None else f"Exit code {code}", facts)

    def _facts(self, call: ToolCall, text: str, failed: bool, status_known: bool) -> Iterator[Fact]:
        if failed and re.match(_NEVER_RAN, text):
            return
        match call.name.lower(), call.input:
            case "bash", {"command": str(command)}:
                code = _exit_code(text, failed, status_known)
                yield CommandRan(command, self._cwd, code, unreported=code is None)
            case "exec_command", {"cmd": str(command)}:
                self._cwd = str(call.input.get("workdir") or self._cwd)
                yield self._codex_run(command, text)
            case "write_stdin", {"session_id": session} if str(session) in self._running:
                yield self._codex_run(self._running[str(session)], text)
            case "task" | "agent", _:
                yield UnknownEffects()
            case _ if failed:
                pass
            case "read", {"file_path": str(path)} | {"path": str(path)}:
                yield FileSeen(path, "")
            case "edit" | "multiedit" | "write" | "notebookedit" | "apply_patch" as name, _:
                for given in paths_in(call):
                    path = posixpath.join(self._cwd, given)
                    yield FileChanged(path)
                    if name != "apply_patch":
                        yield FileSeen(path, "")

    def _codex_run(self, command: str, text: str) -> CommandRan:
        heading = text.partition("\nOutput:")[0]
        if running := re.search(r"running with session ID (\d+)", heading):
            self._running[running[1]] = command
        return CommandRan(command, self._cwd, exit_code_in(text))


def body_of(result: ToolResult) -> str:
    """Without the outcome that a failure's text opens with, since a session will put it there again."""
    return result.text.removeprefix(result.outcome).removeprefix("\n") if result.is_error else result.text


def _exit_code(text: str, failed: bool, status_known: bool) -> int | None:
    if failed:
        # Claude Code puts it in the first line, whatever the command's own last line says. pi's is the last.
        return exit_code_in(text.partition("\n")[0]) or exit_code_in(text)
    return 0 if status_known and not re.match(_IN_BACKGROUND, text) else None
