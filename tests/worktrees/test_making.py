import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from clew.loop.worktrees.worktrees import check_out, remove_if_unchanged
from clew.workspace.worktree import WorktreeError


def test_it_is_a_checkout_on_its_own_branch_in_clews_folder(repository, load, git):
    main = load()
    inside = check_out(main, "fix")
    assert inside.root == inside.cwd == main.project_folder / "worktrees/fix"
    assert git("branch", "--show-current", cwd=inside.root) == "worktree-fix"
    assert (inside.root / "app.py").read_text() == "print(1)\n"
    assert git("status", "--porcelain", cwd=inside.root) == git("status", "--porcelain", "--ignored") == ""
    assert (inside.project_folder, inside.memory_folder) == (main.project_folder, main.memory_folder)


def test_the_same_name_enters_it_again(repository, load, write):
    write("draft.txt", "half", check_out(load(), "fix").root)
    assert (check_out(load(), "fix").root / "draft.txt").read_text() == "half"


def test_a_name_that_is_unfit_for_a_folder_or_a_branch_is_refused(repository, load):
    for name in ("", "..", "../x", "a/b", "-f", ".records", "a b", "a..b", "a.", "a.lock", "a\n", "x" * 65):
        with pytest.raises(WorktreeError, match="cannot name a worktree"):
            check_out(load(), name)


def test_it_needs_a_repository_and_a_commit(load, git):
    with pytest.raises(WorktreeError, match="needs a git repository"):
        check_out(load(), "fix")
    git("init", "-q")
    with pytest.raises(WorktreeError, match="has none"):
        check_out(load(), "fix")


def test_it_starts_from_the_remotes_default_branch_as_last_fetched(repository, load, git, commit, scratch):
    fetched = git("rev-parse", "HEAD")
    git("remote", "add", "origin", scratch / "gone")
    git("update-ref", "refs/remotes/origin/trunk", fetched)
    git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/trunk")
    local = commit()
    starts = [
        check_out(load(), "fresh"),
        check_out(load(settings='{"worktree": {"baseRef": "head"}}'), "set"),
        check_out(load(), "agent", from_head=True),
    ]
    assert [git("rev-parse", "HEAD", cwd=each.root) for each in starts] == [fetched, local, local]


def test_one_made_from_another_starts_at_its_head_and_lies_beside_it(repository, load, git, commit):
    parent = check_out(load(), "parent")
    tip = commit(parent.root)
    child = check_out(parent, "child", from_head=True)
    assert (child.root.parent, git("rev-parse", "HEAD", cwd=child.root)) == (parent.root.parent, tip)
    assert child.worktree.off_limits == (parent.root, repository)
    assert remove_if_unchanged(child) is None


@pytest.mark.parametrize("folder", ["lib", "build/deep"])
def test_it_is_entered_at_the_same_subfolder(repository, load, folder):
    (repository / folder).mkdir(parents=True, exist_ok=True)
    inside = check_out(load(repository / folder), "fix")
    assert inside.cwd == inside.root / folder
    assert remove_if_unchanged(inside) is None


def test_only_ignored_files_that_the_include_file_lists_are_copied(repository, load, write):
    write(".worktreeinclude", "\ufeff.env\r\nbuild/\r\nnotes.txt\r\napp.py\r\n")
    for name in (".env", "lib/.env", "build/a/b.bin", "run.log", "notes.txt", "app.py"):
        write(name, "local")
    (repository / ".env").chmod(0o600)
    inside = check_out(load(), "fix")
    files = (path for path in inside.root.rglob("*") if path.is_file() and path.read_text() == "local")
    assert {str(path.relative_to(inside.root)) for path in files} == {".env", "lib/.env", "build/a/b.bin"}
    assert (inside.root / ".env").stat().st_mode & 0o777 == 0o600
    assert remove_if_unchanged(inside) is None


def test_a_copy_does_not_follow_a_committed_link_out(repository, load, git, write, commit, scratch):
    (scratch / "elsewhere").mkdir()
    (repository / "conf").symlink_to(scratch / "elsewhere")
    commit()
    (repository / "conf").unlink()
    write("conf/.env")
    write(".worktreeinclude", ".env\n")
    check_out(load(), "fix")
    assert not list((scratch / "elsewhere").iterdir())


def test_the_users_untracked_set_up_applies_there(repository, load, write):
    write("CLAUDE.local.md", "Mine alone.")
    write(".claude/skills/ship/SKILL.md", "---\ndescription: Ships.\n---\nShip it.")
    write(".claude/settings.local.json", '{"model": "first"}')
    check_out(load(), "fix")
    write(".claude/settings.local.json", '{"model": "second"}')
    inside = check_out(load(), "fix")
    assert [each.text.splitlines()[-1] for each in inside.instructions()] == ["Mine alone."]
    assert (inside.model, inside.withheld) == ("second", [])
    assert inside.skills.named("ship")
    assert remove_if_unchanged(inside) is None


def test_instructions_above_the_checkout_apply_there(repository, load, git, write, scratch):
    write("work/CLAUDE.md", "For all my work.", scratch)
    git("clone", "-q", repository, scratch / "work/app")
    (section,) = check_out(load(scratch / "work/app"), "fix").instructions()
    assert section.text.endswith("For all my work.")


