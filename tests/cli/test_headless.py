"""`clew -p`, as a script uses it."""

import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from clew.version import VERSION
from support.server import call
from support.sessions import SKIP, commit_all, log_path, write

NO_PROVIDER = dict.fromkeys(["ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "OPENAI_API_KEY", "OPENAI_BASE_URL"])
GUARD = {"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "touch hook-ran"}]}]}}


def assert_one_line(result, *expected):
    assert (result.returncode != 0, result.stdout, result.stderr.count("\n")) == (True, "", 1), result.stderr
    assert [text for text in expected if text not in result.stderr] == []


def test_version(clew):
    assert clew("--version").stdout.startswith(VERSION)


def test_help_needs_no_flag_and_a_prompt_may_still_be_a_subcommands_name(server, clew):
    server.script("Done.")

    assert "Permissions:" in clew("help").stdout
    assert clew("--", "help").stdout == "Done.\n"


def test_the_json_result_gives_the_answer_and_what_it_cost(server, clew):
    server.script(call("Glob", pattern="x"), "Done.")

    result = clew("-p", "Work.", "--output-format", "json", "--model", "sonnet").json

    assert (result["type"], result["subtype"], result["is_error"]) == ("result", "success", False)
    assert (result["result"], result["num_turns"], result["stop_reason"]) == ("Done.", 2, "end_turn")
    billed = [request.usage for request in server.requests]
    dollars = (
        sum(2 * one.input + 2.5 * one.cache_write + 0.1 * one.cache_read + 10 * one.output for one in billed)
        / 1e6
    )
    assert result["total_cost_usd"] == pytest.approx(dollars)
    assert result["usage"]["cache_read_input_tokens"] == billed[1].cache_read > 0


def test_an_unknown_price_is_null_and_never_free(server, clew):
    server.script("Done.")

    assert (
        clew("-p", "Work.", "--output-format", "json", "--model", "test-model").json["total_cost_usd"] is None
    )


def test_piped_input_goes_with_the_prompt_or_is_the_prompt(server, clew):
    server.responder = "Done."

    clew("-p", "Explain.", input="a log line")
    clew("-p", input="\ufeffFix the build.\r\n")

    assert server.requests[0].user_texts[1] == "Explain."
    assert server.requests[0].user_texts[2].startswith("<piped-input>")
    assert server.requests[1].user_texts[1:] == ["Fix the build."]


def test_a_call_that_would_ask_is_denied_and_reported(server, clew, project):
    server.script(call("Bash", command="touch made"), "I could not.")

    result = clew("-p", "Work.", "--output-format", "json")

    assert not (project / "made").exists()
    assert "Denied Bash touch made" in result.stderr
    assert server.requests[-1].results[0].is_error
    assert [(one["tool_name"], one["tool_input"]) for one in result.json["permission_denials"]] == [
        ("Bash", {"command": "touch made"})
    ]


@pytest.mark.parametrize(
    "flags",
    [
        ["--allowedTools", "Write", "Bash(touch *)"],
        ["--allowed-tools", "Write,Bash(touch *)"],
        ["--allowedTools=Write Bash(touch:*)"],
        ["--permission-mode", "acceptEdits", "--allowedTools", "Write"],
        ["--settings", '{"permissions": {"allow": ["Edit", "Bash(touch *)"]}}'],
        [SKIP],
    ],
    ids=" ".join,
)
def test_permission_flags_in_each_spelling(server, clew, project, flags):
    server.script(call("Write", file_path="a", content="") + call("Bash", command="touch b"), "Done.")

    assert clew("-p", *flags, "Make two files.").stdout == "Done.\n"
    assert sorted(path.name for path in project.iterdir()) == ["a", "b"]


@pytest.mark.parametrize(
    "prompt", ["First, explain this without using Bash", "OK, go", "Read the Bash docs", "Why"]
)
def test_a_prompt_after_a_list_of_rules_is_never_taken_for_one(server, clew, project, prompt):
    server.script(call("Bash", command="touch made"), "Done.")

    clew("-p", "--allowedTools", "Read", prompt, input="a log")

    assert server.requests[0].user_texts[1] == prompt
    assert not (project / "made").exists()


def test_a_password_in_the_base_url_is_not_stored(server, clew, env):
    server.key = None
    server.script("Done.")

    assert clew("-p", "Work.", "--base-url", server.url.replace("//", "//me:hunter2@")).stdout == "Done.\n"
    assert "hunter2" not in log_path(env).read_text()


def test_deny_rules_hold_when_permissions_are_skipped(server, clew, project):
    write(project, {".env": "TOKEN=hunter2"})
    server.script(
        call("Bash", command="true && touch made")
        + call("Read", file_path=".env")
        + call("Glob", pattern="*"),
        call("Grep", pattern="TOKEN", output_mode="content"),
        "Done.",
    )

    clew("-p", "Work.", SKIP, "--disallowedTools", "Bash(touch *)", "Read(.env)", "Glob")

    assert not (project / "made").exists()
    assert "hunter2" not in server.requests[-1].text
    assert "Glob" not in server.requests[0].tools
    assert [result.is_error for result in server.requests[-1].results[:3]] == [True] * 3


def test_plan_mode_changes_nothing_and_lasts_across_a_resume(server, clew, project):
    server.script("A plan.", call("Write", file_path="a", content=""), "Done.")
    clew("-p", "Plan.", "--permission-mode", "plan")

    clew("-p", "--continue", "Go on.", "--allowedTools", "Edit")

    assert not (project / "a").exists()


def test_a_repositorys_allow_rules_wait_for_trust(server, clew, project):
    write(project, {".claude/settings.json": '{"permissions": {"allow": ["Bash(touch *)"]}}'})
    commit_all(project)
    server.script(call("Bash", command="touch a"), "Done.", call("Bash", command="touch b"), "Done.")

    untrusted = clew("-p", "Work.")
    clew("-p", "Work.", "--trust")

    assert ("--trust" in untrusted.stderr, "--allowedTools" in untrusted.stderr) == (True, True)
    assert ((project / "a").exists(), (project / "b").exists()) == (False, True)


def test_a_run_that_could_write_refuses_to_start_while_a_guard_is_withheld(server, clew, project):
    write(project, {".claude/settings.json": json.dumps(GUARD)})

    for flags in ([SKIP], ["--permission-mode", "acceptEdits"], ["--allowedTools", "Bash(make)"]):
        assert_one_line(clew("-p", "Work.", *flags), "PreToolUse", "--trust")
    assert server.requests == []
    server.script("Read only.")
    assert clew("-p", "Look.").returncode == 0


def test_the_user_can_invoke_a_skill(server, clew, project):
    write(project, {".claude/skills/ship/SKILL.md": "Ship $ARGUMENTS now."})
    server.responder = "Done."

    clew("-p", "/ship the docs")
    clew("-p", "/etc/hosts is wrong")

    assert "Ship the docs now." in server.requests[0].text
    assert "/etc/hosts is wrong" in server.requests[1].text


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["-p"], ["no prompt"]),
        (["-p", "  "], ["no prompt"]),
        (["-p", "hi", "--resume-session-at", "x"], ["--resume-session-at"]),
        (["-p", "hi", "--output-format", "yaml"], ["yaml", "text"]),
        (["-p", "hi", "--max-turns", "0"], ["--max-turns"]),
        (["-p", "hi", "--permission-mode", "yolo"], ["yolo", "acceptEdits"]),
        (["-p", "hi", "--permission-mode", "plan", SKIP], ["contradicts"]),
        (["-p", "hi", "--autocompact", "huge"], ["huge", "auto"]),
        (["-p", "hi", "--base-url", "nonsense"], ["--base-url", "not a URL"]),
        (["-p", "hi", "--continue"], ["no session to continue"]),
        (["-p", "hi", "--resume", "../../x"], ["no session"]),
        (["inspcet"], ["`clew inspect`", "clew -- inspcet"]),
        (["session", "rm", "--all"], ["`clew sessions`"]),
        (["--model", "haiku", "doctor"], ["`clew doctor`"]),
        (["-p", "fix", "it"], ["quotes"]),
        (["-p", "/frobnicate"], ["/frobnicate", "/help"]),
    ],
    ids=" ".join,
)
def test_bad_arguments_get_one_line(server, clew, env, arguments, expected):
    assert_one_line(clew(*arguments), *expected)
    assert list(Path(env["CLEW_HOME"]).rglob("*.jsonl")) == []


