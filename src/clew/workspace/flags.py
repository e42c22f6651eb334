"""The command line's say in a workspace."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from clew.errors import ClewError
from clew.workspace.findings import printable_line
from clew.workspace.host import HostProgram

Source = Literal["user", "project", "local"]
SOURCES: tuple[Source, ...] = ("user", "project", "local")


class Flags(Struct, frozen=True):
    settings: str | None = None
    """A file, or a JSON object."""
    allowed_tools: tuple[str, ...] = ()
    """As typed: each may hold several rules."""
    disallowed_tools: tuple[str, ...] = ()
    add_dirs: tuple[str, ...] = ()
    autocompact: str | None = None
    trust: bool = False
    """For this run only."""
    plugin_dirs: tuple[str, ...] = ()
    mcp_configs: tuple[str, ...] = ()
    """Each is a file, or a JSON object."""
    strict_mcp_config: bool = False
    agents: str | None = None
    """Subagent definitions by name: a file, or a JSON object."""
    agent: str | None = None
    """The definition that the main conversation runs by."""
    effort: str | None = None
    system_prompt: str | None = None
    """In place of Clew's own, in the main conversation."""
    append_system_prompt: str = ""
    json_schema: str | None = None
    """What each answer must fit: a file, or a JSON object."""
    tools: tuple[str, ...] | None = None
    """The only built-in ones, by name."""
    skills: tuple[str, ...] | None = None
    """The only ones, by name."""
    setting_sources: tuple[Source, ...] = SOURCES
    """Whose settings, instructions, skills, agents and servers are read. Managed ones always are."""
    bare: bool = False
    """Of those sources, take only the settings, and run none of their hooks or plugins."""
    host: HostProgram | None = None

    def discovers(self, source: Source) -> bool:
        return source in self.setting_sources and not self.bare

    def typed_in(self, cwd: Path) -> Self:
        """The same flags for use in any folder: each path still leads where it did from `cwd`."""

        def fixed(text: str) -> str:
            return text if text.lstrip().startswith(("{", "~/")) or text == "~" else str(cwd / text)

        return replace(
            self,
            settings=self.settings and fixed(self.settings),
            add_dirs=tuple(map(fixed, self.add_dirs)),
            plugin_dirs=tuple(map(fixed, self.plugin_dirs)),
            mcp_configs=tuple(map(fixed, self.mcp_configs)),
            agents=self.agents and fixed(self.agents),
            json_schema=self.json_schema and fixed(self.json_schema),
        )


def split_rules(typed: Iterable[str], source: object) -> Iterator[str]:
    for text in typed:
        for rule in split_outside(text, ", \t\r\n", "()"):
            if rule.startswith("("):  # taken as two rules, `Bash (ls)` would allow every command
                fix = "Remove the space before the parenthesis."
                raise ClewError(printable_line(f"{source}: {rule} names no tool. {fix}"))
            yield rule


def split_outside(text: str, separators: str, brackets: str) -> list[str]:
    """Split at each separator that is not between the pair of brackets."""
    parts, depth = [""], 0
    for character in text:
        depth = max(0, depth + (character == brackets[0]) - (character == brackets[1]))
        if character in separators and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]
