import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

from clew.workspace.instructions import Origin


def bodies(sections):
    return [section.text.partition("\n")[2] for section in sections]


def rule(paths, body="Scoped."):
    return f"---\npaths:{paths}\n---\n{body}\n"


def test_files_load_from_the_widest_scope_to_the_narrowest(load, write, home, managed):
    paths = [
        managed / "CLAUDE.md",
        home / ".claude/CLAUDE.md",
        home / ".claude/rules/mine.md",
        home / "CLAUDE.md",
        home / "code/CLAUDE.md",
        home / "code/.claude/CLAUDE.md",
        home / "code/.claude/rules/deep/a.md",
        home / "code/.claude/rules/z.md",
        home / "code/CLAUDE.local.md",
        home / "code/app/CLAUDE.md",
    ]
    for number, path in enumerate(paths):
        write(path, f"Rule {number}.\n")
    write(home / "code/app/below/CLAUDE.md", "Not yet.")
    sections = load(home / "code/app").instructions()
    assert [(section.kind, section.name) for section in sections] == [("instructions", str(p)) for p in paths]
    assert sections[0].text == f"Instructions from {paths[0]}:\nRule 0."


def test_an_edit_is_seen_at_the_next_call(load, write):
    workspace = load()
    for text in ("Old.", "New."):
        write("CLAUDE.md", text)
        assert bodies(workspace.instructions()) == [text]


def test_only_managed_settings_may_hold_instructions(load, write, managed):
    write(managed / "managed-settings.json", {"claudeMd": "Policy."})
    workspace = load(settings='{"claudeMd": "Other."}')
    assert bodies(workspace.instructions()) == ["Policy."]
    assert "managed settings only" in workspace.warnings[0]


