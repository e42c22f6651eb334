"""All that a call would run or write. Nothing is cut, since the user is about to approve it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from clew.loop.gate import Question
from clew.terminal.draw.diff import Row, compare, diff_lines, tally
from clew.terminal.draw.files import Mask, contents_of, shown_path, text_of
from clew.terminal.draw.page import Page
from clew.tools.files.edit import EditInput, EditTool
from clew.tools.notebooks.file import Notebook, joined
from clew.workspace.places import typed_path

_UNREAD = "its contents cannot be shown"


def proposed(question: Question, cwd: Path, home: Path, mask: Mask, page: Page) -> Iterator[str]:
    """`cwd` is where the session began. The call's own paths start wherever its shell has gone since."""
    call, directory = question.call, cwd / question.directory

    def located(name: str) -> str:
        return str(typed_path(name, directory, home))

    def read(path: str) -> str | None:
        contents = contents_of(os.path.realpath(path))
        return None if contents is None else text_of(contents, mask)

    match call.name, call.input:
        case "Bash", {"command": str(command), **others}:
            for position, line in enumerate(command.split("\n")):
                yield from page.hang(("  " if position else "$ ", "dim"), (line, "bold"), rest=("↳ ", "dim"))
            place = {"in": shown_path(str(directory), cwd)} if directory != cwd else {}
            yield from _fields(place | others, page, "dim")
        case "Edit", {"file_path": str(name)}:
            path = located(name)
            yield from _change(path, cwd, *_edited(read(path), EditTool().parse(call.input)), page)
        case "Write", {"file_path": str(name), "content": str(content)}:
            path = located(name)
            before = read(path)
            if not os.path.lexists(os.path.realpath(path)):
                note = "new file"
            else:
                note = f"replaces the file; {_UNREAD}" if before is None else "replaces the file"
            yield from _change(path, cwd, note, compare(before or "", content.replace("\r\n", "\n")), page)
        case "NotebookEdit", {"notebook_path": str(name), "new_source": str(new), **others}:
            path, mode = located(name), others.get("edit_mode")
            old = "" if mode == "insert" else _cell(read(path) or "", str(others.get("cell_id")))
            rows = [replace(row, number=None) for row in compare(old, "" if mode == "delete" else new)]
            yield from _change(path, cwd, "", rows, page)
            yield from _fields(others, page, "dim")
        case _:
            yield from page.hang("", (call.name, "bold"))
            yield from _fields(call.input, page)


def _edited(before: str | None, edit: EditInput) -> tuple[str, list[Row]]:
    old, new = (text.replace("\r\n", "\n") for text in (edit.old_string, edit.new_string))
    every = "every match" if edit.replace_all else ""
    if before and old and (before.count(old) == 1 or (every and old in before)):
        return every, compare(before, before.replace(old, new))
    rows = [Row(sign, None, line) for sign, text in (("-", old), ("+", new)) for line in text.split("\n")]
    why = _UNREAD if before is None else "no single place in the file matches"
    return "; ".join(filter(None, [every, why])), rows


def _cell(text: str, name: str) -> str:
    """Empty if there is none, and the call will then fail."""
    with suppress(ValueError):
        notebook = Notebook(text.encode())
        return joined(notebook.cells[notebook.names.index(name)]["source"])
    return ""


def _change(path: str, cwd: Path, note: str, rows: list[Row], page: Page) -> Iterator[str]:
    real = os.path.realpath(path)
    leads = f" → {shown_path(real, cwd)}" if real != os.path.normpath(path) else ""
    told = (f" ({note})" if note else "", "dim")
    yield from page.hang("", (shown_path(path, cwd) + leads, "bold"), told, " ", tally(rows))
    yield from diff_lines(rows, page, indent=0)


def _fields(fields: dict[str, Any], page: Page, style: str = "") -> Iterator[str]:
    for name, value in fields.items():
        text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
        first, *others = text.split("\n")
        yield from page.hang("  ", (f"{name}: ", "dim"), (first, style), rest="    ")
        for line in others:
            yield from page.hang("    ", (line, style))
