"""What every adapter must do, over real HTTP, with a server that refuses what its provider refuses."""

import asyncio
import threading
from itertools import pairwise

import pytest

from clew.engine.events import (
    Media,
    Notice,
    Preamble,
    Reasoning,
    Reply,
    Section,
    Text,
    ToolCall,
    ToolResult,
    UserMessage,
)
from clew.engine.progress import ReasoningDelta, Retrying, TextDelta
from clew.engine.request import Request
from clew.providers.errors import ContextOverflowError, ReasoningRefusedError, UnknownModelError
from clew.tools.builtin import file_and_shell_tools
from support.adapters import ADAPTERS
from support.media import plain
from support.server import call, error, hang_up, raw_call, refusal, say, think
from support.sessions import handoff_in, prose, talking, write

CACHE_BLOCK = 128  # OpenAI caches whole blocks of this many tokens
TOOLS = tuple(tool.spec(small=False) for tool in file_and_shell_tools())
PREAMBLE = Preamble("Be careful. " * 400, TOOLS, (Section("instructions", "CLAUDE.md", "Use tabs. " * 400),))
LOST = "The quince comes"
AT_ONCE = {"retry-after": "0"}


def only(holds):
    return pytest.mark.parametrize("adapter", [key for key in ADAPTERS if holds(key)], indirect=True)


@pytest.fixture
def model(adapter, server, ask):
    return ask.connect(adapter.name, base_url=server.url)


def advance(ask, model, view, **fields):
    reply = ask(model, Request(PREAMBLE, view[:], 100, **fields))
    # The session gives an id to a call that came without one.
    blocks = [
        ToolCall(block.id or f"call_{len(view)}_{at}", block.name, block.input)
        if isinstance(block, ToolCall)
        else block
        for at, block in enumerate(reply.blocks)
    ]
    view.append(Reply(tuple(blocks), model=reply.model))
    view += [ToolResult(made.id, f"contents of {made.input} " * 20) for made in view[-1].calls]
    return reply


def test_a_reply_is_shown_as_it_streams_and_returned_whole(server, ask, adapter, model):
    thought, text = "First, a look at the file.", "Looking at the file, café \x85\u2028😀."
    server.script(think(thought) + say(text) + call("Read", file_path="a.py") + call("Glob"))
    reply = ask(model)
    assert (reply.text, reply.stop, reply.model) == (text, "end", adapter.model)
    assert [(made.name, made.input) for made in reply.calls] == [
        ("Read", {"file_path": "a.py"}),
        ("Glob", {}),
    ]
    assert [delta.text for delta in ask.reported(TextDelta)] == [text[:16], text[16:]]
    shown = "".join(delta.text for delta in ask.reported(ReasoningDelta))
    kept = [block.text for block in reply.blocks if isinstance(block, Reasoning)]
    assert [shown] == kept == ["" if server.dialect == "gemini" else thought]


def test_a_tool_loop_keeps_its_connection_its_reasoning_and_its_prefix(server, ask, model):
    server.reasoning, server.responder = True, call("Read", file_path="a.py") + call("Grep", pattern="b")
    view = [UserMessage("go")]
    advance(ask, model, view)
    connections = server.connections
    for _ in range(4):
        advance(ask, model, view)
    last = server.requests[-1]
    assert server.connections == connections or last.headers["connection"] == "close"
    assert (len(last.reasoning), last.tools) == (4, [tool.name for tool in TOOLS])
    assert [result.id for result in last.results] == [made.id for made in last.calls]
    bills = [request.usage for request in server.requests]
    assert all(0 <= before.prompt - after.cache_read < CACHE_BLOCK for before, after in pairwise(bills))


def test_results_that_finished_out_of_order_answer_their_own_calls(server, ask, model):
    server.script("ok")
    calls = Reply((ToolCall("a", "Read", {"n": 1}), ToolCall("b", "Read", {"n": 2})))
    ask(model, Request(PREAMBLE, [UserMessage("go"), calls, ToolResult("b", "2"), ToolResult("a", "1")], 9))
    (sent,) = server.requests
    answers = {result.id: result.text for result in sent.results}
    assert [answers[made.id] for made in sent.calls] == ["1", "2"]


