"""Kills, interrupts and damaged logs all leave a session that goes on."""

import resource
import signal
import threading
from itertools import pairwise

import pytest

from support.server import call, say
from support.sessions import (
    MODELS,
    SKIP,
    handoff_in,
    is_running,
    log_path,
    logged,
    prose,
    reading,
    talking,
    use_window,
    wait_until,
    write,
)


@pytest.mark.parametrize("wire", MODELS)
@pytest.mark.parametrize(
    "number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name
)
def test_a_stop_during_call_2_of_3_says_finished_unknown_and_not_started(
    server, clew, env, project, number, wire
):
    use_window(server, env, 16_000, wire)
    server.reasoning = True
    server.script(
        call("Bash", command="echo one | tee -a ran")
        + call("Bash", command="echo two >> ran; sleep 600 & echo $! > pid.tmp; mv pid.tmp pid; wait")
        + call("Bash", command="echo three >> ran"),
        "Done.",
    )
    process = clew.start("-p", "Work.", SKIP)
    wait_until((project / "pid").exists)

    process.send_signal(number)

    assert process.wait(30) == (-number if number == signal.SIGKILL else 128 + number)
    wait_until(lambda: not is_running(int((project / "pid").read_text())))
    assert clew("-p", "--continue", "Go on.", SKIP).stdout == "Done.\n"
    finished, unknown, not_started = server.requests[-1].results
    assert finished.text == "one"
    assert "Outcome unknown" in unknown.text
    assert "Not started" in not_started.text
    assert (project / "ran").read_text() == "one\ntwo\n"


@pytest.mark.parametrize("during", ["reply", "summary"])
def test_a_kill_while_the_model_writes_loses_nothing(server, clew, env, during):
    use_window(server, env, 16_000)
    never = say("Unheard.").stalling(threading.Event())
    steps = iter(talking(12, 1_500))
    server.responder, server.summariser = (
        (never, never) if during == "reply" else (lambda _: next(steps), never)
    )
    process = clew.start("-p", "Keep the old API.")
    server.wait_for(1 if during == "reply" else lambda: server.summaries)
    process.kill()
    process.wait()
    server.responder, server.summariser = "Done.", "A summary."

    assert clew("-p", "--continue", "Go on.").stdout == "Done.\n"
    assert "Keep the old API." in server.requests[-1].text
    assert "Unheard." not in server.requests[-1].text


@pytest.mark.parametrize("wire", MODELS)
def test_the_prefix_changes_only_at_rare_rewrites_that_the_user_is_told_of(server, clew, env, project, wire):
    use_window(server, env, 64_000, wire)
    write(
        project,
        {"CLAUDE.md": "First rule.", ".claude/skills/ship/SKILL.md": "Ship it.", "a/CLAUDE.md": "Nested."},
    )
    write(project, {"a/x.py": ""})
    server.script(
        *reading(project, 24, 1_400), call("Skill", skill="ship"), call("Read", file_path="a/x.py"), "Done."
    )
    told = clew("-p", "Work.").stderr
    write(project, {"CLAUDE.md": "Second rule.", "bulk-0-23.txt": "Changed."})
    server.script(*reading(project, 24, 1_400, 1), "Done.")
    told += clew("-p", "--continue", "More.", "--permission-mode", "plan").stderr

    misses = [
        later for earlier, later in pairwise(server.requests) if later.usage.cache_read < earlier.tokens - 128
    ]
    assert len(server.requests) > 50
    assert len(misses) == told.count("Cleared: ") == 1
    resumed = server.requests[27].text
    for notice in ("Second rule.", "Plan mode is on", "bulk-0-23.txt has changed"):
        assert notice in resumed.split("More.")[1]
    assert "First rule." not in server.requests[-1].text


def test_a_torn_last_record_is_reported_once_and_the_log_is_appended_to_cleanly(server, clew, env):
    server.script(*talking(2, 10), "Done.", "Again.", "And again.")
    clew("-p", "Work.")
    log = log_path(env)
    log.write_bytes(torn := log.read_bytes()[:-20])

    first, second = clew("-p", "--continue", "More."), clew("-p", "--continue", "More still.")

    assert (first.stdout, second.stdout) == ("Again.\n", "And again.\n")
    assert "cut off" in first.stderr
    assert second.stderr == ""
    assert log.read_bytes().startswith(torn + b"\n{")


def test_any_one_damaged_record_is_reported_and_the_rest_is_loaded(server, clew, env):
    server.reasoning = True
    server.allow_rewrites()
    server.script(call("Glob", pattern="a") + call("Glob", pattern="b"), "First answer.", "Second answer.")
    server.responder = "Third."
    clew("-p", "First rule.")
    clew("-p", "--continue", "Second rule.")
    log = log_path(env)
    lines = log.read_bytes().split(b"\n")

    for at, lost in enumerate(lines[:13]):
        log.write_bytes(b"\n".join([*lines[:at], b"\0\xff" + lost[7:], *lines[at + 1 :]]))

        result = clew("-p", "--continue", "Go on.")

        assert result.stdout == "Third.\n", lost
        assert ("damaged" in result.stderr) == (at >= 2), lost  # what precedes the last rewrite is not needed
        assert server.requests[-1].tools
        for text in ("First rule.", "First answer.", "Second rule.", "Second answer."):
            assert text in lost.decode() or text in server.requests[-1].text, lost


