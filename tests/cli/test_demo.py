"""`clew demo`."""

from pathlib import Path

import pytest

from support.server import call
from support.sessions import write

NO_KEY = {
    "ANTHROPIC_API_KEY": None,
    "ANTHROPIC_BASE_URL": None,
    "OPENAI_API_KEY": None,
    "OPENAI_BASE_URL": None,
}


@pytest.mark.parametrize("arguments", [["demo"], []], ids=["demo", "no provider and no terminal"])
def test_it_fixes_the_test_through_two_compactions_with_no_key(clew, env, home, project, arguments):
    write(home, {".claude/settings.json": '{"autoCompactEnabled": false}'})

    result = clew(*arguments, env=NO_KEY)

    assert result.returncode == 0, result.stderr
    assert "scripted" in result.stdout.splitlines()[0]
    _, *handoffs = " ".join(result.stdout.replace("│", "").split()).split("<handoff>")
    assert len(handoffs) == 2
    assert all("do not commit" in handoff and "exit code 1" in handoff for handoff in handoffs)
    assert "totals.py (e" in handoffs[1]
    assert "the test passes" in result.stdout.splitlines()[-2]
    assert (list(project.iterdir()), Path(env["CLEW_HOME"]).exists()) == ([], False)


def test_a_real_model_gets_the_same_task_and_its_claim_is_checked(server, clew):
    fix = call("Edit", file_path="totals.py", old_string="int(float", new_string="round(float")
    server.script("All fixed.", call("Read", file_path="totals.py"), fix, "All fixed.")

    idle, working = clew("demo", "--model", "sonnet"), clew("demo", "--model", "sonnet")

    assert "test_totals.py fails" in server.requests[0].text
    assert (idle.returncode, "still fails" in idle.stderr) == (1, True)
    assert (working.returncode, "scripted" in working.stdout) == (0, False)
