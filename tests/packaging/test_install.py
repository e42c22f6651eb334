"""Installed as a user would install it, away from the checkout and with no extras, Clew does its job."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.environment import CHECKOUT
from support.server import call, say

pytestmark = pytest.mark.packaging


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def commit_all(folder):
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "commit", "-m", "Start", cwd=folder)


def wheel(source):
    run(sys.executable, "-m", "build", cwd=source)  # by way of the sdist, so that is checked too
    (built,) = source.glob("dist/*.whl")
    return built


def git_url(source):
    commit_all(source)
    return f"git+{source.as_uri()}"


def pip(package, constraints, home):
    run(sys.executable, "-m", "venv", home / "venv")
    run(home / "venv/bin/pip", "install", "--constraint", constraints, package)
    return home / "venv/bin/clew"


def uv_tool(package, constraints, home):
    uv = Path(sys.executable).with_name("uv")
    run(uv, "tool", "install", "--python", sys.executable, "--constraints", constraints, package)
    return home / ".local/bin/clew"


@pytest.mark.parametrize("package", [wheel, git_url])
@pytest.mark.parametrize("install", [pip, uv_tool])
def test_an_installed_clew_does_a_coding_task(install, package, scratch, home, project, server, clew):
    source = scratch / "source"
    listed = run("git", "-c", "safe.directory=*", "ls-files", "-zco", "--exclude-standard", cwd=CHECKOUT)
    for name in listed.split("\0"):
        if (CHECKOUT / name).is_file():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, source / name)
    clew.program = install(package(source), source / "constraints.txt", home)
    shutil.rmtree(source)

    # Between them, these use each library that Clew imports late, which an undeclared one would fail.
    (project / ".claude/rules").mkdir(parents=True)
    (project / ".claude/rules/shell.md").write_text('---\npaths: ["*.sh"]\n---\nUse POSIX sh.\n')
    (project / "add.sh").write_text("echo sum=$(($1 - $2))\n")
    commit_all(project)
    server.script(
        call("Glob", pattern="*.sh") + call("Grep", pattern="sum="),
        call("Read", file_path="add.sh"),
        call("Edit", file_path="add.sh", old_string="$1 - $2", new_string="$1 + $2"),
        call("Bash", command="sh add.sh 2 3"),
        say("It adds now."),
    )

    result = clew("-p", "Fix add.sh", "--output-format", "json", "--allowedTools", "Edit(*.sh),Bash(sh *)")

    assert result.returncode == 0, result.stderr
    assert result.json["result"] == "It adds now."
    last = server.requests[-1]
    assert not [each for each in last.results if each.is_error]
    assert "sum=5" in last.results[-1].text
    assert "Use POSIX sh." in last.text
    assert (project / "add.sh").read_text() == "echo sum=$(($1 + $2))\n"

    for subcommand in ("demo", "inspect"):  # these read files of the package
        ran = clew(subcommand)
        assert ran.returncode == 0, ran.stderr
    greeting = clew("acp", input='{"id": 1, "method": "initialize", "params": {"protocolVersion": 1}}\n')
    assert greeting.json["result"]["agentInfo"]["name"] == "clew"
