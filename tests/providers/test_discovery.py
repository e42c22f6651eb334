"""What a server of the user's own is asked, and what follows from its answers or its silence."""

import socket

import pytest
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming

from clew.engine.events import Preamble, Reasoning, Reply, Text, UserMessage
from clew.engine.request import Request
from clew.providers.connect import Choice, describe
from clew.providers.errors import ProviderError, TruncatedError
from support.adapters import conform
from support.server import Server, call, error, poses
from support.sessions import handoff_in, prose, talking

STATED = "CLAUDE_CODE_MAX_CONTEXT_TOKENS"


def found(model):
    return model.capacity.window, model.capacity.one_slot, bool(model.capacity.media.count)


@pytest.mark.parametrize("prefix", ["openai/", "openai-responses/", "anthropic/"])
@pytest.mark.parametrize(
    ("pose", "ways", "expected"),
    [
        (poses.llama_cpp, {"sees": False}, (12_000, True, False)),
        (poses.llama_cpp, {"slots": 4}, (12_000, False, True)),
        (poses.vllm, {}, (12_000, False, True)),
        (poses.lm_studio, {"sees": False}, (12_000, False, False)),
        (poses.ollama, {"parameters": "stop  x\nnum_ctx    12000"}, (12_000, True, True)),
    ],
)
def test_the_window_in_use_is_found_and_not_the_trained_one(server, ask, prefix, pose, ways, expected):
    server.window = 12_000
    pose(server, "m", **ways)
    assert found(ask.connect(f"{prefix}m")) == expected
    assert not server.requests


@pytest.mark.parametrize(
    ("ways", "stated", "window"),
    [
        ({"trained": 262_144}, "", 32_768),
        ({"trained": 16_384}, "", 16_384),
        ({"trained": 262_144, "parameters": "num_ctx 20000"}, "", 20_000),
        ({"trained": 262_144}, "100000", 100_000),
        ({"trained": 40_960}, "100000", 40_960),
    ],
)
def test_ollama_is_asked_for_the_window_that_clew_keeps_to(server, ask, env, ways, stated, window):
    env[STATED], server.responder = stated, "ok"
    poses.ollama(server, "m", **ways)
    model = ask.connect("ollama/m")
    ask(model)
    body = server.requests[0].body
    assert (model.capacity.window, body["options"]["num_ctx"]) == (window, window)
    assert (body["truncate"], body["shift"]) == (False, False)


def test_the_user_may_state_less_than_the_server_holds_but_not_more(server, ask, env):
    server.window = 12_000
    poses.vllm(server, "m")
    env[STATED] = "9000"
    assert (ask.connect("openai/m").capacity.window, ask.notes()) == (9_000, "")
    env[STATED] = "50000"
    assert ask.connect("openai/m").capacity.window == 12_000
    assert "holds only 12,000. Start it with a larger --max-model-len." in ask.notes()


def test_what_was_found_is_remembered_until_the_server_says_otherwise(server, ask, env, home):
    for server.window in (12_000, 50_000):
        poses.vllm(server, "m")
        assert ask.connect("openai/m").capacity.window == server.window
        assert describe(Choice("openai/m"), env, home / "clew").capacity.window == server.window


def test_a_known_model_and_a_vendor_are_asked_nothing(server, ask):
    for name in ("opus", "openai/gpt-6-luna", "openrouter/a/b", "gemini/g"):
        ask.connect(name, base_url=server.url)
    assert server.connections == 0


@pytest.mark.parametrize(
    "page",
    [
        error(500),
        error(200, body="<html>"),
        [],
        {"data": "x"},
        {"data": [None, {"id": "m", "max_model_len": "big"}, {"id": "other", "max_model_len": 9_000}]},
        {"data": [{"id": "m", "max_model_len": -1}]},
        {"data": [{"id": "m:latest"}]},
        {"data": [{"owned_by": "llamacpp"}]},
        {"data": [{"owned_by": "organization_owner"}]},
    ],
)
def test_an_answer_that_says_nothing_changes_nothing(server, ask, page):
    server.pages["/v1/models"], server.responder = page, "ok"
    model = ask.connect("openai/m")
    assert (ask(model).text, model.capacity.window) == ("ok", 200_000)


def test_no_question_is_taken_to_another_address(server, ask):
    with Server() as other:
        server.pages["/v1/models"] = error(307, headers={"location": f"{other.url}/v1/models"})
        ask.connect("openai/m")
        assert (server.lookups, other.connections) == (["/v1/models"], 0)


def test_a_server_that_never_answers_does_not_hold_up_the_start(ask, monkeypatch):
    monkeypatch.setattr("clew.providers.selfhosted.discovery._SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        assert [ask.connect(name, base_url=url).capacity.window for name in ("m", "ollama/m")] == [
            200_000,
            32_768,
        ]


@pytest.mark.parametrize(("pose", "ways"), [(poses.lm_studio, {"loaded": False}), (poses.ollama, {})])
def test_a_model_that_loads_at_the_first_request_states_its_window_then(server, ask, pose, ways):
    server.window, server.truncates = 12_000, True
    pose(server, "m", **ways)
    send = ask.session("openai/m")
    assert ask.agent.model.capacity.window == 200_000
    server.script(*talking(10, 1_500), "Done.")
    assert send("Work.").text == "Done."
    assert handoff_in(server.ordinary[-1])
    assert not any(request.kept for request in server.requests)


def test_a_first_request_that_was_over_that_window_is_void(server, ask):
    server.window, server.truncates, server.reports_usage, server.responder = 9_000, True, False, "cut"
    poses.ollama(server, "m")
    with pytest.raises(TruncatedError, match=r"9,000 tokens\. Use --model ollama/NAME"):
        ask("openai/m", Request(Preamble(), [UserMessage(prose(10_000))], 100))


