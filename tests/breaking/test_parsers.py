"""Random input for Clew's own parsers. Each gives an answer or its own error, and nothing else."""

import asyncio
import json
import random
from contextlib import closing, suppress

import pytest

from clew.engine.size.counting import weigh
from clew.errors import ClewError
from clew.permissions.access import EditsPath, ReachesOut, ReadsPath, RunsCommand
from clew.permissions.policy import Policy
from clew.permissions.rules import RuleError, is_rule_list
from clew.replay.importing import import_transcript
from clew.session.journal import Journal
from clew.session.recall import look_up
from clew.workspace.flags import Flags
from clew.workspace.markdown import mentions, split_frontmatter, without_comments
from clew.workspace.settings.permissions import PermissionSettings, WrittenRule
from clew.workspace.workspace import Workspace
from support.breaking import altered, damaged, jumble, size
from support.transcripts import Transcript

ODD = ["\0", "\r", "\t", "\n", " ", "é", "文", "\u2028", "\x1b", "İ", "²"]
YAML = [
    *"\"'[]{},#:|>&*!%@`-?\\",
    "- ",
    ": ",
    "\n  ",
    "\n",
    "---",
    "a",
    "2024-13-45",
    "!!binary ",
    "<<",
    *ODD,
]
RULE = [*"*?[]!\\/.~():-{},|&;$'\"#^", "**", "//", "..", "a", "git ", "domain:", "[:alpha:]", "http://", *ODD]
WORDS = "cd rm ln -s env sed git find xargs bash -c for in do done if then fi"
SHELL = [
    *"\"'\\`$(){}[];&|<>#!=*?~-/",
    *["$(", "${", "<<E\n", "\nE\n", "((", "[[ ", " ]]", "{1..3}", "a", "x=", "..", "$'", "\ud83d", *ODD],
    *[f"{word} " for word in WORDS.split()],
]
QUERY = [*"\"'()[]*+?^$\\|.-:@#", "in:", "e", "e5", "1", "9" * 5_000, "a", "LIMIT", "\ud800", "b59", *ODD]


def test_frontmatter_never_raises_and_never_costs_the_text_after_it():
    chance = random.Random(0)
    for _ in range(size(700, 40_000)):
        text = f"---\nname: {jumble(chance, YAML)}\nother:{jumble(chance, YAML)}\n---\nThe body."

        frontmatter, body = split_frontmatter(text)

        assert body.endswith("The body."), text
        for key in ("name", "other"):
            assert all(isinstance(item, str) for item in (*frontmatter.items(key), *frontmatter.rules(key)))
            assert "\n" not in frontmatter.text(key)
            with suppress(ValueError):
                frontmatter.data(key)
        assert all(mention for mention in mentions(without_comments(text)))


def policy_with(rule, verdict, project):
    settings = PermissionSettings((WrittenRule(verdict, rule, "settings.json", project),))
    return Policy(settings, cwd=project, user_home=project.parent, clew_home=project.parent / "data")


def test_a_rule_is_refused_at_the_start_or_never_fails_later(project):
    chance, accepted = random.Random(0), 0
    calls = [
        ("Read", ReadsPath(project / "a/b.txt")),
        ("Edit", EditsPath(project / "a")),
        ("Bash", RunsCommand("git push; cat a/*", project)),
        ("WebFetch", ReachesOut(host="a.example")),
    ]
    for _ in range(size(1_500, 40_000)):
        tool, access = chance.choice(calls)
        rule, verdict = f"{tool}({jumble(chance, RULE, 6)})", chance.choice(["allow", "deny"])
        is_rule_list(rule)
        try:
            policy = policy_with(rule, verdict, project)
        except RuleError as error:
            assert (verdict, repr(rule) in str(error)) == ("deny", True)  # noqa: PT017
        else:
            accepted += 1
            assert policy.decide(tool, {}, access, mode="default").reason, rule
    assert accepted


def test_a_deny_rule_with_a_class_that_would_match_nothing_is_refused(project):
    with pytest.raises(RuleError, match="write a range"):
        policy_with("Read(key[[:digit:]])", "deny", project)


def test_any_command_line_gets_a_decision(project):
    chance, policy = random.Random(0), policy_with("Bash(git push *)", "deny", project)
    for _ in range(size(400, 30_000)):
        line = jumble(chance, SHELL)
        assert policy.decide("Bash", {}, RunsCommand(line, project), mode="acceptEdits").reason, line


def test_half_a_character_in_a_path_or_a_command_is_denied(project):
    policy = policy_with("Bash", "allow", project)
    calls = {"Read": ReadsPath(project / "\ud83d"), "Bash": RunsCommand("cat ~\ud83d", project)}

    assert {policy.decide(tool, {}, access, mode="default").verdict for tool, access in calls.items()} == {
        "deny"
    }


def test_any_query_gets_an_answer_within_its_budget_or_advice(stored):
    chance, answers = random.Random(0), 0
    with closing(Journal(stored, lambda _: None)) as journal, asyncio.Runner() as runner:
        for _ in range(size(200, 5_000)):
            query = jumble(chance, QUERY, 5)
            with suppress(ClewError):
                assert 0 < weigh(runner.run(look_up(journal, query, 900, weigh))) <= 900, query
                answers += 1
    assert answers


@pytest.mark.parametrize("seed", range(size(1, 10)))
def test_a_damaged_transcript_is_refused_or_becomes_a_session_that_resumes(
    seed, server, converse, env, project
):
    server.responder = "Fine."
    server.allow_rewrites()
    record = Transcript(project.parent / "recorded.jsonl", project)
    record.user("Fix it.")
    record.step("Bash", "1 failed", True, {"stdout": "1 failed", "stderr": ""}, command="pytest")
    record.step("Edit", detail={"filePath": f"{project}/a.py"}, file_path=f"{project}/a.py", old_string="a")
    record.step("TodoWrite", todos=[{"content": "Test", "status": "pending"}])
    record.step("AskUserQuestion", detail={"answers": {"Which?": "This"}}, questions=[{"question": "Which?"}])
    record.compaction("It was fixed.")
    record.turn([{"type": "text", "text": "And the docs."}])
    chance, whole, imported = random.Random(seed), record.records, 0
    for _ in range(size(25, 150)):
        record.records = whole
        for _ in range(3):
            record.records = [
                altered(chance, one) if chance.random() < 0.15 else one for one in record.records
            ]
        if chance.random() < 0.3:
            record.path.write_bytes(damaged(chance, record.save().read_bytes()))
        else:
            record.save()
        try:
            log = import_transcript(record.path, Workspace(project, env, Flags())).log
        except ClewError:
            continue
        imported += 1
        assert converse("Go on.", resume=log.stem)[0].text == "Fine.", json.dumps(record.records)
    assert imported
