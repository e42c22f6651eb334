"""Drives an agent in this process, which is far quicker than starting the command."""

import asyncio

from clew.agent.agent import Agent
from clew.agent.options import Options
from clew.loop.menus import Picked
from clew.workspace.flags import Flags


def run_once(cwd, env, text, **options):
    """As `clew -p TEXT --dangerously-skip-permissions`."""
    return Agent(Options(cwd, env, permission_mode="bypassPermissions", **options)).run(text)


class User:
    """Answers each menu with the next of `answers`: words of a label, a Picked, or None to dismiss it.

    A function is called for one of those.
    """

    def __init__(self, runner, env, project, clock=None):
        self.run, self._env, self._project = runner.run, env, project
        self.agent, self.clock = None, clock
        self.menus, self.answers, self.heard, self.listeners = [], [], [], []

    def start(self, *, headless=False, flags=None, **options):
        self.leave()
        options = Options(
            self._project,
            self._env,
            flags or Flags(),
            permission_mode="bypassPermissions",
            interactive=not headless,
            **options,
        )
        agent = Agent(options, self._hear, choose=None if headless else self._choose, clock=self.clock)
        self.agent = self.run(agent.__aenter__())

    def leave(self):
        if agent := self.agent:
            self.agent = None
            self.run(agent.__aexit__())

    def types(self, text, *answers, ending="completed"):
        if not self.agent:
            self.start()
        self.answers = list(answers)
        result = self.run(self.agent.send(text))
        assert (result.ending, self.answers) == (ending, []), result.text
        return result

    def waits(self, *answers):
        """Leaves the prompt alone for good. Gives what the agent did, or None if it had no work."""
        self.answers = list(answers)
        return self.run(self.agent.go_on()) if self.run(self.has_work()) else None

    async def has_work(self):
        waiting = asyncio.create_task(self.agent.wait_for_work())
        for _ in range(50):  # the clock never yields, so a few rounds of the event loop settle it
            await asyncio.sleep(0)
        if waiting.cancel():
            return False
        waiting.result()
        return True

    def _hear(self, event):
        self.heard.append(event)
        for listener in self.listeners:
            listener(event)

    async def _choose(self, menu):
        self.menus.append(menu)
        answer = self.answers.pop(0)
        answer = answer() if callable(answer) else answer
        if isinstance(answer, str):
            return Picked((next(at for at, option in enumerate(menu.options) if answer in option.label),))
        return answer
