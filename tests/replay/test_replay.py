"""clew replay, on recordings of our own making."""

import asyncio
import gzip
import json
import tempfile
from datetime import UTC, datetime, timedelta

import pytest

from clew.engine.masking import NO_SECRETS, Masker
from clew.errors import ClewError
from clew.replay.run import Replay, replay_file
from clew.replay.setting import Setting
from clew.replay.traces import read_trace
from support.hooks import configure, on, python
from support.server import call
from support.sessions import SKIP, log_path, logged, prose, reading, talking, use_window, write
from support.subagents import driving
from support.transcripts import Transcript

START = datetime(2026, 1, 1, tzinfo=UTC)


def trace(path, records, pauses=None):
    now, lines = START, []
    for place, record in enumerate(records):
        now += timedelta(seconds=(pauses or {}).get(place, 1))
        lines.append(json.dumps({"ts": now.isoformat(), **record}) + "\n")
    with (gzip.open if path.suffix == ".gz" else open)(path, "wt") as file:
        file.writelines(lines)
    return path


def user(text):
    return [{"role": "user", "text": text}]


def step(output="ok", said="", **given):
    calls = [{"id": "c", "name": "Bash", "input": given or {"command": "make"}}]
    return [
        {"role": "assistant", "text": said, "tool_calls": calls},
        {"role": "tool", "id": "c", "text": output},
    ]


def talk(steps, tokens=1_000):
    return [record for number in range(steps) for record in step(said=prose(tokens, number))]


DONE = [{"role": "assistant", "text": "Done."}]


def replayed(clew, *arguments):
    result = clew("replay", *arguments, "--json")
    assert result.returncode == 0, result.stderr
    return result.json["total"]


def replayed_here(path, model="opus", cache_life=3600, **sizes):
    return asyncio.run(replay_file(path, Setting.of(model, cache_life, **sizes), NO_SECRETS))


def talk_to_clew(project, env, *messages):
    async def work(agent):
        for message in messages:
            assert (await agent.send(message)).ending == "completed"

    driving(project, env, work, permission_mode="bypassPermissions")


def test_a_lower_trigger_compacts_and_costs_less_and_keeps_every_message(clew, project):
    path = trace(project / "t.jsonl.gz", user("Never rename a column.") + talk(150) + DONE)

    whole, early = replayed(clew, path, "--model", "opus[1m]"), replayed(clew, path, "--trigger", "50k")

    assert (whole["rewrites"], whole["steps"]) == ({}, 151)
    assert early["rewrites"]["compact"] == early["summaries"]["requests"] > 3
    assert early["largest_request"] < 55_000 < whole["largest_request"]
    assert early["bill"]["tokens"]["cache_read"] < whole["bill"]["tokens"]["cache_read"] / 2
    assert early["user_messages"] == {"sent": 1, "in_view": 1}


def test_a_name_that_recurred_is_still_in_view_and_one_seen_once_is_counted_as_lost(clew, project):
    early = step("parse_header once_only") + step("parse_header")
    late = step(command="grep -e parse_header -e once_only -e never_before")
    path = trace(project / "t.jsonl", user("Go.") + early + talk(60) + late + DONE)

    assert replayed(clew, path, "--window", "32k")["identifiers"] == {"needed": 2, "in_view": 1}
    assert replayed(clew, path)["identifiers"] == {"needed": 2, "in_view": 2}


def test_a_pause_costs_a_short_cache_and_not_a_long_one(clew, project):
    records = user("Go.") + talk(10) + DONE + user("More.") + DONE
    path = trace(project / "t.jsonl", records, {len(records) - 2: 600})

    short, long = (replayed(clew, path, "--cache", life)["bill"]["tokens"] for life in ("5m", "1h"))

    assert short["cache_write"] > 1.9 * long["cache_write"]
    assert (short["cache_write_1h"], long["cache_write_1h"]) == (0, long["cache_write"])


@pytest.mark.parametrize(("pause", "rewrites"), [(200, {}), (600, {"clear": 1})])
def test_outputs_are_cleared_once_the_cache_has_expired_anyway(project, pause, rewrites):
    outputs = [record for number in range(12) for record in step(prose(3_000, number))]
    records = user("Go.") + outputs + DONE + user("More.") + DONE
    path = trace(project / "t.jsonl", records, {len(records) - 2: pause})

    assert replayed_here(path, cache_life=300).rewrites == rewrites


def test_a_restored_file_is_in_the_bill_and_in_view(project):
    def session(name, again=(), **more):
        read = {"id": "r", "name": "Read", "input": {"file_path": "/a.py", **more}}
        opening = [{"role": "assistant", "text": "", "tool_calls": [read]}]
        opening += [{"role": "tool", "id": "r", "text": f"     1\tdef lone_helper(): {prose(300)[:1200]!r}"}]
        opening += [record for text in again for record in (opening[0], {**opening[1], "text": text})]
        path = trace(project / name, user("Go.") + opening + talk(30) + step(command="lone_helper") + DONE)
        return replayed_here(path, window=32_000)

    whole, part = session("whole.jsonl"), session("part.jsonl", offset=5)
    again = session("again.jsonl", ["File unchanged since last read."])

    assert (whole.in_view, part.in_view) == (1, 0)
    assert (again.needed, again.in_view) == (2, 2)
    assert whole.bill.cost > part.bill.cost


