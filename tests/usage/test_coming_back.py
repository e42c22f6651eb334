import asyncio
import json
import threading

import pytest

from clew.engine.state import Rewrite
from clew.terminal.text import announcement
from support.server import error, say
from support.sessions import handoff_in, prose, write

HOUR = 3600


@pytest.fixture(autouse=True)
def early_trigger(env):
    env["CLAUDE_AUTOCOMPACT_PCT_OVERRIDE"] = "20"  # 40K


def work(user, server, tokens=12_000):
    server.script(say(prose(tokens, 1)), say(prose(tokens, 2)), "Done.")
    for text in ("Never touch the schema.", "Go on.", "And finish."):
        user.types(text)


def compactions(user):
    return [event for event in user.heard if isinstance(event, Rewrite) and event.kind == "compact"]


def test_an_idle_session_is_compacted_once_on_the_warm_cache(user, server):
    work(user, server)

    assert user.run(user.has_work())
    assert 53 * 60 < user.clock.ahead < 55 * 60
    server.advance(user.clock.ahead)
    assert user.run(user.agent.go_on()).ending == "completed"

    (compaction,), (summary,) = compactions(user), server.summaries
    assert announcement(compaction).startswith("Compacted while idle")
    assert summary.usage.cache_read > 0.95 * compaction.before
    assert user.waits() is None
    server.script("Hello again.")
    user.types("I am back.")
    assert "Never touch the schema." in handoff_in(server.ordinary[-1])


@pytest.mark.parametrize(
    "settings",
    [
        {"idleCompaction": False},
        {"autoCompactEnabled": False},
        {"promptCacheTtl": "5m"},
        {"env": {"DISABLE_PROMPT_CACHING": "1"}},
        {"env": {"CLAUDE_CODE_IDLE_COMPACT_MIN_TOKENS": "5"}},  # which is raised to 100K
    ],
    ids=str,
)
def test_settings_that_rule_it_out(user, server, home, settings):
    write(home, {".claude/settings.json": json.dumps(settings)})
    work(user, server)
    assert user.waits() is None


def test_it_can_be_switched_off_and_on_in_mid_session(user, server):
    work(user, server)
    user.types("/config idleCompaction=false")
    assert user.waits() is None
    user.types("/config idleCompaction=unset")
    assert user.waits()
    assert compactions(user)


def test_a_small_session_is_left_alone(user, server):
    work(user, server, 3_000)
    assert user.waits() is None


def test_a_change_of_model_leaves_no_cache_to_save(user, server):
    work(user, server)
    user.types("/model sonnet")
    assert user.waits() is None


def test_nothing_is_sent_after_a_sleep_that_outlasted_the_cache(user, server):
    work(user, server)
    user.clock.oversleeps = 2 * HOUR
    assert user.waits() is None


def test_nor_if_the_sleep_comes_at_the_last_moment(user, server):
    work(user, server)
    assert user.run(user.has_work())
    user.clock.ahead += HOUR

    assert user.run(user.agent.go_on()).ending == "completed"
    assert (len(server.requests), user.waits()) == (3, None)


@pytest.mark.parametrize("fault", [error(400, "No."), say(" ")], ids=["refused", "empty"])
def test_a_failed_summary_leaves_the_view_alone_and_is_not_tried_again(user, server, fault):
    work(user, server)
    server.summariser, view = fault, list(user.agent.state.view)

    assert user.waits()

    assert server.summaries
    assert (user.agent.state.view, compactions(user), user.waits()) == (view, [], None)


def test_a_hook_can_object(user, server, home):
    hook = {"matcher": "auto", "hooks": [{"type": "command", "command": "echo not now >&2; exit 2"}]}
    write(home, {".claude/settings.json": json.dumps({"hooks": {"PreCompact": [hook]}})})
    work(user, server)

    assert user.waits()

    assert "not now" in announcement(user.heard[-1])
    assert (server.summaries, user.waits()) == ([], None)


@pytest.mark.parametrize("how", ["send", "queue"])
def test_a_message_does_not_wait_for_the_summary(user, server, how):
    work(user, server)
    released, agent = threading.Event(), user.agent
    server.summariser = lambda _: released.wait(60) and say("Too late.")
    server.script("At once.")

    async def come_back():
        await agent.wait_for_work()
        idling = asyncio.create_task(agent.go_on())
        await asyncio.to_thread(server.wait_for, 4)
        if how == "send":
            return await agent.send("One more thing.")
        agent.queue("One more thing.")
        await idling
        return await agent.go_on()

    try:
        assert user.run(come_back()).text == "At once."
    finally:
        released.set()
    assert server.ordinary[-1].text.count("One more thing.") == 1
    assert (compactions(user), agent.state.draft) == ([], None)


def resume_later(user, server, seconds, **options):
    user.leave()
    user.clock.ahead += seconds
    server.advance(seconds)
    user.start(continue_latest=True, **options)


def test_a_cold_session_says_what_it_would_cost_and_offers_a_summary(user, server):
    work(user, server)
    resume_later(user, server, 5 * HOUR)
    size = user.agent.state.meter.size

    assert user.waits("summary")

    assert "5 hours ago" in user.menus[0].detail
    assert f"{size:,} tokens" in user.menus[0].detail
    assert f"${size * 8 / 1e6:.2f}" in user.menus[0].detail
    assert not compactions(user)[0].idle
    assert user.waits() is None


@pytest.mark.parametrize("answer", ["whole", None])
def test_declining_keeps_it_whole_and_is_not_asked_again(user, server, answer):
    work(user, server)
    resume_later(user, server, 5 * HOUR)
    user.waits(answer)
    server.script("Here.")
    user.types("Where were we?")
    assert (len(user.menus), server.summaries) == (1, [])


def test_a_message_given_with_the_resume_is_sent_after_the_summary(user, server, env):
    env["ANTHROPIC_MODEL"] = "test-model"
    work(user, server)
    resume_later(user, server, 5 * HOUR)
    server.script("Here.")

    user.types("Where were we?", "summary")

    assert "price is unknown" in user.menus[0].detail
    assert "Where were we?" in server.ordinary[-1].text
    assert handoff_in(server.ordinary[-1])


@pytest.mark.parametrize(("tokens", "seconds"), [(12_000, HOUR / 2), (3_000, 5 * HOUR)])
def test_a_warm_or_small_session_is_resumed_unasked(user, server, tokens, seconds):
    work(user, server, tokens)
    resume_later(user, server, seconds)
    server.script("Here.")
    user.types("Where were we?")
    assert not user.menus
