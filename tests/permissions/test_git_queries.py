"""A git query can show a file that it does not name."""

import shutil
import subprocess

import pytest


@pytest.fixture
def git(under, project):
    def run(*arguments):
        subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@b", *arguments], check=True)

    shutil.rmtree(project / ".git")
    (project / ".env").write_text("KEY=1\n")
    (project / "a.py").write_text("needle\n")
    run("init", "-q")
    run("add", ".")
    run("commit", "-qm", "First\n\nWith a body.")
    return run


def verdicts(asker, *lines):
    return {line: asker.bash(line) for line in lines}


def test_a_query_asks_only_if_it_would_show_a_denied_file(under, project, git):
    asker = under(deny=["Read(.env)"])
    (project / "a.py").write_text("needle, changed\n")
    showing = [
        "git show",
        "git show --oneline",
        "git log -p",
        "git grep KEY",
        "git -C src grep KEY HEAD -- ..",
    ]
    harmless = ["git diff", "git diff --check", "git log --stat", "git grep needle", "git grep absent"]
    harmless += ["git show HEAD -- a.py", "git show HEAD:a.py", "git show --name-status", "git diff no-such"]

    assert verdicts(asker, *showing) == dict.fromkeys(showing, "ask")
    assert verdicts(asker, *harmless) == dict.fromkeys(harmless, "allow")
    assert verdicts(under(), *showing) == dict.fromkeys(showing, "allow")

    (project / ".env").write_text("KEY=2\n")
    assert asker.command("cd src && git diff").reason == "git would show .env, which a Read rule covers"


def test_a_denied_file_that_was_renamed_or_deleted_still_counts(under, git):
    git("mv", ".env", "settings")
    git("commit", "-qm", "Second")

    assert under(deny=["Read(.env)"]).bash("git diff HEAD~1") == "ask"
