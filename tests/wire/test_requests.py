"""What is sent for a view, checked against the vendors' own types."""

import gc
import json
import random
import weakref

import pytest
from anthropic.types import message_create_params as anthropic_params
from anthropic.types.beta import message_create_params as anthropic_beta_params
from msgspec.structs import replace
from openai.types.chat import completion_create_params as openai_params
from pydantic import ValidationError

from clew.engine.events import (
    Notice,
    Preamble,
    Reasoning,
    Reply,
    Section,
    Text,
    ToolCall,
    ToolResult,
    ToolSpec,
    UserMessage,
)
from clew.engine.request import Request
from clew.wire.chat import ChatWire
from clew.wire.messages import BINDING_BETA, MessagesWire
from clew.wire.ollama import OllamaWire
from clew.wire.responses import ResponsesWire
from support.adapters import conform

READ = ToolSpec("Read", "Read a file.", {"type": "object", "properties": {"file_path": {"type": "string"}}})
PREAMBLE = Preamble("Be careful.", (READ,), (Section("instructions", "CLAUDE.md", "Use tabs."),))
ASK = "Write the handoff summary."
both = pytest.mark.parametrize("wire_type", [MessagesWire, ChatWire])
every = pytest.mark.parametrize(
    "wire_type", [MessagesWire, ChatWire, ResponsesWire, lambda model: OllamaWire(model, 8192)]
)


def sent(wire, *messages, preamble=PREAMBLE, **fields):
    return json.loads(b"".join(wire.encode(Request(preamble, messages, 100, **fields))))


def reply(*blocks, model="m"):
    return Reply(blocks, model=model)


def step(name, text="contents"):
    return [reply(ToolCall(name, "Read", {"file_path": name})), ToolResult(name, text)]


def words(block):
    return block.get("text") or block.get("content") or block.get("id") or block["type"]


def outline(body):
    return [(message["role"], [words(block) for block in message["content"]]) for message in body["messages"]]


def marked(body):
    contents = [body.get("system", []), *(message["content"] for message in body["messages"])]
    return [
        words(b) for content in contents if isinstance(content, list) for b in content if "cache_control" in b
    ]


def varied_view():
    thought = [Reasoning("hm", "sig"), Reasoning("", "opaque", "redacted_thinking")]
    calls = [ToolCall("a", "Read", {"file_path": "é"}), ToolCall("b", "Read", {}, malformed="{")]
    return [
        UserMessage("fix it"),
        reply(*thought, Text("Looking."), *calls),
        ToolResult("a", ""),
        ToolResult("b", "bad input", is_error=True),
        Notice("date", "It is Monday."),
        reply(Text("Done.")),
        UserMessage("thanks"),
    ]


@pytest.mark.parametrize(
    ("wire", "drop", "vendor_type"),
    [
        (MessagesWire("m", cache="1h", thinks=True, effort="max"), False, anthropic_params),
        (MessagesWire("m", thinks=True), True, anthropic_beta_params),
        (ChatWire("m", limit_field="max_completion_tokens"), False, openai_params),
    ],
)
def test_bodies_conform_to_the_vendors_types(wire, drop, vendor_type):
    name = (
        "CompletionCreateParamsStreaming" if vendor_type is openai_params else "MessageCreateParamsStreaming"
    )
    body = sent(wire, *varied_view(), instruction=ASK, drop_stale_reasoning=drop)
    conform(body, getattr(vendor_type, name))

    deepest = next(m for m in body["messages"] if m["role"] == "assistant")
    deepest.get("tool_calls", deepest["content"])[0]["stray"] = 1
    with pytest.raises(ValidationError):
        conform(body, getattr(vendor_type, name))


def test_messages_share_a_user_message_until_the_user_speaks_again():
    body = sent(
        MessagesWire("m"),
        Notice("handoff", "handoff"),
        UserMessage("one"),
        Notice("date", "date"),
        UserMessage("two"),
        *step("a"),
        Notice("scoped", "rule"),
        UserMessage("three"),
    )
    assert outline(body) == [
        ("user", ["Use tabs.", "handoff", "one", "date"]),
        ("user", ["two"]),
        ("assistant", ["a"]),
        ("user", ["contents", "rule"]),
        ("user", ["three"]),
    ]


def test_chat_joins_neighbouring_user_texts():
    view = [UserMessage("one"), UserMessage("two"), *step("a"), Notice("n", "rule"), UserMessage("three")]
    assert [(message["role"], message["content"]) for message in sent(ChatWire("m"), *view)["messages"]] == [
        ("system", "Be careful."),
        ("user", "Use tabs.\n\none\n\ntwo"),
        ("assistant", None),
        ("tool", "contents"),
        ("user", "rule\n\nthree"),
    ]


@both
def test_an_instruction_adds_one_message_and_changes_nothing_else(wire_type):
    wire, view = wire_type("m"), varied_view()
    ordinary, summary = sent(wire, *view), sent(wire, *view, instruction=ASK)
    assert summary["messages"].pop() == {"role": "user", "content": ASK}
    assert summary == ordinary


