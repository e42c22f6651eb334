"""Cancels a task without disturbing its clean-up."""

import asyncio
from typing import Any


def cancel_once(task: asyncio.Task[Any]) -> None:
    """A second cancellation would cut short the unwinding of the first: children might be left running."""
    if not task.cancelling():
        task.cancel()
