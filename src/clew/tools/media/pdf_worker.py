"""The process that opens a PDF, which is its standard input. Its one argument is the job.

PDFium is not thread-safe, and a PDF is a program of sorts: it can crash its reader, hang it or fill memory.
"""

import resource
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice

import msgspec
import pypdfium2 as pdfium
from pypdfium2 import raw

from clew.tools.media.images import encoded, fitted
from clew.tools.media.pdf_pages import MOST_PAGES, Answer, Job, Opened, Page, Unopened
from clew.tools.media.picture import Picture

_MEMORY = 2 << 30
_MOST_PIXELS_PER_POINT = 4
_AMONG_OTHERS = 1_600  # patches: a letter or A4 page at 110 dpi, where ordinary print can be read
_LITTLE_TEXT = 200  # characters: a title, or a scanner's stamp
_FIGURE = 0.05  # of the page: more than a logo takes
_DRAWING = 20  # shapes: more than the rules of a header and footer, and few for a chart or a table


def answers(job: Job) -> Iterator[Answer]:
    try:
        document = pdfium.PdfDocument(sys.stdin.buffer)
    except pdfium.PdfiumError as error:
        locked = error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
        yield Unopened(
            "is encrypted, and needs a password. Ask the user for a copy without one"
            if locked
            else "is broken, or is not a PDF. If it was downloaded, it may have been cut short"
        )
        return
    document.init_forms()
    yield Opened(total := len(document))
    wanted = (number for first, last in job.spans for number in range(first, min(last, total) + 1))
    numbers = list(islice(wanted, MOST_PAGES))
    for number in numbers:
        try:
            with closing(document[number - 1]) as page:
                yield _read(page, number, job.patches, alone=len(numbers) == 1)
        except pdfium.PdfiumError:
            yield Page(number, "[This page is damaged, and cannot be read.]")


def _read(page: pdfium.PdfPage, number: int, patches: int, *, alone: bool) -> Page:
    # PDFium marks a word that is hyphenated across two lines with a control character.
    text = "\n".join(page.get_textpage().get_text_bounded().replace("\x02", "").strip().splitlines())
    if alone or _shows_more_than(text, page):
        return Page(number, text, _render(page, patches if alone else min(patches, _AMONG_OTHERS)))
    return Page(number, text)


def _shows_more_than(text: str, page: pdfium.PdfPage) -> bool:
    """Whether the text leaves something out: a scan, a figure, or what is filled into a form."""
    if page.pdf.formenv and raw.FPDFPage_GetAnnotCount(page):
        return True
    width, height = page.get_size()
    shapes, covered = 0, 0.0
    for item in page.get_objects():
        if not text or (len(text) < _LITTLE_TEXT and item.type != raw.FPDF_PAGEOBJ_TEXT):
            return True
        shapes += item.type in (raw.FPDF_PAGEOBJ_PATH, raw.FPDF_PAGEOBJ_SHADING)
        if item.type == raw.FPDF_PAGEOBJ_IMAGE:
            covered += _area(item)
        if shapes >= _DRAWING or covered >= width * height * _FIGURE:
            return True
    return False


def _area(item: pdfium.PdfObject) -> float:
    """An image is a unit square, stretched by its own matrix and that of each form around it."""
    matrix = item.get_matrix()
    stretch: float = abs(matrix.a * matrix.d - matrix.b * matrix.c)
    return stretch * _area(item.container) if item.container else stretch


def _render(page: pdfium.PdfPage, patches: int) -> Picture:
    width, height = page.get_size()
    size = fitted((width * _MOST_PIXELS_PER_POINT, height * _MOST_PIXELS_PER_POINT), patches)
    bitmap = page.render(scale=min(size[0] / width, size[1] / height))
    return encoded(bitmap.to_pil().crop((0, 0, min(size[0], bitmap.width), min(size[1], bitmap.height))))


if __name__ == "__main__":
    with suppress(ValueError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY, _MEMORY))
    for answer in answers(msgspec.json.decode(sys.argv[1], type=Job)):
        sys.stdout.buffer.write(msgspec.json.encode(answer) + b"\n")
        sys.stdout.flush()
