"""These tests only ask a policy for its decision: no command in them is ever run."""

import json

import pytest

from clew.loop.worktrees.worktrees import check_out
from clew.permissions.access import EditsPath, ReadsPath, RunsCommand
from clew.permissions.modes import MODES
from clew.permissions.policy import Policy

CHANGING = [
    "echo x > MAIN/app.py",
    "echo x | tee -a MAIN/app.py",
    "sed -i s/1/2/ MAIN/app.py",
    "perl -pi -e s/1/2/ MAIN/app.py",
    "cp app.py MAIN",
    "mv MAIN/app.py .",
    "rm -rf MAIN/..",
    "find MAIN -name '*.py' -delete",
    "cd MAIN && touch new",
    "cd MAIN/lib; timeout 5 ruff format",
    "git -C MAIN reset --hard",
    "git --work-tree=MAIN checkout .",
    "GIT_DIR=MAIN/.git git commit -m x",
    "make -C MAIN",
    "top=MAIN; bash -c 'rm MAIN/app.py'",
]
HARMLESS = [
    "cat MAIN/app.py",
    "cp MAIN/app.py old.py",
    "git -C MAIN log -1",
    "cd MAIN && ls",
    "git commit -am x",
    "git merge main",
    "MAIN/.venv/bin/pytest",
    "cp lib/util.py .",
]


def verdict(workspace, access, mode="bypassPermissions"):
    policy = Policy(
        workspace.permissions,
        cwd=workspace.cwd,
        user_home=workspace.user_home,
        clew_home=workspace.clew_home,
        writable=[workspace.memory_folder],
    )
    tool = {EditsPath: "Edit", ReadsPath: "Read", RunsCommand: "Bash"}[type(access)]
    return policy.decide(tool, {}, access, mode=mode).verdict


@pytest.mark.parametrize("mode", MODES)
def test_the_main_checkout_cannot_be_changed_whatever_is_allowed(repository, load, mode):
    inside = check_out(load(allowed_tools=("Edit", "Bash"), add_dirs=(str(repository),)), "fix")
    (inside.root / "link").symlink_to(repository / "lib")
    accesses = [EditsPath(repository / "new.py"), EditsPath(inside.root / "link/util.py")]
    accesses += [RunsCommand(line.replace("MAIN", str(repository)), inside.cwd) for line in CHANGING]
    assert [access for access in accesses if verdict(inside, access, mode) != "deny"] == []


def test_it_can_be_read_and_its_history_used(repository, load):
    inside = check_out(load(), "fix")
    accesses = [RunsCommand(line.replace("MAIN", str(repository)), inside.cwd) for line in HARMLESS]
    accesses += [ReadsPath(repository / "app.py"), RunsCommand(f"cd {inside.cwd} && make", repository)]
    assert [access for access in accesses if verdict(inside, access) != "allow"] == []


@pytest.mark.parametrize("data", ["../data", "build/clew"])
def test_it_is_a_working_directory_but_opens_nothing_else_of_clews(repository, load, env, data):
    env["CLEW_HOME"] = str((repository / data).resolve())
    inside = check_out(load(), "fix")
    assert verdict(inside, RunsCommand("git status", inside.cwd), "default") == "allow"
    for path in (inside.root / "app.py", inside.memory_folder / "note.md"):
        assert verdict(inside, EditsPath(path), "acceptEdits") == "allow"
    for name in (
        ".git",
        ".claude/settings.json",
        "../.records/fix.json",
        "../../settings.json",
        "../other/a",
    ):
        assert verdict(inside, EditsPath(inside.root / name), "acceptEdits") != "allow"
    assert verdict(inside, EditsPath(inside.root / "../.records/fix.json")) != "allow"


def test_a_subagents_worktree_keeps_it_from_its_parents_too(repository, load):
    parent = check_out(load(), "parent")
    child = check_out(parent, "child", from_head=True)
    verdicts = [verdict(child, EditsPath(root / "app.py")) for root in (repository, parent.root, child.root)]
    assert verdicts == ["deny", "deny", "allow"]


@pytest.mark.parametrize("pattern", ["./.env", "/.env", "/MAIN/.env"])
def test_a_deny_rule_covers_both_checkouts_though_it_is_not_committed(
    repository, load, write, commit, pattern
):
    write(".claude/settings.json", "{}")
    commit()
    rule = f"Read({pattern.replace('MAIN', str(repository))})"
    write(".claude/settings.json", json.dumps({"permissions": {"deny": [rule]}}))
    inside = check_out(load(), "fix")
    paths = (inside.root / ".env", repository / ".env", inside.root / "app.py")
    assert [verdict(inside, ReadsPath(path)) for path in paths] == ["deny", "deny", "allow"]
