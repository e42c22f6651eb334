"""One session on several models: by the user's choice, or because one is down."""

import json

import pytest
from msgspec.structs import replace

from support.environment import DUMMY_KEY
from support.media import plain
from support.server import Server, call, error, poses
from support.sessions import handoff_in, logged, prose, talking, write

OVERLOADED = error(529, "Overloaded", headers={"retry-after": "0"})


@pytest.fixture
def other():
    with Server() as running:
        yield running
    assert running.problems() == []


def keys(server):
    names = ("x-api-key", "authorization", "x-own")
    return {request.headers[name] for request in server.requests for name in names if name in request.headers}


def test_a_task_moves_in_mid_turn_through_three_vendors_and_back(server, other, ask, env, project):
    def moving(name, step):
        def move(request):
            models = ask.agent.loop.models
            models.choice = replace(models.choice, model=name)
            return step

        return move

    (project / "a.png").write_bytes(plain())
    other.window, other.most_images, env["OLLAMA_HOST"] = 16_384, 0, other.url
    poses.ollama(other, "small", sees=False)
    server.reasoning = other.reasoning = True
    other.tokenizer = lambda text: len(text) // 3
    look = call("Read", file_path="a.png")
    server.script(*talking(3, 6_000), look, moving("openai/gpt-6-luna", call("Glob", pattern="*")))
    server.script(*talking(3, 6_000, "more"), look, moving("ollama/small", look))
    other.script(*talking(8, 1_500, "local"), moving("opus", call("Glob", pattern="*")))
    server.script(look, call("Glob", pattern="*"), "Done.")

    assert ask.session("opus")("Never touch vendor/.").text == "Done."

    visited = [
        request.path for request in sorted(server.ordinary + other.ordinary, key=lambda one: one.arrived)
    ]
    assert visited == ["/v1/messages"] * 5 + ["/v1/responses"] * 5 + ["/api/chat"] * 9 + ["/v1/messages"] * 3
    for last in (server.ordinary[4], server.ordinary[9], other.ordinary[-1], server.ordinary[-1]):
        assert last.reasoning
        assert bool(last.images) == (last.model != "small")
        assert "Never touch vendor/." in last.text
    assert server.ordinary[9].tokens > 36_000
    assert handoff_in(other.ordinary[0])
    assert not server.rejected + other.rejected


def test_a_base_url_stays_with_its_vendor_and_a_key_with_its_own(server, other, ask, clew, env):
    env.update(ANTHROPIC_CUSTOM_HEADERS="X-Own: private", OPENAI_API_KEY="openai")
    server.key = other.key = None
    server.responder, other.responder = "vendor", "mine"
    send = ask.session("qwen", base_url=other.url)
    answers = [send("Hi.").text]
    for name in ("opus", "openai/gpt-6-luna", "qwen", "sonnet"):
        send(f"/model {name}")
        answers.append(send("Hi.").text)
    ask.run(ask.sessions.aclose())

    assert answers == ["mine", "vendor", "vendor", "mine", "vendor"]
    assert clew("-p", "--continue", "Hi.").stdout == "vendor\n"
    assert (keys(other), keys(server)) == (set(), {DUMMY_KEY, "private", "Bearer openai"})


def test_a_failed_switch_goes_back_to_the_server_that_answered(server, other, ask):
    other.key, other.responder = None, "mine"
    server.script(error(401))
    send = ask.session("qwen", base_url=other.url)
    send("Hi.")
    send("/model opus")
    assert [send("Hi.").ending, send("Hi.").text] == ["error", "mine"]


def test_claude_through_another_vendor_asks_no_side_question_of_anthropic(server, other, ask):
    other.responder = "there"
    ask.session("openai/claude-opus-5-5", base_url=other.url)
    assert ask.run(ask.agent.loop.side_questions.ask("Is it done?")) == "there"
    assert not server.requests


def test_a_count_from_a_cheap_tokenizer_is_not_carried_to_a_dear_one(server, ask):
    server.script(prose(20_000))
    send = ask.session("openai/cheap")
    send("Talk.")
    cheap = ask.agent.state.meter.size
    send("/model opus")
    assert ask.agent.state.meter.size > cheap * 1.1


def test_calls_of_tools_that_a_small_model_lacks_stay_valid_there_and_back(server, other, ask, env):
    other.window, env["OPENAI_BASE_URL"] = 8_192, other.url
    poses.llama_cpp(other, "small")
    server.script(call("Glob", pattern="*"), "One.", "Three.")
    other.script("Two.")
    send = ask.session("opus")
    for message in ("Go.", "/model openai/small", "Go.", "/model opus", "Go."):
        send(message)
    (small,) = other.requests
    assert ("Glob" in small.tools, [made.name for made in small.calls]) == (False, ["Glob"])
    assert server.requests[-1].tools == server.requests[0].tools


def test_a_fallback_finishes_the_turn_and_the_next_turn_tries_the_first_choice(server, clew, env):
    server.reasoning = True
    server.script(call("Glob", pattern="*"), *[OVERLOADED] * 3, call("Glob", pattern="a"), "Done.", "Back.")

    run = clew("-p", "Work.", "--model", "opus", "--fallback-model", "openai/gpt-6-luna")
    assert (run.returncode, run.stdout) == (0, "Done.\n")
    assert "this turn goes on with openai/gpt-6-luna" in run.stderr
    assert clew("-p", "--continue", "More.").stdout == "Back.\n"

    opus, luna = "claude-opus-5-5", "gpt-6-luna"
    assert [request.model for request in server.requests] == [opus] * 4 + [luna] * 2 + [opus]
    assert [reply["model"] for reply in logged(env, "reply")] == [opus, luna, luna, opus]


def test_the_setting_gives_a_chain_whose_last_gets_every_retry(server, ask, home):
    chain = ["gemini/no-key", "gone", "haiku"]
    write(home, {".claude/settings.json": json.dumps({"fallbackModel": chain})})
    server.allow_rejections("model")
    server.models = ["claude-opus-5-5", "claude-haiku-5-5"]
    server.script(*[OVERLOADED] * 8, "Done.", "Back.")
    send = ask.session("opus")
    assert "The fallback model gemini/no-key cannot be used. No key" in ask.notes()

    assert [send("Work.").text, send("More.").text] == ["Done.", "Back."]
    opus, haiku = server.models
    assert [request.model for request in server.requests] == [opus] * 3 + ["gone"] + [haiku] * 6 + [opus]


@pytest.mark.parametrize(
    ("faults", "ending"),
    [
        ([error(429, headers={"retry-after": "0"})] * 5, "completed"),
        ([error(401)], "error"),
        ([error(400, "Your credit balance is too low")], "error"),
    ],
)
def test_what_is_the_users_own_to_mend_does_not_fall_back(server, ask, faults, ending):
    server.script(*faults, "Done.")
    assert ask.session("opus", fallback_model="haiku")("Work.").ending == ending
    assert {request.model for request in server.requests} == {"claude-opus-5-5"}


def test_openrouters_own_figure_is_the_cost(server, ask):
    poses.openrouter(server, "a/b")
    server.key, server.responder = None, "ok"
    ask.session("openrouter/a/b", base_url=server.url)("Hi.")
    assert ask.agent.loop.models.connections.costs.spent == server.requests[0].tokens / 1e6
