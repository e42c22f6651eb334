"""How commands, addresses and prompts are run, and what happens when they go wrong."""

import json
import re
import signal
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.command import Command
from support.environment import dead_url
from support.hooks import RECORD, configure, on, printing, recorded, specific
from support.server import call, error
from support.sessions import SKIP, commit_all, is_running, logged, wait_until, write

LINGER = "sleep 300 & echo $! >~/draft; mv ~/draft ~/pid; wait"


@pytest.fixture
def attempt(server, clew, project):
    """Has the model make a file. Gives whether it was made, and what the user was told."""

    def run(*between):
        server.script(call("Bash", command="touch a"), *between, "Done.")
        result = clew("-p", "Work.", SKIP)
        assert (result.stdout, "Traceback" in result.stderr) == ("Done.\n", False), result.stderr
        return (project / "a").exists(), result.stderr

    return run


@pytest.fixture
def site():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            listener.received.append((self.path, self.headers, json.loads(body)))
            status, text = listener.reply
            self.send_response(status)
            self.send_header("location", "/moved")
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        listener.received, listener.reply = [], (200, "")
        listener.hook = {"type": "http", "url": f"http://127.0.0.1:{listener.server_port}/secret-path"}
        threading.Thread(target=listener.serve_forever, args=(0.01,)).start()
        yield listener
        listener.shutdown()


@pytest.mark.parametrize(
    ("handler", "cause"),
    [
        ("echo oops >&2; exit 1", "exit code 1. oops"),
        ("echo {}; exit 1", "exit code 1"),
        ("./missing.sh", "exit code 127"),
        ("kill -9 $$", "exit code 137"),
        ("echo '{\"decision\": block}'", "not valid JSON"),
        ("echo {; seq 2000000", "over 2 MB"),
        ({"command": "missing-program", "args": []}, "missing-program: not found"),
        ("echo \0", "null"),
        ({"command": "yes", "timeout": 0.2}, "stopped after 0.2 s"),
        ({"type": "http", "url": "http://[broken"}, "its `url`"),
    ],
)
def test_a_failure_blocks_nothing_and_the_user_is_told_which_hook(attempt, server, home, handler, cause):
    configure(home, PreToolUse=on(handler))

    made, told = attempt()

    assert (made, told.count("\n")) == (True, 1)
    assert [text for text in ("PreToolUse hook", ".claude/settings.json", cause) if text not in told] == []
    assert cause not in server.requests[-1].text


def test_output_that_is_not_understood_is_named_once(server, clew, home):
    configure(home, PreToolUse=on(printing(permissionDecision="deny", hookSpecificOutput={"watchPaths": []})))
    server.script(call("Glob", pattern="a"), call("Glob", pattern="b"), "Done.")

    told = clew("-p", "Work.").stderr

    assert told.count("ignored: permissionDecision, hookSpecificOutput.watchPaths") == 1


def test_handlers_run_side_by_side_and_a_duplicate_runs_once(attempt, home, project):
    def meeting(mine, other):
        return {"command": f"touch ~/{mine}; until [ -e ~/{other} ]; do sleep 0.01; done", "timeout": 20}

    both = on(meeting("x", "y"), meeting("y", "x"), RECORD)
    configure(home, PreToolUse=both + on({"command": RECORD, "if": "Bash(touch *)"}, matcher="Bash"))

    assert attempt() == (True, "")
    assert len(recorded(home)) == 1


def test_a_timeout_ends_all_that_the_hook_started(server, clew, home):
    configure(home, PreToolUse=on({"command": LINGER, "timeout": 2}))
    alive = []
    server.script(
        call("Glob", pattern="x"),
        lambda _: alive.append(is_running((home / "pid").read_text().strip())) or "Done.",
    )

    clew("-p", "Work.")

    assert alive == [False]


