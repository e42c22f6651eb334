"""The part of the Language Server Protocol that gives a file's errors, on request or unasked."""

import asyncio
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import count, islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec
from msgspec import Struct
from pygls.exceptions import JsonRpcException

from clew.system.environment import PROVIDER_KEYS, child_environment
from clew.system.threads import Stop, in_thread
from clew.tools.diagnostics.problem import Problem, ServerError
from clew.tools.diagnostics.process import Process
from clew.version import VERSION
from clew.workspace.servers.language import LanguageServer
from clew.workspace.settings.file import value_at
from clew.workspace.workspace import Workspace

_ERROR = 1
_CREATED, _CHANGED, _DELETED = 1, 2, 3
_ASK_AGAIN = (-32801, -32802)  # the contents changed meanwhile, or the server gave the request up
_SETTLING = 0.4  # seconds: some servers publish syntax errors first, and the rest a moment later
_MOST_FOLDERS = 5_000
_NOT_SOURCE = ("node_modules", "__pycache__", "venv", "target")
_CAPABILITIES = {
    "textDocument": {"publishDiagnostics": {"versionSupport": True}, "diagnostic": {}},
    "workspace": {"configuration": True, "didChangeWatchedFiles": {"dynamicRegistration": True}},
}


class _Position(Struct, frozen=True):
    line: int
    character: int


class _Range(Struct, frozen=True):
    start: _Position


class _Diagnostic(Struct, frozen=True):
    range: _Range
    message: str
    severity: int | None = None
    code: int | str | None = None


class _Published(Struct, frozen=True):
    uri: str
    diagnostics: list[_Diagnostic]
    version: int | None = None


class _Document(Struct):
    text: str
    version: int
    published: list[_Diagnostic] = []
    is_current: asyncio.Event = msgspec.field(default_factory=asyncio.Event)


