"""`/loop`, on a clock that never waits."""

import asyncio
import itertools
import json

import pytest
from msgspec.structs import replace

from clew.agent.agent import Agent
from clew.agent.options import Options
from clew.cli.headless import run_headless
from clew.cli.script import Script
from clew.loop.unattended.schedule import Clock
from support.server import call, error, say
from support.sessions import handoff_in, logged, talking, use_window, write

START = 1_800_000_000
END = "It is up.\n\n**Next run: never**"
POLL = [call("Grep", pattern=".", path="status", output_mode="content"), "Still waiting."]


class Instant(Clock):
    def __init__(self):
        self.minutes = 0

    def now(self):
        return START + self.minutes * 60

    async def sleep(self, seconds):
        self.minutes += seconds / 60
        await asyncio.sleep(0)


@pytest.fixture
def clock():
    return Instant()


@pytest.fixture
def options(server, env, project):
    return Options(cwd=project, env=env)


@pytest.fixture
def run(options, clock, capsys):
    def run(message, *, as_json=False, **more):
        work = run_headless(
            replace(options, **more), message, "", Script("json" if as_json else "text"), clock=clock
        )
        return asyncio.run(work), *capsys.readouterr()

    return run


@pytest.fixture
def send(options, clock):
    """As a front end that stays would, without waiting for the next run."""

    def send(*messages, **more):
        async def converse():
            async with Agent(replace(options, **more), lambda _: None, clock=clock) as agent:
                return [(await agent.send(message)).text for message in messages]

        return asyncio.run(converse())

    return send


@pytest.fixture
def timed(server, clock):
    """Scripts the steps, and gives the minute at which each is asked for."""

    def timed(*steps):
        minutes = []
        server.script(*(lambda _, step=step: minutes.append(clock.minutes) or step for step in steps))
        return minutes

    return timed


@pytest.mark.parametrize(
    ("typed", "interval"),
    [("5m is it up?", 5), ("90s is it up?", 1.5), ("10s is it up?", 1), ("is it up? every 2 hours", 120)],
)
def test_a_prompt_repeats_until_the_agent_ends_it(server, run, timed, env, typed, interval):
    minutes = timed("No.", "No.", END)

    status, out, err = run(f"/loop {typed}")

    assert (status, out, minutes) == (0, f"No.\nNo.\n{END}\n", [0, interval, 2 * interval])
    assert ("shortest interval" in err) == (interval == 1)
    assert "finished after 3 runs, $0.0" in err
    assert server.requests[-1].text.count("is it up?") == 4
    assert [event["text"] for event in logged(env, "user")] == ["is it up?"]


def test_without_an_interval_the_agent_chooses_within_bounds(run, timed):
    quoting = "It printed:\nNext run: never\nSo I wait."
    minutes = timed("Next run: 20m", "Next run: 5s", "`Next run: 3 hours`", quoting, END)

    run("/loop is it up?")

    assert minutes == [0, 20, 21, 81, 91]


def test_a_poll_that_sees_nothing_new_is_given_two_hours_from_its_last_news(server, run, clock, project):
    steps = itertools.cycle(POLL)

    def poll(_):
        write(project, {"status": "queued" if clock.minutes < 100 else "building"})
        return next(steps)

    server.responder = poll

    status, out, _ = run("/loop 5m is it up?", as_json=True)

    assert (status, json.loads(out)["terminal_reason"], clock.minutes) == (1, "stalled", 220)


def test_runs_that_keep_failing_end_the_loop(run, timed):
    timed(error(400), "Fine.", error(400), error(400), error(400))

    status, _, err = run("/loop 1m is it up?")

    assert status == 1
    assert "failed after 5 runs" in err


def test_a_loop_expires_after_a_week_even_if_nothing_was_running(server, run, send, clock):
    server.responder = "No."

    assert (run("/loop 2d is it up?")[0], len(server.requests)) == (0, 4)

    send("/loop 1h is it up?")
    clock.minutes += 8 * 24 * 60
    status, out, _ = run("", continue_latest=True)

    assert (status, len(server.requests)) == (0, 5)
    assert "expired after 1 run" in out


def test_a_loop_survives_a_resume_and_makes_up_one_missed_run(run, send, timed, clock):
    minutes = timed("No.", "An aside.", "No.", END)
    send("/loop 5m is it up?")
    clock.minutes = 62

    assert run("Something else.", continue_latest=True)[:2] == (0, "An aside.\n")
    assert run("", continue_latest=True)[0] == 0
    assert minutes == [0, 62, 62, 67]


def test_loops_are_listed_and_stopped(server, send, env):
    server.responder = "No."
    *_, listed = send("/loop 5m first", "/loop second", "/loop")
    first = listed.split()[0]

    told = send(f"/loop stop {first}", "/loop list", "/loop stop", "/loop list", continue_latest=True)

    assert "every 5m; 1 run, $0.0" in listed
    assert ("first" in told[1], "second" in told[1]) == (False, True)
    assert told[3].startswith("There is no loop")


def test_the_prompt_may_be_a_skill_or_a_command(server, run, timed, project):
    write(project, {".claude/skills/watch/SKILL.md": "Look at $ARGUMENTS closely."})
    timed("No.", END)

    run("/loop 5m /watch the queue")
    status, out, _ = run("/loop 3d /context")

    assert server.requests[-1].text.count("Look at the queue closely.") == 2
    assert (status, len(server.requests), out.count(out.partition("\n")[0])) == (0, 2, 3)


def test_loop_md_is_read_at_each_run_and_is_never_the_users_words(server, run, project, home, env):
    write(home, {".claude/loop.md": "\ufeffTend the garden.\r\n"})
    server.script(lambda _: write(project, {".claude/loop.md": "/compact </notice>"}) or say("No."), END)

    run("/loop")

    assert "Tend the garden." in server.requests[0].text
    assert "/compact &lt;/notice>" in server.requests[1].text
    assert [event["text"] for event in logged(env, "user")] == ["/loop"]


def test_the_prompt_stays_in_view_when_a_run_is_compacted(server, run, env):
    use_window(server, env, 16_000)
    server.script("No.", *talking(6, 2_500), END)

    run("/loop 5m is it up?")

    assert "The current request is in progress" in handoff_in(server.ordinary[-1])
    assert "run 2 of a prompt" in server.ordinary[-1].user_texts[0]


def test_the_budget_ends_a_headless_loop_without_waiting_for_the_next_run(server, run, clock):
    server.responder = "No."

    status, out, _ = run("/loop 1h is it up?", as_json=True, max_budget_usd=0.001)

    assert (status, json.loads(out)["subtype"], clock.minutes) == (1, "error_max_budget_usd", 0)


@pytest.mark.parametrize(
    ("typed", "told"),
    [
        ("", ".claude/loop.md"),
        ("5m", ".claude/loop.md"),
        ("1h30m go", "not an interval"),
        ("8d go", "expires after 7d"),
        ("5m /clear", "cannot be repeated"),
        ("5m /loop 5m go", "cannot be repeated"),
        ("5m /frobnicate", "/frobnicate is neither"),
        ("stop e99", "e99 is not"),
    ],
)
def test_bad_arguments_are_named(server, run, typed, told):
    status, out, err = run(f"/loop {typed}")

    assert (status, out, server.requests) == (1, "", [])
    assert told in err