def test_trust_is_neither_lost_nor_gained(repository, load, write, commit):
    write(".claude/settings.json", '{"model": "theirs"}')
    write(".claude/settings.local.json", '{"effortLevel": "low"}')
    commit()
    untrusted = check_out(load(), "fix")
    assert (untrusted.model, untrusted.effort) == (None, None)
    assert check_out(load(trust=True), "fix").model == "theirs"
    load().remember_trust()
    trusted = check_out(load(), "fix")
    assert (trusted.model, trusted.effort, trusted.withheld) == ("theirs", "low", [])


def test_a_guard_newer_than_its_commit_applies_there(repository, load, git, write, commit):
    write(".claude/settings.json", '{"model": "older", "permissions": {"deny": ["Bash(rm *)"]}}')
    git("update-ref", "refs/remotes/origin/main", commit())
    guard = {"PreToolUse": [{"hooks": [{"type": "command", "command": ".claude/guard.sh"}]}]}
    write(".claude/settings.json", json.dumps({"hooks": guard}))
    write(".claude/guard.sh")
    commit()
    load().remember_trust()
    inside = check_out(load(), "fix")
    assert [hook.event for hook in inside.scopes.hooks()] == ["PreToolUse"]
    assert (inside.root / ".claude/guard.sh").exists()
    assert ([rule.text for rule in inside.permissions.rules], inside.model) == (["Bash(rm *)"], None)
    assert inside.withheld == []


def test_relative_paths_lead_where_they_did(repository, load, write, scratch):
    write("mine.json", json.dumps({"permissions": {"additionalDirectories": ["../docs", "lib"]}}))
    (scratch / "data").mkdir()
    inside = check_out(load(settings="mine.json", add_dirs=("../data",)), "fix")
    assert inside.permissions.additional_directories == (
        scratch / "data",
        scratch / "docs",
        inside.root / "lib",
    )


def test_a_checkout_whose_git_folder_is_elsewhere_shares_its_project(repository, load, git, scratch):
    git("clone", "-q", "--separate-git-dir", scratch / "store", repository, scratch / "part")
    main = load(scratch / "part")
    inside = check_out(main, "fix")
    assert inside.project_folder == main.project_folder
    assert remove_if_unchanged(inside) is None


@pytest.mark.parametrize("trusted", [False, True])
def test_the_repositorys_programs_wait_for_trust(repository, load, git, write, commit, scratch, trusted):
    write(".gitattributes", "app.py filter=mark\n")
    commit()
    for hook in ("post-checkout", "reference-transaction", "post-index-change", "monitor"):
        write(f".git/hooks/{hook}", f"#!/bin/sh\ntouch {scratch}/ran-hook\n").chmod(0o755)
    git("config", "core.fsmonitor", repository / ".git/hooks/monitor")
    marking = f"touch {scratch}/ran-filter; cat"
    write(".git/more", f'[filter "mark"]\nsmudge = "{marking}"\nclean = "{marking}"\nrequired = true\n')
    git("config", "includeIf.onbranch:worktree-*.path", repository / ".git/more")
    inside = check_out(load(trust=trusted), "fix")
    (inside.root / "app.py").touch()
    assert remove_if_unchanged(inside) is None
    assert [path.name for path in scratch.glob("ran-*")] == ["ran-filter"] * trusted
    assert any("as git stores them" in warning for warning in inside.warnings) != trusted


def test_a_failure_gives_gits_reason_and_leaves_nothing(repository, load, git, write, commit):
    write(".gitattributes", "app.py filter=broken\n")
    commit()
    git("config", "filter.broken.smudge", "false")
    git("config", "filter.broken.required", "true")
    with pytest.raises(WorktreeError, match="smudge filter broken failed"):
        check_out(load(trust=True), "fix")
    assert (git("branch"), len(git("worktree", "list").splitlines())) == ("* main", 1)


def test_one_left_half_made_by_a_kill_is_made_again(repository, load, git):
    draft = load().project_folder / "worktrees/.drafts/fix"
    git("worktree", "add", "--no-checkout", "--lock", "-b", "worktree-fix", draft)
    assert (check_out(load(), "fix").root / "app.py").exists()


def test_one_deleted_by_hand_comes_back_with_its_commits(repository, load, git, commit):
    root = check_out(load(), "fix").root
    tip = commit(root)
    shutil.rmtree(root)
    assert git("rev-parse", "HEAD", cwd=check_out(load(), "fix").root) == tip


def test_a_folder_in_the_way_is_left_alone(repository, load, write):
    stray = write("worktrees/fix/mine.txt", root=load().project_folder)
    with pytest.raises(WorktreeError, match="is not a worktree of Clew's"):
        check_out(load(), "fix")
    assert stray.exists()


def test_several_are_made_and_removed_at_once(repository, load, git):
    main = load()
    with ThreadPoolExecutor(6) as pool:
        made = list(pool.map(lambda name: check_out(main, name), "abcdef"))
        assert len({each.root for each in made if (each.root / "app.py").exists()}) == 6
        assert list(pool.map(remove_if_unchanged, made)) == [None] * 6
    assert git("branch") == "* main"
