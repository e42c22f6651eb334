"""Writing a message, in a real pseudo-terminal."""

import asyncio
import re
from pathlib import Path

import pytest

from clew.terminal.editing.history import History
from clew.terminal.editing.paths import Paths
from support.mcp_servers import Project
from support.media import plain
from support.server import call
from support.sessions import commit_all, log_path, wait_until, write


@pytest.fixture
def sent(server):
    """Presses Enter, and gives what the model then hears."""

    def send(screen):
        number = len(server.requests)
        server.script(f"Reply {number}.")
        screen.press("enter")
        screen.expect(f"Reply {number}.")
        screen.rest()
        return server.requests[-1]

    return send


def program(home, name, script):
    write(home, {f"bin/{name}": f"#!/bin/sh\n{script}\n"})
    (home / "bin" / name).chmod(0o755)
    return str(home / "bin" / name)


def test_lines_pastes_and_wide_characters_arrive_as_they_were_written(terminal, sent, project):
    screen = terminal(columns=60)
    screen.type("typed early")
    screen.expect("window")
    screen.type("\\\rtwo\nthree\x1b\rfour\x1b[13;2u" + "漢字" * 20)
    screen.press("up")
    screen.type("|")
    screen.expect(f"\n  {'漢字' * 6}|{'漢字' * 8}\n  {'漢字' * 6}\n")
    lines = ["typed early", "two", "three", "four", f"{'漢字' * 6}|{'漢字' * 14}"]
    assert "\n".join(lines) in sent(screen).user_texts

    log = "!touch made\r" + "".join(f"\tline {number}\r" for number in range(2_000))
    screen.paste(log)
    screen.paste("x" * 900)
    screen.expect("> [Pasted text #1 +2001 lines][Pasted text #2]")
    screen.press("backspace")
    assert log.replace("\r", "\n").strip() in [text.strip() for text in sent(screen).user_texts]
    assert not (project / "made").exists()

    screen.paste("a\x1b]0;owned\x07b")
    screen.expect(r"> a\x1b]0;owned\x07b")
    assert screen.screen.title == ""


def test_history_outlasts_the_run_is_private_and_goes_with_its_session(terminal, sent, env, clew):
    first = terminal(DEPLOY_TOKEN="correct-horse-battery")
    for text in ("Fix the parser.", "Log in with correct-horse-battery.", "Run the tests."):
        first.type(text)
        sent(first)
    first.leave()
    log = log_path(env)
    assert (log.with_suffix("") / "typed.jsonl").stat().st_mode & 0o077 == 0

    second = terminal()
    second.rest()
    second.type("A draft")
    second.press("up", "up")
    second.expect("> Fix the parser.")
    second.press("down", "down")
    second.expect("> A draft")
    second.press("ctrl+r")
    second.answer("Search the history", "TESTS\r")
    second.expect("> Run the tests.")
    second.press("up")
    second.expect("> A draft")

    assert clew("sessions", "rm", log.stem).returncode == 0
    kept = b"".join(path.read_bytes() for path in Path(env["CLEW_HOME"]).rglob("*") if path.is_file())
    assert b"Fix the parser" not in kept


@pytest.mark.parametrize(
    ("text", "is_kept"),
    [
        ("!export GITHUB_TOKEN=abcdef123456", False),
        ('Set "password": "hunter2hunter2" there', False),
        ("Use sk-ant-" + "a1" * 12, False),
        ("Try postgres://app:hunter2@db/app", False),
        ("The token: something is wrong with https://example.com/a?b=c", True),
        ("Rename API_KEY to KEY", True),
    ],
)
def test_history_keeps_nothing_that_looks_like_a_credential(scratch, text, is_kept):
    (log := scratch / "session.jsonl").touch()
    History(scratch).keep(text, text, log)
    assert History(scratch).entries == [text] * is_kept


