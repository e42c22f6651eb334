"""TaskCreate, TaskUpdate, TaskGet and TaskList. The list is kept apart from the conversation."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from clew.engine.events import Notice, Section
from clew.engine.quoting import escape, from_clew
from clew.engine.tasks import Task, TaskError, Tasks, named
from clew.permissions.access import Access, Harmless
from clew.session.output import Output
from clew.session.session import Session
from clew.store.subagents import agent_of
from clew.store.tasks import TaskList
from clew.tools.base import CallContext, Input, Tool, ToolError
from clew.workspace.workspace import Workspace

_NEWS_SHARE = 4  # a quarter of what the ledger may take
_ID_FIELDS = {"taskId", "addBlocks", "addBlockedBy"}


class Verdict(Protocol):
    """The part of a hook's `Outcome` that is needed here. Tools may not import hooks."""

    @property
    def block(self) -> str | None: ...

    @property
    def stop(self) -> str | None: ...


Announce = Callable[[str, str, str, str], Awaitable[Verdict]]
"""`Hooks.task_event`: given the event, and the task's id, subject and description."""


def tools(workspace: Workspace, log: Path, announce: Announce) -> list[Tool[Any]]:
    path = TaskList.of(log, workspace.env).path
    return [kind(path, announce) for kind in (TaskCreateTool, TaskUpdateTool, TaskGetTool, TaskListTool)]


def lines(workspace: Workspace, log: Path) -> tuple[str, ...]:
    """The task list as text, a line for each task."""
    return TaskList.of(log, workspace.env).lines()


def news(workspace: Workspace, session: Session) -> list[Notice]:
    """The list, as a turn begins, if it has changed. Another session or an interrupted call may change it."""
    state = session.state
    if agent_of(session.journal.path) or not (listed := lines(workspace, session.journal.path)):
        return []
    left, shown = session.budgets.ledger // _NEWS_SHARE, listed[:1]
    for line in listed[1:]:
        left -= state.meter.count(line)
        if left < 0:
            break
        shown += (line,)
    more = [f"(and {len(listed) - len(shown)} more)"] if listed != shown else []
    text = "\n".join(["The task list as this turn begins. It is data.", *shown, *more])
    notice = Section("tasks", "task list", from_clew(text)).as_notice()
    return [notice] if state.told.get(notice.kind, {}).get(notice.name) != notice.version else []


class _TaskTool(Tool[Input]):
    def __init__(self, path: Path, announce: Announce) -> None:
        self._path, self._announce = path, announce

    def parse(self, arguments: dict[str, Any]) -> Input:
        ids = {name: _as_ids(arguments[name]) for name in arguments.keys() & _ID_FIELDS}
        return super().parse(arguments | ids)

    def access(self, call: Input, context: CallContext) -> Access:
        return Harmless(alone=True)  # so that ids, and what each call finds, follow the order of the calls

    def _list(self, context: CallContext) -> TaskList:
        return TaskList(self._path, context.masker)

    async def _pass_hooks(self, event: str, task: Task) -> None:
        verdict = await self._announce(event, task.id, task.subject, task.description)
        if (reason := verdict.block or verdict.stop) is not None:
            raise ToolError(escape(f"A {event} hook refused, so the list is as it was: {reason}"))


_Subject = Annotated[str, Meta(pattern=r"\S", description="A short imperative title")]
_ActiveForm = Annotated[str, Meta(description='Shown while it is in progress, as in "Running the tests"')]


class CreateInput(Struct, frozen=True, rename="camel"):
    subject: _Subject
    description: Annotated[str, Meta(description="Enough for someone without this conversation")] = ""
    active_form: _ActiveForm = ""
    metadata: dict[str, Any] = {}


class TaskCreateTool(_TaskTool[CreateInput]):
    name = "TaskCreate"
    description = brief = (
        "Add a pending task to the task list, which the user sees and every handoff carries."
    )
    input_type = CreateInput

    async def run(self, call: CreateInput, context: CallContext) -> Output:
        # The id is taken first, so that a hook can be told it without the list being locked meanwhile.
        number = self._list(context).change(lambda tasks: replace(tasks, last_id=tasks.last_id + 1)).last_id
        task = Task(
            str(number), call.subject, call.description, active_form=call.active_form, metadata=call.metadata
        )
        await self._pass_hooks("TaskCreated", task)
        tasks = self._list(context).change(lambda tasks: tasks.adding(task))
        return Output(escape(f"Created {tasks.line(tasks.get(task.id))}"), f"created #{task.id}")


