"""Skills and commands as the model meets them. One costs its description until invoked. Nothing runs here."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from clew.engine.events import Section
from clew.engine.quoting import escape
from clew.providers.variables import whole_number
from clew.workspace import fields
from clew.workspace.findings import printable_line
from clew.workspace.globs import below, covers, folders_between
from clew.workspace.markdown import mentions
from clew.workspace.places import Places
from clew.workspace.reader import Reader
from clew.workspace.settings.scopes import Scopes
from clew.workspace.skills import wording
from clew.workspace.skills.file import KEYS, Grants, Skill, SkillError
from clew.workspace.skills.homes import SkillHomes
from clew.workspace.skills.wording import Script

OFFER = "the skill "
"""Opens the name of a "scoped" section that tells the model of a skill."""
_OFFER_HEADING = (
    "A further skill, for the files that you are working on. Load it with the Skill tool if it fits:"
)
_LISTING_SHARE = 0.01  # of the window, as Claude Code documents
_CHARACTERS_PER_TOKEN = 4
_LARGEST_ATTACHMENT = 24_000  # characters: about 6,000 tokens, so that it leaves room for the skill itself


class UnknownSkillError(SkillError):
    """There is no such skill, or it is not this caller's to invoke."""


class Skills:
    def __init__(self, places: Places, scopes: Scopes, reader: Reader, added: Sequence[Path]) -> None:
        self._places, self._scopes, self._reader, self._findings = places, scopes, reader, reader.findings
        self._homes = SkillHomes(places, scopes, reader, added)
        share = scopes.first(lambda values: values.skill_listing_budget_fraction)
        self._share = _LISTING_SHARE if share is None else share
        self._budget = whole_number(scopes.env, "SLASH_COMMAND_TOOL_CHAR_BUDGET", least=0)
        self._with_paths: list[Skill] | None = None
        """The skills with `paths`, as of the last `find`: each file tool call cannot afford a new search."""
        self._nested: list[Path] | None = None
        self._met: set[Path] = set()
        self.session_variables: dict[str, str] = {}
        """The session's id and effort, as of the last invocation."""

    def find(self, *, nested: bool = False) -> dict[str, Skill]:
        found = self._homes.standing()
        self._with_paths = [skill for skill in found.values() if skill.paths]
        return found | self._homes.nested(self.nested_folders(), list(found)) if nested else found

    def nested_folders(self) -> list[Path]:
        """The folders below the start directory that hold any set-up. The first call walks the tree."""
        if self._nested is None:
            from clew.workspace.nested import folders_with_set_up

            self._nested = folders_with_set_up(self._places, self._scopes.env, self._findings)
        return self._nested

    def left_out(self, skills: Sequence[Skill], window: int) -> list[str]:
        """The names of those whose descriptions have no room in the listing."""
        budget = int(window * self._share * _CHARACTERS_PER_TOKEN) if self._budget is None else self._budget
        return wording.over_budget({s.name: s.description for s in skills if s.is_listed}, budget)

    def listing(self, window: int) -> Section | None:
        if not (listed := [skill for skill in self.find().values() if skill.is_listed]):
            return None
        if left_out := self.left_out(listed, window):
            problem = f"no room for the descriptions of {', '.join(left_out)}"
            self._findings.warn("The skill listing", f"{problem}. Raise skillListingBudgetFraction.")
        descriptions = {skill.name: skill.description for skill in listed}
        return Section("skills", "skills", wording.listing(descriptions, left_out))

    def offered_for(self, file: str) -> list[Section]:
        """The nested skills, and those with `paths`, that are for a file."""
        nearby = {
            folder
            for folder in folders_between(self._places.cwd, file)
            if any(os.path.lexists(f"{folder}/.claude/{kind}") for kind in ("skills", "commands"))
        }
        if nearby - self._met:  # it may be newer than the last walk
            self._met |= nearby
            self._nested = None
        skills = self._with_paths
        if nearby or skills is None:
            skills = list(self.find(nested=bool(nearby)).values())
        return [_offer(skill) for skill in skills if skill.for_model and self._is_for(skill, file)]

    def offer_again(self, section: str) -> Section | None:
        skill = self.named(section.removeprefix(OFFER))
        return _offer(skill) if skill and skill.for_model else None

    def for_user(self) -> list[Skill]:
        """Those that can be typed as commands, without a walk of the tree."""
        return [skill for skill in (self._homes.bundled() | self.find()).values() if skill.for_user]

    def named(self, name: str) -> Skill | None:
        name = name.strip().removeprefix("/")
        for search in (self.find, self._homes.bundled, lambda: self.find(nested=True)):
            found = search()
            if skill := found.get(name) or next((s for s in found.values() if s.alias == name), None):
                return skill
        in_plugins = [s for s in found.values() if s.home.plugin and s.name == f"{s.home.plugin}:{name}"]
        return in_plugins[0] if len(in_plugins) == 1 else None

    def chosen(self, name: str, *, by_user: bool) -> Skill:
        if not (skill := self.named(name)):
            found = self.find(nested=True).values()
            known = [s.name for s in found if (s.for_user if by_user else s.for_model)]
            choice = f"Choose from: {', '.join(known)}." if known else "None is installed."
            raise UnknownSkillError(printable_line(f"There is no skill named {name}. {choice}"))
        if not (skill.for_user or skill.for_model):
            raise UnknownSkillError(
                f"The skill {skill.name} is turned off, by skillOverrides or its frontmatter."
            )
        if by_user and not skill.for_user:
            raise UnknownSkillError(f"Only the model may invoke {skill.name}. Ask for it in plain words.")
        if not by_user and not skill.for_model:
            raise UnknownSkillError(f"Only the user may invoke {skill.name}, by typing /{skill.name}.")
        return skill

    def check(self, skill: Skill) -> None:
        """Tell the user what of it would have no effect."""
        document = skill.document
        self._reader.check_frontmatter(document, KEYS)
        fields.choice(document, "context", ("fork",), self._findings)
        if "*" in document.frontmatter.rules("allowed-tools"):
            problem = "`*` approves nothing, so calls ask as usual. Name each tool."
            self._findings.warn(document.at_key("allowed-tools"), problem)
        self.is_trusted(skill)

    def ask_consent(self) -> None:
        """Put what each skill would run or allow before the trust gate."""
        cwd = self._places.cwd
        nested = [folder for folder in self._scopes.consent.later_folders() if cwd in folder.parents]
        for skill in (*self.find().values(), *self._homes.nested(nested, ()).values()):
            self.is_trusted(skill)

    def is_trusted(self, skill: Skill) -> bool:
        """Consent is to what the question showed."""
        if skill.home.boundary is None or not (waiting := skill.needs_trust(self._findings)):
            return True
        consent = self._scopes.consent
        if not (trusted := consent.covers(waiting)):
            consent.withhold(skill.document.path, waiting)
        return trusted

    def grants(self, skill: Skill) -> Grants:
        self.check(skill)
        if not (trusted := self.is_trusted(skill)):
            problem = "its commands, allowed tools, hooks and model wait for trust. See --trust."
            if skill.home.nested:
                self._scopes.consent.ask_later(skill.home.base)
                problem += " The next start will ask."
            self._findings.warn(skill.document.path, problem)
            self._scopes.withholds_guard |= "PreToolUse" in "".join(skill.needs_trust(self._findings))
        return skill.grants(self.variables(skill), self._findings, trusted=trusted)

    def runs_commands(self, skill: Skill) -> bool:
        document = skill.document
        if self._scopes.first(lambda values: values.disable_skill_shell_execution):
            self._findings.warn(document.path, "its commands are not run: disableSkillShellExecution is set.")
        elif (shell := document.frontmatter.text("shell")) not in ("", "bash"):
            self._findings.warn(
                document.at_key("shell"), f"its commands are not run: {shell} is not supported."
            )
        else:
            return self.is_trusted(skill)
        return False

    def variables(self, skill: Skill) -> dict[str, str]:
        folders = {"CLAUDE_SKILL_DIR": str(skill.folder), "CLAUDE_PROJECT_DIR": str(self._places.root)}
        return {**folders, **skill.home.variables}

    def script(self, skill: Skill, arguments: str | None) -> Script:
        names = " ".join(skill.document.frontmatter.items("arguments")).split()
        variables = self.variables(skill) | self.session_variables
        return wording.fill(skill.document.body.strip(), variables, names, arguments)

    def render(
        self, skill: Skill, script: Script, outputs: Sequence[str] | None, *, by_user: bool
    ) -> Section:
        """`outputs` are those of the script's commands, if they were run."""
        note = " The commands marked with ! have not been run." if script.commands and outputs is None else ""
        return self._section(
            skill, note, script.text(outputs), *self._attached(skill, script, by_user=by_user)
        )

    def reload(self, name: str) -> Section | None:
        if not (skill := self.named(name)) or not (skill.for_user or skill.for_model):
            return None
        script = self.script(skill, None)
        note = " It was invoked earlier and is kept for reference: this is no request to run it again."
        note += " The commands marked with ! were not run this time." if script.commands else ""
        return self._section(skill, note, script.text(None), *self._attached(skill, script, by_user=False))

    def folders(self) -> list[Path]:
        """As found and as resolved, since reading through a link needs permission for both ends."""
        folders = []
        for skill in self.find().values():
            if not skill.is_command:
                folders.append(skill.folder)
                if skill.document.target != str(skill.document.path):
                    folders.append(skill.folder.resolve())
        return list(dict.fromkeys(folders))

    def _is_for(self, skill: Skill, file: str) -> bool:
        if skill.paths:
            return covers(skill.paths, skill.home.base, file, skill.document.path, self._findings)
        return skill.home.nested and bool(below(skill.home.base, file))

    def _section(self, skill: Skill, note: str, *parts: str) -> Section:
        own = "" if skill.is_command else f" Its own files are in {skill.folder}."
        label = printable_line(f"Skill {skill.name}, from {skill.document.path}.{own}{note}")
        return Section("skill", skill.name, escape(f"{label}\n" + "\n\n".join(parts)))

    def _attached(self, skill: Skill, script: Script, *, by_user: bool) -> Iterator[str]:
        places, reader = self._places, self._reader
        authors = mentions("\n".join(self.script(skill, None).prose))
        filled = [mention for mention in mentions("\n".join(script.prose)) if "$" not in mention]
        for mention in dict.fromkeys(filled):
            starts = [places.cwd, places.root, skill.folder]
            target = reader.mentioned(mention, skill.document, starts, places.user_home, skill.home.boundary)
            # Through its arguments the model could otherwise read a file past the rules and hooks on Read.
            if not target or not (by_user or mention in authors):
                continue
            if not (document := reader.read(target, None)):
                continue
            if len(document.text) > _LARGEST_ATTACHMENT:
                yield printable_line(f"[{target} is too long to attach. Use Read on it.]")
            else:
                label = printable_line(f"The file {target}, attached as data:")
                yield f"{label}\n{escape(document.text.strip())}"


def _offer(skill: Skill) -> Section:
    line = wording.line(skill.name, skill.description)
    return Section("scoped", OFFER + skill.name, f"{_OFFER_HEADING}\n{line}")