def test_images_arrive_from_results_and_attachments_and_a_lost_one_is_named(server, ask, model):
    server.responder = "ok"
    stored = {"red.png": plain("red"), "blue.png": plain("blue"), "gone.png": b""}
    red, blue, gone = (Media(name, name, 280, 140, len(data)) for name, data in stored.items())
    view = [UserMessage("look"), Notice("attached", "a picture", media=(red,))]
    view += [Reply((ToolCall("a", "Read", {}),)), ToolResult("a", "two", media=(blue, gone))]
    ask(model, Request(PREAMBLE, view, 100, media=lambda media: stored[media.name]))
    assert [image.data for image in server.requests[0].images] == [stored["red.png"], stored["blue.png"]]
    assert "gone.png, whose stored copy is gone" in server.requests[0].text


@pytest.mark.parametrize("cached", ["within", "apart"])
def test_a_10k_prompt_reads_as_10k_however_its_cached_part_is_reported(server, ask, model, cached):
    server.responder, server.cached_tokens = "ok", cached
    request = Request(Preamble(), [UserMessage("and " * 10_000)], 100)
    assert {ask(model, request).usage.prompt for _ in range(12)} == {10_000}
    assert server.requests[-1].usage.cache_read > 9_000
    assert len(server.requests) == 12


def test_missing_usage_is_not_zero(server, ask, model):
    server.script(say("ok").without_usage())
    assert ask(model).usage is None


def test_a_call_that_was_cut_off_is_left_out(server, ask, model):
    server.script((call("Read", file_path="a") + call("Write", content="long " * 50)).cut_off())
    reply = ask(model)
    assert ([made.name for made in reply.calls], reply.stop) == (["Read"], "length")


@only(lambda key: key != "ollama")
def test_a_refusal_is_named(server, ask, model):
    server.script(refusal())
    assert ask(model).stop == "refusal"


def test_an_odd_reply_does_not_spoil_the_next_request(server, ask, model):
    server.script(say("a") + raw_call("Read", '{"file_pa'), raw_call("", "{}"), say("\ud83d") + call("Read"))
    server.script("recovered")
    view = [UserMessage("go")]
    assert [advance(ask, model, view) for _ in range(4)][-1].text == "recovered"


def test_blanks_and_another_providers_history_make_a_valid_request(server, ask, model):
    calls = [ToolCall(name, "Read", {}) for name in ("functions.Read:0", "functions_Read_0", "x" * 70)]
    forms = ("thinking", "reasoning_item", "reasoning_details", "extra_content", "reasoning", "ollama")
    view = [
        UserMessage(" \n"),
        Reply(tuple(Reasoning("only a thought", "sig", form) for form in forms), model="other"),
        Notice("empty", ""),
        Reply((Text("\n"), *calls), model="other"),
        *(ToolResult(made.id, " ", is_error=True) for made in calls),
    ]
    server.script("ok")
    assert ask(model, Request(Preamble(" "), view, 100)).text == "ok"
    assert not server.requests[0].reasoning


def test_a_model_serves_two_requests_at_once_and_outlives_a_cancelled_one(server, ask, model):
    server.script(say("never finished").stalling(threading.Event()), "beside it", "after it")
    request = Request(Preamble(), [UserMessage("go")], 100)

    async def overlap():
        begun = asyncio.Event()
        stalled = asyncio.create_task(model.reply(request, lambda _: begun.set()))
        await begun.wait()
        beside = await model.reply(request, ask.progress.append)
        stalled.cancel()
        await asyncio.wait([stalled])
        return beside.text, stalled.cancelled()

    assert ask.run(overlap()) == ("beside it", True)
    assert ask(model).text == "after it"


def test_a_stream_that_does_not_finish_is_void(server, ask, model):
    server.script(call("Bash").unfinished(), call("Bash").broken_by(error(500, "Overloaded")), "whole")
    server.script(call("Bash").broken_by(hang_up()), "whole")
    assert [ask(model).blocks, ask(model).blocks] == [(Text("whole"),)] * 2
    assert len(ask.reported(Retrying)) == 3


def test_an_overflow_is_told_from_a_rate_limit_however_it_arrives(server, ask, adapter, model):
    server.allow_rejections("size")
    server.window = 10
    with pytest.raises(ContextOverflowError):  # in the provider's own words
        ask(model, Request(PREAMBLE, [UserMessage("go")], 100))
    server.window, words = 200_000, server.overflow(9, 8).message if server.overflow else "prompt is too long"
    quota = error(429, "Request too large on tokens per min (TPM): Limit 30000, Requested 45000.")
    for arrival in (error(500, words), say("").broken_by(error(400, words)), quota):
        server.script(arrival)
        with pytest.raises(ContextOverflowError):
            ask(model)
    assert not ask.reported(Retrying)

    server.script(error(429, "Your input tokens exceed the rate limit.", headers=AT_ONCE), "ok")
    assert ask(model).text == "ok"
    assert server.requests[-1].raw == server.requests[-2].raw


