"""When the view is rewritten, by which rung, and what happens when one fails."""

import itertools
import re

import pytest

from support.server import call, empty, error, refusal, say, think
from support.sessions import (
    MODELS,
    SKIP,
    handoff_in,
    handoffs,
    logged,
    prose,
    reading,
    talking,
    use_window,
    write,
)
from support.subagents import driving


@pytest.mark.parametrize("wire", MODELS)
def test_the_budget_is_checked_before_every_request_of_one_long_turn(server, clew, env, project, wire):
    use_window(server, env, 16_000, wire)
    server.script(*reading(project, 60, 1_000), "Done.")

    result = clew("-p", "Read all sixty.")

    assert (result.returncode, result.stdout) == (0, "Done.\n")
    assert all("Read all sixty." in request.text for request in server.requests)
    assert 4 <= len(logged(env, "rewrite")) <= 14


def test_old_outputs_are_cleared_before_anything_is_summarised_and_can_be_recalled(server, clew, project):
    write(project, {"fails.sh": f"echo '{prose(500)} E4711'; exit 3"})

    def recall_the_stub(request):
        return call("Recall", address=re.search(r"Recall (e\d+)", request.results[0].text)[1])

    server.script(
        call("Bash", command="sh fails.sh"), *reading(project, 13, 15_000), recall_the_stub, "Done."
    )
    result = clew("-p", "Work.", SKIP)

    assert server.summaries == []
    assert "Cleared: " in result.stderr
    stub, *_, recalled = server.requests[-1].results
    assert re.fullmatch(r"\[cleared: output of Bash sh fails.sh: Exit code 3\. Recall e\d+\]", stub.text)
    assert "E4711" in recalled.text


@pytest.mark.parametrize("wire", MODELS)
def test_the_summary_is_the_ordinary_request_and_one_more_message_on_the_warm_cache(server, clew, env, wire):
    use_window(server, env, 64_000, wire)
    server.summariser = say("We chose polling because the broker drops events.")
    server.script(*talking(30, 2_000), "Done.")

    clew("-p", "Work.")

    summary = server.summaries[0]
    (before,) = (request for request in server.ordinary if request.parts == summary.parts[:-1])
    assert summary.body["messages"][-1]["role"] == "user"
    assert summary.usage.cache_read >= before.tokens - 128
    assert "We chose polling because the broker drops events." in handoffs(server)[0]


def test_a_focus_reaches_the_summariser_and_does_not_come_back(server, clew):
    server.script(*talking(3, 1_000), "Done.", "Noted.")
    clew("-p", "Work.")

    clew("-p", "--continue", "/compact the retry logic")
    clew("-p", "--continue", "Go on.")

    assert server.summaries[0].user_texts[-1].endswith("the retry logic")
    assert "the retry logic" not in server.requests[-1].text


@pytest.mark.parametrize(
    "fault",
    [
        empty(),
        think("BAD, and only reasoning."),
        say("BAD") + call("Bash", command="touch ran"),
        refusal("BAD"),
        say("BAD, and half of a").cut_off(),
        say("BAD " + prose(20_000)),
        error(400, "BAD"),
    ],
    ids=["empty", "reasoning", "call", "refusal", "cut off", "longer than its input", "error"],
)
def test_an_unusable_summary_gives_way_to_the_agents_own_conclusions(server, clew, env, project, fault):
    use_window(server, env, 16_000)
    server.summariser = fault
    steps = [say(f"{prose(1_200, n)}\nConclusion {n}.") + call("Glob", pattern=f"x{n}") for n in range(14)]
    server.script(*steps, "Done.")

    result = clew("-p", "Work.", SKIP)

    assert (result.returncode, result.stdout) == (0, "Done.\n")
    assert "Work goes on without one" in result.stderr
    handoff = handoffs(server)[0]
    assert "No model summary could be written" in handoff
    assert "Conclusion " in handoff
    assert "BAD" not in handoff
    assert not (project / "ran").exists()


