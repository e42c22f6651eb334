"""Infers what a call to someone else's tool did, from the messages alone.

A tool is known by its name and its fields together. A status is taken only from where a tool would put its
own, never from the middle of an output, and one that is not there is unknown.
"""

import json
import re
import shlex

from clew.engine.events import ToolCall
from clew.engine.facts import CommandRan, Fact, FileChanged, UnknownEffects

_RUNS = {"bash", "sh", "shell", "terminal", "exec", "execute", "run", "command", "cmd", "powershell"}
_WRITES = {"edit", "editor", "multiedit", "write", "replace", "patch", "insert", "append"}
_WRITES_IF_FILE = {"create", "delete", "remove", "save", "update"}
_READS = {"read", "view", "grep", "glob", "search", "find", "list", "ls", "cat", "recall"}
_PATH_FIELDS = ("file_path", "path", "filename", "file", "filePath", "target_file", "notebook_path")
_PATCHED = r"(?m)^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$"
# The Chat API has no flag for a failed call, so there only the opening words can tell.
_REFUSED = (
    r"(?i)\W*(\w*error|\w*exception|traceback|fail|cannot|can't|could not|couldn't|unable|invalid|no such)"
    r"|[^\n]{0,200}\b(failed|denied|declined|rejected|refused|not found|does not exist|no match)"
)
_STATUS = (
    r"(?i)[\[(<]?(?:error: )?(?:(?:process|command) )?"
    r"(?:exit[ _]?(?:code|status)|return[ _]?code|(?:exited|failed|finished) with (?:exit )?(?:code|status))"
    r"[ :=>]+(-?\d{1,4})(?:</\w+>|[\]).])?"
)
_STATUS_FIELDS = ("exit_code", "exitCode", "returncode", "return_code")
_HEADER = 400  # characters of labelled lines, such as the time taken, that some tools put before "Output:"


def facts_of(call: ToolCall, text: str, *, is_error: bool) -> tuple[Fact, ...]:
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", call.name)}
    if words & _WRITES or (words & _WRITES_IF_FILE and "file" in words):
        if is_error or call.input.get("command") == "view":
            return ()
        if (paths := paths_in(call)) and not re.match(_REFUSED, text):
            return tuple(map(FileChanged, paths))
    elif words & _RUNS and (command := _command(call)):
        code = exit_code_in(text)
        if is_error and code == 0:  # the two disagree
            code = None
        return (CommandRan(command, "", code, unreported=code is None),)
    elif words & _READS:
        return ()
    return (UnknownEffects(),)


def paths_in(call: ToolCall) -> list[str]:
    named = [path for field in _PATH_FIELDS if isinstance(path := call.input.get(field), str) and path]
    texts = (value for value in call.input.values() if isinstance(value, str))
    return named[:1] or [path for text in texts for path in re.findall(_PATCHED, text)]


def _command(call: ToolCall) -> str:
    match call.input.get("command") or call.input.get("cmd"):
        case str(line) | [str(), "-c" | "-lc", str(line)]:
            return line.strip()
        case list(words):
            return shlex.join(map(str, words))
    return ""


def exit_code_in(text: str) -> int | None:
    """None too if the places that may hold it disagree, since one of them is then the command's own text."""
    if text.startswith("{"):
        try:
            fields = json.loads(text)
        except (ValueError, RecursionError):
            pass
        else:
            return next((code for name in _STATUS_FIELDS if type(code := fields.get(name)) is int), None)
    # A header that opens with the command is as long as that is.
    header, labelled, _ = (text if text.startswith("Command: ") else text[:_HEADER]).partition("\nOutput:")
    ends = [header.partition("\n")[0], text[-_HEADER:].rstrip().rpartition("\n")[2]]
    lines = header.split("\n") if labelled else ends
    codes = {int(found[1]) for line in lines if (found := re.fullmatch(_STATUS, line.strip()))}
    return codes.pop() if len(codes) == 1 else None