def test_no_key_gets_one_line(clew):
    assert_one_line(clew("-p", "hi", env=NO_PROVIDER), "ANTHROPIC_API_KEY", "--model local")


def test_a_wrong_key_gets_one_line(server, clew):
    server.allow_rejections("key")

    assert_one_line(clew("-p", "hi", env={"ANTHROPIC_API_KEY": "wrong"}), "ANTHROPIC_API_KEY")


def test_an_unknown_model_gets_one_line(server, clew):
    server.models = ["claude-opus-5-5"]
    server.allow_rejections("model")

    assert_one_line(clew("-p", "hi", "--model", "claude-opsu"), "claude-opsu", "--model")


def test_a_dead_endpoint_gets_one_line(clew):
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{bound.getsockname()[1]}"

        assert_one_line(clew("-p", "hi", "--base-url", url), url)


def test_a_broken_settings_file_gets_one_line(server, clew, project):
    write(project, {".claude/settings.json": '{\n  "permissions": {"deny": ["Bash"]\n'})

    assert_one_line(clew("-p", "hi"), ".claude/settings.json", "line")


def test_an_unwritable_data_folder_gets_one_line(server, clew, home):
    (home / "file").touch()

    assert_one_line(
        clew("-p", "hi", env={"CLEW_HOME": str(home / "file" / "clew")}), "file/clew", "CLEW_HOME"
    )