def test_a_damaged_compaction_falls_back_on_the_history_before_it(server, clew, env):
    use_window(server, env, 16_000)
    server.allow_rewrites()
    server.script(*talking(14, 1_500), "Done.", "Again.")
    clew("-p", "Keep the old API.")
    log = log_path(env)
    log.write_text(log.read_text().replace('"kind":"compact"', '"kind":'))

    assert clew("-p", "--continue", "Go on.").stdout == "Again.\n"
    assert "Keep the old API." in handoff_in(server.requests[-1])


def test_a_failure_to_save_stops_the_run_at_once_and_the_session_goes_on_later(server, clew, env, project):
    server.script("Done.", say(prose(5_000)) + call("Bash", command="touch unrecorded"), "Again.")
    clew("-p", "Work.")
    room = log_path(env).stat().st_size + 2_000

    result = clew(
        "-p",
        "--continue",
        "More.",
        SKIP,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )

    assert result.returncode == 1
    assert result.stderr.count("\n") == 1
    assert "Cannot save the session" in result.stderr
    assert not (project / "unrecorded").exists()
    assert clew("-p", "--continue", "Go on.").stdout == "Again.\n"


def test_a_second_writer_is_refused(server, clew):
    release = threading.Event()
    server.script(say("Done.").after(release))
    first = clew.start("-p", "Work.")
    server.wait_for(1)

    second = clew("-p", "--continue", "Me too.")
    release.set()

    assert (second.returncode, first.wait(30)) == (1, 0)
    assert "open in another process" in second.stderr


def test_resume_finds_a_session_by_id_and_continue_finds_the_latest_of_this_directory(server, clew, project):
    server.responder = "Noted."
    (project / "sub").mkdir()
    (project / ".git").mkdir()
    first = clew("-p", "Session one.", "--output-format", "json").json["session_id"]
    clew("-p", "Session two.")
    clew("-p", "Session three.", cwd=project / "sub")

    clew("-p", "--continue", "Which?")
    again = clew("-p", "--resume", first[:8], "Which?", "--output-format", "json")
    elsewhere = clew("-p", "--resume", first, "Which?", cwd=project / "sub")

    assert ["Session two." in server.requests[3].text, "Session one." in server.requests[4].text] == [
        True,
        True,
    ]
    assert again.json["session_id"] == first
    assert f"belongs to {project}" in elsewhere.stderr


def test_a_resume_keeps_the_model_the_server_and_the_shells_directory_but_never_bypass(server, clew, project):
    (project / "sub").mkdir()
    server.key = None
    server.script(
        call("Bash", command="cd sub"),
        "Done.",
        call("Bash", command="pwd"),
        call("Bash", command="touch x"),
        "Done.",
    )
    no_endpoints = {
        "ANTHROPIC_BASE_URL": None,
        "OPENAI_BASE_URL": None,
        "ANTHROPIC_API_KEY": None,
        "OPENAI_API_KEY": None,
    }
    clew("-p", "Work.", "--model", "mine", "--base-url", server.url, SKIP, env=no_endpoints)

    clew("-p", "--continue", "More.", env=no_endpoints)

    assert {request.model for request in server.requests} == {"mine"}
    assert server.requests[-1].results[1].text == str(project / "sub")
    assert not (project / "sub" / "x").exists()


def test_all_that_is_stored_is_private(server, clew, env, project):
    use_window(server, env, 16_000)
    write(project, {"a.txt": "a"})
    server.script(call("Bash", command="seq 100000"), call("Read", file_path="a.txt"))
    server.script(call("Write", file_path="a.txt", content="b"), *talking(10, 1_500), "Done.")

    clew("-p", "Work.", SKIP)

    stored = list(log_path(env).parents[1].rglob("*"))
    assert {"outputs", "snapshots", "handoff.md"} <= {path.name for path in stored}
    assert [path for path in stored if path.stat().st_mode & 0o077] == []
    assert logged(env, "started")[0]["format"] == 1


def test_a_log_of_a_later_format_is_refused_and_left_alone(server, clew, env):
    server.script("Done.")
    clew("-p", "Work.")
    log = log_path(env)
    log.write_text(later := log.read_text().replace('"format":1', '"format":2'))

    result = clew("-p", "--continue", "More.")

    assert (result.returncode, log.read_text()) == (1, later)
    assert "Upgrade Clew" in result.stderr
