"""How the records of a transcript hang together, and which of them are on the live branch.

Each record names its parent. A rewind starts a second child of an earlier record, so they form a tree.
Transcripts also hold parents that come late or never, and cycles, so the tree is repaired first.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct

FILE_ORDER = ""
"""In place of a parent's uuid: the record follows the one before it in the file."""


class Link(Struct, eq=False, gc=False):
    """The little that is kept in memory of one record."""

    offset: int
    type: str
    parent: "Link | None" = None
    parent_uuid: str | None = None
    reply: str = ""
    """The id of the model's message that it is a part of."""
    is_prompt: bool = False
    is_summary: bool = False
    is_side: bool = False
    """It belongs to a subagent."""
    agent: str = ""
    is_live: bool = False


def parents_first(links: Iterable[Link], by_uuid: Mapping[str, Link]) -> Iterator[Link]:
    """The file's order, but for a parent that was written after its child. A cycle is cut."""
    placed: set[Link] = set()
    for link in links:
        chain: dict[Link, None] = {}
        step: Link | None = link
        while step and step not in placed:
            chain[step] = None
            step.parent = step.parent or by_uuid.get(step.parent_uuid or "")
            if step.parent in chain:
                # The earliest record names the latest as its parent, so the file's order is right.
                link.parent, chain = None, {link: None}
                break
            step = step.parent
        placed.update(chain)
        yield from reversed(chain)


def join_orphans(links: Iterable[Link], damage: Counter[str]) -> None:
    """A record whose parent is lost follows the one before it. A prompt that names none starts afresh."""
    latest: dict[str | None, Link] = {}  # by subagent, and None for the main conversation
    for link in links:
        speaker = link.agent if link.is_side else None
        starts_afresh = link.parent_uuid is None and (link.is_prompt or link.is_side)
        if link.parent and link.parent.is_side != link.is_side:
            link.parent = None if link.is_side else latest.get(speaker)
        elif not link.parent and not starts_afresh:
            link.parent = latest.get(speaker)
            damage["broken link"] += bool(link.parent and link.parent_uuid)
        latest[speaker] = link


def by_subagent(links: Iterable[Link]) -> dict[str, list[Link]]:
    """Version 1 gives a subagent no id, so its records are known by their first one."""
    sides: dict[str, list[Link]] = {}
    for link in links:
        if link.is_side:
            link.agent = link.agent or (link.parent.agent if link.parent else f"at{link.offset}")
            sides.setdefault(link.agent, []).append(link)
    return sides


def mark_live(links: list[Link]) -> None:
    """Marks the path to the latest prompt or reply, and what hangs from it without being another of those.

    The results of parallel calls and the records of hooks look like branches, and so may a part of a reply.
    """
    step = next((link for link in reversed(links) if link.is_prompt or link.reply), None)
    while step:
        step.is_live, step = True, step.parent
    live_replies = {link.reply for link in links if link.is_live}
    for link in links:
        begins_a_branch = link.is_prompt or (link.reply and link.reply not in live_replies)
        if not begins_a_branch and (not link.parent or link.parent.is_live):
            link.is_live = True


def abandoned_branches(links: Iterable[Link]) -> list[list[Link]]:
    """Each stretch that left the live branch, if the person or the model said anything on it."""
    branch_of: dict[Link | None, list[Link]] = {}
    branches: list[list[Link]] = []
    for link in links:
        if link.is_live:
            continue
        if link.parent not in branch_of:
            branches.append([])
        branch_of[link] = branch_of.get(link.parent, branches[-1])
        branch_of[link].append(link)
    return [branch for branch in branches if any(link.is_prompt or link.reply for link in branch)]
