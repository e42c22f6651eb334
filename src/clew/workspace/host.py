"""A program that runs Clew as its child, and has hooks and MCP servers of its own to offer."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from clew.workspace.settings.hooks import Hook


class HostProgram(Protocol):
    """A call raises ClewError if the program fails or has gone."""

    @property
    def hooks(self) -> "Sequence[Hook]":
        """Each has the type "callback", and the program's name for it as its command."""
        ...

    async def call_hook(self, name: str, input: dict[str, Any]) -> dict[str, Any]: ...

    async def call_server(self, name: str, message: dict[str, Any]) -> dict[str, Any]:
        """One JSON-RPC message. For a notification, the answer means nothing."""
        ...