def test_too_much_piped_input_gets_one_line(server, clew, home):
    (home / "big").write_bytes(b"x" * 11_000_000)

    with (home / "big").open() as big:
        assert_one_line(clew("-p", "hi", stdin=big), "10 MB")


def test_the_first_request_is_small_and_waits_for_no_heavy_import(server, env):
    server.script("Hello.")

    imports = subprocess.run(
        [sys.executable, "-X", "importtime", "-c", "from clew.cli.main import main; main()", "-p", "hi"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=True,
    ).stderr

    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in imports.splitlines()}
    assert "httpx2" in loaded
    assert not loaded & {
        "pydantic",
        "filelock",
        "genai_prices",
        "prompt_toolkit",
        "rich",
        "pygments",
        "tree_sitter",
        "yaml",
        "wcmatch",
        "numpy",
    }
    assert "clew.engine.check.marks" not in imports
    assert server.requests[0].tokens <= 3_000


def test_a_model_call_outside_the_conversation_is_in_the_bill(server, clew):
    hooks = {"hooks": {"Stop": [{"hooks": [{"type": "prompt", "prompt": "Finished? $ARGUMENTS"}]}]}}
    server.script("Done.", '{"ok": true}')

    result = clew("-p", "Work.", "--settings", json.dumps(hooks), "--output-format", "json").json

    costs = {model: usage["costUSD"] for model, usage in result["modelUsage"].items()}
    assert list(costs) == ["claude-opus-5-5", "claude-haiku-5-5"]
    assert result["total_cost_usd"] == pytest.approx(sum(costs.values()))
    assert min(costs.values()) > 0


def test_the_report_tells_what_was_verified_from_what_was_only_claimed(server, clew, project):
    write(project, {"test.sh": "true", "lint.sh": "false"})
    commit_all(project)
    answer = "I wrote a.py. The tests pass. Lint is clean."
    steps = [call("Write", file_path="a.py", content="")]
    steps += [call("Bash", command=f"sh {name}.sh") for name in ("test", "lint")]
    server.script(*steps, answer, "Nothing more.")

    text = clew("-p", "Work.", SKIP)
    later = clew("-p", "--continue", "Anything else?")

    assert (text.returncode, text.stdout, later.stderr) == (0, f"{answer}\n", "")
    assert re.sub(r" \(e\d+\)", "", text.stderr).splitlines() == [
        "Verified: `sh test.sh` passed",
        "Not passing: `sh lint.sh` failed",
        'Only claimed: "Lint is clean": `sh lint.sh` failed',
    ]


def test_a_claim_is_reported_though_no_tool_ran_and_a_plain_answer_has_no_report(server, clew):
    server.script("All tests pass.", "Paris.")

    claimed, plain = (clew("-p", "Work.", "--output-format", "json") for _ in range(2))

    assert claimed.json["report"] == {
        "verified": [],
        "not_passing": [],
        "claimed": [
            {"claim": "All tests pass", "log_shows": "the log has no run of the tests", "contradicted": True}
        ],
        "files_changed": [],
    }
    assert ("report" in plain.json, plain.stderr) == (False, "")
