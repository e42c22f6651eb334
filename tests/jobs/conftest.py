import asyncio
import os
import re

import pytest

from clew.agent.agent import Agent
from clew.agent.options import Options
from clew.engine.progress import Note
from support.server import call
from support.sessions import is_running, wait_until


class Bench:
    """An agent in this process, and commands that end only when the test lets them."""

    def __init__(self, server, env, project):
        self.server, self.env, self.project = server, env, project
        self.notes = []
        self.agent = None

    def play(self, scene, *, model=None, **options):
        async def played():
            given = Options(self.project, self.env, permission_mode="bypassPermissions", **options)
            async with Agent(given, self._hear, model=model) as self.agent:
                await scene(self.agent)

        asyncio.run(asyncio.wait_for(played(), 120))

    def ask(self, *steps, **options):
        """One headless turn."""

        async def scene(agent):
            assert (result := await agent.send("Work.")).ending == "completed", result.text

        self.server.script(*steps)
        self.play(scene, **options)
        assert not self.server.steps_left

    @staticmethod
    def held(name, before="true", after="true"):
        hold = f"echo $$ >{name}.tmp; mv {name}.tmp {name}.pid; until [ -e {name}.go ]; do sleep 0.02; done"
        return f"{before}; {hold}; {after}"

    def start(self, name, **parts):
        return call("Bash", command=self.held(name, **parts), run_in_background=True)

    def pid(self, name):
        wait_until((self.project / f"{name}.pid").exists)
        return int((self.project / f"{name}.pid").read_text())

    def is_running(self, name):
        return is_running(self.pid(name))

    def let_go(self, *names):
        for name in names:
            (self.project / f"{name}.go").touch()

    def finish(self, *names):
        """From another thread than the agent's."""
        jobs = self.agent.loop.jobs
        expected = len(jobs.finished) + len(names)
        self.let_go(*names)
        wait_until(lambda: len(jobs.finished) >= expected)

    def wait_for_output(self, job, text):
        printed = self.agent.loop.jobs.open[job].so_far
        wait_until(lambda: text.encode() in os.pread(printed.fileno(), 1 << 24, 0))

    @property
    def ids(self):
        """Of the jobs that the model has been told of, in order."""
        texts = (result.text for request in self.server.ordinary for result in request.results)
        return list(dict.fromkeys(job for text in texts for job in re.findall(r"It is job (b\d+)", text)))

    def on_job(self, tool, position=0, **more):
        return lambda _: call("ToolCall", name=tool, input={"task_id": self.ids[position], **more})

    @property
    def last(self):
        return self.server.ordinary[-1]

    def _hear(self, event):
        if isinstance(event, Note):
            self.notes.append(event.text)


@pytest.fixture
def bench(server, env, project):
    env["ANTHROPIC_MODEL"] = "test-model"
    return Bench(server, env, project)
