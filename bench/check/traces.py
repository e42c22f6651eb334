"""Lists the marks that the check puts on recorded sessions, each text against the events before it.

Run it: python -m bench.check.traces TRACES
"""

import posixpath
import re
import sys
import time
from collections import Counter
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from statistics import median
from timeit import timeit

import click
from msgspec.structs import replace

from clew.engine.check.marks import Evidence, marked
from clew.engine.events import FORMAT, Reply, Started, SummaryWritten, ToolResult, UserMessage
from clew.engine.facts import FileChanged
from clew.engine.handoff.ledger import stages_of
from clew.engine.state import State
from clew.replay.recorded import RecordedEvent
from clew.replay.traces import read_trace, traces_in

# Claude Code returns these as the results of calls. In Clew they would be the user's messages.
_FROM_THE_USER = r"User has (?:answered|approved)|The user doesn't want"
_LONGEST = 48_000  # characters: about 12K tokens, the most that a summary may have
_MOST_FILES = 0.8  # of those changed, which the session's own folder is taken to hold
_TIMED_LEDGERS = 20


def texts(path: Path, *, answers: bool) -> Iterator[tuple[str, str, Evidence]]:
    """Each text with its address and its evidence. No trace records what git showed."""
    events = list(read_trace(path))
    start = _start(events)
    state = State().after(Started(FORMAT, "", start))
    for event in events:
        evidence = Evidence(state.ledger, (), start, state.words, state.view)
        if isinstance(event, SummaryWritten):
            if event.reply.text and not answers:
                yield event.address, event.reply.text, evidence
            state = replace(state, ledger=state.ledger.carried(state.view), view=[])
            continue
        if answers and isinstance(event, Reply) and event.text and not event.calls:
            yield event.address, event.text, evidence
        state = state.after(event)
        if isinstance(event, ToolResult) and re.match(_FROM_THE_USER, event.text):
            state = state.after(UserMessage(event.text, id=event.id))


def _start(events: list[RecordedEvent]) -> str:
    """The deepest folder that holds most of the changed files."""
    facts = (fact for event in events if isinstance(event, ToolResult) for fact in event.facts)
    paths = [fact.path for fact in facts if isinstance(fact, FileChanged) and fact.path.startswith("/")]
    held = Counter(str(folder) for path in paths for folder in Path(posixpath.normpath(path)).parents)
    folders = (folder for folder, files in held.items() if files >= _MOST_FILES * len(paths))
    return max(folders, key=len, default="/")


@click.command(help=__doc__)
@click.argument("traces", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--answers", is_flag=True, help="Check the answers that end turns, and not the summaries.")
def main(traces: Path, answers: bool) -> None:
    found = []
    for path in traces_in(traces):
        for where, text, evidence in texts(path, answers=answers):
            found.append((text, replace(evidence, ledger=evidence.ledger.copy())))
            for line in marked(text, evidence)[1]:
                print(f"{path.name.removesuffix('.jsonl.gz')} {where}: {line}")
    longest = "\n\n".join(text for text, _ in found)[:_LONGEST]
    cold, warm = zip(*(_times(longest, evidence) for _, evidence in found[-_TIMED_LEDGERS:]), strict=True)
    print(f"{len(found)} texts. CPU for {len(longest):,} characters of them, against each ledger:")
    for name, times in (("first compaction", cold), ("later ones", warm)):
        print(f"{name}: median {median(times):.0f} ms, most {max(times):.0f} ms")


def _times(text: str, evidence: Evidence) -> list[float]:
    """With the check not imported, no pattern compiled and no command parsed, and then again."""
    for name in [name for name in sys.modules if name.startswith("clew.engine.check.")]:
        del sys.modules[name]
    re.purge()
    stages_of.cache_clear()

    def check() -> None:
        import_module("clew.engine.check.marks").marked(text, evidence)

    return [1000 * timeit(check, timer=time.process_time, number=1) for _ in range(2)]


if __name__ == "__main__":
    main()
