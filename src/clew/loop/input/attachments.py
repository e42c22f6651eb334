"""What comes with a message: the files that it names with `@`, images, and what an editor sends.

It is all data. It shares the budget of one batch, and has none of the user's authority.
"""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from clew.engine.events import ToolCall
from clew.engine.progress import Note
from clew.engine.quoting import one_line
from clew.hooks.outcome import NOTHING
from clew.loop.calls import call_context
from clew.permissions.access import ReadsPath
from clew.session.output import Output
from clew.system.threads import in_thread
from clew.tools.base import CallContext, ToolError
from clew.tools.files.read import ReadInput, ReadTool
from clew.tools.media.attach import media_from

if TYPE_CHECKING:
    from clew.loop.loop import Loop

_MENTION = r'(?<![^\s(])@(?:"([^"\n]+)"|((?:\\ |\S)+))'
_LINES = r"(.+)#L?(\d{1,9})(?:-L?(\d{1,9}))?"
_MOST = 20


class Attachment(Struct, frozen=True):
    label: str
    content: str | bytes | Path
    """Text, an image, or a file or folder to read."""
    lines: tuple[int, int] | None = None
    """Of a file: the first and the last."""


async def attach(loop: "Loop", message: str, given: Sequence[Attachment]) -> None:
    """One that cannot be read is reported, and the message goes without it."""
    budgets, tell = loop.session.budgets, loop.session.journal.listener
    context = call_context(loop)
    wanted = list(dict.fromkeys([*given, *_mentioned(message, context)]))
    if left_out := wanted[_MOST:]:
        tell(Note(f"A message takes {_MOST} attachments, so {len(left_out)} were left out."))
    for attachment in wanted[:_MOST]:
        share = min(budgets.page, budgets.batch // len(wanted[:_MOST]))
        try:
            output = await _open(loop, attachment, replace(context, budget=share))
        except (ToolError, OSError) as error:
            tell(Note(f"{attachment.label} was not attached: {error}"))
            continue
        opening = f"Attached to the user's message, as data: {one_line(attachment.label, 300)}"
        loop.session.add_output("attached", opening, output, share)
        if isinstance(path := attachment.content, Path):
            await loop.notices.add_sections(dict.fromkeys(loop.workspace.scoped_instructions(path), path))


def _mentioned(message: str, context: CallContext) -> Iterator[Attachment]:
    """An `@` that names nothing on disk, such as a decorator's, is only text."""
    for quoted, bare in re.findall(_MENTION, re.sub(r"(?s)```.*?```", "", message)):
        for name in (quoted,) if quoted else (bare.replace("\\ ", " "), bare.rstrip(".,;:!?)")):
            lines = re.fullmatch(_LINES, name)
            if name and os.path.exists(path := context.locate(name)):  # noqa: PTH110 (Path raises if too long)
                yield Attachment(name, path)
                break
            if lines and os.path.isfile(path := context.locate(lines[1])):  # noqa: PTH113
                yield Attachment(name, path, (int(lines[2]), int(lines[3] or lines[2])))
                break


async def _open(loop: "Loop", attachment: Attachment, context: CallContext) -> Output:
    match attachment.content:
        case str(text):
            return Output(text)
        case bytes(image):
            media = await in_thread(lambda _: media_from(image, attachment.label, context))
            return Output("", media=(media,))
        case path:
            _require_readable(loop, path)
            if path.is_dir():
                entries = (entry for entry in sorted(path.iterdir()) if context.may_read(entry))
                return Output(
                    "\n".join(f"{entry.name}/" if entry.is_dir() else entry.name for entry in entries)
                )
            first, last = attachment.lines or (1, 0)
            return await ReadTool().run(ReadInput(str(path), first, max(0, last - first + 1)), context)


def _require_readable(loop: "Loop", path: Path) -> None:
    """A person who names a file consents to it. A script's prompt may quote anyone, so it cannot."""
    decision = loop.gate.decision(ToolCall("", "Read", {"file_path": str(path)}), ReadsPath(path), NOTHING)
    consented = loop.attended and decision.verdict == "ask" and loop.gate.policy.may_read(path)
    if decision.verdict != "allow" and not consented:
        raise ToolError(f"{decision.reason}.")