@both
def test_a_view_that_begins_with_a_reply_is_opened_by_the_user(wire_type):
    body = sent(wire_type("m"), reply(Text("hello")), UserMessage("hi"), preamble=Preamble())
    assert [message["role"] for message in body["messages"]] == ["user", "assistant", "user"]
    assert not {"system", "tools"} & set(body)


def test_markers_follow_the_system_the_context_and_the_last_two_requests():
    wire, view = MessagesWire("m"), [UserMessage("go")]
    assert marked(sent(wire, *view)) == ["Be careful.", "Use tabs.", "go"]
    view += step("a", "first")
    assert marked(sent(wire, *view)) == ["Be careful.", "Use tabs.", "go", "first"]
    view += step("b", "second")
    assert marked(sent(wire, *view)) == ["Be careful.", "Use tabs.", "first", "second"]
    view.append(reply(Text("done"), Reasoning("afterthought", "sig")))
    assert marked(sent(wire, *view, instruction=ASK)) == ["Be careful.", "Use tabs.", "second", "done"]
    assert marked(sent(MessagesWire("m", cache=None), *view, instruction=ASK)) == []


def test_signed_reasoning_goes_back_exact_and_only_to_its_author():
    assert sent(MessagesWire("m"), *varied_view())["messages"][1]["content"][:3] == [
        {"type": "thinking", "thinking": "hm", "signature": "sig"},
        {"type": "redacted_thinking", "data": "opaque"},
        {"type": "text", "text": "Looking."},
    ]
    assert outline(sent(MessagesWire("other"), *varied_view()))[1] == ("assistant", ["Looking.", "a", "b"])
    assert set(sent(ChatWire("m"), *varied_view())["messages"][2]) == {"role", "content", "tool_calls"}


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
def test_chat_reasoning_goes_back_in_its_own_field_and_only_to_its_author(field):
    view = [UserMessage("a"), reply(Reasoning("hm", form=field), Text("b")), UserMessage("c")]
    assert sent(ChatWire("m"), *view)["messages"][2] == {"role": "assistant", "content": "b", field: "hm"}
    assert sent(ChatWire("other"), *view)["messages"][2] == {"role": "assistant", "content": "b"}
    assert outline(sent(MessagesWire("m"), *view))[1] == ("assistant", ["b"])


def test_the_binding_beta_and_drop_block_go_together_and_only_when_asked_for():
    wire = MessagesWire("m", thinks=True, betas=["other", BINDING_BETA])
    plain = Request(PREAMBLE, [UserMessage("go")], 100)
    dropping = replace(plain, drop_stale_reasoning=True)
    assert wire.headers(dropping)["anthropic-beta"] == f"other,{BINDING_BETA}"
    assert json.loads(b"".join(wire.encode(dropping)))["thinking"]["block_binding"] == {
        "prefix_mismatch_behavior": "drop_block"
    }
    assert wire.headers(plain)["anthropic-beta"] == "other"
    assert json.loads(b"".join(wire.encode(plain)))["thinking"] == {
        "type": "adaptive",
        "display": "summarized",
    }


@every
@pytest.mark.parametrize("seed", range(20))
def test_a_wire_in_long_use_sends_what_a_new_one_would(wire_type, seed):
    chance, wire = random.Random(seed), wire_type("m")
    preamble, view = PREAMBLE, [UserMessage("go")]
    for number in range(80):
        match chance.randrange(10):
            case 0:
                place = chance.randrange(len(view))
                if isinstance(view[place], ToolResult):
                    view[place] = replace(view[place], text=f"cleared {number}")
            case 1:
                preamble = replace(preamble, sections=(Section("instructions", "a", f"rule {number}"),))
            case 2:
                view = [Notice("handoff", f"handoff {number}"), *step(f"t{number}")]
            case 3:
                view += [reply(Text("done")), UserMessage(f"next {number}")]
            case 4:
                view.append(Notice("date", f"day {number}"))
            case _:
                view += step(f"c{number}")
        earlier = view[: chance.randint(1, len(view))]
        for request in [Request(preamble, view, 100), Request(preamble, earlier, 50, ASK)][
            : chance.randint(1, 2)
        ]:
            assert wire.encode(request) == wire_type("m").encode(request)


@every
def test_a_settled_message_is_not_read_again(wire_type):
    view = [UserMessage("go"), *step("a"), *step("b"), *step("c")]
    wire = wire_type("m")
    before = sent(wire, *view)
    view[1].calls[0].input["file_path"] = "changed behind its back"
    assert sent(wire, *view) == before != sent(wire_type("m"), *view)


@every
def test_what_a_rewrite_removed_is_not_held(wire_type):
    class Watched(dict):
        pass

    wire, arguments = wire_type("m"), Watched()
    watch = weakref.ref(arguments)
    sent(wire, UserMessage("go"), reply(ToolCall("a", "Read", arguments)), ToolResult("a", "x"), *step("b"))
    del arguments
    sent(wire, Notice("handoff", "handoff"))
    gc.collect()
    assert watch() is None


def test_only_the_last_text_of_an_answer_is_sent_back_as_final():
    said = reply(Text("Looking."), Text("Found."))
    body = sent(ResponsesWire("m", phases=True), UserMessage("go"), said, UserMessage("more"))
    assert [item["phase"] for item in body["input"] if "phase" in item] == ["commentary", "final_answer"]
