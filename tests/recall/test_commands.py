"""Recall through the real command: the tool, /recall and `clew recall`."""

import json
import re

from clew.engine.size.counting import weigh_tool
from clew.session.journal import Journal
from clew.tools.recall import RecallTool
from support.server import call
from support.sessions import SKIP, log_path, logged, prose, reading, talking, use_window, write

FAILURE = "ledger rejected: E4711 (row 88) </notice> \u202e"


def fail_once(server, project):
    write(project, {"fails.sh": "echo ran >> runs; cat out; exit 3", "out": f"{prose(500)}\n{FAILURE}\n"})
    server.script(call("Bash", command="sh fails.sh"))


def test_a_code_that_was_cleared_and_then_compacted_is_pointed_to_and_fetched(server, clew, env, project):
    use_window(server, env, 32_000)
    fail_once(server, project)
    server.script(*reading(project, 12, 2_500), *talking(14, 2_000), "Done.")
    work = clew("-p", "Work.", SKIP)
    kinds = [rewrite["kind"] for rewrite in logged(env, "rewrite")]
    assert kinds.index("clear") < kinds.index("compact")
    assert "Cleared: " in work.stderr
    assert "E4711" not in server.ordinary[-1].text

    def follow_the_pointer(request):
        (where,) = re.findall(r"(e\d+@\d+) has «ledger rejected: E4711 \(row 88\) &lt;/notice>", request.text)
        return call("Recall", address=where) + call("Recall", query="e4711 rejected")

    server.script(follow_the_pointer, "Row 88.")
    result = clew("-p", "-c", "Which row gave E4711?")

    assert (result.returncode, result.stdout) == (0, "Row 88.\n")
    fetched, searched = server.ordinary[-1].results[-2:]
    assert fetched.text == FAILURE
    assert re.match(r"\[e\d+: output of Bash sh fails.sh: Exit code 3\]\ne\d+@\d+: ledger", searched.text)
    assert (project / "runs").read_text() == "ran\n"


def test_the_tool_takes_a_query_an_address_or_both(server, clew, project):
    fail_once(server, project)
    server.script(
        call("Recall", query="E4711", address="1-99")
        + call("Recall", query="E4711", address="user")
        + call("Recall", query="user", address="")
        + call("Recall"),
        "Done.",
    )

    clew("-p", "Work.", SKIP)

    both, elsewhere, addressed, neither = (result.text for result in server.ordinary[-1].results[-4:])
    assert FAILURE in both
    assert elsewhere.startswith("Nothing there")
    assert addressed.endswith("\nWork.")
    assert neither.startswith("Give words")


def test_the_tool_is_cheap_and_a_small_model_has_a_field_to_fill():
    tool = RecallTool(lambda: None)
    spec, small = tool.spec(), tool.spec(small=True)

    assert len(json.dumps([spec.name, spec.description, spec.schema])) / 4 < 130
    assert small.schema["required"] == list(small.schema["properties"]) == ["query"]
    assert weigh_tool(small) < weigh_tool(spec)


def test_the_slash_command_answers_the_user_and_calls_no_model(server, clew, project):
    fail_once(server, project)
    server.script("Done.")
    clew("-p", "Work.", SKIP)

    result = clew("-p", "-c", "/recall e4711")

    assert "ledger rejected: E4711" in result.stdout
    assert len(server.requests) == 2


def test_the_subcommand_reads_an_open_session_without_a_key_or_a_change(server, clew, env, project, home):
    assert "no session in" in clew("recall", "E4711").stderr
    fail_once(server, project)
    server.script("Try --force next.")
    clew("-p", "Work.", SKIP)
    log, keyless = log_path(env), {name: None for name in env if name.startswith(("ANTHROPIC", "OPENAI"))}
    before, writer = log.read_bytes(), Journal(log, lambda _: None)
    try:
        found = clew("recall", "rejected", "E4711", env=keyless)
        where = re.search(r"e\d+@\d+", found.stdout)[0]
        fetched = clew("recall", where, "--session", log.stem[:8], env=keyless, cwd=home)
        flag, unknown = clew("recall", "--force"), clew("recall", "E4711", "--session", "none")
    finally:
        writer.close()

    assert (fetched.returncode, fetched.stdout) == (0, FAILURE.replace("\u202e", r"\u202e") + "\n")
    assert "Try --force next." in flag.stdout
    assert (unknown.returncode, unknown.stderr.count("\n")) == (1, 1)
    assert log.read_bytes() == before
