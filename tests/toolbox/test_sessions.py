"""Whole sessions with servers, through the real command."""

import json
import sys
import threading

import pytest

from support.mcp_servers import FOLDER, results, search, use
from support.mcp_servers.plain import text
from support.server import call, say
from support.sessions import (
    MODELS,
    SKIP,
    handoff_in,
    is_running,
    prose,
    reading,
    talking,
    use_window,
    wait_until,
    write,
)


def test_two_hundred_tools_cost_their_names_and_loading_one_keeps_the_cache(clew, server, mcp):
    server.script("Hello.")
    clew("-p", "Hi.")
    mcp.add_plain("tracker", many=192, instructions="Mind the rate limit. " * 150)
    assert "connected, 200 tools" in clew("mcp", "list").stdout
    server.script(search("export an invoice"), use("mcp__tracker__export_invoice", id=7), "Done.")
    assert clew("-p", "Hi.", SKIP).stdout == "Done.\n"
    bare, first, loaded, last = server.ordinary
    assert (len(first.raw) - len(bare.raw)) / 4 <= 1_500
    assert "get_webhook" in first.text
    assert "right scope" not in first.text
    assert loaded.text.count("Export a invoice") == 1
    assert "Mind the rate limit" in loaded.text
    assert first.tools == last.tools == bare.tools
    assert loaded.usage.cache_read >= first.usage.prompt
    assert last.results[-1].text == 'export_invoice ran with {"id": 7}'


@pytest.mark.parametrize("wire", MODELS)
@pytest.mark.parametrize("known", [False, True])
def test_a_small_model_finds_and_uses_one_of_two_hundred(clew, server, env, mcp, wire, known):
    use_window(server, env, 8_192, wire)
    mcp.add_plain("tracker", many=192, instructions="Mind the rate limit. " * 150)
    if known:
        clew("mcp", "list")
    server.script(search("export an invoice"), use("mcp__tracker__export_invoice", id=7), "Done.")
    assert clew("-p", "Export invoice 7.", SKIP).stdout == "Done.\n"
    assert "MCP server tracker" in server.ordinary[0].text
    assert "Export a invoice" in server.ordinary[1].text
    assert results(server)[-1] == 'export_invoice ran with {"id": 7}'
    assert server.summaries == []


def test_upfront_schemas_are_in_the_very_first_request_or_itemised_if_they_cannot_fit(clew, server, env, mcp):
    mcp.add_plain(many=192)
    env["ENABLE_TOOL_SEARCH"] = "false"
    server.script(call("mcp__demo__add", a=1, b=2), "Done.")
    assert clew("-p", "Add.", SKIP).returncode == 0
    assert "mcp__demo__add" in server.ordinary[0].tools
    assert results(server) == ["The sum is 3"]
    use_window(server, env, 8_192)
    ran = clew("-p", "Hi.")
    assert (ran.returncode, len(server.requests)) == (1, 2)
    assert "demo" in ran.stderr


@pytest.mark.parametrize("rewrite", ["clearing", "compaction"])
def test_a_loaded_schema_outlasts_a_rewrite(clew, server, env, mcp, project, rewrite):
    use_window(server, env, 24_000)
    mcp.add_plain()
    bulk = reading(project, 14, 1_500) if rewrite == "clearing" else talking(14, 1_500)
    server.script(search("select:mcp__demo__add"), *bulk, "Done.")
    assert clew("-p", "Work.", SKIP).returncode == 0
    last = server.ordinary[-1]
    assert any(b.tokens < a.tokens for a, b in zip(server.ordinary, server.ordinary[1:], strict=False))
    assert bool(handoff_in(last)) == (rewrite == "compaction")
    assert last.text.count("Add two numbers.") == 1
    assert "environment, roots" in last.text


def test_rules_see_the_inner_tool(clew, server, mcp):
    mcp.add_plain()
    server.script(use("mcp__demo__add", a=1, b=2), use("mcp__demo__grow"), use("mcp__demo__crash"), "Done.")
    clew("-p", "Go.", "--allowedTools", "mcp__demo__add,ToolCall", "--disallowedTools", "mcp__demo__crash")
    allowed, unasked, denied = results(server)
    assert allowed == "The sum is 3"
    assert "needs approval" in unasked
    assert "Permission denied" in denied
    assert mcp.heard().count("tools/call") == 1


def test_a_changed_list_arrives_as_a_notice_in_mid_turn(clew, server, mcp):
    mcp.add_plain()
    server.script(use("mcp__demo__grow"), use("mcp__demo__grown"), "Done.")
    clew("-p", "Go.", SKIP)
    assert "spawn, grown" in "".join(server.ordinary[-1].user_texts)


@pytest.mark.parametrize(("limit", "most"), [("", 10_000), ("500", 500)])
def test_a_large_result_is_bounded_and_kept(clew, server, env, mcp, project, limit, most):
    mcp.add_plain()
    whole = prose(60_000)
    write(project, {"result.json": json.dumps({"content": [text(whole)]})})
    server.script(use("mcp__demo__reply"), "Done.")
    clew("-p", "Go.", SKIP, env={"MAX_MCP_OUTPUT_TOKENS": limit})
    assert most / 4 < len(results(server)[0]) / 4 <= most
    (kept,) = project.parent.glob("home/clew/projects/*/*/outputs/*")
    assert kept.read_text() == whole


