"""The outcome of one message or command."""

from msgspec import Struct

from clew.engine.events import Ending


class Result(Struct, frozen=True):
    ending: Ending
    text: str
    """The answer if the ending is "completed", and otherwise why there is none. JSON, under a schema."""
    from_command: bool = False
    """The text is a command's, so no event has shown it."""
    draft: str = ""
    """Text to put in the input box, unsent."""
    view: Struct | None = None
    """What `text` was made from, for a front end that can draw it better."""
