import asyncio

import pytest

from support.user import User


@pytest.fixture
def person(server, env, project):
    env["ANTHROPIC_MODEL"] = "test-model"
    with asyncio.Runner() as runner:
        seated = User(runner, env, project)
        yield seated
        seated.leave()
