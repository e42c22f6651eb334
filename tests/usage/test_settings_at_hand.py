import json
from pathlib import Path

import pytest

from clew.errors import ClewError
from clew.loop.menus import Picked
from clew.system.notifications import SEQUENCES
from clew.terminal.alerts import alert
from clew.workspace.flags import Flags
from support.sessions import write

OPUS, SONNET = "claude-opus-5-5", "claude-sonnet-5-5"


def saved(env):
    return json.loads((Path(env["CLEW_HOME"]) / "settings.json").read_text())


def test_the_model_is_picked_from_a_menu_and_kept_by_a_resume(user, server):
    server.responder = "Done."
    user.types("One.")
    assert user.types("/model", None).text == "Nothing was changed."
    assert SONNET in user.types("/model", "sonnet").text
    assert user.agent.model.capacity.model == SONNET
    user.start(continue_latest=True)
    user.types("Two.")
    assert [request.model for request in server.requests] == [OPUS, SONNET]


def test_a_model_that_cannot_be_connected_to_changes_nothing(user, server):
    server.responder = "Done."
    with pytest.raises(ClewError, match="OPENROUTER_API_KEY"):
        user.types("/model", Picked(text="openrouter/anthropic/claude-x"))
    user.types("One.")
    assert server.requests[-1].model == OPUS


def test_a_model_that_the_provider_rejects_is_given_up(user, server):
    server.responder, server.models = "Done.", [OPUS]
    server.allow_rejections("model")
    user.types("One.")
    user.types("/model claude-opsu")

    user.types("Two.", ending="error")

    assert user.agent.model.capacity.model == OPUS
    user.types("Again.")
    assert "Two." in server.ordinary[-1].text


@pytest.mark.parametrize("has_answered", [True, False])
def test_nor_does_one_from_the_flag_stick(clew, server, has_answered):
    server.responder, server.models = "Done.", [OPUS, SONNET]
    server.allow_rejections("model")
    if has_answered:
        clew("-p", "--model", "sonnet", "One.")
    assert clew("-p", *["-c"] * has_answered, "--model", "claude-opsu", "Two.").returncode == 1

    assert clew("-p", "-c", "Three.").stdout == "Done.\n"
    assert server.requests[-1].model == (SONNET if has_answered else OPUS)


def test_the_effort_is_sent_at_once_and_in_later_runs(user, server):
    server.responder = "Done."
    user.types("/effort", "low")
    user.types("One.")
    user.start(continue_latest=True)
    user.types("Two.")
    with pytest.raises(ClewError, match="hard is no effort level"):
        user.types("/effort hard")
    user.types("/effort auto")
    user.types("Three.")
    assert [each.body.get("output_config") for each in server.requests] == [*[{"effort": "low"}] * 2, None]


def test_the_window_is_saved_for_one_model_and_in_force_at_once(user, env):
    assert "compacts at 467,000" in user.types("/autocompact", "500k").text
    assert user.agent.budgets.trigger == 467_000
    assert saved(env) == {"modelSettings": {OPUS: {"autoCompactWindow": 500_000}}}
    user.types("/model sonnet")
    assert user.agent.budgets.trigger == 167_000
    user.start()
    assert user.agent.budgets.trigger == 467_000
    with pytest.raises(ClewError, match="not a window"):
        user.types("/autocompact 5")
    user.types("/autocompact auto")
    assert user.agent.budgets.trigger == 167_000


@pytest.mark.parametrize(
    ("name", "value", "command"),
    [
        ("CLAUDE_CODE_AUTO_COMPACT_WINDOW", "300000", "/autocompact 500k"),
        ("CLAUDE_CODE_EFFORT_LEVEL", "high", "/effort low"),
    ],
)
def test_it_says_when_the_environment_overrides_it(user, env, name, value, command):
    env[name] = value
    assert f"{name} overrides it" in user.types(command).text
    assert f"overridden by {name}={value}" in user.types("/config").text


def test_a_choice_outranks_the_repository_and_leaves_its_files_alone(user, env, project):
    theirs = json.dumps({"autoCompactWindow": "300k"})
    write(project, {".claude/settings.json": theirs})
    for command in ("/autocompact 500k", "/help"):
        user.start(flags=Flags(trust=True))
        user.types(command)
        assert user.agent.budgets.trigger == 467_000
    assert (project / ".claude/settings.json").read_text() == theirs


def test_config_names_the_source_of_each_value_and_shows_no_secret(user, home, project):
    write(home, {".claude/settings.json": '{"promptCacheTtl": "5m", "env": {"PLAIN": "hunter2"}}'})
    write(project, {".claude/settings.json": '{"idleCompaction": false}'})  # it waits for trust

    text = user.types("/config").text

    assert f"promptCacheTtl = 5m  ({home}/.claude/settings.json)" in text
    assert "idleCompaction = true  (default)" in text
    assert "hunter2" not in text


def test_config_keeps_what_else_is_saved_and_refuses_what_would_stop_the_next_start(user, env):
    user.start()
    write(Path(env["CLEW_HOME"]), {"settings.json": '{"permissions": {"deny": ["Bash(rm *)"]}}'})
    assert "next starts" in user.types("/config permissions.defaultMode", "plan").text
    user.types("/config autoCompactEnabled off")
    assert not user.agent.compacts
    user.types('/config model="sonnet"')
    for bad in (
        "autoCompactWindow=7",
        "promptCacheTtl=2h",
        "idleCompaction=maybe",
        "hooks={}",
        "model=the big one",
        "fallbackModel=sonnet,",
        "model=openrouter/needs/a-key",
    ):
        with pytest.raises(ClewError):
            user.types(f"/config {bad}")
    assert saved(env) == {
        "permissions": {"deny": ["Bash(rm *)"], "defaultMode": "plan"},
        "autoCompactEnabled": False,
        "model": "sonnet",
    }


def test_config_offers_every_notification_channel_that_the_terminal_knows(user, env):
    user.types("/config preferredNotifChannel", "kitty")

    assert [option.label for option in user.menus[0].options] == ["auto", *SEQUENCES]
    assert alert("Done", saved(env)["preferredNotifChannel"], {}).startswith("\x1b]99;")


def test_a_mistyped_command_gets_the_nearest_name(user):
    with pytest.raises(ClewError, match=r"Did you mean /compact\?"):
        user.types("/compcat")


def test_help_lists_commands_and_skills_by_the_names_that_reach_them(user, project):
    write(project, {".claude/commands/handoff.md": "Hand over to the next shift."})
    text = user.types("/help").text
    assert "/clew:handoff [edit]" in text
    assert "/usage [d|w]" in text
    assert "/handoff" in text.partition("Skills")[2]


@pytest.mark.parametrize(
    "command", ["/model", "/effort", "/autocompact", "/statusline", "/config effortLevel"]
)
def test_with_no_user_a_bare_command_only_shows(user, env, command):
    user.start(headless=True)
    assert user.types(command).text
    assert not (Path(env["CLEW_HOME"]) / "settings.json").exists()
