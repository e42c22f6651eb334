"""One turn: how calls are run, and every way in which it can end."""

import os
import shutil

import pytest

from support.server import call, empty, error, raw_call, refusal, say, think
from support.sessions import MODELS, SKIP, commit_all, logged, use_window, write


def run_json(clew, *arguments):
    result = clew("-p", "Work.", "--output-format", "json", *arguments)
    return result.returncode, result.json["terminal_reason"]


@pytest.mark.parametrize("wire", MODELS)
def test_a_bug_is_found_fixed_and_checked(server, clew, env, project, wire):
    use_window(server, env, 200_000, wire)
    write(
        project,
        {"calc.sh": "add() { echo $(($1 - $2)); }\n", "check.sh": '. ./calc.sh; [ "$(add 2 3)" = 5 ]\n'},
    )
    server.script(
        call("Bash", command="sh check.sh"),
        call("Grep", pattern="add\\(") + call("Read", file_path="calc.sh"),
        call("Edit", file_path="calc.sh", old_string=" - ", new_string=" + ")
        + call("Bash", command="sh check.sh"),
        "Fixed.",
    )

    result = clew("-p", "Fix add.", "--allowedTools", "Edit", "Bash(sh check.sh)")

    assert (result.returncode, result.stdout) == (0, "Fixed.\n")
    assert result.stderr.startswith("Verified: `sh check.sh` passed")
    assert [one.text.startswith("Exit code 1") for one in server.requests[-1].results] == [True] + [False] * 4


def test_read_only_calls_run_side_by_side_and_answer_in_order(server, clew, env, project, home):
    """Each git waits for the other to start, so run one after the other they would fail."""
    rendezvous = f"""#!/bin/sh
        [ "$1" = -C ] && exec {shutil.which("git")} "$@"  # a call of Clew's own
        touch {home}/started.$$
        for _ in $(seq 400); do [ $(ls {home}/started.* | wc -l) = 2 ] && met=1 && break; sleep 0.05; done
        [ "$met" ] && exec {shutil.which("git")} "$@"
        """
    write(home, {"bin/git": rendezvous})
    (home / "bin/git").chmod(0o755)
    write(project, {"a.txt": "a"})
    commit_all(project)
    server.script(
        call("Bash", command="git status") + call("Read", file_path="a.txt") + call("Bash", command="git log")
    )
    server.script("Done.")

    clew("-p", "Look.", SKIP, env={"PATH": f"{home / 'bin'}{os.pathsep}{env['PATH']}"})

    first, read, second = server.requests[-1].results
    assert ["On branch" in first.text, read.text.endswith("a"), "Start" in second.text] == [True] * 3


def test_a_write_waits_for_the_reads_before_it_and_holds_up_those_after_it(server, clew, project):
    write(project, {"a.txt": "old\n"})
    read = call("Read", file_path="a.txt")
    server.script(read + call("Write", file_path="a.txt", content="new\n") + read, "Done.")

    clew("-p", "Work.", SKIP)

    before, _, after = server.requests[-1].results
    assert ("old" in before.text, "new" in after.text) == (True, True)


def test_a_call_that_keeps_failing_is_pointed_out_and_then_ends_the_turn(server, clew):
    server.responder = call("Bash", command="echo took $(date +%s.%N); exit 2") + call("Glob", pattern="x")

    assert run_json(clew, SKIP) == (1, "repeated_failure")
    assert ["ended the same way" in request.text for request in server.requests] == [False] * 3 + [True] * 2


def test_a_check_that_fails_again_after_each_edit_is_work_not_a_loop(server, clew):
    for attempt in range(8):
        server.script(call("Write", file_path="a.txt", content=str(attempt)), call("Bash", command="false"))
    server.script("Done.")

    assert run_json(clew, SKIP) == (0, "completed")
    assert "ended the same way" not in server.requests[-1].text


@pytest.mark.parametrize("wire", MODELS)
def test_bad_calls_get_errors_that_say_what_is_wrong(server, clew, env, wire):
    use_window(server, env, 200_000, wire)
    server.script(
        call("Teleport")
        + raw_call("Read", '{"file_pa')
        + call("Read")
        + call("Read", file_path="nul\0byte")
        + call("Recall", address="e999")
        + call("Recall", address="the old one"),
        "Done.",
    )

    assert run_json(clew) == (0, "completed")
    texts = [result.text for result in server.requests[-1].results]
    for text, expected in zip(
        texts, ["no tool named", "not a JSON", "file_path", "", "no text at", "not an address"], strict=True
    ):
        assert expected in text


def test_reused_and_ill_formed_call_ids_are_replaced(server, clew, env):
    use_window(server, env, 200_000, "chat")
    glob = '{"pattern": "x"}'
    server.script(raw_call("Glob", glob, "0") + raw_call("Glob", glob, "0"), raw_call("Glob", glob, "0"))
    server.script(raw_call("Glob", glob, "functions.Glob:1"), "Done.")

    assert run_json(clew) == (0, "completed")
    assert len({result.id for result in server.requests[-1].results}) == 4


def test_an_answer_that_was_cut_off_is_continued_and_given_whole(server, clew):
    server.script(say("The first ha").cut_off(), "lf and the second.")

    assert clew("-p", "Explain.").stdout == "The first half and the second.\n"


def test_a_call_that_was_cut_off_never_runs(server, clew, project):
    server.script(call("Write", file_path="a.txt", content="x" * 100).cut_off(), "Done.")

    assert run_json(clew, SKIP) == (0, "completed")
    assert not (project / "a.txt").exists()
    assert "length limit" in server.requests[-1].text


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (empty(), "no_answer"),
        (think("Only reasoning."), "no_answer"),
        (say("On and on").cut_off(), "no_answer"),
        (refusal("No."), "refused"),
        (error(400, "The credit balance is too low"), "error"),
        (call("Glob", pattern="x"), "max_turns"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unfinished_run_never_exits_0_and_can_be_continued(server, clew, env, step, reason):
    server.responder = step

    assert run_json(clew, "--max-turns", "6") == (1, reason)
    assert logged(env, "turn_ended")[0]["ending"] == reason
    server.responder = "Done."
    assert run_json(clew, "--continue") == (0, "completed")


def test_a_retry_is_reported_and_what_it_replaces_is_dropped(server, clew):
    server.script(say("Void.").broken_by(error(529)), "Done.")

    result = clew("-p", "Work.")

    assert (result.stdout, "Retrying in" in result.stderr) == ("Done.\n", True)


def test_looking_at_the_same_file_again_does_not_excuse_a_failing_edit(server, clew, project):
    write(project, {"a.txt": "a"})
    edit = call("Edit", file_path="a.txt", old_string="b", new_string="c")
    server.script(*[edit, call("Bash", command="cat a.txt")] * 10)

    assert run_json(clew, SKIP) == (1, "repeated_failure")
