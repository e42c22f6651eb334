"""What commands show, as data. Its text is raw: a terminal must make it inert."""

from typing import Literal

from msgspec import Struct

from clew.engine.cost.bill import Bill
from clew.engine.cost.cache import Miss
from clew.engine.cost.spending import Period


class SessionUsage(Struct, frozen=True):
    id: str
    bill: Bill
    misses: tuple[Miss, ...]
    """Those of the last seven days, its subagents' included, oldest first."""


class UsageReport(Struct, frozen=True):
    session: SessionUsage | None
    day: Period
    week: Period
    shown: Literal["day", "week"] = "day"

    @property
    def period(self) -> Period:
        return self.day if self.shown == "day" else self.week


class FileDiff(Struct, frozen=True):
    path: str
    """From the start directory, if it is inside that."""
    status: Literal["added", "modified", "deleted"]
    before: str = ""
    after: str = ""
    note: str = ""
    """Why the contents are left out, if they are."""


class Changes(Struct, frozen=True):
    files: tuple[FileDiff, ...]
    more: int = 0
    """How many further files have changed."""


class Sectioned(Struct, frozen=True):
    text: str
    mark: str
    """A line that begins with this is a heading."""


class HelpEntry(Struct, frozen=True):
    usage: str
    """As in "/compact [focus]"."""
    does: str
    aliases: tuple[str, ...] = ()


class Help(Struct, frozen=True):
    groups: dict[str, tuple[HelpEntry, ...]]
    """By heading. Keys are the front end's to add."""
