"""What is going on now, drawn above the input. Only what has a spinner changes with the clock."""

import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct, field

from clew.engine.events import CallStarted, JobBegun, Reply, ToolCall, ToolResult, TurnEnded
from clew.engine.progress import FromSubagent, Retrying, Summarising
from clew.engine.quoting import counted, one_line, unwrapped
from clew.engine.tasks import NO_TASKS, Task
from clew.engine.unattended import Unattended
from clew.terminal.draw.calls import title
from clew.terminal.draw.page import Page
from clew.terminal.text import as_last_drawn, duration, tokens

_FRAMES = "◐◓◑◒"
_LISTED = 6  # of each kind of thing
_PRINTED_ROWS = 5
_REMEMBERED_STEPS = 500
_BOXES = {"completed": ("☑ ", "green"), "in_progress": ("▶ ", "cyan"), "pending": ("☐ ", "")}


class Subagent(Struct):
    kind: str
    label: str
    call_id: str
    calls: int = 0
    steps: deque[ToolCall] = field(default_factory=lambda: deque(maxlen=_REMEMBERED_STEPS))
    size: int = 0
    said: str = ""
    doing: str = "starting"
    """Empty while it runs its last call, which is then shown."""
    is_done: bool = False

    def hear(self, news: FromSubagent) -> None:
        match event := news.event:
            case Reply():
                self.steps += map(unwrapped, event.calls)
                self.calls += len(event.calls)
                self.said = event.text
                if event.usage:
                    self.size = event.usage.prompt + event.usage.output
                self.doing = "" if event.calls else "reporting"
                self.is_done = False
            case CallStarted() | ToolResult():
                self.doing = ""
            case Summarising():
                self.doing = "compacting"
            case Retrying():
                self.doing = f"retrying: {event.cause}"
            case TurnEnded():
                self.doing, self.is_done = event.ending.replace("_", " "), True


