import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from clew.errors import ClewError
from clew.permissions.policy import Policy

PROJECT, LOCAL = ".claude/settings.json", ".claude/settings.local.json"
DENY = {"permissions": {"deny": ["Bash(rm *)"]}}


def rules(workspace, verdict):
    return [rule.text for rule in workspace.permissions.rules if rule.verdict == verdict]


def test_each_scope_overrides_those_below_it_and_lists_add_up(load, write, home, managed, scratch):
    own = load()
    lowest_first = [
        home / ".claude/settings.json",
        own.clew_home / "settings.json",
        PROJECT,
        LOCAL,
        own.project_folder / "settings.json",
        write(scratch / "flag.json", {}),
        managed / "managed-settings.json",
        managed / "managed-settings.d/10-first.json",
        managed / "managed-settings.d/20-second.json",
    ]
    for rank, path in enumerate(lowest_first):
        variables = {"RANK": rank, f"FROM_{rank}": "yes"}
        write(path, {"model": f"m{rank}", "env": variables, "permissions": {"deny": [f"Tool{rank}"]}})
        workspace = load(trust=True, settings=str(scratch / "flag.json"), RANK="shell")
        assert (workspace.model, workspace.env["RANK"]) == (f"m{rank}", str(rank))
        assert workspace.env["FROM_0"] == "yes"
        assert sorted(rules(workspace, "deny")) == [f"Tool{n}" for n in range(rank + 1)]


def test_settings_may_be_given_as_json(load):
    workspace = load(settings='{"model": "haiku", "effortLevel": "low", "promptCacheTtl": "1h"}')
    assert (workspace.model, workspace.effort, workspace.cache_ttl) == ("haiku", "low", "1h")


def test_the_config_variable_replaces_the_users_folder(load, write, home):
    write(home / ".claude/settings.json", {"model": "usual", **DENY})
    write(home / "other/settings.json", {"model": "moved"})
    workspace = load(CLAUDE_CONFIG_DIR="~/other")
    assert (workspace.model, workspace.permissions.rules) == ("moved", ())


def test_a_rule_knows_its_source_and_anchor(load, write, home, project):
    user, shared = write(home / ".claude/settings.json", DENY), write(PROJECT, DENY)
    found = {rule.source: rule.anchor for rule in load(allowed_tools=("Read",)).permissions.rules}
    assert found == {str(user): home / ".claude", str(shared): project, "--allowedTools": project}


def test_in_a_subfolder_the_roots_shared_file_still_forbids(load, write, git, project, home):
    shared = write(PROJECT, {"permissions": {"deny": ["Read(app/key)", "Read(.env)"], "allow": ["Edit"]}})
    write(LOCAL, {"permissions": {"allow": ["Bash"]}})
    here = load(write("app/x", "").parent, trust=True)
    policy = Policy(here.permissions, cwd=here.cwd, user_home=home, clew_home=here.clew_home)
    names = ["app/key", "app/.env", ".env", "app/x"]
    assert [name for name in names if policy.may_read(project / name)] == ["app/x"]
    assert rules(here, "allow") == ["Bash"]
    assert [line for line in here.warnings if line.startswith(f"{shared}: only its deny and ask rules")]


def test_tool_flags_split_at_commas_and_spaces_outside_parentheses(load):
    workspace = load(
        allowed_tools=("Read, Edit Bash(git log *)", "Bash(echo $(date), now)"), disallowed_tools=("Write,",)
    )
    assert rules(workspace, "allow") == ["Read", "Edit", "Bash(git log *)", "Bash(echo $(date), now)"]
    assert rules(workspace, "deny") == ["Write"]


def test_a_space_before_the_parenthesis_does_not_allow_the_whole_tool(load):
    with pytest.raises(ClewError, match=r"--allowedTools: \(ls\) names no tool"):
        load(allowed_tools=("Bash (ls)",))


def test_folders_come_from_flags_and_settings(load, write, home, scratch):
    write(home / ".claude/settings.json", {"permissions": {"additionalDirectories": ["~/notes"]}})
    assert load(add_dirs=("..",)).permissions.additional_directories == (scratch, home / "notes")


