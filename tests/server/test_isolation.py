import os
import socket
from pathlib import Path

import pytest

from support import network


def test_a_test_sees_only_the_variables_made_for_it(env, home, project):
    assert set(os.environ) - {"PYTEST_CURRENT_TEST"} == set(env)
    assert Path.home() == home
    assert Path.cwd() == project


def test_another_host_is_neither_looked_up_nor_connected_to():
    with pytest.raises(PermissionError):
        socket.create_connection(("example.invalid", 443))
    with socket.socket() as direct, pytest.raises(PermissionError):
        direct.connect(("example.invalid", 443))

    assert network.take_attempts() == ["example.invalid"] * 2


def test_a_command_that_aims_at_another_host_gets_no_further_than_the_proxy(clew):
    result = clew(
        "-p", "Hi.", env={"ANTHROPIC_BASE_URL": "https://example.invalid", "CLAUDE_CODE_MAX_RETRIES": "0"}
    )

    assert "Tests stay on loopback" in result.stderr
    assert set(network.take_attempts()) == {"CONNECT example.invalid:443 HTTP/1.1"}
