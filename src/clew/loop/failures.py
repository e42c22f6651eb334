"""What a failure is called, in a turn's ending and to hooks and scripts."""

from clew.engine.events import Ending
from clew.errors import ClewError
from clew.loop.models.costs import BudgetError
from clew.providers.errors import ContextOverflowError
from clew.session.errors import ContextLimitError, ThrashError

# What a StopFailure hook and a script are told, for a status or its hundred.
_FAILURES = {
    400: "invalid_request",
    401: "authentication_failed",
    402: "billing_error",
    403: "authentication_failed",
    429: "rate_limit",
    500: "server_error",
}


def failure_kind(status: int) -> str:
    return _FAILURES.get(status) or _FAILURES.get(status // 100 * 100, "unknown")


def ending_for(error: ClewError) -> Ending:
    if isinstance(error, ContextLimitError | ContextOverflowError):
        return "prompt_too_long"
    if isinstance(error, BudgetError):
        return "max_budget"
    return "rapid_refill_breaker" if isinstance(error, ThrashError) else "error"
