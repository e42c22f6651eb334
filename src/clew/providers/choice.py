"""Which model the user wants, and what can be said of it before any request."""

from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from clew.engine.size.limits import Capacity


class Choice(Struct, frozen=True):
    """All that bears on the model and does not come from the environment."""

    model: str | None = None
    """From `--model`."""
    setting: str | None = None
    resumed: str | None = None
    """The `name` that the resumed session last used."""
    base_url: str | None = None
    base_url_for: str | None = None
    """The prefix of the vendor that it was given for. Once this is set, it follows to no other."""
    fallbacks: tuple[str, ...] = ()
    effort: str | None = None
    cache_ttl: str | None = None
    interactive: bool = False
    key_helper: str | None = None
    """A shell command that prints the key."""
    cwd: Path = Path()
    """Where that command runs."""
    on_key: Callable[[str], None] | None = None
    """Given each key that it prints, so that the key can be masked."""


class Description(Struct, frozen=True):
    name: str
    """As the user would type it to get this model again, with any prefix and `[1m]`."""
    capacity: Capacity
    small: bool = False
