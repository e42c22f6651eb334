"""Being asked, in a real pseudo-terminal."""

import json
import re
import sys
import threading

from support.server import call
from support.sessions import commit_all, talking, words_in, write

# Clew, for a user who never stops typing for long enough.
NEVER_STILL = """
from clew.cli.main import main
from clew.terminal import focus

focus._TO_NOTICE = 3600
main()
"""
# Clew, for a user whose every pause is a long one.
ALWAYS_STILL = NEVER_STILL.replace("3600", "0")


def test_approval_lasts_once_for_the_session_or_for_the_project(server, clew, terminal):
    once, session, always = "touch a", "mkdir -p b", "chmod +x a"

    def run(*commands):
        server.script(*(call("Bash", command=command) for command in commands), "Finished.")

    run(once, session, session, always)
    screen = terminal("-c", ALWAYS_STILL, "Work.", program=sys.executable)
    screen.answer(f"$ {once}", "\r")
    screen.answer(f"$ {session}", "\x1b[I\x1b[13;5u\x1b[?62;1c2")  # the terminal's own reports are no keys
    screen.answer("Saves the rule Bash(chmod", "3")
    screen.expect("Finished.")
    screen.leave()

    def denied(*flags):
        run(once, session, always)
        denials = clew("-p", "Again.", "--output-format", "json", *flags).json["permission_denials"]
        return [denial["tool_input"]["command"] for denial in denials]

    assert denied("--continue") == [once]
    assert denied() == [once, session]
    assert screen.raw.count(b"\a") == 3


def test_a_long_change_can_be_read_whole_and_the_reason_for_a_refusal_is_the_users_word(
    server, terminal, project
):
    change = call("Write", file_path="a.txt", content="".join(f"row {number}.\n" for number in range(200)))
    server.script(change + call("Glob", pattern="*"), *talking(3, 400), "Left alone.", "Noted.")
    screen = terminal("Work.", rows=20, TERM_PROGRAM="iTerm.app")

    screen.answer("Scroll up to read all", "3Never write a.txt.\r")
    screen.expect("> Never write a.txt.")
    screen.expect("Left alone.")
    screen.send("/compact")
    screen.expect("Compacted")
    screen.send("Go on.")
    screen.expect("Noted.")

    assert all(screen.text.count(f"row {number}.") == 1 for number in range(200))
    assert b"\x1b]9;Clew: Write needs your approval\a" in screen.raw
    assert not (project / "a.txt").exists()
    assert "✗ Write a.txt\n  └ You declined it.\n" in screen.text
    assert "Not started" not in screen.text
    assert "Not started" in server.requests[1].results[-1].text
    assert ("finished", "Never write a.txt.") in words_in(server.requests[-1].text)


def test_after_a_cd_the_real_file_is_shown_and_a_refusals_reason_meets_the_prompt_hook(
    server, terminal, project
):
    hooks = {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "! grep -q AKIA || exit 2"}]}]}
    write(project, {"app.py": "OUTER\n", "sub/app.py": "INNER\n"})
    replacing = call("Write", file_path="app.py", content="NEW\n")
    server.script(call("Bash", command="cd sub"), call("Read", file_path="app.py"), replacing)
    screen = terminal("Work.", "--settings", json.dumps({"hooks": hooks}))

    screen.answer("sub/app.py (replaces the file) +1 -1\n 1 - INNER", "3Use the key AKIA123.\r")
    screen.expect("A hook blocked your message")
    screen.leave()

    assert len(server.requests) == 3


def test_keys_typed_as_a_question_appears_go_into_the_draft(server, terminal, project):
    server.script(call("Bash", command="touch made"))
    screen = terminal("-c", NEVER_STILL, "Work.", program=sys.executable)
    screen.expect("Go ahead?")

    screen.type("1\r2")
    screen.expect("> 12")
    screen.press("escape")

    screen.expect("Interrupted.")
    assert not (project / "made").exists()


def test_no_key_that_was_meant_for_the_draft_answers_however_long_the_pause(server, terminal, project):
    release = threading.Event()
    server.script(call("Bash", command="touch made").after(release), "Fine.")
    screen = terminal("-c", ALWAYS_STILL, "Work.", program=sys.executable)
    server.wait_for(1)
    screen.type("Use 9")
    screen.expect("> Use 9")
    release.set()
    screen.expect("Tab to answer")

    for keys, draft in {
        "1": "Use 91",
        "\x1b[A\x1b[B2": "Use 912",
        "\x15": None,  # erased, to begin again
        "3": "3",
        " in @a\t": "3 in @a",  # a Tab for completion
        "1 then\t2": "3 in @a 1 then2",  # a Tab among other keys
    }.items():
        screen.type(keys)
        if draft:
            screen.expect(re.compile(f"Tab to answer\n> {draft}$"))
        else:
            screen.expect(re.compile("Tab to answer$"))
    screen.press("tab")
    screen.answer("> 3 in", "\r\t\rx1")  # nothing is preselected, and a letter returns to the draft
    screen.expect(re.compile("Tab to answer\n> 3 in @a 1 then2x1$"))
    screen.press("tab")
    screen.answer("> 3 in", "\x1b[B\x1b[A\r")  # the first arrow only points, and the second wraps
    screen.expect("You declined")
    screen.send("!")
    screen.expect("Fine.")

    assert not (project / "made").exists()
    assert "3 in @a 1 then2x1!" in server.requests[-1].user_texts


def test_a_letter_typed_at_a_question_can_be_erased_and_hints_fit_a_narrow_window(server, terminal, project):
    server.script(call("Bash", command="touch made"), "Made.")
    screen = terminal("Work.", columns=38, rows=12)

    screen.answer("↓ more", "y\r")
    screen.expect(re.compile("\n Tab to answer\n> y$"))
    screen.press("backspace")
    screen.answer("Go ahead?", "1")
    screen.expect("Made.")
    screen.rest()
    screen.send("/export")
    screen.expect("The conversation is in")
    screen.rest()  # with the input empty again
    screen.send("exit")

    assert (screen.wait(), len(server.requests), (project / "made").exists()) == (0, 2, True)


def test_several_options_and_own_words_answer_the_agents_question(server, terminal):
    options = [{"label": label} for label in ("Linux", "macOS", "BSD")]
    question = {"question": "Which systems?", "options": options, "multiSelect": True}
    server.script(call("ToolCall", name="AskUserQuestion", input={"questions": [question]}), "Thanks.")
    screen = terminal("Work.")

    screen.answer("Which systems?", " 34Haiku too\r")

    screen.expect("Thanks.")
    assert '"Linux", "BSD"]\nHaiku too' in server.requests[-1].text


def test_trust_is_asked_once_shows_what_waits_and_is_not_given_by_typing_ahead(server, terminal, project):
    write(project, {".claude/settings.json": '{"permissions": {"allow": ["Bash(touch *)"]}}'})
    commit_all(project)
    server.script("Two.", call("Bash", command="touch made"), "Finished.")
    first = terminal()
    first.send("2")
    first.answer("Bash(touch *)", "2")
    first.expect("Two.")
    first.leave()

    terminal("Work.").expect("Finished.")

    assert "2" in server.requests[0].user_texts
    assert (project / "made").exists()


def test_with_no_provider_it_explains_the_choices_and_offers_the_demo(terminal):
    screen = terminal(ANTHROPIC_API_KEY=None, ANTHROPIC_BASE_URL=None)

    screen.expect("ANTHROPIC_API_KEY")
    screen.answer(" GB", "1")

    screen.expect("the test passes, and")
