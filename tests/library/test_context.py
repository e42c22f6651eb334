"""A context from call to call: edits, usage, summarisers, threads, storage and bad input."""

import asyncio
import gc
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic
import pytest

import clew
from support.histories import assistant, judged, lines, results, step, user, with_thinking


def long_history(api="anthropic", steps=30, opening="Never touch vendor/."):
    work = (step(api, f"c{number}", f"value_{number}", note=lines("note", 40)) for number in range(steps))
    return [user(opening), *(message for one in work for message in one)]


def kinds(fitted):
    return [change.kind for change in fitted.changes]


def text(fitted):
    return json.dumps(fitted.messages)


def python(code, env):
    return subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True, timeout=60)


class Counted:
    def __init__(self):
        self.calls = 0

    def __call__(self, messages):
        self.calls += 1
        return "The summary."


def test_old_outputs_are_cleared_without_a_summariser_call(api):
    context, history, seen = clew.Context(16_000, summarize := Counted()), [user("Go")], []
    for number in range(12):
        history += step(api, f"c{number}", lines(f"file{number}", 150))
        seen += kinds(fitted := context.fit(history))
    assert (seen, summarize.calls) == (["cleared"], 0)
    assert "succeeded" not in text(fitted)
    assert "file0 line 77 " in context.recall('"file0 line 77"')


def test_only_new_messages_are_read():
    class Block:
        reads = 0

        def model_dump(self, **_):
            Block.reads += 1
            return {"type": "text", "text": "Yes."}

    context, history = clew.Context(32_000), [user("Go")]
    for _ in range(50):
        history += [{"role": "assistant", "content": [Block()]}, user("On")]
        context.fit(history)
    assert Block.reads == 50


def test_an_edit_before_a_compaction_leaves_no_trace_of_the_old_words(api):
    context, history = clew.Context(8_000), long_history(api)
    context.fit(history)
    history[0]["content"] = "Never touch docs/."
    fitted = context.fit(history)
    assert kinds(fitted)[0] == "edited"
    assert "docs/" in judged(api, fitted.messages, 8_000).text
    assert "vendor/" not in text(fitted) + context.recall(address="user")


def test_an_edit_after_a_compaction_keeps_the_summary(api):
    context, history = clew.Context(8_000, summarize := Counted()), long_history(api)
    first, calls = context.fit(history), summarize.calls
    context.fit([*history, assistant(api, "Done."), user("Thanks")])
    assert context.fit(history).messages == first.messages
    assert context.fit([*history, assistant(api, "Over."), user("Good")]).messages[:-2] == first.messages
    assert summarize.calls == calls


def test_a_shortened_history_gives_back_what_was_compacted(api):
    context, history = clew.Context(8_000), long_history(api)
    context.fit(history)
    assert context.fit(history[:5]).messages == history[:5]
    assert context.fit([user("Another thing.")]).messages == [user("Another thing.")]


def test_results_that_arrive_after_a_fit_replace_the_stand_ins(api):
    context, history = clew.Context(8_000), [user("Go"), assistant(api, "", [("a", "f", {}), ("b", "f", {})])]
    for answer in (("a", "1"), ("b", "2")):
        assert "Outcome unknown" in text(context.fit(history))
        history += results(api, answer)
    assert context.fit(history).messages == history


def test_moving_a_cache_marker_is_no_edit():
    context, history, marked = clew.Context(32_000), [user("Go")], {}
    for number in range(5):
        history += step("anthropic", f"c{number}", "ok")
        marked.pop("cache_control", None)
        marked = history[-1]["content"][0]
        marked["cache_control"] = {"type": "ephemeral"}
        fitted = context.fit(history)
        assert (fitted.messages, fitted.changes) == (history, ())


def test_changing_the_result_changes_neither_the_history_nor_the_next_result():
    context, history = clew.Context(32_000), [user("Go")]
    for number in range(6):
        history += step("anthropic", f"c{number}", "ok")
        messages = context.fit(history).messages
        assert "cache_control" not in json.dumps([messages, history])
        messages[-1]["content"][0]["cache_control"] = {"type": "ephemeral"}


def test_a_changed_system_prompt_does_not_leave_stale_reasoning():
    context, history = clew.Context(32_000), [user("Go")]
    request = judged("anthropic", context.fit(history, system="One").messages, system="One")
    reply, answer = step("anthropic", "a", "ok")
    fitted = context.fit([*history, with_thinking(request, reply), answer], system="Two")
    assert kinds(fitted) == ["refreshed"]
    judged("anthropic", fitted.messages, system="Two", reasoned={"a"})


