import re
import shutil
from pathlib import Path

import pytest

from clew.errors import ClewError
from clew.loop.menus import Picked
from support.server import call, error, say
from support.sessions import SKIP, commit_all, handoff_in, handoffs, talking, use_window, words_in, write
from support.user import run_once


@pytest.fixture(autouse=True)
def history_may_change(server):
    server.allow_rewrites()


def read(path):
    return call("Read", file_path=path)


def edit(path, old, new):
    return call("Edit", file_path=path, old_string=old, new_string=new)


def create(path, content):
    return call("Write", file_path=path, content=content)


def tree(project):
    paths = (path for path in project.rglob("*") if ".git" not in path.parts)
    return {str(path): (path.is_file() and path.read_bytes(), path.stat().st_mode) for path in paths}


@pytest.fixture
def edited(server, person, project):
    """Two prompts. The second changes a.txt and b.txt."""
    write(project, {"a.txt": "one\n", "b.txt": "uno\n"})
    server.script(read("a.txt") + read("b.txt"), "Read.")
    person.types("Look at the files")
    server.script(edit("a.txt", "one", "two") + edit("b.txt", "uno", "dos"), "Changed.")
    person.types("Use the zebra_approach")


@pytest.mark.parametrize("wire", ["messages", "chat"])
def test_a_rewind_to_before_two_compactions_gives_the_request_and_files_of_then(
    server, clew, env, project, wire
):
    use_window(server, env, 16_000, wire)
    server.reasoning = wire == "messages"
    (project / "run.sh").write_bytes(b"\xef\xbb\xbfecho one\r\n")
    (project / "run.sh").chmod(0o750)
    server.script(read("run.sh"), edit("run.sh", "one", "two"), "Done.")
    run_once(project, env, "First")
    files, position = tree(project), len(server.ordinary)
    server.script(edit("run.sh", "two", "three"), create("new/deep/b.py", "b"), *talking(14, 1500), "Done.")
    run_once(project, env, "Second", continue_latest=True)
    server.script(edit("run.sh", "three", "four"), create("new/c.py", "c"), *talking(8, 1500, 1), "Done.")
    run_once(project, env, "Third", continue_latest=True)
    assert len(handoffs(server)) >= 2
    assert b"four" in (project / "run.sh").read_bytes()

    assert "Restored: run.sh" in run_once(project, env, "/rewind 2 both", continue_latest=True).text
    assert tree(project) == files
    server.script("Again.")
    clew("-p", "-c", "Second", SKIP)
    assert server.ordinary[-1].body == server.ordinary[position].body


def test_the_menus_lead_to_a_rewind_that_refills_the_input(edited, person, project):
    result = person.types("/undo", "zebra", "code and the conversation")
    assert [option.label for option in person.menus[0].options] == [
        "Use the zebra_approach",
        "Look at the files",
    ]
    assert result.draft == "Use the zebra_approach"
    assert (project / "a.txt").read_text() == "one\n"
    assert person.types("/rewind", None).text == "Nothing was changed."
    assert "zebra" not in str(person.menus[-1])


def test_a_message_that_was_too_long_to_send_is_refilled_whole(server, person, env):
    use_window(server, env, 16_000)
    server.script("Yes.")
    person.types(message := "word\r\n" * 9_000)
    assert person.types("/rewind 1 conversation").draft == message


def test_a_rewind_can_be_undone_and_rewound_across(edited, server, person, project):
    undo = re.search(r"To undo this: (.*)", person.types("/rewind 1 both").text)[1]
    server.script(edit("a.txt", "one", "three"), "Changed.")
    person.types("Another way")
    assert (project / "a.txt").read_text() == "three\n"
    person.types(undo)
    assert [(project / name).read_text() for name in ("a.txt", "b.txt")] == ["two\n", "dos\n"]
    server.script("Yes.")
    person.types("And now?")
    assert "zebra" in server.ordinary[-1].text
    assert "Another way" not in server.ordinary[-1].text
    person.types("/rewind 3 code")
    assert (project / "a.txt").read_text() == "one\n"


def test_a_session_rewound_to_its_start_is_kept(edited, person):
    person.types("/rewind 2 both")
    log = person.agent.log
    person.leave()
    assert log.exists()


