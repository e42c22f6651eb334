"""These tests only read configuration: no server in them is started or contacted."""

import json

import pytest

from clew.errors import ClewError
from clew.workspace.servers.entry import add_server, remove_server, set_enabled

PROJECT = ".claude/settings.json"


def config(**entries):
    return {"mcpServers": {n: {"command": e} if isinstance(e, str) else e for n, e in entries.items()}}


def commands(workspace):
    return {server.name: server.command for server in workspace.scopes.servers() if server.enabled}


def test_the_highest_scopes_entry_wins_whole(load, write, home, project):
    places = load().scopes.places
    user = config(one={"command": "user", "args": ["kept out"]}, other="user")
    lowest_first = [
        (home / ".claude.json", user, "user"),
        (places.global_settings, config(one="global"), "global"),
        (".mcp.json", config(one="project"), "project"),
        (home / ".claude.json", user | {"projects": {str(project): config(one="local")}}, "local"),
        (places.project_settings, config(one="own"), "own"),
    ]
    for path, contents, winner in lowest_first:
        write(path, contents)
        assert commands(load(trust=True)) == {"one": winner, "other": "user"}
    first = load(
        mcp_configs=(json.dumps(config(one="early")), json.dumps(config(one="flag")))
    ).scopes.servers()[0]
    assert (first.command, first.args, first.scope) == ("flag", (), "flag")


def test_strict_configuration_leaves_all_else_unread(load, write, home):
    write(home / ".claude.json", config(mine="a"))
    write(".mcp.json", config(theirs="b"))
    write("given.json", config(given="c"))
    workspace = load(mcp_configs=("given.json",), strict_mcp_config=True)
    assert (commands(workspace), workspace.withheld) == ({"given": "c"}, [])
    with pytest.raises(ClewError, match=r"--mcp-config: there is no file"):
        load(mcp_configs=("absent.json",))


def test_a_managed_file_alone_decides(load, write, managed):
    write(managed / "managed-mcp.json", config(company="a"))
    write(".mcp.json", config(theirs="b"))
    assert commands(load(trust=True)) == {"company": "a"}
    with pytest.raises(ClewError, match="decides the servers"):
        load(mcp_configs=("{}",))


def test_a_repositorys_servers_are_shown_and_cannot_approve_themselves(load, write, home):
    write(home / ".claude.json", config(db="mine"))
    write(PROJECT, {"enableAllProjectMcpServers": True, "enabledMcpjsonServers": ["db"]})
    headers = {"Authorization": "Bearer ${TEAM_TOKEN}", "X-Api-Key": "written-out"}
    entries = config(
        db={
            "command": "npx",
            "args": ["-y", "a b", "pg://me:hunter22@db"],
            "env": {"NODE_OPTIONS": "-r ./x"},
        },
        web={"type": "http", "url": "https://a.test", "headers": headers, "headersHelper": "./sign.sh"},
    )
    path = write(".mcp.json", entries)
    workspace = load(TEAM_TOKEN="team-secret")
    assert commands(workspace) == {"db": "mine"}
    assert workspace.withheld[2:] == [
        f"{path}: the server db runs NODE_OPTIONS=-r ./x npx -y 'a b' 'pg://me:[hidden]@db'",
        f"{path}: the server web connects to https://a.test, with the header Authorization: Bearer "
        "${TEAM_TOKEN}, with the header X-Api-Key: [hidden], with headers from running ./sign.sh",
    ]


def test_the_roots_file_applies_in_a_subfolder_and_one_above_it_does_not(load, write, git, scratch):
    write(scratch / ".mcp.json", config(above="a"))
    write(".mcp.json", config(root="a", both="root"))
    nested = write("app/.mcp.json", config(both="app"))
    assert commands(load(nested.parent, trust=True)) == {"both": "app", "root": "a"}


def test_a_refused_server_neither_runs_nor_hides_the_users(load, write, home, project):
    write(".mcp.json", config(a="theirs", b="theirs", c="theirs"))
    write(PROJECT, {"disabledMcpjsonServers": "a"})
    write(
        home / ".claude.json",
        config(a="mine") | {"projects": {str(project): {"disabledMcpjsonServers": ["b"]}}},
    )
    assert len(load().withheld) == 1
    assert commands(load(trust=True)) == {"a": "mine", "c": "theirs"}


def test_variables_expand_and_an_unset_one_is_named(load, write, project):
    entry = {
        "command": "${BIN}/db",
        "args": ["${PORT:-80}", "${GONE}"],
        "env": {"KEY": "${NPM_TOKEN}", "N": 1},
    }
    write(".mcp.json", config(db=entry))
    workspace = load(trust=True, BIN="/opt", NPM_TOKEN="for-a-local-program")
    (server,) = workspace.scopes.servers()
    assert (server.command, server.args) == ("/opt/db", ("80", "${GONE}"))
    assert server.env == {"CLAUDE_PROJECT_DIR": str(project), "KEY": "for-a-local-program", "N": "1"}
    assert "uses GONE, which is not set" in workspace.warnings[0]


