"""All that the user wrote for a folder, behind the trust gate.

Settings are read when a workspace is made, and later only tightened. All else is read afresh at every call.
"""

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from clew.engine.events import Section
from clew.engine.size.limits import Controls
from clew.errors import ClewError
from clew.workspace.findings import Findings
from clew.workspace.flags import Flags
from clew.workspace.globs import as_spelled_here
from clew.workspace.instructions import Instructions, Origin
from clew.workspace.memory import Memory, memory_for, memory_of_agent
from clew.workspace.places import locate
from clew.workspace.reader import Reader
from clew.workspace.settings.compaction import CompactionSettings
from clew.workspace.settings.scopes import Scopes
from clew.workspace.skills.skills import OFFER, Skills, UnknownSkillError

if TYPE_CHECKING:
    from clew.workspace.agents import AgentDefinition
    from clew.workspace.inventory import Entry

__all__ = ["Flags", "UnknownSkillError", "Workspace"]

_NO_FLAGS = Flags()
_UNFILTERED = "some files are as git stores them: filters, such as LFS, run only in one made with --trust."


class Workspace:
    def __init__(self, cwd: Path, env: Mapping[str, str], flags: Flags = _NO_FLAGS) -> None:
        self._given_env, self.flags = env, flags
        self._places = places = locate(cwd, env)
        self.cwd, self.root, self.user_home = places.cwd, places.root, places.user_home
        self.clew_home, self.project_folder = places.clew_home, places.project_folder
        self.worktree = places.worktree

        self.findings = findings = Findings(env)
        self.warnings = findings.warnings
        """Grows as files are loaded."""

        if places.worktree and places.worktree.unfiltered:
            findings.warn(places.root, _UNFILTERED)
        self.scopes = scopes = Scopes(places, env, flags, findings)
        self.trusted = scopes.trusted
        self.env: Mapping[str, str] = scopes.env
        self.cache_ttl: str | None = scopes.first(lambda values: values.prompt_cache_ttl)
        self.permissions = scopes.permissions()
        self._compaction = CompactionSettings(scopes, flags.autocompact)

        self.may_read: Callable[[Path], bool] = lambda _: True
        """To be set by whoever holds the permission rules. No `@` brings in a file that it refuses."""
        self._reader = reader = Reader(findings, lambda path: self.may_read(path), scopes.consent)
        added = [places.typed(folder) for folder in flags.add_dirs]
        self._instructions = Instructions(places, scopes, reader, added)
        self.skills = Skills(places, scopes, reader, added)
        self.auto_memory: Memory | None = None if flags.bare else memory_for(places, scopes, reader)

        self.agent_name = flags.agent or (None if flags.bare else scopes.first(lambda values: values.agent))
        """The definition that the main conversation runs by. What it says outranks the settings."""
        definitions = self.agents() if self.agent_name else []
        own = next((each for each in definitions if each.name == self.agent_name), None)
        self.wants_worktree = bool(own and own.isolation and not self.worktree)
        if own and (notes := self.agent_memory(own)):  # they take the place of the project's
            self.auto_memory = notes
        self.memory_folder = self.auto_memory.folder if self.auto_memory else None
        self._effort = flags.effort or (own.effort if own else None)
        self.model = scopes.first(lambda values: values.model)
        if own and own.model not in (None, "inherit"):
            self.model = own.model
        if own and own.permission_mode not in (None, "bypassPermissions"):  # that takes a flag, on each run
            self.permissions = replace(self.permissions, default_mode=own.permission_mode)

    def moved_to(self, cwd: Path) -> "Workspace":
        """The workspace of another folder, under the same environment and flags."""
        return Workspace(cwd, self._given_env, self.flags.typed_in(self.cwd))

    @property
    def effort(self) -> str | None:
        return self._effort or self.scopes.first(lambda values: values.effort_level)

    @property
    def withholds_guard(self) -> bool:
        """A PreToolUse hook waits for trust: one in the settings, or of a skill that has been invoked."""
        return self.scopes.withholds_guard

    def tighten(self) -> None:
        """Take in deny and ask rules written since the start. Other settings wait for a restart."""
        try:
            unheard = Findings(self._given_env)
            written = Scopes(self._places, self._given_env, self.flags, unheard).permissions()
        except ClewError as error:
            self.findings.report(f"{error} The rules from the start of this run still hold.")
            return
        known = self.permissions.rules
        if added := [rule for rule in written.rules if rule.verdict != "allow" and rule not in known]:
            self.permissions = replace(self.permissions, rules=(*known, *added))

    @cached_property
    def withheld(self) -> list[str]:
        """A line for each thing that waits for trust. It grows if a nested file reaches outside."""
        self._put_all_before_the_gate()
        return self.findings.withheld

    def controls(self, model: str) -> Controls:
        return self._compaction.controls(model)

    def remember_trust(self) -> None:
        """For the repository and its worktrees. It takes effect in the next workspace to be made."""
        self._put_all_before_the_gate()
        self.scopes.consent.remember()

    def always_allow(self, rule: str) -> None:
        self.scopes.always_allow(rule)

    def instructions(self) -> list[Section]:
        """Those that always apply, from the widest scope to the narrowest."""
        return self._instructions.standing()

    def scoped_instructions(self, touched: Path) -> list[Section]:
        """What a file brings in: nested files, `paths:` rules, and the skills that the listing leaves out."""
        file = as_spelled_here(touched, self._places)
        return [*self._instructions.scoped(file), *self.skills.offered_for(file)]

    def origin(self, name: str) -> Origin | None:
        """Why the section of this name was last loaded. None if it is not an instruction file."""
        return self._instructions.origins.get(name)

    def memory(self, window: int | None = None) -> Section | None:
        """The guidance and the index, of which a small window gets less. It writes nothing."""
        return self.auto_memory.section(window) if self.auto_memory else None

    def adopt_memory(self) -> None:
        """Make the one copy of Claude Code's memory, if that is due. A warning tells the user."""
        if self.auto_memory:
            self.auto_memory.adopt()

    def skill_listing(self, window: int) -> Section | None:
        return self.skills.listing(window)

    def reload(self, kind: str, name: str) -> Section | None:
        """A "scoped" or "skill" section after a compaction, without spent arguments. None if it is gone."""
        if kind == "skill":
            return self.skills.reload(name)
        return self.skills.offer_again(name) if name.startswith(OFFER) else self._instructions.reload(name)

    def loop_prompt(self) -> tuple[Path, str] | None:
        from clew.workspace.loop_prompt import find_loop_prompt

        return find_loop_prompt(self._places, self._reader)

    def skill_folders(self) -> list[Path]:
        return self.skills.folders()

    def agents(self) -> "list[AgentDefinition]":
        from clew.workspace.agents import find_agents

        return find_agents(self._places, self.scopes, self._reader, self.flags)

    def agent_memory(self, agent: "AgentDefinition") -> Memory | None:
        """None too where auto memory is off."""
        if not (agent.memory and self.auto_memory):
            return None
        return memory_of_agent(agent.name, agent.memory, self._places, self._reader)

    def inventory(self, window: int | None = None) -> "list[Entry]":
        """Each file of the set-up. Given the window, a skill has what the listing's budget leaves it."""
        from clew.workspace.inventory import Inventory

        inventory = Inventory(self._places, self.scopes, self.skills.nested_folders())
        inventory.add_instructions(self._instructions)
        inventory.add_memory(self.auto_memory, window)
        inventory.add_skills(self.skills, window)
        inventory.add_agents(self.agents())
        inventory.add_the_rest(self._instructions)
        return list(inventory.entries.values())

    def _put_all_before_the_gate(self) -> None:
        """What a file would run, allow or import shows only when it is read."""
        self._instructions.standing()
        self.skills.ask_consent()
        self.agents()
