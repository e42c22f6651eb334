"""Edit: replace exact text, and leave every byte outside it as it was."""

import io
import re
from bisect import bisect_left
from itertools import chain, islice, pairwise, repeat
from typing import Annotated

from msgspec import Meta, Struct

from clew.engine.markers import masks_in
from clew.engine.masking import Masker
from clew.engine.quoting import counted
from clew.permissions.access import EditsPath
from clew.session.output import Output
from clew.tools.base import CallContext, Tool, ToolError
from clew.tools.files.change import current_version, masked_text_error, refuse_markers, save
from clew.tools.files.lines import excerpt, split_lines
from clew.tools.files.nearest import explain_miss

_SURROUNDING_LINES = 2
_SNIPPET_LINES = 12  # the model wrote the middle itself: it needs to see only how the ends join
_LISTED_LINES = 20


class EditInput(Struct, frozen=True):
    file_path: str
    old_string: Annotated[str, Meta(description="The exact text to replace")]
    new_string: Annotated[str, Meta(description="The text to put in its place")]
    replace_all: bool = False


class EditTool(Tool[EditInput]):
    name = "Edit"
    description = (
        "Replace text in a file that you have read. old_string must match exactly, indentation included, "
        "without Read's line numbers. It must occur once, so add nearby lines until it does, or set "
        "replace_all. Line endings are kept for you. The result shows the edited lines, and further edits "
        "need no new Read."
    )
    brief = "Replace old_string with new_string in a file that you have read. Leave out the line numbers."
    input_type = EditInput

    def access(self, call: EditInput, context: CallContext) -> EditsPath:
        return EditsPath(context.locate(call.file_path))

    async def run(self, call: EditInput, context: CallContext) -> Output:
        if not call.old_string:
            raise ToolError("old_string is empty. Quote the text to replace, or create a file with Write.")
        path = context.locate(call.file_path)
        before, seen = current_version(path, context, one_place=not call.replace_all)
        masker = context.masker
        refuse_markers(call.new_string, before, masker)

        # Read shows CRLF as LF, so that is how text is matched.
        text, old, new = _with_lf(before), _with_lf(call.old_string.encode()), call.new_string.encode()
        starts = _occurrences(_without_secrets(text, masker), old, overlapping=not call.replace_all)
        if not starts:
            shown = masker.mask_bytes(before)
            if masks := [mask for mask in masks_in(call.old_string) if mask.encode() in shown]:
                raise masked_text_error(masks[0])
            explanation = explain_miss(split_lines(shown), old.decode(), _with_lf(new).decode())
            raise ToolError(f"old_string is not in {path}. {explanation}")
        lines = _line_numbers(text, starts)
        if len(starts) > 1 and not call.replace_all:
            raise ToolError(
                f"old_string occurs {len(starts)} times in {path}, at {_listed(lines)}. "
                "Add nearby lines to single one out, or set replace_all."
            )
        after = _replace(before, starts, len(old), new)
        if after == before:
            raise ToolError("new_string is the same as old_string, so nothing would change.")

        outcome = counted(len(starts), "replacement")
        last = lines[0] + new.removesuffix(b"\n").count(b"\n")
        snippet = _snippet(masker.mask_bytes(after), lines[0], last)
        report = f"Edited {context.show(path)}: {outcome} at {_listed(lines)}.\n{snippet}"
        known = seen.known_lines
        if known is not None:  # each replacement within the known lines moves their end
            growth = new.count(b"\n") - old.count(b"\n")
            known = max(known + growth * sum(line <= known for line in lines), 0)
        return save(path, before, after, context, outcome=outcome, report=report, known_lines=known)


def _with_lf(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n")


def _without_secrets(text: bytes, masker: Masker) -> bytes:
    """Overwrites secrets with NULs, which no input holds, so that nothing can match inside one."""
    blanked = bytearray(text)
    for start, end in masker.spans(text, 0, len(text)):
        blanked[start:end] = bytes(end - start)
    return bytes(blanked)


def _occurrences(text: bytes, old: bytes, *, overlapping: bool) -> list[int]:
    starts = []
    start = text.find(old)
    while start >= 0:
        starts.append(start)
        start = text.find(old, start + (1 if overlapping else len(old)))
    return starts


def _line_numbers(text: bytes, starts: list[int]) -> list[int]:
    numbers = [1]
    for previous, start in pairwise([0, *starts]):
        numbers.append(numbers[-1] + text.count(b"\n", previous, start))
    return numbers[1:]


def _listed(lines: list[int]) -> str:
    distinct = list(dict.fromkeys(lines))
    more = " and more" if len(distinct) > _LISTED_LINES else ""
    return f"line{'s' * (len(distinct) > 1)} {', '.join(map(str, distinct[:_LISTED_LINES]))}{more}"


def _replace(contents: bytes, starts: list[int], length: int, new: bytes) -> bytes:
    """`starts` and `length` are measured with each CRLF as one byte."""
    # Where each CRLF lies by that measure. A position moves on by one byte for each CRLF before it.
    crlfs = [match.start() - earlier for earlier, match in enumerate(re.finditer(b"\r\n", contents))]
    pieces, done = [], 0
    for start in starts:
        begin, end = (position + bisect_left(crlfs, position) for position in (start, start + length))
        pieces += [contents[done:begin], _with_endings_of(contents, begin, end, new)]
        done = end
    return b"".join([*pieces, contents[done:]])


def _with_endings_of(contents: bytes, begin: int, end: int, new: bytes) -> bytes:
    """New lines take the endings of those that they replace, in order, and further ones the nearest."""
    if b"\n" not in new or b"\r\n" in new:
        return new
    nearest = contents.find(b"\n", begin)
    if nearest < 0:
        nearest = contents.rfind(b"\n")
    spare = b"\r\n" if contents.endswith(b"\r\n", 0, nearest + 1) else b"\n"
    endings = chain(re.findall(rb"\r?\n", contents[begin:end]), repeat(spare))
    return re.sub(b"\n", lambda _: next(endings), new)


def _snippet(contents: bytes, first: int, last: int) -> str:
    first, last = max(first - _SURROUNDING_LINES, 1), last + _SURROUNDING_LINES
    lines = split_lines(b"".join(islice(io.BytesIO(contents), first - 1, last)))
    return excerpt(lines, first, _SNIPPET_LINES)
