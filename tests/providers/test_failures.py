"""What is retried, what is not, and what the user is told."""

import threading
import traceback

import pytest

from clew.engine.events import Preamble, UserMessage
from clew.engine.progress import Retrying
from clew.engine.request import Request
from clew.providers.errors import ContextOverflowError, ProviderError, UnavailableError
from support.environment import DUMMY_KEY, dead_url
from support.server import Server, call, error, hang_up, say

AT_ONCE = {"retry-after": "0"}
LLAMA = "request (5021 tokens) exceeds the available context size (4096 tokens), try increasing it"
OVERFLOWS = [
    ("prompt is too long: 213462 tokens > 200000 maximum", 200_000, 213_462),
    ("Prompt is too long: 213,462 tokens > 200,000 maximum", 200_000, 213_462),
    ("input length and `max_tokens` exceed context limit: 188240 + 21333 > 200000", 200_000, 188_240),
    (
        "This model's maximum context length is 8192 tokens. However, your messages resulted in 9000 tokens.",
        8192,
        9000,
    ),
    (
        "Input tokens exceed the configured limit of 922000 tokens. Your messages resulted in 930000 tokens.",
        922_000,
        930_000,
    ),
    ("Your input exceeds the context window of this model.", None, None),
    (LLAMA, 4096, 5021),
    ("the prompt is longer than the context length currently available to the model", None, None),
    (
        "This model's maximum context length is 8192 tokens. However, you requested 4000 output tokens "
        "and your prompt contains at least 4193 input tokens, for a total of at least 8193 tokens.",
        8192,
        None,
    ),
    (
        "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens "
        "(5000 in the messages, 4000 in the completion).",
        8192,
        5000,
    ),
    (
        "This endpoint's maximum context length is 32768 tokens. However, you requested about 40000 tokens "
        "(35000 of text input, 1000 of tool input, 4000 in the output).",
        32_768,
        36_000,
    ),
    (
        "Trying to keep the first 6000 tokens when context the overflows. "
        "However, the model is loaded with context length of only 4096 tokens",
        4096,
        6000,
    ),
    ("Cannot truncate prompt with n_keep (6000) >= n_ctx (4096)", 4096, 6000),
    ("Context size has been exceeded.", None, None),
    ("The input token count (1200) exceeds the maximum number of tokens allowed (1000).", 1000, 1200),
]


def failure_of(ask, *arguments, **options):
    with pytest.raises(ProviderError) as raised:
        ask(*arguments, **options)
    assert str(raised.value).isprintable()
    return raised.value


@pytest.mark.parametrize(("message", "window", "tokens"), OVERFLOWS)
def test_an_overflow_is_known_by_its_words_however_it_arrives(server, ask, name, message, window, tokens):
    passed_on = {"message": "Provider returned error", "metadata": {"raw": f'{{"error": "{message}"}}'}}
    arrivals = [
        error(400, message),
        error(413, message),
        error(500, message, headers={"x-should-retry": "true"}),
        error(400, body=message),
        error(200, body={"error": message}),
        error(400, body={"error": passed_on}),
        say("").broken_by(error(500, message)),
    ]
    server.script(*arrivals)
    model = ask.connect(name)
    for _ in arrivals:
        failure = failure_of(ask, model)
        assert (type(failure), failure.window, failure.tokens) == (ContextOverflowError, window, tokens)
    assert not ask.reported(Retrying)


@pytest.mark.parametrize(
    ("refusal", "window", "tokens"),
    [
        (error(413, body="<h1>Request Entity Too Large</h1>"), None, None),
        (error(400, "Too much.", code="context_length_exceeded"), None, None),
        (
            error(
                400, body={"error": {"type": "exceed_context_size_error", "n_prompt_tokens": 9, "n_ctx": 8}}
            ),
            8,
            9,
        ),
        (
            error(429, "Request too large on tokens per min (TPM): Limit 30000, Requested 45000."),
            30_000,
            None,
        ),
    ],
)
def test_an_overflow_is_known_by_its_status_its_code_or_a_quota(server, ask, name, refusal, window, tokens):
    server.script(refusal)
    failure = failure_of(ask, name)
    assert (type(failure), failure.window, failure.tokens) == (ContextOverflowError, window, tokens)


