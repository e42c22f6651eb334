"""`--worktree`, through the real command."""

import pytest

from clew.loop.worktrees.worktrees import check_out, remove_if_unchanged
from support.server import call
from support.sessions import SKIP, handoff_in, talking, use_window, wait_until
from support.terminal import Terminal
from support.user import run_once


@pytest.fixture
def worktrees(repository, load):
    return load().project_folder / "worktrees"


def test_work_lands_in_the_worktree_and_a_headless_run_leaves_it(server, clew, repository, worktrees, git):
    server.script(
        call("Write", file_path="new.py", content="x = 1\n"),
        call("Write", file_path=str(repository / "new.py"), content="x = 1\n"),
        call("Bash", command=f"echo x > {repository}/new.py"),
        call("Bash", command="git add . && git commit -qm Add"),
        "Done.",
    )

    result = clew("-w", "fix", "-p", "Work.", SKIP)

    assert (result.returncode, result.stdout) == (0, "Done.\n")
    assert f"{worktrees}/fix, on branch worktree-fix, is kept" in result.stderr
    assert f"git worktree of {repository}" in server.requests[0].text
    assert ["may not change" in each.text for each in server.requests[-1].results] == [0, 1, 1, 0]
    assert (git("status", "--porcelain"), git("diff", "--name-only", "main", "worktree-fix")) == (
        "",
        "new.py",
    )


def test_a_session_is_resumed_in_its_worktree_from_the_main_checkout(
    server, clew, env, worktrees, git, repository
):
    server.script("First.", *[step for _ in range(3) for step in (call("Bash", command="pwd"), "Done.")])
    session = clew("-p", "Start.", "--output-format", "json", "-w", cwd=repository / "lib").json["session_id"]
    (root,) = worktrees.glob("session-*")

    run_once(repository / "lib", env, "Go on.", continue_latest=True)
    run_once(repository, env, "Go on.", resume=session)
    git("worktree", "remove", root)
    clew("-p", "Go on.", "--resume", session)

    assert [each.text.strip() for each in server.requests[-1].results] == [str(root / "lib")] * 3


def test_continue_takes_the_latest_session_unless_a_worktree_is_named(server, clew, project, env, worktrees):
    server.responder = "Done."
    run_once(project, env, "In the worktree.", worktree="fix")
    run_once(project, env, "At home.")

    run_once(project, env, "Go on.", continue_latest=True)
    run_once(project, env, "Go on.", continue_latest=True, worktree="fix")
    missing = clew("-w", "other", "-p", "Go on.", "-c")

    assert [request.user_texts[1] for request in server.requests[2:]] == ["At home.", "In the worktree."]
    assert "no such session in the worktree other" in missing.stderr
    assert not (worktrees / "other").exists()


def test_a_handoff_gives_the_place_and_the_tasks_that_its_summary_does_not(server, project, env, worktrees):
    use_window(server, env, 32_000)
    server.script(
        call("ToolSearch", query="select:TaskCreate,TaskUpdate"),
        *(call("TaskCreate", subject=subject) for subject in ("Parse", "Check", "Emit", "Document")),
        call("Write", file_path="parser.py", content="x = 1\n"),
        call("Bash", command="git checkout -qb renamed && echo 2 > app.py"),
        *(call("TaskUpdate", taskId=number, status="completed") for number in "12"),
        *talking(4, 2_000),
        "Half way.",
    )
    assert run_once(project, env, "Work.", worktree="fix").ending == "completed"
    server.summariser = server.responder = "Nothing of note."

    for text in ("/compact", "Go on."):
        run_once(project, env, text, continue_latest=True)

    handoff = handoff_in(server.ordinary[-1])
    assert f"Directory: {worktrees}/fix (branch renamed)" in handoff
    ledger = handoff.partition("## Summary")[0]
    tasks = ["[completed] Parse", "[completed] Check", "[pending] Emit", "[pending] Document"]
    assert [
        text for text in (*tasks, "- parser.py (", "- app.py (git: modified)") if text not in ledger
    ] == []


@pytest.mark.parametrize("changed", [False, True])
def test_leaving_the_terminal_removes_an_unnamed_one_only_if_clean(
    server, env, repository, worktrees, changed
):
    server.script("Listening.")
    with Terminal(env, repository, "Hello.", "-w", columns=300) as screen:
        screen.expect("Listening.")
        (root,) = worktrees.glob("session-*")
        if changed:
            (root / "new.py").touch()
        screen.send("/exit")
        if changed:
            screen.answer("It holds changes to new.py.", "\r")
        assert screen.wait() == 0
        assert ("is kept" if changed else "Removed the worktree") in screen.text
    assert root.exists() == changed


def test_outside_a_repository_the_error_is_one_line(clew):
    result = clew("-w", "fix", "-p", "Work.")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "needs a git repository" in result.stderr


def test_two_runs_share_a_name_and_it_stays_while_they_work(server, clew, load, worktrees, scratch):
    waiting = call("Bash", command=f"touch {scratch}/in-$$; until [ -e {scratch}/go ]; do sleep 0.05; done")
    server.responder = lambda request: "Done." if request.results else waiting
    runs = [clew.start("-w", "fix", "-p", "Work.", SKIP) for _ in range(2)]
    wait_until(lambda: len(list(scratch.glob("in-*"))) == 2 or any(run.poll() is not None for run in runs))
    assert [run.stderr.read() for run in runs if run.poll() is not None] == []
    inside = check_out(load(), "fix")

    assert remove_if_unchanged(inside).reason == "another session is working in it"
    (scratch / "go").touch()
    assert [run.wait(60) for run in runs] == [0, 0]
    assert remove_if_unchanged(inside) is None


@pytest.mark.parametrize("name", ["new.py", None])
def test_a_subagent_cannot_change_its_parents_checkout(server, env, repository, worktrees, git, name):
    server.script(
        call("ToolSearch", query="select:Agent"),
        call("Agent", description="Try", prompt="Try it.", isolation="worktree", run_in_background=False),
        call("Write", file_path=str(repository / "new.py"), content="x = 1\n"),
        call("Write", file_path=name, content="x = 1\n") if name else call("Glob", pattern="*"),
        "Tried.",
        "Done.",
    )

    assert run_once(repository, env, "Work.").text == "Done."

    assert git("status", "--porcelain") == ""
    assert [(root / "new.py").exists() for root in worktrees.glob("agent-*")] == [True] * bool(name)
    assert ("on branch worktree-agent-" in server.requests[-1].results[-1].text) == bool(name)
