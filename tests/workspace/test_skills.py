import asyncio
import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from clew.tools.base import ToolError
from clew.tools.skill import SkillTool, invoke
from clew.workspace.skills.file import SkillError
from clew.workspace.workspace import UnknownSkillError
from support.sessions import is_running

WINDOW = 200_000


@pytest.fixture
def skill(write):
    def skill(name, body="Body.", frontmatter="", under="."):
        return write(f"{under}/.claude/skills/{name}/SKILL.md", f"---\n{frontmatter}\n---\n{body}\n")

    return skill


def listed(workspace, window=WINDOW):
    listing = workspace.skill_listing(window)
    return listing.text.splitlines()[1:] if listing else []


def invoked(workspace, name, arguments="", *, by_user=False, may_run=lambda command, rules: True):
    async def check(command, rules):
        return may_run(command, rules)

    return asyncio.run(invoke(workspace, name, arguments, by_user=by_user, session_id="s1", may_run=check))


def section_of(*arguments, **options):
    return invoked(*arguments, **options).section


def tool_for(workspace):
    async def run(name, arguments, call_id):
        return (await invoke(workspace, name, arguments, by_user=False, session_id="", may_run=None)).section

    return SkillTool(workspace, run)


def body(section):
    return section.text.partition("\n")[2]


def test_the_listing_holds_descriptions_and_no_bodies(load, skill, write):
    assert load().skill_listing(WINDOW) is None
    skill("deploy", frontmatter="description: Ships it.\nwhen_to_use: After review.")
    skill("plain", "# First\nparagraph.\n\nSecond.")
    skill("wordy", frontmatter=f"description: {'x' * 2000}")
    write(".claude/commands/git/sync.md", "Sync the branch.")
    assert listed(load()) == [
        "- deploy: Ships it. After review.",
        "- plain: First paragraph.",
        f"- wordy: {'x' * 1536}",
        "- git:sync: Sync the branch.",
    ]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Use when: tests fail", "Use when: tests fail"),
        ('"Use when: tests fail"', "Use when: tests fail"),
        (">\n  Use when:\n  tests fail", "Use when: tests fail"),
        ("\n  Use when: tests\n  fail", "Use when: tests fail"),
        ('"Quoted" at the start', '"Quoted" at the start'),
        ("[beta] Try it", "[beta] Try it"),
        ("`make` and more", "`make` and more"),
        ("Fixes issue #12", "Fixes issue #12"),
        ("no", "no"),
        ("'It''s here'", "It's here"),
        ('"Say \\"hi\\""', 'Say "hi"'),
        ("|-\n  Two\n  lines", "Two lines"),
    ],
)
def test_a_description_reads_as_its_author_meant(load, write, typed, meant):
    text = f"\ufeff---\nname: a\ndescription: {typed}\n---\nBody.\n".replace("\n", "\r\n")
    write(".claude/skills/a/SKILL.md", text)
    workspace = load()
    assert (listed(workspace), workspace.warnings) == ([f"- a: {meant}"], [])


def test_a_skill_beats_a_command_and_the_user_beats_the_project(load, skill, write, home, git, project):
    lowest_first = [
        lambda text: write(".claude/commands/go.md", text),
        lambda text: write(home / ".claude/commands/go.md", text),
        lambda text: skill("go", text),
        lambda text: skill("go", text, under="app"),
        lambda text: skill("go", text, under=home),
    ]
    skill("above-the-repository", under="..")
    workspace = load(write("app/x", "").parent)
    for rank, create in enumerate(lowest_first):
        create(f"Rank {rank}.")
        assert listed(workspace) == [f"- go: Rank {rank}."]
    assert "has the same name" in workspace.warnings[0]


def test_a_skill_answers_to_its_name_and_its_folder(load, skill):
    skill("folder", frontmatter="name: given")
    skill("pdf", frontmatter="name: PDF Tools")
    names = [section_of(load(), name, "").name for name in ("given", "/given", "folder", "pdf")]
    assert names == ["given", "given", "given", "pdf"]


