import asyncio
import time

import pytest

from clew.loop.unattended.schedule import Clock
from support.user import User


class Hands(Clock):
    """Runs ahead of the real time by as much as it has slept. `oversleeps` is a laptop's lid."""

    def __init__(self):
        self.ahead = self.oversleeps = 0.0

    def now(self):
        return time.time() + self.ahead

    async def sleep(self, seconds):
        self.ahead += seconds + self.oversleeps


@pytest.fixture
def user(server, env, project):
    with asyncio.Runner() as runner:
        seated = User(runner, env, project, Hands())
        yield seated
        seated.leave()
