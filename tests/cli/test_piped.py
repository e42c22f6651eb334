"""A standard input that stays silent. The runs go side by side, since each waits a few seconds."""

import socket
import subprocess
import sys
import threading

import pytest

from support.command import CLEW, Command
from support.server import say


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere, Clew cannot see who holds a pipe.")
def test_an_input_left_open_holds_nothing_up_and_a_slow_producer_loses_nothing(server, clew, env, project):
    written = threading.Event()
    server.responder = lambda request: say("Done.").after(written if "Too late." in request.text else 0)
    server.allow_rewrites()
    shell = Command(env, project, "/bin/sh")
    (node, of_node), (ksh, of_ksh) = socket.socketpair(), socket.socketpair()
    of_ksh.shutdown(socket.SHUT_WR)
    of_ksh.setblocking(False)
    producer = "until [ -e go ]; do sleep 0.1; done; echo slow log"
    left_open = [
        clew.start("-p", "As under Node.", stdin=of_node),
        shell.start("-c", '"$0" -p "As in CI."; exit', CLEW, stdin=subprocess.PIPE),
    ]
    late = clew.start("-p", "Too late.", stdin=subprocess.PIPE)
    waiting = [
        shell.start("-c", f'({producer}) | "$0" -p "In a pipeline."', CLEW),
        clew.start("-p", "As under ksh.", stdin=of_ksh),
        without_prompt := clew.start("-p", stdin=subprocess.PIPE),
    ]

    for run in left_open:
        assert (run.wait(120), run.stdout.read(), "goes on without" in run.stderr.read()) == (
            0,
            "Done.\n",
            True,
        )
    assert "goes on without" in late.stderr.readline()
    print("a log", file=late.stdin, flush=True)
    written.set()
    assert (late.wait(120), "was not used" in late.stderr.read()) == (1, True)

    assert all("Waiting for piped input" in run.stderr.readline() for run in waiting)
    (project / "go").touch()
    with node, of_node, ksh, of_ksh:
        ksh.sendall(b"slow log")
    without_prompt.communicate("slow log", 120)
    assert [run.wait(120) for run in waiting] == [0, 0, 0]
    assert ["slow log" in request.text for request in server.requests] == [False] * 3 + [True] * 3
    shell.close()
