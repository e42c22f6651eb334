"""One skill or command, as it is written. What it grants waits for trust; what it forbids does not."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec import Struct, field

from clew.errors import ClewError
from clew.workspace import fields
from clew.workspace.findings import Findings, printable_line
from clew.workspace.reader import Document
from clew.workspace.settings.hooks import GuardError, Hook
from clew.workspace.settings.trust import about_hook
from clew.workspace.skills import wording

_LONGEST_DESCRIPTION = 1536  # Claude Code's documented cut
_FORK_KEYS = frozenset({"context", "agent", "background"})
_LABEL_KEYS = frozenset({"argument-hint", "metadata", "license", "compatibility", "version"})  # for people
KEYS = frozenset(
    {"name", "description", "when_to_use", "arguments", "disable-model-invocation", "user-invocable", "paths"}
    | {"allowed-tools", "disallowed-tools", "model", "effort", "hooks", "shell"}
    | _FORK_KEYS
    | _LABEL_KEYS
)


class SkillError(ClewError):
    """A skill could not be invoked."""


class Home(Struct, frozen=True):
    """A place that holds skills and commands."""

    skills: tuple[Path, ...]
    commands: tuple[Path, ...]
    base: Path
    """Where the patterns of `paths` start."""
    boundary: Path | None = None
    """As for a Reader. None: they are the user's own, and need no trust."""
    plugin: str = ""
    variables: Mapping[str, str] = field(default_factory=dict)
    nested: bool = False


class Grants(Struct, frozen=True):
    allowed_tools: tuple[str, ...] = ()
    disallowed_tools: tuple[str, ...] = ()
    hooks: tuple[Hook, ...] = ()
    model: str | None = None
    effort: str | None = None


class Skill(Struct, frozen=True):
    name: str
    alias: str
    """The name that its place gives it, which works even if the frontmatter gives another."""
    document: Document
    home: Home
    is_command: bool
    for_model: bool
    for_user: bool
    description: str
    paths: tuple[str, ...]

    @property
    def folder(self) -> Path:
        return self.document.path.parent

    @property
    def is_listed(self) -> bool:
        """Otherwise the model hears of it when it touches a file that the skill is for, if ever."""
        return self.for_model and not self.paths and not self.home.nested

    @property
    def forks(self) -> bool:
        """Its body is a subagent's task, and never enters the conversation."""
        return self.document.frontmatter.text("context").lower() == "fork"

    def grants(self, variables: Mapping[str, str], findings: Findings, *, trusted: bool) -> Grants:
        document = self.document
        try:
            disallowed = fields.rules(document, "disallowed-tools")
        except ValueError as error:
            raise SkillError(f"{document.at_key('disallowed-tools')}: {error}") from None
        if not trusted:
            return Grants(disallowed_tools=disallowed)
        try:
            allowed = _named(fields.rules(document, "allowed-tools"))
        except ValueError as error:
            findings.warn(document.at_key("allowed-tools"), f"nothing is allowed, as {error}")
            allowed = ()
        for name, value in variables.items():
            allowed, disallowed = (
                tuple(rule.replace(f"${{{name}}}", value) for rule in rules)
                for rules in (allowed, disallowed)
            )
        try:
            hooks = fields.hooks(document, findings, variables)
        except GuardError as error:
            raise SkillError(str(error)) from None
        return Grants(allowed, disallowed, hooks, fields.model(document), fields.effort(document, findings))

    def needs_trust(self, findings: Findings) -> list[str]:
        """A phrase for each thing that it would run or allow."""
        document, frontmatter = self.document, self.document.frontmatter
        waiting = [f"runs {command}" for command in wording.cut(document.body).commands]
        if rules := _named(frontmatter.rules("allowed-tools")):
            waiting.append(f"allows {', '.join(rules)}")
        try:
            waiting += map(about_hook, fields.hooks(document, findings, {}))
        except GuardError:
            waiting.append("fails, as it has a malformed PreToolUse hook")
        for key in ("model", "effort"):
            if frontmatter.text(key) not in ("", "inherit"):
                waiting.append(f"sets {key} to {frontmatter.text(key)}")
        return [f"when invoked, {what}" for what in waiting]


def _named(rules: Iterable[str]) -> tuple[str, ...]:
    """As in the settings, `*` is no allow rule."""
    return tuple(rule for rule in rules if rule != "*")


def describe(
    document: Document,
    home: Home,
    alias: str,
    overrides: Mapping[str, str],
    findings: Findings,
    *,
    is_command: bool,
) -> Skill:
    frontmatter = document.frontmatter
    # A name is typed as one word, so a title such as "PDF Tools" gives way to the folder's name.
    alias = printable_line("-".join(alias.split()))
    given = "" if is_command else frontmatter.text("name")
    name = given if given and " " not in given and given.isprintable() else alias
    if home.plugin:
        name, alias = (f"{home.plugin}:{each.removeprefix(f'{home.plugin}:')}" for each in (name, alias))
    override = overrides.get(name, "on")
    # A slip in either key is taken as true, which leaves the skill to the user.
    user_only = fields.switch(document, "disable-model-invocation", findings, default=False)
    user_only |= frontmatter.is_unreadable  # it may say just that
    for_user = fields.switch(document, "user-invocable", findings, default=True)
    opening = frontmatter.text("description") or document.body.strip().partition("\n\n")[0].lstrip("#")
    description = " ".join(f"{opening} {frontmatter.text('when_to_use')}".split())[:_LONGEST_DESCRIPTION]
    return Skill(
        name,
        alias,
        document,
        home,
        is_command,
        for_model=not user_only and override in ("on", "name-only"),
        for_user=for_user and override != "off",
        description="" if override == "name-only" else description,
        paths=() if is_command else frontmatter.items("paths"),
    )
