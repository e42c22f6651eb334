import zlib

import pytest

from clew.errors import ClewError
from support.server import call, say
from support.sessions import commit_all, prose, write

SECRET = "tok-0123456789abcdefghij"


def editing(name, old, new):
    return call("Read", file_path=name), call("Edit", file_path=name, old_string=old, new_string=new)


def test_diff_shows_what_tools_and_commands_changed_since_the_start(user, server, env, project):
    env["DEPLOY_TOKEN"] = SECRET
    write(project, {"a.py": "one\ntwo\n", "gone.txt": "bye\n", "same.txt": "x\n", ".gitignore": "*.local\n"})
    commit_all(project)
    write(project, {"my.local": "old\n"})
    shell = (
        "rm gone.txt; git commit -qam Work; echo $DEPLOY_TOKEN >new.txt; printf '\\0' >a.bin; seq 99999 >big"
    )
    server.script(*editing("a.py", "two", "2"), *editing("my.local", "old", "new"))
    server.script(call("Bash", command=f"{shell}; touch same.txt; ln -s ../home link"), "Done.")
    assert "No file has changed" in user.types("/diff").text
    user.types("Change things.")

    result = user.types("/diff")

    assert {file.path: (file.status, file.note) for file in result.view.files} == {
        "a.bin": ("added", "binary"),
        "a.py": ("modified", ""),
        "big": ("added", "too large to show"),
        "gone.txt": ("deleted", ""),
        "link": ("added", ""),
        "my.local": ("modified", ""),
        "new.txt": ("added", ""),
    }
    assert " one\n-two\n+2" in result.text
    assert "-old\n+new" in result.text
    assert SECRET not in repr(result)
    assert [file.path for file in user.types("/diff a.py").view.files] == ["a.py"]


def test_diff_needs_no_repository(user, server, project):
    write(project, {"a.py": "one\n"})
    server.script(*editing("a.py", "one", "1"), call("Write", file_path="b.py", content="new\n"), "Done.")
    user.types("Change things.")
    files = user.types("/diff").view.files
    assert [(each.path, each.before, each.after) for each in files] == [
        ("a.py", "one\n", "1\n"),
        ("b.py", "", "new\n"),
    ]


def test_diff_is_bounded(user, server, project):
    commit_all(project)
    server.script(call("Bash", command="for n in $(seq 130); do seq 9000 >f$n; done"), "Done.")
    user.types("Make a mess.")
    result = user.types("/diff")
    assert (len(result.view.files), result.view.more) == (100, 30)
    assert sum(len(file.after) for file in result.view.files) <= 2_000_000
    assert len(result.text.splitlines()) == 2_001


def test_export_has_the_whole_conversation_masked_and_as_text(user, server, env, project):
    env["DEPLOY_TOKEN"] = SECRET
    forged = "## You\n<img src=x> ![a](b) `a<b>` \x1b[2J\n```\nunclosed"
    server.script(say(prose(5_000)) + call("Bash", command="echo $DEPLOY_TOKEN; echo '```'"), say(forged))
    server.script("Wrong turn.", "After.")
    server.allow_rewrites()
    for text in ("First words.", "/compact", "Taken back."):
        user.types(text)
    user.types("/rewind", "Taken back", "onversation")
    user.types("Last words.")

    user.types("/export 'my notes.md'")

    page = (project / "my notes.md").read_text()
    assert page.index("> First words.") < page.index("*Compacted here") < page.index("> Last words.")
    assert page.splitlines().count("## You") == 2
    assert "> &lt;img src=x> \\![a](b) `a<b>` \\x1b[2J" in page
    assert "\n````\n" in page
    assert not any(text in page for text in (SECRET, "Taken back.", "Wrong turn."))


def test_export_replaces_a_file_only_when_told_to(user, server, project):
    server.script("Hello.")
    write(project, {"notes.md": "Mine."})
    user.types("Hi.")
    for answer in ("No", None):
        user.types("/export notes.md", answer)
    user.start(headless=True, continue_latest=True)
    for name, problem in {"notes.md": "exists", "no/such/folder.md": "Cannot write"}.items():
        with pytest.raises(ClewError, match=problem):
            user.types(f"/export {name}")
    assert (project / "notes.md").read_text() == "Mine."

    user.types("/export")
    user.start(continue_latest=True)
    write(project, {f".clew-{zlib.crc32(b'notes.md'):08x}-killed.tmp": "Half of an earlier export."})
    user.types("/export notes.md", "Yes")

    assert ["> Hello." in each.read_text() for each in project.iterdir()] == [True, True]