@pytest.mark.parametrize(
    "fault",
    [
        *(error(status, headers=AT_ONCE) for status in (408, 409, 429, 500, 529)),
        error(502, body="<html>Bad Gateway</html>", headers=AT_ONCE),
        error(400, headers={"x-should-retry": "true", **AT_ONCE}),
        error(429, "Your input tokens exceed the rate limit. Reduce the prompt length.", headers=AT_ONCE),
        error(429, "On tokens per min (TPM): Limit 30000, Used 25000, Requested 9000.", headers=AT_ONCE),
        hang_up(),
        say("void").unfinished(),
        say("void").broken_by(hang_up()),
        say("void").broken_by(error(529, "Overloaded")),
    ],
)
def test_a_failure_that_may_pass_is_sent_again_unchanged(server, ask, name, fault):
    server.script(fault, "whole")
    assert ask(name).text == "whole"
    assert [retry.attempt for retry in ask.reported(Retrying)] == [1]
    assert server.requests[0].raw == server.requests[1].raw


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        (error(429, "No more.", code="enforced_spend_limit_reached"), "Add credit"),
        (error(429, "You exceeded your current quota.", code="insufficient_quota"), "Add credit"),
        (error(400, "Your credit balance is too low."), "Add credit"),
        (error(402, "This request requires more credits, or fewer max_tokens."), "Add credit"),
        (error(500, "Broken\n\x1b[2Jfor good", headers={"x-should-retry": "false"}), "Broken [2Jfor good"),
        (error(400, "max_tokens is too large: 32000."), "CLAUDE_CODE_MAX_OUTPUT_TOKENS"),
        (error(422, body={"detail": [{"msg": "Field required", "input": "prompt is too long"}]}), "required"),
        (error(200, body="<html>Sign in</html>"), "_BASE_URL"),
        (error(307, body="", headers={"location": "/elsewhere"}), "_BASE_URL"),
        (error(404, body=""), "_BASE_URL"),
        (say("void").broken_by(error(400, "Not allowed")), "Not allowed"),
    ],
)
def test_a_failure_that_will_not_pass_is_one_line_with_the_fix(server, ask, name, fault, advice):
    server.script(fault)
    failure = failure_of(ask, name)
    assert (type(failure), len(server.requests)) == (ProviderError, 1)
    assert set(server.lookups) <= {"/v1/models"}
    assert advice in str(failure)


def test_a_bad_key_names_its_variable_and_an_unknown_model_the_flag(server, ask, name):
    server.allow_rejections("key", "model")
    server.models = []
    assert "with --model" in str(failure_of(ask, name))
    server.key = "another"
    variable = "OPENAI_API_KEY" if name.startswith("openai/") else "ANTHROPIC_API_KEY"
    assert f"Check {variable}." in str(failure_of(ask, name))


def test_no_secret_appears_in_an_error_or_a_retry(server, ask, env):
    server.key = None
    secrets = [DUMMY_KEY, "header-secret", "password-secret", "query-secret"]
    env["ANTHROPIC_CUSTOM_HEADERS"] = "X-Gateway: header-secret"
    env["ANTHROPIC_BASE_URL"] = server.url.replace("//", "//user:password-secret@") + "?key=query-secret"
    echo = "You sent " + " and ".join(secrets)
    server.script(error(500, echo, headers=AT_ONCE), error(401, echo))
    told = "".join(traceback.format_exception(failure_of(ask))) + ask.reported(Retrying)[0].cause
    assert "HTTP 500: You sent [key]" in told
    assert "HTTP 401: You sent [key]" in told
    assert not [secret for secret in secrets if secret in told]


def test_the_servers_own_wait_is_obeyed(server, ask):
    waits = [{"retry-after-ms": "20", "retry-after": "9"}, {"retry-after": "0.01"}]
    waits.append({"retry-after": "Mon, 01 Jan 2001 00:00:00 GMT"})
    server.script(*(error(429, headers=headers) for headers in waits), "ok")
    ask()
    assert [(retry.attempt, retry.delay) for retry in ask.reported(Retrying)] == [
        (1, 0.02),
        (2, 0.01),
        (3, 0),
    ]


def test_a_wait_until_an_impossible_date_or_a_bottomless_body_is_an_ordinary_failure(server, ask):
    server.script(error(429, headers={"retry-after": "Mon, 01 Jan 99999 00:00:00 GMT"}))
    server.script(error(500, body="[" * 100_000), "ok")
    assert ask().text == "ok"


def test_a_wait_of_hours_is_reported_and_not_sat_out(server, ask):
    server.script(error(429, headers={"retry-after": "7200"}))
    assert "Try again in 7200 s" in str(failure_of(ask))