def test_headless_a_later_change_is_refused_until_forced(edited, person, project):
    (project / "a.txt").write_text("two\nmine\n")
    person.start(headless=True, continue_latest=True)
    told = person.types("/rewind 1 code").text
    assert "Also changed by you or a command, and so not restored: a.txt" in told
    assert [(project / name).read_text() for name in ("a.txt", "b.txt")] == ["two\nmine\n", "uno\n"]
    told = person.types(re.search(r"To overwrite: (.*)", told)[1]).text
    assert (project / "a.txt").read_text() == "one\n"
    assert Path(re.search(r"a.txt is kept at (.*)", told)[1]).read_text() == "two\nmine\n"


def test_a_change_by_the_user_between_two_edits_is_asked_about_once(edited, server, person, project):
    (project / "a.txt").write_text("two\nmine\n")
    server.script(read("a.txt"), edit("a.txt", "two", "three"), "Changed.")
    person.types("Go on")
    assert person.types("/rewind 2 both", None).text == "Nothing was changed."
    assert (project / "b.txt").read_text() == "dos\n"
    person.types("/rewind 2 code", "Leave")
    assert (project / "a.txt").read_text() == "three\nmine\n"
    person.types("/rewind 2 code", "Overwrite")
    server.script(read("a.txt"), edit("a.txt", "one", "four"), "Changed.")
    person.types("Go on")
    person.types("/rewind 3 code")
    assert (project / "a.txt").read_text() == "one\n"


def test_a_change_made_while_the_question_waits_is_not_overwritten(edited, person, project):
    write(project, {"a.txt": "mine", "b.txt": "mine"})

    def type_and_choose():
        write(project, {"a.txt": "newer"})
        return Picked((0, 1))

    assert "it changed just now: a.txt" in person.types("/rewind 1 code", "Choose", type_and_choose).text
    assert [(project / name).read_text() for name in ("a.txt", "b.txt")] == ["newer", "uno\n"]


def test_a_formatting_hook_is_part_of_the_edit(server, person, project, home):
    hook = '{"hooks": {"PostToolUse": [{"hooks": [{"type": "command", "command": "echo >> a.txt"}]}]}}'
    write(home, {".claude/settings.json": hook})
    server.script(create("a.txt", "one\n"), "Made.")
    person.types("Make it")
    assert (project / "a.txt").read_text() == "one\n\n"
    person.types("/rewind 1 code")
    assert not (project / "a.txt").exists()


def test_a_deleted_file_comes_back_with_its_mode_and_links_stay_links(server, person, project):
    write(project, {"bin/run": "one", "real": "one", "swapped": "one", "other": "theirs"})
    (project / "bin/run").chmod(0o775)
    (project / "link").symlink_to("real")
    names = ("bin/run", "link", "swapped")
    server.script(*map(read, names), *(edit(name, "one", "two") for name in names), "Changed.")
    person.types("Change them")
    shutil.rmtree(project / "bin")
    (project / "swapped").unlink()
    (project / "swapped").symlink_to("other")
    told = person.types("/rewind 1 code force").text
    assert (project / "bin/run").stat().st_mode & 0o777 == 0o775
    assert (project / "link").is_symlink()
    assert [(project / name).read_text() for name in names] == ["one", "one", "theirs"]
    assert "it is now a link, or behind one: swapped" in told


def test_a_damaged_snapshot_is_reported_and_never_written(edited, person, project):
    for snapshot in (person.agent.log.with_suffix("") / "snapshots").iterdir():
        if snapshot.read_text() == "one\n":
            snapshot.write_text("on")
    assert "snapshot is gone or damaged: a.txt" in person.types("/rewind 1 code").text
    assert [(project / name).read_text() for name in ("a.txt", "b.txt")] == ["two\n", "uno\n"]


def test_it_says_what_commands_changed(server, person, project):
    commit_all(project)
    server.script(call("Bash", command="sleep 0.05; echo x > made.txt"), "Ran.")
    person.types("Run it")
    told = person.types("/rewind 1 both").text
    assert "and so not restored: made.txt" in told
    assert "is not undone: `sleep 0.05; echo x > made.txt`" in told
    assert (project / "made.txt").exists()