def test_commands_skills_prompts_and_paths_are_completed(server, terminal, sent, project, home):
    skill = "---\ndescription: Ship a release\nargument-hint: <version>\n---\nShip $ARGUMENTS."
    write(project, {".claude/skills/release/SKILL.md": skill, "src/deep/my notes.txt": "The cat is grey."})
    commit_all(project)
    Project(home).add_plain()
    screen = terminal()
    screen.rest()

    screen.type("/re")
    screen.expect(re.compile(r"/release <version> +Ship a release\n.*/rename \[name\] +Name this session"))
    screen.type("le\t2.0 with @notes\t")
    screen.expect('> /release 2.0 with @"src/deep/my notes.txt"')
    request = sent(screen)
    assert ("Ship 2.0" in request.text, "The cat is grey." in request.text) == (True, True)

    screen.send("/mcp reconnect demo")
    screen.expect("1 prompt")
    screen.type("/review")
    screen.expect("/mcp__demo__review")
    screen.press("ctrl+u")
    screen.send("/nonesuch at all")
    screen.expect(re.compile("─\n> /nonesuch at all\n─"))


def test_paths_are_found_by_name_before_folder_before_scattered_letters(project, env):
    names = ["p/a/r/s/e.py", "parse/other.py", "lib/reparse.py", "lib/deep/er/parser.py", "out/parse.o"]
    write(project, {**dict.fromkeys(names, ""), ".gitignore": "out"})
    commit_all(project)

    async def find():
        paths = Paths(project, env)
        return [await paths.like(typed) for typed in ("Parse", "prsepy", "out/", "a]^\\")]

    found, scattered, ignored, odd = asyncio.run(find())
    assert found == ["parse/", "lib/deep/er/parser.py", "lib/reparse.py", "parse/other.py"]
    assert scattered[0] == "p/a/r/s/e.py"
    assert (ignored, odd) == (["out/parse.o"], [])


def test_images_come_from_a_drop_and_from_the_clipboard(terminal, sent, home, env):
    (home / "a shot.png").write_bytes(plain("red"))
    (home / "copied").write_bytes(plain("blue"))
    program(home, "xclip", "cat ~/copied")
    screen = terminal(DISPLAY="none", PATH=f"{home}/bin:{env['PATH']}")
    screen.rest()

    screen.type("Compare")
    screen.paste(f"{home}/a\\ shot.png ")
    screen.press("ctrl+v")
    screen.expect("> Compare[Image #1] [Image #2]")

    assert len(sent(screen).images) == 2


def test_the_editor_gets_the_terminal_for_a_draft_and_for_a_command(terminal, sent, home, project):
    script = """trap "echo Ignored." INT; echo "Editing ${1##*/}"; until read -r line; do :; done"""
    editor = program(home, "ed", f'{script}; echo "$line" >> "$1"')
    write(project, {"CLAUDE.md": "Be kind.\n"})
    screen = terminal(EDITOR=editor)
    screen.rest()

    screen.type("Begun here")
    screen.press("ctrl+g")
    screen.expect("Editing message.md")
    screen.press("ctrl+c")
    screen.expect("Ignored.")
    screen.send(", ended there.")
    screen.expect("> Begun here, ended there.")
    assert "Begun here, ended there." in sent(screen).user_texts

    screen.send("/memory CLAUDE.md")
    screen.expect("Editing CLAUDE.md")
    screen.send("Be brief.")
    wait_until(lambda: (project / "CLAUDE.md").read_text() == "Be kind.\nBe brief.\n")


def test_the_keys_list_a_shell_command_and_expanding(server, terminal, sent):
    screen = terminal("--allowedTools", "Bash(seq *)")
    screen.rest()
    screen.type("?")
    screen.expect(re.compile(r"Shift\+Tab +change mode"))

    screen.send("!echo $((6 * 7))0")
    screen.expect("420")
    server.script(call("Bash", command="seq 7001 7040"), "Counted.")
    screen.send("Count.")
    screen.expect("Counted.")
    assert "420" in server.requests[0].text
    assert "7020" not in screen.text

    screen.press("ctrl+o")
    screen.expect("7020")
