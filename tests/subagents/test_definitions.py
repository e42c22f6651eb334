"""Each field of a definition, and skills that run in a subagent."""

import json
import re
import sys
from pathlib import Path

import pytest

from clew.engine.events import Reply, Text
from clew.engine.progress import Note
from clew.engine.size.limits import Capacity
from support import mcp_servers
from support.hooks import on
from support.mcp_servers import use
from support.server import call
from support.server.cast import MAIN, agent
from support.sessions import SKIP, commit_all, handoff_in, is_running, talking, write
from support.subagents import define, driving


def notes(run):
    return "\n".join(each.text for each in run.heard if isinstance(each, Note))


@pytest.fixture
def works(run, cast):
    """Runs the type `own` through these steps, and gives its first request."""

    def through(*steps, fields=None, **options):
        cast.script(MAIN, agent("work", "own", **fields or {}), "Done.")
        cast.script("work", *steps, "Reported.")
        run(**options)
        return next(iter(cast.requests("work")), None)

    return through


def test_its_prompt_skills_and_instructions(works, run, cast, home, project):
    write(home, {".claude/skills/style/SKILL.md": "Prefer short names."})
    write(project, {"CLAUDE.md": "Indent with tabs."})
    define(home, "own", "You review code.", skills=["style", "absent"], omitClaudeMd=True, effort="low")
    first = works()
    assert "own: Use for own work" in cast.requests()[0].text
    assert first.system.startswith("You review code.")
    assert "You are Clew" not in first.system
    assert "Prefer short names.\n" in first.user_texts[-2] + "\n"
    assert "Indent with tabs." not in first.text
    assert first.body["output_config"]["effort"] == "low"
    assert "no skill named absent" in notes(run)


def test_tools_are_limited_however_they_are_called(works, cast, home, project):
    define(home, "own", tools="Read, Grep, Bash(mkdir *), NotebookEdit", disallowedTools="Grep, Read(secret)")
    write(project, {"secret": "hush"})
    refused = [
        call("Write", file_path="a", content="a"),
        use("Write", file_path="a", content="a"),
        call("Grep", pattern="hush"),
        call("Read", file_path="secret"),
        call("Bash", command="mkdir one; touch two"),
    ]
    first = works(*refused, call("Bash", command="mkdir made"))
    assert first.tools == ["Read", "Bash", "Recall", "ToolSearch", "ToolCall"]
    assert [text.startswith("Permission denied") for text in cast.results("work")] == [True] * 5 + [False]
    assert sorted(path.name for path in project.iterdir()) == ["made", "secret"]


def test_a_limit_on_read_holds_for_searches_commands_links_and_its_own_subagents(works, cast, home, project):
    define(home, "own", tools="Read(src/**), Grep, Glob, Bash(git diff *), Write(docs/**), Agent")
    write(project, {"src/a.py": "word open", "private.txt": "word hush"})
    (project / "src/link").symlink_to("../private.txt")
    refused = [
        call("Read", file_path="private.txt"),
        call("Read", file_path="src/link"),
        call("Read", file_path="src/../private.txt"),
        call("Grep", pattern="word", path="private.txt"),
        call("Bash", command="cat private.txt"),
        call("Bash", command="grep -r word"),
        call("Write", file_path="src/b.py", content="b"),
    ]
    search = call("Grep", pattern="word", output_mode="content")
    allowed = [call("Read", file_path="src/a.py"), call("Bash", command="cat src/a.py"), search]
    cast.script("inner", search + refused[0], "Looked.")
    works(
        *refused,
        *allowed,
        call("Glob", pattern="**/*"),
        call("Write", file_path="docs/a", content="a"),
        agent("inner"),
    )
    results = cast.results("work")
    assert all(" only as " in text for text in results[:7])
    assert all("word open" in text for text in (*results[7:10], cast.results("inner")[0]))
    assert "private" not in results[10]
    assert (project / "docs/a").exists()
    assert "hush" not in "".join(results + cast.results("inner"))


def test_a_resumed_one_is_still_bound_by_its_preloaded_skills(run, cast, home, project):
    write(home, {".claude/skills/careful/SKILL.md": "---\ndisallowed-tools: Write\n---\nTake care."})
    define(home, "own", skills=["careful"])
    cast.script(MAIN, agent("work", "own", name="w"), use("SendMessage", to="w", message="Write."), "Done.")
    cast.script("work", "Ready.", call("Write", file_path="a", content="a"), "Could not.")
    run()
    assert cast.results("work")[0].startswith("Permission denied")
    assert not list(project.iterdir())


def test_a_subagent_of_its_own_has_no_more_than_it(works, cast, home, project):
    define(home, "own", tools="Read, Agent(general-purpose)")
    cast.script("inner", call("Bash", command="touch made"), "Could not.")
    works(agent("inner") + agent("other", "Explore"))
    assert "only as Agent(general-purpose)" in cast.results("work")[1]
    assert "Bash" not in cast.requests("inner")[0].tools
    assert not list(project.iterdir())


