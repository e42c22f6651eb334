import pytest

from clew.errors import ClewError
from clew.workspace.findings import Findings
from clew.workspace.settings.hooks import parse_hooks
from support.server import call

PROJECT = ".claude/settings.json"
HANDLER = {"type": "command", "command": "./check.sh"}


def parsed(written):
    findings = Findings({})
    return parse_hooks(written, "file", findings), findings.warnings


def commands(workspace):
    return [hook.command for hook in workspace.scopes.hooks()]


@pytest.mark.parametrize(
    "groups",
    [
        [{"matcher": "Edit|Write", "hooks": [HANDLER]}],
        {"matcher": "Edit|Write", "hooks": HANDLER},
        [{"matcher": ["Edit", "Write"], "hooks": ["./check.sh"]}],
        [{"matcher": "Edit|Write", **HANDLER}],
    ],
)
def test_a_hook_loads_as_it_was_meant(groups):
    (hook,), warnings = parsed({"PostToolUse": groups})
    assert (hook.event, hook.matcher, hook.command, warnings) == (
        "PostToolUse",
        "Edit|Write",
        "./check.sh",
        [],
    )


def test_a_handlers_keys_are_kept_even_if_loosely_typed():
    (hook,), _ = parsed({"Stop": HANDLER | {"args": "-n 'a b'", "timeout": "5", "async": True, "if": "Bash"}})
    assert (hook.args, hook.timeout, hook.background, hook.condition) == (("-n", "a b"), 5, True, "Bash")


@pytest.mark.parametrize(
    ("matcher", "matched"),
    [
        (None, ["Edit", "NotebookEdit", "mcp__db__query"]),
        ("*", ["Edit", "NotebookEdit", "mcp__db__query"]),
        ("Edit", ["Edit"]),
        ("Write, Edit", ["Edit"]),
        ("Edit$", ["Edit", "NotebookEdit"]),
        ("mcp__db", []),
        ("mcp__(?<server>db)__.*", ["mcp__db__query"]),
    ],
)
def test_a_matcher_is_exact_names_or_else_a_pattern(matcher, matched):
    (hook,), _ = parsed({"PreToolUse": {"matcher": matcher, "hooks": [HANDLER]}})
    assert list(filter(hook.matches, ["Edit", "NotebookEdit", "mcp__db__query"])) == matched


@pytest.mark.parametrize(
    ("event", "handler", "said"),
    [
        ("WorktreeCreate", HANDLER, "a WorktreeCreate hook will not run: that event is not supported"),
        ("PostToolUse", {"type": "agent", "prompt": "Safe?"}, "the type agent is not supported"),
        ("PostToolUse", {"type": "mcp_tool"}, "the type mcp_tool is not supported"),
        ("PostToolUse", {"type": "http"}, "needs `url`"),
        ("PostToolUse", HANDLER | {"timeout": "soon"}, "`timeout`"),
        ("PostToolUse", HANDLER | {"args": "'open"}, "closing quotation"),
        ("PostToolUse", HANDLER | {"timeout": float("inf")}, "`timeout`"),
        ("PostToolUse", 3, "`command`"),
    ],
)
def test_a_hook_that_cannot_run_is_named_and_the_rest_load(load, write, event, handler, said):
    path = write(PROJECT, {"hooks": {event: [{"hooks": [handler]}], "Stop": [{"hooks": [HANDLER]}]}})
    workspace = load(trust=True)
    (warning,) = workspace.warnings
    assert warning.startswith(f"{path}: ")
    assert said in warning
    assert commands(workspace) == ["./check.sh"]


@pytest.mark.parametrize(
    ("keys", "said"), [({"asyncRewake": True}, "ignored: asyncRewake"), ({"matcher": "Bash(git *)"}, '"if"')]
)
def test_a_key_that_will_have_no_effect_is_named(keys, said):
    hooks, (warning,) = parsed({"PostToolUse": HANDLER | keys})
    assert len(hooks) == 1
    assert said in warning


@pytest.mark.parametrize(
    ("matcher", "read_as"),
    [("Bash(git push *)", ("Bash", "Bash(git push *)")), ("Web(Fetch)", ("Web(Fetch)", None))],
)
def test_a_guard_with_a_rule_for_a_matcher_guards_that_rule(matcher, read_as):
    (hook,), warnings = parsed({"PreToolUse": HANDLER | {"matcher": matcher}})
    assert ((hook.matcher, hook.condition), warnings) == (read_as, [])


def test_a_guard_of_a_type_that_cannot_run_leaves_its_calls_to_the_user(server, clew, write, project):
    guard = {"matcher": "Bash", "type": "agent", "prompt": "Safe?", "if": "Bash(touch a)"}
    write(PROJECT, {"hooks": {"PreToolUse": guard}})
    server.script(call("Bash", command="touch a"), call("Bash", command="touch b"), "Done.")
    clew("-p", "Work.", "--trust", "--dangerously-skip-permissions")
    assert "the type agent is not supported" in server.requests[1].results[-1].text
    assert [name for name in "ab" if (project / name).exists()] == ["b"]


@pytest.mark.parametrize(
    "hooks",
    [
        {"PreToolUse": [{"matcher": "Bash(", "hooks": [HANDLER]}]},
        {"PreToolUse": [{"hooks": [{"type": "command", "comand": "./guard.sh"}]}]},
        {"PreToolUse": [{"matcher": "Bash", "hook": [HANDLER]}]},
        {"preToolUse": [{"hooks": [HANDLER]}]},
        [{"event": "PreToolUse", **HANDLER}],
    ],
)
def test_a_malformed_guard_stops_the_start(load, write, hooks):
    path = write(PROJECT, {"hooks": hooks})
    assert load().withholds_guard
    with pytest.raises(ClewError, match=f"^{path}: .* may be a guard"):
        load(trust=True)


@pytest.mark.parametrize(
    ("scope", "key", "left"),
    [
        ("user", "model", ["managed", "project", "user"]),
        ("user", "allowManagedHooksOnly", ["managed", "project", "user"]),
        ("user", "disableAllHooks", ["managed"]),
        ("managed", "allowManagedHooksOnly", ["managed"]),
        ("managed", "disableAllHooks", []),
    ],
)
def test_hooks_add_up_and_only_managed_settings_stop_managed_ones(
    load, write, home, managed, scope, key, left
):
    paths = {"managed": managed / "managed-settings.json", "project": PROJECT, "user": home / PROJECT}
    for name, path in paths.items():
        switch = {key: "opus" if key == "model" else True} if name == scope else {}
        write(path, {"hooks": {"PreToolUse": name}, **switch})
    assert commands(load(trust=True)) == left
    assert load().withholds_guard == ("project" in left)


def test_an_untrusted_repository_cannot_disable_the_users_hooks(load, write, home):
    write(home / PROJECT, {"hooks": {"PreToolUse": "./guard.sh"}})
    write(PROJECT, {"disableAllHooks": True})
    assert (commands(load()), commands(load(trust=True))) == (["./guard.sh"], [])
