"""Streams in the forms that real servers give them, event by event."""

import json

import pytest
from msgspec.structs import replace

from clew.engine.cost.cache import misses
from clew.engine.events import Reasoning, Text, ToolCall, Usage
from clew.engine.progress import TextDelta
from clew.wire.chat import ChatWire
from clew.wire.messages import MessagesWire
from clew.wire.protocol import BrokenStreamError
from clew.wire.responses import ResponsesWire


def read(wire, events):
    assembler = wire.assembler()
    lines = [event if isinstance(event, str) else json.dumps(event) for event in events]
    shown = [delta for line in lines for delta in assembler.feed(line)]
    return assembler.finish(), shown


def block(index, start, *deltas):
    return [
        {"type": "content_block_start", "index": index, "content_block": start},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index},
    ]


def from_messages(*events, stop="end_turn", first=None, last=None):
    opening = {"type": "message_start", "message": {"model": "echoed", "usage": first}}
    closing = {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": last}
    return read(MessagesWire("m"), [opening, *events, closing, {"type": "message_stop"}])


def from_chat(*deltas, finish="stop", usage=None):
    chunks = [{"model": "echoed", "choices": [{"delta": delta, "finish_reason": None}]} for delta in deltas]
    closing = [{"choices": [{"delta": {}, "finish_reason": finish}]}, {"choices": [], "usage": usage}]
    return read(ChatWire("m"), [*chunks, *closing, "[DONE]"])


def text_by_messages(*pieces):
    deltas = ({"type": "text_delta", "text": piece} for piece in pieces)
    return from_messages(*block(0, {"type": "text", "text": ""}, *deltas))


def text_by_chat(*pieces):
    return from_chat(*({"content": piece} for piece in pieces))


def call_by_messages(*pieces):
    deltas = ({"type": "input_json_delta", "partial_json": piece} for piece in pieces)
    return from_messages(*block(0, {"type": "tool_use", "id": "a", "name": "Read", "input": {}}, *deltas))


def call_by_chat(*pieces):
    opening = {"index": 0, "id": "a", "function": {"name": "Read", "arguments": None}}
    parts = [opening, *({"index": 0, "id": None, "function": {"arguments": piece}} for piece in pieces)]
    return from_chat(*({"tool_calls": [part]} for part in parts))


@pytest.mark.parametrize("stream", [text_by_messages, text_by_chat])
def test_a_split_surrogate_pair_is_joined_and_a_lone_half_replaced(stream):
    reply, shown = stream("a\ud83d", "\ude00b", "\ude00c\ud83d")
    assert (reply.text, reply.model) == ("a😀b\ufffdc\ufffd", "m")
    assert shown == [TextDelta("a"), TextDelta("😀b"), TextDelta("\ufffdc")]


@pytest.mark.parametrize("stream", [text_by_messages, text_by_chat])
def test_white_space_alone_is_no_text(stream):
    assert stream("\n", " ")[0].blocks == ()


@pytest.mark.parametrize("stream", [call_by_messages, call_by_chat])
def test_arguments_are_joined_wherever_they_are_split(stream):
    arguments = '{"a": "\ud83d\ude00 \\ud83d\\ude00", "b": [1]}'
    for cut in range(len(arguments)):
        reply, shown = stream(arguments[:cut], arguments[cut:])
        assert (reply.blocks, shown) == ((ToolCall("a", "Read", {"a": "😀 😀", "b": [1]}),), [])
    assert stream()[0].blocks == stream("")[0].blocks == (ToolCall("a", "Read", {}),)


@pytest.mark.parametrize("stream", [call_by_messages, call_by_chat])
@pytest.mark.parametrize(
    "arguments", ['{"a": ', "[1]", '"text"', "null", '{"a": NaN}', '{"a": 1e999}', "{}{}", "[" * 5000]
)
def test_arguments_that_are_no_object_are_kept_as_malformed(stream, arguments):
    assert stream(arguments)[0].blocks == (ToolCall("a", "Read", {}, malformed=arguments),)


def test_thinking_is_kept_in_order_even_when_empty_or_redacted():
    signed = {"type": "signature_delta", "signature": "sig"}
    reply, _ = from_messages(
        *block(0, {"type": "thinking", "thinking": "", "signature": ""}, signed),
        *block(1, {"type": "redacted_thinking", "data": "opaque"}),
        *block(2, {"type": "text", "text": "whole"}),
        *block(3, {"type": "tool_use", "id": "a", "name": "Read", "input": {"whole": True}}),
    )
    assert reply.blocks == (
        Reasoning("", "sig"),
        Reasoning("", "opaque", "redacted_thinking"),
        Text("whole"),
        ToolCall("a", "Read", {"whole": True}),
    )


def test_thinking_that_was_cut_off_before_its_signature_is_left_out():
    reply, _ = from_messages(*block(0, {"type": "thinking", "thinking": "so"}), stop="max_tokens")
    assert (reply.blocks, reply.stop) == ((), "length")


def test_unknown_events_blocks_and_stops_are_passed_over():
    reply, shown = from_messages(
        {"type": "novelty", "delta": 3},
        *block(0, {"type": "server_tool_use"}, {"type": "input_json_delta", "partial_json": "{}"}),
        *block(1, {"type": "text", "text": "hi"}, {"type": "citations_delta", "citation": {}}),
        stop="novel_reason",
    )
    assert (reply.blocks, reply.stop, shown) == ((Text("hi"),), "end", [TextDelta("hi")])
    assert from_chat({"novelty": 1}, None, {"content": "hi"}, finish="eos")[0].stop == "end"


@pytest.mark.parametrize(
    ("reason", "stop"),
    [("model_context_window_exceeded", "length"), ("pause_turn", "pause"), ("stop_sequence", "end")],
)
def test_stop_reasons(reason, stop):
    assert from_messages(stop=reason)[0].stop == stop


@pytest.mark.parametrize(
    ("reason", "stop"),
    [
        ("model_length", "length"),
        ("MAX_TOKENS", "length"),
        ("repetition", "length"),
        ("function_call_filter: MALFORMED_FUNCTION_CALL", "length"),
        ("content_filter: RECITATION", "refusal"),
    ],
)
def test_other_vendors_words_for_an_unfinished_reply_are_no_answer(reason, stop):
    part = {"id": "a", "function": {"name": "Read", "arguments": "{}"}}
    reply, _ = from_chat({"content": "First,"}, {"tool_calls": [part]}, finish=reason)
    assert (reply.stop, reply.calls) == (stop, [])


def test_a_reply_that_the_server_gave_up_is_void():
    for reason in ("abort", "insufficient_system_resource"):
        with pytest.raises(BrokenStreamError, match=reason):
            from_chat({"content": "Half"}, finish=reason)
    with pytest.raises(BrokenStreamError):
        from_messages(*block(0, {"type": "tool_use", "name": "Read"}), stop="schema_enforcement_failed")


def test_a_field_of_the_wrong_type_is_no_count_and_no_list():
    assert from_chat(usage={"prompt_tokens": True})[0].usage is None
    with pytest.raises(BrokenStreamError):
        read(ResponsesWire("m"), [{"type": "response.completed", "response": {"output": 5}}])


def test_a_chat_refusal_is_shown_and_named():
    reply, _ = from_chat({"refusal": "No."})
    assert (reply.text, reply.stop) == ("No.", "refusal")


def test_chat_reasoning_sent_under_both_names_is_taken_once():
    reply, _ = from_chat({"reasoning_content": "hm", "reasoning": "hm"})
    assert reply.blocks == (Reasoning("hm", form="reasoning_content"),)
    assert from_chat({"reasoning": "hm"})[0].blocks == (Reasoning("hm", form="reasoning"),)


@pytest.mark.parametrize("index", [{"index": 0}, {}])
def test_chat_calls_that_share_an_index_or_have_none_stay_apart(index):
    parts = [{**index, "id": id, "function": {"name": "Read", "arguments": {"n": id}}} for id in "ab"]
    assert from_chat({"tool_calls": parts})[0].calls == [ToolCall(id, "Read", {"n": id}) for id in "ab"]


def test_chat_calls_may_interleave_and_repeat_their_names():
    parts = [
        {"index": index, "id": id, "function": {"name": "Read", "arguments": piece}}
        for index, id, piece in [(0, "a", '{"n"'), (1, "b", '{"n"'), (0, "a", ":1}"), (1, "b", ":2}")]
    ]
    assert [call.input for call in from_chat({"tool_calls": parts})[0].calls] == [{"n": 1}, {"n": 2}]


def test_one_prompt_has_one_size_however_its_cached_part_is_reported():
    expected = Usage(input=1_000, cache_read=7_000, cache_write=2_000, output=50)
    apart = {"input_tokens": 1_000, "cache_read_input_tokens": 7_000, "cache_creation_input_tokens": 2_000}
    assert from_messages(first=apart | {"output_tokens": 1}, last={"output_tokens": 50})[0].usage == expected
    assert from_messages(first=apart, last=apart | {"output_tokens": 50})[0].usage == expected
    assert from_messages(first={"input_tokens": 0}, last=apart | {"output_tokens": 50})[0].usage == expected
    details = {"prompt_tokens_details": {"cached_tokens": 7_000, "cache_write_tokens": 2_000}}
    for prompt in (10_000, 1_000):
        reply, _ = from_chat(usage={"prompt_tokens": prompt, "completion_tokens": 50, **details})
        assert reply.usage == expected + Usage(cache_write_30m=2_000)


@pytest.mark.parametrize(("asked", "seconds"), [(None, 1_800), ("5m", 300), ("1h", 3_600)])
def test_a_cache_in_openais_form_lasts_as_long_as_it_was_asked_to(asked, seconds):
    wire = ChatWire("m", options={"cache_control": {"ttl": asked}} if asked else {})
    usage = {"prompt_tokens": 9_000, "prompt_tokens_details": {"cache_write_tokens": 9_000}}
    reply, _ = read(wire, [{"choices": [], "usage": usage}, "[DONE]"])
    for pause, causes in ((seconds - 1, "unexplained"), (seconds, "expired")):
        assert [miss.cause for miss in misses([reply, replace(reply, at=pause)])] == [causes]


def test_a_response_may_give_its_items_only_at_its_end():
    item = {"type": "message", "content": [{"type": "output_text", "text": "hi"}]}
    usage = {"input_tokens": 90, "input_tokens_details": {"cache_write_tokens": 80}}
    end = {"type": "response.completed", "response": {"output": [item], "usage": usage}}
    reply, _ = read(ResponsesWire("m"), [end])
    assert (reply.text, reply.usage.cache_write_30m) == ("hi", 80)


def test_a_guess_at_the_whole_prompt_is_not_added_to_its_cached_part():
    last = {"input_tokens": 0, "cache_read_input_tokens": 10_000, "output_tokens": 5}
    assert from_messages(first={"input_tokens": 9_900}, last=last)[0].usage.prompt == 10_000


def test_a_prompt_of_no_tokens_is_no_report():
    assert from_messages(first={"input_tokens": 0}, last={"output_tokens": 5})[0].usage is None
    assert from_chat(usage={"prompt_tokens": 0, "completion_tokens": 0})[0].usage is None


@pytest.mark.parametrize(
    ("wire_type", "events"),
    [
        (MessagesWire, []),
        (MessagesWire, ['{"type": "mess']),
        (MessagesWire, [*block(0, {"type": "text"}, {"text": "a"})[1:], {"type": "message_stop"}]),
        (ChatWire, []),
        (ChatWire, [{"choices": [{"delta": {"content": "a"}, "finish_reason": ""}]}]),
        (ChatWire, [{"choices": [{"delta": {}, "finish_reason": "error"}]}, "[DONE]"]),
    ],
)
def test_a_stream_with_a_part_missing_is_void(wire_type, events):
    with pytest.raises(BrokenStreamError):
        read(wire_type("m"), events)
