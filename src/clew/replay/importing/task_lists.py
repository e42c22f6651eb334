"""The task list that a transcript's calls leave behind."""

from contextlib import suppress

import msgspec
from msgspec.structs import replace

from clew.engine.events import ToolResult
from clew.engine.tasks import Task, TaskError, Tasks
from clew.replay.transcripts.steps import Entry
from clew.tools.tasks import CreateInput, UpdateInput, updated

_TOOLS = ("TodoWrite", "TaskCreate", "TaskUpdate")


def tasks_after(tasks: Tasks, entry: Entry) -> Tasks:
    """A call that failed, or that makes no sense here, leaves them as they are."""
    call, record, result = entry.call, entry.record, entry.event
    if not (call and record and isinstance(result, ToolResult)) or result.is_error or call.name not in _TOOLS:
        return tasks
    with suppress(msgspec.ValidationError, TaskError):
        match call.name, call.input:
            case "TodoWrite", {"todos": list(todos)}:
                listed = [_todo(number, one) for number, one in enumerate(todos, 1) if isinstance(one, dict)]
                return Tasks(tuple(listed), len(todos))
            case "TaskCreate", given:
                return _created(tasks, msgspec.convert(given, CreateInput), record.detail.get("task"))
            case "TaskUpdate", given:
                change = msgspec.convert(given | {"taskId": str(given.get("taskId"))}, UpdateInput)
                return tasks.without(change.task_id) if change.status == "deleted" else updated(tasks, change)
    return tasks


def _todo(number: int, todo: dict[str, object]) -> Task:
    fields = {
        "subject": todo.get("content"),
        "status": todo.get("status"),
        "active_form": todo.get("activeForm"),
    }
    return msgspec.convert({"id": str(number)} | {key: value for key, value in fields.items() if value}, Task)


def _created(tasks: Tasks, call: CreateInput, reported: object) -> Tasks:
    recorded = str(reported.get("id")) if isinstance(reported, dict) else ""
    number = int(recorded) if recorded.isdecimal() else tasks.last_id + 1
    task = Task(
        str(number), call.subject, call.description, active_form=call.active_form, metadata=call.metadata
    )
    return replace(tasks.without(task.id).adding(task), last_id=max(number, tasks.last_id))
