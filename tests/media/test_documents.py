"""What Read makes of a PDF or a notebook."""

import json
import re

import pytest

from clew.engine.masking import Masker
from clew.engine.size.counting import weigh_media
from clew.tools.files.contents import digest_of
from clew.tools.files.read import read_whole
from support.media import CHART, LOGO, SCAN, pdf, written


def text_page(number, lines=8):
    return written(*(f"Line {line} of sheet {number} has a few plain words in it" for line in range(lines)))


def pages_in(output):
    return [int(number) for number in re.findall(r"\[Page (\d+) of", output.body)]


def test_a_pdf_gives_twenty_pages_of_text_and_the_way_on(read, project):
    output = read("book.pdf", pdf(*map(text_page, range(1, 46))))
    assert pages_in(output) == list(range(1, 21))
    assert "[Page 2 of 45]\nLine 0 of sheet 2 has a few plain words in it\nLine 1 of" in output.body
    assert output.body.endswith('Read on with pages="21-45".]')
    assert (output.outcome, output.media) == ("20 of 45 pages", ())
    assert output.facts[0].digest == digest_of(project / "book.pdf")
    assert read_whole(project / "book.pdf", 1_000_000) is None


@pytest.mark.parametrize(
    ("pages", "numbers"),
    [("2", [2]), (2, [2]), (" 2 - 3", [2, 3]), ("4-", [4, 5]), ("4-99", [4, 5]), ("5, 1-2", [5, 1, 2])],
)
def test_pages_are_chosen_as_people_write_them(read, pages, numbers):
    output = read("a.pdf", pdf(*map(text_page, range(5))), pages=pages)
    assert pages_in(output) == numbers
    assert "Read on" not in output.body


def test_pages_that_make_no_sense_are_refused(read):
    read("a.pdf", pdf(text_page(1), text_page(2)))
    for pages in ("0", "3-1", "all", "1,,2", "-2"):
        assert "counted from 1" in read.refusal("a.pdf", pages=pages)
    assert "has 2 pages, so there is no page 3" in read.refusal("a.pdf", pages="1,3")
    assert "has only 8 lines" in read.refusal("a.pdf", offset=9)
    assert "not a PDF" in read.refusal("a.txt", b"text", pages="1")


def test_a_page_comes_as_an_image_too_where_text_is_not_enough(read):
    text = text_page(1)
    pages = [text, SCAN, f"{text} {CHART}", f"{text} {SCAN}", f"{text} {LOGO}", "", written("A title")]
    output = read("a.pdf", pdf(*pages))
    assert [media.label for media in output.media] == [f"a.pdf, page {number}" for number in (2, 3, 4)]
    assert "[Page 2 of 7]\n[No text.]" in output.body
    scan = read.image("a.pdf", pages="2")
    assert (scan.getpixel((50, 50)), scan.getpixel((50, scan.height - 50))) == ((255, 255, 255), (255, 0, 0))
    assert scan.width > output.media[0].width
    assert read.image("a.pdf", pages="1").convert("L").getextrema()[0] < 100


@pytest.mark.parametrize("budget", [700, 3_000])
def test_following_the_way_on_gives_every_line_once_within_the_budget(read, project, budget):
    pages = [text_page(0, 60), f"{text_page(1)} {CHART}", text_page(2, 60), text_page(3)]
    (project / "a.pdf").write_bytes(pdf(*pages))
    read.budget, arguments, lines, images = budget, {}, [], []
    while True:
        output = read("a.pdf", **arguments)
        assert (
            read.meter.count(output.body) + read.meter.tokens(sum(map(weigh_media, output.media))) <= budget
        )
        lines += re.findall(r"Line \d+ of sheet \d", output.body)
        images += [media.label for media in output.media]
        if not (onward := re.search(r'Read on with pages="(.+)"(?:, offset=(\d+))?', output.body)):
            break
        arguments = {"pages": onward[1], "offset": onward[2]}
    assert lines == re.findall(r"Line \d+ of sheet \d", " ".join(pages))
    assert images.count("a.pdf, page 2") == 1


@pytest.mark.parametrize("size", [(14_400, 14_400), (3, 14_400), (10, 10)])
def test_a_page_of_any_size_gives_an_image_that_providers_take(read, size):
    assert max(read.image("a.pdf", pdf(SCAN, size=size)).size) <= 2000


def test_a_pdf_that_cannot_be_opened_says_why(read):
    assert "is encrypted" in read.refusal("a.pdf", pdf(text_page(1), locked=True))
    for contents in (pdf(text_page(1))[:60], b"%PDF-1.7\n", b"\0\1\2"):
        assert "is broken" in read.refusal("a.pdf", contents)
    assert read("a.pdf", b"<h1>Not Found</h1>").body == "1\t<h1>Not Found</h1>"


def test_a_damaged_page_costs_only_itself(read):
    output = read("a.pdf", pdf(text_page(1), text_page(2)).replace(b"[3 0 R", b"[9 0 R"))
    assert "This page is damaged" in output.body
    assert "of sheet 2" in output.body


def test_a_file_in_the_project_is_not_imported_by_the_reader(read, project):
    (project / "pypdfium2.py").write_text("raise SystemExit(1)")
    read.env = read.env | {"PYTHONPATH": "."}
    assert "of sheet 1" in read("a.pdf", pdf(text_page(1))).body


def test_a_reader_that_fails_costs_only_the_call(read, home):
    (home / "pypdfium2.py").write_text("import os; os.kill(os.getpid(), 9)")
    read.env = read.env | {"PYTHONPATH": str(home)}
    assert "The PDF reader failed" in read.refusal("a.pdf", pdf(text_page(1)))


def test_a_secret_is_masked_even_where_a_long_line_is_split(read):
    secret = "Zq8Lm2Xv9Kd4Rt7Wp3Yh"
    read.files.masker = Masker({"SERVICE_TOKEN": secret})
    body = read("a.pdf", pdf(written("i" * 290 + secret), size=(3000, 792))).body
    assert "masked" in body.replace("\n", "")
    assert secret[:8] not in body


def notebook(cells):
    cell = {"cell_type": "code", "metadata": {}, "execution_count": 1}
    outputs = [{"output_type": "stream", "name": "stdout", "text": ["printed\n"]}]
    made = [cell | {"id": f"c{n}", "source": [f"x = {n}"], "outputs": outputs} for n in range(cells)]
    return json.dumps({"cells": made, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}).encode()


def test_a_notebook_is_paged_as_cells_and_counts_as_read(read, project):
    whole = read("a.ipynb", notebook(50))
    assert all(words in whole.body for words in ("c49", "\tx = 49", "printed"))
    assert "output_type" not in whole.body
    assert read_whole(project / "a.ipynb", 100_000) == (whole.body, whole.facts[0])
    read.budget = 300
    first = read("a.ipynb")
    (seen,) = first.facts
    assert seen.digest == digest_of(project / "a.ipynb")
    assert f"offset={seen.known_lines + 1}" in first.body
    assert read("a.ipynb", offset=seen.known_lines + 1).body.split("\n")[0] in whole.body.split("\n")


def test_a_broken_notebook_is_shown_as_text(read):
    assert read("a.ipynb", b'<<<<<<< HEAD\n{"cells": [').body == '1\t<<<<<<< HEAD\n2\t{"cells": ['