@pytest.mark.parametrize(
    ("what", "told"), [("code", "put these files back"), ("conversation", "later edits")]
)
def test_after_half_a_rewind_the_model_is_told_and_must_read_again(
    edited, server, person, project, what, told
):
    person.types(f"/rewind 1 {what}")
    now = (project / "a.txt").read_text()
    server.script(edit("a.txt", now, "x"), read("a.txt"), edit("a.txt", now, "y"), "Done.")
    person.types("Change it")
    assert re.search(rf"{told}[^<]*a\.txt", server.ordinary[-1].text)
    stale, shown, valid = server.ordinary[-1].results[-3:]
    assert "changed since you last read it" in stale.text
    assert now.strip() in shown.text
    assert not valid.is_error
    assert str(project / "b.txt") in person.agent.state.ledger.changed


def test_what_was_read_after_the_prompt_counts_as_unread(edited, server, person, project):
    write(project, {"c.txt": "c"})
    server.script(read("c.txt"), "Read.")
    person.types("Read more")
    person.types("/rewind 2 both")
    server.script(edit("c.txt", "c", "d") + edit("a.txt", "one", "1"), "Done.")
    person.types("Change them")
    unread, valid = server.ordinary[-1].results[-2:]
    assert "have not read" in unread.text
    assert not valid.is_error


def test_spend_pins_prohibitions_and_the_mode_are_of_the_present(edited, server, person):
    person.types("/pin Use tabs")
    person.types("/forbid Bash(touch *)")
    person.agent.set_mode("acceptEdits")
    bill = person.agent.state.bill
    person.types("/rewind 1 both")
    assert (person.agent.state.bill, person.agent.mode) == (bill, "acceptEdits")
    server.script(call("Bash", command="touch x"), "No.")
    person.types("Go on")
    assert "Use tabs" in server.ordinary[-1].text
    assert server.ordinary[-1].results[-1].is_error


def test_a_rewind_does_not_bring_back_what_was_dropped(edited, server, person):
    person.types("/drop", "output of Read a.txt")
    person.types("/rewind 1 both")
    server.script("Yes.")
    person.types("Go on")
    assert "dropped by the user" in server.ordinary[-1].results[0].text


def test_rewound_words_are_no_longer_the_users(server, person):
    server.script(*talking(4, 800), "Done.", "Noted.")
    person.types("Keep the API")
    person.types("/compact")
    person.types("Never push zebra_approach")
    person.types("/pin Use tabs")
    person.types("/rewind 1 conversation")
    forbid = call("ToolCall", name="Forbid", input={"rule": "Bash(git push *)", "quote": "Never push"})
    server.script(forbid, "No.")
    person.types("What about `zebra_approach`?")
    assert "not in any message from the user" in server.ordinary[-1].results[-1].text
    assert "outside your view" not in server.ordinary[-1].text
    person.types("/uncompact")
    state = person.agent.state
    assert [said.text for said in state.words.said] == ["Keep the API", "What about `zebra_approach`?"]
    assert [pin.text for pin in state.words.pins] == ["Use tabs"]
    assert "Never push" not in person.types("/recall user").text
    assert "the user, rewound" in person.types("/recall Never push").text


def test_a_jobs_result_and_the_task_list_are_not_lost_with_the_conversation(server, person, project):
    job = "until [ -e go ]; do sleep 0.01; done; echo fini''shed"
    server.script(call("Bash", command=job, run_in_background=True), "Begun.")
    person.types("Start it")
    task = call("ToolCall", name="TaskCreate", input={"subject": "Feed the zebra", "description": "Hay"})
    server.script(task, "Made.")
    person.types("Make a task")
    (project / "go").touch()
    person.run(person.agent.wait_for_work())
    assert next_request(server, person).text.count("\nfinished") == 1
    assert "task list has changed" in person.types("/rewind 2 conversation").text
    request = next_request(server, person)
    assert request.text.count("\nfinished") == 1
    assert "Feed the zebra" in request.text
    assert not person.agent.state.ledger.jobs


def test_a_subagents_edits_are_restored_in_order_with_the_agents_own(edited, server, person, project):
    server.script(
        call("Agent", description="Change", prompt="Change it", subagent_type="general-purpose"),
        read("a.txt"),
        edit("a.txt", "two", "three") + create("c.txt", "c"),
        "Reported.",
        read("a.txt"),
        edit("a.txt", "three", "four"),
        "Done.",
    )
    person.types("Delegate")
    assert (project / "a.txt").read_text() == "four\n"
    assert list(person.agent.log.with_suffix("").glob("subagents/*.jsonl"))
    person.types("/branch")
    person.types("/rewind 1 code")
    assert (project / "a.txt").read_text() == "two\n"
    assert not (project / "c.txt").exists()