@pytest.mark.parametrize("rival", ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", "../CLAUDE.md"])
def test_agents_md_loads_only_where_there_is_no_claude_md(load, write, project, rival):
    write("AGENTS.md", "Agents.")
    write("app/AGENTS.md", "Nested.")
    assert bodies(load().instructions()) == ["Agents."]
    assert bodies(load().scoped_instructions(project / "app/x")) == ["Nested."]
    write(rival, "Claude.")
    assert bodies(load().instructions()) == ["Claude."]
    assert load().scoped_instructions(project / "app/x") == []


def test_the_users_file_and_rules_do_not_displace_agents_md(load, write, home):
    write(home / ".claude/CLAUDE.md", "Mine.")
    write(home / "code/.claude/rules/a.md", "Rule.")
    write(home / "code/AGENTS.md", "Agents.")
    assert bodies(load(home / "code").instructions()) == ["Mine.", "Agents.", "Rule."]


@pytest.mark.parametrize(
    ("choice", "expected"),
    [("claude-md-and-agents-md", ["Claude.", "Agents."]), ("claude-md", ["Claude."]), ("managed-only", [])],
)
def test_the_user_but_not_the_repository_may_choose_the_instruction_files(load, write, choice, expected):
    write("CLAUDE.md", "Claude.")
    write("AGENTS.md", "Agents.")
    settings = {"pluginConfigs": {"cc-plugin-agents-md@builtin": {"options": {"instructionFiles": choice}}}}
    assert bodies(load(settings=json.dumps(settings)).instructions()) == expected
    write(".claude/settings.json", settings)
    assert bodies(load(trust=True).instructions()) == ["Claude."]


@pytest.mark.parametrize(
    "text",
    [r"@docs/a\ b.md", "See @docs/a.md.", "(@docs/a.md)", "**@./docs/a.md**", "@docs/a.md#top"],
)
def test_an_import_may_stand_in_a_sentence(load, write, text):
    write("docs/a.md", "Imported.")
    write("docs/a b.md", "Imported.")
    write("CLAUDE.md", text)
    workspace = load()
    assert bodies(workspace.instructions()) == [text, "Imported."]
    assert workspace.warnings == []


@pytest.mark.parametrize(
    "text",
    [
        "`@a.md`",
        "```\n@a.md\n```",
        "- item\n  ~~~sh\n  @a.md\n  ~~~",
        "````\n```\n@a.md\n```\n````",
        "<!-- @a.md -->\nText.",
        "me@a.md",
        "@alice uses @scope/package, @/components and @pytest.fixture",
        "@" + "x" * 5000,
        "@a\0b",
    ],
    ids=range(9),
)
def test_code_comments_and_names_import_nothing(load, write, text):
    write("a.md", "Imported.")
    write("CLAUDE.md", text)
    workspace = load()
    assert (len(workspace.instructions()), workspace.warnings) == (1, [])


def test_an_imported_source_file_is_given_as_it_is(load, write):
    source = "---\nkey: value\n---\n<!-- kept -->\n@CLAUDE.local.md @absent.md"
    write("page.html", source)
    write("CLAUDE.md", "@page.html")
    workspace = load()
    assert (bodies(workspace.instructions())[1], workspace.warnings) == (source, [])


def test_imports_stop_after_four_hops_and_say_so(load, write, project):
    write("CLAUDE.md", "@1.md")
    for hop in range(1, 6):
        write(f"{hop}.md", f"@{hop + 1}.md")
    workspace = load()
    assert Path(workspace.instructions()[-1].name).name == "4.md"
    assert workspace.warnings == [f"{project}/5.md: not loaded, as it is over 4 imports deep."]


def test_cycles_and_links_give_no_file_twice(load, write, link):
    write("AGENTS.md", "@docs/a.md")
    write("docs/a.md", "@../CLAUDE.md @../.claude/rules/r.md")
    write(".claude/rules/r.md", "Rule.")
    link("CLAUDE.md", "AGENTS.md")
    link(".claude/rules/again", ".")
    workspace = load()
    assert [Path(section.name).name for section in workspace.instructions()] == ["CLAUDE.md", "a.md", "r.md"]
    assert workspace.warnings == []


def test_block_comments_go_except_in_code(load, write):
    kept = "Inline <!-- stays -->\n```html\n<!-- stays -->\n```\n<!-- never closed\nLast."
    write("CLAUDE.md", f"First.\n<!-- goes\n```\n-->\n<!-- goes --> {kept}")
    write("CLAUDE.local.md", "<!-- nothing else -->\n")
    assert bodies(load().instructions()) == [f"First.\n{kept}"]


def test_excludes_spare_only_the_managed_file(load, write, home, managed, project):
    write(managed / "CLAUDE.md", "Managed.")
    write("CLAUDE.md", "Excluded.")
    write("app/CLAUDE.md", "Excluded.")
    write("CLAUDE.local.md", "Local.")
    write(home / ".claude/rules/a.md", "Excluded.")
    write(home / ".claude/settings.json", {"claudeMdExcludes": ["**/CLAUDE.md"]})
    workspace = load(settings='{"claudeMdExcludes": ["~/.claude/rules/**"]}')
    assert bodies(workspace.instructions()) == ["Managed.", "Local."]
    assert workspace.scoped_instructions(project / "app/x") == []


def test_the_variable_turns_all_instructions_off(load, write):
    write("CLAUDE.md", "Root.")
    nested = write("app/CLAUDE.md", "Nested.")
    workspace = load(CLAUDE_CODE_DISABLE_CLAUDE_MDS="1")
    assert workspace.instructions() == workspace.scoped_instructions(nested) == []
    assert workspace.reload("scoped", str(nested)) is None


def test_each_file_that_cannot_load_is_named_once_with_its_cause(load, write, link, project):
    write("CLAUDE.md", "First.\n\nSee @docs/gone.md")
    write(".claude/rules/huge.md", "x" * (4 * 1024 * 1024 + 1))
    write(".claude/rules/latin.md", b"menu\ncaf\xe9")
    link(".claude/rules/broken.md", "gone")
    link(".claude/rules/broken", "gone")
    link(".claude/rules/loop.md", "loop.md")
    (project / "CLAUDE.local.md").mkdir()
    workspace = load()
    assert workspace.instructions() == workspace.instructions()
    _, huge, latin = workspace.instructions()
    assert "not UTF-8, so none of it is loaded" in latin.text
    assert huge.text.endswith("over 4 MiB, so none of it is loaded. Use Grep or Read on it.]")
    said = {Path(line.partition(": ")[0]).name: line for line in workspace.warnings}
    causes = {
        "CLAUDE.md:3": "@docs/gone.md",
        "huge.md": "4 MiB",
        "latin.md:2": "UTF-8",
        "loop.md": "cannot be read",
    }
    causes |= {"broken.md": "broken link", "broken": "broken link", "CLAUDE.local.md": "not a file"}
    assert len(workspace.warnings) == len(causes)
    assert all(cause in said[name] for name, cause in causes.items())


def test_touching_a_file_brings_the_instructions_and_rules_of_its_folders(load, write, project):
    write("CLAUDE.md", "Root. @app/known.md")
    write("app/known.md", "Known.")
    write("app/CLAUDE.md", "@known.md @more.md")
    write("app/more.md", "More.")
    write("app/.claude/rules/always.md", "Always.")
    write("app/.claude/rules/python.md", rule(" web/*.py", "Python."))
    write("app/.claude/rules/rust.md", rule(" web/*.rs", "Rust."))
    write("app/web/CLAUDE.local.md", "Web.")
    write("other/CLAUDE.md", "Other.")
    workspace = load()
    sections = workspace.scoped_instructions(project / "app/web/new.py")
    assert bodies(sections) == ["@known.md @more.md", "More.", "Always.", "Python.", "Web."]
    assert [load().reload("scoped", section.name) for section in sections] == sections
    assert workspace.scoped_instructions(project / "app/../x.py") == []
    assert workspace.scoped_instructions(project.parent / "project-two/app/x.py") == []


def test_two_links_to_one_nested_file_give_one_section(load, write, link, project):
    link("b/CLAUDE.md", write("a/CLAUDE.md", "Shared."))
    workspace = load()
    assert (
        workspace.scoped_instructions(project / "a/x") == workspace.scoped_instructions(project / "b/x") != []
    )


def test_a_path_through_a_link_to_the_project_still_counts(load, write, link, scratch, project):
    write("app/CLAUDE.md", "Nested.")
    link(scratch / "alias", project)
    assert bodies(load(scratch / "alias").scoped_instructions(scratch / "alias/app/x")) == ["Nested."]


def test_reload_reads_the_disk_afresh(load, write, project):
    path = write(".claude/rules/a.md", rule(" '*.py'", "Old."))
    workspace = load()
    [section] = workspace.scoped_instructions(project / "x.py")
    write(path, rule(" '*.py'", "New."))
    assert workspace.reload("scoped", section.name).text == section.text.replace("Old.", "New.")
    path.unlink()
    assert workspace.reload("scoped", section.name) is None


@pytest.mark.parametrize(
    ("pattern", "hit", "miss"),
    [
        ("*.md", "README.md", "docs/a.md"),
        ("**/*.ts", "a.ts", "a.tsx"),
        ("**/*.yml", ".github/ci.yml", "ci.yaml"),
        ("src/**/*.{ts,tsx}", "src/a/b.tsx", "lib/src/b.ts"),
        ("./src/**", "src/a", "srcs/a"),
        ("src/", "src/a/b", "srcs/a"),
        ("src", "src/a/b", "lib/src"),
        ("src/**, !**/*.test.ts", "src/a.ts", "src/a.test.ts"),
    ],
)
def test_a_rule_with_paths_waits_for_a_matching_file(load, write, project, pattern, hit, miss):
    write(".claude/rules/a.md", rule(f' "{pattern}"'))
    workspace = load()
    assert workspace.instructions() == workspace.scoped_instructions(project / miss) == []
    assert bodies(workspace.scoped_instructions(project / hit)) == ["Scoped."]


def test_a_users_rule_matches_from_the_project_root(load, write, home, project, git):
    write(home / ".claude/rules/a.md", rule(" app/*.py"))
    touched = write("app/x.py", "")
    assert bodies(load(touched.parent).scoped_instructions(touched)) == ["Scoped."]


@pytest.mark.parametrize(
    "paths",
    [
        '\n  - "**/*.{ts,tsx}"\n  - "docs/**"',
        "\n  - **/*.{ts,tsx}  # sources\n  # and prose\n  - docs/**",
        "\n- **/*.{ts,tsx}\n- 'docs/**'",
        "\n\t- **/*.{ts,tsx}\n\t- docs/**",
        ' ["**/*.{ts,tsx}", "docs/**"]',
        " [**/*.{ts,tsx}, docs/**]",
        " [\n  **/*.{ts,tsx},\n  docs/**,\n]",
        " **/*.{ts,tsx}, docs/**",
        ' "**/*.{ts,tsx}", "docs/**"',
        ' "**/*.{ts,tsx},docs/**"',
    ],
)
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff\n" + text.replace("\n", " \r\n")])
def test_paths_mean_the_same_however_they_are_typed_and_saved(load, write, project, paths, saved):
    path = write(".claude/rules/a.md", saved(f"---\ndescription: Note: types\npaths:{paths}\n---\nScoped.\n"))
    workspace = load()
    expected = f"Instructions from {path}, for files that match **/*.{{ts,tsx}}, docs/**:\nScoped."
    for touched in ("src/a.tsx", "docs/a"):
        assert [section.text for section in workspace.scoped_instructions(project / touched)] == [expected]
    assert workspace.instructions() == workspace.warnings == []


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("---\nglobs: '*.py'\n---\nKept.", "ignored: globs"),
        ("---\npaths: '*.py'\nKept.", "no closing ---"),
        ("---\nA stray line\nname: a\n---\nKept.", "`A stray line` is ignored"),
        ("---\npaths: []\n---\nKept.", ""),
        ("---\n\n# Kept.\n\n---\nMore.", ""),
        ("---\nKept.\n---\nMore.", ""),
    ],
)
def test_a_rule_without_usable_paths_always_applies(load, write, text, warning):
    write(".claude/rules/a.md", text)
    workspace = load()
    assert "Kept." in workspace.instructions()[0].text
    assert [warning in line for line in workspace.warnings] == ([True] if warning else [])


