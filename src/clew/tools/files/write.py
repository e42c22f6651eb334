"""Write: a new file, or a new version of one that keeps the form in which it was saved."""

import codecs
import io
import os
from collections import defaultdict, deque

from msgspec import Struct

from clew.engine.quoting import counted
from clew.permissions.access import EditsPath
from clew.session.output import Output
from clew.tools.base import CallContext, Tool, ToolError
from clew.tools.files.change import current_version, refuse_markers, save
from clew.tools.files.lines import split_lines


class WriteInput(Struct, frozen=True):
    file_path: str
    content: str


class WriteTool(Tool[WriteInput]):
    name = "Write"
    description = (
        "Create a file, with any missing folders, or replace one that you have read in full. "
        "To change part of a file, use Edit."
    )
    brief = "Create a file with the given content."
    input_type = WriteInput

    def access(self, call: WriteInput, context: CallContext) -> EditsPath:
        return EditsPath(context.locate(call.file_path))

    async def run(self, call: WriteInput, context: CallContext) -> Output:
        path, content = context.locate(call.file_path), call.content.encode()
        size = counted(len(split_lines(content)), "line")
        # `missing/../file` does not exist as written, yet leads to a file that may.
        if not os.path.lexists(os.path.realpath(path)):
            if call.file_path.endswith("/"):
                raise ToolError(f"{call.file_path} names a directory. Give a file's path, or use mkdir.")
            refuse_markers(call.content, b"", context.masker)
            report = f"Created {context.show(path)} ({size})."
            return save(path, None, content, context, outcome=f"created, {size}", report=report)

        before, seen = current_version(path, context)
        if seen.known_lines is not None:
            raise ToolError(
                f"You have read only part of {path}, and Write would discard the rest. "
                f"Use Edit, or first Read on from offset={seen.known_lines + 1}."
            )
        refuse_markers(call.content, before, context.masker)
        after = _in_form_of(before, content)
        if after == before:
            return Output(f"{context.show(path)} already has this content.", "no change", facts=(seen,))
        report = f"Replaced {context.show(path)} ({size})."
        return save(path, before, after, context, outcome=f"replaced, {size}", report=report)


def _in_form_of(before: bytes, content: bytes) -> bytes:
    """Give back what Read does not show: a BOM, line endings, and bytes that are not UTF-8.

    A line that the model kept gets its own bytes again, and a new line gets the file's usual ending.
    """
    bom = codecs.BOM_UTF8 if before.startswith(codecs.BOM_UTF8) else b""
    usual = b"\r\n" if 2 * before.count(b"\r\n") > before.count(b"\n") else b"\n"
    originals: defaultdict[bytes, deque[bytes]] = defaultdict(deque)
    for line in io.BytesIO(before.removeprefix(bom)):
        originals[line.decode(errors="replace").encode().replace(b"\r\n", b"\n")].append(line)
    lines = [bom]
    for line in io.BytesIO(content.removeprefix(bom)):
        if same := originals.get(line):
            lines.append(same.popleft())
        else:
            lines.append(line if line.endswith(b"\r\n") else line.replace(b"\n", usual))
    return b"".join(lines)
