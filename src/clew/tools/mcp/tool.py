"""A server's tool, and the two tools for its resources."""

import asyncio
from collections.abc import Callable
from functools import cached_property
from typing import Any

import msgspec
from msgspec import Struct

from clew.engine.events import ToolSpec
from clew.engine.quoting import escape, one_line
from clew.permissions.access import Access, ReachesOut
from clew.session.output import Output
from clew.tools.base import CallContext, Tool, ToolError
from clew.tools.deferred import schema_text
from clew.tools.mcp.content import describe_resource, output_of
from clew.tools.mcp.errors import BadInputError, ServerError
from clew.tools.mcp.link import Link
from clew.tools.mcp.listing import ListedTool
from clew.tools.mcp.schemas import Json, cleaned, fault_in, is_portable

LONGEST_TEXT = 4_096  # characters of a description or of instructions, as in Claude Code


class Arguments(Struct, frozen=True):
    values: Json


class ServerTool(Tool[Arguments]):
    def __init__(self, name: str, listed: ListedTool, link: Link) -> None:
        self.name, self.listed, self.link = name, listed, link
        self.description = self.brief = listed.description[:LONGEST_TEXT]

    @cached_property
    def _schema(self) -> Any:
        return msgspec.json.decode(self.listed.schema)

    @property
    def fits_tool_list(self) -> bool:
        return is_portable(self.name, self.spec().schema)

    def spec(self, *, small: bool = False) -> ToolSpec:
        schema = {"properties": {}, **cleaned(self._schema), "type": "object"}
        return ToolSpec(self.name, escape(self.description), schema)

    def parse(self, arguments: Json) -> Arguments:
        if fault := fault_in(arguments, self._schema):
            raise ToolError(f"Invalid input for {self.name}: {one_line(fault, 300)}.")
        return Arguments(arguments)

    def access(self, call: Arguments, context: CallContext) -> Access:
        return ReachesOut(only_reads=self.listed.only_reads, always_ask=self.listed.always_ask)

    async def run(self, call: Arguments, context: CallContext) -> Output:
        try:
            result = await self.link.ask(lambda connection: connection.call(self.listed.name, call.values))
        except BadInputError as error:
            raise ToolError(escape(f"{error}\n{schema_text(self)}")) from None
        except ServerError as error:
            raise ToolError(escape(str(error))) from None
        limit = self.link.controls.output_tokens
        return await asyncio.to_thread(output_of, result, self.name, context, limit)


class ListInput(Struct, frozen=True):
    server: str = ""


class ListResourcesTool(Tool[ListInput]):
    name = "ListMcpResourcesTool"
    description = brief = "List the resources of an MCP server, or of all of them."
    input_type = ListInput

    def __init__(self, links: Callable[[str], list[Link]]) -> None:
        self._links = links

    def access(self, call: ListInput, context: CallContext) -> Access:
        return ReachesOut(only_reads=True)

    async def run(self, call: ListInput, context: CallContext) -> Output:
        lines, links = [], self._links(call.server)
        for link in links:
            link.begin()
        for link in links:
            try:
                resources = await link.ask(lambda connection: connection.resources())
                lines += [f"{link.name}: {describe_resource(each)}" for each in resources]
            except ServerError as error:
                lines.append(f"{link.name}: {error}")
        return Output(escape("\n".join(lines)) or "There are no resources.")


class ReadInput(Struct, frozen=True):
    server: str
    uri: str


class ReadResourceTool(Tool[ReadInput]):
    name = "ReadMcpResourceTool"
    description = brief = "Read a resource of an MCP server, by its URI."
    input_type = ReadInput

    def __init__(self, link: Callable[[str], Link]) -> None:
        self._link = link

    def access(self, call: ReadInput, context: CallContext) -> Access:
        return ReachesOut(only_reads=True)

    async def run(self, call: ReadInput, context: CallContext) -> Output:
        try:
            link = self._link(call.server)
            result = await link.ask(lambda connection: connection.resource(call.uri))
        except ServerError as error:
            raise ToolError(escape(str(error))) from None
        return await asyncio.to_thread(output_of, result, call.uri, context, link.controls.output_tokens)
