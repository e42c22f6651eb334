"""When a repeated prompt is due. A run that was missed, in a long turn or between processes, happens once."""

import asyncio
import time

from clew.engine.state import State
from clew.engine.unattended import Repeat

_LONGEST_SLEEP = 60.0  # a sleep does not count the time that the machine spends suspended


class Clock:
    def now(self) -> float:
        return time.time()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


def due_now(state: State, clock: Clock) -> Repeat | None:
    first = min(state.unattended.loops, key=lambda repeat: repeat.due, default=None)
    return first if first and first.due <= clock.now() else None


async def until_due(state: State, clock: Clock) -> None:
    """It may be cancelled at any time, and so changes nothing."""
    if not state.unattended.loops:
        await asyncio.Future()
    await until(min(repeat.due for repeat in state.unattended.loops), clock)


async def until(moment: float, clock: Clock) -> None:
    while (left := moment - clock.now()) > 0:
        await clock.sleep(min(left, _LONGEST_SLEEP))
