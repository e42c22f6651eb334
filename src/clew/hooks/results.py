"""A tool's result as hooks see it, and as they leave it. Its outcome and facts always stay true."""

import asyncio
import json
import os
import re
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from clew.engine.events import ToolCall
from clew.engine.facts import CommandRan, FileChanged, FileSeen
from clew.engine.quoting import counted
from clew.hooks.outcome import WITHHELD, Outcome, Replacement
from clew.hooks.payload import Spooled
from clew.hooks.reformatting import Written, structured_patch
from clew.session.output import Output
from clew.system.threads import in_thread
from clew.tools.base import CallContext
from clew.tools.files.lines import numbered, split_lines
from clew.workspace.settings.hooks import Hook

_WRITERS = ("Write", "Edit", "NotebookEdit")


async def after_call(
    call: ToolCall,
    output: Output,
    context: CallContext,
    hooks: Sequence[Hook],
    *,
    run: Callable[[Sequence[Hook], dict[str, Any]], Awaitable[Outcome]],
    warn: Callable[[str], None],
) -> tuple[Output, Outcome]:
    """`run` runs some of the hooks, given the fields that describe the result."""
    written = Written.by(output) if call.name in _WRITERS else None

    async def shown_to(chosen: Sequence[Hook]) -> tuple[Outcome, list[Replacement]]:
        response = await in_thread(lambda _: _response(call, output, written, context))
        fields = {"tool_response": response}
        if output.is_error:
            fields |= {"error": _text(output, f"{output.outcome}\n".lstrip()), "is_interrupt": False}
        outcome = await run(chosen, fields)
        return outcome, [each for each in outcome.replacements if each.value != response]

    try:
        outcome, replacements = await shown_to(hooks)
        keeps_original = all(each.keeps_original for each in replacements)
        for position, made in enumerate(replacements):
            # A later one was made from the original, and would bring back what an earlier one removed.
            again = (await shown_to([replace(made.hook, once=False)]))[1] if position else [made]
            for each in again:
                if (text := _as_text(call, each.value)) is None:
                    warn(f"A hook's updatedToolOutput lacks the shape of {call.name}'s, which is withheld.")
                output = _replaced(call, output, WITHHELD if text is None else text, keeps_original)
    except asyncio.CancelledError:  # the output is then withheld, so no file may keep it
        _delete_spools(output)
        raise
    if written:
        output = await in_thread(lambda _: written.with_changes(output, context))
    return output, outcome


def _text(output: Output, opening: str = "") -> str | Spooled:
    return Spooled(opening, output.body) if isinstance(output.body, Path) else opening + output.body


def _response(call: ToolCall, output: Output, written: Written | None, context: CallContext) -> Any:
    """In the shape that Claude Code documents for the tool."""
    given, text = call.input, _text(output)
    if call.name == "Bash":
        stopped = any(isinstance(fact, CommandRan) and fact.exit_code is None for fact in output.facts)
        printed = "" if text in ("[No output]", f"[{output.outcome}]") else text
        return {"stdout": printed, "stderr": "", "interrupted": stopped, "isImage": False}
    match None if output.is_error else call.name:
        case "Read" if isinstance(text, str):
            return {"type": "text", "file": {"filePath": given["file_path"], **_page(text, output.outcome)}}
        case "Write":
            created = any(isinstance(fact, FileChanged) and not fact.snapshot for fact in output.facts)
            return {
                "type": "create" if created else "update",
                "filePath": given["file_path"],
                "content": given["content"],
                "structuredPatch": structured_patch(written, context),
            }
        case "Edit":
            return {
                "filePath": given["file_path"],
                "oldString": given["old_string"],
                "newString": given["new_string"],
                "replaceAll": given.get("replace_all") in (True, "true"),
                "structuredPatch": structured_patch(written, context),
            }
        case "NotebookEdit":
            return given
        case "Glob" if isinstance(text, str):
            names = [] if output.outcome == "0 files" else _listed(text)
            is_cut = output.outcome != counted(len(names), "file")
            return {"filenames": _absolute(names, context), "numFiles": len(names), "truncated": is_cut}
        case "Grep" if isinstance(text, str):
            lines = [] if output.outcome == "no matches" else _listed(text)
            if (mode := given.get("output_mode") or "files_with_matches") == "files_with_matches":
                return {"mode": mode, "filenames": _absolute(lines, context), "numFiles": len(lines)}
            return {"mode": mode, "filenames": [], "content": "\n".join(lines), "numLines": len(lines)}
        case "Agent" if isinstance(text, str) and (named := re.match(r"Subagent (\w+)", text)):
            status = "completed" if output.outcome else "async_launched"
            return {"status": status, "agentId": named[1], "content": [{"type": "text", "text": text}]}
        case "WebFetch":
            return {"url": given["url"], "result": text}
        case "WebSearch":
            return {"query": given["query"], "results": [text]}
    return [{"type": "text", "text": text}]


def _page(text: str, outcome: str) -> dict[str, Any]:
    """Read's text without its line numbers. That of an image or a PDF has none."""
    rows = re.findall(r"(?m)^(\d+)\t(.*)$", text) if text[:1].isdigit() else []
    if not rows:
        return {"content": "" if outcome == "empty" else text}
    total = re.search(r" of (\d+)$", outcome)
    return {
        "content": "\n".join(line for _, line in rows),
        "startLine": int(rows[0][0]),
        "numLines": len(rows),
        "totalLines": int(total[1] if total else rows[-1][0]),
    }


def _listed(text: str) -> list[str]:
    """Without the tool's remarks."""
    return [line for line in text.split("\n") if not (line.startswith("[") and line.endswith(".]"))]


def _absolute(names: list[str], context: CallContext) -> list[str]:
    return [os.path.normpath(context.cwd / name) for name in names]


def _as_text(call: ToolCall, value: Any) -> str | None:
    """What the model reads for a value in one of the shapes above. A plain string serves for any tool."""
    match value:
        case str():
            return value
        case {"stdout": str(out), **rest}:
            return "\n".join(filter(None, [out.rstrip("\n"), str(rest.get("stderr") or "")]))
        case {"file": {"content": str(content), "startLine": int(first)}}:
            return numbered(split_lines(content.encode()), first)
        case {"file": {"content": str(text)}} | {"result": str(text)} | {"type": "text", "text": str(text)}:
            return text
        case {"content": str(text)} if call.name != "Write":
            return text
        case [*parts] | {"content": [*parts]} | {"filenames": [*parts]} | {"results": [*parts]}:
            texts = [_as_text(call, part) for part in parts]
            return None if None in texts else "\n".join(filter(None, texts))
    return json.dumps(value, ensure_ascii=False) if call.name.startswith("mcp__") else None


def _replaced(call: ToolCall, output: Output, text: str, keeps_original: bool) -> Output:
    original = (output.original or output.body) if keeps_original else None
    _delete_spools(output, but=original)
    facts = output.facts
    if call.name == "Read":  # the model was not shown the file as it is, so it must not Write from memory
        facts = tuple(
            replace(fact, known_lines=0, hidden=True) if isinstance(fact, FileSeen) else fact
            for fact in facts
        )
    return replace(output, body=text, facts=facts, paged=False, media=(), original=original)


def _delete_spools(output: Output, but: str | Path | None = None) -> None:
    for spool in (output.body, output.original):
        if isinstance(spool, Path) and spool != but:
            spool.unlink(missing_ok=True)