def test_a_small_window_gets_the_short_tool_list_and_says_so(server, ask):
    server.window, server.responder = 4_096, "ok"
    poses.llama_cpp(server, "m")
    ask.session("openai/m")("Hello.")
    assert server.requests[0].tools == ["Read", "Write", "Edit", "Bash", "Grep", "Recall"]
    assert "short tool list. Start it with a larger --ctx-size" in ask.notes()


def test_a_template_without_tools_is_given_them_as_a_schema(server, ask):
    server.extra_keys = ["response_format"]
    server.responder = '{"thought": "", "tool": "Finish", "input": {"message": "Hi."}}'
    poses.llama_cpp(server, "m", tools=False)
    assert ask.session("openai/m")("Hello.").text == "Hi."
    assert "- Read(" in server.requests[0].system


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        (error(400, "registry/m does not support tools"), "can call tools"),
        (
            error(500, "model requires more system memory (9 GiB) than is available (4 GiB)"),
            f"Lower {STATED}",
        ),
    ],
)
def test_what_ollama_cannot_run_stops_at_once_with_the_fix(server, ask, fault, advice):
    server.script(fault)
    with pytest.raises(ProviderError, match=advice):
        ask("ollama/m")


def converse(ask, model, turns):
    preamble, view = Preamble(prose(1_500)), []
    for text in turns:
        view.append(UserMessage(text))
        view.append(ask(model, Request(preamble, view[:], 100)))
    return [reply.usage for reply in view[1::2]]


def test_a_window_that_rolls_is_noticed_within_a_step_of_being_reached(server, ask):
    server.window, server.truncates, server.responder = 20_000, True, "ok"
    with pytest.raises(TruncatedError) as cut:
        converse(ask, ask.connect("openai/m"), [prose(1_000, seed) for seed in range(30)])
    assert cut.value.window == 20_000
    assert server.requests[-1].tokens < 22_100


def test_where_streams_have_no_usage_the_count_is_asked_for_and_a_cut_is_soon_noticed(server, ask):
    server.window, server.truncates, server.reports_usage = 20_000, True, False
    server.script(*talking(50, 500), "Done.")
    assert ask.session("openai/m")("Work.").text == "Done."
    assert ask.agent.model.capacity.window == 20_000
    assert not server.ordinary[-1].kept
    assert max(request.tokens for request in server.requests) < 20_000 * 1.25
    assert len(server.counted) < len(server.requests) / 2
    conform(server.counted[0].body, CompletionCreateParamsNonStreaming)


def test_a_server_that_never_counts_is_asked_once_and_the_user_is_told(server, ask, env):
    server.reports_usage, server.counts_unstreamed, server.responder = False, False, "ok"
    turns = [prose(2_000, seed) for seed in range(3)]
    converse(ask, ask.connect("openai/m"), turns)
    env[STATED] = "32000"
    converse(ask, ask.connect("openai/m"), turns)
    assert len(server.counted) == ask.notes().count(f"cuts a long prompt. Set {STATED}") == 1


@pytest.mark.parametrize("step", [50, 3_000])
def test_a_count_that_leaves_out_the_cache_is_not_taken_for_a_cut(server, ask, step):
    server.cached_tokens, server.responder = "unsaid", "ok"
    usages = converse(ask, ask.connect("ollama/m"), [prose(step, seed) for seed in range(6)])
    assert usages[0].prompt > 1_500
    assert usages[2:] == [None] * 4
    assert len(server.requests) <= 7
    assert not ask.notes()


@pytest.mark.parametrize(
    "text", ["=" * 80 + "\n", " " * 80 + "\n", "1 2 3 ", "internationalisation ", "漢字"]
)
def test_text_that_is_cheap_in_tokens_is_not_taken_for_a_cut(server, ask, text):
    server.tokenizer, server.responder = lambda said: len(said.split()), "ok"
    assert all(converse(ask, ask.connect("openai/m"), [text * 500] * 3))
    assert len(server.requests) == 3


def test_reasoning_that_the_server_leaves_out_is_not_taken_for_a_cut(server, ask):
    thought = prose(5_000, "thought")
    model, preamble, server.responder = ask.connect("openai/m"), Preamble(prose(1_500)), call("Read")
    blocks = (Reasoning(thought, form="reasoning"), Text("Hm."))
    view = [UserMessage("go"), Reply(blocks, model="m"), UserMessage("on")]
    ask(model, Request(preamble, view, 100))
    server.tokenizer = lambda text: 0 if text == thought else len(text) // 4
    assert ask(model, Request(preamble, [*view, Reply((Text("So."),)), UserMessage("more")], 100)).usage


def test_a_cut_that_leaves_next_to_nothing_is_noticed_and_a_placeholder_is_not(server, ask):
    server.truncates, server.responder = True, "ok"
    request = Request(Preamble("Be brief."), [UserMessage(prose(8_000))], 100)
    server.window = 1
    assert ask("openai/m", request).usage is None
    server.window = 400
    with pytest.raises(TruncatedError) as cut:
        ask("openai/m", request)
    assert cut.value.window == 4_000


def test_a_list_of_models_is_followed_over_its_pages(server, ask):
    first = {"data": [{"id": "other"}], "has_more": True, "last_id": "other"}
    server.pages["/v1/models"] = iter([first, {"data": [{"id": "m", "max_input_tokens": 12_000}]}]).__next__
    assert ask.connect("anthropic/m").capacity.window == 12_000
