import asyncio
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest

from clew.errors import ClewError
from clew.system.environment import PROVIDER_KEYS, find_program
from clew.tools.shell.capture import Capture

# It records its id, and then takes some persuading to end.
STUBBORN = """bash -c 'trap "" TERM; echo $$ >pid; exec sleep 600'"""
WAIT_FOR_PID = "until [ -s pid ]; do sleep 0.01; done"


def bash(desk, command, **more):
    return desk("Bash", command=command, **more)


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_running(project):
    pid = (project / "pid").read_text().strip()
    if Path("/proc/self").exists():
        return subprocess.call(["grep", "-qs", "^State:.[^Z]", f"/proc/{pid}/status"]) == 0
    return subprocess.call(["kill", "-0", pid]) == 0


def test_output_and_errors_arrive_in_order(desk):
    output = bash(desk, "echo a; echo b >&2; echo c >/dev/stderr; echo d; exit 3")
    assert (output.body, output.outcome, output.is_error) == ("a\nb\nc\nd\n", "Exit code 3", True)
    assert list((desk.files.folder / "outputs").iterdir()) == []


@pytest.mark.parametrize(
    "command",
    [
        "cat <<EOF\n$((1 + 1))\nEOF",
        "cat <<'EOF'\nnever closed",
        "echo a # comment",
        "echo a &",
        "sleep 0.01 & wait; echo waited",
        "set -eu; false; echo unreachable",
        "set -x; echo a; cd /; exit 2",
        "set -C; cd /; echo $_; false; echo $?",
        "cd / && echo $_",
        "false | true; cd /; false | true; echo ${PIPESTATUS[@]}",
        "trap 'echo bye $?' EXIT; exit 4",
        "trap 'echo failed' ERR; cd /; false; echo on",
        "cat; read line; echo $? $# $0",
        "exec 9>/dev/null 3>&1; echo a\necho b >&3",
        "echo a > >(cat)",
        "printenv BASH_ENV CLEW_REPORT_FILE CLEW_USER_BASH_ENV; bash -c 'echo nested'",
    ],
)
def test_a_command_means_what_it_means_to_bash(desk, env, command):
    plain = subprocess.run(
        ["bash", "-c", command], env=env, stdin=subprocess.DEVNULL, stdout=-1, stderr=-2, text=True
    )
    output = bash(desk, command)
    assert output.facts[0].exit_code == plain.returncode
    assert output.body.replace("/dev/fd/9: line", "bash: line") == plain.stdout


@pytest.mark.parametrize(
    "command",
    [
        "cd sub",
        "cd sub; exit 3",
        "set -e; cd sub; false",
        "trap 'echo bye' EXIT; cd sub",
        "set -e; trap 'true' EXIT; cd sub; false",
        "cd sub; exec true",
        "cd sub; (cd /); cd / | true",
        "pushd sub; IFS=,; set -u; PATH=",
    ],
)
def test_the_directory_carries_over(desk, project, command):
    (project / "sub").mkdir()
    bash(desk, f"export LEFT=1; {command}")
    assert bash(desk, "pwd; echo ${LEFT-fresh}").body == f"{project}/sub\nfresh\n"


def test_a_vanished_directory_falls_back_to_the_start(desk, project):
    bash(desk, "mkdir sub; cd sub; rmdir ../sub")
    assert desk.access("Bash", command="pwd").cwd == project
    assert bash(desk, "pwd").body == f"{project}\n[{project}/sub no longer exists, so this ran in {project}.]"
    assert desk.cwd == project


@pytest.mark.parametrize(
    ("command", "statuses"),
    [
        ("(exit 3) | cat | true # comment", (3, 0, 0)),
        ("false | true; true", (0,)),
        ("set -eo pipefail; false | true; true", (1, 0)),
        ("IFS=; false | true", (1, 0)),
        ("trap 'true | true' EXIT; false | true", ()),
    ],
)
def test_each_stage_of_the_last_pipeline_is_reported(desk, command, statuses):
    assert bash(desk, command).facts[0].pipe_status == statuses


@pytest.mark.parametrize(
    ("command", "is_error"),
    [
        ("grep a /dev/null", False),
        ("cd . && echo a | LC_ALL=C grep b", False),
        ("[ -f missing ]", False),
        ("echo a | diff - /dev/null", False),
        ("grep a missing", True),
        ("false && grep a /dev/null", True),
        ("grep a /dev/null; false", True),
        ("false | grep a", True),
    ],
)
def test_an_answer_of_no_is_not_an_error(desk, command, is_error):
    output = bash(desk, command)
    assert output.is_error == is_error
    assert output.body.endswith("[Exit code 1]") != is_error


def test_a_very_long_command_runs(desk):
    assert bash(desk, f"wc -c <<'EOF'\n{'x' * 3_000_000}\nEOF").body.strip() == "3000001"


def test_a_signal_is_reported_as_a_shell_would(desk):
    assert bash(desk, "kill -KILL $$").outcome == "Exit code 137"


