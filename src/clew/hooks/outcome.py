"""What the hooks of one event ask for, taken together."""

from typing import Any

from msgspec import Struct

from clew.workspace.settings.hooks import Hook
from clew.workspace.settings.permissions import Verdict

AFTER_A_CALL = ("PostToolUse", "PostToolUseFailure")
WITHHELD = "[The output is withheld: a hook replaced it, and the replacement cannot be read.]"


class Replacement(Struct, frozen=True):
    hook: Hook
    value: Any
    """What the model should get from a tool, in the shape of `tool_response`."""
    keeps_original: bool = False
    """The hook says that it hides nothing. No text could show that: a cut may be what removes a secret."""


class Outcome(Struct, frozen=True):
    context: tuple[str, ...] = ()
    """For the model. It is not yet bounded."""
    block: str | None = None
    """Why what was about to happen must not. Never empty, and set only where the event can be blocked."""
    stop: str | None = None
    """Why the turn must end, for the user. Never empty, and it outranks `block`."""
    permission: Verdict | None = None
    """With "deny", `block` is the reason."""
    question: str = ""
    """With "ask", the reason to show the user."""
    input: dict[str, Any] | None = None
    """Replaces all of a call's input, and is not yet checked."""
    rules: tuple[str, ...] = ()
    """Allow rules for the rest of the session."""
    replacements: tuple[Replacement, ...] = ()
    """Of a tool's output, in the order of the settings. Each was made from the same original."""


NOTHING = Outcome()
