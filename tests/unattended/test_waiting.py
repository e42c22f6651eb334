"""A goal and a subagent in the background."""

import asyncio
import threading

import pytest

from clew.agent.agent import Agent
from clew.agent.options import Options
from support.server import call, say


def test_the_verdict_waits_for_a_subagents_report(server, judge, env, project):
    release = threading.Event()
    start = call("Agent", description="Look", prompt="Look in the attic.", run_in_background=True)
    judge.steps = [start, "It is under way.", "It was in the attic."]

    def answer(request):
        is_subagent = request.tools and not any(text == "the key is found" for text in request.user_texts)
        return say("Found it.").after(release) if is_subagent else judge(request)

    server.responder = answer

    async def converse():
        async with Agent(Options(project, env, interactive=True), lambda _: None) as agent:
            await agent.send("/goal the key is found")
            assert (judge.questions, agent.state.unattended.goal.rounds) == ([], 0)
            release.set()
            await agent.wait_for_work()
            await agent.go_on()
            return agent.state.unattended.settled

    assert asyncio.run(converse()).verdict == "met"
    assert "Found it." in judge.questions[0].text


@pytest.mark.parametrize("interactive", [False, True])
def test_a_new_subagent_before_every_answer_cannot_put_the_verdict_off(
    server, judge, env, project, interactive
):
    start = call("Agent", description="Look", prompt="Look in the attic.", run_in_background=True)
    judge.steps, judge.verdicts = [start, "It is under way."] * 20, ["NOT YET: No key.", "MET: It is found."]
    answered = threading.Semaphore(0)

    def answer(request):
        if request.task:
            return answered.acquire(timeout=60) and "Found it."
        if (step := judge(request)) == "It is under way.":
            answered.release()
        return step

    server.responder = answer

    async def converse():
        async with Agent(Options(project, env, interactive=interactive, max_turns=20)) as agent:
            await agent.send("/goal the key is found")
            while agent.state.unattended.goal and judge.steps[1:]:
                await agent.wait_for_work()
                await agent.go_on()
            return agent.state.unattended.settled, agent.jobs

    settled, running = asyncio.run(asyncio.wait_for(converse(), 60))
    assert (settled.verdict, settled.rounds, len(judge.work), running) == ("met", 2, 8, [])
    assert judge.questions[0].text.count("Found it.") == 2
