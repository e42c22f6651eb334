"""Seeing, stopping and rewinding unattended work, in a real terminal."""

import threading
from functools import partial

import pytest

from support.server import call, say
from support.sessions import SKIP, logged
from support.terminal import Terminal
from support.user import run_once


@pytest.fixture
def terminal(server, env, project):
    server.allow_rewrites()
    with Terminal(env, project, SKIP) as started:
        started.rest()
        yield started


def held(text):
    """A reply, an event that is set when it is asked for, and one that lets it go."""
    asked, released = threading.Event(), threading.Event()
    return lambda _: asked.set() or say(text).after(released), asked, released


def test_a_goal_is_shown_and_cleared_while_it_is_being_judged(judge, terminal, env):
    verdict, asked, released = held("NOT YET: More.")
    judge.steps, judge.verdicts = ["I looked."], [verdict]
    terminal.send("/goal the parser exists")
    assert asked.wait(60)
    terminal.send("/goal")
    terminal.expect("Goal not yet met after 0 rounds, $0.0")
    terminal.send("/goal clear")
    terminal.expect("Cleared the goal")
    released.set()
    terminal.rest()
    terminal.leave()

    assert (len(judge.work), logged(env, "goal_judged")) == (1, [])


def test_a_loop_is_listed_and_stopped_during_its_run(server, terminal):
    answer, asked, released = held("Not up.")
    server.script(answer)
    terminal.send("/loop 1m is it up?")
    assert asked.wait(60)
    terminal.send("/loop list")
    terminal.expect("every 1m; 0 runs")
    terminal.send("/loop stop")
    terminal.expect("stopped after")
    released.set()
    terminal.expect("Not up.")
    terminal.rest()

    assert "next at" not in terminal.text


def test_a_loop_waits_in_the_session_that_is_left_and_ends_with_its_rewound_prompt(server, terminal, env):
    server.script("Not up.")
    terminal.send("/loop 1h is it up?")
    terminal.expect("next at")
    terminal.send("/clear poll")
    terminal.expect("loops")
    terminal.send("/resume poll")
    terminal.send("/rewind 1 conversation")
    terminal.expect("Stopped the loop")

    assert [event["ending"] for event in logged(env, "loop_ended")] == ["stopped"]


def test_a_rewind_clears_a_goal_that_was_set_since_and_keeps_an_earlier_one(judge, server, project, env):
    server.allow_rewrites()
    judge.steps, judge.verdicts = ["I looked."], ["NOT YET: More."]
    say_next = partial(run_once, project, env, continue_latest=True)
    run_once(project, env, "/goal the parser exists")
    say_next("Try harder.")

    assert "Cleared the goal" not in say_next("/rewind 1 both").text
    assert "Cleared the goal" in say_next("/rewind 1 both").text
    assert say_next("Hello.").ending == "completed"
    assert "parser" not in judge.work[-1].text


def test_a_goal_whose_work_was_rewound_is_no_longer_reported_met(judge, clew, project, env):
    judge.steps = [call("Write", file_path="parser.py", content="x"), "Written."]
    assert run_once(project, env, "/goal the parser exists").ending == "completed"
    assert "Removed" in run_once(project, env, "/rewind 1 code", continue_latest=True).text

    assert clew("-p", "-c").returncode == 1