def test_a_new_context_does_not_send_reasoning_that_was_signed_against_another_cut():
    history = [user("Go"), *step("anthropic", "a", lines("big", 3_000))]
    request = judged("anthropic", clew.Context(16_000).fit(history).messages)
    reply, answer = step("anthropic", "b", "ok")
    history += [with_thinking(request, reply), answer]
    judged("anthropic", clew.Context(32_000).fit(history).messages, reasoned={"b"})


def test_the_system_prompt_the_tools_and_the_reply_count(api):
    history, tool = long_history(api, 18), {"name": "f", "description": "word " * 1_500, "input_schema": {}}
    assert not clew.Context(12_000).fit(history).changes
    for fixed in ({"system": "word " * 2_500}, {"tools": [tool, tool]}, {"max_tokens": 4_000}):
        fitted = clew.Context(12_000, **fixed).fit(history)
        assert "compacted" in kinds(fitted)
        assert fitted.room > fixed.get("max_tokens", 0)


def test_the_sdks_marks_for_an_argument_that_is_left_out_are_taken_as_none():
    context = clew.Context(8_000, system=anthropic.omit, tools=anthropic.NOT_GIVEN)
    assert context.fit([user("Hi")]) == clew.Context(8_000).fit([user("Hi")])


def test_fixed_content_that_cannot_fit_is_itemised_and_can_be_put_right():
    context, history = clew.Context(8_000), long_history(steps=2)
    context.fit(history[:1])
    with pytest.raises(clew.ContextLimitError, match=r"system prompt [\d,]+"):
        context.fit(history[:3], system="word " * 9_000)
    assert context.fit(history).messages == history


@pytest.mark.parametrize(
    "usage",
    [
        3_000,
        {"input_tokens": 10, "cache_read_input_tokens": 2_000, "cache_creation_input_tokens": 990},
        {"prompt_tokens": 3_000, "prompt_tokens_details": {"cached_tokens": 2_000}, "completion_tokens": 2},
    ],
)
def test_reported_usage_corrects_the_count(usage):
    context, history = clew.Context(32_000), long_history(steps=3)
    assert context.fit(history).tokens < 2_000
    assert (
        3_000 < context.fit([*history, assistant("anthropic", "So."), user("On")], usage=usage).tokens < 3_100
    )


def test_usage_with_no_new_reply_is_not_applied_to_another_request():
    context, history = clew.Context(32_000), long_history(steps=3)
    assert context.fit(history).tokens == context.fit(history, usage=25_000).tokens


def test_usage_that_is_a_total_of_many_requests_does_not_stop_a_short_conversation():
    context, history = clew.Context(8_000), [user("Search."), assistant("anthropic", "So."), user("On")]
    context.fit(history[:1])
    assert context.fit(history, usage=90_000).messages == history


def test_usage_that_no_compaction_could_bring_down_does_not_stop_it_either():
    context, history = clew.Context(8_000), [user("Search."), assistant("anthropic", "So."), user("On")]
    context.fit(history[:1])
    assert context.fit(history, usage=7_900).messages == history


def test_a_failed_summary_is_reported(caplog):
    fitted = clew.Context(8_000, lambda messages: next(iter(()))).fit(long_history())
    assert kinds(fitted) == ["summary_failed", "compacted"]
    assert "StopIteration" in str(fitted.changes[0])
    assert "StopIteration" in caplog.text


def test_a_summariser_that_cannot_take_tool_calls_is_given_text():
    def summarize(messages):
        (only,) = messages
        return f"Read {len(only['content'])} characters."

    assert "characters." in text(clew.Context(8_000, summarize).fit(long_history()))


def test_fit_works_in_a_running_loop_and_calls_the_summariser_in_the_callers_thread():
    async def notebook():
        return clew.Context(8_000, lambda _: f"In {threading.get_ident()}.").fit(long_history())

    assert f"In {threading.get_ident()}." in text(asyncio.run(notebook()))


def test_a_summariser_may_run_a_loop_of_its_own():
    context = clew.Context(8_000, lambda _: asyncio.run(asyncio.sleep(0, "From a loop.")))
    assert "From a loop." in text(context.fit(long_history()))


def test_ctrl_c_in_the_summariser_stops_fit_and_the_context_goes_on():
    answers = [KeyboardInterrupt()]

    def summarize(messages):
        if answers:
            raise answers.pop()
        return "The summary."

    context, threads = clew.Context(8_000, summarize), threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        context.fit(long_history())
    assert threading.active_count() == threads
    assert "The summary." in text(context.fit(long_history()))


