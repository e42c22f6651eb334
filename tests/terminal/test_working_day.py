"""Whole sessions, through the real program in a real pseudo-terminal."""

import re
import signal
import threading

import pytest

from clew.terminal.editing.history import History
from support.server import call, error, say
from support.sessions import (
    SKIP,
    commit_all,
    handoff_in,
    is_running,
    log_path,
    logged,
    talking,
    wait_until,
    words_in,
    write,
)

RULE = "Never touch legacy.py."


def plan_writer(request):
    path = re.findall(r"Write your plan to (\S+),", request.text)[-1]
    return call("Write", file_path=path, content="# Raise the limit\n\n1. Change it in `app.py`.\n")


def said(screen, text, reply):
    screen.send(text)
    screen.expect(reply)
    screen.rest()


def test_a_working_day(server, terminal, project):
    write(project, {"app.py": "LIMIT = 1\n"})
    commit_all(project)
    screen = terminal(columns=60)
    screen.expect("compacts at 167K")
    server.script(*talking(3, 400), "Noted.")
    said(screen, RULE, "Noted.")

    screen.press("shift+tab", "shift+tab")
    screen.expect("plan mode")
    edit = call("Edit", file_path="app.py", old_string="1", new_string="2")
    leave_plan_mode = call("ToolCall", name="ExitPlanMode", input={})
    server.script(call("Read", file_path="app.py"), plan_writer, leave_plan_mode, edit, "It is raised.")
    screen.send("Raise the limit.")
    screen.answer("Change it in app.py", "\r")
    screen.answer("+ LIMIT = 2", "1")
    screen.expect("It is raised.")
    screen.rest()
    assert (project / "app.py").read_text() == "LIMIT = 2\n"
    assert "plan mode" not in screen.visible.splitlines()[-1]

    server.script(say("A long-winded").stalling(threading.Event()))
    screen.send("Explain it.")
    screen.expect("A long-winded")
    screen.press("escape")
    screen.expect("Interrupted.")
    screen.rest()

    summarised = threading.Event()
    server.summariser = say("The limit was raised.").after(summarised)
    server.script("Brief it is.")
    screen.send("/compact")
    server.wait_for(lambda: server.summaries)
    screen.send("Be brief.")
    screen.expect("Be brief. · queued")
    summarised.set()
    screen.expect("Brief it is.")
    screen.rest()
    assert ("finished", RULE) in words_in(handoff_in(server.ordinary[-1]))

    said(screen, "/context", "Free")
    screen.send("/usage")
    screen.expect("w for the week")
    screen.type("w")
    screen.expect("Last 7 days")

    server.script("Hello, stranger.", "Welcome back.")
    screen.send("/clear old")
    said(screen, "Who am I?", "Hello, stranger.")
    assert RULE not in server.ordinary[-1].text
    screen.send("/resume old")
    said(screen, "A wrong turn.", "Welcome back.")
    assert RULE in server.ordinary[-1].text

    screen.send("/rewind")
    screen.answer("Go back to before which?", "raise\r")
    screen.expect(re.compile("Edited since: (the plan, app.py|app.py, the plan)"))
    screen.expect(re.compile("Going back to before: .*raise", re.IGNORECASE))
    screen.answer("Restore the code", "\x03")
    screen.expect("Nothing was changed.")
    screen.rest()
    server.allow_rewrites()
    screen.press("escape", "escape")
    screen.answer("Go back to before which?", "wrong\r")
    screen.answer("Restore the conversation", "1")
    screen.expect(re.compile("─\n> A wrong turn.\n─"))
    screen.press("ctrl+u", "ctrl+d")
    assert screen.wait() == 0

    server.script("Good morning.")
    again = terminal("--resume", re.search(r"--resume\s+(\w{8})", screen.text)[1])
    again.expect("Brief it is.")
    said(again, "Go on.", "Good morning.")
    assert RULE in server.ordinary[-1].text
    assert "A wrong turn." not in server.ordinary[-1].text
    assert "1h" in {part.ttl for part in server.ordinary[-1].parts}


