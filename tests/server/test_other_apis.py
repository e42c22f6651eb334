"""Responses and Ollama's API, as the vendors' own clients write and read them."""

import json

import ollama
import openai
import pytest

from support.server import call, error, poses, say
from support.sessions import prose
from support.vendors import client_options

PROSE = "I will read two files, and then décide what to do. " * 3
HI = [{"role": "user", "content": "hi"}]
STEP = say(PROSE) + call("Read", file_path="a/long/path/to/a.py") + call("List")
CALLS = [("Read", {"file_path": "a/long/path/to/a.py"}), ("List", {})]


@pytest.fixture
def respond(server):
    def respond(items):
        with client.responses.stream(model="m", input=items, store=False) as stream:
            return list(stream)

    with openai.OpenAI(base_url=f"{server.url}/v1", **client_options()) as client:
        yield respond


@pytest.fixture
def client(server):
    return ollama.Client(server.url)


def items_in(events):
    return [event.item for event in events if event.type == "response.output_item.done"]


def test_openai_reads_items_and_usage_that_its_types_accept(server, respond):
    server.reasoning = True
    server.script(STEP)
    events = respond(HI)
    thought, message, *calls = items_in(events)
    assert thought.encrypted_content
    assert message.content[0].text == PROSE
    assert [(each.name, json.loads(each.arguments)) for each in calls] == CALLS
    assert "".join(event.delta for event in events if event.type == "response.output_text.delta") == PROSE
    for part in (thought, message, *calls, events[-1].response.usage):
        type(part).model_validate(part.to_dict())
    assert events[-1].response.usage.output_tokens == server.requests[0].usage.output


def test_openai_reads_how_a_response_ended(server, respond):
    server.script(say("half").cut_off(), say("half").broken_by(error(500, "Broken")))
    assert respond(HI)[-1].response.incomplete_details.reason == "max_output_tokens"
    assert respond(HI)[-1].response.error.message == "Broken"


def test_responses_refuse_what_openai_refuses(server, respond):
    server.allow_rejections("reasoning", "pairing")
    server.reasoning, server.responder = True, call("List")
    thought, made = (item.to_dict() for item in items_in(respond(HI)))
    del made["id"]
    answer = {"type": "function_call_output", "call_id": made["call_id"], "output": "ok"}
    respond([*HI, thought, made, answer])
    bare = {key: thought[key] for key in ("type", "id", "summary")}
    for items in (
        [*HI, thought, made],
        [*HI, answer],
        [*HI, thought, *HI],
        [*HI, bare, made, answer],
        [*HI, *HI, thought, made, answer],
    ):
        with pytest.raises(openai.APIStatusError):
            respond(items)


def test_ollama_reads_thinking_text_and_calls_and_sends_them_back(server, client):
    server.reasoning = True
    server.script(STEP, "ok")
    lines = list(client.chat("m", HI, stream=True))
    calls = [made for line in lines for made in line.message.tool_calls or ()]
    assert "".join(line.message.content for line in lines) == PROSE
    assert any(line.message.thinking for line in lines)
    assert [(made.function.name, made.function.arguments) for made in calls] == CALLS
    assert (lines[-1].done_reason, lines[-1].prompt_eval_count) == ("stop", 1)

    results = [{"role": "tool", "tool_name": name, "content": name} for name, _ in CALLS]
    list(client.chat("m", [*HI, ollama.Message(role="assistant", tool_calls=calls), *results], stream=True))
    assert [result.text for result in server.requests[1].results] == ["Read", "List"]


def test_ollama_cuts_a_long_prompt_unless_it_is_asked_for_room(server, client):
    server.responder, long = "ok", [{"role": "user", "content": prose(6_000)}]
    for options, counted in (({}, 4_096), ({"num_ctx": 8_192}, pytest.approx(6_000, abs=5))):
        assert list(client.chat("m", long, stream=True, options=options))[-1].prompt_eval_count == counted


def test_ollama_reads_errors_and_pages(server, client):
    poses.ollama(server, "m", trained=9_000)
    server.script(error(404, "No such model"), say("half").broken_by(error(500, "Broken")))
    for words in ("No such model", "Broken"):
        with pytest.raises(ollama.ResponseError, match=words):
            list(client.chat("m", HI, stream=True))
    assert client.show("m").modelinfo["qwen3.context_length"] == 9_000
    assert client.ps().models[0].context_length == server.window
