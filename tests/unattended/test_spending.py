"""`--max-budget-usd` binds every request, whoever makes it."""

import pytest

from clew import Agent, Options
from clew.engine.events import Usage
from clew.providers.errors import ProviderError
from support.mcp_servers import use
from support.server import call, say
from support.sessions import prose, talking

JSON = ("--output-format", "json")
EARLY = {"CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": "8"}  # a trigger of under 16K tokens


def dollars(requests):
    """At Sonnet's prices."""
    billed = [request.usage for request in requests if request.usage]
    return (
        sum(2 * one.input + 2.5 * one.cache_write + 0.1 * one.cache_read + 10 * one.output for one in billed)
        / 1e6
    )


def capped(clew, cap, *arguments, **options):
    result = clew("-p", *arguments, "--model", "sonnet", "--max-budget-usd", str(cap), *JSON, **options)
    assert (result.returncode, result.json["subtype"]) == (1, "error_max_budget_usd"), result.stderr
    return result.json


def test_a_web_search_counts_towards_the_cap(server, project, env, monkeypatch):
    def costly_search(choice, env, home, spent):
        async def search(query):
            spent("claude-sonnet-4-5", Usage(input=1_000_000))
            raise ProviderError("Nothing was found.")

        return search

    monkeypatch.setattr("clew.loop.resources.build.hosted_search", costly_search)
    server.script(use("WebSearch", query="news"))

    result = Agent(Options(project, env, permission_mode="bypassPermissions", max_budget_usd=1)).run("Look.")

    assert (result.ending, len(server.requests)) == ("max_budget", 1)


def test_the_main_loop_stops_at_the_first_request_past_the_cap(server, clew):
    server.script(*talking(20, 1_000))

    result = capped(clew, 0.05, "Work.")

    assert dollars(server.requests[:-1]) < 0.05 <= dollars(server.requests)
    assert result["total_cost_usd"] == pytest.approx(dollars(server.requests))


def test_a_summary_counts_towards_the_cap(server, clew):
    server.script(*talking(20, 2_500))
    server.summariser = prose(40_000)

    result = capped(clew, 0.4, "Work.", env=EARLY)

    assert dollars(server.ordinary) < 0.4
    assert len(server.summaries) == 1
    assert result["total_cost_usd"] == pytest.approx(dollars(server.requests))


def test_no_summary_is_asked_for_once_the_cap_is_reached(server, clew):
    server.script(say(prose(20_000)) + call("Glob", pattern="a"))

    capped(clew, 0.1, "Work.", env=EARLY)

    assert len(server.requests) == 1


def test_a_goal_that_there_is_no_money_to_judge_is_not_met(judge, clew):
    judge.steps = ["Done."]

    result = capped(clew, 0.001, "/goal the parser exists")

    assert (judge.questions, result["goal"]["status"]) == ([], "not_yet")
    assert result["goal"]["cost_usd"] == pytest.approx(result["total_cost_usd"])


def test_the_judge_counts_towards_the_cap(judge, clew):
    judge.steps, judge.verdicts = ["Done."], [f"NOT YET: {prose(100_000)}"]

    result = capped(clew, 0.02, "/goal the parser exists")

    assert (len(judge.work), list(result["modelUsage"])) == (1, ["claude-sonnet-5-5", "claude-haiku-5-5"])


def test_a_subagent_counts_towards_the_cap(server, clew):
    server.script(call("Agent", description="Look", prompt="Look around."), *talking(20, 1_000))

    result = capped(clew, 0.05, "Work.")

    assert dollars(server.requests[:-1]) < 0.05 <= dollars(server.requests)
    assert (result["num_turns"], result["total_cost_usd"]) == (1, pytest.approx(dollars(server.requests)))


def test_a_cap_is_refused_for_a_model_with_no_known_price(server, clew):
    result = clew("-p", "Work.", "--model", "test-model", "--max-budget-usd", "5")

    assert (result.returncode, server.requests) == (1, [])
    assert "test-model has no known price" in result.stderr
