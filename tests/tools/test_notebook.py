import json
import random
import re

import nbformat
import pytest

from clew.engine.masking import Masker
from clew.permissions.access import EditsPath
from clew.store.files import SessionFiles
from clew.tools.notebooks.edit import NotebookEditTool
from clew.tools.notebooks.text import render_notebook

BASE64 = "iVBORw0KGgo+/" * 40
SECRET = "tok_4f9ac2e7b1d86035aa71"
STYLES = {
    "jupyter": lambda book: json.dumps(book, indent=1, sort_keys=True, ensure_ascii=False) + "\n",
    "escaped": lambda book: json.dumps(book, indent=2, sort_keys=True),
    "tabs": lambda book: json.dumps(book, indent="\t", sort_keys=True, ensure_ascii=False),
    "one line": lambda book: json.dumps(book, sort_keys=True),
    "windows": lambda book: "\ufeff" + STYLES["jupyter"](book).replace("\n", "\r\n"),
}


def code(id, source, *outputs):
    return text(id, source) | {"cell_type": "code", "execution_count": 3, "outputs": list(outputs)}


def text(id, source):
    return {"cell_type": "markdown", "id": id, "metadata": {}, "source": source.splitlines(keepends=True)}


def printed(words):
    return {"output_type": "stream", "name": "stdout", "text": words.splitlines(keepends=True)}


def shown(data):
    return {"output_type": "display_data", "metadata": {}, "data": data}