def test_a_model_that_is_not_served_is_named_as_such(server, ask, model):
    server.allow_rejections("model")
    server.models = []
    with pytest.raises(UnknownModelError, match=r"--model|ollama pull"):
        ask(model)


@only(lambda key: ADAPTERS[key].signs)
def test_reasoning_that_the_server_refuses_is_named_as_such(server, ask, model):
    server.allow_rejections("reasoning")
    server.reasoning, server.responder = True, call("Read")
    view = [UserMessage("go")]
    advance(ask, model, view)
    with pytest.raises(ReasoningRefusedError):
        advance(ask, model, [UserMessage("another history"), *view[1:]])


def sized(server, env, adapter, window):
    """Only the user can state the window of a server that does not."""
    server.window = window
    adapter.pose(server)
    if not adapter.states_window:
        env["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] = str(window)


def test_reasoning_is_never_refused_across_a_compaction_an_interrupt_and_a_switch(server, ask, env, adapter):
    sized(server, env, adapter, 16_000)
    server.reasoning = True
    send = ask.session(adapter.name, base_url=server.url)
    server.script(*talking(9, 1_500), "Done.")
    assert send("Work.").text == "Done."
    assert handoff_in(server.ordinary[-1])

    loop = ask.run(running_loop())

    def interrupt(request):
        loop.call_soon_threadsafe(ask.agent.interrupt)
        return say("never finished").stalling(threading.Event())

    server.script(call("Glob", pattern="*"), interrupt, "Resumed.", "Elsewhere.", "Back.")
    assert send("More.").ending == "interrupted"
    assert send("Go on.").text == "Resumed."
    assert server.ordinary[-1].reasoning
    server.window = 200_000
    server.allow_rewrites()
    for name, answer in (("haiku", "Elsewhere."), (adapter.name, "Back.")):
        send(f"/model {name}")
        assert send("And now?").text == answer


async def running_loop():
    return asyncio.get_running_loop()


def test_a_switch_from_100k_tokens_to_a_16k_model_is_refitted_before_it_is_sent(server, ask, env, adapter):
    sized(server, env, adapter, 16_000)
    server.window = 200_000
    if adapter.prefix in ("openrouter/", "gemini/"):  # their address can only be given at the start
        send = ask.session(adapter.name, base_url=server.url)
        send("/model opus")
    else:
        send = ask.session("opus")
    server.script(
        say(f"{LOST} first.") + call("Glob", pattern="x"), *talking(4, 25_000), "Done.", "Still here."
    )
    send("Never touch vendor/.")
    assert server.ordinary[-1].tokens > 100_000

    server.window = 16_000
    send(f"/model {adapter.name}")
    assert send("Go on.").text == "Still here."
    assert {request.model for request in (*server.summaries, server.ordinary[-1])} == {adapter.model}
    assert "Never touch vendor/." in handoff_in(server.ordinary[-1])
    server.script(call("Recall", query=f'"{LOST}"'), "Found.")
    assert LOST not in server.ordinary[-1].text
    send("What did the first step say?")
    assert f"{LOST} first" in server.ordinary[-1].results[-1].text


@only(lambda key: key in ("messages", "responses", "chat", "ollama", "lm-studio"))
def test_a_reply_to_a_prompt_that_was_silently_cut_is_never_acted_on(server, ask, project, adapter):
    """The others refuse a prompt that is too long."""
    write(project, {"CLAUDE.md": "Use tabs."})
    send = ask.session(adapter.name, base_url=server.url)
    server.script(prose(8_000))
    send("Never touch vendor/.")

    server.window, server.truncates = 4_000, True
    server.responder = lambda request: call("Write", file_path="x", content="") if request.kept else "Whole."
    assert send("Go on.").text == "Whole."

    cut = [request for request in server.requests if request.kept]
    assert 1 <= len(cut) <= 2
    assert cut[0].tokens > 9_000
    assert not (project / "x").exists()
    assert "Never touch vendor/." in handoff_in(server.ordinary[-1])
    assert ask.connect(adapter.name, base_url=server.url).capacity.window == 4_000 or adapter.states_window
    assert ask.notes().count("silently cut the prompt to fit about 4,000 tokens") == 1