def test_a_rewind_in_a_branch_leaves_the_originals_plan(server, person):
    person.start()
    person.agent.set_mode("plan")
    plan = person.agent.log.with_suffix("") / "plan.md"
    server.script(create(str(plan), "Steps"), "Planned.")
    person.types("Plan it")
    person.types("/branch")
    assert "copied from" in person.types("/rewind 1 code").text
    assert plan.read_text() == "Steps"


@pytest.fixture
def three_turns(server, person):
    for number, name in enumerate(("Alpha", "Beta", "Gamma")):
        server.script(say(f"{name} work.") + call("Glob", pattern="x"), *talking(3, 600, number), "Done.")
        person.types(f"{name} request")
    server.summariser = "The gist."


def next_request(server, person):
    server.script("Yes.")
    person.types("Go on")
    return server.ordinary[-1]


def test_summarising_up_to_a_prompt_keeps_the_rest_word_for_word(three_turns, server, person):
    result = person.types("/rewind", "Gamma", "up to", Picked(text="the parser"))
    assert not result.draft
    (asked,) = server.summaries
    assert "the parser" in asked.user_texts[-1]
    assert "Gamma" not in asked.text
    request = next_request(server, person)
    assert words_in(handoff_in(request)) == [("finished", "Alpha request"), ("finished", "Beta request")]
    assert "The gist." in handoff_in(request)
    assert ["Beta work." in request.text, "Gamma work." in request.text] == [False, True]


@pytest.mark.parametrize("compacted", [False, True])
def test_summarising_from_a_prompt_keeps_what_came_before(three_turns, server, person, compacted):
    if compacted:
        person.types("/compact")
        server.script(*talking(3, 600, 9), "Done.")
        person.types("Gamma request")
    assert person.types(f"/rewind {2 + compacted} from the parser").draft == "Beta request"
    request = next_request(server, person)
    assert [text for _, text in words_in(handoff_in(request))][:2] == ["Beta request", "Gamma request"]
    assert ["Alpha work." in request.text, "Beta work." in request.text] == [True, False]
    person.types("/compact")
    assert words_in(handoff_in(next_request(server, person)))[0][1] == "Alpha request"


def test_a_partial_summary_can_be_undone_and_survives_a_useless_summariser(three_turns, server, person):
    server.summariser = " "
    assert "no summary could be written" in person.types("/rewind 2 from").text
    person.types("/uncompact")
    assert "Beta work." in next_request(server, person).text
    assert "Nothing was changed" in person.types("/rewind 4 upto").text


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ("9 both", "no prompt 9"),
        ("e1 code", "no prompt e1"),
        ("1 all", "Use /rewind"),
        ("1", "Say what to do"),
    ],
)
def test_bad_arguments_change_nothing(edited, person, project, arguments, error):
    person.start(headless=True, continue_latest=True)
    with pytest.raises(ClewError, match=error):
        person.types(f"/rewind {arguments}")
    assert (project / "a.txt").read_text() == "two\n"
    assert re.search(r"e\d+ .* Use the zebra", person.types("/rewind").text)


def test_the_setting_that_would_switch_snapshots_off_is_reported(server, clew):
    server.script("Hello.")
    result = clew("-p", "Hello.", "--settings", '{"fileCheckpointingEnabled": false}')
    assert "not supported, so ignored: fileCheckpointingEnabled" in result.stderr


def test_an_approval_that_was_not_yet_delivered_goes_with_the_rewound_plan(server, person):
    server.script("A plan.", "Hello.")
    person.start(headless=True)
    person.types("/plan Move the cache")
    write(person.agent.log.with_suffix(""), {"plan.md": "Use Redis."})
    person.types("/plan approve")
    person.types("/rewind 1 conversation")
    person.types("Hello")
    assert "Approved the plan" not in server.ordinary[-1].text


def test_a_summary_from_a_prompt_that_followed_a_cut_off_turn_leaves_a_valid_view(server, person, env):
    use_window(server, env, 32_000)
    server.reasoning = True
    server.script(
        *talking(3, 900), "Done.", *talking(1, 50, 1), error(400, "No."), *talking(3, 900, 2), "Done."
    )
    person.types("First")
    assert person.run(person.agent.send("Second")).ending == "error"
    person.types("Third")
    person.types("/rewind 2 upto")  # which takes the reasoning out of the finished turns
    person.types("/rewind 1 from")
    server.script("Yes.")
    assert person.types("Fourth").text == "Yes."