@pytest.mark.parametrize("event", ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"])
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupt_or_a_kill_ends_a_hook(server, clew, env, home, event, sent):
    configure(home, **{event: on(LINGER)})
    server.script(call("Write", file_path="a.txt", content="one\n"), "Done.")

    process = clew.start("-p", "Work.", SKIP)
    wait_until((home / "pid").exists)
    process.send_signal(sent)

    assert "Traceback" not in process.communicate(timeout=30)[1]
    wait_until(lambda: not is_running((home / "pid").read_text().strip()))
    if (event, sent) == ("PostToolUse", signal.SIGINT):
        (result,) = logged(env, "result")
        assert "withheld" in result["text"]  # the hook might have cut it
        assert result["facts"][0]["type"] == "changed"


def test_a_status_message_shows_only_for_a_slow_hook(attempt, home):
    slow = {"command": "sleep 1.3", "statusMessage": "Linting"}
    configure(home, PreToolUse=on(slow), Stop=on({"command": "true", "statusMessage": "Quick"}))

    told = attempt()[1]

    assert ("Linting" in told, "Quick" in told) == (True, False)


def test_a_command_has_no_terminal_and_no_provider_key(attempt, home, project):
    configure(home, PreToolUse=on("[[ ! -t 0 ]] && ! (: </dev/tty) 2>/dev/null && env >~/env"))

    assert attempt() == (True, "")
    listed = (home / "env").read_text()
    assert (f"CLAUDE_PROJECT_DIR={project}\n" in listed, "API_KEY" in listed) == (True, False)


@pytest.mark.parametrize("where", ["in a shell", "with args", "in a skill"])
def test_a_command_does_not_run_on_if_clew_is_killed_just_as_it_starts(server, env, home, project, where):
    killed_at_once = """if True:
        import os, subprocess
        from clew.cli.main import main

        class Popen(subprocess.Popen):
            def __init__(self, command, **options):
                super().__init__(command, **options)
                if " ".join(command).endswith("touch ran"):
                    print(self.pid, flush=True)
                    os.kill(os.getpid(), 9)

        subprocess.Popen = Popen
        main()
    """
    hooks = {"in a shell": "touch ran", "with args": {"command": "touch", "args": ["ran"]}}
    configure(home, SessionStart=on(hooks.get(where, "true")))
    write(home, {".claude/skills/work/SKILL.md": "!`touch ran`"})

    pid = int(Command(env, project, sys.executable)("-c", killed_at_once, "-p", "/work", SKIP).stdout)

    wait_until(lambda: not is_running(pid))
    assert not (project / "ran").exists()


def test_folders_are_filled_in_and_never_run(server, clew, home, project):
    plugin = home / "my $(touch ~plugin) tools"
    handlers = on(
        {"command": "${CLAUDE_PLUGIN_ROOT}/note", "args": ["${CLAUDE_PROJECT_DIR}", "$(two) words"]},
        """"${CLAUDE_PLUGIN_ROOT}/note" '${CLAUDE_PROJECT_DIR}' shell""",
    )
    manifest, hooks = json.dumps({"name": "tools"}), json.dumps({"hooks": {"Stop": handlers}})
    script = '#!/bin/sh\necho "$1|$2|$CLAUDE_PLUGIN_ROOT" >>~/notes'
    write(plugin, {".claude-plugin/plugin.json": manifest, "hooks/hooks.json": hooks, "note": script})
    (plugin / "note").chmod(0o755)
    server.script("Done.")

    clew("-p", "Work.", "--plugin-dir", plugin)

    notes = sorted((home / "notes").read_text().splitlines())
    assert notes == [f"{project}|$(two) words|{plugin}", f"{project}|shell|{plugin}"]
    assert list(project.iterdir()) == []


def test_a_package_with_its_own_settings_is_the_project_of_its_hooks(server, clew, home, project):
    commit_all(project)
    configure(project / "web", SessionStart=on('echo "own $CLAUDE_PROJECT_DIR;"'))
    configure(home, SessionStart=on('echo "user $CLAUDE_PROJECT_DIR;"'))
    server.script("Done.")

    clew("-p", "Work.", "--trust", cwd=project / "web")

    assert f"own {project}/web;" in server.requests[0].text
    assert f"user {project};" in server.requests[0].text


def test_a_hook_may_ignore_a_large_input_and_fill_both_its_outputs(server, clew, home):
    configure(home, PostToolUse=on("seq 1000000; seq 1000000 >&2", "wc -c >~/size", "exec <&-"))
    server.script(call("Bash", command="yes 123456789 | head -c 20000000"), "Done.")

    result = clew("-p", "Work.", SKIP)

    assert (result.stdout, result.stderr) == ("Done.\n", "")
    assert int((home / "size").read_text()) > 22_000_000


def test_once_counts_only_a_run_that_passed(server, clew, home):
    hook = f"{RECORD}; [ -e ~/tried ] || {{ touch ~/tried; exit 2; }}"
    configure(home, PreToolUse=on({"command": hook, "once": True}))
    server.script(*(call("Glob", pattern=name) for name in "abc"), "Done.")

    clew("-p", "Work.")

    assert sorted(each["tool_input"]["pattern"] for each in recorded(home)) == ["a", "b"]


def test_a_background_hook_holds_nothing_up_and_is_heard_later(server, clew, home, project):
    answer = specific(additionalContext="tests are red", permissionDecision="deny")
    hook = {"command": f"until [ -e a ]; do sleep 0.01; done; {answer}", "async": True, "if": "Bash(touch *)"}
    configure(home, PreToolUse=on(hook))
    server.script(call("Bash", command="touch a"))
    server.responder = lambda request: (
        "Done." if "tests are red" in request.text else call("Bash", command="sleep 0.1")
    )

    result = clew("-p", "Work.", SKIP, "--max-turns", "100")

    assert (result.stdout, "cannot block" in result.stderr) == ("Done.\n", True)


def test_at_the_end_a_quick_background_hook_finishes_and_a_slow_one_is_ended(attempt, home):
    configure(home, Stop=on({"command": RECORD, "async": True}, {"command": LINGER, "async": True}))

    assert attempt()[1].count("still running") == 1
    assert (len(recorded(home)), is_running((home / "pid").read_text().strip())) == (1, False)


def test_an_http_hook_gets_only_the_variables_that_it_is_allowed(attempt, site, env, home):
    env.update(LISTED="one\r\ntwo", UNLISTED="three")
    headers = {"X-Auth": "Bearer $LISTED ${LISTED}|$UNLISTED|$ANTHROPIC_API_KEY"}
    configure(
        home,
        PreToolUse=on(site.hook | {"headers": headers, "allowedEnvVars": ["LISTED", "ANTHROPIC_API_KEY"]}),
    )
    site.reply = 200, json.dumps({"hookSpecificOutput": {"permissionDecision": "deny"}})

    assert attempt()[0] is False
    ((_, sent, body),) = site.received
    assert (sent["x-auth"], sent["content-type"]) == ("Bearer one two one two||", "application/json")
    assert (body["tool_input"], sent["x-api-key"]) == ({"command": "touch a"}, None)


@pytest.mark.parametrize("status", [307, 403, 500])
def test_an_http_error_or_redirect_blocks_nothing(attempt, site, home, status):
    configure(home, PreToolUse=on(site.hook))
    site.reply = status, json.dumps({"decision": "block"})

    made, told = attempt()

    assert (made, f"answered {status}" in told, "secret-path" in told) == (True, True, False)
    assert len(site.received) == 1


def test_an_http_hook_that_cannot_be_reached_blocks_nothing(attempt, home):
    configure(home, PreToolUse=on({"type": "http", "url": dead_url()}))

    made, told = attempt()

    assert (made, "failed" in told) == (True, True)


@pytest.mark.parametrize(
    ("reply", "made", "fails"),
    [
        ('{"ok": true}', True, False),
        ('Thinking {about it}.\n```json\n{"ok": false, "reason": "too risky"}\n```', False, False),
        ('{"decision": "block", "reason": "too risky"}', False, False),
        ("Looks fine.", True, True),
    ],
)
def test_a_prompt_hook_asks_a_model(attempt, server, home, reply, made, fails):
    configure(home, PreToolUse=on({"type": "prompt", "prompt": "Is $ARGUMENTS safe?", "model": "test-judge"}))

    was_made, told = attempt(reply)

    asked = server.requests[1]
    assert (was_made, "failed" in told, "too risky" in server.requests[-1].text) == (made, fails, not made)
    assert (asked.model, asked.tools) == ("test-judge", [])
    given = json.loads(re.search(r"Is (.*) safe\?", asked.text)[1])
    assert given["tool_input"] == {"command": "touch a"}


def test_a_prompt_hook_whose_model_refuses_blocks_nothing(attempt, env, home):
    env["ANTHROPIC_MODEL"] = "test-model"
    configure(home, PreToolUse=on({"type": "prompt", "prompt": "Is it safe?"}))

    made, told = attempt(error(400, "no such thing"))

    assert (made, "no such thing" in told) == (True, True)


def test_a_prompt_hooks_ok_approves_nothing_and_its_input_is_bounded(server, clew, home, project):
    configure(home, PreToolUse=on({"type": "prompt", "prompt": "Is it safe?"}))
    server.script(call("Write", file_path="a", content="word " * 40_000), '{"ok": true}', "Done.")

    clew("-p", "Work.")

    assert (server.requests[1].tokens < 5_000, (project / "a").exists()) == (True, False)


def test_a_stop_that_can_never_be_satisfied_is_allowed(server, clew, home):
    configure(home, Stop=on({"type": "prompt", "prompt": "Is it finished?"}))
    server.script(
        "Early.", '{"ok": false, "reason": "add tests"}', "Done.", '{"ok": false, "impossible": true}'
    )

    assert clew("-p", "Work.").stdout == "Done.\n"
    assert "add tests" in server.requests[2].text


def test_a_session_whose_hooks_do_not_match_loads_only_the_dispatch(server, clew, home):
    configure(home, PreToolUse=on("exit 2", matcher="Bash"))
    server.script(call("Glob", pattern="x"), "Done.")

    imports = clew("-p", "Work.", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr

    assert set(re.findall(r"clew\.hooks\.(\w+)", imports)) == {"hooks", "outcome"}
