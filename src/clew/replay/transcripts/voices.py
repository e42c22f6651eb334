"""Tells what the person typed from all else that a transcript files under the role of the user.

Where a record leaves it in doubt, the text is not theirs: it is still shown, but binds nothing.
"""

import re
from collections.abc import Iterator

from clew.engine.events import Notice, ToolCall, UserMessage
from clew.replay.transcripts.records import QUEUE, Part, Record, parts_of

SUMMARY_OPENING = "This session is being continued from a previous conversation"
ATTACHED = ("image", "document")
INTERRUPTED = "[Request interrupted by user"

# All of such a text is a program's, whatever follows: its output may itself hold a closing tag.
_NOT_TYPED = re.compile(
    r"\s*(?:<(?:local-command-\w+|bash-\w+|task-notification|agent-notification|teammate-message|"
    r"cross-session-message|channel|tick|scheduled-task|[\w-]+-hook)[\s>]|"
    r"Caveat: The messages below|\w+ hook feedback:|Base directory for this skill:|"
    r'\{"task_id":|'
    r"Another Claude session sent|Unknown (?:slash command|skill):|"
    rf"{re.escape(INTERRUPTED)}|{SUMMARY_OPENING})"
)
# An editor or a wrapper puts these before or after what was typed.
_ADDED = r"<(system[-_]reminder|system[-_]instructions?|ide_\w+)>"
_COMMAND = r"<command-name>\s*(/[^<\s]+)\s*</command-name>"
_HOUSEKEEPING = (
    "/add-dir /clear /color /compact /config /context /copy /effort /export /fast /mcp /model /output-style "
    "/permissions /plugin /rename /resume /theme"
)
_QUESTION = "AskUserQuestion"
_FEEDBACK = r"(?s)The user doesn't want to (?:proceed|take this action)[^\n]*?the user said:\s(.+)"
_ADVICE = "\n\nNote: The user's next message may contain"
_EXIT_CODE_FIRST = [2, 1]  # the earliest version known to put a failed command's exit code before its output


def parts_in(record: Record) -> list[Part]:
    """Of a user record, or of a message that was typed while the agent worked."""
    match record.attachment:
        case {"type": "queued_command", "prompt": prompt}:
            return parts_of(prompt)
    if record.type == QUEUE:
        return parts_of(record.content) if record.operation == "enqueue" else []
    return record.body.parts if record.type == "user" else []


def voices(record: Record) -> list[UserMessage | Notice]:
    """The record's text: what was typed as one message, and then the rest."""
    if not (parts := parts_in(record)):
        return []
    texts = [part.text for part in parts if part.type == "text" and part.text and part.text.strip()]
    if not (texts or attached_in(parts)):
        return []
    if not _may_be_typed(record) or any(part.type == "tool_result" for part in parts):
        return [Notice("meta", text) for text in texts]
    pieces = [piece for text in texts for piece in _pieces(text) if piece.text.strip()]
    if not pieces:
        return [UserMessage("(an attachment, with no words)")]
    typed = "\n\n".join(piece.text for piece in pieces if isinstance(piece, UserMessage))
    others = [piece for piece in pieces if isinstance(piece, Notice)]
    return [UserMessage(typed), *others] if typed else [*others]


def typed_in(record: Record) -> str:
    for voice in voices(record):
        if isinstance(voice, UserMessage):
            return voice.text
    return ""


def attached_in(parts: list[Part]) -> tuple[Part, ...]:
    return tuple([part for part in parts if part.type in ATTACHED])


def answers(call: ToolCall, record: Record, text: str, failed: bool) -> list[UserMessage]:
    """What the person said in a dialog, which the record holds as the call's result."""
    if not failed:
        return list(_choices(record.detail)) if call.name == _QUESTION else []
    if _could_forge_a_refusal(call, record) or not (found := re.match(_FEEDBACK, text)):
        return []
    words = found[1].partition(_ADVICE)[0].partition("<system-reminder>")[0].strip()
    return [UserMessage(words, f"May I use {call.name}? The user refused.")] if words else []


def _choices(detail: dict[str, object]) -> Iterator[UserMessage]:
    given, annotations = detail.get("answers"), detail.get("annotations")
    if not isinstance(given, dict):
        return
    for question, answer in given.items():
        said = list(map(str, answer)) if isinstance(answer, list) else [str(answer)]
        match annotations.get(question) if isinstance(annotations, dict) else None:
            case {"notes": str(note)} if note:
                said.append(note)
        if words := ", ".join(said).strip():
            yield UserMessage(words, question or _QUESTION)


def _could_forge_a_refusal(call: ToolCall, record: Record) -> bool:
    """An MCP server writes the whole text of its errors, and so did a command in early versions."""
    if call.name == "Bash":
        return [*map(int, re.findall(r"\d{1,9}", str(record.version)))] < _EXIT_CODE_FIRST
    return call.name.startswith("mcp__")


def _may_be_typed(record: Record) -> bool:
    queued = record.attachment if isinstance(record.attachment, dict) else {}
    origin = record.origin or queued.get("origin") or "human"
    return (
        not (record.is_meta or record.is_compact_summary or record.is_sidechain or record.source_tool_use_id)
        and (origin.get("kind") if isinstance(origin, dict) else origin) == "human"
        and record.prompt_source != "system"
        and queued.get("commandMode", "prompt") == "prompt"
        and not queued.get("isMeta")
    )


def _pieces(text: str) -> Iterator[UserMessage | Notice]:
    """What was added before the typed words, the words, and what was added after them."""
    # Each addition runs to the last tag that could close it, so that nothing inside it can get out.
    while opening := re.match(rf"\s*{_ADDED}", text):
        added, closing, rest = text.rpartition(f"</{opening[1]}>")
        yield Notice("meta", added + closing if closing else text)
        text = rest.lstrip() if closing else ""
    after = ""
    for opening in re.finditer(rf"(?m)^{_ADDED}", text):
        if text.rstrip().endswith(f"</{opening[1]}>"):
            text, after = text[: opening.start()].rstrip(), text[opening.start() :]
            break
    if _NOT_TYPED.match(text):
        yield Notice("meta", text)
    else:
        yield _command(text) if text.lstrip().startswith("<command-") else UserMessage(text)
    yield Notice("meta", after)


def _command(text: str) -> UserMessage | Notice:
    """A slash command is the user's words if it asks something of the model, and not if it only sets up."""
    name, given = re.search(_COMMAND, text), re.search(r"(?s)<command-args>(.*)</command-args>", text)
    arguments = given[1].strip() if given else ""
    expands_to_a_prompt = text.startswith("<command-message>")
    if name and (expands_to_a_prompt or (arguments and name[1] not in _HOUSEKEEPING.split())):
        return UserMessage(f"{name[1]} {arguments}".strip())
    return Notice("meta", text)
