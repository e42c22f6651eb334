"""Stands in for the disk: the preamble, skills and files to reload, as far as a recording shows them."""

import re
from itertools import islice

from clew.engine.events import Notice, Preamble, Section, ToolCall, ToolResult
from clew.engine.facts import FileChanged, FileSeen
from clew.engine.handoff.surroundings import CANDIDATE_FILES, RESTORED_BYTES, Surroundings, WorkingFile
from clew.engine.rewrites.compaction import WORKING_FILES
from clew.engine.state import IN_USE_KINDS, State
from clew.tools.files.lines import numbered

_NUMBERED = re.compile(r"(?m)^ *\d+(?:\t|→)(.*)$")


class RecordedDisk:
    def __init__(self, preamble: Preamble) -> None:
        self.standing = preamble
        self._in_use: dict[tuple[str, str], Section] = {}
        self._texts: dict[str, str] = {}

    def note(self, call: ToolCall, result: ToolResult) -> None:
        for fact in result.facts:
            if isinstance(fact, FileChanged):
                self._keep(fact.path, _edited(self._texts.get(fact.path), call))
            elif isinstance(fact, FileSeen) and len(result.facts) == 1 and _is_whole(call):
                # Only pi's `read` gives bare text. From others, unnumbered text is a remark: "unchanged".
                text = result.text if call.name == "read" else "\n".join(_NUMBERED.findall(result.text))
                self._keep(fact.path, text or self._texts.get(fact.path))

    def note_notice(self, notice: Notice) -> None:
        if notice.kind in IN_USE_KINDS:
            key = notice.kind, notice.name
            self._in_use.pop(key, None)  # the latest goes last
            self._in_use[key] = Section(*key, notice.text)

    def preamble(self, state: State) -> Preamble:
        return self.standing

    def surroundings(self, state: State) -> Surroundings:
        latest = islice(reversed(state.ledger.seen.values()), CANDIDATE_FILES)
        known = (
            WorkingFile(numbered(self._texts[seen.path].split("\n")), seen)
            for seen in latest
            if seen.path in self._texts and seen.path not in state.hidden
        )
        in_use = tuple(reversed(self._in_use.values()))
        return Surroundings(self.standing, in_use=in_use, files=tuple(islice(known, WORKING_FILES)))

    def _keep(self, path: str, text: str | None) -> None:
        if text is None or len(text) > RESTORED_BYTES:
            self._texts.pop(path, None)
        else:
            self._texts[path] = text


def _is_whole(read: ToolCall) -> bool:
    return not (read.input.get("offset") or read.input.get("limit"))


def _edited(text: str | None, call: ToolCall) -> str | None:
    """None where the recording does not show what the file then held."""
    match call.input:
        case {"content": str(content)}:
            return content
        case {"old_string": str(old), "new_string": str(new)} | {"oldText": str(old), "newText": str(new)}:
            if text is not None and old in text:
                return text.replace(old, new, -1 if call.input.get("replace_all") else 1)
    return None
