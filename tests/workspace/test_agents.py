import pytest


@pytest.fixture
def agent(write):
    def agent(name, frontmatter="", prompt="Prompt.", under="."):
        text = f"---\nname: {name}\ndescription: Use when: it fits\n{frontmatter}\n---\n{prompt}\n"
        return write(f"{under}/.claude/agents/team/file-{name}.md", "\ufeff" + text.replace("\n", "\r\n"))

    return agent


def test_a_definition_is_read_with_legacy_tools_under_their_present_names(load, agent):
    keys = "tools: Read, Task(a, b), MultiEdit, Edit, KillBash, mcp__db__*\ndisallowedTools: [LS]"
    agent("scout", f"{keys}\nmodel: inherit\nmaxTurns: 5\nskills: a, b\nbackground: yes\nmcpServers: db")
    workspace = load()
    [scout] = workspace.agents()
    assert (scout.name, scout.description, scout.prompt) == ("scout", "Use when: it fits", "Prompt.")
    assert scout.tools == ("Read", "Agent(a, b)", "Edit", "TaskStop", "mcp__db__*")
    assert (scout.disallowed_tools, scout.model, scout.max_turns) == (("Glob",), "inherit", 5)
    assert (scout.skills, scout.background, scout.mcp_servers) == (("a", "b"), True, ("db",))
    assert workspace.warnings == []


@pytest.mark.parametrize(
    ("typed", "tools"),
    [("", None), ('tools: "*"', None), ("tools: []", ()), ("allowed-tools: [Read]", ("Read",))],
)
def test_an_agent_has_every_tool_only_if_it_names_none(load, agent, typed, tools):
    agent("a", typed)
    assert load().agents()[0].tools == tools


def test_the_project_beats_the_user_and_a_plugin_has_its_own_names(
    load, agent, write, home, managed, scratch
):
    for rank, under in enumerate([home, ".", managed]):
        agent("a", prompt=f"Rank {rank}.", under=under)
        assert [each.prompt for each in load().agents()] == [f"Rank {rank}."]
    write(scratch / "kit/.claude-plugin/plugin.json", {"name": "kit"})
    write(scratch / "kit/agents/a.md", "---\nname: a\ndescription: d\n---\n")
    assert [each.name for each in load(plugin_dirs=(str(scratch / "kit"),)).agents()] == ["a", "kit:a"]


@pytest.mark.parametrize(
    ("frontmatter", "loaded", "line", "said"),
    [
        ("name: a", [], 1, "needs a description"),
        ("description: d", ["file"], 1, "has no name"),
        ("description: d\nname: a:b", [], 3, "colon"),
        ("description: d\nname: a\ntools: Bash (ls)", [], 4, "names no tool"),
        ("description: d\nname: a\npermissionMode: readonly", [], 4, "plan"),
        ("description: d\nname: a\nisolation: true", [], 4, "worktree"),
        ("description: d\nname: a\nmaxTurns: many", ["a"], 4, "maxTurns"),
        ("description: d\nname: a\nmemory: global", ["a"], 4, "user, project, local"),
        ("description: d\nname: a\ntemperature: 0", ["a"], 4, "ignored: temperature"),
    ],
)
def test_a_fault_is_named_with_its_line(load, write, frontmatter, loaded, line, said):
    path = write(".claude/agents/file.md", f"---\n{frontmatter}\n---\nPrompt.")
    workspace = load()
    assert [each.name for each in workspace.agents()] == loaded
    [warning] = workspace.warnings
    assert warning.startswith(f"{path}:{line}: ")
    assert said in warning


def test_a_key_counts_however_it_is_cased_or_joined(load, agent):
    agent("a", "Tools: Read, Bash\ndisallowed-tools: Bash\npermission_mode: Plan")
    [read] = load().agents()
    assert (read.tools, read.disallowed_tools, read.permission_mode) == (("Read", "Bash"), ("Bash",), "plan")


@pytest.mark.parametrize("hooks", ["PreToolUse: [", "PreToolUse: {comand: ./guard.sh}"])
def test_an_agent_with_a_malformed_guard_is_not_loaded(load, agent, hooks):
    agent("a", f"hooks:\n  {hooks}")
    workspace = load(trust=True)
    assert workspace.agents() == []
    assert workspace.warnings[-1].endswith("The agent is not loaded.")


def test_definitions_in_a_file_are_found_from_another_folder(load, write):
    write("team.json", {"a": {"description": "d", "prompt": "p"}})
    moved = load(agents="team.json").moved_to(write("app/x", "").parent)
    assert [each.name for each in moved.agents()] == ["a"]


def test_what_an_agent_would_run_waits_for_trust(load, agent):
    hooks = "hooks:\n  Stop:\n    - hooks: [{type: command, command: make}]"
    agent("a", f"permissionMode: acceptEdits\nmcpServers:\n  - db\n  - own: {{command: serve}}\n{hooks}")
    workspace = load()
    [gated], [whole] = workspace.agents(), load(trust=True).agents()
    assert (gated.hooks, gated.mcp_servers, gated.permission_mode) == ((), ("db",), None)
    assert (len(whole.hooks), len(whole.mcp_servers), whole.permission_mode) == (1, 2, "acceptEdits")
    assert len(workspace.withheld) == 3