@pytest.mark.parametrize(("setting", "requests"), [("", 11), ("0", 1), ("3", 4)])
def test_retries_are_counted(server, ask, env, setting, requests):
    env["CLAUDE_CODE_MAX_RETRIES"] = setting
    server.responder = error(529, "Overloaded", headers=AT_ONCE)
    assert isinstance(failure_of(ask), UnavailableError)
    assert len(server.requests) == requests


def test_patience_forbids_a_wait_that_would_outlast_it(server, ask):
    server.script(error(529, headers=AT_ONCE), error(529, headers={"retry-after": "60"}))
    assert isinstance(failure_of(ask, patience=30), UnavailableError)
    assert len(server.requests) == 2


def test_patience_ends_a_retry_that_is_never_answered(server, ask):
    server.script(error(529, headers=AT_ONCE), say("late").after(threading.Event()))
    assert "did not answer a retry" in str(failure_of(ask, patience=0.3))


def test_patience_never_cuts_off_a_first_attempt_or_a_stream(server, ask):
    server.script(say("slow").after(0.1), error(529, headers=AT_ONCE), say("long").stalling(1.5))
    assert ask(patience=0.01).text == "slow"
    assert ask(patience=1).text == "long"


def test_a_silent_stream_times_out(server, ask, env):
    env.update(API_TIMEOUT_MS="200", CLAUDE_CODE_MAX_RETRIES="0")
    server.script(say("and then").stalling(threading.Event()))
    assert "API_TIMEOUT_MS" in str(failure_of(ask))


def test_a_dead_endpoint_soon_fails_with_its_url_and_the_fix(ask):
    message = str(failure_of(ask, "some-model", base_url=dead_url()))
    assert message.startswith(f"Cannot connect to {dead_url()}/v1")
    assert message.endswith("Check --base-url, and that the server is running.")
    assert ask.reported(Retrying) == []


def test_an_endpoint_that_has_answered_is_given_every_retry(ask, env):
    env["CLAUDE_CODE_MAX_RETRIES"] = "3"
    with Server() as server:
        server.script("ok")
        model = ask.connect(base_url=server.url)
        ask(model)
    assert "Cannot connect" in str(failure_of(ask, model))
    assert len(ask.reported(Retrying)) == 3


def allowing(tokens):
    return Request(Preamble(), [UserMessage("go")], tokens)


@pytest.mark.parametrize(
    "message",
    [
        "max_tokens is too large: 32000. This model supports at most 8192 completion tokens.",
        "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]",
        "`max_completion_tokens` must be less than or equal to `8192`",
        "max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens for this model",
    ],
)
def test_a_models_own_limit_on_replies_is_learnt_and_kept_to(server, ask, message):
    server.script(error(400, message), "One.", "Two.", error(400, message))
    model = ask.connect()
    assert [ask(model, allowing(tokens)).text for tokens in (32_000, 9_000)] == ["One.", "Two."]
    with pytest.raises(ProviderError, match="CLAUDE_CODE_MAX_OUTPUT_TOKENS"):
        ask(model, allowing(50))
    assert [request.body["max_tokens"] for request in server.requests] == [32_000, 8_192, 8_192, 50]


def test_a_reply_that_fills_its_limit_is_cut_off_whatever_the_server_calls_it(server, ask, adapter):
    server.responder = call("Read", file_path="a") + call("Write", content="half of it " * 20)
    model = ask.connect(adapter.name, base_url=server.url)
    whole = ask(model, allowing(1_000))
    cut = ask(model, allowing(whole.usage.output))
    assert [(one.stop, len(one.calls)) for one in (whole, cut)] == [("end", 2), ("length", 1)]


@pytest.mark.parametrize("model", ["opus", "openai/m", "openai-responses/m", "ollama/m"])
def test_a_whole_reply_stands_whatever_becomes_of_its_connection(server, ask, model):
    server.script(say("One.").followed_by(hang_up()), say("Two.").followed_by(threading.Event()))
    connected = ask.connect(model, base_url=server.url)
    assert [ask(connected).text, ask(connected).text, ask.reported(Retrying)] == ["One.", "Two.", []]


@pytest.mark.parametrize("code", ["misalignment_policy_violation", "bio_policy", "data_residency_mismatch"])
def test_a_response_that_a_policy_stopped_is_not_sent_again(server, ask, code):
    server.script(say("So").broken_by(error(200, body={"error": {"code": code, "message": "Stopped"}})))
    with pytest.raises(ProviderError, match="Stopped") as raised:
        ask("openai-responses/m")
    assert (type(raised.value), len(server.requests)) == (ProviderError, 1)
