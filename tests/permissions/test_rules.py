import subprocess
import sys

import pytest

from clew.errors import ClewError
from clew.permissions.access import Harmless, ReadsPath, RunsCommand
from clew.permissions.modes import MODES, parse_mode

MALFORMED = [
    "Bash(git push",
    "Bash()",
    "Bash (ls)",
    "",
    "bash(ls)",
    "Bsh(ls)",
    "webfetch",
    ".env",
    "Bash(command:rm *)",
    "Read([z-a])",
    "Edit(a[)",
    "Read(a\\)",
]


def test_modes_go_by_their_usual_names():
    assert [parse_mode(mode) for mode in MODES] == [(mode, None) for mode in MODES]
    assert parse_mode("manual") == ("default", None)
    mode, warning = parse_mode("auto")
    assert mode == "default"
    assert "auto" in warning
    with pytest.raises(ClewError, match=r"'yolo'.*acceptEdits"):
        parse_mode("yolo")


@pytest.mark.parametrize("text", MALFORMED)
def test_a_malformed_rule_is_an_error_unless_it_only_allows(under, text):
    for verdict in ("deny", "ask"):
        with pytest.raises(ClewError, match=r"settings\.json"):
            under(**{verdict: [text]})
    [warning] = under(allow=[text]).policy.warnings
    assert "settings.json" in warning


def test_rules_for_other_tools_draw_no_warning(under):
    rules = [
        "WebFetch(domain:*.a.dev)",
        "WebSearch",
        "mcp__db",
        "mcp__db__*",
        "Agent(Explore)",
        "Task",
        "Skill(a:b)",
    ]
    assert under(allow=rules, ask=rules, deny=[*rules, "mcp__*", "Agent(model:opus)"]).policy.warnings == []


def test_a_rule_that_would_do_nothing_is_reported(under):
    assert "names no tool" in under(deny=["Teleport(ls)"]).policy.warnings[0]
    asker = under(allow=["*", "Write(a.py)", "Bash(timeout:5)"])
    assert len(asker.policy.warnings) == 3
    assert asker.edit("a.py", "Write") == "ask"


def test_a_deny_on_write_is_enforced_as_one_on_edit(under):
    asker = under("acceptEdits", deny=["Write(a.py)"])
    assert "Edit(a.py)" in asker.policy.warnings[0]
    assert asker.edit("a.py", "Write") == "deny"


def test_deny_beats_ask_which_beats_allow_however_specific(under):
    assert under(allow=["Bash(make a)"], ask=["Bash(make *)"]).bash("make a") == "ask"
    assert under(ask=["Bash(make a)"], deny=["Bash"]).bash("make a") == "deny"
    assert under(ask=["Bash(make *)"], deny=["Bash(rm *)"]).bash("make; rm a.py") == "deny"
    assert under(deny=["Bash(make *)"], allowed=["Bash"]).bash("make") == "deny"


def test_a_reason_names_the_rule_and_its_source(under):
    assert under(deny=["Bash(ls)"]).command("ls").reason == "denied by the rule Bash(ls) in settings.json"


def test_only_a_bare_deny_hides_a_tool(under):
    policy = under(deny=["Bash(*)", "Edit", "Read(.env)", "mcp__db", "Web*"], ask=["Skill"]).policy
    assert all(map(policy.hides, ["Bash", "Edit", "Write", "mcp__db__query", "WebFetch"]))
    assert not any(map(policy.hides, ["Read", "Grep", "Skill", "mcp__dbx__query"]))


def test_a_rule_can_name_a_parameter(under, project):
    asker = under(
        deny=["Bash(run_in_background:true)", "Bash(timeout:6*)"], ask=["Grep(output_mode:content)"]
    )
    listing = RunsCommand("ls", project)
    assert asker.decide("Bash", listing, run_in_background=True).verdict == "deny"
    assert asker.decide("Bash", listing, timeout=600000).verdict == "deny"
    assert asker.decide("Bash", listing, run_in_background=False).verdict == "allow"
    assert asker.decide("Grep", ReadsPath(project), output_mode="content").verdict == "ask"
    assert asker.decide("Grep", ReadsPath(project)).verdict == "allow"


def test_harmless_tools_run_unless_a_rule_names_them(under):
    asker = under("plan", deny=["Skill(deploy)", "Skill(db drop *)"], ask=["Recall"])
    subjects = ["deploy", "deploy prod", "deployment", "db drop users", "db list"]
    verdicts = [asker.decide("Skill", Harmless(subject)).verdict for subject in subjects]
    assert verdicts == ["deny", "deny", "allow", "deny", "allow"]
    assert asker.decide("Recall", Harmless()).verdict == "ask"


def test_building_a_policy_and_an_ordinary_read_import_no_lazy_library(env):
    script = """
import sys
from pathlib import Path
from clew.permissions.access import ReadsPath
from clew.permissions.policy import Policy
from clew.workspace.settings.permissions import PermissionSettings, WrittenRule
here = Path.cwd()
rules = tuple(WrittenRule("deny", text, "flag", here) for text in ("Bash(git push *)", "Edit(**/*.lock)"))
policy = Policy(PermissionSettings(rules), cwd=here, user_home=here.parent, clew_home=here.parent / "clew")
print(policy.decide("Read", {}, ReadsPath(here / "a"), mode="default").verdict, policy.may_read(here / "a"))
print(*{"tree_sitter", "pathspec", "wcmatch", "bracex", "clew.shell.runs"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], env=env, text=True) == "allow True\n\n"


def test_a_pasted_no_break_space_does_not_disarm_a_deny_rule(under):
    assert under(allow=["Bash"], deny=["Bash(git\N{NO-BREAK SPACE}push *)"]).bash("git push") == "deny"


@pytest.mark.parametrize("rule", ["SlashCommand", "SlashCommand:/deploy:*", "SlashCommand(/deploy)"])
def test_a_rule_under_a_tools_earlier_name_still_forbids(under, rule):
    assert under(deny=[rule]).decide("Skill", Harmless("deploy now")).verdict == "deny"