def test_the_previous_summary_outlives_a_summariser_that_goes_down(server, clew, env):
    use_window(server, env, 16_000)
    server.summariser = lambda _: say("We chose polling.") if len(server.summaries) == 1 else error(400)
    server.script(*talking(24, 1_500), "Done.")

    clew("-p", "Work.")

    assert len(handoffs(server)) >= 3
    assert all("We chose polling." in handoff for handoff in handoffs(server))


def test_compacting_next_to_nothing_makes_no_call(server, clew):
    server.script("Hello.")
    clew("-p", "hi")

    result = clew("-p", "--continue", "/compact")

    assert (result.returncode, len(server.requests)) == (0, 1)
    assert "Nothing to compact" in result.stdout


def test_a_summary_that_would_make_the_whole_request_larger_is_discarded(server, clew):
    server.summariser = say("WORDY " + prose(1_150))
    server.script(*talking(1, 1_200), "Done.", "Noted.")
    clew("-p", "Work.")

    clew("-p", "--continue", "/compact")
    clew("-p", "--continue", "Go on.")

    assert server.summaries
    assert "WORDY" not in server.requests[-1].text


@pytest.mark.parametrize(("lead", "wire"), list(zip(range(0, 2_400, 300), itertools.cycle(MODELS))))
def test_a_cut_never_parts_a_call_from_its_result(server, clew, env, project, wire, lead):
    """The server checks the pairing. Each lead moves the trigger to another place in a batch."""
    use_window(server, env, 16_000, wire)
    server.script(*talking(1, lead + 1))
    for batch in range(8):
        server.script(sum(reading(project, 5, 400, batch), say(prose(900, batch))))
    server.script("Done.")

    assert clew("-p", "Work.").returncode == 0
    assert handoffs(server)
    for request in server.ordinary:
        assert [one.id for one in request.calls] == [one.id for one in request.results]


def test_one_step_larger_than_the_window_is_summarised_in_parts(server, clew, env):
    use_window(server, env, 16_000)
    server.script(*talking(2, 1_000), *talking(1, 30_000), "Done.")

    assert clew("-p", "Work.").stdout == "Done.\n"
    assert sum(request.tokens for request in server.summaries) > 30_000


def test_restored_rules_and_files_keep_to_a_budget(server, clew, env, project):
    use_window(server, env, 16_000)
    for name in "abcdefgh":
        write(project, {f"{name}/CLAUDE.md": prose(1_500, name), f"{name}/x.txt": prose(1_000, name)})
    server.script(
        *(call("Read", file_path=f"{name}/x.txt") for name in "abcdefgh"), *talking(12, 500), "Done."
    )

    assert clew("-p", "Work.").returncode == 0
    compactions = [rewrite for rewrite in logged(env, "rewrite") if rewrite["kind"] == "compact"]
    assert 1 <= len(compactions) <= 5
    for handoff in handoffs(server):
        assert next(request for request in server.ordinary if handoff_in(request) == handoff).tokens < 8_000


def test_rereading_one_big_file_for_ever_stops_and_names_it(server, clew, env, project):
    use_window(server, env, 16_000)
    write(project, {"big.txt": prose(50_000)})
    server.responder = call("Read", file_path="big.txt")

    result = clew("-p", "Work.", "--output-format", "json", "--max-turns", "80")

    assert (result.returncode, result.json["terminal_reason"]) == (1, "rapid_refill_breaker")
    assert "Read big.txt" in result.stderr


def test_paging_through_that_file_is_progress(server, clew, env, project):
    use_window(server, env, 16_000)
    write(project, {"big.txt": prose(80_000)})
    server.script(*(call("Read", file_path="big.txt", offset=1 + 100 * page) for page in range(30)), "Done.")

    assert clew("-p", "Work.").stdout == "Done.\n"


