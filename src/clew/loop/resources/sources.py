"""Reads the disk for the engine: the preamble, and what a compaction restores."""

import platform
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from clew.engine.events import Preamble, Section, address
from clew.engine.handoff.surroundings import CANDIDATE_FILES, RESTORED_BYTES, Surroundings, WorkingFile
from clew.engine.masking import Masker
from clew.engine.quoting import from_clew
from clew.engine.rewrites.compaction import WORKING_FILES
from clew.engine.state import IN_USE_KINDS, State
from clew.loop.context.repository import repository_state
from clew.loop.resources.role import Role
from clew.loop.subagents.definitions import listing
from clew.loop.tools import planning
from clew.permissions.access import Harmless
from clew.permissions.policy import Policy
from clew.store.subagents import log_of
from clew.tools import tasks
from clew.tools.files.read import read_whole
from clew.tools.toolbox import Toolbox

_PROMPTS = Path(__file__).parent.parent / "prompts"


class DiskSources:
    def __init__(
        self,
        role: Role,
        toolbox: Toolbox,
        log: Path,
        *,
        policy: Callable[[State], Policy],
        masker: Masker,
    ) -> None:
        self._role, self._workspace = role, role.workspace
        self._toolbox = toolbox
        self._log = log
        self._policy = policy
        self._masker = masker

    def refit(self, *, window: int, small: bool) -> None:
        self._window, self._small = window, small
        self._system = (_PROMPTS / ("small.md" if small else "system.md")).read_text("utf-8").strip()

    def preamble(self, state: State) -> Preamble:
        workspace, role, state = self._workspace, self._role, self._role.in_force(state)
        tools = self._toolbox.specs()
        sections = [self._environment(), *role.instructions()]
        memory = role.memory and role.memory.section(self._window)
        # A small model is better served by a short prompt than by guidance on notes that it has yet to write.
        if memory and (not self._small or Path(memory.name).exists()):
            sections.append(memory)
        if any(tool.name == "Skill" for tool in tools) and (skills := workspace.skill_listing(self._window)):
            sections.append(skills)
        if any(tool.name == "Agent" for tool in tools):
            sections.append(listing(workspace, self._window, partial(self._may_start, self._policy(state))))
        sections += self._toolbox.sections()
        can_exit = self._toolbox.may_have("ExitPlanMode")
        sections += planning.sections(workspace, self._log, state, can_exit=can_exit)
        sections += state.unattended.sections()
        return role.with_prompt(
            Preamble(self._system, tools, (*sections, *_pins_and_prohibitions(state))), state
        )

    def first_state(self, mode: str) -> State:
        """What a new session's first message would find."""
        return State().showing(self.preamble(State(mode=mode)), [])

    def surroundings(self, state: State) -> Surroundings:
        workspace = self._workspace
        in_use = (
            self._toolbox.reload(name) if kind == "schema" else workspace.reload(kind, name)
            for kind in IN_USE_KINDS
            if kind != "plan"
            for name in reversed(state.told.get(kind, {}))
        )
        main = log_of(self._log, "")
        # The plan is restored whether or not it is in view, or one tight compaction would lose it for good.
        plan = planning.reload(workspace, main, state, self._masker)
        paths = (Path(path) for path in islice(reversed(state.ledger.seen), CANDIDATE_FILES))
        files = (
            read_whole(path, RESTORED_BYTES, self._masker)
            for path in paths
            if str(path) not in state.hidden and self._policy(state).may_read(path)
        )
        return replace(
            repository_state(workspace, state),
            preamble=self.preamble(state),
            in_use=tuple(filter(None, (plan, *in_use))),
            files=tuple(WorkingFile(*file) for file in islice(filter(None, files), WORKING_FILES)),
            tasks=tasks.lines(workspace, self._log),
            plan=planning.line(workspace, main, state, self._masker),
        )

    @staticmethod
    def _may_start(policy: Policy, kind: str) -> bool:
        return policy.decide("Agent", {}, Harmless(kind), mode="default").verdict != "deny"

    def _environment(self) -> Section:
        workspace = self._workspace
        repository = " (in a git repository)" if (workspace.root / ".git").exists() else ""
        if worktree := workspace.worktree:
            repository += (
                f"\nThis is a git worktree of {worktree.origin}. "
                "Make every change here: that checkout may not be changed."
            )
        text = (
            f"Working directory: {workspace.cwd}{repository}\n"
            f"Platform: {platform.system()}\n"
            f"Date: {time.strftime('%Y-%m-%d')}"
        )
        return Section("environment", "environment", from_clew(text))


def _pins_and_prohibitions(state: State) -> Iterator[Section]:
    """And a subagent's task. They belong to the preamble, so no compaction can touch them."""
    for pin in state.words.pins:
        yield Section("pin", f"pin {address(pin.id)}", pin.render())
    for given in state.assigned:
        yield Section("assignment", f"assignment {given.address}", from_clew(given.text))
    for each in state.forbidden:
        effect = f"needs approval each time, as the user said: {each.quote}" if each.quote else "is denied"
        name = f"the prohibition of {each.rule} ({each.address})"
        yield Section("prohibition", name, from_clew(f"Forbidden in this session: {each.rule} {effect}"))