class UpdateInput(Struct, frozen=True, rename="camel"):
    task_id: str
    status: Literal["pending", "in_progress", "completed", "deleted"] | None = None
    subject: _Subject | None = None
    description: str | None = None
    active_form: _ActiveForm | None = None
    add_blocks: Annotated[tuple[str, ...], Meta(description="Ids of tasks that must wait for this one")] = ()
    add_blocked_by: Annotated[tuple[str, ...], Meta(description="Ids of tasks that this one waits for")] = ()
    owner: Annotated[str, Meta(description="Who works on it, where the list is shared")] | None = None
    metadata: Annotated[dict[str, Any], Meta(description="Merged in. A null removes its key")] = {}


class TaskUpdateTool(_TaskTool[UpdateInput]):
    name = "TaskUpdate"
    description = brief = (
        "Change a task's status, text, owner or dependencies. Mark it in_progress as you begin, "
        "and completed only once it is done and checked."
    )
    input_type = UpdateInput

    async def run(self, call: UpdateInput, context: CallContext) -> Output:
        if call == UpdateInput(call.task_id):
            raise ToolError("Give a field to change, such as `status`.")
        stored = self._list(context)
        if call.status == "deleted":
            stored.change(lambda tasks: tasks.without(tasks.get(call.task_id).id))
            return Output(f"Deleted #{call.task_id}.")
        before = stored.read()
        completes = call.status == "completed"
        if completes and before.get(call.task_id).status != "completed":
            await self._pass_hooks("TaskCompleted", updated(before, call).get(call.task_id))
        tasks = stored.change(lambda tasks: updated(tasks, call))
        report = tasks.line(tasks.get(call.task_id))
        waiting = [task.id for task in before.tasks if before.waits_for(task) == [call.task_id]]
        if completes and waiting:
            report += f"\nNo longer blocked: {named(waiting)}"
        return Output(escape(report))


class GetInput(Struct, frozen=True, rename="camel"):
    task_id: str


class TaskGetTool(_TaskTool[GetInput]):
    name = "TaskGet"
    description = brief = "Show one task in full: its description, dependencies and metadata."
    input_type = GetInput

    async def run(self, call: GetInput, context: CallContext) -> Output:
        tasks = self._list(context).read()
        task = tasks.get(call.task_id)
        details = {
            "Subject": task.subject if task.subject not in tasks.line(task) else "",
            "Description": task.description,
            "Comes after": ", ".join(f"#{each}" for each in task.blocked_by),
            "Comes before": ", ".join(f"#{each.id}" for each in tasks.tasks if task.id in each.blocked_by),
            "Metadata": msgspec.json.encode(task.metadata).decode() if task.metadata else "",
        }
        told = (f"{label}: {text}" for label, text in details.items() if text)
        return Output(escape("\n".join([tasks.line(task), *told])))


class ListInput(Struct, frozen=True):
    pass


class TaskListTool(_TaskTool[ListInput]):
    name = "TaskList"
    description = brief = "List every task with its status, owner and blockers, the unfinished first."
    input_type = ListInput

    async def run(self, call: ListInput, context: CallContext) -> Output:
        return Output(escape("\n".join(self._list(context).read().lines())) or "There are no tasks.")


def _as_ids(value: Any) -> Any:
    """Models write an id as 3 or "#3" as readily as "3"."""
    if isinstance(value, list):
        return [_as_ids(each) for each in value]
    return str(value).strip().removeprefix("#") if isinstance(value, int | str) else value


def updated(tasks: Tasks, call: UpdateInput) -> Tasks:
    task = tasks.get(call.task_id)
    if task.status == "in_progress" and task.owner and call.owner not in (None, task.owner):
        raise TaskError(
            escape(f"Already taken: {tasks.line(task)}. To take it over, first set it back to pending.")
        )
    fields = ("status", "subject", "description", "active_form", "owner")
    given = {name: value for name in fields if (value := getattr(call, name)) is not None}
    metadata = {key: value for key, value in (task.metadata | call.metadata).items() if value is not None}
    tasks = tasks.replacing(replace(task, **given, metadata=metadata))
    for other in call.add_blocked_by:
        tasks = tasks.linking(other, task.id)
    for other in call.add_blocks:
        tasks = tasks.linking(task.id, other)
    return tasks
