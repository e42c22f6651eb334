"""The size of the view, seen through when it is rewritten."""

import re

import pytest

from support.media import noise
from support.server import call, error, say
from support.sessions import MODELS, handoffs, logged, prose, talking, use_window, write
from support.subagents import driving


@pytest.mark.parametrize("wire", MODELS)
def test_cached_tokens_count_once_and_spend_is_never_taken_for_occupancy(server, clew, env, wire):
    use_window(server, env, 16_000, wire)
    server.script(*talking(1, 8_000), *talking(12, 5), "Done.")

    result = clew("-p", "Work.", "--output-format", "json")
    clew("-p", "--continue", "/compact")

    usage = result.json["usage"]
    spent = usage["input_tokens"] + usage["cache_read_input_tokens"] + usage["cache_creation_input_tokens"]
    assert spent == sum(request.tokens for request in server.ordinary) > 100_000
    _, compaction = logged(env, "rewrite")
    assert compaction["before"] == pytest.approx(server.ordinary[-1].tokens, abs=50)


def test_a_subagents_spend_is_not_taken_for_occupancy(server, env, project):
    use_window(server, env, 16_000)
    delegate = call("Agent", description="Look", prompt="Look around.", subagent_type="general-purpose")
    server.script(delegate, *talking(1, 6_000), *talking(6, 5), "Seen.", "Done.")

    async def work(agent):
        assert (await agent.send("Work.")).text == "Done."
        return agent.state.meter.size

    assert driving(project, env, work) == pytest.approx(server.ordinary[-1].tokens, abs=50)
    assert sum(request.tokens for request in server.ordinary if request.task) > 3 * 16_000
    assert not server.summaries


@pytest.mark.parametrize("usage", ["always", "sometimes", "never"])
def test_dense_text_and_missing_usage_never_overflow(server, clew, env, project, usage):
    use_window(server, env, 16_000)
    if usage != "never":
        server.tokenizer = lambda text: len(text.encode()) // 2  # twice as dear as it looks
    write(
        project, {"cjk.txt": "文脈の窓を要約する記録\n" * 3_000, "data.json": '{"a":[1,2],"b":3},\n' * 3_000}
    )
    for step in range(30):
        reply = say(prose(150, step)) + call(
            "Read", file_path=("cjk.txt", "data.json")[step % 2], offset=step + 1
        )
        server.script(
            reply if usage == "always" or (usage == "sometimes" and step % 3 == 0) else reply.without_usage()
        )
    server.script("Done.")

    assert clew("-p", "Work.").stdout == "Done.\n"
    assert len(logged(env, "rewrite")) > 3


def test_an_image_is_never_priced_as_text(server, clew, env, project):
    use_window(server, env, 16_000)
    (project / "shot.png").write_bytes(noise(size=(850, 850)))
    server.script(call("Read", file_path="shot.png").without_usage(), "Done.")

    assert clew("-p", "Look.").stdout == "Done.\n"
    (image,) = server.requests[1].images
    assert len(image.data) > 16_000 * 4  # as text, it would not fit the window
    assert [rewrite["kind"] for rewrite in logged(env, "rewrite")[1:]] == []


def test_the_count_is_made_afresh_after_a_compaction_and_a_resume(server, clew, env):
    use_window(server, env, 32_000)
    server.script(*talking(11, 2_000), "Done.", "Yes.", "Yes.")
    clew("-p", "Work.")
    assert server.requests[-1].tokens > 0.85 * 26_720  # of the trigger

    clew("-p", "--continue", "Still?")
    assert server.summaries == []
    clew("-p", "--continue", "/compact")
    clew("-p", "--continue", "Now?")

    assert len(server.summaries) == len(handoffs(server)) == 1


def test_the_count_is_made_afresh_after_a_rewind(server, env, project):
    use_window(server, env, 32_000)
    server.allow_rewrites()
    server.script("Hello.", *talking(11, 2_000), "Done.", *talking(6, 2_000), "Done again.")

    async def work(agent):
        for message in ("Hi.", "Work.", "/rewind 2 conversation", "Work less."):
            await agent.send(message)

    driving(project, env, work)

    assert max(request.tokens for request in server.requests) > 0.85 * 26_720  # of the trigger
    assert "Work." not in server.requests[-1].user_texts
    assert (server.steps_left, server.summaries) == (0, [])


def test_the_trigger_that_is_shown_is_the_one_that_fires(server, clew, env):
    use_window(server, env, 32_000)
    trigger = clew("context", "--json").json["trigger"]
    server.script(*talking(60, 500), "Done.")

    clew("-p", "Work.")

    assert trigger <= logged(env, "rewrite")[1]["before"] < trigger + 700
    assert trigger - 700 < max(request.tokens for request in server.ordinary) < trigger


def test_a_first_message_too_long_for_the_real_window_is_shortened_and_answered(server, clew, env):
    use_window(server, env, 200_000)
    server.window = 16_000
    server.allow_rejections("size")
    server.allow_rewrites()
    server.script("Done.")

    result = clew("-p", input=f"First words. {prose(30_000)} Last words.")

    assert (result.stdout, len(server.rejected)) == ("Done.\n", 1)
    assert all(words in server.requests[-1].text for words in ("First words.", "Last words.", "[omitted: "))
    assert "your message was shortened" in result.stderr


def test_a_refusal_that_no_compaction_can_answer_is_explained_and_the_next_message_goes_out(server, clew):
    server.allow_rewrites()
    server.script(error(400, "prompt is too long: 250000 tokens > 200000 maximum"), "Hello.")

    refused, answered = clew("-p", "Hi."), clew("-p", "--continue", "Again.")

    assert re.search(r"no compaction makes room.*The provider counts 250,000", refused.stderr)
    assert (answered.stdout, len(server.requests)) == ("Hello.\n", 2)


def test_one_wildly_wrong_count_in_a_small_window_does_not_end_the_session(server, clew, env, project):
    (project / "CLAUDE.md").write_text(prose(1_500))
    server.allow_rewrites()
    use_window(server, env, 8_000)
    server.window = 200_000  # or it would refuse what it miscounts
    server.script("One.", "Two.")
    honest, server.tokenizer = server.tokenizer, lambda text: 3 * len(text)
    clew("-p", "First.")
    server.tokenizer = honest

    assert clew("-p", "--continue", "Second.").stdout == "Two.\n"
