import asyncio
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from clew.agent.agent import Agent
from clew.agent.options import Options
from clew.engine.events import Preamble, UserMessage
from clew.engine.progress import Note
from clew.engine.request import Request
from clew.providers.connect import Choice, connect
from support.adapters import ADAPTERS
from support.environment import DUMMY_KEY


class Asker:
    """Connects to a model and asks it, from a test that is not asynchronous."""

    def __init__(self, runner, env, home):
        self.run = runner.run
        self.progress = []
        self.opened = []
        self.sessions = AsyncExitStack()
        self._env = env
        self._home = home

    def connect(self, model=None, **choice):
        self.opened.append(
            self.run(connect(Choice(model, **choice), self._env, self._home, self.progress.append))
        )
        return self.opened[-1]

    def __call__(self, model=None, request=None, *, patience=None, **choice):
        if model is None or isinstance(model, str):
            model = self.connect(model, **choice)
        request = request or Request(Preamble("Be brief."), [UserMessage("hello")], 100)
        return self.run(model.reply(request, self.progress.append, patience=patience))

    def session(self, model, **options):
        """Opens the whole agent, and gives a function that sends it a message."""
        options = Options(Path.cwd(), self._env, model=model, permission_mode="acceptEdits", **options)
        self.agent = self.run(self.sessions.enter_async_context(Agent(options, self.progress.append)))
        return lambda text: self.run(self.agent.send(text))

    def notes(self):
        return "\n".join(note.text for note in self.reported(Note))

    def reported(self, kind):
        return [item for item in self.progress if isinstance(item, kind)]


@pytest.fixture
def ask(env, home, monkeypatch):
    monkeypatch.setattr("clew.providers.transport.retries._FIRST_WAIT", 0.001)
    monkeypatch.setattr("clew.providers.transport.retries._JITTER", 0)
    with asyncio.Runner() as runner:
        asker = Asker(runner, env, home / "clew")
        yield asker
        runner.run(asker.sessions.aclose())
        for model in asker.opened:
            runner.run(model.close())


@pytest.fixture(params=["claude-opus-5-5", "openai/some-model"], ids=["messages", "chat"])
def name(request):
    """A model's name for each wire format."""
    return request.param


@pytest.fixture(params=ADAPTERS)
def adapter(request, server, env):
    """Each way of reaching a model. Whatever the test sends must also conform to that vendor's own types."""
    env.update(OPENROUTER_API_KEY=DUMMY_KEY, GEMINI_API_KEY=DUMMY_KEY)
    adapter = ADAPTERS[request.param]
    adapter.pose(server)
    yield adapter
    for sent in server.requests:
        if sent.model == adapter.model:
            adapter.check(sent.body)
