"""A PreToolUse hook guards a worktree as it does the user's checkout, whatever is committed."""

import sys

import pytest

from support.hooks import configure, on
from support.server import call
from support.server.cast import MAIN, Cast, agent
from support.subagents import driving

GUARD = '#!/bin/sh\ngrep -q secret && { echo "Guarded in $PWD" >&2; exit 2; }\nexit 0\n'
WRITES = call("Write", file_path="secret.txt", content="") + call("Write", file_path="open.txt", content="")


@pytest.fixture
def results(server, project, env, repository):
    """Of the two writes, in a session or a subagent that has a worktree."""

    def run(handler, *, in_subagent=False):
        configure(project, PreToolUse=on(handler, matcher="Write"))
        cast, who = Cast(server), "work" if in_subagent else MAIN
        cast.script(MAIN, agent("work", isolation="worktree"), "Done.")
        cast.script(who, WRITES, "Done.")
        options = {"permission_mode": "acceptEdits", "worktree": None if in_subagent else "fix"}
        driving(project, env, lambda main: main.send("Go."), trust=True, **options)
        return cast.requests(who)[-1].results

    return run


@pytest.mark.parametrize(
    ("handler", "in_subagent"),
    [
        ('"$CLAUDE_PROJECT_DIR"/scripts/guard.sh', False),
        ("[ -x ./scripts/guard.sh ] || exit 0; ./scripts/guard.sh", True),
        ({"command": "sh", "args": ["${CLAUDE_PROJECT_DIR}/scripts/guard.sh"]}, False),
        (f"{sys.executable} -B 'build/my guard.py'", False),
        ("sh older.sh", False),
    ],
    ids=["untracked", "run only if it exists", "no shell", "ignored, with an import", "changed since"],
)
def test_a_guards_script_need_not_be_committed(results, write, commit, handler, in_subagent):
    write("older.sh", "exit 0\n")
    commit()
    write("older.sh", GUARD)
    write("scripts/guard.sh", GUARD).chmod(0o755)
    write("build/my guard.py", "import helper")
    write("build/helper.py", f"import os; os.execlp('sh', 'sh', '-c', {GUARD!r})")

    guarded, allowed = results(handler, in_subagent=in_subagent)

    assert "/worktrees/" in guarded.text.partition("Guarded in ")[2]
    assert (guarded.is_error, allowed.is_error) == (True, False)


def test_a_guard_that_still_cannot_run_there_denies_the_call(results, write, commit):
    write("guard.sh", "./build/check")
    commit()
    write("build/check", GUARD).chmod(0o755)

    assert [".worktreeinclude" in each.text for each in results("sh guard.sh") if each.is_error] == [True] * 2


def test_a_one_line_guard_works_there_as_it_is_written(results, write):
    """It names a script that it does not run, and ends with 1 when it has no objection."""
    write("secret.py")
    guard = "sed s/txt/py/ | grep -q secret.py && exit 2"

    guarded, allowed = results(guard)

    assert (guarded.is_error, allowed.is_error) == (True, False)