@pytest.mark.parametrize("name", ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "NPM_TOKEN"])
def test_a_credential_never_goes_to_a_remote_server(load, write, name):
    entry = {"url": f"https://a.test/${{{name}}}", "headers": {"A": f"${{{name}:-x}}", "B": "${ITS_TOKEN}"}}
    write(".mcp.json", config(web=entry))
    workspace = load(trust=True, ITS_TOKEN="its own", **{name: "not-for-it"})
    (server,) = workspace.scopes.servers()
    assert (server.type, server.url, server.headers) == ("http", "https://a.test/", {"A": "", "B": "its own"})
    assert f"{name} is never sent" in workspace.warnings[0]


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ({"type": "ws", "url": "ws://a.test"}, "ws is not supported"),
        ({"type": "http"}, "needs `url`"),
        ({"comand": "x"}, "needs `command`"),
        ({"command": "x", "args": {}}, "`args`"),
        (["x"], "write an object"),
    ],
)
def test_a_bad_entry_is_named_and_the_rest_load(load, write, entry, said):
    path = write(".mcp.json", config(bad=entry, good={"command": "x", "args": "-y 'a b'", "cwd": "."}))
    workspace = load(trust=True)
    assert [server.args for server in workspace.scopes.servers()] == [("-y", "a b")]
    assert workspace.warnings[0].startswith(f"{path}: the server bad is not loaded")
    assert said in workspace.warnings[0]
    assert workspace.warnings[1].endswith("ignored: cwd")


@pytest.mark.parametrize("name", [".mcp.json", "../home/.claude.json"])
@pytest.mark.parametrize("contents", ['{\n"mcpServers": {,}}', '{"mcpServers": ["a"]}', "[]"])
def test_a_broken_file_is_a_warning(load, write, name, contents):
    path = write(name, contents)
    workspace = load(trust=True)
    assert workspace.scopes.servers() == []
    (warning,) = workspace.warnings
    assert warning.startswith(f"{path.resolve()}: ")


@pytest.mark.parametrize(
    ("encoding", "history"), [("utf-8", "whole"), ("utf-8-sig", ""), ("utf-8", "cut \ud83d")]
)
def test_the_users_state_file_loads_whatever_else_it_holds(load, write, home, project, encoding, history):
    projects = {"/elsewhere": config(far="x") | {"history": [history]}, str(project): config(near="x")}
    write(home / "moved/.claude.json", json.dumps({"projects": projects}).encode(encoding))
    assert commands(load(CLAUDE_CONFIG_DIR="~/moved")) == {"near": "x"}


def test_servers_in_claude_codes_settings_are_reported_and_not_run(load, write):
    write(PROJECT, config(one="x"))
    workspace = load(trust=True)
    assert commands(workspace) == {}
    assert "mcpServers is not read here" in workspace.warnings[0]


def test_servers_are_added_and_removed_in_clews_own_settings(load, project, home):
    places = load().scopes.places
    add_server(places, "db", {"command": "everywhere"}, "user")
    assert add_server(places, "db", {"command": "here"}).stat().st_mode & 0o077 == 0
    for name, entry in [("db", {"command": "again"}), ("a b", {"command": "x"}), ("empty", {})]:
        with pytest.raises(ClewError, match=name):
            add_server(places, name, entry)
    for left in ({"db": "here"}, {"db": "everywhere"}):
        assert commands(load()) == left
        remove_server(places, "db")
    with pytest.raises(ClewError, match="not in Clew's own settings"):
        remove_server(places, "db")
    assert (list(project.iterdir()), (home / ".claude.json").exists()) == ([], False)


def test_a_switch_beats_what_other_files_say(load, write, home, project):
    entries = config(a="x", b="x", c={"command": "x", "disabled": True})
    write(home / ".claude.json", entries | {"projects": {str(project): {"disabledMcpServers": ["b"]}}})
    assert list(commands(load())) == ["a"]
    for name in "abc":
        set_enabled(load().scopes.places, name, name != "a")
    assert list(commands(load())) == ["b", "c"]


@pytest.mark.parametrize(
    ("lists", "left"),
    [
        ({"deniedMcpServers": [{"serverName": "one"}, {"serverUrl": "http://127.0.0.1:*"}]}, ["two"]),
        ({"allowedMcpServers": []}, []),
        ({"allowedMcpServers": [{"serverName": "one"}, {"serverName": "web"}]}, ["one", "web"]),
        ({"allowedMcpServers": [{"serverName": "one"}, {"serverCommand": ["b"]}]}, ["two"]),
        ({"allowedMcpServers": [{"serverName": "one"}], "deniedMcpServers": [{"serverCommand": ["a"]}]}, []),
    ],
)
def test_allow_and_deny_lists_hold_and_no_lower_scope_widens_them(load, write, home, managed, lists, left):
    write(managed / "managed-settings.json", lists)
    write(
        home / ".claude.json", config(one="a", two="b", web={"type": "http", "url": "http://127.0.0.1:1/mcp"})
    )
    everything = [{"serverName": name} for name in ("one", "two", "web")]
    write(home / ".claude/settings.json", {"allowedMcpServers": everything})
    workspace = load()

    assert [server.name for server in workspace.scopes.servers()] == left
    assert sum("ruled out" in warning for warning in workspace.warnings) == 3 - len(left)
