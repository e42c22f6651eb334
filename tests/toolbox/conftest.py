import asyncio
import sys

import pytest

from clew.engine.events import ToolCall
from clew.engine.size.counting import weigh
from clew.store.files import SessionFiles
from clew.tools.base import CallContext
from clew.tools.toolbox import Toolbox
from clew.workspace.workspace import Workspace
from support.mcp_servers import Project
from support.mcp_servers.web import Web

_BROWSER = "import httpx2, sys; httpx2.get(sys.argv[1], follow_redirects=True)"


class Bench:
    """A toolbox with no model around it. Its event loop runs only during a call."""

    def __init__(self, runner, project, env, deferred, window, hidden):
        self.run, self.notes = runner.run, []
        self.workspace = Workspace(project, env)
        self.toolbox = Toolbox(
            self.workspace,
            [],
            deferred,
            window=window,
            small=False,
            hides=hidden.__contains__,
            report=lambda note: self.notes.append(note.text),
        )
        files = SessionFiles(self.workspace.project_folder / "session")
        self.context = CallContext(project, project, env, min(25_000, window // 8), weigh, {}, files, bool)
        self.run(self.toolbox.prepare())

    @property
    def link(self):
        return self.toolbox.servers.links[0]

    @property
    def announced(self):
        return "\n".join(section.text for section in self.toolbox.sections())

    @property
    def listed(self):
        return {spec.name: spec for spec in self.toolbox.specs()}

    async def calling(self, name, /, **fields):
        call, tool = await self.toolbox.resolve(ToolCall("id", name, fields))
        return await tool.run(self.toolbox.parse(call, tool), self.context)

    def call(self, name, /, **fields):
        return self.run(self.calling(name, **fields))

    def loaded(self, query, **more):
        return [section.name for section in self.call("ToolSearch", query=query, **more).sections]

    def until(self, condition):
        async def wait():
            self.toolbox.start()
            async with asyncio.timeout(60):
                while not condition():
                    await asyncio.sleep(0.01)

        self.run(wait())

    def close(self):
        self.run(self.toolbox.close())


@pytest.fixture
def bench(project, env):
    made = []

    def make(deferred=(), window=200_000, hidden=(), **variables):
        made.append(Bench(runner, project, env | variables, deferred, window, hidden))
        return made[-1]

    with asyncio.Runner() as runner:
        yield make
        for each in made:
            each.close()


@pytest.fixture
def mcp(home):
    return Project(home)


@pytest.fixture
def web(env):
    env["BROWSER"] = f"{sys.executable} -c '{_BROWSER}'"
    running = Web()
    yield running
    running.stop()