def test_tools_that_resolve_to_nothing_are_an_error(works, cast, home):
    define(home, "own", tools="Hammer")
    assert works() is None
    assert "leaves it no tool. It lists: Hammer" in cast.results()[0]


@pytest.mark.parametrize(
    ("called", "written", "variable", "session", "expected"),
    [
        ("haiku", "sonnet", "fable", None, "claude-haiku"),
        (None, "sonnet", "fable", None, "claude-sonnet"),
        (None, "", "fable", None, "claude-fable"),
        (None, "inherit", "fable", None, "claude-opus"),
        (None, "", "", None, "claude-opus"),
        (None, "openai/other", "", None, "other"),
        ("haiku", "sonnet", "", "openai/test-model", "test-model"),
    ],
)
def test_the_order_of_models(works, home, env, called, written, variable, session, expected):
    define(home, "own", model=written)
    env["CLAUDE_CODE_SUBAGENT_MODEL"] = variable
    assert works(fields={"model": called}, model=session).model.startswith(expected)


def test_its_cache_is_the_short_one_unless_it_says_otherwise(run, cast, home):
    define(home, "own", experimental={"cacheTtl": "1h"})
    cast.script(MAIN, agent("long", "own") + agent("short"), "Done.")
    cast.script("long", "1")
    cast.script("short", "2")
    run(interactive=True)
    assert [bool(cast.requests(who)[0].usage.cache_write_1h) for who in (MAIN, "long", "short")] == [
        True,
        True,
        False,
    ]


def test_max_turns_and_background(works, cast, home):
    define(home, "own", maxTurns=2, background=True)
    works(*[call("Glob", pattern=f"{n}") for n in range(5)])
    assert "runs in the background" in cast.results()[0]
    assert len(cast.requests("work")) == 2
    assert "It reached its maxTurns" in cast.requests()[-1].text


def test_it_shares_the_parents_servers_and_its_own_end_with_it(run, cast, home):
    servers = mcp_servers.Project(home)
    servers.add_plain("shared")
    servers.add_plain("hidden")
    servers.behave("inline")
    entry = {
        "command": sys.executable,
        "args": [str(mcp_servers.FOLDER / "plain.py"), str(home / "server-inline.json")],
    }
    define(home, "own", tools="Read", mcpServers=["shared", {"inline": entry}])
    echo = {
        name: use(f"mcp__{name}__reply", result={"content": [{"type": "text", "text": f"from {name}"}]})
        for name in ("shared", "inline", "hidden")
    }
    alive = []
    cast.script(
        MAIN,
        agent("work", "own"),
        lambda _: alive.extend(map(is_running, servers.pids("inline"))) or echo["shared"],
        "Done.",
    )
    cast.script("work", *echo.values(), "Reported.")
    run()
    shared, inline, hidden = cast.results("work")
    assert "from shared" in shared
    assert "from inline" in inline
    assert "from hidden" not in hidden
    assert "from shared" in cast.results()[1]
    assert len(servers.pids("shared")) == 1
    assert alive == [False]
    assert "mcp__inline" not in cast.requests()[-1].text


@pytest.mark.parametrize(("scope", "place"), [("user", "agent-memory"), ("local", "agent-memory-local")])
def test_its_memory_is_its_own_and_is_written_unasked(works, cast, home, project, scope, place):
    define(home, "own", tools="Grep", memory=scope)
    original = (home if scope == "user" else project) / f".claude/{place}/own/MEMORY.md"
    write(original.parent, {"MEMORY.md": "- an old lesson\n"})

    def index(request):
        return re.search(r"memory across sessions is the folder (\S+)\. ", request.text)[1] + "/MEMORY.md"

    first = works(
        lambda request: call("Read", file_path=index(request)),
        lambda request: call("Write", file_path=index(request), content="- a new lesson\n"),
        call("Write", file_path="code.py", content="x"),
        mode="acceptEdits",
        trust=True,
    )
    assert "an old lesson" in first.text
    assert "lesson" not in cast.requests()[0].text
    assert Path(index(first)).read_text() == "- a new lesson\n"
    assert Path(index(first)).with_name(".lock").exists()
    assert original.read_text() == "- an old lesson\n"
    assert not (project / "code.py").exists()


