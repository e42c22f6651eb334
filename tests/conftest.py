"""Every test runs in a temporary home and project, offline, with an environment built from scratch."""

import os
import signal
from pathlib import Path

import pytest

from support import environment, network
from support.command import Command
from support.server import Server

DOWNLOADING_MARKERS = ("hub", "packaging", "published")


def pytest_configure(config):
    # A shell's background job ignores it, and so would every process that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("markers", "hub: downloads and runs a real small model (make test-local)")
    config.addinivalue_line("markers", "packaging: installs Clew into a fresh venv (make test-packaging)")
    config.addinivalue_line("markers", "browser: drives Chromium, which must be on PATH")
    config.addinivalue_line("markers", "published: runs published MCP servers (make test-mcp)")
    config.addinivalue_line("markers", "servers: runs real model servers on loopback (make test-servers)")


@pytest.fixture
def scratch():
    with environment.scratch_folder() as folder:
        yield Path(folder)


@pytest.fixture
def home(scratch):
    (scratch / "home").mkdir()
    return scratch / "home"


@pytest.fixture
def project(scratch):
    (scratch / "project").mkdir()
    return scratch / "project"


@pytest.fixture(autouse=True)
def isolated(request, home, project, monkeypatch):
    variables = environment.from_scratch(home)
    variables["OLLAMA_HOST"] = environment.dead_url()  # the developer's own may be at the default address
    if request.node.get_closest_marker("hub"):
        variables |= environment.for_hub()
    if request.node.get_closest_marker("packaging"):
        variables |= environment.for_pip()
    if not any(map(request.node.get_closest_marker, DOWNLOADING_MARKERS)):
        variables |= network.proxy_variables()
        network.guard_sockets(monkeypatch)
    original = dict(os.environ)
    os.environ.clear()
    os.environ.update(variables)
    monkeypatch.chdir(project)
    yield variables
    monkeypatch.undo()  # now, or it would put this test's variables back after the original ones
    os.environ.clear()
    os.environ.update(original)
    if attempts := network.take_attempts():
        pytest.fail(f"The test tried to leave this machine: {attempts}", pytrace=False)


@pytest.fixture
def env(isolated):
    return isolated


@pytest.fixture
def server(env):
    with Server() as running:
        env.update(running.variables)
        os.environ.update(running.variables)
        yield running
    if problems := running.problems():
        pytest.fail("\n".join(problems), pytrace=False)


@pytest.fixture
def clew(env, project):
    command = Command(env, project)
    yield command
    command.close()
