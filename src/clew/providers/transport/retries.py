"""When a failed request is sent again. A run in which nothing fails never imports tenacity."""

import asyncio
from collections.abc import Awaitable, Callable

from clew.engine.events import Reply
from clew.engine.progress import Retrying
from clew.providers.errors import UnavailableError, UnreachableError, is_outage
from clew.providers.model import Report

_FIRST_WAIT = 0.5  # as in the vendors' SDKs
_JITTER = 0.25
_LONGEST_BACKOFF = 32.0  # ten retries then span close to three minutes
_LONGEST_WAIT = 600.0  # a server that asks for more is out for hours, and the user should know now
_FEW_RETRIES = 2  # enough for a server that is just starting, or a moment's overload


async def retry(
    send: Callable[[float | None], Awaitable[Reply]],
    first_failure: UnavailableError,
    report: Report,
    *,
    retries: int,
    patience: float | None,
    has_fallback: bool,
) -> Reply:
    """Go on from a first failure. `send` is given the loop's time by which an answer must have begun."""
    import tenacity

    clock = asyncio.get_running_loop().time
    deadline = None if patience is None else clock() + patience
    backoff = tenacity.wait_exponential(_FIRST_WAIT, _LONGEST_BACKOFF) + tenacity.wait_random(0, _JITTER)
    replayed = [first_failure]

    async def attempt() -> Reply:
        if replayed:  # tenacity starts with an attempt, and that one has been made
            raise replayed.pop()
        return await send(deadline)

    def failure(state: tenacity.RetryCallState) -> UnavailableError:
        error = state.outcome.exception() if state.outcome else None
        assert isinstance(error, UnavailableError)
        return error

    def wait(state: tenacity.RetryCallState) -> float:
        asked = failure(state).retry_after
        return backoff(state) if asked is None else asked

    def stop(state: tenacity.RetryCallState) -> bool:
        error, allowed = failure(state), retries
        longest_wait = _LONGEST_WAIT if deadline is None else deadline - clock()
        can_fall_back = has_fallback and is_outage(error)
        if can_fall_back:
            longest_wait = min(longest_wait, _LONGEST_BACKOFF)
        if can_fall_back or isinstance(error, UnreachableError):
            allowed = min(retries, _FEW_RETRIES)
        return state.attempt_number > allowed or state.upcoming_sleep > longest_wait

    def announce(state: tenacity.RetryCallState) -> None:
        # An endpoint that has never answered gets one line, when the few quick retries are over.
        if not isinstance(error := failure(state), UnreachableError):
            report(Retrying(state.attempt_number, state.upcoming_sleep, str(error), error.status, retries))

    retrying = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception_type(UnavailableError),
        wait=wait,
        stop=stop,
        before_sleep=announce,
        reraise=True,
    )
    return await retrying(attempt)
