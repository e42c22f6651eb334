"""A tool call: one line, with as much of its result as is worth a glance, and the whole on request."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from rich.text import Text

from clew.engine.events import ToolCall, ToolResult
from clew.engine.quoting import counted, one_line
from clew.terminal.draw.diff import Row, compare, diff_lines, tally
from clew.terminal.draw.files import Mask, Written, contents_of, shown_path, text_of
from clew.terminal.draw.markdown import markdown
from clew.terminal.draw.page import Page, styled
from clew.terminal.draw.scrollback import Drawing
from clew.terminal.text import as_last_drawn, duration, for_user
from clew.tools.notebooks.text import render_notebook

_MAIN = ("file_path", "notebook_path", "command", "pattern", "url", "query", "address", "skill", "subject")
"""The first of these fields that a call has is shown in its title."""
_QUIET = (
    "Read",
    "Grep",
    "Glob",
    "Recall",
    "Skill",
    "ToolSearch",
    "WebFetch",
    "WebSearch",
    "TaskGet",
    "TaskList",
)
"""Their text is for the model. The outcome tells the user enough."""
_SILENT = ("TaskCreate", "TaskUpdate", "Edit", "Write", "AskUserQuestion", "ExitPlanMode", "EnterPlanMode")
"""What they did is shown in another way."""
_GLANCE = 4  # lines
_DIFF_ROWS, _NEW_FILE_ROWS = 40, 10
_WORTH_TIMING = 2  # seconds


class Finished(Struct, frozen=True):
    call: ToolCall
    result: ToolResult
    seconds: float = 0
    diff: Sequence[Row] = ()
    steps: Sequence[ToolCall] = ()
    """The calls of the subagent that it ran."""
    report: str = ""
    by: str = ""
    """The kind of the subagent that made the call."""


def changes(written: Written, mask: Mask) -> list[Row]:
    before = contents_of(written.snapshot) if written.snapshot else b""
    if before is None:
        return []
    texts = [text_of(contents, mask) for contents in (before, written.contents)]
    if written.path.endswith(".ipynb"):
        with suppress(ValueError):  # as its cells, since its JSON would tell the user little
            cells = (text and render_notebook(text.encode()).partition("\n")[2] for text in texts)
            return [replace(row, number=None) for row in compare(*cells)]
    return compare(*texts)


def title(call: ToolCall, cwd: Path) -> Text:
    name, given = call.name, call.input
    if name.startswith("mcp__"):
        name = name.removeprefix("mcp__").replace("__", ":", 1)
        about = _listed(given)
    elif name == "Agent":
        kind = given.get("subagent_type")
        about = f"{given.get('description', '')}{f' ({kind})' if kind else ''}"
    elif name == "TaskUpdate":
        about = f"#{given.get('taskId', '')} {_listed({key: given[key] for key in given if key != 'taskId'})}"
    elif name in ("AskUserQuestion", "ExitPlanMode"):
        about = " ".join(str(each.get("question", "")) for each in _dicts(given.get("questions")))
    elif main := next((str(given[field]) for field in _MAIN if given.get(field)), ""):
        about = main if name == "Bash" else shown_path(main, cwd)
        if given.get("path") not in (None, "", "."):
            about += f" in {shown_path(str(given['path']), cwd)}"
    else:
        about = call.malformed or _listed(given)
    return styled((name, "bold"), f" {one_line(about, 300)}".rstrip())


def in_short(done: Finished, cwd: Path, page: Page, hint: str) -> tuple[list[str], bool]:
    """The lines, and whether `in_full` has more to show."""
    heading = title(done.call, cwd)
    is_too_wide = heading.cell_len + _outcome(done).cell_len + 2 > page.width
    if done.diff and not done.result.is_error:
        body, is_cut = _short_diff(done.diff, page, hint)
    else:
        body, is_cut = _short_output(done, page, hint)
    return [_heading(done, heading, page), *body], is_cut or is_too_wide or "\n" in _command(done.call)


def in_full(done: Finished, cwd: Path, page: Page) -> Drawing:
    """Output has no margin, so that a copy of it is exact."""
    call, result = done.call, done.result
    yield _heading(done, title(call, cwd), page)
    if done.diff and not result.is_error:
        yield from diff_lines(done.diff, page)
        return
    if command := _command(call):
        yield from (page.ink.paint(line, "bold") for line in f"$ {command}".split("\n"))
    elif len(given := _listed(call.input)) > page.width // 2:
        yield from page.hang("  ", (given, "dim"))
    yield from (page.fit(("  │ ", "dim"), title(step, cwd)) for step in done.steps)
    if call.name == "Agent":
        yield from markdown(result.text, page)
    else:
        yield from map(page.ink.paint, _text(result))
    if result.stored:
        yield from page.hang("", (f"That is an excerpt. /recall {result.address} opens the whole.", "dim"))


def _short_diff(rows: Sequence[Row], page: Page, hint: str) -> tuple[list[str], bool]:
    most = _DIFF_ROWS if any(row.sign != "+" for row in rows) else _NEW_FILE_ROWS
    lines = list(diff_lines(rows[:most], page, whole=False))
    if len(rows) > most:
        return [*lines, _more(len(rows) - most, page, hint)], True
    return lines, any(len(row.text) + 10 > page.width for row in rows)


def _short_output(done: Finished, page: Page, hint: str) -> tuple[list[str], bool]:
    call, result = done.call, done.result
    text = done.report.split("\n") if done.report and not result.is_error else _text(result)
    if not result.is_error:
        if call.input.get("run_in_background") and not done.report:
            return [], False  # the live area shows the job
        if call.name in (*_QUIET, *_SILENT):
            return [], call.name in _QUIET and bool(text)
    elif not result.outcome and len(text) == 1:  # a refusal, whose reason matters
        room = 3 * (page.width - 10)
        return list(page.hang(("  └ ", "dim"), (one_line(text[0], room), "red"))), len(text[0]) > room
    elif call.name == "Agent" and result.outcome:  # after its first line, the report is for the model
        is_stopped = result.outcome.startswith("Stopped")  # which the heading says
        return [] if is_stopped else list(page.hang(("  └ ", "dim"), ("".join(text[:1]), "red"))), True

    # A command ends with its verdict, and anything else begins with it.
    is_command = call.name in ("Bash", "TaskOutput")
    filled = [as_last_drawn(line) if is_command else line for line in text if line.strip()]
    shown = filled[-_GLANCE:] if is_command else filled[:_GLANCE]
    more = [_more(len(filled) - len(shown), page, hint)] if len(filled) > len(shown) else []
    style = "" if result.is_error else "dim"
    body = [page.fit(("  │ ", "dim"), (line[: page.width * 2], style)) for line in shown]
    is_cut = bool(more or done.steps) or any(len(line) + 4 > page.width for line in shown)
    return [*more, *body] if is_command else [*body, *more], is_cut


def _heading(done: Finished, heading: Text, page: Page) -> str:
    mark = ("✗ ", "bold red") if done.result.is_error else ("● ", "green")
    return page.fit(mark, heading, tail=_outcome(done))


def _outcome(done: Finished) -> Text:
    result = done.result
    facts = [
        tally(done.diff) or ("" if result.outcome == "Exit code 0" else result.outcome),
        counted(len(done.steps), "call") if done.steps else "",
        counted(len(result.media), "image") if result.media and not result.outcome else "",
        done.by and f"by {done.by}",
        duration(done.seconds) if done.seconds >= _WORTH_TIMING else "",
    ]
    style = "red" if result.is_error else "dim"
    parts = (
        styled((" · ", "dim"), fact if isinstance(fact, Text) else (fact, style)) for fact in facts if fact
    )
    return styled(*parts)


def _text(result: ToolResult) -> list[str]:
    text = for_user(result).removeprefix(f"{result.outcome}\n") if result.text != result.outcome else ""
    return [line.removesuffix("\r") for line in text.strip("\n").split("\n")] if text.strip() else []


def _more(lines: int, page: Page, hint: str) -> str:
    return page.fit((f"  … {counted(lines, 'more line')}{hint}", "dim"))


def _command(call: ToolCall) -> str:
    return str(call.input.get("command", "")) if call.name == "Bash" else ""


def _listed(given: dict[str, object]) -> str:
    return ", ".join(
        f"{name}: {value if isinstance(value, str) else msgspec.json.encode(value).decode()}"
        for name, value in given.items()
    )


def _dicts(value: object) -> Iterator[dict[str, object]]:
    return (each for each in (value if isinstance(value, list) else ()) if isinstance(each, dict))
