"""The tools change files on disk, where an editor may hold a newer text that the user has not saved."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from pathlib import Path


async def _no_editor(_: Path) -> str | None:
    return None


objection_to_change: ContextVar[Callable[[Path], Awaitable[str | None]]] = ContextVar(
    "objection_to_change", default=_no_editor
)
"""Why a file must be left alone for now. An editor's front end sets it, and subagents inherit it."""
