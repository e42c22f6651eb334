"""What Claude Code itself told the model between messages, in system records and attachments."""

import re
from collections import Counter

from clew.engine.quoting import strings_in
from clew.replay.transcripts.records import Record

# These are about Claude Code's own tools and modes, or were never shown to the model.
_SKIPPED_ATTACHMENTS = (
    r".*_(?:delta|listing|reminder|usage|mode|mode_exit|mode_reentry)|command_permissions|date_change|"
    r"hook_system_message|hook_cancelled|output_style|queued_command"
)
_SKIPPED_SUBTYPES = (
    "api_error away_summary bridge_status compact_boundary informational microcompact_boundary "
    "stop_hook_summary turn_duration"
)


def aside_in(record: Record, unknown: Counter[str]) -> str:
    """The text that is still of use, if any. Kinds that Clew does not know are counted in `unknown`."""
    if record.type == "attachment":
        return _attachment(record.attachment, unknown)
    if record.type == "system" and record.subtype in (None, "local_command"):
        return record.content if isinstance(record.content, str) else ""
    if record.type == "system" and record.subtype not in _SKIPPED_SUBTYPES.split():
        unknown[f"system {record.subtype}"] += 1
    return ""


def _attachment(attachment: object, unknown: Counter[str]) -> str:
    fields = attachment if isinstance(attachment, dict) else {}
    match fields:
        case {"type": str(kind)} if re.fullmatch(_SKIPPED_ATTACHMENTS, kind):
            return ""
        case {"type": str(kind)} if kind.startswith("hook_"):
            said = "\n".join(strings_in([fields.get("content"), fields.get("blockingError")]))
            return f"From a hook:\n{said}" if said.strip() else ""
        case {"type": "edited_text_file", "filename": str(name)}:
            return f"{name} was changed on disk:\n{fields.get('snippet', '')}"
        case {"type": "file", "filename": str(name), "content": {"file": {"content": str(text)}}}:
            return f"{name}:\n{text}"
    unknown[f"attachment {fields.get('type', '')}".strip()] += 1
    return ""
