"""Hooks that decide whether a call runs, and with what."""

import pytest

from support.hooks import RECORD, configure, on, printing, python, recorded, specific
from support.server import call
from support.sessions import SKIP, wait_until, write
from support.terminal import Terminal

ALLOW = specific(permissionDecision="allow")


@pytest.fixture
def attempt(server, clew, project):
    """Has the model try a command. Gives the files that it made, and what the model was told."""

    def run(command, *flags):
        server.script(call("Bash", command=command), "Done.")
        assert clew("-p", "Work.", *flags).stdout == "Done.\n"
        return sorted(path.name for path in project.iterdir()), server.requests[-1].results[-1].text

    return run


DENIALS = [
    "echo not here >&2; exit 2",
    f"{ALLOW}; echo not here >&2; exit 2",
    specific(hookEventName="PreToolUse", permissionDecision="deny", permissionDecisionReason="not here"),
    printing(decision="block", reason="not here"),
    printing(decision="block", reason="not here") + "; exit 1",
    printing(decision="block", reason="not here", systemMessage=5, hookSpecificOutput=None),
    r"printf '\xef\xbb\xbf\r\n'; " + printing(decision="block", reason="not here \ud83d"),
    "seq 2000000; echo not here >&2; exit 2",
    "echo Now using node 22; " + printing(decision="block", reason="not here"),
    """echo '{"hookSpecificOutput": {"permissionDecision": "deny", "reason": ""not here""}}'""",
    printing(decision="deny", note="not here"),
    printing(permissionDecision="deny", permissionDecisionReason="not here"),
    specific(permission_decision="Block", reason="not here"),
]


def test_a_denial_in_any_form_holds_when_bypassing_and_beats_an_allow(server, clew, home, project):
    each = ({"command": hook, "if": f"Bash(touch {number})"} for number, hook in enumerate(DENIALS))
    configure(
        home, PreToolUse=on(ALLOW, *each, specific(permissionDecision="ask")), PostToolUseFailure=on(RECORD)
    )
    server.script(*(call("Bash", command=f"touch {number}") for number in range(len(DENIALS))), "Done.")

    assert clew("-p", "Work.", SKIP).stdout == "Done.\n"

    assert ["not here" in result.text for result in server.requests[-1].results] == [True] * len(DENIALS)
    assert (list(project.iterdir()), recorded(home)) == ([], [])


def test_a_prompt_is_held_back_by_a_block_in_broken_json(server, clew, home):
    configure(home, UserPromptSubmit=on("""echo '{"decision": "block", "reason": "it holds a "key""}'"""))

    assert "it holds a" in clew("-p", "Work.").stderr
    assert server.requests == []


@pytest.mark.parametrize("hook", [ALLOW, printing(decision="approve")])
def test_an_allow_stands_in_for_the_users_approval(attempt, home, hook):
    assert attempt("touch a")[0] == []
    configure(home, PreToolUse=on(hook))
    assert attempt("touch a")[0] == ["a"]


@pytest.mark.parametrize("verdict", ["deny", "ask"])
def test_an_allow_does_not_beat_a_rule(attempt, home, verdict):
    configure(home, {verdict: ["Bash(touch a)"]}, PreToolUse=on(ALLOW))

    assert attempt("touch a")[0] == []


def test_an_allow_does_not_open_a_protected_path(attempt, home):
    configure(home, PreToolUse=on(ALLOW))

    assert attempt("touch .mcp.json")[0] == []


def test_an_allow_does_not_end_plan_mode(server, clew, home, project):
    configure(home, PreToolUse=on(ALLOW))
    server.script(call("Write", file_path="a", content=""), call("Bash", command="touch b"), "Done.")

    clew("-p", "Work.", "--permission-mode", "plan")

    assert list(project.iterdir()) == []


