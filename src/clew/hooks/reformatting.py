"""What a hook, such as a formatter, did to a file that the model has just written.

The model is shown a diff. It then knows the new version, up to the point where that diff is cut off or where
its knowledge of the old version ended.
"""

from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

from clew.engine.facts import FileChanged, FileSeen
from clew.session.output import Output
from clew.tools.base import CallContext
from clew.tools.files.contents import digest, small_text_file
from clew.tools.files.lines import split_lines

_LARGEST = 4 << 20  # bytes; both versions are held as lists of lines
_MOST_COMPARED = 5_000  # lines from the first change to the last: difflib's time grows with their square
_MOST_TOKENS = 1_000
_REMARK_TOKENS = 60
_MOST_REMOVED = 10  # lines of each hunk: it is the new text that an edit must match
_PATCH_CONTEXT = 3  # lines, as in any unified diff


class _Hunk(Struct, frozen=True):
    old: range
    new: range
    """Indexes of lines, in each version."""


class Written(Struct, frozen=True):
    """A file as a tool left it."""

    seen: FileSeen
    contents: bytes
    snapshot: str | None

    @classmethod
    def by(cls, output: Output) -> Self | None:
        """None if the file cannot be compared, or has already changed again."""
        seen = next((fact for fact in output.facts if isinstance(fact, FileSeen)), None)
        snapshot = next((fact.snapshot for fact in output.facts if isinstance(fact, FileChanged)), None)
        contents = small_text_file(Path(seen.path), _LARGEST) if seen else None
        if seen is None or contents is None or digest(contents) != seen.digest:
            return None
        return cls(seen, contents, snapshot)

    def with_changes(self, output: Output, context: CallContext) -> Output:
        """The output, followed by whatever has happened to the file since."""
        path = Path(self.seen.path)
        now = small_text_file(path, _LARGEST)
        if now == self.contents or isinstance(output.body, Path):
            return output
        if now is None:
            remark = f"[A hook then removed {context.show(path)}, or made it binary or very large.]"
            return replace(output, body=f"{output.body}\n{remark}")
        old, new = (_lines(contents, context) for contents in (self.contents, now))
        hunks = _hunks(old, new)
        opening = (
            f"{output.body}\n[A hook then changed {context.show(path)}. You can edit it without a new Read."
        )
        left = context.budget - context.count(opening) - _REMARK_TOKENS
        rows, shown_to = _diff(old, new, hunks, min(left, _MOST_TOKENS), context)
        text = [opening + ("]" if hunks else " Only its line endings or encoding differ.]"), *rows]
        if shown_to is not None:
            text.append(
                f"[More has changed, from line {shown_to + 1} on. Read that part before you edit it.]"
            )
        limits = [each for each in (shown_to, _moved(self.seen.known_lines, hunks)) if each is not None]
        seen = FileSeen(self.seen.path, digest(now), min(limits, default=None))
        facts = tuple(seen if fact == self.seen else fact for fact in output.facts)
        # Paged, so that no later cut can hide what the fact says was shown.
        return replace(output, body="\n".join(text), facts=facts, paged=left > 0)


def structured_patch(written: Written | None, context: CallContext) -> list[dict[str, Any]]:
    """The tool's own change. It is empty for a new file, and for one too large to compare."""
    if not (written and written.snapshot):
        return []
    if (before := small_text_file(context.files.snapshot_path(written.snapshot), _LARGEST)) is None:
        return []
    old, new = _lines(before, context), _lines(written.contents, context)
    groups: list[list[_Hunk]] = []
    for hunk in _hunks(old, new):
        if not groups or hunk.old.start - groups[-1][-1].old.stop > 2 * _PATCH_CONTEXT:
            groups.append([])
        groups[-1].append(hunk)
    return [_patch_entry(old, new, group) for group in groups]


def _patch_entry(old: list[str], new: list[str], group: list[_Hunk]) -> dict[str, Any]:
    start = done = max(group[0].old.start - _PATCH_CONTEXT, 0)
    lines = []
    for hunk in group:
        lines += [f" {line}" for line in old[done : hunk.old.start]]
        lines += [*(f"-{old[at]}" for at in hunk.old), *(f"+{new[at]}" for at in hunk.new)]
        done = hunk.old.stop
    lines += [f" {line}" for line in old[done : done + _PATCH_CONTEXT]]
    return {
        "oldStart": start + 1,
        "oldLines": sum(line[0] != "+" for line in lines),
        "newStart": start + 1 + group[0].new.start - group[0].old.start,
        "newLines": sum(line[0] != "-" for line in lines),
        "lines": lines,
    }


def _lines(contents: bytes, context: CallContext) -> list[str]:
    return split_lines(context.masker.mask_bytes(contents))


def _hunks(old: list[str], new: list[str]) -> list[_Hunk]:
    start = _agreeing(old, new)
    same_end = _agreeing(old[start:][::-1], new[start:][::-1])
    old, new = old[start : len(old) - same_end], new[start : len(new) - same_end]
    if max(len(old), len(new)) > _MOST_COMPARED:
        return [_Hunk(range(start, start + len(old)), range(start, start + len(new)))]
    return [
        _Hunk(range(start + old_from, start + old_to), range(start + new_from, start + new_to))
        for kind, old_from, old_to, new_from, new_to in SequenceMatcher(None, old, new).get_opcodes()
        if kind != "equal"
    ]


def _agreeing(old: list[str], new: list[str]) -> int:
    differing = (at for at, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(differing, min(len(old), len(new)))


def _diff(
    old: list[str], new: list[str], hunks: list[_Hunk], tokens: int, context: CallContext
) -> tuple[list[str], int | None]:
    """The rows that fit. If that is not all, also how many lines of the new version they account for."""
    shown: list[str] = []
    for row, accounted in _rows(old, new, hunks):
        if (tokens := tokens - context.count(row) - 1) < 0:
            return shown, accounted
        shown.append(row)
    return shown, None


def _rows(old: list[str], new: list[str], hunks: list[_Hunk]) -> Iterator[tuple[str, int]]:
    """Each row, and the lines of the new version that are settled before it."""
    for hunk in hunks:
        start = hunk.new.start
        yield f"@@ -{hunk.old.start + 1},{len(hunk.old)} +{start + 1},{len(hunk.new)} @@", start
        if start:  # an insertion is otherwise placed by its number alone
            yield f" {new[start - 1]}", start
        yield from ((f"-{old[at]}", start) for at in hunk.old[:_MOST_REMOVED])
        if len(hunk.old) > _MOST_REMOVED:
            yield f"[and {len(hunk.old) - _MOST_REMOVED} more removed]", start
        yield from ((f"+{new[at]}", at) for at in hunk.new)


def _moved(known: int | None, hunks: list[_Hunk]) -> int | None:
    """Where the end of the known lines lies in the new version."""
    if known is None:
        return None
    last = next((hunk for hunk in reversed(hunks) if hunk.old.start < known), None)
    return last.new.stop + max(known - last.old.stop, 0) if last else known
