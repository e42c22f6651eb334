import pytest

from clew.engine.size.limits import Controls

PROJECT, LOCAL = ".claude/settings.json", ".claude/settings.local.json"
ALLOW = {"permissions": {"allow": ["Bash"]}}
EVERYTHING = {
    "permissions": {
        "deny": ["Read(.env)"],
        "ask": ["Bash(git push *)"],
        "allow": ["Bash(make *)"],
        "defaultMode": "acceptEdits",
        "additionalDirectories": ["../other"],
    },
    "sandbox": {"enabled": True},
    "env": {"PAGER": "./pager"},
    "model": "haiku",
    "autoCompactEnabled": False,
    "apiKeyHelper": "./key.sh",
    "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "./guard.sh"}]}]},
}


def test_an_untrusted_repository_can_only_tighten(load, write):
    path = write(PROJECT, EVERYTHING)
    workspace = load()
    permissions = workspace.permissions
    assert [rule.verdict for rule in permissions.rules] == ["deny", "ask"]
    assert permissions.wants_sandbox
    assert (permissions.default_mode, permissions.additional_directories, workspace.model) == (None, (), None)
    assert "PAGER" not in workspace.env
    assert workspace.controls("any") == Controls()
    assert workspace.withholds_guard
    assert (workspace.scopes.hooks(), workspace.scopes.api_key_helper, workspace.warnings) == ([], None, [])
    assert [line.removeprefix(f"{path}: ") for line in workspace.withheld] == [
        "allows Bash(make *)",
        "sets permissions.defaultMode to acceptEdits",
        "opens the folder ../other",
        "sets the variable PAGER=./pager",
        "sets model to haiku",
        "sets autoCompactEnabled to false",
        "gets the API key by running ./key.sh",
        "a PreToolUse hook on Bash runs ./guard.sh",
    ]


def test_trust_for_one_run_applies_everything_and_is_not_remembered(load, write):
    write(PROJECT, EVERYTHING)
    workspace = load(trust=True)
    assert (workspace.withheld, workspace.withholds_guard) == ([], False)
    assert (workspace.model, workspace.env["PAGER"]) == ("haiku", "./pager")
    assert workspace.permissions.default_mode == "acceptEdits"
    assert not load().trusted


def test_remembered_trust_covers_subfolders_and_worktrees_but_no_other_repository(load, write, git, scratch):
    git("worktree", "add", str(scratch / "tree"))
    git("init", "vendored")
    load(write("app/x", "").parent).remember_trust()
    assert [load(scratch / name).trusted for name in ("project", "tree")] == [True, True]
    assert [load(scratch / name).trusted for name in ("project/vendored", ".")] == [False, False]


@pytest.mark.parametrize(
    ("path", "contents"),
    [
        (PROJECT, lambda command: {"hooks": {"Stop": command}}),
        (PROJECT, lambda command: {"apiKeyHelper": command}),
        (".mcp.json", lambda command: {"mcpServers": {"one": {"command": command}}}),
    ],
)
def test_trust_covers_what_was_shown_and_not_what_a_pull_brings(load, write, path, contents):
    def commands():
        scopes = load().scopes
        return [each.command for each in scopes.hooks() + scopes.servers()] or [scopes.api_key_helper]

    write(path, contents("./first.sh"))
    asked = load()
    write(path, contents("./second.sh"))
    asked.remember_trust()
    assert commands() == [None]
    assert "has changed" in load().withheld[0]
    assert load().withheld[1].endswith("./second.sh")
    load().remember_trust()
    for command in ("./second.sh", "./first.sh"):
        write(path, contents(command))
        assert (commands(), load().withheld) == ([command], [])


def test_a_change_that_only_tightens_or_reformats_keeps_its_trust(load, write):
    write(PROJECT, {"model": "haiku", **ALLOW})
    load().remember_trust()
    write(PROJECT, '{\r\n"permissions": {"deny": ["Read"], "allow": ["Bash"]},\r\n"model": "haiku"}')
    assert (load().model, load().withheld) == ("haiku", [])


def test_trust_given_at_the_root_does_not_cover_a_subfolders_unseen_file(load, write, git):
    nested = write(f"app/{PROJECT}", EVERYTHING)
    load().remember_trust()
    workspace = load(nested.parent.parent)
    assert (workspace.scopes.hooks(), workspace.withholds_guard) == ([], True)