@pytest.mark.parametrize("mode", ["default", "dontAsk"])
def test_an_allow_works_where_bypassing_is_disabled(attempt, home, mode):
    configure(home, {"disableBypassPermissionsMode": "disable"}, PreToolUse=on(ALLOW))

    assert attempt("touch a", "--permission-mode", mode)[0] == ["a"]


@pytest.mark.parametrize(("noise", "verdict"), [("", "ask"), ("", "defer"), ("echo Welcome; ", "ask")])
def test_a_hook_can_ask_about_what_a_rule_allows(attempt, home, noise, verdict):
    asking = noise + specific(permissionDecision=verdict, permissionDecisionReason="it is Friday")
    configure(home, {"allow": ["Bash"]}, PreToolUse=on(asking, ALLOW))

    files, told = attempt("touch a")

    assert (files, "it is Friday" in told) == ([], True)


def test_an_updated_input_is_what_runs_and_what_later_hooks_see(attempt, home):
    rewrite = specific(permissionDecision="allow", updatedInput={"command": "touch b"})
    configure(home, PreToolUse=on(rewrite), PostToolUse=on(RECORD))

    assert attempt("touch a")[0] == ["b"]
    assert recorded(home)[0]["tool_input"] == {"command": "touch b"}


@pytest.mark.parametrize(
    "hooks",
    [
        {"PreToolUse": on(specific(permissionDecision="allow", updatedInput={"command": "touch b"}))},
        {
            "PermissionRequest": on(
                specific(decision={"behavior": "allow", "updatedInput": {"command": "touch b"}})
            )
        },
    ],
)
def test_an_updated_input_meets_the_rules_again(attempt, home, hooks):
    configure(home, {"deny": ["Bash(touch b)"]}, **hooks)

    files, told = attempt("touch a")

    assert (files, "Bash(touch b)" in told) == ([], True)


def test_an_updated_input_does_not_inherit_the_approval_of_the_first(attempt, home):
    configure(home, PreToolUse=on(specific(updatedInput={"command": "touch b"})))

    assert attempt("ls")[0] == []


def test_an_updated_input_that_the_tool_refuses_costs_only_the_call(attempt, home):
    configure(home, PreToolUse=on(specific(updatedInput={"cmd": "touch b"})))

    files, told = attempt("touch a", SKIP)

    assert (files, "cmd" in told) == ([], True)


def test_a_permission_request_hook_answers_in_the_users_place(server, clew, home, project):
    grant = python(
        "answer(decision={'behavior': 'allow', 'updatedPermissions': given['permission_suggestions']})"
    )
    configure(home, PermissionRequest=on(grant, RECORD))
    server.script(*(call("Bash", command=line) for line in ("ls", "touch a", "touch b")), "Done.")

    clew("-p", "Work.")

    (given,) = recorded(home)
    assert given["permission_suggestions"][0]["rules"] == [{"toolName": "Bash", "ruleContent": "touch *"}]
    assert sorted(path.name for path in project.iterdir()) == ["a", "b"]


def test_a_permission_request_hook_can_refuse_and_interrupt(attempt, server, clew, home):
    configure(home, PermissionRequest=on(specific(decision={"behavior": "deny", "message": "use make"})))
    files, told = attempt("touch a")
    assert (files, "use make" in told) == ([], True)

    refusal = {"behavior": "deny", "message": "use make", "interrupt": True}
    configure(home, PermissionRequest=on(specific(decision=refusal)))
    server.script(call("Bash", command="touch a"))
    result = clew("-p", "Work.")
    assert "use make" in result.stdout + result.stderr


def test_a_question_fires_a_notification_that_does_not_hold_it_up(server, env, home, project):
    waiting = f"{RECORD}; touch ~/told; until [ -e a ]; do sleep 0.02; done"
    configure(
        home,
        PermissionRequest=on("exit 2"),
        Notification=on(waiting, matcher="permission_prompt"),
        SessionEnd=on(RECORD),
    )
    server.script(call("Bash", command="touch a"), "Finished.")

    with Terminal(env, project, "Work.") as screen:
        wait_until((home / "told").exists)
        screen.answer("touch a", "1")
        screen.expect("Finished.")
        screen.leave()

    notification, end = recorded(home)
    assert ("Bash" in notification["message"], end["reason"]) == (True, "prompt_input_exit")


