"""A PDF as each page's text, which any model can read, with an image of a page where text is not enough."""

import re
import subprocess
import sys
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

import msgspec

from clew.engine.events import Media
from clew.engine.quoting import counted, one_line
from clew.engine.size.counting import weigh_media
from clew.session.output import Output
from clew.system.environment import child_environment
from clew.system.processes import Processes
from clew.system.threads import Stop
from clew.tools.base import CallContext, ToolError
from clew.tools.media.attach import stored, tokens_of, weight_of
from clew.tools.media.pdf_pages import Answer, Job, Opened, Page, Spans, Unopened

# -P: a file in the user's project must not be imported in place of a library.
_WORKER = (sys.executable, "-P", "-m", "clew.tools.media.pdf_worker")
_SECONDS = 60  # twenty dense pages take about five
_SPAN = r"(\d{1,9})(?:\s*([-\u2013])\s*(\d{1,9})?)?"
_TO_THE_END = 10**9
_FOOTER_TOKENS = 60
_LINE = r"(?m)^$|.{1,300}"  # a longer one is split, so that any budget holds a line


def read_pdf(file: BinaryIO, path: Path, pages: str, offset: int, context: CallContext, stop: Stop) -> Output:
    """`offset` is the line to start from in the first page, for one that is larger than the budget."""
    spans = _parse(pages)
    job = Job(spans, weight_of(context.budget // 2, context))
    with closing(_answers(file, path, job, context, stop)) as answers:
        opened = next(answers)
        if isinstance(opened, Unopened):
            raise ToolError(f"{path} {opened.reason}.")
        assert isinstance(opened, Opened)
        if (furthest := max(first for first, _ in spans)) > opened.pages:
            raise ToolError(f"{path} has {counted(opened.pages, 'page')}, so there is no page {furthest}.")
        spans = [(first, min(last, opened.pages)) for first, last in spans]
        found = (page for page in answers if isinstance(page, Page))
        return _within_budget(found, spans, opened.pages, offset, path.name, context)


def _within_budget(
    pages: Iterator[Page], spans: Spans, total: int, offset: int, name: str, context: CallContext
) -> Output:
    """As many whole pages as fit, or else the start of the first. `spans` are the pages still to be shown."""
    left = context.budget - _FOOTER_TOKENS
    texts: list[str] = []
    media: list[Media] = []
    onward = ""
    for page in pages:
        lines = re.findall(_LINE, context.masker.mask(page.text or "[No text.]"))
        if offset > len(lines):
            raise ToolError(f"Page {page.number} has only {counted(len(lines), 'line')}. Leave out `offset`.")
        continued = f", from line {offset}" if offset > 1 else ""
        heading = f"[Page {page.number} of {total}{continued}]"
        label = f"{name}, page {page.number}"
        images = [stored(page.picture, label, context)] if page.picture and offset == 1 else []
        left -= context.count(heading) + 2 + tokens_of(sum(map(weigh_media, images)), context)
        shown: list[str] = []
        for line in lines[offset - 1 :]:
            left -= context.count(line + "\n")
            if left < 0 and (shown or texts):
                break
            shown.append(line)
        is_whole = offset + len(shown) > len(lines)
        if texts and not is_whole:
            break
        texts.append("\n".join([heading, *shown]))
        media += images
        if not is_whole:
            onward = f", offset={offset + len(shown)}"
            break
        spans, offset = _without_first_page(spans), 1
    outcome = f"{len(texts)} of {counted(total, 'page')}"
    if spans:
        rest = ",".join(f"{first}-{last}" if first < last else str(first) for first, last in spans)
        texts.append(f'[There is more. Read on with pages="{rest}"{onward}.]')
    return Output("\n\n".join(texts), outcome, paged=True, media=tuple(media))


def _without_first_page(spans: Spans) -> Spans:
    (first, last), *later = spans
    return [(first + 1, last), *later] if first < last else later


def _parse(pages: str) -> Spans:
    spans = []
    for part in (pages.strip() or "1-").split(","):
        found = re.fullmatch(_SPAN, part.strip())
        first = int(found[1]) if found else 0
        last = int(found[3] or _TO_THE_END) if found and found[2] else first
        if not 1 <= first <= last:
            raise ToolError(
                f'`pages` is {one_line(pages, 40)!r}. Give "3", "1-5" or "1,4-6", counted from 1.'
            )
        spans.append((first, last))
    return spans


def _answers(
    file: BinaryIO, path: Path, job: Job, context: CallContext, stop: Stop
) -> Generator[Answer, None, None]:
    """At least one. The process works only a little ahead, and ends when this is closed."""
    command = [*_WORKER, msgspec.json.encode(job).decode()]
    env = child_environment(context.env, context.start)
    with (
        closing(Processes()) as processes,
        processes.start(command, Path("/"), env, stdin=file, stderr=subprocess.PIPE) as child,
    ):
        pending = bytearray()
        for chunk in child.output(_SECONDS, stop):
            pending += chunk
            if b"\n" in chunk:
                *lines, pending = pending.split(b"\n")
                yield from (msgspec.json.decode(line, type=Answer) for line in lines)
    if child.exit_code is None:
        raise ToolError(f"{path} was still not read after {_SECONDS} seconds. Try fewer `pages`, or others.")
    if child.exit_code:
        last_line = child.errors.decode(errors="replace").strip().rpartition("\n")[2]
        cause = last_line or f"status {child.exit_code}"
        raise ToolError(f"The PDF reader failed on {path}: {one_line(cause, 200)}. Try other `pages`.")