def test_braces_that_expand_too_far_lose_no_rule(load, write, project):
    write(".claude/rules/a.md", rule(" " + "{a,b}" * 30))
    workspace = load()
    assert len(workspace.scoped_instructions(project / ("a" * 30))) == 1
    assert "over 1000 patterns" in workspace.warnings[0]


def test_no_frontmatter_costs_a_rule_its_text(load, write):
    pieces = [*"[]{}*&!|>'\"#:,-?@%`\\ \t\n", "\n  - ", "\npaths: ", "a", "2024-13-45", "!!int ", "!!bool "]
    chance = random.Random(1)
    for _ in range(300):
        text = rule("".join(chance.choices(pieces, k=chance.randrange(12))), "Kept.")
        path = write(".claude/rules/a.md", text)
        workspace = load()
        workspace.scoped_instructions(path)
        [section] = workspace.instructions() or [workspace.reload("scoped", str(path))]
        assert section.text.endswith("Kept."), text


def test_plain_files_load_no_lazy_library(write, env, managed):
    write("CLAUDE.md", "Root.")
    write(".claude/skills/a/SKILL.md", "---\nname: a\ndescription: Plain words.\n---\nBody.")
    program = """
import os, pathlib, sys
from clew.workspace.workspace import Workspace
workspace = Workspace(pathlib.Path.cwd(), os.environ)
assert workspace.instructions() and workspace.skill_listing(200_000)
print(sorted({"yaml", "wcmatch", "filelock"} & set(sys.modules)))
"""
    variables = {**env, "CLEW_MANAGED_DIR": str(managed)}
    assert subprocess.check_output([sys.executable, "-c", program], env=variables, text=True) == "[]\n"