@pytest.mark.parametrize("key", ["escape", "ctrl+c"])
def test_an_interrupt_stops_the_call_and_its_children_and_says_how_each_call_stands(
    server, terminal, project, key
):
    commands = ["echo 1 >> first", "sleep 600 & echo $! > pid.tmp; mv pid.tmp pid; wait", "touch third"]
    first, second, third = (call("Bash", command=command) for command in commands)
    server.script(first + second + third, "Still here.")
    screen = terminal("Work.", SKIP)
    wait_until((project / "pid").exists)

    screen.type("Hel")
    screen.press(key)

    screen.expect("Interrupted.")
    assert re.findall("└ (.*)", screen.text) == [
        "Stopped while it ran. It may have had some effect.",
        "Not run.",
    ]
    wait_until(lambda: not is_running(int((project / "pid").read_text())))
    said(screen, "lo?", "Still here.")
    finished, unknown, unstarted = server.requests[-1].results
    assert (finished.is_error, "unknown" in unknown.text, "Not started" in unstarted.text) == (
        False,
        True,
        True,
    )
    assert "Hello?" in server.requests[-1].user_texts
    assert ((project / "first").read_text(), (project / "third").exists()) == ("1\n", False)


@pytest.mark.parametrize("fails", [False, True])
def test_words_sent_during_a_compaction_arrive_once_and_the_draft_survives(server, terminal, env, fails):
    release = threading.Event()
    summary = say("A summary.").after(release)
    server.summariser = summary.broken_by(error(400)) if fails else summary
    server.script(*talking(3, 400), "Ready.", "Stopped.", "Got the draft.")
    screen = terminal("Work.")
    screen.expect("Ready.")
    screen.send("/compact")
    server.wait_for(lambda: server.summaries)

    screen.type("Stop, please.\rHalf a dra")
    screen.expect("Stop, please. · queued")
    assert [event["text"] for event in logged(env, "queued")] == ["Stop, please."]
    release.set()

    screen.expect("Stopped.")
    said(screen, "ft.", "Got the draft.")
    assert server.ordinary[-1].text.count("Stop, please.") == 1
    assert "Half a draft." in server.ordinary[-1].user_texts


def test_a_queued_message_comes_before_the_next_tool_unless_it_is_taken_back(server, terminal, project):
    release = threading.Event()
    server.script(call("Bash", command="touch made").after(release), "As you wish.")
    screen = terminal("Work.", SKIP)
    server.wait_for(1)

    screen.send("Do")
    screen.expect("Do · queued")
    screen.press("up")
    screen.send(" not.")
    screen.send("/pin Tabs only.")
    screen.expect("Pinned")
    release.set()

    screen.expect("As you wish.")
    assert not (project / "made").exists()
    assert [text for text in server.requests[-1].user_texts if text.startswith("Do")] == ["Do not."]


def test_commands_that_wait_for_the_turn_come_back_singly_and_outlast_a_kill(server, terminal, env):
    server.script(say("Thinking").stalling(threading.Event()))
    screen = terminal("Work.")
    screen.expect("Thinking")

    screen.type("!make all\r/compact the parser\r")
    screen.expect("/compact the parser · waiting")
    screen.press("up")
    screen.expect(re.compile("!make all · waiting\n+─+\n> /compact the parser\n─"))
    screen.process.kill(signal.SIGKILL)

    assert History(log_path(env).parent).entries == ["/compact the parser", "!make all", "Work."]


def test_a_command_goes_to_the_background_wakes_the_agent_and_is_named_before_exit(server, terminal, project):
    waiting = call("Bash", command="touch begun; until [ -e go ]; do sleep 0.02; done")
    endless = call("Bash", command="echo $$ > pid; sleep 600", run_in_background=True)
    server.script(waiting, "It runs on.", endless, "It has ended.")
    screen = terminal("Work.", SKIP)
    wait_until((project / "begun").exists)

    screen.press("ctrl+b")
    screen.expect("It runs on.")
    screen.expect("1 job · ? for keys")
    (project / "go").touch()
    screen.expect("It has ended.")
    screen.rest()
    screen.press("ctrl+d")
    screen.expect(re.compile(r"Still running\n\n.*sleep 600"))
    screen.answer("Leave now?", "1")

    assert screen.wait() == 0
    assert not is_running(int((project / "pid").read_text()))