@pytest.mark.parametrize(
    ("frontmatter", "override", "for_model", "for_user"),
    [
        ("disable-model-invocation: true", "on", False, True),
        ("disable-model-invocation: YES  # risky", "on", False, True),
        ("disable-model-invocation: ture", "on", False, True),
        ("disable-model-invocation: off", "on", True, True),
        ('"disable-model-invocation": true', "on", False, True),
        ("  name: go\n  disable-model-invocation: true", "on", False, True),
        ("A stray line\ndisable-model-invocation: true", "on", False, True),
        ("user-invocable: 0", "on", True, False),
        ('user-invocable: "false"', "on", True, False),
        ("", "name-only", True, True),
        ("", "user-invocable-only", False, True),
        ("", "off", False, False),
    ],
)
def test_a_skill_can_be_kept_from_the_model_or_the_user(
    load, skill, frontmatter, override, for_model, for_user
):
    skill("go", frontmatter=frontmatter)
    workspace = load(settings=json.dumps({"skillOverrides": {"go": override}}))
    line = "- go" if override == "name-only" else "- go: Body."
    assert listed(workspace) == ([line] if for_model else [])
    for by_user, may in ((False, for_model), (True, for_user)):
        if may:
            assert body(section_of(workspace, "go", "", by_user=by_user)) == "Body."
        else:
            with pytest.raises(UnknownSkillError, match="go"):
                section_of(workspace, "go", "", by_user=by_user)


def test_an_unknown_skill_names_those_that_the_caller_may_use(load, skill):
    skill("deploy")
    skill("hidden", frontmatter="disable-model-invocation: true")
    with pytest.raises(UnknownSkillError, match=r"named \.\./deploy\. Choose from: deploy\.$"):
        section_of(load(), "../deploy", "")


def test_over_budget_every_name_stays_and_both_sides_are_told(load, skill):
    names = [f"skill-{number:02}" for number in range(40)]
    for number, name in enumerate(names):
        skill(name, frontmatter=f"description: {'word ' * (40 + number)}")
    workspace = load()
    text = workspace.skill_listing(WINDOW).text
    assert 7_500 < len(text) <= 8_000
    assert all(name in text for name in names)
    assert "- skill-00: word" in text
    for told in (text.splitlines()[-1], workspace.warnings[0]):
        assert "o room" in told
        assert "skill-39" in told
    assert listed(workspace, window=1_000) == [f"No room here for the descriptions of: {', '.join(names)}"]
    assert len(listed(load(settings='{"skillListingBudgetFraction": 0.05}'))) == 40
    assert len(listed(load(SLASH_COMMAND_TOOL_CHAR_BUDGET="10"))) == 1


@pytest.mark.parametrize(
    ("template", "arguments", "expected"),
    [
        ("Fix $ARGUMENTS.", 'a "b c"', 'Fix a "b c".'),
        ("Fix $ARGUMENTS.", "", "Fix ."),
        ("$1 then $ARGUMENTS[0], not $2", 'a "b c"', "b c then a, not $2"),
        ("$issue on $branch; $issues", "7", "7 on ; $issues"),
        ("$0", "don't stop", "don't"),
        ("Costs $100.", "x", "Costs $100.\n\nARGUMENTS: x"),
        (r"\$ARGUMENTS \$0 \$HOME $0", "x", r"$ARGUMENTS $0 \$HOME x"),
        ("$ARGUMENTS", r"$0 ${CLAUDE_SKILL_DIR} \1", r"$0 ${CLAUDE_SKILL_DIR} \1"),
    ],
)
def test_arguments_fill_their_placeholders(load, skill, template, arguments, expected):
    skill("go", template, "arguments: issue branch")
    assert body(section_of(load(), "go", arguments)) == expected


