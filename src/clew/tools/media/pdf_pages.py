"""What Read and the process that opens a PDF say to each other: one job, and a line of JSON per answer."""

from msgspec import Struct

from clew.tools.media.picture import Picture

MOST_PAGES = 20  # in a call, as in Claude Code

Spans = list[tuple[int, int]]
"""The first and last page of each range, counted from 1. A range may run past the end."""


class Job(Struct, frozen=True):
    spans: Spans
    patches: int
    """The most that the image of a page may cost."""


class Opened(Struct, frozen=True, tag=True):
    pages: int


class Unopened(Struct, frozen=True, tag=True):
    reason: str


class Page(Struct, frozen=True, tag=True):
    number: int
    text: str
    picture: Picture | None = None


Answer = Opened | Unopened | Page
