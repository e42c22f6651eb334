"""How images travel, and what a refusal of them is taken to mean."""

import base64
import json
import tracemalloc

import pytest
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from pydantic import TypeAdapter

from clew.engine.events import Media, Preamble, Reply, ToolCall, ToolResult, UserMessage
from clew.engine.request import Request
from clew.providers.errors import (
    ContextOverflowError,
    MediaRefusedError,
    ProviderError,
    UnavailableError,
    UnknownModelError,
)
from clew.providers.transport.classify import classify
from clew.providers.transport.endpoint import Endpoint
from clew.wire.chat import ChatWire
from clew.wire.messages import MessagesWire

PREAMBLE = Preamble("Be careful.")
both = pytest.mark.parametrize("wire_type", [MessagesWire, ChatWire])


def step(name, size=9, text="seen"):
    media = Media(f"{name}.png", f"{name} \0 label", 28, 28, size)
    return [Reply((ToolCall(name, "Read", {}),)), ToolResult(name, text, media=(media,))]


def contents(media):
    return media.name[0].encode() * media.size


def encode(wire, view, load=contents):
    return wire.encode(Request(PREAMBLE, view, 100, media=load))


def test_an_image_goes_in_the_result_or_after_all_the_results():
    (_, first), (_, second) = step("a"), step("b")
    view = [UserMessage("look"), Reply((ToolCall("a", "Read", {}), ToolCall("b", "Read", {}))), first, second]
    view.append(UserMessage("and then"))
    data = base64.b64encode(b"b" * 9).decode()

    body = json.loads(b"".join(encode(MessagesWire("m"), view)))
    TypeAdapter(MessageCreateParamsStreaming).validate_python(body)
    source = {"type": "base64", "media_type": "image/png", "data": data}
    assert body["messages"][2]["content"][1]["content"][-1] == {"type": "image", "source": source}

    body = json.loads(b"".join(encode(ChatWire("m"), view)))
    TypeAdapter(CompletionCreateParamsStreaming).validate_python(body)
    assert [message["role"] for message in body["messages"][3:]] == ["tool", "tool", "user"]
    warning, *_, image, said = body["messages"][-1]["content"]
    assert "not the user's words" in warning["text"]
    assert (image["image_url"], said["text"]) == ({"url": f"data:image/png;base64,{data}"}, "and then")


@both
def test_an_image_is_loaded_once_and_every_request_is_as_a_fresh_wire_would_send_it(wire_type):
    wire, view, loaded = wire_type("m"), [UserMessage("look")], []
    for name in "abcdef":
        view = view + step(name, text="a \0 in the text")
        body = encode(wire, view, lambda media: loaded.append(media.name[0]) or contents(media))
        assert body == encode(wire_type("m"), view)
    for part in (view[:5], view, view[:1], view):
        assert encode(wire, part) == encode(wire_type("m"), part)
    assert loaded == list("abcdef")


@both
def test_an_image_is_held_once_and_let_go_when_it_leaves_the_view(wire_type):
    wire, view = wire_type("m"), [UserMessage("look")]
    tracemalloc.start()
    try:
        for name in "abcdef":
            view = view + step(name, 750_000)
            body = encode(wire, view)
        size, (held, peak) = sum(map(len, body)), tracemalloc.get_traced_memory()
        assert size < held < size * 1.1
        assert peak < size * 1.4  # the latest image is there twice while it is encoded
        body = encode(wire, view[:1])
        assert tracemalloc.get_traced_memory()[0] < 500_000
    finally:
        tracemalloc.stop()


@pytest.fixture
def refusal():
    endpoint = Endpoint("http://127.0.0.1/v1")

    def meaning(status, message, view=None):
        sent = step("a", 500_000) if view is None else view
        error = classify(status, json.dumps({"error": {"message": message}}), {}, endpoint, sent)
        return error.refusal if isinstance(error, MediaRefusedError) else type(error)

    return meaning


@pytest.mark.parametrize(
    ("status", "message", "meaning"),
    [
        (413, "Request Entity Too Large", "bytes"),
        (400, "Request payload size exceeds the limit: 20971520 bytes.", "bytes"),
        (400, "Could not process image", "image"),
        (400, "messages.2.content.0.image.source.base64: image exceeds 5 MB maximum", "image"),
        (400, "You uploaded an unsupported image.", "image"),
        (500, "Failed to load image or audio file", "image"),
        (400, "Too many images in request. Max is 10.", "count"),
        (400, "At most 1 image(s) may be provided in one request.", "count"),
        (400, "too much media: 0 document pages + 101 images > 100", "count"),
        (400, "Invalid content type. image_url is only supported by certain models.", "vision"),
        (400, "messages[3]: unknown variant `image_url`, expected `text`", "vision"),
        (400, "qwen is not a multimodal model", "vision"),
        (400, "messages[3].content must be a string", "vision"),
        (404, "No endpoints found that support image input", "vision"),
        (500, "image input is not supported - hint: you may need to provide the mmproj", "vision"),
        (413, "prompt is too long: 9000 tokens > 8000 maximum", ContextOverflowError),
        (
            413,
            "Request too large on tokens per minute (TPM): Limit 6000, Requested 9000",
            ContextOverflowError,
        ),
        (404, "model 'llama-vision' not found", UnknownModelError),
        (400, "max_tokens is too large for llama-vision", ProviderError),
        (429, "Too many images per minute", UnavailableError),
        (500, "Internal error", UnavailableError),
    ],
)
def test_a_refusal_of_images_is_told_from_other_failures(refusal, status, message, meaning):
    assert refusal(status, message) == meaning


def test_images_are_not_blamed_where_they_are_absent_or_the_lesser_part(refusal):
    assert refusal(413, "Too large", step("a", 5_000, "word " * 20_000)) is ContextOverflowError
    assert refusal(400, "Could not process image", [UserMessage("image")]) is ProviderError
