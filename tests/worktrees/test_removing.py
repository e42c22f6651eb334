import pytest

from clew.loop.worktrees.worktrees import check_out, discard, remove_if_unchanged


@pytest.fixture
def inside(repository, load, write):
    write(".worktreeinclude", ".env\n")
    write(".env", "KEY=1\n")
    return check_out(load(), "fix")


def test_an_unchanged_one_goes_with_its_branch(inside, git):
    assert remove_if_unchanged(inside) is None
    assert not inside.root.exists()
    assert (git("branch"), len(git("worktree", "list").splitlines())) == ("* main", 1)


@pytest.mark.parametrize("name", ["app.py", "new.txt", "run.log", "build/out.bin", ".env"])
def test_a_file_made_or_changed_there_keeps_it_whether_tracked_or_ignored(inside, write, git, name):
    git("config", "status.showUntrackedFiles", "no")
    write(name, "KEY=2\n", inside.root)
    assert str(remove_if_unchanged(inside)) == (
        f"The worktree {inside.root}, on branch worktree-fix, is kept: it holds changes to {name}."
    )
    assert (inside.root / name).read_text() == "KEY=2\n"


def test_caches_do_not_keep_it_but_anything_beside_them_does(inside, write):
    caches = ["lib/__pycache__/util.cpython-311.pyc", ".pytest_cache/v/cache/lastfailed", "a.tsbuildinfo"]
    others = ["lib/__pycache__/notes.txt", "my.pytest_cache/a", "only.pyc"]
    made = [write(name, root=inside.root) for name in (*caches, *others)]
    assert remove_if_unchanged(inside).reason == f"it holds changes to {', '.join(others)}"
    for path in made[len(caches) :]:
        path.unlink()
    assert remove_if_unchanged(inside) is None


@pytest.mark.parametrize("mark", ["--assume-unchanged", "--skip-worktree"])
def test_a_change_that_git_was_told_to_overlook_keeps_it(inside, write, git, mark):
    git("update-index", mark, "app.py", cwd=inside.root)
    write("app.py", "print(2)\n", inside.root)
    assert remove_if_unchanged(inside).reason == "it holds changes to app.py"


def test_a_submodule_in_use_keeps_it(repository, load, git, write):
    git("update-index", "--add", "--cacheinfo", f"160000,{git('rev-parse', 'HEAD')},part")
    git("commit", "-qm", "Add a part")
    assert remove_if_unchanged(check_out(load(), "unused")) is None
    inside = check_out(load(), "used")
    write("part/work.txt", root=inside.root)
    assert remove_if_unchanged(inside).reason == "it holds changes to part"


@pytest.mark.parametrize(
    ("before", "after", "branch"),
    [
        ("worktree-fix", None, "worktree-fix"),
        ("--detach", None, None),
        ("-bother", None, "other"),
        ("--detach", "worktree-fix", "worktree-fix"),
    ],
)
def test_a_commit_found_nowhere_else_keeps_it(inside, git, commit, before, after, branch):
    git("checkout", before, cwd=inside.root)
    commit(inside.root)
    if after:
        git("checkout", after, cwd=inside.root)
    kept = remove_if_unchanged(inside)
    assert (kept.branch, kept.reason) == (branch, "it holds 1 commit found nowhere else")


def test_merged_work_does_not_keep_it(inside, git, commit):
    commit(inside.root)
    git("merge", "worktree-fix")
    assert remove_if_unchanged(inside) is None


def test_it_stays_if_git_cannot_tell(inside, repository):
    (repository / ".git/worktrees/fix/index").write_text("damaged")
    assert remove_if_unchanged(inside).reason.startswith("git cannot tell")
    assert (inside.root / "app.py").exists()


def test_one_that_the_user_locked_stays(inside, git):
    git("worktree", "lock", inside.root)
    assert "locked" in discard(inside).reason


def test_discarding_it_spares_the_commits_on_its_branch(inside, git, commit, write):
    tip = commit(inside.root)
    write("new.txt", root=inside.root)
    assert discard(inside) is None
    assert (inside.root.exists(), git("rev-parse", "worktree-fix")) == (False, tip)