def book(*cells, minor=5):
    cells = [{key: cell[key] for key in cell if key != "id" or minor >= 5} for cell in cells]
    metadata = {"language_info": {"name": "python"}, "cells": ["café ]"]}
    return {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": minor}


def usual(minor=5):
    return book(text("intro", "# Title"), code("load", "x = 1\nx", printed("1\n")), minor=minor)


def rendered(*cells):
    return render_notebook(json.dumps(book(*cells)).encode())


class Opened:
    def __init__(self, desk, contents):
        desk.tools["NotebookEdit"] = NotebookEditTool()
        self.desk = desk
        self.path = desk.open(
            "a.ipynb", contents if isinstance(contents, str) else STYLES["jupyter"](contents)
        )

    def edit(self, new_source="", **fields):
        return self.desk("NotebookEdit", notebook_path="a.ipynb", new_source=new_source, **fields)

    def refusal(self, new_source="", **fields):
        before = self.path.read_bytes()
        message = self.desk.refusal("NotebookEdit", notebook_path="a.ipynb", new_source=new_source, **fields)
        assert self.path.read_bytes() == before
        return message

    @property
    def cells(self):
        """After the reference library has found the file valid, with nothing to repair."""
        saved = json.loads(self.path.read_bytes())
        assert not list(nbformat.validator.iter_validate(saved))
        return saved["cells"]


def test_a_notebook_is_read_as_cells_and_outputs():
    error = {
        "output_type": "error",
        "ename": "E",
        "evalue": "v",
        "traceback": ["\x1b[0;31mKeyError\x1b[0m: 1"],
    }
    table = shown({"text/html": ["<table>"], "text/plain": ["a  b\n", "1  2"]})
    plot = shown({"image/png": BASE64, "text/plain": "<Figure>"})
    assert rendered(
        text("intro", "# Title\nWords"),
        code("run", "go()", printed("1%\r50%\r100%\r\nok\n"), table, plot, error),
    ) == (
        "[A python notebook of 2 cells. Change it with NotebookEdit.]\n"
        '<cell id="intro" type="markdown">\n# Title\nWords\n</cell>\n'
        '<cell id="run" type="code">\ngo()\n<output>\n100%\nok\na  b\n1  2\n'
        "<Figure>\n[image/png: not shown]\nKeyError: 1\n</output>\n</cell>"
    )


def test_outputs_are_bounded_and_sources_are_not():
    source = "".join(f"step({number})\n" for number in range(2000))
    result = rendered(code("a", source, printed("first\n"), *[printed("noise\n")] * 5000, printed("last")))
    assert source in result
    assert re.search(r"first\n.*characters of output not shown.*\nlast\n", result, re.DOTALL)
    assert len(result) < len(source) + 2500


def test_base64_is_never_shown():
    image = f"data:image/png;base64,{BASE64}"
    attached = text("b", "![](attachment:p.png)") | {"attachments": {"p.png": {"image/png": BASE64}}}
    html = code("c", "", shown({"text/html": f'<img src="{image}">'}))
    assert "iVBOR" not in rendered(text("a", f"![]({image})"), attached, html)


def test_a_cut_in_an_output_leaves_no_part_of_a_secret(desk, home):
    desk.files = SessionFiles(home / "session", Masker({"DEPLOY_TOKEN": SECRET}))
    desk.write("a.ipynb", json.dumps(book(code("a", "", printed("." * 990 + SECRET + "." * 5000)))))
    page = desk("Read", file_path="a.ipynb").body
    assert "output not shown" in page
    assert SECRET[:8] not in page


@pytest.mark.parametrize(
    "contents",
    [b"", b"\xff", b"[]", b"{}", b'{"cells": [1]}', b'{"cells": [{}]}', b'{"nbformat": 3}', b"[" * 100_000],
    ids=lambda contents: repr(contents[:20]),
)
def test_anything_else_is_not_a_notebook(contents):
    with pytest.raises(ValueError, match=r"\w"):
        render_notebook(contents)


def test_odd_outputs_do_not_hide_a_notebook():
    odd = code("a", "x = '\ud800'", None, {"data": {"text/plain": 7}}, {"output_type": "stream"})
    assert b"x = '?'\n<output>\n7" in rendered(odd, code("b", "y") | {"outputs": 1}).encode()


def test_replacing_a_cell_clears_its_outputs_and_can_be_undone(desk):
    contents = usual()
    contents["cells"][1]["metadata"] = {"tags": ["slow"]}
    opened = Opened(desk, contents)
    before = opened.path.read_bytes()
    output = opened.edit("x = 2\nx", cell_id="load")
    assert output.body == "Edited a.ipynb: replaced cell load. Its outputs were cleared."
    assert opened.cells[1] == code("load", "x = 2\nx") | {
        "execution_count": None,
        "metadata": {"tags": ["slow"]},
    }
    assert (desk.files.folder / "snapshots" / output.facts[0].snapshot).read_bytes() == before
    assert desk.access("NotebookEdit", notebook_path="a.ipynb", new_source="") == EditsPath(opened.path)


def test_the_same_source_keeps_its_outputs(desk):
    opened = Opened(desk, usual())
    assert opened.edit("x = 1\nx", cell_id="load").outcome == "no change"
    assert opened.cells == usual()["cells"]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("minor", [4, 5])
def test_any_run_of_edits_gives_a_valid_file_as_its_own_editor_would_save_it(desk, style, minor):
    chance, contents = random.Random(f"{style} {minor}"), usual(minor)
    contents["cells"][0]["attachments"] = {"p.png": {"image/png": BASE64}}
    opened = Opened(desk, STYLES[style](contents))
    expected = [("markdown", "# Title"), ("code", "x = 1\nx")]
    for _ in range(25):
        names = re.findall(r'<cell id="(.*?)"', render_notebook(opened.path.read_bytes()))
        source = "".join(
            chance.choices(["a", "\n", "é", '"', "\\", "]", "},", "\r\n", "🎉"], k=chance.randrange(8))
        )
        kind, at = chance.choice(["code", "markdown", "raw"]), chance.randrange(-1, len(names))
        mode = chance.choice(["insert", "replace", "delete", "delete"]) if at >= 0 else "insert"
        output = opened.edit(source, cell_id=names[at] if at >= 0 else None, cell_type=kind, edit_mode=mode)
        expected[at + (mode == "insert") : at + 1] = [] if mode == "delete" else [(kind, source)]

        cells = opened.cells
        assert [(cell["cell_type"], "".join(cell["source"])) for cell in cells] == expected
        assert opened.path.read_bytes().decode() == STYLES[style](contents | {"cells": cells})
        if mode == "insert":
            assert output.outcome == f"inserted cell {cells[at + 1].get('id', f'cell-{at + 1}')}"


def test_what_a_library_would_respell_is_kept_byte_for_byte(desk):
    odd = '{"source":"a\\/b \\u003c","cell_type":"raw","metadata":{"n":1.50,"m":1E3,"k":NaN}}'
    target = '{"source": "old", "cell_type": "raw", "metadata": {}}'
    contents = f'{{"metadata":{{"cells":[{target}]}},"cells" : [ {odd} ,{target},  {odd} ],"nbformat":4}}'
    opened = Opened(desk, contents)
    opened.edit("new", cell_id="cell-1")
    assert opened.path.read_text() == contents.replace(f",{target}", f",{target.replace('old', 'new')}")


def test_cells_are_named_by_position_unless_each_has_an_id_of_its_own(desk):
    opened = Opened(desk, book(text("twin", "one"), text("twin", "two")))
    assert opened.refusal(cell_id="twin").endswith("The cells are: cell-0, cell-1.")
    assert "have new names" in opened.edit(cell_id="cell-0", edit_mode="delete").body
    assert opened.cells == [text("twin", "two")]


def test_bad_input_says_what_is_needed(desk):
    opened = Opened(desk, usual())
    assert opened.refusal("x", cell_id="cell-1") == "There is no cell 'cell-1'. The cells are: intro, load."
    assert "Give the cell_id" in opened.refusal("x")
    assert "Give the cell_id" in opened.refusal(edit_mode="delete")
    assert "cell_type" in opened.refusal("x", edit_mode="insert")
    assert "edit_mode" in opened.refusal("x", edit_mode="append")
    assert "cannot be changed as a notebook" in Opened(desk, "<<<<<<< HEAD\n{}").refusal(cell_id="a")


def test_only_the_version_that_was_read_is_changed(desk):
    opened = Opened(desk, usual())
    opened.path.write_text(json.dumps(usual()))
    assert "has changed since" in opened.refusal("x", cell_id="load")
    desk.seen.clear()
    assert "have not read" in opened.refusal("x", cell_id="load")


def test_a_marker_or_a_mask_is_not_written(desk, home):
    desk.files = SessionFiles(home / "session", Masker({"DEPLOY_TOKEN": SECRET}))
    opened = Opened(desk, book(code("a", f"token = '{SECRET}'")))
    assert "stands for a secret" in opened.refusal("key = '[masked: $DEPLOY_TOKEN]'", cell_id="a")
    assert "left out" in opened.refusal("[omitted: 9 lines. Recall e4]", cell_id="a")


def test_an_embedded_image_survives_an_edit_of_its_cell(desk):
    source = f"Old\n![](data:image/png;base64,{BASE64})"
    opened = Opened(desk, book(text("a", source)))
    image = re.search(r"!\[\].*", render_notebook(opened.path.read_bytes()))[0]
    opened.edit(f"New\n{image}", cell_id="a")
    assert opened.cells == [text("a", source.replace("Old", "New"))]
    assert "does not hold" in opened.refusal("![](data:image/png;base64,[data 00000000])", cell_id="a")
