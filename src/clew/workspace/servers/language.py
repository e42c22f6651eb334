"""The language servers that the user has configured, in the format of a plugin's `.lsp.json`."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from clew.workspace.findings import Findings
from clew.workspace.servers.entry import Server, expanded
from clew.workspace.settings.file import Duration, convert, unknown_keys, with_words


class LanguageServer(Struct, frozen=True, rename="camel"):
    """The fields after `source` are an entry's keys as they are written. Times are in milliseconds."""

    name: str
    source: str
    command: Annotated[str, Meta(pattern=r"\S")]
    extension_to_language: Annotated[dict[str, str], Meta(min_length=1)]
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    transport: Literal["stdio"] = "stdio"
    initialization_options: Any = None
    settings: Any = None
    workspace_folder: str = ""
    startup_timeout: Duration = 60_000
    shutdown_timeout: Duration = 1_000
    restart_on_crash: bool = True
    max_restarts: Annotated[int, Meta(ge=0)] = 2
    diagnostics: bool = True
    diagnostics_timeout: Duration = 10_000
    """The longest that an edit's result waits."""

    @property
    def about(self) -> str:
        return f"the language server {self.name} runs {shlex.join([self.command, *self.args])}"

    def language_of(self, path: Path | str) -> str | None:
        name = str(path).lower()
        languages = self.extension_to_language.items()
        return next((each for end, each in languages if name.endswith(f".{end.lstrip('.').lower()}")), None)

    def filled(
        self, env: Mapping[str, str], folders: Mapping[str, str], findings: Findings
    ) -> "LanguageServer":
        """With variables filled in, as in an MCP server's entry."""
        words = (*self.args, self.workspace_folder)
        written = Server(self.name, self.source, command=self.command, args=words, env=self.env)
        done = expanded(written, env, folders, findings)
        return replace(
            self, command=done.command, args=done.args[:-1], env=done.env, workspace_folder=done.args[-1]
        )


def parse_language_servers(
    entries: Mapping[str, object], source: object, findings: Findings
) -> list[LanguageServer]:
    """One mistake does not lose the rest."""
    servers = []
    for name, entry in entries.items():
        try:
            if not isinstance(entry, Mapping):
                raise ValueError("write an object with a `command` and an `extensionToLanguage`")
            server = convert(
                {**with_words(entry, "args"), "name": name, "source": str(source)}, LanguageServer
            )
        except ValueError as error:
            findings.warn(source, f"the language server {name} is not loaded: {error}.")
            continue
        if unknown := ", ".join(unknown_keys(entry, server)):
            findings.warn(source, f"not supported in the language server {name}, so ignored: {unknown}")
        servers.append(server)
    return servers