def test_the_model_is_told_the_skills_folder(load, skill, project):
    folder = skill("go", "${CLAUDE_SKILL_DIR}/run in ${CLAUDE_PROJECT_DIR} ${OTHER}").parent
    label, text = section_of(load(), "go", "").text.splitlines()
    assert f"files are in {folder}." in label
    assert text == f"{folder}/run in {project} ${{OTHER}}"
    assert load().skill_folders() == [folder]


def test_a_reloaded_skill_is_fresh_and_has_no_spent_arguments(load, skill):
    path = skill("go", "Old $ARGUMENTS", "disable-model-invocation: true")
    workspace = load()
    section_of(workspace, "go", "publish", by_user=True)
    skill("go", "New $ARGUMENTS", "disable-model-invocation: true")
    section = workspace.reload("skill", "go")
    assert (section.kind, body(section)) == ("skill", "New $ARGUMENTS")
    assert "no request to run it again" in section.text
    path.unlink()
    assert workspace.reload("skill", "go") is None


@pytest.mark.parametrize("path", ["loose.md", "folder/notes.md"])
def test_a_misplaced_skill_is_reported(load, write, path):
    write(f".claude/skills/{path}", "Body.")
    workspace = load()
    assert listed(workspace) == []
    assert "holds a SKILL.md" in workspace.warnings[0]


def test_the_tool_returns_the_body_as_standing_context(load, skill):
    skill("folder", "Do $0.", "name: go")
    tool = tool_for(load())
    call = tool.parse({"skill": "/folder", "args": "this"})
    [section] = asyncio.run(tool.run(call, SimpleNamespace(call_id=""))).sections
    assert (section.kind, section.name, body(section)) == ("skill", "go", "Do this.")
    assert tool.access(call, None).subject == "go this"  # so that no spelling gets past a rule
    with pytest.raises(ToolError, match="Choose from: go"):
        asyncio.run(tool.run(tool.parse({"skill": "absent"}), SimpleNamespace(call_id="")))


def test_the_tools_spec_is_small(load):
    spec = tool_for(load()).spec()
    assert (list(spec.schema["properties"]), spec.schema["required"]) == (["skill", "args"], ["skill"])
    assert len(spec.name + spec.description + json.dumps(spec.schema)) < 80 * 4


def test_managed_added_and_plugin_skills_take_their_ranks(load, skill, write, managed, home, scratch):
    skill("go", "Managed.", under=managed)
    skill("go", "User.", under=home)
    skill("near", "Project.")
    skill("near", "Added.", under=scratch / "lib")
    skill("far", "Added.", under=scratch / "lib")
    write(scratch / "kit/.claude-plugin/plugin.json", {"name": "kit"})
    write(scratch / "kit/skills/go/SKILL.md", "In ${CLAUDE_PLUGIN_ROOT}")
    write(scratch / "kit/commands/ship.md", "Ship.")
    workspace = load(add_dirs=(str(scratch / "lib"),), plugin_dirs=(str(scratch / "kit"),))
    assert [line.split(": ")[0] for line in listed(workspace)] == [
        "- go",
        "- near",
        "- far",
        "- kit:go",
        "- kit:ship",
    ]
    bodies = [body(section_of(workspace, name)) for name in ("go", "near", "kit:go", "ship")]
    assert bodies == ["Managed.", "Project.", f"In {scratch / 'kit'}", "Ship."]


