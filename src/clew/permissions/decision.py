"""The answer to whether a call may run."""

from collections.abc import Iterable

from msgspec import Struct

from clew.workspace.settings.permissions import Verdict


class Decision(Struct, frozen=True):
    verdict: Verdict
    reason: str
    """A few words, for both the user and the model."""
    rules: tuple[str, ...] = ()
    """For "ask": the allow rules that would stop it asking again, if any can."""

    @property
    def lasting(self) -> tuple[str, ...]:
        """The rules that may be saved for good. Permission to edit ends with the session."""
        return tuple(rule for rule in self.rules if not rule.startswith("Edit("))


def strictest(objections: Iterable[Decision | None]) -> Decision | None:
    """The first denial, or failing that the first question."""
    return min(filter(None, objections), key=lambda decision: decision.verdict != "deny", default=None)