class Activity:
    def __init__(self, page: Page) -> None:
        self._page = page
        self.running: dict[str, tuple[ToolCall, float]] = {}
        """Each call by its id, with the time when it began."""
        self.printed: dict[str, str] = {}
        """The end of each running command's output, by its call's id, which is "" for the user's `!`."""
        self.subagents: dict[str, Subagent] = {}
        self.jobs: list[JobBegun] = []
        self.queued: list[str] = []
        self.tasks = NO_TASKS
        self.unattended = Unattended()
        self.waiting: Summarising | Retrying | None = None
        self.waiting_since = 0.0

    @property
    def has_open_tasks(self) -> bool:
        return any(task.status != "completed" for task in self.tasks.tasks)

    def calls(self, cwd: Path) -> Iterator[str]:
        for call, began in list(self.running.values())[:_LISTED]:
            seconds = time.time() - began
            waited = (f" · {duration(seconds)}" if seconds >= 1 else "", "dim")
            yield self._page.fit((f"{_spinner()} ", "cyan"), title(call, cwd), tail=waited)
            yield from self._output(call.id)
            for subagent in self.subagents.values():
                if subagent.call_id == call.id:
                    yield self._step(subagent, cwd)
        yield from self._more(len(self.running), "running")
        yield from self._output("")

    def status(self, verb: str, began: float) -> str:
        page, spinner, waited = self._page, (f"{_spinner()} ", "cyan"), time.time() - self.waiting_since
        match self.waiting:
            case Summarising(tokens=size, done=done, seconds=seconds):
                so_far = f", {tokens(done)} done" if done else ""
                told = f"Compacting: summarising {tokens(size)} tokens{so_far}…"
                return page.fit(
                    (f"{_spinner()} ", "magenta"), told, tail=(f" {duration(seconds + waited)}", "dim")
                )
            case Retrying(delay=delay, attempt=attempt) if waited < delay:
                return page.fit(
                    spinner, f"Retrying in {duration(delay - waited + 1)}", (f" (attempt {attempt})", "dim")
                )
        current = next((task for task in self.tasks.tasks if task.status == "in_progress"), None)
        doing = current.active_form if current and current.active_form and verb == "Working" else verb
        return page.fit(
            spinner, f"{doing}…", tail=(f" {duration(time.time() - began)} · esc to interrupt", "dim")
        )

    def standing(self, cwd: Path) -> Iterator[str]:
        """The goal, the loops and the jobs."""
        page = self._page
        if goal := self.unattended.goal:
            stalled = ", stalled" if goal.verdict == "stalled" else ""
            rounds = f" · {counted(goal.rounds, 'round')}{stalled}" if goal.rounds else ""
            yield page.fit(
                ("◎ ", "magenta"), ("Goal ", "bold"), one_line(goal.condition, 200), tail=(rounds, "dim")
            )
        for repeat in self.unattended.loops[:_LISTED]:
            due = time.strftime(" · next at %H:%M", time.localtime(repeat.due)) if repeat.due else ""
            about = one_line(repeat.prompt, 200) or "loop.md"
            yield page.fit(("↻ ", "magenta"), ("Loop ", "bold"), about, tail=(due, "dim"))
        awaited = {name for name, each in self.subagents.items() if each.call_id in self.running}
        jobs = [job for job in self.jobs if job.job not in awaited]
        for job in jobs[:_LISTED]:
            label = one_line(job.label, 200)
            yield page.fit(("◌ ", "cyan"), (f"Job {job.job} ", "bold"), label, tail=(" · running", "dim"))
            if subagent := self.subagents.get(job.job):
                yield self._step(subagent, cwd)
        yield from self._more(len(jobs), "running")

    def messages(self) -> Iterator[str]:
        for text in self.queued[:_LISTED]:
            yield self._page.fit((f"> {one_line(text, 200)}", "dim"), tail=(" · queued", "dim"))
        yield from self._more(len(self.queued), "queued")

    def task_list(self, most: int = _LISTED) -> Iterator[str]:
        """Of a long one, the part around the first task that is not done."""
        tasks = self.tasks.tasks
        done = sum(task.status == "completed" for task in tasks)
        first = next((at for at, task in enumerate(tasks) if task.status != "completed"), 0)
        start = max(0, min(first - 1, len(tasks) - most))
        shown = tasks[start : start + most]
        hidden = f", {len(tasks) - len(shown)} not shown" if len(shown) < len(tasks) else ""
        yield self._page.fit(("Tasks ", "bold"), (f"{done} of {len(tasks)} done{hidden}", "dim"))
        yield from (self._task(task) for task in shown)

    def _output(self, call_id: str) -> Iterator[str]:
        rows = filter(str.strip, map(as_last_drawn, self.printed.get(call_id, "").split("\n")))
        return (self._page.fit((f"  │ {row}", "dim")) for row in list(rows)[-_PRINTED_ROWS:])

    def _task(self, task: Task) -> str:
        style = {"completed": "dim strike", "in_progress": "bold", "pending": ""}[task.status]
        waits = " ".join(f"#{each}" for each in self.tasks.waits_for(task))
        notes = filter(None, [task.owner, waits and f"after {waits}"])
        subject = (one_line(task.subject, 200), style)
        tail = ("".join(f" · {note}" for note in notes), "dim")
        return self._page.fit("  ", _BOXES[task.status], (f"#{task.id} ", "dim"), subject, tail=tail)

    def _step(self, subagent: Subagent, cwd: Path) -> str:
        doing = subagent.doing or (title(subagent.steps[-1], cwd).plain if subagent.steps else "")
        size = f" · {tokens(subagent.size)}" if subagent.size else ""
        tail = f" · {counted(subagent.calls, 'call')}{size}" if subagent.calls else ""
        return self._page.fit((f"  └ {doing}", "dim"), tail=(tail, "dim"))

    def _more(self, count: int, what: str) -> Iterator[str]:
        if count > _LISTED:
            yield self._page.fit((f"  … {count - _LISTED} more {what}", "dim"))


def _spinner() -> str:
    return _FRAMES[int(time.monotonic() * 5) % len(_FRAMES)]