def test_an_added_folder_gives_instructions_only_with_its_variable(load, write, scratch):
    files = [write(scratch / "lib" / name, "Text.") for name in ("CLAUDE.md", ".claude/rules/a.md")]
    scoped = write(scratch / "lib/.claude/rules/b.md", "---\npaths: '*.py'\n---\nText.")
    added = (str(scratch / "lib"),)
    assert load(add_dirs=added).instructions() == []
    workspace = load(add_dirs=added, CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD="1")
    assert [section.name for section in workspace.instructions()] == list(map(str, files))
    assert [section.name for section in workspace.scoped_instructions(scratch / "lib/x.py")] == [str(scoped)]


def test_no_import_or_link_brings_in_what_may_not_be_read(load, write, link, project):
    write("CLAUDE.md", "Root.\n@open.md @secret.md")
    write("open.md", "Open.")
    secret = write("secret.md", "Hunter2")
    link(".claude/rules/linked.md", secret)
    write("app/CLAUDE.md", "@../secret.md")
    workspace = load(trust=True)
    workspace.may_read = lambda path: path.resolve() != secret
    texts = "".join(
        s.text for s in [*workspace.instructions(), *workspace.scoped_instructions(Path("app/x"))]
    )
    assert "Open." in texts
    assert "Hunter2" not in texts
    assert workspace.reload("scoped", str(secret)) is None
    places = {line.partition(": ")[0] for line in workspace.warnings if "Read rule" in line}
    assert places == {
        f"{project}/{name}" for name in ("CLAUDE.md:2", ".claude/rules/linked.md", "app/CLAUDE.md:1")
    }


def test_each_section_can_say_why_it_was_loaded(load, write, home, managed, project):
    expected = {
        write(managed / "CLAUDE.md", "x"): Origin("Managed", "session_start"),
        write(home / ".claude/CLAUDE.md", "x"): Origin("User", "session_start"),
        write("CLAUDE.local.md", "@more.md"): Origin("Local", "session_start"),
        write("more.md", "x"): Origin("Local", "include", parent=project / "CLAUDE.local.md"),
        write(".claude/rules/a.md", "---\npaths: app\n---\nx"): Origin(
            "Project", "path_glob_match", ("app",)
        ),
        write("app/CLAUDE.md", "x"): Origin("Project", "nested_traversal"),
    }
    workspace = load()
    sections = [*workspace.instructions(), *workspace.scoped_instructions(Path("app/x"))]
    assert {Path(section.name): workspace.origin(section.name) for section in sections} == expected
    assert workspace.origin("skills") is None
