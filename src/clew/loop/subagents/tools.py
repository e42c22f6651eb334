"""Agent starts a subagent, and SendMessage speaks to one again."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from msgspec import Meta, Struct

from clew.loop.subagents.definitions import type_named
from clew.permissions.access import Access, Harmless
from clew.session.output import Output
from clew.tools.base import CallContext, Tool
from clew.workspace.workspace import Workspace

if TYPE_CHECKING:
    from clew.loop.loop import Loop


class AgentInput(Struct, frozen=True):
    description: Annotated[str, Meta(description="A few words")]
    prompt: str
    subagent_type: str = ""
    model: Literal["haiku", "sonnet", "opus", "fable"] | None = None
    run_in_background: bool = False
    name: str = ""
    isolation: Literal["worktree"] | None = None


class AgentTool(Tool[AgentInput]):
    name = "Agent"
    description = brief = (
        "Give bulky or independent work to a subagent. It knows only your prompt, and returns a short "
        "report. Several calls run side by side."
    )
    input_type = AgentInput
    unsupported: ClassVar = {"resume": "Use SendMessage."}

    def __init__(self, workspace: Workspace, loop: Callable[[], "Loop"]) -> None:
        self._workspace, self._loop = workspace, loop

    def access(self, call: AgentInput, context: CallContext) -> Access:
        definition = type_named(self._workspace, call.subagent_type)  # so that no spelling gets past a rule
        return Harmless(definition.name if definition else call.subagent_type)

    async def run(self, call: AgentInput, context: CallContext) -> Output:
        return await self._loop().subagents.start(call, context.call_id)


class MessageInput(Struct, frozen=True):
    to: Annotated[str, Meta(description="Its id, or the name that you gave it")]
    message: str
    summary: Annotated[str, Meta(description="A few words")] = ""
    run_in_background: bool = False


class SendMessageTool(Tool[MessageInput]):
    name = "SendMessage"
    description = brief = (
        "Send a message to a subagent that you started. One that has ended resumes with all that it knew, "
        "and reports again. One that is running reads it before its next step."
    )
    input_type = MessageInput

    def __init__(self, loop: Callable[[], "Loop"]) -> None:
        self._loop = loop

    def access(self, call: MessageInput, context: CallContext) -> Access:
        return Harmless(call.to)

    async def run(self, call: MessageInput, context: CallContext) -> Output:
        return await self._loop().subagents.send(call, context.call_id)
