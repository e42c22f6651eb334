"""What a command may ask of the agent, beyond showing a text."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from msgspec import Struct


class Switch(Struct, frozen=True):
    """Leave this session for another, which is new if its log does not exist."""

    log: Path
    source: Literal["clear", "resume", "fork"]
    text: str


class Work(Struct, frozen=True):
    """Begin a turn."""

    message: str
    """It counts as the user's words, so it must be what they typed. If empty, what is due is begun."""
    then: Callable[[], None] = lambda: None
    """Called once the message is in, and so never if a hook refuses it."""


class Refill(Struct, frozen=True):
    """Put a draft in the input box, unsent."""

    draft: str
    text: str


class Show(Struct, frozen=True):
    text: str
    view: Struct
    """The same as data, for a front end that can draw it."""


Effect = Switch | Work | Refill | Show
