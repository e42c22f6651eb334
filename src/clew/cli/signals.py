"""Runs a front end so that a signal unwinds it: tools end their children, and the log is closed."""

import asyncio
import signal
from collections.abc import Awaitable

from clew.system.cancelling import cancel_once


def run(work: Awaitable[int]) -> int:
    """The exit status: the work's own, or 128 plus the number of the signal that ended it."""

    async def guarded() -> int:
        task = asyncio.ensure_future(work)
        status = 0

        def stop(number: int) -> None:
            nonlocal status
            status = 128 + number
            cancel_once(task)

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                asyncio.get_running_loop().add_signal_handler(number, stop, number)
        try:
            return await task
        except asyncio.CancelledError:
            return status or 1

    return asyncio.run(guarded())
