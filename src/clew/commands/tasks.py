"""/tasks [stop ID]"""

from msgspec.structs import replace

from clew.engine.handoff.ledger_text import running_jobs
from clew.errors import ClewError
from clew.loop.loop import Loop
from clew.tools.tasks import lines


async def tasks(loop: Loop, arguments: str) -> str:
    running = {begun.job: begun for begun in loop.jobs.running}
    match arguments.split():
        case []:
            listed = {
                "Tasks:": lines(loop.workspace, loop.session.journal.path),
                "Running (/tasks stop ID stops one):": running_jobs(
                    replace(loop.session.state.ledger, jobs=running)
                ),
            }
            blocks = ("\n  ".join([heading, *rows]) for heading, rows in listed.items() if rows)
            return "\n".join(blocks) or "There are no tasks, and nothing is running."
        case ["stop", job] if job in running:
            await loop.jobs.stop(job)
            return f"Stopped {job}."
        case ["stop", job]:
            raise ClewError(loop.jobs.no_such(job))
    raise ClewError("/tasks lists the tasks and the running jobs, and /tasks stop ID stops a job.")