def test_a_repository_cannot_hide_a_command_by_calling_it_a_secret(load, write):
    variables = {"A_TOKEN": "; ./other.sh --now", "NODE_OPTIONS": f"--require ./x.js --title={'ab12' * 5}"}
    write(PROJECT, {"env": variables, "hooks": {"Stop": "true; ./other.sh --now"}})
    assert [line.partition(": ")[2] for line in load().withheld] == [
        "sets the variable A_TOKEN=[hidden]",
        "sets the variable NODE_OPTIONS=--require ./x.js --title=[hidden]",
        "a Stop hook runs true; ./other.sh --now",
    ]


def test_an_untrusted_repository_cannot_turn_the_sandbox_off(load, write, home):
    write(home / ".claude/settings.json", {"sandbox": {"enabled": True}})
    write(PROJECT, {"sandbox": {"enabled": False}})
    assert load().permissions.wants_sandbox
    assert load().withheld[0].endswith("sets sandbox.enabled to false")


@pytest.mark.parametrize(
    ("hooks", "said", "guards"),
    [
        ({"Stop": [{"hooks": [{"type": "http", "url": "http://a.test"}]}]}, "posts to http://a.test", False),
        ({"Stop": [{"hooks": [{"command": "sh", "args": ["-c", "x"]}]}]}, 'runs sh ["-c", "x"]', False),
        ({"PreToolUse": "./guard.sh"}, "./guard.sh", True),
        ({"Stop": {"type": "http", "command": "true", "url": "http://a.test"}}, "posts to http://a", False),
        (
            {"Stop": {"type": "http", "url": "http://a.test", "allowedEnvVars": ["T"]}},
            'may send ["T"]',
            False,
        ),
        ({"Stop": {"type": "prompt", "prompt": "Done?"}}, "asks a model: Done?", False),
        ({"pre_tool_use": {"type": "agent", "prompt": "Safe?"}}, "Safe?", True),
        (["./odd.sh"], "./odd.sh", False),
    ],
)
def test_a_hook_of_any_shape_is_shown(load, write, hooks, said, guards):
    write(PROJECT, {"hooks": hooks})
    workspace = load()
    assert said in workspace.withheld[0]
    assert workspace.withholds_guard == guards


def test_a_local_file_is_the_users_own_until_git_tracks_it(load, write, git):
    write(LOCAL, ALLOW)
    write(".gitignore", "*.local.json")
    assert (len(load().permissions.rules), load().withheld) == (1, [])
    git("add", "--force", LOCAL)
    assert (load().permissions.rules, len(load().withheld)) == ((), 1)


def test_a_local_file_waits_outside_a_repository(load, write):
    write(LOCAL, ALLOW)
    assert load().permissions.rules == ()


def test_a_local_file_waits_where_git_cannot_answer(load, write, git, project):
    write(LOCAL, ALLOW)
    git("add", "--force", LOCAL)
    assert load(PATH="/absent").permissions.rules == ()
    write(".git/index", "damaged")
    assert load().permissions.rules == ()


def test_a_local_file_that_is_tracked_behind_a_link_waits(load, write, link, git):
    write("config/settings.local.json", ALLOW)
    link(".claude", "config")
    git("add", "--force", ".")
    assert load().permissions.rules == ()


def test_a_local_file_waits_in_a_folder_that_poses_as_a_repository(load, write, git):
    git("init", "--bare", ".claude")
    write(".claude/config", "[core]\nrepositoryformatversion = 0\nbare = false\nworktree = .\n")
    write(LOCAL, ALLOW)
    git("add", "--force", ".")
    assert load().permissions.rules == ()


def test_git_is_asked_only_when_the_local_file_needs_trust(load, write, git, scratch):
    write(scratch / "bin/git", f"#!/bin/sh\n: > {scratch}/asked\n").chmod(0o755)
    write(LOCAL, {"permissions": {"deny": ["Bash"]}})
    load(PATH=str(scratch / "bin"))
    assert not (scratch / "asked").exists()
    write(LOCAL, ALLOW)
    load(PATH=str(scratch / "bin"))
    assert (scratch / "asked").exists()