def test_threads_with_a_context_each_do_not_meet():
    together = threading.Barrier(4)

    def run(name):
        waits = [together.wait]

        def summarize(messages):
            waits and waits.pop()(30)
            return f"Summary of {name}."

        return text(clew.Context(8_000, summarize).fit(long_history(opening=f"Task {name}.")))

    with ThreadPoolExecutor(4) as pool:
        for name, sent in zip("ABCD", pool.map(run, "ABCD"), strict=True):
            assert f"Summary of {name}." in sent
            assert sent.count("Task ") == sent.count(f"Task {name}.") == 1


async def summarize_later(messages):
    await asyncio.sleep(0)
    return "The summary."


@pytest.mark.parametrize(
    "summarize", [summarize_later, Counted(), lambda messages: summarize_later(messages)]
)
def test_afit_takes_either_kind_of_summariser_and_any_loop(summarize):
    context = clew.Context(8_000, summarize)
    for steps in (30, 60):
        fitted = asyncio.run(context.afit(long_history(steps=steps)))
        assert kinds(fitted) == ["compacted"]
        assert "The summary." in text(fitted)


def test_a_cancelled_afit_cancels_the_summariser_and_frees_the_context():
    async def main():
        asked, ended = asyncio.Event(), []

        async def summarize(messages):
            if ended:
                return "The summary."
            asked.set()
            try:
                await asyncio.Event().wait()
            finally:
                ended.append(True)

        context = clew.Context(8_000, summarize)
        task = asyncio.create_task(context.afit(long_history()))
        await asked.wait()
        with pytest.raises(clew.ClewError, match="Give each conversation its own"):
            await context.afit(long_history())
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()
        assert ended
        return await context.afit(long_history())

    assert "The summary." in text(asyncio.run(main()))


def test_recall_is_a_valid_tool_and_answers_mistakes(api):
    context, tools = clew.Context(8_000), [clew.recall_tool(api)]
    request = judged(api, context.fit(long_history(api), tools=tools).messages, tools=tools)
    assert request.tools == ["Recall"]
    assert "value_3" not in request.text
    assert "value_3" in context.recall(query="value_3", address=None)
    assert "not an address" in context.recall(address="nowhere")
    assert "no field `q`" in context.recall(q="x")
    assert "no field `self`" in context.recall(self="x")
    assert "Give words" in context.recall()


def test_a_folder_lets_another_context_send_the_same_request(api, project):
    history = long_history(api)
    with clew.Context(8_000, Counted(), folder=project / "a" / "b") as context:
        first = context.fit(history)
        with pytest.raises(clew.ClewError, match="another one has it open"):
            clew.Context(8_000, folder=project / "a" / "b")
    with clew.Context(8_000, summarize := Counted(), folder=project / "a" / "b") as context:
        assert "value_3" in context.recall("value_3")
        assert context.fit(json.loads(json.dumps(history, sort_keys=True))) == clew.Fitted(
            first.messages, first.tokens, first.room, ()
        )
    assert summarize.calls == 0


@pytest.mark.parametrize("name", ["context.jsonl", "context/places.jsonl"])
@pytest.mark.parametrize("damage", ["emptied", "cut short", "holed"])
def test_a_damaged_folder_is_made_good_from_the_history(project, name, damage):
    history = long_history(steps=6)
    with clew.Context(32_000, folder=project) as context:
        context.fit(history)
    data = (project / name).read_bytes()
    half = len(data) // 2
    left = {"emptied": b"", "cut short": data[:half], "holed": data[:half] + b"\0\n" + data[half + 2 :]}
    (project / name).write_bytes(left[damage])
    for end in (3, None, None):
        with clew.Context(32_000, folder=project) as context:
            assert context.fit(history[:end]).messages == history[:end]


def test_nothing_is_left_on_disk_without_a_folder(temporary, home, project):
    closed, forgotten = clew.Context(8_000), clew.Context(8_000)
    for context in (closed, forgotten):
        assert str(temporary) not in text(context.fit(long_history()))
    assert [folder.stat().st_mode & 0o777 for folder in temporary.iterdir()] == [0o700] * 2
    closed.close()
    del context, forgotten
    gc.collect()
    assert not [*temporary.iterdir(), *home.iterdir(), *project.iterdir()]
    with pytest.raises(clew.ClewError, match="closed"):
        closed.fit([user("Hi")])


