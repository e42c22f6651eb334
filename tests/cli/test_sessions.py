import os
import shutil
import threading
from pathlib import Path

import pytest

from support.server import call, say
from support.sessions import SKIP, commit_all, log_path, wait_until, write


@pytest.fixture
def start(server, clew, env):
    """Runs a session, and gives its log."""

    def run(message, *steps, **options):
        server.script(*steps, "Done.")
        session = clew("-p", message, SKIP, "--output-format", "json", **options).json["session_id"]
        return next(Path(env["CLEW_HOME"]).glob(f"projects/*/{session}.jsonl"))

    return run


def stored(env):
    return set(Path(env["CLEW_HOME"]).rglob("*"))


def listed(clew, *flags):
    return [session["id"] for session in clew("sessions", "--json", *flags).json]


def test_with_no_sessions_it_says_so_and_creates_nothing(clew, env):
    assert clew("sessions").stdout == "No sessions in this project. Try --all.\n"
    assert listed(clew, "--all") == []
    assert not Path(env["CLEW_HOME"]).exists()


def test_a_projects_sessions_are_listed_newest_first(start, clew, project, home):
    write(project, {"api/a.py": ""})
    commit_all(project)
    first = start("Fix the\nparser \x1b[2J" + "x" * 200, call("Bash", command="seq 200000"))
    second = start("請修正", cwd=project / "api")
    other = start("Elsewhere.", cwd=home)

    newer, older = clew("sessions").stdout.splitlines()

    assert newer.startswith(second.stem)
    assert newer.endswith(f"kB  {project / 'api'}  請修正")
    assert older.startswith(first.stem)
    assert "1.3 MB  Fix the parser \\x1b[2Jxxx" in older
    assert older.endswith("x…")
    assert listed(clew, "--all") == [other.stem, second.stem, first.stem]
    os.utime(second, (86_400, 86_400))
    assert clew("sessions", "--json", env={"TZ": "UTC"}).json[1] == {
        "id": second.stem,
        "modified": "1970-01-02T00:00:00+00:00",
        "bytes": sum(path.stat().st_size for path in [second, *second.with_suffix("").rglob("*.*")]),
        "directory": str(project / "api"),
        "name": None,
        "first_message": "請修正",
        "log": str(second),
    }


def test_rm_removes_the_log_and_its_folder_and_nothing_else(start, clew, env, home):
    kept = start("Keep.", call("Bash", command="seq 200000"))
    write(kept.parent, {"settings.json": "{}", f"{kept.stem}.jsonl.bak": "mine"})
    before = stored(env)
    here, elsewhere = start("Go.", call("Bash", command="seq 200000")), start("Go.", cwd=home)

    result = clew("sessions", "rm", here.stem[:8], elsewhere.stem, here.stem)

    assert (result.returncode, result.stdout) == (0, f"Removed {here.stem}\nRemoved {elsewhere.stem}\n")
    assert stored(env) == before | {elsewhere.parent}


def test_an_unclear_id_removes_nothing(start, clew, env):
    log = start("Go.")
    log = log.rename(log.with_stem("cd"))
    write(log.parent, {"ab1.jsonl": "", "../other/ab2.jsonl": "", "...jsonl": ""})
    before = stored(env)
    complaints = {"ab": "2 sessions begin with 'ab'"} | dict.fromkeys(
        ["", "*", ".", "..", "../"], "no session"
    )
    for name, complaint in complaints.items():
        result = clew("sessions", "rm", log.stem, name)
        assert (result.returncode, stored(env), complaint in result.stderr) == (1, before, True), name


@pytest.mark.parametrize("arguments", [["rm"], ["rm", "--all"], ["--all", "rm", "a"], ["remove", "a"]])
def test_a_mistaken_command_line_is_a_usage_error(clew, arguments):
    result = clew("sessions", *arguments)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)


def test_a_session_that_is_open_is_listed_but_not_removed(server, clew, env):
    release = threading.Event()
    server.script(say("Done.").after(release))
    process = clew.start("-p", "Go.")
    wait_until(lambda: server.requests)
    session = log_path(env).stem

    refused = clew("sessions", "rm", session)

    assert refused.returncode == 1
    assert "open in another process" in refused.stderr
    assert listed(clew) == [session]
    release.set()
    assert process.wait() == 0
    assert clew("sessions", "rm", session).returncode == 0


@pytest.mark.parametrize("contents", [b"", b"\xff\0" * 999, b'{"type":"started"\n{"type":"user","te'])
def test_a_damaged_log_can_be_listed_and_removed(start, clew, project, contents):
    log = start("Go.")
    log.write_bytes(contents)
    write(project, {".claude/settings.json": "{broken"})
    assert clew("sessions").stdout.endswith("(damaged)\n")
    assert clew("sessions", "rm", log.stem).returncode == 0
    assert not log.exists()


def test_links_are_not_followed(start, clew, home):
    outside = home / "outside"
    write(outside, {"theirs.jsonl": "x" * 1_000_000})
    linked, holding = start("One."), start("Two.")
    shutil.rmtree(linked.with_suffix(""), ignore_errors=True)
    linked.with_suffix("").symlink_to(outside)
    holding.with_suffix("").mkdir(exist_ok=True)
    (holding.with_suffix("") / "outputs").symlink_to(outside)
    (linked.parent / "alias.jsonl").symlink_to(outside / "theirs.jsonl")
    (linked.parent.parent / "project").symlink_to(outside)

    assert [session["bytes"] < 500_000 for session in clew("sessions", "--all", "--json").json] == [
        True,
        True,
    ]
    assert clew("sessions", "rm", "theirs").returncode == clew("sessions", "rm", "alias").returncode == 1
    assert clew("sessions", "rm", linked.stem, holding.stem).returncode == 0
    assert [path.name for path in linked.parent.iterdir()] == ["alias.jsonl"]
    assert (outside / "theirs.jsonl").exists()
