"""Adds to an edit's result the errors that it introduced. With no language server, it costs nothing."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from clew.engine.facts import FileChanged
from clew.engine.progress import Note
from clew.session.output import Output
from clew.system.environment import child_environment
from clew.tools.base import CallContext
from clew.workspace.servers.language import LanguageServer, parse_language_servers
from clew.workspace.workspace import Workspace

if TYPE_CHECKING:
    from clew.tools.diagnostics.checker import Checker


class Diagnostics:
    def __init__(self, workspace: Workspace, report: Callable[[Note], object]) -> None:
        self._workspace, self._report = workspace, report
        named: dict[str, LanguageServer] = {}
        for server in _configured(workspace):
            named.setdefault(server.name, server)
        self._servers = [server for server in named.values() if server.diagnostics]
        self._checkers: dict[str, Checker] = {}

    async def added_to(self, output: Output, context: CallContext) -> Output:
        """Of the servers that take a file, the one from the highest scope checks it."""
        change = next((fact for fact in output.facts if isinstance(fact, FileChanged)), None)
        if not (change and isinstance(output.body, str)):
            return output
        if not (server := next((each for each in self._servers if each.language_of(change.path)), None)):
            return output
        if server.name not in self._checkers:
            from clew.tools.diagnostics.checker import Checker

            self._checkers[server.name] = Checker(server, self._workspace, self._report)
        found = await self._checkers[server.name].check(change, context)
        return replace(output, body=f"{output.body.rstrip()}\n\n{found}") if found else output

    async def close(self) -> None:
        while self._checkers:
            await self._checkers.popitem()[1].close()


def _configured(workspace: Workspace) -> Iterator[LanguageServer]:
    """Highest scope first. No provider's key is there to be filled in."""
    scopes, findings = workspace.scopes, workspace.findings
    env = child_environment(workspace.env, workspace.cwd)
    project = {"CLAUDE_PROJECT_DIR": str(workspace.root)}
    for file in scopes.files:
        for server in parse_language_servers(file.values.lsp_servers, file.source, findings):
            yield server.filled(env, project, findings)
    for plugin in scopes.plugins():
        for server in plugin.language_servers:
            yield server.filled(env, project | plugin.variables, findings)
