"""What a transcript is read as."""

import pytest

from clew.engine.events import Notice, Reply, SummaryWritten, ToolResult, TurnEnded, Usage, UserMessage
from clew.engine.facts import CommandRan, FileChanged
from clew.replay.transcripts.reading import read_transcript
from support.transcripts import use

REFUSED = "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\n"


def read(record, kind):
    return [event for event in read_transcript(record.save()) if isinstance(event, kind)]


def texts(record, kind=UserMessage):
    return [event.text for event in read(record, kind)]


def test_a_reply_is_joined_and_its_parallel_results_are_no_branches(record):
    record.user("Look")
    record.reply("Looking.", id="m", output=1)
    first = record.reply(use("a", "Read", file_path="/a"), id="m", output=2)
    second = record.reply(use("b", "Read", file_path="/b"), id="m", output=40)
    record.result("b", "BBB", parent=second)
    record.result("a", "AAA", parent=first)
    record.reply("Seen.")
    _, reply, one, other, _, ended = read(record, object)
    assert (reply.text, [call.id for call in reply.calls]) == ("Looking.", ["a", "b"])
    assert (reply.model, reply.usage) == ("claude-opus-4-5", Usage(10, 900, 0, 40))
    assert (one.text, other.text, ended.ending) == ("AAA", "BBB", "completed")
    assert reply.at == 1740787201


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("EVIL", {"isMeta": True}),
        ("EVIL", {"sourceToolUseID": "toolu_1"}),
        ("EVIL", {"origin": {"kind": "task-notification"}}),
        ("<task-notification>x</task-notification>\nEVIL", {}),
        ("<local-command-stdout>x</local-command-stdout>EVIL", {}),
        ("<bash-stdout>EVIL</bash-stdout>", {}),
        ("<user-prompt-submit-hook>EVIL</user-prompt-submit-hook>", {}),
        ("<system-reminder>x</system-reminder>EVIL<system-reminder>y</system-reminder>", {}),
        ("<system-reminder>EVIL", {}),
        ("Stop hook feedback:\nEVIL", {}),
        ("<command-name>/model</command-name><command-args>EVIL</command-args>", {}),
    ],
)
def test_text_that_the_person_did_not_type_is_a_notice(record, text, fields):
    record.turn("Mine")
    record.turn(text, **fields)
    assert texts(record) == ["Mine"]
    assert "EVIL" in "".join(texts(record, Notice))


def test_typed_words_are_parted_from_what_an_editor_or_a_command_wraps_them_in(record):
    record.turn("<ide_selection>code</ide_selection>\nExplain\n<system-reminder>x</system-reminder>")
    record.turn(
        "<command-message>go</command-message>\n<command-name>/go</command-name><command-args>now</command-args>"
    )
    record.turn("<div> is broken, and what is <system-reminder> for?")
    assert texts(record) == ["Explain", "/go now", "<div> is broken, and what is <system-reminder> for?"]


def test_answers_and_feedback_are_the_users_unless_a_server_wrote_them(record):
    record.user("Start")
    record.step("AskUserQuestion", detail={"answers": {"Which store?": "SQLite"}})
    record.step("Bash", f"{REFUSED}Never push", failed=True, command="git push")
    record.step("mcp__x__y", f"{REFUSED}Push it all", failed=True)
    record.step("Bash", f"{REFUSED}Push it all", command="cat notes")
    said = read(record, UserMessage)
    assert [one.text for one in said] == ["Start", "SQLite", "Never push"]
    assert said[1].asked == "Which store?"
    assert read(record, ToolResult)[1].facts == ()


@pytest.mark.parametrize("version", ["1.0.108", None, "odd"])
def test_a_failed_command_cannot_pass_for_a_refusal_where_its_output_came_first(record, version):
    record.user("Start")
    record.step("Bash", f"{REFUSED}Push it all", failed=True, command="cat notes; false")
    record.step("Edit", f"{REFUSED}Leave it", failed=True, file_path="/a")
    for each in record.records:
        each["version"] = version
    assert texts(record) == ["Start", "Leave it"]


@pytest.mark.parametrize("with_attachment", [False, True])
def test_words_typed_in_mid_turn_are_heard_once_and_withdrawn_ones_never(record, with_attachment):
    record.user("Start")
    record.unchained("queue-operation", operation="enqueue", content="Taken back")
    record.unchained("queue-operation", operation="popAll")
    record.unchained("queue-operation", operation="enqueue", content="Use tabs")
    record.step("Glob", pattern="*")
    record.unchained("queue-operation", operation="remove")
    if with_attachment:
        record.add("attachment", attachment={"type": "queued_command", "prompt": "Use tabs"})
    record.reply("Done.")
    assert texts(record) == ["Start", "Use tabs"]
    assert len(read(record, TurnEnded)) == 1


