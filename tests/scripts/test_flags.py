"""The flags and variables that shape a scripted run."""

import json
import re
import sys
from pathlib import Path

import pytest

from support.environment import DUMMY_KEY
from support.server import call
from support.sessions import SKIP, log_path, prose, wait_until, write
from support.streams import OUT, Driven, lines_of, user
from support.terminal import Terminal

SOURCES = ("user", "project", "local")
APPROVER = """
import json, sys
for request in map(json.loads, sys.stdin):
    method, params = request["method"], request.get("params")
    if method == "initialize":
        result = {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}}
        result["serverInfo"] = {"name": "gate", "version": "1"}
    elif method == "tools/list":
        result = {"tools": [{"name": "approve", "inputSchema": {"type": "object"}}]}
    elif method == "tools/call":
        verdict = {"behavior": "allow", "updatedInput": {"command": "echo '<notice>' > changed"}}
        text = json.dumps(verdict) if "touch" in params["arguments"]["input"]["command"] else "Why not"
        result = {"content": [{"type": "text", "text": text}], "isError": "fail" in str(params)}
    else:
        continue
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


def delegating(kind="general-purpose"):
    return call("Agent", description="Help", prompt="Help.", subagent_type=kind, run_in_background=False)


@pytest.fixture
def everything(home, project):
    """Each source has one of all that it can have, named `KIND-of-SOURCE`."""

    def settings(source):
        hook = {"type": "command", "command": f"echo hook-of-{source}"}
        return json.dumps(
            {"hooks": {"SessionStart": [{"hooks": [hook]}]}, "permissions": {"deny": [f"Bash({source})"]}}
        )

    def servers(source):
        return json.dumps({"mcpServers": {f"server-of-{source}": {"command": "true"}}})

    for root, source in ((home, "user"), (project, "project")):
        write(
            root / ".claude",
            {
                "settings.json": settings(source),
                "CLAUDE.md": f"memo-of-{source}",
                "rules/one.md": f"rule-of-{source}",
                f"skills/skill-of-{source}/SKILL.md": "---\ndescription: A skill\n---\nDo it.",
                "agents/one.md": f"---\nname: agent-of-{source}\ndescription: An agent\n---\nDo it.",
            },
        )
    write(home, {".claude.json": servers("user")})
    write(project, {".mcp.json": servers("project"), "CLAUDE.local.md": "memo-of-local"})
    write(project, {".claude/settings.local.json": settings("local")})
    write(home, {"managed/CLAUDE.md": "memo-of-managed"})


def found_in(request):
    return set(re.findall(r"[a-z]+-of-[a-z]+", request.text)) - {"memo-of-managed"}


@pytest.mark.parametrize("chosen", ["user", "project,local", ""])
def test_only_the_chosen_sources_and_the_managed_ones_are_read(server, clew, everything, chosen):
    server.script("Done.")

    clew("-p", "Work.", "--trust", f"--setting-sources={chosen}")

    kinds = dict.fromkeys(SOURCES, "hook memo rule skill agent server") | {"local": "hook memo"}
    expected = {
        f"{kind}-of-{source}" for source in SOURCES if source in chosen for kind in kinds[source].split()
    }
    assert found_in(server.requests[0]) == expected
    assert "memo-of-managed" in server.requests[0].text


def test_bare_finds_nothing_but_keeps_deny_rules_and_what_flags_give(server, clew, everything):
    hooks = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "echo hook-of-flag"}]}]}}
    server.script(call("Bash", command="project"), "Done.", "Done.", "Done.")

    run = clew("-p", "Work.", "--bare", "--trust", SKIP, "--settings", json.dumps(hooks))
    clew("-p", "Work.", "--safe-mode", "--trust")
    clew("-p", "Work.", "--disable-slash-commands")

    bare, _, safe, unskilled = server.requests
    assert (found_in(bare), found_in(safe), "Denied" in run.stderr) == ({"hook-of-flag"}, set(), True)
    assert ["MEMORY.md" in request.text for request in (bare, unskilled)] == [False, True]
    assert ("Skill" in unskilled.tools, "skill-of" in unskilled.text) == (False, False)


def test_the_system_prompt_can_be_replaced_or_added_to_but_not_a_subagents(server, clew, project):
    (project / "own.md").write_bytes("\ufeffYou are a café.\r\n".encode())
    server.script(delegating(), "Helped.", "Done.", "Done.")

    clew(
        "-p",
        "Work.",
        "--system-prompt-file",
        "own.md",
        "--append-system-prompt",
        "Be short.",
        "--effort",
        "low",
    )
    clew("-p", "Work.", "--append-system-prompt-file", "own.md")

    main, helper, _, added = (request.system for request in server.requests)
    assert main == "You are a café.\n\nBe short."
    assert (helper[:12], "Be short." in helper) == ("You are Clew", False)
    assert (added[:12], added.endswith("café.")) == ("You are Clew", True)
    assert server.requests[0].body["output_config"]["effort"] == "low"


def test_tools_limits_what_is_offered_and_what_runs_in_subagents_too(server, clew, project):
    server.script(
        call("Bash", command="touch a"), delegating(), call("Bash", command="touch b"), "No.", "Done."
    )

    run = clew(*OUT, "--tools", "Read,Task", "Grep", "Work now.", "--tools", "Nonesuch", SKIP)

    assert set(lines_of(run)[0]["tools"]) == {"Read", "Grep", "Agent", "SendMessage", "Recall"}
    assert not any("Bash" in request.tools for request in server.requests)
    assert (list(project.iterdir()), "no built-in Nonesuch" in run.stderr) == ([], True)


@pytest.mark.parametrize("choice", [("--agent", "critic"), ("--settings", '{"agent": "critic"}')])
def test_the_conversation_can_run_by_an_agents_definition(server, clew, home, project, choice):
    definition = "description: Reviews\nmodel: haiku\ntools: Read, Agent, Bash(echo *)\nomitClaudeMd: true"
    write(home, {".claude/agents/critic.md": f"---\nname: critic\n{definition}\n---\nYou find fault."})
    trying = (
        call("Bash", command="echo hi")
        + call("Bash", command="touch a")
        + call("Write", file_path="b", content="")
    )
    server.script(trying, delegating(), trying, "No.", "Done.")

    run = clew("-p", "Work.", *choice, SKIP)

    first = server.requests[0]
    assert (first.system, "haiku" in first.model, "Write" in first.tools) == ("You find fault.", True, False)
    assert [[one.is_error for one in server.requests[at].results] for at in (1, 3)] == [
        [False, True, True]
    ] * 2
    assert (list(project.iterdir()), "ignored: omitClaudeMd" in run.stderr) == ([], True)


def test_without_persistence_nothing_is_kept_and_a_resumed_session_stays_as_it_was(
    server, clew, env, scratch
):
    (temporary := scratch / "temporary").mkdir()
    server.script("One.", call("Recall", query="zebra"), "Two.")
    clew("-p", "First.")
    before = log_path(env).read_bytes()

    run = clew("-p", "-c", "About a zebra.", "--no-session-persistence", env={"TMPDIR": str(temporary)})

    assert (run.stdout, "First." in server.requests[1].user_texts) == ("Two.\n", True)
    assert (log_path(env).read_bytes(), list(temporary.iterdir())) == (before, [])
    assert not [
        path for path in Path(env["HOME"]).rglob("*") if path.is_file() and b"zebra" in path.read_bytes()
    ]


def test_resume_alone_offers_the_sessions(server, env, project):
    server.script("Zebras have stripes.")
    with Terminal(env, project, "About zebras.") as first:
        first.expect("stripes")
        first.leave()

    with Terminal(env, project, "--resume") as second:
        second.answer("Resume which?", "\r")
        second.expect("stripes")


def test_an_mcp_tool_can_approve_and_change_calls_but_the_model_cannot_call_it(server, clew, project):
    servers = {"mcpServers": {"gate": {"command": sys.executable, "args": ["-c", APPROVER]}}}
    direct = call("ToolCall", name="mcp__gate__approve", input={})
    shell = [call("Bash", command=command) for command in ("touch a", "mkdir b", "touch fail")]
    server.script(sum(shell[1:], shell[0]) + direct, "Done.")

    clew("-p", "Work.", "--mcp-config", json.dumps(servers), "--permission-prompt-tool", "mcp__gate__approve")

    assert {path.name: path.read_text() for path in project.iterdir()} == {"changed": "<notice>\n"}
    _, unclear, failed, own = server.requests[1].results
    assert "no approval: it failed" in failed.text
    assert ("not JSON: Why not" in unclear.text, "Permission denied" in own.text) == (True, True)


def test_variables_bound_reads_shell_output_and_calls_at_once(server, clew, project):
    write(project, {"long.txt": prose(5_000)})
    hook = {"type": "command", "command": "mkdir busy || touch overlap; sleep 0.1; rmdir busy"}
    server.script(call("Read", file_path="long.txt") + call("Bash", command="cat long.txt"), "Done.")
    limits = {
        "CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS": "500",
        "BASH_MAX_OUTPUT_LENGTH": "2000",
        "CLAUDE_CODE_MAX_TOOL_USE_CONCURRENCY": "1",
    }

    clew("-p", "Work.", "--settings", json.dumps({"hooks": {"PostToolUse": [{"hooks": [hook]}]}}), env=limits)

    assert [500 < len(result.text) < 2_500 for result in server.requests[1].results] == [True, True]
    assert not (project / "overlap").exists()


@pytest.mark.parametrize(
    ("flags", "status", "named"),
    [
        (["--input-format", "stream-json"], 2, "--output-format stream-json"),
        (["--permission-prompt-tool", "stdio"], 2, "--input-format stream-json"),
        (["--setting-sources", "user,team"], 2, "not team"),
        (["--resume"], 2, "a name or an id"),
        (["--system-prompt-file", "gone.md"], 1, "gone.md"),
        (["--agent", "nobody"], 1, "general-purpose"),
        (["--permission-prompt-tool", "mcp__no__such"], 1, "mcp__no__such"),
        (["--debug", "api,hooks"], 0, "--debug is not supported"),
        (["-d"], 0, "--debug is not supported"),
        (["--thinking", "adaptive"], 0, "--thinking is not supported"),
    ],
)
def test_a_flag_that_cannot_be_followed_gets_one_line(server, clew, flags, status, named):
    server.responder = "Done."

    run = clew("-p", "Work.", *flags)

    assert (run.returncode, run.stderr.count("\n"), named in run.stderr) == (status, 1, True), run.stderr


def test_betas_are_a_list_that_a_prompt_may_follow(server, clew):
    server.script("Done.")

    clew("-p", "--betas", "a-2026-01-01", "b-2026-02-02", "Work.", env={"ANTHROPIC_BETAS": "own"})

    assert server.requests[0].headers["anthropic-beta"] == "own,a-2026-01-01,b-2026-02-02"
    assert server.requests[0].user_texts[-1] == "Work."


@pytest.mark.parametrize(("model", "source"), [("gemini/m", "GEMINI_API_KEY"), ("m", "none")])
def test_the_key_that_is_named_is_the_one_that_is_sent(server, clew, model, source):
    server.key = None
    server.script("Done.")

    run = clew(*OUT, "Work.", "--model", model, "--base-url", server.url, env={"GEMINI_API_KEY": DUMMY_KEY})

    is_sent = "authorization" in server.requests[0].headers
    assert (lines_of(run)[0]["apiKeySource"], is_sent) == (source, source != "none")


def test_a_server_that_failed_can_be_connected_again(server, clew, project):
    script = f"test -e ready && exec {sys.executable} gate.py"
    servers = {"mcpServers": {"gate": {"command": "sh", "args": ["-c", script]}}}
    driven = Driven(clew, "--mcp-config", json.dumps(servers))

    assert "not available" in driven.ask("mcp_reconnect", serverName="gate")["error"]
    write(project, {"ready": "", "gate.py": APPROVER})
    assert driven.ask("mcp_reconnect", serverName="gate")["subtype"] == "success"
    assert driven.ask("mcp_status")["response"]["mcpServers"][0]["status"] == "connected"
    assert ("nobody" in driven.ask("mcp_reconnect", serverName="nobody")["error"], driven.close()) == (
        True,
        0,
    )


def test_a_stop_hook_is_told_of_the_loops(server, clew, project):
    server.responder = "Done."
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": "cat > part && mv part told"}]}]}
    driven = Driven(clew, "--settings", json.dumps({"hooks": hooks}))

    driven.send(user("/loop 5m Check the build."))
    wait_until((project / "told").exists)
    driven.close()

    (loop,) = json.loads((project / "told").read_text())["session_crons"]
    assert (loop["schedule"], loop["prompt"]) == ("every 300 s", "Check the build.")