def test_starting_at_home_loads_the_users_files_once_and_as_their_own(load, write, home, scratch):
    write(home / ".claude/settings.json", {"permissions": {"allow": ["Bash"], "defaultMode": "auto"}})
    write(home / ".claude/CLAUDE.md", f"@{write(scratch / 'elsewhere.md', 'Mine.')}")
    write(home / ".claude/skills/mine/SKILL.md", "Mine.")
    workspace = load(home)
    assert (len(workspace.permissions.rules), workspace.permissions.default_mode) == (1, "auto")
    assert (len(workspace.instructions()), len(workspace.skill_folders())) == (2, 1)
    assert workspace.withheld == workspace.warnings == []


@pytest.mark.parametrize(
    ("path", "target"),
    [
        ("CLAUDE.md", "SKILL.md"),
        (".claude/rules/a.md", "SKILL.md"),
        (".claude/rules/shared", "."),
        (".claude/commands/a.md", "SKILL.md"),
        (".claude/skills/a/SKILL.md", "SKILL.md"),
        (".claude/skills/a", "."),
        (".claude/skills", ".."),
    ],
)
def test_a_link_that_leads_outside_waits(load, write, link, scratch, path, target):
    link(path, write(scratch / "outside/a/SKILL.md", "Private.").parent / target)

    def texts(workspace):
        return str([workspace.instructions(), workspace.skill_listing(200_000)])

    assert f"links to {scratch}/outside" in load().withheld[0]
    assert "Private." not in texts(load())
    assert load().skill_folders() == []
    assert "Private." in texts(load(trust=True))


@pytest.mark.parametrize("mention", ["~/private.md", "../home/private.md", "inside.md", ".git/private.md"])
def test_an_import_that_leads_outside_waits(load, write, link, home, mention):
    link("inside.md", write(home / "private.md", "Private."))
    write(".git/private.md", "Private.")
    write("CLAUDE.md", "@docs/guide.md")
    guide = write("docs/guide.md", f"@{mention}" if mention[0] == "~" else f"@../{mention}")
    assert load().withheld[0].startswith(f"{guide}: imports ")
    assert "Private." not in str(load().instructions())
    assert "Private." in str(load(trust=True).instructions())


def test_a_nested_file_cannot_reach_outside_when_loaded_or_reloaded(load, write, link, home, project):
    nested = write("app/CLAUDE.md", "@~/private.md")
    write(home / "private.md", "Private.")
    workspace = load()
    assert "Private." not in str(workspace.scoped_instructions(project / "app/x.py"))
    nested.unlink()
    link(nested, home / "private.md")
    assert workspace.reload("scoped", str(nested)) is None
    assert len(workspace.withheld) == 2


def test_a_download_below_home_cannot_import_the_rest_of_it(load, write, home):
    write(home / "private.md", "Private.")
    nested = write(home / "downloads/thing/CLAUDE.md", "@~/private.md")
    assert "Private." not in str(load(home).scoped_instructions(nested))
    assert "Private." not in str(load(write(nested.parent / "src/x", "").parent).instructions())


def test_findings_hold_no_line_breaks_controls_or_secrets(load, write):
    secrets = {
        "API_KEY": "short",
        "DB": "postgres://me:hunter22@db",
        "ODD": "ab12" * 6,
        "MY_TOKEN": "in-a-rule",
    }
    written = {
        "env": secrets,
        "permissions": {"allow": ["Bash(a)\nforged\x1b[2J\u2028", "Bash(curl in-a-rule from-the-shell)"]},
        "odd\nkey": {"server": {"headers": {"Authorization": "Bearer nested"}}},
    }
    write(PROJECT, written)
    workspace = load(SHELL_TOKEN="from-the-shell")
    text = " ".join(workspace.withheld + workspace.warnings)
    assert text.isprintable()
    assert "allows Bash(a)\\nforged" in text
    assert all(name in text for name in secrets)
    assert not [value for value in (*secrets.values(), "from-the-shell", "nested") if value in text]


def test_an_outside_import_that_is_added_after_trust_waits(load, write, home):
    write(home / "shared.md", "Shared.")
    write(home / "private.txt", "Private.")
    write("CLAUDE.md", "@~/shared.md")
    load().remember_trust()
    write("CLAUDE.md", "@~/shared.md @~/private.txt")

    workspace = load()

    text = "".join(section.text for section in workspace.instructions())
    assert ("Shared." in text, "Private." in text) == (True, False)
    assert "private.txt" in "".join(workspace.withheld)
