"""Accounts for every file of a set-up: what it adds to the first request, and when it loads, if ever."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from clew.workspace.agents import AgentDefinition
from clew.workspace.instructions import FILE_NAMES, Instructions
from clew.workspace.memory import INDEX, Memory, files_under
from clew.workspace.places import Places
from clew.workspace.settings.scopes import Scopes
from clew.workspace.skills import wording
from clew.workspace.skills.file import Skill
from clew.workspace.skills.skills import Skills

_AT_START = "at the start"
_ON_DEMAND = "when the agent reads it"


class Entry(NamedTuple):
    kind: str
    name: str
    """The file's path."""
    text: str
    """What it adds to the first request."""
    when: str


class Inventory:
    """The first entry for a file stands."""

    def __init__(self, places: Places, scopes: Scopes, nested: Sequence[Path]) -> None:
        self._places, self._scopes, self._nested = places, scopes, nested
        self.entries: dict[str, Entry] = {}

    def add_instructions(self, instructions: Instructions) -> None:
        for section in instructions.standing():
            self._add("instructions", section.name, _AT_START, section.text)
        for name, folder, paths in instructions.waiting(self._nested):
            self._add("scoped", name, f"when the agent touches {self._files(folder, paths)}")

    def add_memory(self, memory: Memory | None, window: int | None) -> None:
        if memory:
            source = memory.source
            when = _AT_START if source == memory.folder else f"{_AT_START}, once copied from {source}"
            self._add("memory", memory.index, when, memory.section(window).text)
            for path in files_under(source):
                if path != source / INDEX:
                    self._add("topic", path, _ON_DEMAND)

    def add_skills(self, skills: Skills, window: int | None) -> None:
        found = list(skills.find(nested=True).values())
        left_out = skills.left_out(found, window) if window else []
        for skill in found:
            line = wording.line(skill.name, "" if skill.name in left_out else skill.description)
            kind = "command" if skill.is_command else "skill"
            when = self._when(skill, described=skill.name not in left_out)
            self._add(kind, skill.document.path, when, line if skill.is_listed else "")
            skills.check(skill)
            for path in () if skill.is_command else files_under(skill.folder):
                self._add("skill file", path, _ON_DEMAND)

    def add_agents(self, agents: Sequence[AgentDefinition]) -> None:
        for agent in agents:
            self._add("agent", agent.path, f"in the subagent {agent.name}")

    def add_the_rest(self, instructions: Instructions) -> None:
        files = self._scopes.files
        for file in files:
            if os.path.lexists(file.source):
                self._add("settings", file.source, f"{_AT_START}, as settings")
        written = json.dumps([file.written for file in files], ensure_ascii=False)
        for path in self._candidates(instructions.folders):
            if str(path) in self.entries:
                continue
            if path.name == ".mcp.json" and path.parent in (self._places.root, self._places.cwd):
                self._add("settings", path, f"{_AT_START}, as servers")
            elif path.name in FILE_NAMES or ("/.claude/rules/" in str(path) and path.suffix == ".md"):
                self._add("unused", path, f"never: {instructions.why_unused(path)}")
            elif path.name.startswith(("settings.", ".mcp.")):
                self._add("unused", path, "never: it is empty, or applies only where Clew starts")
            elif path.name in written or "/.claude/hooks/" in str(path):
                self._add("script", path, "never into the context: it is for a hook or a setting to run")
            else:
                self._add("unused", path, "only if the agent reads it")

    def _candidates(self, standing: Sequence[Path]) -> Iterator[Path]:
        for folder in (*standing, *self._nested):
            names = (*FILE_NAMES, "AGENTS.local.md", "AGENTS.override.md", ".mcp.json")
            yield from (folder / name for name in names if os.path.lexists(folder / name))
            config = self._places.project_config(folder)
            if config and not config.is_symlink():
                for parent, folders, files in os.walk(config):
                    folders[:] = sorted(set(folders) - {"worktrees", "node_modules", "__pycache__", ".git"})
                    yield from (Path(parent, name) for name in sorted(files))

    def _when(self, skill: Skill, *, described: bool) -> str:
        if not skill.for_model:
            return f"when you type /{skill.name}" if skill.for_user else "never: it is turned off"
        listed = (
            _AT_START
            if skill.is_listed
            else f"when the agent touches {self._files(skill.home.base, skill.paths)}"
        )
        part = "description" if described and skill.description else "name"
        return f"its {part} {listed}, and the rest when /{skill.name} is invoked"

    def _files(self, folder: Path, paths: Sequence[str]) -> str:
        below = folder != self._places.cwd and folder.is_relative_to(self._places.cwd)
        place = f" in {folder.relative_to(self._places.cwd)}/" if below else ""
        return f"{', '.join(paths) or 'a file'}{place}"

    def _add(self, kind: str, name: Path | str, when: str, text: str = "") -> None:
        printable = os.fsencode(name).decode(errors="replace")
        self.entries.setdefault(str(name), Entry(kind, printable, text, when))