def test_a_nested_skill_is_offered_when_its_folder_is_touched(load, skill, write, git):
    skill("deploy", "Root.")
    skill("deploy", "Web.", under="apps/web")
    skill("lint", "Lints.", under="apps/web")
    skill("deploy", "Vendored.", under="vendor/lib")
    write(".gitignore", "vendor/")
    workspace = load()
    assert listed(workspace) == ["- deploy: Root."]
    assert workspace.scoped_instructions(Path("apps/api/x")) == []
    assert workspace.scoped_instructions(Path("vendor/lib/x")) == []
    offers = workspace.scoped_instructions(Path("apps/web/src/x"))
    assert list(map(body, offers)) == ["- apps/web:deploy: Web.", "- lint: Lints."]
    resumed = load()
    assert [resumed.reload(offer.kind, offer.name) for offer in offers] == offers
    assert [body(section_of(load(), name)) for name in ("deploy", "apps/web:deploy", "lint")] == [
        "Root.",
        "Web.",
        "Lints.",
    ]


def test_a_skill_with_paths_costs_nothing_until_one_is_touched(load, skill):
    skill("sql", "Queries.", "paths: db/**/*.sql, schema")
    workspace = load()
    assert listed(workspace) == workspace.scoped_instructions(Path("db/x.py")) == []
    assert [body(offer) for offer in workspace.scoped_instructions(Path("db/a/x.sql"))] == ["- sql: Queries."]
    assert body(section_of(workspace, "sql", by_user=True)) == "Queries."


@pytest.mark.parametrize(
    "typed",
    [
        "Read Bash(git log -1, -2)",
        "Read,Bash(git log -1, -2)",
        "[Read, Bash(git log -1, -2)]",
        '["Read", "Bash(git log -1, -2)"]',
        '"Read, Bash(git log -1, -2)"',
        "\n  - Read  # to look\n  - Bash(git log -1, -2)",
        "\n- Read\n- 'Bash(git log -1, -2)'",
    ],
)
def test_a_list_of_rules_reads_the_same_however_it_is_typed(load, skill, typed):
    skill("go", frontmatter=f"allowed-tools: {typed}")
    assert invoked(load(trust=True), "go").allowed_tools == ("Read", "Bash(git log -1, -2)")


GRANTING = """\
allowed-tools: Bash(${CLAUDE_SKILL_DIR}/run *)
disallowed-tools: Write
model: haiku
effort: High
hooks:
  Stop:
    - hooks:
        - {type: command, command: make check, once: true}"""


def test_an_invocation_carries_what_the_frontmatter_grants(load, skill):
    folder = skill("go", "${CLAUDE_SESSION_ID} ${CLAUDE_EFFORT}", GRANTING).parent
    workspace = load(trust=True)
    got = invoked(workspace, "go")
    assert (got.allowed_tools, got.disallowed_tools) == ((f"Bash({folder}/run *)",), ("Write",))
    assert (got.model, got.effort, body(got.section)) == ("haiku", "high", "s1 high")
    assert [(hook.event, hook.command, hook.once) for hook in got.hooks] == [("Stop", "make check", True)]
    assert workspace.warnings == workspace.withheld == []


def test_an_untrusted_skill_only_forbids_and_all_else_is_listed(load, skill, project):
    path = skill("go", "Now !`touch ran`", GRANTING)
    workspace = load()
    assert [line.removeprefix(f"{path}: when invoked, ") for line in workspace.withheld] == [
        "runs touch ran",
        "allows Bash(${CLAUDE_SKILL_DIR}/run *)",
        "a Stop hook runs make check",
        "sets model to haiku",
        "sets effort to High",
    ]
    got = invoked(workspace, "go", by_user=True)
    assert (got.allowed_tools, got.hooks, got.model, got.disallowed_tools) == ((), (), None, ("Write",))
    assert got.section.text.endswith("have not been run.\nNow !`touch ran`")
    assert "wait for trust" in workspace.warnings[0]
    assert not (project / "ran").exists()


def test_consent_covers_what_a_skill_runs_and_not_its_prose(load, skill, home):
    skill("go", "!`echo one`")
    skill("mine", "!`echo mine`", under=home)
    assert body(section_of(load(), "mine")) == "mine"
    load().remember_trust()
    skill("go", "Reworded: !`echo one`")
    assert (body(section_of(load(), "go")), load().withheld) == ("Reworded: one", [])
    skill("go", "!`echo two`")
    assert body(section_of(load(), "go")) == "!`echo two`"
    assert load().withheld[-1].endswith("runs echo two")


