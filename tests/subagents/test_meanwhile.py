"""What the user does to the conversation while a subagent works."""

import asyncio
import threading

import pytest

from support.mcp_servers import use
from support.server import call, say
from support.server.cast import MAIN, agent
from support.sessions import MODELS, is_running, logged, prose, use_window
from support.subagents import driving, until

AT_THE_PROMPT = {"permission_mode": "bypassPermissions", "interactive": True}


@pytest.mark.parametrize("wire", MODELS)
def test_a_fork_that_ends_during_a_compaction_reports_once_and_is_paid_for(cast, server, project, env, wire):
    use_window(server, env, 30_000, wire)
    server.reasoning = True
    summarising, ended = threading.Event(), threading.Event()
    server.summariser = lambda _: summarising.set() or say("Some work.").after(ended)
    started = agent("count", "fork", name="c", run_in_background=True)
    cast.script(MAIN, started, prose(5_000), "Noted.", use("SendMessage", to="c", message="More."), "Done.")
    cast.script("count", call("Write", file_path="a", content="a").after(summarising), "It is 42.", "Now 43.")

    async def work(main):
        await main.send("Count.")
        main.loop.jobs.open[main.jobs[0].job].task.add_done_callback(lambda _: ended.set())
        await main.send("/compact")
        await main.wait_for_work()
        await main.go_on()
        await main.send("Ask again.")
        return main.state

    state = driving(project, env, work, **AT_THE_PROMPT)
    assert [cast.requests()[-1].text.count(report) for report in ("It is 42.", "Now 43.")] == [1, 1]
    assert state.bill.requests == len(server.requests)
    assert list(state.ledger.changed) == [str(project / "a")]


def test_a_report_that_a_rewind_takes_away_is_given_again_and_only_once(cast, server, project, env):
    server.allow_rewrites()
    release = threading.Event()
    cast.script(MAIN, agent("count", run_in_background=True), "Started.")
    cast.script("count", say("It is 42.").after(release))

    async def work(main):
        await main.send("Count.")
        await main.send("Meanwhile.")
        await main.send("/rewind 1 conversation")
        await main.send("Instead.")
        release.set()
        await main.wait_for_work()
        await main.go_on()
        await main.send("/rewind 1 conversation")
        await main.send("And?")

    driving(project, env, work, **AT_THE_PROMPT)
    assert cast.requests()[-1].text.count("It is 42.") == 1


@pytest.mark.parametrize("switched_off", [False, True])
def test_it_can_be_moved_to_the_background_unless_that_is_switched_off(cast, project, env, switched_off):
    env["CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"] = str(int(switched_off))
    release = threading.Event()
    cast.script(MAIN, agent("count"), "Done.")
    cast.script("count", say("It is 42.").after(release))

    async def work(main):
        turn = asyncio.create_task(main.send("Count."))
        await until(lambda: cast.requests("count"))
        assert main.to_background() != switched_off
        release.set()
        await turn

    driving(project, env, work)
    assert cast.requests()[-1].text.count("It is 42.") == 1


def test_clearing_ends_its_commands_and_leaves_its_facts_in_the_old_session(cast, project, env):
    cast.script(MAIN, agent("outer", run_in_background=True), "Started.")
    cast.script("outer", agent("inner", run_in_background=True), "Waiting.")
    serve = call("Bash", command="echo $$ >tmp; mv tmp pid; sleep 600")
    cast.script("inner", call("Write", file_path="a.txt", content="a"), serve)

    async def work(main):
        await main.send("Go.")
        await until((project / "pid").exists)
        await main.send("/clear")
        assert not is_running(int((project / "pid").read_text()))

    driving(project, env, work, **AT_THE_PROMPT)
    (result,) = (notice["text"] for notice in logged(env, "notice") if notice["kind"] == "job")
    assert "Stopped as the session ended, files changed: 1" in result
