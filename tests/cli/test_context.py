"""`clew context`, and through it every compaction control."""

import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from clew.cli.subcommands.context import context
from support.sessions import prose, reading, write


def test_it_itemises_what_would_load_with_no_key_no_call_and_no_trace(server, clew, env, project):
    write(project, {"CLAUDE.md": prose(1_000), ".claude/skills/ship/SKILL.md": "Ships things."})

    found = clew("context", "--json", env={"ANTHROPIC_API_KEY": None, "ANTHROPIC_BASE_URL": None}).json

    sizes = {(item["kind"], item["name"]): item["tokens"] for item in found["items"]}
    assert 900 < sizes["instructions", str(project / "CLAUDE.md")] < 1_500
    assert {"system", "tool", "environment", "skills"} < {kind for kind, _ in sizes}
    assert (found["total"], found["warnings"]) == (sum(sizes.values()), [])
    assert server.requests == []
    assert not Path(env["CLEW_HOME"]).exists()
    assert "window 1,000,000" in clew("context").stdout


@pytest.mark.parametrize(
    ("flags", "variables", "window", "trigger"),
    [
        ("", {}, 1_000_000, 167_000),
        ("--model opus[1m]", {}, 1_000_000, 967_000),
        ("--model claude-haiku-4-5", {}, 200_000, 167_000),
        ("--model haiku", {}, 1_000_000, 90_000),
        ("--model mine", {"CLAUDE_CODE_MAX_CONTEXT_TOKENS": "32000"}, 32_000, 26_720),
        ("--autocompact 1M", {}, 1_000_000, 967_000),
        ("--autocompact 500", {}, 1_000_000, 467_000),
        ("--autocompact 500k --model claude-haiku-4-5", {}, 200_000, 167_000),
        ("--autocompact 1M", {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "300000"}, 1_000_000, 267_000),
        ('--settings {"autoCompactWindow":400000}', {}, 1_000_000, 367_000),
        ("", {"CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": "50"}, 1_000_000, 100_000),
        ("", {"CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": "99"}, 1_000_000, 167_000),
        ("--model opus[1m] --autocompact 1M", {"CLAUDE_CODE_DISABLE_1M_CONTEXT": "1"}, 200_000, 167_000),
        ("", {"DISABLE_AUTO_COMPACT": "1"}, 1_000_000, None),
        ("", {"DISABLE_COMPACT": "1"}, 1_000_000, None),
    ],
)
def test_window_and_trigger(flags, variables, window, trigger):
    found = json.loads(CliRunner().invoke(context, ["--json", *flags.split()], env=variables).stdout)

    assert (found["window"], found["trigger"]) == (window, trigger)


def test_it_warns_of_what_is_unsupported_withheld_or_too_large(clew, project):
    settings = '{"spinnerVerbs": {}, "permissions": {"allow": ["Bash(make)"]}}'
    write(project, {".claude/settings.json": settings, "CLAUDE.md": prose(250_000)})

    warnings = "\n".join(clew("context", "--json", "--model", "claude-haiku-4-5").json["warnings"])

    assert [text for text in ("spinnerVerbs", "Bash(make)", "no room to work") if text not in warnings] == []


def test_it_names_each_skill_flags_a_long_file_and_suggests_the_largest_saving(clew, project):
    skills = {
        f".claude/skills/{name}/SKILL.md": f"---\ndescription: Does {name}.\n---\nBody." for name in "ab"
    }
    write(
        project,
        {"CLAUDE.md": "A rule of some length, on a line.\n" * 300, "sub/CLAUDE.md": "Nested.", **skills},
    )

    found = clew("context", "--json").json

    items = {Path(item["name"]).parent.name: item for item in found["items"] if item["name"].endswith(".md")}
    assert (items["a"]["tokens"] > 0, items["b"]["tokens"] > 0, items["sub"]["tokens"]) == (True, True, 0)
    assert re.search(r"CLAUDE.md is about 30\d lines", found["warnings"][0])
    assert re.search(f"Start-up content.*largest saving is in {project}/CLAUDE.md", found["suggestion"])
    assert (found["measured"], found["window_source"]) == (False, "known model")


def test_an_empty_folder_starts_under_3000_tokens_by_clews_own_estimate_too(server, clew):
    assert clew("context", "--json").json["total"] < 3_000


def test_the_slash_command_adds_the_messages_and_the_providers_count(server, clew, project):
    server.script(*reading(project, 1, 9_000), *reading(project, 1, 500, 1), "Done.")
    clew("-p", "Work.")

    brief, whole = (clew("-p", "--continue", text).stdout for text in ("/context", "/context all"))

    total = int(
        re.search(r"([\d,]+)  tokens in all, as the provider last counted", brief)[1].replace(",", "")
    )
    assert total == pytest.approx(server.requests[-1].tokens, abs=30)
    assert re.search(r"Messages take most.*such as e\d+ output of Read bulk-0-0.txt", brief)
    assert ("bulk-1-0.txt" in brief, "bulk-1-0.txt" in whole) == (False, True)
    assert len(server.requests) == 3


def test_looking_at_a_new_session_leaves_none_behind(server, clew, env):
    assert "estimated" in clew("-p", "/context").stdout
    assert list(Path(env["CLEW_HOME"]).rglob("*.jsonl")) == []