def test_children_get_the_users_environment_but_no_key(desk):
    desk.env |= dict.fromkeys(PROVIDER_KEYS, "dummy-secret") | {"MINE": "kept"}
    desk.env["BASH_ENV"] = str(desk.write("profile", "FROM_PROFILE=sourced"))
    body = bash(desk, "env; echo $FROM_PROFILE").body
    assert "dummy-secret" not in body
    assert {"MINE=kept", "CLAUDECODE=1", f"PATH={desk.env['PATH']}", "sourced"} <= set(body.splitlines())


def test_nothing_waits_for_a_person(desk):
    desk.env |= dict.fromkeys(["EDITOR", "GIT_EDITOR", "GIT_PAGER", "GIT_ASKPASS"], "sleep 600 #")
    bash(desk, "git init -q")
    assert "empty commit message" in bash(desk, "git commit --allow-empty").body
    assert "prompts disabled" in bash(desk, "echo url=https://example.invalid | git credential fill").body
    assert bash(desk, "read answer </dev/tty").is_error


@pytest.mark.parametrize("wrapper", ["", "timeout 600"])
def test_without_jobs_a_timeout_keeps_the_output_and_ends_all_that_was_started(desk, project, wrapper):
    if wrapper and not find_program("timeout", desk.env):
        pytest.skip("no timeout program")
    desk.env["BASH_MAX_TIMEOUT_MS"] = "1000"
    output = bash(desk, f"echo before; {wrapper} {STUBBORN} & wait", timeout=600_000)
    assert output.body.startswith("before\n")
    assert (output.outcome, output.is_error, output.facts[0].exit_code) == ("Timed out after 1 s", True, None)
    assert not is_running(project)


def test_the_default_timeout_is_the_users_to_set(desk):
    desk.env["BASH_DEFAULT_TIMEOUT_MS"] = "50"
    assert bash(desk, "exec >&- 2>&-; sleep 600").outcome == "Timed out after 0.05 s"
    desk.env["BASH_DEFAULT_TIMEOUT_MS"] = "soon"
    with pytest.raises(ClewError, match="BASH_DEFAULT_TIMEOUT_MS is 'soon'"):
        bash(desk, "true")


def test_cancelling_ends_all_that_was_started_and_leaves_no_files(desk, project):
    async def interrupt():
        call = asyncio.ensure_future(desk.call("Bash", {"command": f"seq 200000; {STUBBORN}"}))
        await asyncio.to_thread(eventually, lambda: (project / "pid").exists() and is_running(project))
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call
        assert not is_running(project)

    asyncio.run(interrupt())
    assert list((desk.files.folder / "outputs").iterdir()) == []


def test_a_server_lives_between_calls_however_much_it_prints_and_ends_on_close(desk, project):
    server = f"until [ -e go ]; do sleep 0.01; done; seq 200000 && {STUBBORN}"
    assert bash(desk, f"({server}) &").outcome == "Exit code 0"
    bash(desk, f"touch go; {WAIT_FOR_PID}")
    assert is_running(project)
    desk.close()
    assert not is_running(project)
    assert bash(desk, "echo again").body == "again\n"


@pytest.mark.parametrize("command", [STUBBORN, f"{STUBBORN} >log 2>&1 &"])
def test_nothing_outlives_a_killed_clew(project, env, command):
    script = f"""
import asyncio, os, pathlib, time
from clew.store.files import SessionFiles
from clew.tools.base import CallContext
from clew.tools.shell.bash import BashInput, BashTool
here, tool = pathlib.Path.cwd(), BashTool()
context = CallContext(here, here, os.environ, 0, len, {{}}, SessionFiles(here / "session"), bool)
asyncio.run(tool.run(BashInput({command!r}), context))
time.sleep(600)
"""
    with subprocess.Popen([sys.executable, "-c", script], env=env) as clew:
        try:
            eventually(lambda: (project / "pid").exists() and is_running(project))
        finally:
            clew.kill()
    eventually(lambda: not is_running(project))


@pytest.mark.parametrize("seed", range(20))
def test_output_is_plain_text_wherever_it_is_split(desk, seed):
    raw = (
        "a\x1b[1;31mé\x1b[0m\0😀\x1b]8;;http://x\x1b\\b\x1b]0;title\x07\x1b(B\x1b[2Kc\n".encode()
        + b"\xff\xe2"
    )
    cuts = sorted(random.Random(seed).sample(range(len(raw)), 15))
    capture = Capture(desk.files)
    for start, end in zip([0, *cuts], [*cuts, len(raw)], strict=True):
        capture.add(raw[start:end])
    assert capture.finish([]) == "aé😀bc\n\ufffd\ufffd"


def test_large_output_is_handed_over_whole(desk):
    output = bash(desk, "seq 200000; printf 'error\\0\\377'; seq 200000; exit 1")
    numbers = "".join(f"{number}\n" for number in range(1, 200_001))
    assert output.body.read_text() == f"{numbers}error\ufffd{numbers}"


def test_endless_output_is_stopped_in_flat_memory(desk, peak_memory):
    output, megabytes = peak_memory(lambda: bash(desk, f"yes {'x' * 1000}"))
    assert (output.outcome, output.is_error) == ("Stopped after 256 MB of output", True)
    assert output.body.stat().st_size >> 20 in (256, 257)
    assert megabytes < 10