def test_hooks_see_the_tool_inside_a_tool_call(server, clew, home, project):
    configure(home, PreToolUse=on(f"{RECORD}; echo no notebooks >&2; exit 2", matcher="NotebookEdit"))
    inner = {"notebook_path": "a.ipynb", "new_source": "x"}
    server.script(call("ToolCall", name="NotebookEdit", input=inner), "Done.")

    clew("-p", "Work.", SKIP)

    assert recorded(home)[0]["tool_input"] == inner | {"notebook_path": f"{project}/a.ipynb"}
    assert "no notebooks" in server.requests[-1].results[0].text


def test_a_path_arrives_absolute_however_it_was_spelled(server, clew, home, project):
    write(project, {"src/a.py": "x\n"})
    configure(home, PreToolUse=on(RECORD, matcher="Read"))
    spellings = ["a.py", "./a.py", "../src//a.py", "~/../project/src/a.py", f"/{project}/src/a.py"]
    server.script(
        call("Bash", command="cd src"), *(call("Read", file_path=each) for each in spellings), "Done."
    )

    clew("-p", "Work.", SKIP)

    given = [(each["tool_input"]["file_path"], each["cwd"]) for each in recorded(home)]
    assert given == [(f"{project}/src/a.py", f"{project}/src")] * len(spellings)


def test_matchers_and_conditions_choose_the_calls(server, clew, home, project):
    calls = {
        "push": call("Bash", command="true && FOO=1 timeout 5 git push", description="push"),
        "status": call("Bash", command="git status > src/out.ts"),
        "unknown": call("Bash", command="$TOOL push"),
        "write": call("Write", file_path="src/a.ts", content=""),
        "edit": call("Edit", file_path="src/a.ts", old_string="a", new_string="b"),
        "elsewhere": call("Write", file_path="b.md", content=""),
        "read": call("Read", file_path="src/a.ts"),
        "fetch": call("WebFetch", url=f"{server.url}/a", prompt="Read it"),
    }
    expected = {
        ("Edit|Write", None): ["write", "edit", "elsewhere"],
        ("Edit, Read", None): ["edit", "read"],
        ("Rea", None): [],
        ("^W.*e$", None): ["write", "elsewhere"],
        ("", "Bash(git push *)"): ["push", "unknown"],
        ("", "Bash(description:push)"): ["push"],
        ("*", "Edit(*.ts)"): ["write", "edit"],
        ("*", "Write(src/**)"): ["write"],
        ("", "Read(src/**)"): ["read"],
        ("", "WebFetch(domain:127.0.0.1)"): ["fetch"],
        ("", "WebFetch(domain:localhost)"): [],
        ("Read", "Read(unclosed"): ["read"],
    }
    groups = on("exit 2")  # none of the calls is to run
    for number, (matcher, condition) in enumerate(expected):
        note = f"""grep -o '"tool_use_id":"[^"]*' | cut -d'"' -f4 >>~/matched-{number}"""
        groups += on({"command": note, "if": condition}, matcher=matcher)
        (home / f"matched-{number}").touch()
    configure(home, PreToolUse=groups)
    server.script(*calls.values(), "Done.")

    result = clew("-p", "Work.", SKIP)

    names = dict(zip((each.id for each in server.requests[-1].calls), calls, strict=True))
    matched = [(home / f"matched-{number}").read_text().split() for number in range(len(expected))]
    assert {
        key: [names[each] for each in ids] for key, ids in zip(expected, matched, strict=True)
    } == expected
    assert "Read(unclosed" in result.stderr