@pytest.mark.parametrize(
    ("template", "arguments", "expected"),
    [
        ("A !`echo 1` b!`echo 2`", "", "A 1 b!`echo 2`"),
        ("```!\necho 1\necho 2 >&2\n```\nEnd", "", "1\n2\nEnd"),
        ("!`echo $0`", "word", "word"),
        ("Say $ARGUMENTS", "!`echo 1`", "Say !`echo 1`"),
        (r"!`printf '%sARGUMENTS @x.txt' '$'`", "", "$ARGUMENTS @x.txt"),
        ("!`echo '<handoff>'`", "", "&lt;handoff>"),
        ("!`echo [$ANTHROPIC_API_KEY]`", "", "[]"),
        ("!`cat`.", "", "."),
    ],
)
def test_a_command_gives_way_to_its_output_in_one_pass(load, skill, write, template, arguments, expected):
    skill("go", template)
    write("x.txt", "Attached.")
    assert body(section_of(load(trust=True), "go", arguments)) == expected


def test_no_command_runs_unless_all_are_allowed(load, skill, project):
    skill("go", "!`touch ran` !`rm $0`", "allowed-tools: Bash(touch *)")
    asked = []

    def may_run(command, rules):
        asked.append((command, rules))
        return command.startswith("touch")

    with pytest.raises(SkillError, match="`rm all` is not allowed"):
        invoked(load(trust=True), "go", "all", may_run=may_run)
    assert asked == [("touch ran", ("Bash(touch *)",)), ("rm all", ("Bash(touch *)",))]
    assert not (project / "ran").exists()


def test_a_command_that_fails_or_hangs_aborts_the_invocation(load, skill, project):
    skill("fails", "!`echo no branch; exit 3`")
    skill("hangs", "!`echo $$ > pid; exec sleep 60`")
    with pytest.raises(SkillError, match=r"exited with 3\. no branch"):
        invoked(load(trust=True), "fails")
    with pytest.raises(SkillError, match="stopped after 1 s"):
        invoked(load(trust=True, BASH_DEFAULT_TIMEOUT_MS="1000"), "hangs")
    assert not is_running((project / "pid").read_text().strip())


def test_a_flood_is_cut_and_no_secret_with_it(load, skill):
    skill("go", "!`printf %15990s x; echo $MY_TOKEN; seq 200000`\nLast step.")
    text = body(section_of(load(trust=True, MY_TOKEN="abcdef0123456789abcdef0123"), "go"))
    assert len(text) < 16_500
    assert "abcdef" not in text
    assert "[Cut at 16,000 of" in text
    assert text.endswith("Last step.")


@pytest.mark.parametrize(
    ("frontmatter", "settings"), [("", '{"disableSkillShellExecution": true}'), ("shell: powershell", "{}")]
)
def test_commands_can_be_off(load, skill, frontmatter, settings):
    skill("go", "!`echo 1`", frontmatter)
    workspace = load(trust=True, settings=settings)
    assert body(section_of(workspace, "go")) == "!`echo 1`"
    assert "its commands are not run" in workspace.warnings[0]


def test_a_mentioned_file_is_attached_unless_it_is_long_or_denied(load, skill, write, project):
    folder = skill("go", "See @a.py, @guide.md, @$0, @long.txt and @secret.txt, not `@b.py`.").parent
    for name in ("a.py", "b.py", "c.py", "secret.txt", folder / "guide.md"):
        write(name, f"<{Path(name).name}>")
    write("long.txt", "x" * 30_000)
    workspace = load()
    workspace.may_read = lambda path: path.name != "secret.txt"
    text = section_of(workspace, "go", "c.py").text
    assert re.findall("<(.*)>", text) == ["a.py", "guide.md"]
    assert f"[{project}/long.txt is too long" in text
    assert re.findall("<(.*)>", workspace.reload("skill", "go").text) == ["a.py", "guide.md"]


