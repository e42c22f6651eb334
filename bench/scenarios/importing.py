"""`clew import` of large generated transcripts."""

import json
from collections.abc import Iterator
from pathlib import Path

from bench.harness.report import Row
from bench.harness.runs import repository
from support.command import CLEW
from support.sessions import prose
from support.transcripts import Transcript

_KEY = "dummy-0123456789abcdefghij"  # long enough to be masked, so all text is searched for it, as is usual
_SHAPES = {
    # Tokens of one output, and the steps between compactions.
    "compacted as usual": (1_000, 150),
    "never compacted": (1_000, 0),
    "small steps": (50, 600),
    "large outputs": (100_000, 30),
}


def _write(path: Path, project: Path, tokens: int, between: int, wanted: int) -> None:
    record, size, step = Transcript(path, project), 0, 0
    outputs = [prose(tokens, seed) for seed in range(8)]
    code = "\n".join(
        f"def handle_case_{n}(requestBody):\n    return parse_{n}(requestBody)" for n in range(12)
    )
    while size < wanted:
        first, output, file = len(record.records), outputs[step % 8], f"{project}/src/part{step % 300}.py"
        if step % 20 == 0:
            record.reply(prose(100, step))
            record.user(f"Request {step}. {prose(40, step)}")
        if step % 3 == 0:
            record.step(
                "Edit", detail={"originalFile": output}, file_path=file, old_string="x", new_string=code
            )
        elif step % 3 == 1:
            record.step("Read", output, detail={"file": {"content": output}}, file_path=file)
        else:
            record.step("Bash", output, detail={"stdout": output}, command=f"pytest -k case{step} | tail")
        step += 1
        if between and step % between == 0:
            record.compaction(prose(3_000, step))
        size += sum(len(json.dumps(each)) + 1 for each in record.records[first:])
    record.save()


def importing(quick: bool) -> Iterator[Row]:
    """Once only: each takes seconds."""
    megabytes = 1 if quick else 100
    for shape, (tokens, between) in _SHAPES.items():
        with repository(ANTHROPIC_API_KEY=_KEY) as site:
            path = site.project.parent / "large.jsonl"
            _write(path, site.project, tokens, between, megabytes * 10**6)
            launch = site.launch((CLEW, "import", path))
        yield Row(f"Import {megabytes} MB, {shape}", launch.ms / 1000, "s", limit=10)
        yield Row("  peak memory", launch.peak_mb, "MB", limit=300)