def test_a_result_is_billed_though_a_note_came_before_it_and_its_time_is_odd(clew, project):
    asked, result = step(f"lone_helper {prose(2_000)}")
    note = {"role": "user", "text": "A skill.", "meta": True, "ts": "0001-01-01T00:00:00"}
    path = trace(
        project / "t.jsonl", [*user("Go."), asked, note, result, *step(command="lone_helper"), *DONE]
    )

    assert replayed(clew, path)["identifiers"] == {"needed": 1, "in_view": 1}


def test_clew_s_own_log_replays_to_the_bill_that_it_was_sent(server, clew, env, project):
    use_window(server, env, 200_000)
    server.script(
        *reading(project, 6, 4_000), call("Bash", command="seq 100000"), *talking(6, 2_000), "Done."
    )
    clew("-p", "Work.", SKIP)
    before, sent = log_path(env).read_bytes(), len(server.requests)

    total = replayed(clew, log_path(env), "--cache", "5m")

    assert total["steps"] == sent == len(server.requests)
    assert total["bill"]["cost_usd"] == pytest.approx(total["recorded"]["cost_usd"], rel=0.15)
    assert log_path(env).read_bytes() == before


def test_clew_s_own_log_is_billed_for_its_instructions_and_not_for_what_a_hook_cut(
    server, clew, env, project, home
):
    write(project, {"CLAUDE.md": prose(8_000)})
    cut = python('answer(updatedToolOutput="The gist.", keepOriginalOutput=True)')
    configure(home, PostToolUse=on(cut, matcher="Bash"))
    server.script(call("Bash", command="seq 100000"), *talking(4, 2_000), "Done.")
    clew("-p", "Work.", SKIP)

    total = replayed(clew, log_path(env), "--cache", "5m")

    assert logged(env, "result")[0]["stored"]
    assert total["largest_request"] == pytest.approx(server.requests[-1].tokens, rel=0.1)


def test_what_was_rewound_in_clew_s_own_log_is_left_out(server, clew, env, project):
    server.allow_rewrites()
    server.script("One.", *talking(3, 3_000), "Two.", "Three.")
    talk_to_clew(project, env, "First.", "Second.", "/rewind 1 conversation", "Third.")

    total = replayed(clew, log_path(env))

    assert (total["steps"], total["user_messages"]) == (2, {"sent": 2, "in_view": 2})


def test_a_skill_in_clew_s_own_log_is_reloaded_after_a_compaction(server, clew, env, project):
    write(project, {".claude/skills/ship/SKILL.md": "---\ndescription: Ships\n---\nRun lone_helper."})
    server.script("Loaded.", *talking(20, 2_000), call("Grep", pattern="lone_helper"), "Done.")
    talk_to_clew(project, env, "/ship", "Work.")

    total = replayed(clew, log_path(env), "--window", "32k")

    assert total["rewrites"]["compact"]
    assert total["identifiers"] == {"needed": 1, "in_view": 1}


def test_a_message_is_in_view_only_if_it_is_itself_there_whole(project):
    long = trace(project / "long.jsonl", user(prose(9_000)) + DONE)
    asides = [record for number in range(400) for record in user("and") + step(said=prose(40, number)) + DONE]
    many = trace(project / "many.jsonl", asides)

    cut, crowded = (replayed_here(path, window=32_000) for path in (long, many))

    assert (cut.messages, cut.messages_in_view) == (1, 0)
    assert 0 < crowded.messages_in_view < 400


def test_a_credential_is_masked_in_the_temporary_log(project, scratch, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(folder := scratch / "temporary"))
    folder.mkdir()
    secret, kept = "s3cr3t-0123456789abcdefgh", []
    path = trace(project / "t.jsonl", user(f"Use {secret}.") + step(f"{secret} {prose(30_000)}") + DONE)

    def events():
        yield from read_trace(path)
        kept.extend(file.read_text() for file in folder.rglob("*") if file.is_file())

    outcome = asyncio.run(Replay(Setting.of("opus", 300), 4, Masker({"DEPLOY_TOKEN": secret})).run(events()))

    assert [("$DEPLOY_TOKEN" in text, secret in text) for text in kept] == [(True, False)] * 2
    assert (outcome.messages_in_view, list(folder.iterdir())) == (1, [])