class Client:
    def __init__(self, server: LanguageServer, workspace: Workspace) -> None:
        self._server, self._root = server, workspace.cwd / server.workspace_folder
        env = child_environment(workspace.env, workspace.cwd) | server.env
        self._env = {name: value for name, value in env.items() if name not in PROVIDER_KEYS}
        self._loop = asyncio.get_running_loop()
        self._process = Process(
            {
                "textDocument/publishDiagnostics": self._on_published,
                "workspace/configuration": self._configuration,
                "client/registerCapability": lambda _: None,
            }
        )
        self._is_initialised = self._answers_requests = self._has_published = False
        self._versions = count(1)
        self._open: dict[Path, _Document] = {}
        self._on_disk: dict[str, int] = {}

    @property
    def is_ready(self) -> bool:
        return self._is_initialised and self._process.is_running

    async def start(self) -> None:
        server, root = self._server, self._root
        self._on_disk = await in_thread(self._survey)
        await self._process.start([server.command, *server.args], root, self._env)
        opening = {
            "processId": os.getpid(),
            "clientInfo": {"name": "clew", "version": VERSION},
            "rootUri": root.as_uri(),
            "workspaceFolders": [{"uri": root.as_uri(), "name": root.name}],
            "capabilities": _CAPABILITIES,
            "initializationOptions": server.initialization_options or {},
        }
        try:
            async with asyncio.timeout(server.startup_timeout / 1000):
                answer = await self._process.request("initialize", opening)
        except TimeoutError:
            raise ServerError("it did not start within its startupTimeout") from None
        except JsonRpcException as error:
            raise ServerError(str(error)) from None
        self._answers_requests = value_at(answer, ["capabilities", "diagnosticProvider"]) not in (None, False)
        self._process.notify("initialized", {})
        if server.settings is not None:
            self._process.notify("workspace/didChangeConfiguration", {"settings": server.settings})
        self._is_initialised = True

    async def close(self) -> None:
        patience = self._server.shutdown_timeout / 1000 if self.is_ready else 0
        deadline = self._loop.time() + patience
        try:
            with suppress(TimeoutError, ServerError, JsonRpcException):
                if patience:
                    await asyncio.wait_for(self._process.request("shutdown", None), patience)
                    self._process.notify("exit", None)
        finally:
            await self._process.end(max(0, deadline - self._loop.time()))

    async def tell_of_changes(self) -> None:
        """Most servers leave watching to the client, and would not know what a command has written."""
        before, now = self._on_disk, await in_thread(self._survey)
        self._on_disk = now
        kinds = dict.fromkeys(before.keys() - now.keys(), _DELETED)
        kinds |= {
            each: _CHANGED if each in before else _CREATED for each in now if now[each] != before.get(each)
        }
        if changes := [{"uri": Path(each).as_uri(), "type": kind} for each, kind in kinds.items()]:
            self._process.notify("workspace/didChangeWatchedFiles", {"changes": changes})

    async def errors_in(self, texts: Mapping[Path, str]) -> list[Problem]:
        """As if the files held these texts. The first is the one that was edited."""
        for path in self._open.keys() - texts.keys():
            del self._open[path]
            self._process.notify("textDocument/didClose", {"textDocument": {"uri": path.as_uri()}})
        shown = [self._open[path] for path, text in texts.items() if self._show(path, text)]
        if self._answers_requests:
            found = {path: await self._ask(path) for path in texts}
        else:
            await self._until_published(shown)
            found = {path: self._open[path].published for path in texts}
        return [problem for path, items in found.items() for problem in _errors(path, items)]

    def _show(self, path: Path, text: str) -> bool:
        """False if the server has that text already."""
        document, version = self._open.get(path), next(self._versions)
        if document and document.text == text:
            return False
        named = {"uri": path.as_uri(), "version": version}
        if document:
            changed = {"textDocument": named, "contentChanges": [{"text": text}]}
            self._process.notify("textDocument/didChange", changed)
        else:
            opened = {**named, "languageId": self._server.language_of(path), "text": text}
            self._process.notify("textDocument/didOpen", {"textDocument": opened})
        self._open[path] = _Document(text, version, document.published if document else [])
        return True

    async def _ask(self, path: Path) -> list[_Diagnostic]:
        while True:
            try:
                asked = {"textDocument": {"uri": path.as_uri()}}
                answer = await self._process.request("textDocument/diagnostic", asked)
                return msgspec.convert(value_at(answer, ["items"]) or [], list[_Diagnostic])
            except JsonRpcException as error:
                if error.code not in _ASK_AGAIN:
                    raise ServerError(str(error)) from None
            except msgspec.ValidationError as error:
                raise ServerError(f"its answer is malformed ({error})") from None
            await asyncio.sleep(_SETTLING)

    async def _until_published(self, documents: list[_Document]) -> None:
        """Silence means that nothing has changed. A server's first word takes the longest."""
        patience = self._server.diagnostics_timeout / 1000 * (0.25 if self._has_published else 0.75)
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                for document in documents:
                    await self._process.unless_ended(asyncio.ensure_future(document.is_current.wait()))
                await asyncio.sleep(_SETTLING)

    def _on_published(self, params: object) -> None:
        published = msgspec.convert(params, _Published)
        if (path := Path(unquote(urlsplit(published.uri).path))) in self._open:
            self._loop.call_soon_threadsafe(self._keep, path, published)

    def _keep(self, path: Path, published: _Published) -> None:
        if (document := self._open.get(path)) and published.version in (None, document.version):
            document.published, self._has_published = published.diagnostics, True
            document.is_current.set()

    def _configuration(self, params: Any) -> list[object]:
        sections = (item.get("section") for item in params["items"])
        return [value_at(self._server.settings, each.split(".") if each else []) for each in sections]

    def _survey(self, stop: Stop) -> dict[str, int]:
        """When each of the server's files was last written."""
        times = {}
        for folder, folders, names in islice(os.walk(self._root), _MOST_FOLDERS):
            stop.check()
            folders[:] = sorted(each for each in folders if each[0] != "." and each not in _NOT_SOURCE)
            for name in filter(self._server.language_of, names):
                with suppress(OSError):
                    times[f"{folder}/{name}"] = Path(folder, name).stat().st_mtime_ns
        return times


def _errors(path: Path, items: list[_Diagnostic]) -> Iterator[Problem]:
    for each in sorted(items, key=lambda each: each.range.start.line):
        if each.severity in (None, _ERROR):
            start = each.range.start
            yield Problem(path, start.line + 1, start.character + 1, each.message, str(each.code or ""))
