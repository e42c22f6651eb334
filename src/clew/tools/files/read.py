"""Read: a page of a file, and a record of which version was seen and how much of it.

A notebook is paged as its cells. Images and PDFs are handed to modules of their own.
"""

import os
from contextlib import suppress
from functools import partial
from io import BufferedReader, BytesIO
from pathlib import Path
from typing import Annotated, Any, BinaryIO

from msgspec import Meta, Struct
from msgspec.structs import replace

from clew.engine.facts import FileSeen
from clew.engine.masking import NO_SECRETS, Masker
from clew.permissions.access import ReadsPath
from clew.providers.variables import whole_number
from clew.session.output import Output
from clew.system.threads import Stop, in_thread
from clew.tools.base import CallContext, Tool, ToolError
from clew.tools.files.contents import (
    SNIFFED,
    digest,
    digest_of_open,
    is_binary,
    is_image,
    is_notebook,
    is_pdf,
    small_text_file,
)
from clew.tools.files.lines import numbered, split_lines
from clew.tools.files.paging import Page, Pager
from clew.tools.files.paths import require_file

_READ_AT_ONCE = 1 << 18  # bytes: up to this, reading takes less time than starting a thread
_LARGEST_NOTEBOOK = 64 << 20  # it is parsed whole. A larger one is paged as the JSON that it is


class ReadInput(Struct, frozen=True):
    file_path: str
    offset: Annotated[int, Meta(ge=0, description="First line, counted from 1")] = 1
    limit: Annotated[int, Meta(ge=0, description="Number of lines")] = 0
    column: Annotated[int, Meta(ge=0, description="Only to continue a line that was too long")] = 0
    pages: Annotated[str, Meta(description='Of a PDF, such as "1-5". At most 20')] = ""


class ReadTool(Tool[ReadInput]):
    name = "Read"
    description = (
        "Read a text file, image, PDF or notebook. "
        "Each line comes after its number and a tab, which are not part of the file. "
        "A long file comes a page at a time, with the offset of the next. Paths may be absolute, or relative "
        "to the working directory. Read several files at once by making several calls in one reply."
    )
    brief = "Read a file. Each line comes after its number and a tab."
    input_type = ReadInput

    def parse(self, arguments: dict[str, Any]) -> ReadInput:
        pages = arguments.get("pages")
        return super().parse(arguments | {"pages": str(pages or "")} if isinstance(pages, int) else arguments)

    def access(self, call: ReadInput, context: CallContext) -> ReadsPath:
        return ReadsPath(context.locate(call.file_path))

    async def run(self, call: ReadInput, context: CallContext) -> Output:
        path = context.locate(call.file_path)
        size = require_file(path, context).st_size
        with path.open("rb") as file:
            start = os.pread(file.fileno(), SNIFFED, 0)
            if is_pdf(path, start):
                return await in_thread(partial(_read_pdf, file, path, call, context))
            if call.pages:
                raise ToolError(f"{path} is not a PDF, so it has no `pages`. Leave that out.")
            if is_image(path, start):
                return await in_thread(lambda _: _read_image(file, path, size, context))
            if is_binary(start):
                raise ToolError(
                    f"{path} is binary, or UTF-16 text. Read shows UTF-8 text, images and PDFs. "
                    "With Bash, try `file`, `xxd` or `iconv`."
                )
            read = partial(_read_text, file, path, size, call, context)
            return read(Stop()) if size <= _READ_AT_ONCE else await in_thread(read)


def read_whole(path: Path, max_bytes: int, masker: Masker = NO_SECRETS) -> tuple[str, FileSeen] | None:
    """Numbered lines, as Read gives them. None if the file is gone, is not text or is larger."""
    contents = small_text_file(path, max_bytes)
    if contents is None or is_pdf(path, contents) or is_image(path, contents):
        return None
    shown = _as_cells(contents, masker) if is_notebook(path) else contents
    return numbered(split_lines(masker.mask_bytes(shown))), FileSeen(os.path.realpath(path), digest(contents))


def _version(file: BufferedReader, path: Path) -> FileSeen:
    """Taken before the file is read, so that a change made meanwhile counts as unseen."""
    return FileSeen(os.path.realpath(path), digest_of_open(file), known_lines=0)


def _read_pdf(file: BufferedReader, path: Path, call: ReadInput, context: CallContext, stop: Stop) -> Output:
    from clew.tools.media.pdf import read_pdf

    version = _version(file, path)
    return replace(read_pdf(file, path, call.pages, max(call.offset, 1), context, stop), facts=(version,))


def _read_image(file: BufferedReader, path: Path, size: int, context: CallContext) -> Output:
    from clew.tools.media.attach import read_image

    version = _version(file, path)
    return replace(read_image(file, path, size, context), facts=(version,))


def _read_text(
    file: BufferedReader, path: Path, size: int, call: ReadInput, context: CallContext, stop: Stop
) -> Output:
    version = _version(file, path)
    text: BinaryIO = file
    if is_notebook(path) and size <= _LARGEST_NOTEBOOK:
        cells = _as_cells(file.read(), context.masker)
        text, size = BytesIO(cells), len(cells)
    most = whole_number(context.env, "CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS") or context.budget
    pager = Pager(text, size, min(most, context.budget), context.count, context.masker, stop)
    page = pager.page(max(call.offset, 1), call.column, call.limit)
    seen = replace(version, known_lines=_known_lines(version, page, context))
    return Output(page.text, page.outcome, facts=(seen,), paged=True)


def _as_cells(contents: bytes, masker: Masker) -> bytes:
    """What is not a valid notebook is shown as it is, so that it can be mended."""
    from clew.tools.notebooks.text import render_notebook

    with suppress(ValueError):
        # Masked first, since a long output is cut, and the cut could split a secret.
        return render_notebook(masker.mask_bytes(contents)).encode()
    return contents


def _known_lines(version: FileSeen, page: Page, context: CallContext) -> int | None:
    """The lines from the top that have been shown without a gap. None once that is all of them."""
    earlier = context.seen.get(version.path)
    known = earlier.known_lines if earlier and earlier.digest == version.digest else 0
    if known is not None and page.whole_lines.start <= known + 1:
        known = max(known, page.whole_lines.stop - 1)
    return None if known == page.total else known
