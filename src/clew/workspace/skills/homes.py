"""Finds skills and commands, and settles clashes between their names."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from clew.workspace.places import Places
from clew.workspace.reader import Document, Found, Reader
from clew.workspace.settings.scopes import Scopes
from clew.workspace.skills.file import Home, Skill, describe

_BUNDLED = Path(__file__).parent / "bundled"
_NOT_SKILLS = ("_", "README", "LICENSE")


class SkillHomes:
    def __init__(self, places: Places, scopes: Scopes, reader: Reader, added: Sequence[Path]) -> None:
        self._places, self._scopes, self._reader, self._added = places, scopes, reader, added
        self._overrides = scopes.merged(lambda values: values.skill_overrides)
        self._described: dict[tuple[str, str], Skill] = {}

    def standing(self) -> dict[str, Skill]:
        """A skill beats a command. Then the order is managed, user, project (nearest first), added."""
        places = self._places
        discovers = self._scopes.flags.discovers
        homes = [_in(places.managed / ".claude", places.root, None)]
        homes += [_in(places.config, places.root, None)] if discovers("user") else []
        above = places.chain[len(places.root.parents) :] if discovers("project") else []
        for folder in dict.fromkeys([*reversed(above), *self._added]):
            if config := places.project_config(folder):
                homes.append(_in(config, folder, places.boundary(folder)))
        homes += [
            Home(plugin.skills, plugin.commands, places.root, None, plugin.name, plugin.variables)
            for plugin in self._scopes.plugins()
        ]
        return self._by_name(homes)

    def nested(self, folders: Sequence[Path], taken: Sequence[str]) -> dict[str, Skill]:
        """Those below the start directory. A name that is not unique gets the folder's in front of it."""
        skills: list[Skill] = []
        for folder in folders if self._scopes.flags.discovers("project") else ():
            if folder not in self._added and (config := self._places.project_config(folder)):
                home = replace(_in(config, folder, self._places.boundary(folder)), nested=True)
                skills += self._by_name([home]).values()
        wanted = Counter([*taken, *(skill.name for skill in skills)])
        found = {}
        for skill in skills:
            if wanted[skill.name] > 1:
                prefix = skill.home.base.relative_to(self._places.cwd)
                skill = replace(skill, name=f"{prefix}:{skill.name}", alias=f"{prefix}:{skill.alias}")
            found[skill.name] = skill
        return found

    def bundled(self) -> dict[str, Skill]:
        return self._by_name([Home((), (_BUNDLED,), self._places.root)])

    def _by_name(self, homes: Sequence[Home]) -> dict[str, Skill]:
        skills = [skill for home in homes for folder in home.skills for skill in self._skills(folder, home)]
        skills += [skill for home in homes for path in home.commands for skill in self._commands(path, home)]
        if (only := self._scopes.flags.skills) is not None:
            skills = [skill for skill in skills if skill.name in only or skill.alias in only]
        found: dict[str, Skill] = {}
        for skill in skills:
            winner = found.setdefault(skill.name, skill).document
            if winner.target != skill.document.target:
                problem = f"not loaded, as {winner.path} has the same name."
                self._reader.findings.warn(skill.document.path, problem)
        return found

    def _skills(self, parent: Path, home: Home) -> Iterator[Skill]:
        reader = self._reader
        if home.plugin and (parent / "SKILL.md").exists():
            yield from self._load(parent / "SKILL.md", home, parent.name, is_command=False)
            return
        for folder in reader.entries(parent, home.boundary):
            if os.path.lexists(f"{folder.path}/SKILL.md"):
                # The folder becomes readable unasked, so it has to pass the gate as well as its SKILL.md.
                if file := reader.inside(folder, "SKILL.md", home.boundary):
                    yield from self._load(file, home, folder.name, is_command=False)
            elif not os.access(folder.path, os.F_OK):
                reader.findings.warn(folder.path, "not loaded, as it is a broken link.")
            elif Path(folder.name).suffix in ("", ".md") and not folder.name.startswith(_NOT_SKILLS):
                reader.findings.warn(folder.path, "not loaded, as a skill is a folder that holds a SKILL.md.")

    def _commands(self, place: Path, home: Home) -> Iterator[Skill]:
        if place.suffix == ".md":
            yield from self._load(place, home, place.stem, is_command=True)
            return
        for file in self._reader.markdown_under(place, home.boundary):
            alias = file.path[len(f"{place}/") : -len(".md")].replace("/", ":")
            yield from self._load(file, home, alias, is_command=True)

    def _load(self, file: Path | Found, home: Home, alias: str, *, is_command: bool) -> Iterator[Skill]:
        document = self._reader.read(file, home.boundary)
        if not document or not document.is_loaded:
            return
        key = (str(document.path), home.plugin)
        if not (skill := self._described.get(key)) or skill.document != document:
            skill = self._described[key] = self._describe(document, home, alias, is_command=is_command)
        yield skill

    def _describe(self, document: Document, home: Home, alias: str, *, is_command: bool) -> Skill:
        reader = self._reader
        # Skills from elsewhere carry many keys of their own, which matter only once one is invoked.
        reader.check_frontmatter(document, None)
        return describe(document, home, alias, self._overrides, reader.findings, is_command=is_command)


def _in(config: Path, base: Path, boundary: Path | None) -> Home:
    return Home((config / "skills",), (config / "commands",), base, boundary)
