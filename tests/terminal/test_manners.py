"""Odd terminals, and giving each back as it was found."""

import json
import re
import signal
import sys
import termios
import threading

import pytest

from support.command import CLEW
from support.server import call, say

# Clew, with one function of its own made to fail.
BROKEN = """
import pkgutil, sys
from clew.cli.main import main

def fail(*_, **__):
    raise ZeroDivisionError("planted")

for target in sys.argv.pop(1).split():
    owner, _, name = target.rpartition(".")
    setattr(pkgutil.resolve_name(owner), name, fail)
main()
"""


def assert_given_back(screen):
    modes = termios.tcgetattr(screen.process.child_fd)
    assert modes[0] & termios.IXON
    assert all(modes[3] & flag for flag in (termios.ECHO, termios.ICANON, termios.ISIG))
    last = dict(re.findall(rb"\x1b\[\?(\d+)([hl])", bytes(screen.raw)))
    assert last == {b"7": b"h", b"25": b"h", b"2004": b"l", b"2026": b"l"}
    assert "────" not in screen.text


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_gives_the_terminal_back_and_leaves_the_draft_in_view(server, terminal, number):
    server.script(say("So far \x1b]0;owned\x07 so good").stalling(threading.Event()))
    screen = terminal("Work.")
    screen.expect(r"So far \x1b]0;owned\x07 so good")
    screen.type("Half a thought")
    screen.expect("Half a thought")

    screen.process.kill(number)

    assert screen.wait() == 128 + number
    assert "Not sent:\nHalf a thought" in screen.text
    assert_given_back(screen)


def test_a_crash_gives_the_terminal_back(terminal):
    screen = terminal("-c", BROKEN, "clew.agent.agent:Agent.send", "Work.", program=sys.executable)

    assert screen.wait() == 1
    assert "ZeroDivisionError: planted" in screen.text
    assert_given_back(screen)


def test_a_fault_in_drawing_ends_nothing_and_no_call_is_approved_unseen(server, terminal, project):
    parts = ("__call__", "live", "gauge", "question_lines", "user", "result", "start_line")
    broken = " ".join(f"clew.terminal.transcript:Transcript.{part}" for part in parts)
    server.script(call("Bash", command="touch made"), "Done.")
    screen = terminal("-c", BROKEN, broken, "Work.", program=sys.executable)

    screen.answer("touch made", "1")
    server.wait_for(2)
    screen.leave()

    assert (project / "made").exists()
    assert screen.text.count("planted") == 1
    assert_given_back(screen)


def test_ctrl_z_suspends_and_fg_brings_the_draft_back(terminal):
    screen = terminal("--norc", "-i", program="bash", PS1="shell$ ")
    screen.send(str(CLEW))
    screen.rest()
    screen.type("A draft")
    screen.press("ctrl+z")
    screen.expect(re.compile(r"Stopped.*\nshell\$"))
    assert "A draft" not in screen.text

    screen.send("fg")
    screen.expect("> A draft")
    screen.press("ctrl+c", "ctrl+c", "ctrl+c")
    screen.expect("Ctrl+D or /exit leaves")
    screen.press("ctrl+d")
    screen.expect_no("────")


def test_a_resize_redraws_the_input_once_and_without_colour_nothing_is_coloured(server, terminal):
    server.script("A **bold** reply.")
    screen = terminal("Hello.", "--permission-mode", "plan", NO_COLOR="1", XTERM_VERSION="1")
    screen.expect("A bold reply.")
    screen.type("word " * 15)
    screen.expect("word " * 14)

    screen.resize(60, 40)

    screen.expect(
        re.compile(r"reply.\n\n─{60}\n> (word ){10}word\n  (word ){3}word\n─{60}\n  plan mode.*of 167K$")
    )
    assert {(cell.fg, cell.bg) for row in screen.cells() for cell in row} == {("default", "default")}


def test_a_dumb_terminal_gets_no_escape_sequence(server, terminal, project):
    release = threading.Event()
    server.script(call("Bash", command="touch made").after(release), "It is **made**.")
    screen = terminal(TERM="dumb")
    screen.expect("window")
    screen.type("Worx\x7fk.")
    screen.expect("> Work.")
    screen.type("\rNext")
    screen.expect("> Next")
    release.set()
    screen.expect("Tab to answer")
    screen.press("tab")
    screen.answer("touch made", "1")
    screen.expect("It is made.")
    assert screen.text.count("Tab to answer") == 1
    screen.press("ctrl+u")
    screen.leave()

    assert (project / "made").exists()
    assert b"\x1b" not in screen.raw


def test_the_status_line_is_shown_under_the_footer_and_cut_to_the_width(terminal):
    command = r"printf '\033[32m%s\033[0m%070d' $(grep -o claude-[a-z]* | head -1) 0"
    settings = json.dumps({"statusLine": {"type": "command", "command": command}})
    screen = terminal("--settings", settings, columns=60)

    screen.expect(re.compile(r"of 167K\n  claude-opus0{47}$"))
    assert screen.cells()[-1][2].fg == "green"