def test_a_worktree_is_kept_only_if_it_holds_changes(run, cast, home, project):
    write(project, {"a.txt": "one"})
    commit_all(project)
    define(home, "own", isolation="worktree")
    cast.script(MAIN, agent("edit", "own") + agent("look", isolation="worktree"), "Done.")
    escape = call("Write", file_path=str(project / "b.txt"), content="b")
    cast.script("edit", call("Bash", command="echo two >a.txt"), escape, "Edited.")
    cast.script("look", call("Bash", command="pwd"), "Looked.")
    run()
    edited, looked = cast.results()
    kept = Path(re.search(r"The worktree (\S+), on branch", edited)[1])
    assert (kept / "a.txt").read_text() == "two\n"
    assert (project / "a.txt").read_text() == "one"
    assert "Also changed meanwhile" in edited
    assert str(kept) in notes(run)
    assert not (project / "b.txt").exists()
    assert "worktree" not in looked
    assert not Path(cast.results("look")[0]).exists()


def test_work_in_a_worktree_stays_in_the_handoff_and_vouches_for_nothing_here(clew, cast, project):
    write(project, {"test.sh": "exit 1"})
    commit_all(project)
    cast.script(MAIN, agent("fix", isolation="worktree"), *talking(2, 2_000), "Done.")
    cast.script("fix", call("Bash", command="echo true >test.sh"), call("Bash", command="sh test.sh"), "Ok.")
    clew("-p", "Fix it.", SKIP)
    assert "it saw nothing uncommitted" in cast.results()[0]
    kept = re.search(r"The worktree (\S+), on branch", cast.results()[0])[1]
    clew("-p", "-c", "/compact")
    clew("-p", "-c", "And?")
    handoff = handoff_in(cast.requests()[-1])
    assert f"\n- {kept} (e" in handoff
    assert re.search(r"`sh test.sh` in \S+: exit code 0 \S+, stale", handoff)


def test_isolation_outside_a_repository_fails_before_any_work(works, cast, home):
    define(home, "own", isolation="worktree")
    assert works() is None
    assert "needs a git repository" in cast.results()[0]


def test_an_untrusted_definition_loosens_nothing_and_its_missing_guard_stops_changes(
    works, run, cast, project
):
    keys = {"permissionMode": "bypassPermissions", "model": "openai/other"}
    define(project, "own", hooks={"PreToolUse": on("touch hooked")}, **keys)
    first = works(call("Write", file_path="a", content="a"), mode="acceptEdits")
    assert first.model.startswith("claude-")
    assert "waits for --trust" in cast.results("work")[0]
    assert [path.name for path in project.iterdir()] == [".claude"]
    assert "asks the model openai/other" in notes(run)


def test_definitions_from_the_command_line_outrank_files(clew, cast, home):
    define(home, "own", "From the file.")
    typed = {
        "own": {"description": 'Says "hi"', "prompt": "From the flag.", "tools": ["Read"], "maxTurns": 3}
    }
    cast.script(MAIN, agent("work", "own"), "Done.")
    cast.script("work", "Reported.")
    assert clew("-p", "Go.", "--agents", json.dumps(typed)).stdout == "Done.\n"
    (first,) = cast.requests("work")
    assert first.system.startswith("From the flag.")
    assert first.tools == ["Read", "Recall"]
    assert 'own: Says "hi"' in cast.requests()[0].text


@pytest.mark.parametrize("by_user", [False, True])
def test_a_forked_skill_keeps_its_body_and_its_grants_out_of_the_conversation(
    clew, cast, home, project, by_user
):
    keys = "description: Audits\ncontext: fork\nmodel: haiku\nallowed-tools: Bash(mkdir *)"
    write(home, {".claude/skills/audit/SKILL.md": f"---\n{keys}\n---\nInspect $ARGUMENTS closely."})
    invoking = [] if by_user else [call("Skill", skill="audit", args="the parser")]
    cast.script(MAIN, *invoking, call("Bash", command="mkdir parents"), "Done.")
    cast.script("Skill", call("Bash", command="mkdir skills"), "No faults.")
    assert clew("-p", "/audit the parser" if by_user else "Audit.", input="a piped diff").stdout == "Done.\n"

    first, last = cast.requests("Skill")[0], cast.requests()[-1]
    assert "Inspect the parser closely." in first.text
    assert first.model.startswith("claude-haiku")
    assert ("a piped diff" in first.text) == by_user
    assert "No faults." in last.text
    assert "closely" not in last.text
    assert [path.name for path in project.iterdir()] == ["skills"]


def test_a_small_model_is_offered_no_subagents_and_runs_a_forked_skill_itself(project, home, env):
    write(home, {".claude/skills/audit/SKILL.md": "---\ncontext: fork\n---\nInspect closely."})
    requests = []

    class Small:
        capacity, small = Capacity("tiny", 16_000, 1_000), True

        async def reply(self, request, report, *, patience=None):
            requests.append(request)
            return Reply((Text("Done."),))

    driving(project, env, lambda main: main.send("/audit"), given=Small())
    (only,) = requests
    assert all(tool.name != "Agent" for tool in only.preamble.tools)
    assert "Subagent" not in only.preamble.context
    assert "Inspect closely." in only.messages[-1].text
