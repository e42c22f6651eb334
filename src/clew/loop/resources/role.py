"""What sets one loop apart from another: its prompt, tools and limits.

`Role` is that of an ordinary main conversation. `--agent` and subagents each have a subclass.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from clew.engine.events import Preamble, Section, ToolCall
from clew.engine.state import State
from clew.hooks.hooks import Hooks
from clew.permissions.access import Access, EditsPath, ReadsPath
from clew.workspace.places import real
from clew.workspace.servers.entry import Server
from clew.workspace.workspace import Workspace

if TYPE_CHECKING:
    from clew.loop.loop import Loop
    from clew.workspace.agents import AgentDefinition

MAX_DEPTH = 3  # as in Claude Code
_FOR_NOTES = ("Read", "Write", "Edit")


class Role:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.definition: AgentDefinition | None = None
        self.parent: Loop | None = None
        self.memory = workspace.auto_memory
        self.depth = 0
        self.is_fork = False
        self.read_only = False
        self.withholds_guard = False
        """A PreToolUse hook of its definition waits for trust."""
        self.denied: tuple[str, ...] = ()
        """Deny rules, beyond the settings' and the user's."""
        self.servers: Sequence[Server] | None = None
        """None: those of the settings."""

    def in_force(self, state: State) -> State:
        """`state` with the mode, approvals, prohibitions and pins that are in force now."""
        return state

    def offers(self, tool: str) -> bool:
        return True

    def objection(self, call: ToolCall, access: Access) -> str | None:
        """Why the call is outside the role, whatever the permissions say."""
        return None

    @property
    def withholds(self) -> bool:
        """Whether `may_read` could be False for any path."""
        return False

    def may_read(self, path: Path) -> bool:
        return True

    def instructions(self) -> list[Section]:
        return self.workspace.instructions()

    def with_prompt(self, preamble: Preamble, state: State) -> Preamble:
        """The preamble with this role's system prompt."""
        flags, system = self.workspace.flags, preamble.system
        if flags.system_prompt is not None:
            system = flags.system_prompt
        elif self.definition and self.definition.prompt:
            system = self.definition.prompt
        return replace(preamble, system="\n\n".join(filter(None, [system, flags.append_system_prompt])))

    def attach(self, hooks: Hooks) -> None:
        """Adds the role's own hooks to the loop's."""
        if self.definition:
            hooks.adopt(self.definition.hooks)

    def _needs_for_notes(self, tool: str) -> bool:
        """A definition with a `memory` has the file tools for it, whatever its `tools` says."""
        return tool in _FOR_NOTES and bool(self.memory and self.definition and self.definition.memory)

    def _is_note(self, path: Path) -> bool:
        return bool(self._needs_for_notes("Read") and self.memory and self.memory.holds(real(path)))

    def _is_on_notes(self, call: ToolCall, access: Access) -> bool:
        if not isinstance(access, ReadsPath | EditsPath):
            return False
        return call.name in _FOR_NOTES and self._is_note(access.path)
