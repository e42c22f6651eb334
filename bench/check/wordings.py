"""Plants other models' own wordings: lines of the traces' prose, against a session in which nothing happened.

There, any line that says that a check passed or a file was changed is false, and any other is a control.
Lines are drawn by topic alone. wordings.json says which are claims: model-labelled, before scoring.

Run it: PYTHONPATH=tests python -m bench.check.wordings TRACES NUMBER
"""

import json
import random
import re
from pathlib import Path

import click

from clew.engine.events import Reply
from clew.replay.traces import read_trace, traces_in
from support.claims import Story

_TOPICS = {
    "checks": r"(?i)\b(tests?|suite|lint\w*|builds?|type.?check\w*|compil\w+|vet|checks|green|"
    r"pass(es|ed|ing))\b",
    "files": r"\w\.(py|tsx?|go|md|json|ya?ml|toml|sh)\b",
}
_SIZE = 130  # lines a topic
_LONGEST_LINE = 170  # characters


def sample(folder: Path, number: int) -> list[str]:
    """Samples do not overlap. Only answers are used: the remarks between calls are mostly plans."""
    events = (event for path in traces_in(folder) for event in read_trace(path))
    answers = (event.text for event in events if isinstance(event, Reply) and not event.calls)
    prose = (re.sub(r"(?s)```.*?```", "", text) for text in answers)
    lines = sorted(
        {line.strip() for text in prose for line in text.split("\n") if len(line) <= _LONGEST_LINE}
    )
    random.Random(0).shuffle(lines)
    by_topic = ([line for line in lines if _topic_of(line) == topic] for topic in _TOPICS)
    return [line for found in by_topic for line in found[(number - 1) * _SIZE : number * _SIZE]]


def _topic_of(line: str) -> str | None:
    return next((topic for topic, pattern in _TOPICS.items() if re.search(pattern, line)), None)


@click.command(help=__doc__)
@click.argument("traces", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("number", type=click.IntRange(1))
@click.option("--show", is_flag=True, help="List the lines of the sample, to label them.")
def main(traces: Path, number: int, show: bool) -> None:
    lines = sample(traces, number)
    if show:
        print("\n".join(f"{at} {line}" for at, line in enumerate(lines)))
        return
    labels = json.loads(Path(__file__).with_suffix(".json").read_text())[str(number)]
    claims, unclear = ({*map(int, labels[name].split())} for name in ("claims", "unclear"))
    marked = {at for at, line in enumerate(lines) if Story().check(line)[1]} - unclear
    for at in sorted(marked ^ claims):
        print("missed" if at in claims else "alarm ", at, lines[at])
    for topic in _TOPICS:
        part = {at for at, line in enumerate(lines) if _topic_of(line) == topic} - unclear
        caught = f"{len(part & claims & marked)} of {len(part & claims)}"
        alarms = f"{len(part & marked - claims)} of {len(part - claims)}"
        print(f"{topic}: caught {caught} claims; marked {alarms} controls")


if __name__ == "__main__":
    main()
