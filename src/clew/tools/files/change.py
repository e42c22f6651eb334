"""What Edit and Write share: no change replaces what the model has not seen, and each can be undone."""

import os
from contextlib import nullcontext
from pathlib import Path
from stat import S_IMODE

from msgspec.structs import replace

from clew.engine.facts import FileChanged, FileSeen
from clew.engine.markers import markers_in, masks_in
from clew.engine.masking import Masker
from clew.session.output import Output
from clew.system import folders
from clew.system.atomic import write_atomically
from clew.tools.base import CallContext, ToolError
from clew.tools.files.contents import LARGEST_EDITED, digest, is_binary
from clew.tools.files.paths import require_file
from clew.workspace.memory import crowding, stamped

_HARD_LINKS = "\n[The file was replaced, not rewritten: its other hard links keep the old contents.]"


def current_version(path: Path, context: CallContext, *, one_place: bool = False) -> tuple[bytes, FileSeen]:
    """The contents of a file that may be changed, and how much of them the model knows.

    A change in `one_place` of the memory's index needs no Read: the model has the index in its context, and
    whatever another session has added since is kept.
    """
    status = require_file(path, context)
    if not status.st_mode & 0o222 or not os.access(path, os.W_OK):  # a rename would get past either
        raise ToolError(
            f"{path} is read-only. That may be deliberate: ask the user before changing its mode."
        )
    if status.st_size > LARGEST_EDITED:
        raise ToolError(f"{path} is over {LARGEST_EDITED >> 20} MB. Change it with Bash.")
    contents = path.read_bytes()
    if is_binary(contents):
        raise ToolError(f"{path} is binary, or UTF-16 text. Change it with Bash.")
    current = FileSeen(os.path.realpath(path), digest(contents))
    if not contents:
        return contents, current
    seen = context.seen.get(current.path)
    is_index = context.memory and context.memory.is_index(Path(current.path))
    if seen and seen.digest == current.digest:
        return contents, seen
    if one_place and is_index:
        return contents, replace(current, known_lines=0)
    raise (
        _stale(path) if seen else ToolError(f"You have not read {path}. Read it first, then make the change.")
    )


def _stale(path: Path) -> ToolError:
    return ToolError(f"{path} has changed since you last read it. Read it again, then make the change.")


def masked_text_error(mask: str) -> ToolError:
    return ToolError(
        f"The text holds {mask}, which only stands for a secret that you are not shown. To keep the secret, "
        "use Edit on the text before or after it, and leave the mask out of both strings. "
        "To write the secret, use the variable in Bash."
    )


def refuse_markers(text: str, before: bytes, masker: Masker) -> None:
    """A mask or a stub is no real text. It may be written only to a file that already holds the same one."""
    for mask in masks_in(text):
        # If the file holds the secret too, there is no telling which of the two the model means.
        literal, shown = before.count(mask.encode()), masker.mask_bytes(before).count(mask.encode())
        if not literal or shown != literal:
            raise masked_text_error(mask)
    for marker in markers_in(text):
        if marker.encode() not in before:
            raise ToolError(
                f"The new text holds {marker}, which only stands for text that was left out of your context. "
                "Get the real text with Read or Recall, and use that."
            )


def save(
    path: Path,
    before: bytes | None,
    after: bytes,
    context: CallContext,
    *,
    outcome: str,
    report: str,
    known_lines: int | None = None,
) -> Output:
    """Replaces `before`, which is None for a new file. The change is logged before it is made."""
    target = Path(os.path.realpath(path))
    memory = context.memory if context.memory and context.memory.holds(target) else None
    is_error = False
    if memory and memory.is_index(target):
        advice, is_error = crowding(after)
        report += f"\n[{advice}]" if advice else ""
        outcome = "Saved, but over the limit" if is_error else outcome
    elif memory and target.suffix == ".md" and (dated := stamped(after)) != after:
        after, report = dated, f"{report}\n[`modified` in its frontmatter is set to the time.]"
    snapshot = None if before is None else context.files.keep_snapshot(before)
    seen = FileSeen(str(target), digest(after), known_lines)
    with memory.locked() if memory else nullcontext():
        # Under the lock this is exact. Without one it leaves another writer the shortest gap there can be.
        if (target.read_bytes() if os.path.lexists(target) else None) != before:
            raise _stale(path)
        if before is None:
            changed = FileChanged(seen.path, digest=seen.digest, folders=folders.make_for(target))
        else:
            status = target.stat()
            changed = FileChanged(seen.path, snapshot, digest=seen.digest, mode=S_IMODE(status.st_mode))
            if status.st_nlink > 1:  # writing in place is not atomic, and would alter a package cache
                report += _HARD_LINKS
        context.before_change(changed)
        write_atomically(target, after)
    return Output(report, outcome, is_error=is_error, facts=(changed, seen))