def test_what_a_kill_leaves_is_removed_by_the_next_process_and_no_more(temporary, env):
    living = clew.Context(8_000)
    start = "import clew, os; context = clew.Context(8000)"
    python(f"{start}; os._exit(1)", env)
    assert len([*temporary.iterdir()]) == 2
    assert python(start, env).returncode == 0
    assert len([*temporary.iterdir()]) == 1
    assert "Never touch" in text(living.fit(long_history()))


def test_the_library_loads_no_terminal_or_http_code(env):
    code = f"""
import sys, clew
assert not [name for name in sys.modules if name.startswith("clew.")]
fitted = clew.Context(8000, lambda _: "Fine.", tools=[clew.recall_tool("openai")]).fit({long_history()!r})
print(fitted.rewritten, *sys.modules)
"""
    rewritten, *loaded = python(code, env).stdout.split()
    heavy = ("rich", "prompt_toolkit", "click", "httpx", "httpcore", "http.", "urllib.request", "pydantic")
    layers = ("clew.terminal", "clew.cli", "clew.providers", "clew.agent", "clew.loop", "clew.tools")
    assert rewritten == "True"
    assert not [name for name in loaded if name.startswith(heavy + layers)]


def test_every_export_can_be_imported():
    assert {"Agent", "Context", "Flags", "Options", "Result"} <= {*clew.__all__} <= {*dir(clew)}
    assert all(getattr(clew, name) for name in clew.__all__)


@pytest.mark.parametrize(
    ("history", "message"),
    [
        ("hello", "is a str, not a list"),
        ({"role": "user"}, "is a dict, not a list"),
        ([], "no message"),
        ([{"role": "system", "content": "Hi"}], "no message"),
        (["hello"], r"history\[0\] is a str"),
        ([user("Hi"), object()], r"history\[1\] holds a value of type object"),
        ([{"role": "model", "parts": []}], "the role 'model'"),
        ([{"type": "function_call"}], "has no role"),
        ([{"role": "user"}], "has no content"),
        ([{"role": "system", "content": None}, user("Hi")], r"history\[0\] has no content"),
        ([user("Hi"), {"role": "assistant", "function_call": {"name": "f"}}], "tool_calls is needed"),
        ([user([{"type": "input_text", "text": "Hi"}])], "Responses API"),
        ([user(5)], "content of type int"),
        ([user(["Hi"])], "block with no type"),
        ([user([{"type": "text"}])], "needs text as a str in its text block"),
        ([{"role": "tool", "content": "x"}], "needs tool_call_id"),
        ([user("Hi"), {"role": "assistant", "tool_calls": [{}]}], "tool call that lacks"),
        ([user("Hi"), {"choices": []}], r"choices\[0\].message"),
        ([user("Hi"), {"finish_reason": "stop", "message": {}}], "Append its message"),
        ([user("Hi"), {"type": "text", "text": "So."}], r"history\[1\] is a block"),
        ([user("Hi"), *step("anthropic", "a", "1"), *step("openai", "b", "2")], "mixes"),
    ],
)
def test_a_bad_history_is_named_and_changes_nothing(history, message):
    context, good = clew.Context(8_000), long_history(steps=2)
    context.fit(good)
    with pytest.raises(clew.InputError, match=message):
        context.fit(history)
    assert context.fit(good).changes == ()


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: clew.Context("32k"), "window= takes a number of tokens as an int, not '32k'"),
        (lambda: clew.Context(32), "too small"),
        (lambda: clew.Context(8_000, max_tokens=8_000), "too small"),
        (lambda: clew.Context(8_000, "gpt"), "summarize is a function"),
        (lambda: clew.Context(8_000, system=5), "system="),
        (lambda: clew.Context(8_000, tools=[print]), "tools="),
        (lambda: clew.Context(8_000).fit([user("Hi")], usage="lots"), "usage="),
        (lambda: clew.Context(8_000, summarize_later).fit([user("Hi")]), "afit"),
        (lambda: clew.Context(8_000, folder=__file__), "Cannot keep a context in"),
        (lambda: clew.Context(8_000, folder=""), "folder="),
        (lambda: clew.Context(8_000, folder=True), "folder="),
        (lambda: clew.recall_tool("gemini"), "anthropic"),
    ],
)
def test_a_bad_setting_is_named(use, message):
    with pytest.raises(clew.ClewError, match=message):
        use()


def test_the_smallest_window_works(api):
    context, history = clew.Context(2_700, Counted()), long_history(api)
    for end in range(1, len(history), 2):
        judged(api, context.fit(history[:end]).messages, 2_700)
