"""Reads a Claude Code transcript as the events that Clew would have logged. The file is only ever read."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from clew.replay.recorded import RecordedEvent
from clew.replay.transcripts.links import Link
from clew.replay.transcripts.steps import Entry, Steps
from clew.replay.transcripts.tree import TranscriptError, Tree

_BUFFER = 1 << 16


def read_transcript(path: Path, skipped: Counter[str] | None = None) -> Iterator[RecordedEvent]:
    """The live branch, from its start and across compactions. Ids rise from 1.

    Calls keep their recorded names and inputs, and results their whole text. A notice's text is as recorded,
    and not yet escaped. Raises TranscriptError for a file that is no transcript.
    At the end, `skipped` has gained the lines that could not be read and the records of unknown types.
    """
    with opened(path) as tree:
        for number, entry in enumerate(entries(tree, tree.live), 1):
            yield replace(entry.event, id=number)
        if skipped is not None:
            skipped.update(unreadable=tree.damage["unreadable line"], unknown=tree.unknown.total())


@contextmanager
def opened(path: Path, *, of_subagent: bool = False) -> Iterator[Tree]:
    if path.exists() and not path.is_file():
        raise TranscriptError(f"{path} is not a file. Name a transcript, which ends in .jsonl.")
    try:
        file = path.open("rb", buffering=_BUFFER)
    except OSError as error:
        raise TranscriptError(f"Cannot read {path}: {error.strerror}.") from error
    with file:
        tree = Tree(path, file)
        if tree.sides and not tree.main and not of_subagent:
            raise TranscriptError(f"{path} is a subagent's record. Name the transcript of its session.")
        yield tree


def entries(tree: Tree, links: Iterable[Link]) -> Iterator[Entry]:
    return Steps(tree).entries(tree.read(links))