def test_steps_without_usage_are_counted_and_the_rest_are_priced(clew, project):
    priced = {**DONE[0], "usage": {"input": 1_000_000}}
    some = trace(project / "some.jsonl", [*user("Go."), priced, *user("More."), *DONE])
    none = trace(project / "none.jsonl", user("Go.") + DONE)

    report = clew("replay", some, none).stdout

    assert [row.split()[2:-7] for row in report.splitlines()[3:5]] == [["over", "$4.00"], ["unknown"]]
    assert "It lacks 2 of 3 steps" in report
    recorded = replayed(clew, some)["recorded"], replayed(clew, none)["recorded"]
    assert [(each["cost_usd"], each["without_usage"]) for each in recorded] == [(4, 1), (None, 1)]


def test_a_folder_stands_for_its_sessions_and_not_their_subagents(clew, project):
    main = Transcript(project / "all" / "one" / "s.jsonl", project)
    side = Transcript(project / "all" / "one" / "s" / "subagents" / "agent-a1.jsonl", project)
    for record in (main, side):
        record.turn("Go.")
        record.save()
    other = trace(project / "all" / "t.jsonl.gz", user("Go.") + DONE)
    (project / "empty").mkdir()

    result = clew("replay", project / "all", other, "--json")

    assert (result.returncode, [one["file"] for one in result.json["sessions"]]) == (
        0,
        [str(main.path), str(other)],
    )
    assert "a subagent's record" in clew("replay", side.path).stderr
    assert "holds no recording" in clew("replay", "empty").stderr


def test_a_transcript_is_replayed_and_nothing_in_it_is_run(clew, project):
    tool_use = {"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": "touch ran"}}
    usage = {"input_tokens": 1_000_000, "output_tokens": 0}
    messages = [
        {"role": "user", "content": "Go."},
        {"role": "assistant", "id": "m", "content": [tool_use], "usage": usage},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": "ok"}]},
    ]
    lines = [
        {
            "type": message["role"],
            "uuid": f"u{at}",
            "parentUuid": f"u{at - 1}" if at else None,
            "message": message,
        }
        for at, message in enumerate(messages)
    ]
    (project / "s.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))

    result = clew("replay", "s.jsonl")

    assert result.stdout.splitlines()[3].split()[:3] == ["s", "1", "$4.00"]
    assert "Replaying 1 of 1" in result.stderr
    assert not (project / "ran").exists()


def test_a_bad_file_is_named_and_costs_only_itself(clew, project):
    good, bad = trace(project / "good.jsonl", user("Go.") + DONE), []
    for number, contents in enumerate([None, b"", b"plain words\n", b"\x1f\x8b broken", b"\xff\xfe\0"]):
        for name in (f"bad{number}.jsonl", f"bad{number}.jsonl.gz"):
            bad.append(name)
            if contents is not None:
                (project / name).write_bytes(contents)

    result = clew("replay", *bad, good, "--json")

    assert (result.returncode, len(result.json["sessions"])) == (1, 1)
    assert [name for name in bad if f"{name} was left out" not in result.stderr] == []


@pytest.mark.parametrize(
    ("first", "cause"), [('{"role": "user", "text": null}', "got `null`"), ("# Notes", "malformed")]
)
def test_a_fault_in_a_trace_s_first_line_is_named_as_a_trace_s(project, first, cause):
    path = trace(project / "t.jsonl", user("Go.") + DONE)
    path.write_text(f"{first}\n{path.read_text()}")

    with pytest.raises(ClewError, match=f"as a trace, at line 1: .*{cause}"):
        replayed_here(path)


@pytest.mark.parametrize("count", [5000.0, "5000"])
def test_a_trace_s_counts_may_be_written_as_other_programs_export_them(project, count):
    path = trace(project / "t.jsonl", [*user("Go."), {**DONE[0], "usage": {"input": count}}])

    assert replayed_here(path).recorded.usage.input == 5000


def test_records_that_cannot_be_read_are_counted(server, clew, env, project):
    record = Transcript(project / "s.jsonl", project)
    record.turn("Go.")
    record.add("novelty")
    record.save().write_text(record.path.read_text() + "torn")
    server.script("Done.")
    clew("-p", "Go.")
    lines = log_path(env).read_text().splitlines(keepends=True)
    log_path(env).write_text("".join([*lines[:-2], "damaged\n", lines[-1], "torn"]))

    assert replayed_here(record.path).skipped == {"unreadable": 1, "unknown": 1}
    assert replayed_here(log_path(env)).skipped == {"unreadable": 2}
    assert "unknown records that are in neither bill: 1" in clew("replay", record.path).stderr


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"window": 100}, "too small"),
        ({"window": 200_000, "trigger": 199_000}, "167,000"),
        ({"model": "openai/gpt-6-luna"}, "prices"),
    ],
)
def test_a_bad_setting_is_refused_with_the_cause(project, setting, cause):
    with pytest.raises(ClewError, match=cause):
        replayed_here(trace(project / "t.jsonl", user("Go.") + DONE), **setting)


def test_a_size_that_is_no_number_is_refused(clew, project):
    result = clew("replay", trace(project / "t.jsonl", user("Go.") + DONE), "--trigger", "lots")

    assert (result.returncode, result.stdout) == (2, "")
    assert "number of tokens" in result.stderr