def test_fixed_content_that_cannot_fit_is_itemised_and_can_be_put_right(server, clew, env, project):
    use_window(server, env, 16_000)
    write(project, {"CLAUDE.md": prose(20_000)})

    result = clew("-p", "Hello.")

    assert (result.returncode, server.requests) == (1, [])
    assert re.search(r"CLAUDE.md [\d,]+, tools [\d,]+, system prompt \d+", result.stderr)
    write(project, {"CLAUDE.md": "Short now."})
    server.script("Hello.")
    assert clew("-p", "Again.").returncode == 0
    assert server.requests[0].user_texts[1:] == ["Again."]


@pytest.mark.parametrize("off", ["variable", "setting"])
def test_with_auto_compaction_off_a_full_session_stops_and_compact_still_works(
    server, clew, env, project, off
):
    use_window(server, env, 16_000)
    if off == "variable":
        env["DISABLE_AUTO_COMPACT"] = "1"
    else:
        write(project.parent / "home", {".claude/settings.json": '{"autoCompactEnabled": false}'})
    steps = iter(reading(project, 30, 1_000))
    server.responder = lambda _: next(steps)

    full = clew("-p", "Work.", "--output-format", "json")

    assert (full.returncode, full.json["terminal_reason"]) == (1, "prompt_too_long")
    assert re.search("Context limit.*/compact", full.stderr)
    assert [rewrite["kind"] for rewrite in logged(env, "rewrite")] == ["start"]
    assert clew("-p", "--continue", "/compact").returncode == 0
    assert len(server.summaries) == 1
    server.responder = "Done."
    assert clew("-p", "--continue", "Go on.").stdout == "Done.\n"


def test_disable_compact_stops_the_command_too(server, clew):
    server.script(*talking(3, 1_000), "Done.")
    clew("-p", "Work.")

    result = clew("-p", "--continue", "/compact", env={"DISABLE_COMPACT": "1"})

    assert (result.returncode, server.summaries) == (1, [])
    assert "DISABLE_COMPACT" in result.stderr


def test_disabling_1m_holds_every_request_to_200k_whatever_else_is_set(server, clew, env):
    env.update(
        CLAUDE_CODE_DISABLE_1M_CONTEXT="1",
        CLAUDE_CODE_AUTO_COMPACT_WINDOW="1000000",
        CLAUDE_CODE_MAX_CONTEXT_TOKENS="1000000",
    )
    server.window_includes_output = True
    server.script(*talking(16, 25_000), "Done.")

    assert clew("-p", "Work.", "--model", "opus[1m]", "--autocompact", "1M").stdout == "Done.\n"
    assert len(handoffs(server)) >= 2


def test_1m_uses_the_whole_window_and_keeps_a_large_request_whole(server, clew):
    server.window = 1_000_000
    request = prose(120_000)
    server.script(*talking(8, 25_000), "Done.")

    assert clew("-p", "--model", "opus[1m]", input=request).stdout == "Done.\n"
    assert server.summaries == []
    assert request in server.requests[-1].text


@pytest.mark.parametrize("states_window", [True, False])
def test_an_overflow_shrinks_the_window_for_the_rest_of_the_session(server, clew, env, states_window):
    use_window(server, env, 64_000)
    server.window = 32_000
    server.allow_rejections("size")
    if not states_window:
        server.overflow = lambda *_: error(400, "Your input exceeds the context window of this model")
    server.script(*talking(30, 2_000), "Done.", *talking(30, 2_000, 1), "Done.")

    assert clew("-p", "Work.").stdout == "Done.\n"
    assert clew("-p", "--continue", "More.").stdout == "Done.\n"
    assert len(server.rejected) == 1


def test_an_empty_summary_is_asked_for_again_before_work_goes_on_without_one(server, env, project):
    answers = iter([empty(), think("Only reasoning."), say("The third attempt.")])
    server.summariser = lambda _: next(answers)
    server.script(*talking(3, 1_000), "Done.", "Noted.")

    async def work(agent):
        for message in ("Work.", "/compact", "Go on."):
            await agent.send(message)

    driving(project, env, work)

    assert "The third attempt." in handoff_in(server.requests[-1])