@pytest.mark.parametrize("flags", [{"add_dirs": ("absent",)}, {"settings": "absent"}])
def test_a_flag_that_names_nothing_is_an_error(load, flags):
    with pytest.raises(ClewError, match=r"^--.*absent"):
        load(**flags)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ('{\n"permissions": {\n"deny": ["Read",]}}', "line 3"),
        ("// mine\n{}", "line 1"),
        ("[]", "one JSON object"),
        (b'{"model": "caf\xe9"}', "UTF-8"),
        ('{"permissions": {"deny": ["Read"]}, "permissions": {}}', '"permissions" is given twice'),
        ({"permissions": {"deny": {"Read": True}}}, "`permissions.deny`"),
        ({"permissions": {"deny": "Bash (rm *)"}}, "names no tool"),
        pytest.param("[" * 100_000, "nested too deeply", id="nested"),
        ({"permissions": {"deny": [3]}}, "`permissions.deny[0]`"),
        ({"permissions": []}, "`permissions`"),
        ({"autoCompactEnabled": "no"}, "`autoCompactEnabled`"),
        ({"permissions": {"denny": ["Read"]}}, '"permissions.denny" is no key'),
        ({"deny": ["Read"]}, '"deny" is no key'),
        ({"Permissions": {"deny": ["Read"]}}, '"Permissions" is no key'),
        ({"PreToolUse": "./guard.sh"}, '"PreToolUse" is no key'),
        ({"sandbox": True}, "`sandbox`"),
        ({"env": {"LIST": ["a"]}}, "`env.LIST`"),
        ({"env": {"A=b": ""}}, "`env.A`"),
    ],
)
def test_a_broken_file_is_an_error_that_names_file_and_cause(load, write, contents, cause):
    path = write(PROJECT, contents)
    with pytest.raises(ClewError) as raised:
        load()
    assert str(raised.value).startswith(f"{path}: ")
    assert cause in str(raised.value)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("path", "target"),
    [(PROJECT, "gone.json"), (PROJECT, "settings.json"), (PROJECT, "."), (".claude", "gone")],
)
def test_a_file_that_cannot_be_read_is_an_error(load, link, path, target):
    link(path, target)
    with pytest.raises(ClewError, match=r"\.claude.*broken link"):
        load()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(load, write, encoding):
    write(PROJECT, json.dumps(DENY, indent=2).replace("\n", "\r\n").encode(encoding))
    assert rules(load(), "deny") == ["Bash(rm *)"]


def test_a_string_stands_for_a_list(load, write, home):
    permissions = {"deny": "Bash(rm *), Read(.env)", "allow": "Edit", "additionalDirectories": "~/my notes"}
    write(PROJECT, {"permissions": permissions, "claudeMdExcludes": "**/vendor/**"})
    assert rules(load(), "deny") == ["Bash(rm *)", "Read(.env)"]
    assert load().withheld[0].endswith(": allows Edit")
    workspace = load(trust=True)
    assert workspace.permissions.additional_directories == (home / "my notes",)
    assert workspace.scopes.joined(lambda values: values.claude_md_excludes) == ["**/vendor/**"]


def test_a_whole_number_may_have_a_point(load):
    assert load(settings='{"autoCompactWindow": 150000.0}').controls("").window == 150_000


def test_an_empty_file_holds_no_settings(load, write):
    write(PROJECT, "\n")
    assert load().permissions.rules == ()


def test_unsupported_keys_are_named_in_one_line_per_file(load, write, home):
    written = {"$schema": "x", "spinnerVerbs": {}, "language": "a", "permissions": {"later": []}}
    path = write(home / ".claude/settings.json", written | {"modelSettings": {"m": {"effortLevel": "low"}}})
    names = "spinnerVerbs, language, permissions.later, modelSettings.m.effortLevel"
    assert load().warnings == [f"{path}: not supported, so ignored: {names}"]


@pytest.mark.parametrize("path", [PROJECT, LOCAL])
@pytest.mark.parametrize("name", ["HOME", "CLEW_HOME", "CLAUDE_CONFIG_DIR", "TMPDIR", "XDG_DATA_HOME"])
def test_no_trust_lets_a_repository_move_the_users_folders(load, write, env, path, name):
    write(path, {"env": {name: "/elsewhere", "DEBUG": True}})
    workspace = load(trust=True)
    assert (workspace.env.get(name), workspace.env["DEBUG"]) == (env.get(name), "true")
    assert f"may not set {name}" in workspace.warnings[0]


@pytest.mark.parametrize("mode", ["auto", "bypassPermissions"])
def test_only_the_user_may_select_a_mode_that_skips_questions(load, write, home, mode):
    write(PROJECT, {"permissions": {"defaultMode": mode}})
    workspace = load(trust=True)
    assert workspace.permissions.default_mode is None
    assert f"may not select the mode {mode}" in workspace.warnings[0]
    write(home / ".claude/settings.json", {"permissions": {"defaultMode": mode}})
    assert load(trust=True).permissions.default_mode == mode


def test_managed_settings_can_disable_bypass(load, write, managed):
    write(managed / "managed-settings.json", {"permissions": {"disableBypassPermissionsMode": "disable"}})
    assert load().permissions.bypass_disabled


def test_managed_settings_can_keep_allow_rules_to_themselves(load, write, managed):
    only = {"allowManagedPermissionRulesOnly": True, "permissions": {"allow": ["Read"]}}
    write(managed / "managed-settings.json", only)
    write(PROJECT, {"permissions": {"allow": ["Edit"], "deny": ["WebFetch"]}})
    workspace = load(trust=True, allowed_tools=("Bash",))
    assert (rules(workspace, "allow"), rules(workspace, "deny")) == (["Read"], ["WebFetch"])


def test_always_allow_keeps_other_keys_and_other_sessions_rules(load, write, project):
    write(load().project_folder / "settings.json", {"model": "kept"})
    wanted = [f"Bash(make {n})" for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(load().always_allow, wanted * 2))
    workspace = load()
    assert (sorted(rules(workspace, "allow")), workspace.model) == (wanted, "kept")
    assert list(project.iterdir()) == []


def test_a_data_folder_that_cannot_be_written_names_the_fix(load, write):
    workspace = load(CLEW_HOME=str(write("a-file", "")))
    with pytest.raises(ClewError, match="set CLEW_HOME"):
        workspace.always_allow("Read")
    with pytest.raises(ClewError, match="set CLEW_HOME"):
        workspace.remember_trust()
