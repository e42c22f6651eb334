"""A recorded session of any kind that Clew can read, and what its own usage says of its tokenizer."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from clew.engine.events import Message, Reply, ToolResult, UserMessage
from clew.engine.quoting import as_text
from clew.engine.state import LogEvent, fold
from clew.errors import ClewError
from clew.replay.traces import is_trace, read_trace
from clew.replay.transcripts.reading import read_transcript
from clew.store import subagents
from clew.store.files import SessionFiles
from clew.store.log import events_from, header, load

_USUAL_CHARACTERS = 2.9  # per token: characters / 4 undercounts real sessions by 36%
_LEAST_EVIDENCE = 2_000  # tokens
_PLAUSIBLE = (1.0, 5.0)
_LONGEST_OUTPUT = 4 << 20  # characters; no window takes a hundredth of that from one output
# Marks an output that a hook or a model replaced. That would happen in any window, so it stays replaced.
_REPLACED = "[omitted: the original output,"


def recordings_in(path: Path) -> list[Path]:
    """A file itself, or all in a folder and below it but the records of subagents."""
    if not path.is_dir():
        return [path]
    files = (file for pattern in ("*.jsonl", "*.jsonl.gz") for file in path.rglob(pattern))
    found = sorted(file for file in files if not file.name.startswith("agent-"))
    if not found:
        raise ClewError(f"{path} holds no recording: no file in it ends in .jsonl or .jsonl.gz.")
    return found


def read_recording(path: Path, skipped: Counter[str]) -> Iterator[LogEvent]:
    """The main conversation, without what was rewound. Records that are left out are counted in `skipped`."""
    if not path.is_file():
        raise ClewError(f"{path} is not a file. Name a transcript, a trace or one of Clew's logs.")
    if subagents.agent_of(path):
        raise ClewError(f"{path} is a subagent's record. Name that of its session.")
    if header(path):
        return _read_log(path, skipped)
    return read_trace(path) if is_trace(path) else read_transcript(path, skipped)


def _read_log(path: Path, skipped: Counter[str]) -> Iterator[LogEvent]:
    loaded = load(path)
    final, expected = fold(loaded.events), 1
    skipped["unreadable"] += loaded.torn
    for event in events_from(path, 1):
        skipped["unreadable"] += max(0, event.id - expected)
        expected = event.id + 1
        if not final.is_rewound(event.id):
            yield event


def characters_per_token(events: Iterable[LogEvent]) -> float:
    """The text added between requests, over the tokens that the prompt grew by.

    So tokens that the record has no text for, such as reasoning, are spread over the text that it has.
    """
    characters = tokens = added = 0
    last_prompt = 0
    for event in events:
        if isinstance(event, Reply) and event.usage and event.usage.prompt:
            if 0 < last_prompt < event.usage.prompt:
                characters += added
                tokens += event.usage.prompt - last_prompt
            last_prompt, added = event.usage.prompt, 0
        if isinstance(event, Message):
            added += len(as_text(event))
    if tokens < _LEAST_EVIDENCE:
        return _USUAL_CHARACTERS
    return min(max(characters / tokens, _PLAUSIBLE[0]), _PLAUSIBLE[1])


def with_whole_outputs(events: Iterable[LogEvent], path: Path) -> Iterator[LogEvent]:
    """Clew's own log holds what the model was shown. Another window would show more or less."""
    files = SessionFiles(path.with_suffix(""))
    for event in events:
        is_cut = isinstance(event, UserMessage | ToolResult) and event.stored and _REPLACED not in event.text
        if is_cut and (whole := files.output(event.address)).is_file():
            with whole.open(encoding="utf-8", errors="replace") as file:
                event = replace(event, text=file.read(_LONGEST_OUTPUT))
        yield event
