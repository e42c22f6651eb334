"""All the tools of a session. The list that a model is sent never changes: a deferred tool costs a name."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from clew.engine.events import Section, ToolCall, ToolSpec
from clew.engine.quoting import escape, from_clew, one_line
from clew.engine.size.counting import weigh_tool
from clew.errors import ClewError
from clew.providers.model import Report
from clew.tools.base import Tool, ToolError
from clew.tools.deferred import ranked, schema_section, schema_text
from clew.tools.tool_search import TOOL_CALL, Found, ToolSearchTool, selection, unwrap
from clew.workspace.servers.entry import Server
from clew.workspace.workspace import Workspace

if TYPE_CHECKING:
    from clew.tools.mcp.servers import Servers

_AUTO_PERCENT = 10  # as in Claude Code
_SUGGESTED = 5


class Toolbox:
    def __init__(
        self,
        workspace: Workspace,
        always: Sequence[Tool[Any]],
        deferred: Sequence[Tool[Any]],
        *,
        window: int,
        small: bool,
        hides: Callable[[str], bool],
        report: Report,
        configured: Sequence[Server] | None = None,
        lender: "Servers | None" = None,
    ) -> None:
        """A subagent has the `lender`'s connections, and its own servers in place of the settings'."""
        self._hides = hides
        self.refit(always, deferred, window=window, small=small)
        self._percent = None if hides(self._search.name) else _upfront_percent(workspace)
        """How much of the window the schemas may take in the tool list. None: there is no ToolSearch."""
        self.servers: Servers | None = None
        configured = workspace.scopes.servers() if configured is None else configured
        if configured or lender:
            from clew.tools.mcp import servers

            self.servers = servers.Servers(
                configured, workspace, window=window, hides=hides, report=report, lender=lender
            )

    def refit(
        self, always: Sequence[Tool[Any]], deferred: Sequence[Tool[Any]], *, window: int, small: bool
    ) -> None:
        """For another model. The servers stay connected."""
        self._window, self._small = window, small
        self._always = {tool.name: tool for tool in always}
        self._deferrable = {tool.name: tool for tool in deferred}
        self._search = ToolSearchTool(self._find, small=small)
        vars(self).pop("_listed", None)

    @property
    def version(self) -> int:
        """Rises when `sections` may have changed."""
        return self.servers.version if self.servers else 0

    async def prepare(self) -> None:
        """Comes before `specs`. It waits only where schemas are wanted up front and are not yet known."""
        if self.servers and "_listed" not in vars(self):
            await self.servers.learn_briefly(everything=self._percent != 0)

    def start(self) -> None:
        if self.servers:
            self.servers.start()

    def specs(self) -> tuple[ToolSpec, ...]:
        return tuple(self._listed.values())

    def names(self) -> list[str]:
        """Listed or deferred, as far as they are known."""
        return [name for name in self._always | self._optional() if not self._hides(name)]

    def may_have(self, name: str) -> bool:
        """Listed or deferred. A server's tools are not known until it is reached."""
        if name.startswith("mcp__") or "McpResource" in name:
            return self.servers is not None
        return (name in self._always or name in self._deferrable) and not self._hides(name)

    def every_spec(self) -> list[tuple[ToolSpec, bool]]:
        """Each with whether it is deferred."""
        deferred = [(tool.spec(), True) for tool in self._deferred().values()]
        return [(spec, False) for spec in self.specs()] + deferred

    def sections(self) -> list[Section]:
        """What tells the model of the tools that are not in its list."""
        deferred = self._deferred()
        if self._percent is None:  # with nothing to search by, a late tool brings its schema
            sections = [Section("tools", name, schema_section(tool).text) for name, tool in deferred.items()]
            deferred = {}
        elif own := [name for name in deferred if not name.startswith("mcp__")]:
            sections = [Section("tools", "deferred tools", from_clew(f"Deferred tools: {', '.join(own)}"))]
        else:
            sections = []
        return sections + (self.servers.sections(deferred) if self.servers else [])

    async def resolve(self, call: ToolCall) -> tuple[ToolCall, Tool[Any]]:
        """The call as permissions, hooks and the screen see it, and its tool. Raises ToolError."""
        if call.malformed is not None:
            raise ToolError(f"The arguments are not a JSON object: {one_line(call.malformed, 200)}")
        call = unwrap(call)
        if tool := self._always.get(call.name):
            return call, tool
        name = self._in_full(call.name)
        if self.servers and not self._hides(name):
            await self.servers.reach(name)  # so that the input is judged by today's schema
        tool = self._search if name == self._search.name else self._optional().get(name)
        if not tool:
            raise ToolError(escape(self._no_such(name)))
        return ToolCall(call.id, name, call.input), tool

    def parse(self, call: ToolCall, tool: Tool[Any]) -> Any:
        """The error for a deferred tool holds its schema, which the model may never have seen."""
        try:
            return tool.parse(call.input)
        except ToolError as error:
            if tool.name in self._listed:
                raise
            raise ToolError(escape(f"{error}\n{schema_text(tool)}")) from None

    def reload(self, name: str) -> Section | None:
        """A loaded schema, after a compaction."""
        if tool := self._deferred().get(name):
            return schema_section(tool)
        return self.servers.instructions(name) if self.servers else None

    def prompts(self) -> list[str]:
        return list(self.servers.prompts()) if self.servers else []

    async def prompt(self, name: str, arguments: str) -> Section:
        if not self.servers:
            raise ClewError(f"/{name} would be a prompt of an MCP server, and there is no server here.")
        return await self.servers.prompt(name, arguments)

    async def mentioned(self, message: str) -> list[Section]:
        """The resources that a message names as `@server:uri`."""
        return await self.servers.mentioned(message) if self.servers else []

    def costs(self) -> list[tuple[str, str]]:
        """Each server, with the text that it adds to every request."""
        if not self.servers:
            return []
        texts = {section.name: section.text for section in self.sections()}
        texts |= {name: msgspec.json.encode(spec).decode() for name, spec in self._listed.items()}
        return [
            (link.name, "\n".join(text for name, text in texts.items() if link.owns(name)))
            for link in self.servers.links
        ]

    async def close(self) -> None:
        if self.servers:
            await self.servers.close()

    @cached_property
    def _listed(self) -> dict[str, ToolSpec]:
        """The tool list. Once it has been worked out, it stays the same until a `refit`."""
        tools = [tool for tool in (*self._always.values(), *self._upfront()) if not self._hides(tool.name)]
        listed = {tool.name: tool.spec(small=self._small) for tool in tools}
        if self.servers or any(name not in listed and not self._hides(name) for name in self._deferrable):
            if self._percent is not None:
                listed[self._search.name] = self._search.spec(small=self._small)
            listed[TOOL_CALL.name] = TOOL_CALL
        return listed

    def _upfront(self) -> list[Tool[Any]]:
        """The tools that could be deferred, but that the user wants in the tool list."""
        if self._percent != 0:
            tools = [tool for tool in self._optional().values() if tool.fits_tool_list]
            weight = sum(weigh_tool(tool.spec()) for tool in tools if not self._hides(tool.name))
            if self._percent is None or weight * 100 < self._percent * self._window:
                return tools
        return self.servers.always_loaded() if self.servers else []

    def _optional(self) -> dict[str, Tool[Any]]:
        """All that may be deferred, whether or not they are."""
        return self._deferrable | (self.servers.tools if self.servers else {})

    def _deferred(self) -> dict[str, Tool[Any]]:
        tools = self._optional().items()
        return {name: tool for name, tool in tools if name not in self._listed and not self._hides(name)}

    def _in_full(self, name: str) -> str:
        """Names are announced without their prefix, and a small model copies them so."""
        if name in self._listed or name in self._deferrable or name.startswith("mcp__"):
            return name
        matches = [full for full in self._deferred() if full.endswith(f"__{name}")]
        return matches[0] if len(matches) == 1 else name

    def _no_such(self, name: str) -> str:
        text = f"There is no tool named {name!r}. The tools are {', '.join(self._listed)}."
        if like := ranked(name, list(self._deferred().values()))[:_SUGGESTED]:
            text += f" Deferred ones like it: {', '.join(tool.name for tool in like)}."
        return text

    async def _find(self, query: str) -> Found:
        remarks = []
        names = [self._in_full(name) for name in selection(query) or self._exact(query)]
        own = self._always.keys() | self._deferrable.keys()
        if self.servers and not (names and own.issuperset(names)):
            remarks = await self.servers.learn_for(names, found=bool(self._matches(query, names)))
            names = [self._in_full(name) for name in names]
        tools = self._matches(query, names)
        for name in names:
            if name in self._listed:
                remarks.append(f"{name} is in your tool list: call it directly.")
            elif all(tool.name != name for tool in tools):
                remarks.append(f"There is no deferred tool {name}.")
        return Found(tools, remarks, self.servers.companions(tools, self._deferred()) if self.servers else {})

    def _exact(self, query: str) -> list[str]:
        return [query.strip()] if query.strip() in self._optional() else []

    def _matches(self, query: str, names: Sequence[str]) -> list[Tool[Any]]:
        deferred = self._deferred()
        if names:
            return [deferred[name] for name in names if name in deferred]
        return ranked(query, list(deferred.values()))


def _upfront_percent(workspace: Workspace) -> int | None:
    value = workspace.env.get("ENABLE_TOOL_SEARCH", "").strip().lower()
    if value in ("false", "0", "no", "off"):
        return None
    if value.startswith("auto") and (auto := re.fullmatch(r"auto(?::(100|\d\d?))?", value)):
        return int(auto[1] or _AUTO_PERCENT)
    if value not in ("", "true", "1", "yes", "on"):
        problem = f"ENABLE_TOOL_SEARCH is {value!r}. Set it to true, false, auto or auto:N, a percentage."
        workspace.findings.warn("environment", problem)
    return 0