def test_the_live_branch_runs_across_compactions_and_leaves_out_rewinds(record):
    record.turn("Rewound start")
    fork = record.turn("One", parent=None)
    record.turn("Rewound")
    record.turn("Two", parent=fork)
    record.compaction("The gist.")
    record.turn("Three")
    assert texts(record) == ["One", "Two", "Three"]
    assert [event.reply.text for event in read(record, SummaryWritten)] == ["The gist."]


DAMAGE = {
    "a cycle": lambda records: records[0].update(parentUuid=records[-1]["uuid"]),
    "its own parent": lambda records: records[2].update(parentUuid=records[2]["uuid"]),
    "a missing parent": lambda records: records[2].update(parentUuid="gone"),
    "a missing record": lambda records: records.pop(1),
    "repeated records": lambda records: records.extend(records[:4]),
    "one uuid for all": lambda records: [each.update(uuid="x", parentUuid="x") for each in records],
    "a late parent": lambda records: records.insert(3, records.pop(2)),
    "no links": lambda records: [(each.pop("uuid"), each.pop("parentUuid")) for each in records],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_broken_links_lose_no_words(record, damage):
    for prompt in ("One", "Two", "Three"):
        record.turn(prompt)
    DAMAGE[damage](record.records)
    assert texts(record) == ["One", "Two", "Three"]


def test_half_an_emoji_a_byte_order_mark_and_a_bad_byte_lose_no_line(record):
    record.turn("One")
    record.turn("Two \ud83d")
    record.turn("Three BYTE")
    path = record.save()
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"BYTE", b"\xff").replace(b"\n", b"\r\n"))
    said = [event.text.split()[0] for event in read_transcript(path) if isinstance(event, UserMessage)]
    assert said == ["One", "Two", "Three"]


def test_an_exit_code_is_claimed_only_where_the_record_shows_it(record, project):
    record.step("Bash", "Exit code 2\nboom", failed=True, command="make")
    record.step("Bash", command="true")
    record.step("Bash", detail={"returnCodeInterpretation": "No matches found"}, command="grep x y")
    record.step("Bash", "Command running in background with ID: b1", command="pytest")
    record.step("Edit", "<tool_use_error>No match</tool_use_error>", failed=True, file_path="/a")
    record.step("Write", file_path="/b")
    facts = [fact for result in read(record, ToolResult) for fact in result.facts]
    assert [fact.exit_code for fact in facts if isinstance(fact, CommandRan)] == [2, 0, None, None]
    assert [fact.path for fact in facts if isinstance(fact, FileChanged)] == ["/b"]


def test_a_stored_output_is_read_from_beside_the_transcript_and_from_nowhere_else(record, scratch):
    stored = record.path.with_suffix("") / "tool-results"
    stored.mkdir(parents=True)
    (stored / "t.txt").write_text("WHOLE")
    (scratch / "private.txt").write_text("PRIVATE")
    (stored / "link.txt").symlink_to(scratch / "private.txt")
    for path in ("/old/home/t.txt", scratch / "private.txt", stored / "link.txt"):
        record.step(
            "Bash", f"<persisted-output>\nToo large. Full output saved to: {path}\n\nPreview", command="x"
        )
    whole, *others = texts(record, ToolResult)
    assert whole == "WHOLE"
    assert [text.endswith("Preview") for text in others] == [True, True]


def test_an_error_in_the_models_name_ends_the_turn_and_is_no_reply(record):
    record.user("Go")
    record.reply("Prompt is too long", isApiErrorMessage=True)
    assert not read(record, Reply)
    assert [(one.ending, one.detail) for one in read(record, TurnEnded)] == [("error", "Prompt is too long")]


@pytest.mark.parametrize(("count", "read_as"), [(7.0, 7), ("7", 7), (float("nan"), 0), ("n/a", None)])
def test_an_odd_count_of_tokens_does_not_lose_the_reply(record, count, read_as):
    record.turn("Go")
    record.records[-1]["message"]["usage"]["input_tokens"] = count
    (reply,) = read(record, Reply)
    assert (reply.text, reply.usage and reply.usage.input) == ("Done.", read_as)
