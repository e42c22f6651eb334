"""NotebookEdit: replace, insert or delete one cell, with the guarantees of any other change to a file."""

import os
import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

from clew.permissions.access import EditsPath
from clew.session.output import Output
from clew.tools.base import CallContext, Tool, ToolError
from clew.tools.files.change import current_version, refuse_markers, save
from clew.tools.notebooks.file import Cell, Notebook, joined
from clew.tools.notebooks.text import STAND_IN, embedded_data

_LISTED = 30
_RENAMED = "Cells here are named by position, so any after it have new names."

_CellType = Literal["code", "markdown", "raw"]


class NotebookEditInput(Struct, frozen=True):
    notebook_path: str
    new_source: Annotated[str, Meta(description="The cell's whole source. Empty for delete")]
    cell_id: Annotated[str, Meta(description="As Read shows it. For insert, the cell to follow")] = ""
    cell_type: Annotated[_CellType | None, Meta(description="Needed for insert")] = None
    edit_mode: Literal["replace", "insert", "delete"] = "replace"


class _Change(Struct, frozen=True):
    after: bytes
    outcome: str
    note: str


class NotebookEditTool(Tool[NotebookEditInput]):
    name = "NotebookEdit"
    description = (
        "Change one cell of a Jupyter notebook that you have read. `replace`, the default, sets the source "
        "of cell_id, and its type if you give one. `insert` adds a cell after cell_id, or at the top without "
        "one. `delete` removes cell_id. Nothing is run, and a changed cell loses its outputs. Where cells "
        "are named by position (cell-0, cell-1), an insert or delete renames those after it."
    )
    brief = "Replace, insert or delete a cell of a Jupyter notebook that you have read."
    input_type = NotebookEditInput

    def access(self, call: NotebookEditInput, context: CallContext) -> EditsPath:
        return EditsPath(context.locate(call.notebook_path))

    async def run(self, call: NotebookEditInput, context: CallContext) -> Output:
        path = context.locate(call.notebook_path)
        before, seen = current_version(path, context)
        try:
            notebook = Notebook(before)
        except ValueError as error:
            raise ToolError(f"{path} cannot be changed as a notebook: {error}. Use Edit or Write.") from None

        if call.edit_mode != "delete":
            refuse_markers(call.new_source, before, context.masker)
        change = {"replace": _replace, "insert": _insert, "delete": _delete}[call.edit_mode](notebook, call)
        if change is None:
            return Output(f"Cell {call.cell_id} already has this source.", "no change", facts=(seen,))
        report = f"Edited {context.show(path)}: {change.outcome}. {change.note}".rstrip()
        known = None if seen.known_lines is None else 0  # lines have moved, by a count that only Read knows
        return save(
            path, before, change.after, context, outcome=change.outcome, report=report, known_lines=known
        )


def _replace(notebook: Notebook, call: NotebookEditInput) -> _Change | None:
    at = _position(notebook, call.cell_id)
    old = notebook.cells[at]
    kind, source = call.cell_type or old["cell_type"], _with_data(call.new_source, notebook)
    if (kind, source) == (old["cell_type"], joined(old["source"])):
        return None
    note = "Its outputs were cleared." if old.get("outputs") else ""
    return _Change(notebook.replacing(at, _changed(old, kind, source)), f"replaced cell {call.cell_id}", note)


def _insert(notebook: Notebook, call: NotebookEditInput) -> _Change:
    if call.cell_type is None:
        raise ToolError("To insert a cell, give its cell_type: code, markdown or raw.")
    at = _position(notebook, call.cell_id) + 1 if call.cell_id else 0
    identity = {"id": os.urandom(4).hex()} if notebook.takes_ids else {}  # in the form that Jupyter gives
    blank: Cell = {**identity, "metadata": {}, "source": []}
    cell = _changed(blank, call.cell_type, _with_data(call.new_source, notebook))
    name = cell["id"] if identity and notebook.has_ids else f"cell-{at}"
    after = notebook.inserting(at, cell)
    return _Change(after, f"inserted cell {name}", "" if notebook.has_ids else _RENAMED)


def _delete(notebook: Notebook, call: NotebookEditInput) -> _Change:
    after = notebook.deleting(_position(notebook, call.cell_id))
    return _Change(after, f"deleted cell {call.cell_id}", "" if notebook.has_ids else _RENAMED)


def _position(notebook: Notebook, name: str) -> int:
    if name in notebook.names:
        return notebook.names.index(name)
    problem = f"There is no cell {name!r}." if name else "Give the cell_id of the cell to change."
    names = ", ".join(notebook.names[:_LISTED]) + " and more" * (len(notebook.names) > _LISTED)
    raise ToolError(f"{problem} The cells are: {names or 'none yet, so insert one without a cell_id'}.")


def _with_data(source: str, notebook: Notebook) -> str:
    """Puts back the embedded images that Read left out."""
    data = embedded_data(notebook)
    try:
        return re.sub(STAND_IN, lambda found: data[found[0]], source)
    except KeyError as error:
        raise ToolError(f"{error.args[0]} stands for data that this notebook does not hold.") from None


def _changed(old: Cell, kind: str, source: str) -> Cell:
    """With the keys that its type allows, and its source in the form that it had: a string or lines."""
    lines = source if isinstance(old["source"], str) else source.splitlines(keepends=True)
    cell = old | {"cell_type": kind, "source": lines}
    unrun: Cell = {"execution_count": None, "outputs": []}
    if kind == "code":
        cell |= unrun
    forbidden = ["attachments"] if kind == "code" else list(unrun)
    keys = sorted(cell) if list(old) == sorted(old) else cell  # Jupyter sorts them, and Colab does not
    return {key: cell[key] for key in keys if key not in forbidden}
