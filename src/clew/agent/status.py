"""What a status line's command is given: the JSON that Claude Code documents."""

import time
from collections import Counter
from pathlib import Path
from typing import Any

from clew.agent.agent import Agent
from clew.engine.events import Reply, ToolResult, Usage
from clew.engine.facts import FileChanged
from clew.engine.progress import FromSubagent, Progress
from clew.engine.size.limits import STANDARD_WINDOW
from clew.engine.state import LogEvent, State
from clew.store.catalogue import name_of
from clew.store.files import SessionFiles
from clew.store.subagents import log_of
from clew.version import VERSION

_LARGEST_FILE = 4 << 20


class Status:
    """Of one session. Times and lines count from when this process opened it."""

    def __init__(self, agent: Agent) -> None:
        self.log = agent.log
        self._agent = agent
        self._began = time.monotonic()
        self._waited = self._latest = 0.0
        self._originals: dict[str, Path | None] = {}

    def hear(self, event: LogEvent | Progress, subagent: str = "") -> None:
        if isinstance(event, FromSubagent):
            return self.hear(event.event, event.agent)
        if isinstance(event, ToolResult):
            files = SessionFiles(log_of(self.log, subagent).with_suffix(""))
            for fact in event.facts:
                if isinstance(fact, FileChanged) and not fact.by:
                    original = files.snapshot_path(fact.snapshot) if fact.snapshot else None
                    self._originals.setdefault(fact.path, original)
        if isinstance(event, LogEvent) and not subagent:
            if isinstance(event, Reply) and self._latest:
                self._waited += event.at - self._latest
            self._latest = event.at
        return None

    def lines_changed(self) -> tuple[int, int]:
        """Added and removed by the file tools, in all. It reads the files, so call it in a thread."""
        added = removed = 0
        for path, original in list(self._originals.items()):
            before, after = _lines(original), _lines(Path(path))
            added, removed = added + (after - before).total(), removed + (before - after).total()
        return added, removed

    def document(self, lines_added: int, lines_removed: int) -> dict[str, Any]:
        agent = self._agent
        workspace, state, model = agent.workspace, agent.state, agent.model.capacity.model
        total, window, usage = state.bill.total, agent.budgets.window, _latest_usage(state)
        used = min(100, round(100 * usage.prompt / window)) if usage else None
        name, effort = name_of(self.log), state.model and state.model.effort
        return {
            "cwd": state.ledger.cwd or str(workspace.cwd),
            "session_id": agent.session_id,
            **({"session_name": name} if name else {}),
            "transcript_path": str(self.log),
            "version": VERSION,
            "model": {"id": model, "display_name": model},
            "workspace": {
                "current_dir": state.ledger.cwd or str(workspace.cwd),
                "project_dir": str(workspace.cwd),
                "added_dirs": list(map(str, workspace.permissions.additional_directories)),
                **({"git_worktree": workspace.root.name} if workspace.worktree else {}),
            },
            "cost": {
                "total_cost_usd": total.known_cost,
                "total_duration_ms": round(1000 * (time.monotonic() - self._began)),
                "total_api_duration_ms": round(1000 * self._waited),
                "total_lines_added": lines_added,
                "total_lines_removed": lines_removed,
            },
            "context_window": {
                "context_window_size": window,
                "total_input_tokens": usage.prompt if usage else 0,
                "total_output_tokens": usage.output if usage else 0,
                "used_percentage": used,
                "remaining_percentage": None if used is None else 100 - used,
                "current_usage": usage
                and {
                    "input_tokens": usage.input,
                    "output_tokens": usage.output,
                    "cache_creation_input_tokens": usage.cache_write,
                    "cache_read_input_tokens": usage.cache_read,
                },
            },
            "exceeds_200k_tokens": bool(usage and usage.prompt + usage.output > STANDARD_WINDOW),
            "fast_mode": False,
            **({"effort": {"level": effort}} if effort else {}),
        }


def _latest_usage(state: State) -> Usage | None:
    """None after a rewrite, until a request has measured the new view."""
    reply = next((each for each in reversed(state.view) if isinstance(each, Reply)), None)
    return reply.usage if reply and reply.id > state.rewritten_at else None


def _lines(path: Path | None) -> Counter[bytes]:
    try:
        if path and path.is_file() and path.stat().st_size <= _LARGEST_FILE:
            return Counter(path.read_bytes().splitlines())
    except OSError:
        pass
    return Counter()