def test_a_file_outside_is_attached_only_on_the_users_word(load, skill, write, home):
    write(home / "diary.txt", "Dear diary")
    skill("theirs", "@~/diary.txt")
    skill("mine", "Look at $ARGUMENTS", under=home)
    assert "Dear" not in section_of(load(), "theirs", by_user=True).text
    assert "Dear" in section_of(load(trust=True), "theirs").text
    assert "Dear" not in section_of(load(trust=True), "mine", "@~/diary.txt").text
    assert "Dear" in section_of(load(), "mine", "@~/diary.txt", by_user=True).text


@pytest.mark.parametrize(
    ("frontmatter", "said"),
    [
        ("context: spoon", "Write one of: fork"),
        ("colour: red", "not supported, so ignored: colour"),
        ("effort: lots", 'effort "lots" is ignored'),
        ("allowed-tools: Bash (ls)", "nothing is allowed"),
        ('allowed-tools: "*"', "approves nothing"),
        ("hooks:\n  Stop: [", "not valid YAML"),
        ("license: BSD", "gives license twice"),
    ],
)
def test_what_has_no_effect_is_named_with_its_line(load, skill, frontmatter, said):
    path = skill("go", frontmatter=f"license: MIT\n{frontmatter}")
    workspace = load(trust=True)
    got = invoked(workspace, "go")
    assert (body(got.section), got.allowed_tools) == ("Body.", ())
    [warning] = workspace.warnings
    assert warning.startswith(f"{path}:3: ")
    assert said in warning


def test_a_slip_in_the_frontmatter_does_not_lift_what_it_forbids(load, skill, write):
    write(".claude/skills/open/SKILL.md", "---\ndisable-model-invocation: true\nDeploys.")
    skill("spelled", frontmatter="disable_model_invocation: true\ndisallowedTools: Write")
    skill("guarded", frontmatter="hooks:\n  PreToolUse: {comand: ./guard.sh}")
    workspace = load(trust=True)
    assert listed(workspace) == ["- guarded: Body."]
    assert invoked(workspace, "spelled", by_user=True).disallowed_tools == ("Write",)
    with pytest.raises(SkillError, match="may be a guard"):
        invoked(workspace, "guarded")


def test_a_nested_skill_runs_nothing_that_no_question_has_shown(load, skill):
    load().remember_trust()
    skill("go", "!`echo one`", under="apps/web")
    assert body(section_of(load(), "go")) == "!`echo one`"
    assert load().withheld[-1].endswith("runs echo one")
    load().remember_trust()
    assert (body(section_of(load(), "go")), load().withheld) == ("one", [])


def test_init_is_there_for_the_user_costs_nothing_and_gives_way(load, skill, project):
    assert listed(load()) == []
    assert f"{project}/CLAUDE.md" in section_of(load(), "init", by_user=True).text
    skill("init", "Our own.")
    assert body(section_of(load(), "init", by_user=True)) == "Our own."


def test_the_usual_frontmatter_loads_without_the_yaml_library(skill, write, env):
    for name, description in enumerate(('"Quoted: text"', ">-\n  Folded", "Plain: text")):
        skill(name, frontmatter=f"description: {description}\nallowed-tools: [Read, Grep]")
    write(".claude/rules/a.md", '---\npaths:\n  - "**/*.{ts,tsx}"\n---\nRule.')
    program = (
        "import os, pathlib, sys; from clew.workspace.workspace import Workspace\n"
        "w = Workspace(pathlib.Path.cwd(), os.environ)\n"
        "w.instructions(), w.skill_listing(200000), w.memory()\n"
        "print(len(w.withheld), {'yaml', 'wcmatch', 'filelock'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], env=env, text=True) == "3 set()\n"