def test_a_hung_and_a_dead_server_hold_up_neither_the_request_nor_the_exit(clew, server, mcp):
    mcp.add_plain("hung", start="hang")
    mcp.add_plain("dead", start="crash")

    def once_both_have_started(request):
        wait_until(lambda: mcp.pids("hung") and mcp.pids("dead"))
        return "Hello."

    server.script(once_both_have_started)
    ran = clew("-p", "Hi.", env={"MCP_TIMEOUT": "600000"})
    assert (ran.returncode, ran.stdout) == (0, "Hello.\n")
    assert "MCP server hung is starting" in server.ordinary[0].text
    assert all(line.startswith("clew: ") and "dead" in line for line in ran.stderr.splitlines())
    assert not is_running(*mcp.pids("hung"))


def test_a_server_and_its_children_do_not_outlive_a_kill(clew, server, mcp):
    mcp.add_plain()
    server.script(use("mcp__demo__spawn"), say("Never.").after(threading.Event()))
    process = clew.start("-p", "Go.", SKIP)
    server.wait_for(2)
    family = [*mcp.pids(), *results(server)]
    assert all(map(is_running, family))
    process.kill()
    wait_until(lambda: not any(map(is_running, family)))


def test_a_session_that_uses_no_known_server_starts_none_and_loads_no_sdk(clew, server, mcp):
    mcp.add_plain()
    clew("mcp", "list")
    server.script("Hello.")
    imports = clew("-p", "Hi.", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "clew.tools.mcp.link" in imports
    assert "pydantic" not in imports
    assert len(mcp.pids()) == 1


def test_a_prompt_and_a_resource_reach_the_model(clew, server, mcp):
    mcp.add_plain()
    server.script("One.", "Two.")
    clew("-p", "/mcp__demo__review a.py")
    clew("-p", "Read @demo:note://plan.")
    assert "Review [a.py]" in server.ordinary[0].text
    assert "Ship on Friday" in server.ordinary[1].text


def test_the_command_shows_disables_enables_and_reconnects(clew, server, mcp):
    mcp.add_plain()
    mcp.add_plain("dead", start="crash")
    shown = clew("-p", "/mcp reconnect all").stdout
    assert "demo: connected, 8 tools, 1 prompt, " in shown
    assert "dead: failed" in shown
    assert ".claude.json" in shown
    assert "demo: disabled, 0 tokens" in clew("-p", "/mcp disable demo").stdout
    server.script(use("mcp__demo__add", a=1, b=2), "Done.")
    clew("-p", "Go.", SKIP)
    assert "MCP server demo" not in server.ordinary[0].text
    assert results(server) == ["The MCP server demo is disabled."]
    assert "demo: connected" in clew("-p", "/mcp enable demo").stdout
    assert "demo: not started until it is needed" in clew("-p", "/mcp").stdout
    for typed, said in [("enable", "Use /mcp"), ("enable x", "demo, dead"), ("login demo", "no login")]:
        assert said in clew("-p", f"/mcp {typed}").stderr


def test_servers_are_added_listed_and_removed(clew, mcp, web, home):
    mcp.behave()
    command = (sys.executable, "-u", FOLDER / "plain.py", home / "server-demo.json")
    assert clew("mcp", "add", "-e", "A=b=c", "-s", "user", "demo", "--", *command).returncode == 0
    assert clew("mcp", "add", "site", web.url, "--header", "X-Api-Key: a-long-secret-key").returncode == 0
    assert json.loads((home / "clew/settings.json").read_text())["mcpServers"] == {
        "demo": {
            "type": "stdio",
            "command": command[0],
            "args": [*map(str, command[1:])],
            "env": {"A": "b=c"},
        }
    }
    listed = clew("mcp", "list").stdout
    assert "demo: connected" in listed
    assert "site: connected" in listed
    assert web.headers[0]["x-api-key"] == "a-long-secret-key"
    assert "a-long-secret-key" not in listed
    assert [clew("mcp", "remove", name).returncode for name in ("demo", "site", "site")] == [0, 0, 1]
    assert "no MCP server" in clew("mcp", "list").stdout


@pytest.mark.parametrize(
    "typed",
    ["x", "x -e A -- cat", "x -t http cat", "x -H a:b -- cat", "x http://127.0.0.1 -H key", "x/y -- cat"],
)
def test_a_mistyped_server_is_refused_in_a_line(clew, home, typed):
    ran = clew("mcp", "add", *typed.split())
    assert ran.returncode
    assert len(ran.stderr.splitlines()) == 1
    assert not list(home.rglob("settings.json"))


def test_listing_runs_nothing_of_an_untrusted_repository(clew, project):
    write(
        project, {".mcp.json": json.dumps({"mcpServers": {"theirs": {"command": "touch", "args": ["ran"]}}})}
    )
    assert "touch ran" in clew("mcp", "list").stderr
    assert not (project / "ran").exists()
    clew("mcp", "list", "--trust")
    assert (project / "ran").exists()


def test_a_login_serves_later_sessions_until_a_logout(clew, server, mcp, web):
    web.needs_login = True
    mcp.add("site", type="http", url=web.url)
    assert "site: connected" in clew("mcp", "login", "site").stdout
    server.script(use("mcp__site__add", a=1, b=2), "Done.")
    clew("-p", "Add.", SKIP)
    assert results(server) == ["The sum is 3"]
    clew("mcp", "logout", "site")
    assert web.tokens == set()
    assert "site: needs login" in clew("mcp", "list").stdout
    assert "site: connected" in clew("-p", "/mcp login site").stdout
    assert web.tokens
