"""A full disk, a damaged log, missing files, a second writer, and a very long life."""

import gc
import json
import random
import resource
import shutil
import subprocess
import tracemalloc
from pathlib import Path

import pytest

from clew.engine.events import Reply
from clew.engine.progress import Note
from clew.engine.state import Rewrite
from clew.store.log import events_from, load
from support.breaking import altered, damaged, size
from support.command import CLEW
from support.server import call, say
from support.sessions import SKIP, log_path, logged, prose, talking, use_window
from support.subagents import driving

IN_A_SMALL_DISK = """
mount -t tmpfs -o size=$1 tmpfs disk && cp -r project disk && cd disk/project || exit 99
export CLEW_HOME=$PWD/../data
"$0" -p Work. $2; echo $? > ../../status
cp -r . ../../after; mount --options-mode ignore -o remount,size=16m ..
"$0" -p $(find ../data -name '*.jsonl' -size +0 | grep -q . && echo -c) 'Go on.' $2 2>/dev/null
"""
OLD, NEW = "old\n" * 3_000, "new\n" * 4_000


@pytest.fixture
def work(server, project):
    """It writes to the log, a snapshot, the project, a stored output and the task list."""
    (project / "a.txt").write_text(OLD)
    steps = iter(
        [
            call("Read", file_path="a.txt"),
            call("Write", file_path="a.txt", content=NEW),
            call("Bash", command="seq 12000"),
            call("ToolCall", name="TaskCreate", input={"subject": "Count"}),
        ]
    )
    server.responder = lambda request: "Again." if "Go on." in request.user_texts else next(steps, "Done.")


def require_clean_end(status, errors, folder, server):
    assert "Traceback" not in errors
    assert status == 0 or (status == 1 and ("No space left" in errors or "too large" in errors)), errors
    assert [path.name for path in folder.iterdir()] == ["a.txt"]
    assert (text := (folder / "a.txt").read_text()) in (OLD, NEW)
    results = server.requests[-1].results
    if results[1:] and not results[1].is_error:
        assert text == NEW


@pytest.mark.parametrize("kilobytes", size([60, 100], range(16, 220, 4)))
def test_a_full_disk_is_reported_and_the_session_goes_on_once_there_is_room(
    kilobytes, server, env, scratch, work
):
    (scratch / "disk").mkdir()
    if (
        not shutil.which("unshare")
        or subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode
    ):
        pytest.skip("a disk of the test's own needs a user namespace")
    command = ["unshare", "-rm", "sh", "-c", IN_A_SMALL_DISK, CLEW, f"{kilobytes}k", SKIP]

    run = subprocess.run(
        command, cwd=scratch, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )

    if run.returncode == 99:
        pytest.skip("mounting is not allowed")
    assert run.stdout.endswith("Again.\n"), run.stderr
    require_clean_end(int((scratch / "status").read_text()), run.stderr, scratch / "after", server)


@pytest.mark.parametrize("most", size([14_000], range(100, 90_000, 6_000)))
def test_a_write_that_stops_half_way_leaves_no_half_file(most, server, clew, project, work):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))

    run = clew("-p", "Work.", SKIP, preexec_fn=limit, env={"PYTHONDONTWRITEBYTECODE": "1"})

    goes_on = ["--continue"] if clew("sessions", "--json").json else []
    assert clew("-p", "Go on.", *goes_on).stdout == "Again.\n"
    require_clean_end(run.returncode, run.stderr, project, server)


def with_one_record_altered(chance, data):
    lines = data.splitlines()
    at = chance.randrange(1, len(lines))
    lines[at] = json.dumps(altered(chance, json.loads(lines[at])), separators=(",", ":")).encode()
    return b"\n".join([*lines, b""])


@pytest.mark.parametrize("seed", range(size(1, 10)))
def test_a_damaged_log_resumes_with_a_valid_request_and_is_only_added_to(seed, server, converse, stored):
    server.responder = "MET: Fine."  # a goal whose end is lost is judged again
    server.allow_rewrites()
    server.allow_rejections(
        "reasoning"
    )  # a change that leaves a record readable is found only by its signature
    chance, whole = random.Random(seed), stored.read_bytes()
    ends = [event.id - 1 for event in events_from(stored, 1) if isinstance(event, Rewrite)][1:]
    for _ in range(size(25, 100)):
        lines = whole.splitlines(keepends=True)[: chance.choice([None, *ends])]
        harm = chance.choice([damaged, damaged, with_one_record_altered])
        stored.write_bytes(data := harm(chance, b"".join(lines)))

        results = converse("Hello?", "/recall LIMIT", "/rewind", resume=stored.stem, model="test-model")

        assert [result.ending for result in results] == ["completed"] * 3, results
        assert stored.read_bytes().startswith(data)
        assert any(getattr(event, "text", "") == "Hello?" for event in events_from(stored, 1))


@pytest.mark.parametrize("copies", [1, 4], ids=["one record", "a step"])
def test_records_that_were_written_twice_count_once(copies, server, converse, env):
    server.script(call("Glob", pattern="a"), "Done.", "Again.")
    converse("Work.")
    lines = log_path(env).read_bytes().splitlines(keepends=True)
    at = next(at for at, line in enumerate(lines) if line.startswith(b'{"type":"reply"'))
    log_path(env).write_bytes(b"".join(lines + lines[at : at + copies]))

    converse("More.", continue_latest=True)

    assert len(server.requests[-1].calls) == 1
    assert logged(env, "user")[-1]["id"] > len(lines)
    assert not [note for note in converse.heard if isinstance(note, Note) and "damaged" in note.text]


def test_a_record_that_is_nested_without_end_costs_only_itself(server, converse, stored):
    server.script("Fine.")
    deep = b'{"type":"reply","blocks":[{"type":"call","input":{"LIMIT":' + b"[" * 200_000 + b"\n"
    stored.write_bytes(stored.read_bytes() + deep)

    assert "limits.py" in converse("Hello?", "/recall LIMIT", continue_latest=True)[1].text


@pytest.mark.parametrize("harm", ["deleted", "emptied", "garbled"])
def test_the_log_alone_is_enough_to_go_on(harm, server, converse, stored, env):
    server.responder = "Fine."
    converse("Hello.", continue_latest=True)
    for path in filter(Path.is_file, Path(env["CLEW_HOME"]).rglob("*")):
        if path != stored and harm == "deleted":
            path.unlink()
        elif path != stored:
            path.write_bytes(b"" if harm == "emptied" else b"\xff\0{")
    commands = ["/recall lock file", "/usage", "/context", "/compact", "/rewind 4 code", "/branch"]
    server.allow_rewrites()

    results = converse("Still there?", *commands, "And now?", continue_latest=True)

    assert {result.ending for result in results} == {"completed"}
    assert "Never touch the lock file." in results[1].text
    assert "Never touch the lock file." in server.requests[-1].text


def test_of_writers_that_race_each_is_either_refused_or_wholly_kept(server, clew, env):
    server.responder = "Noted."
    clew("-p", "First.")
    racers = {f"Racer {number}.": None for number in range(size(4, 24))}
    racers = {text: clew.start("-p", "--continue", text) for text in racers}
    errors = {text: racer.communicate()[1] for text, racer in racers.items()}

    kept = [text for text, racer in racers.items() if racer.returncode == 0]
    assert kept
    assert sorted(event["text"] for event in logged(env, "user")) == sorted(["First.", *kept])
    assert all("open in another process" in errors[text] for text in racers if text not in kept)
    assert all("--fork-session" in errors[text] for text in racers if text not in kept)
    ids = [event.id for event in events_from(log_path(env), 1)]
    assert ids == list(range(1, len(log_path(env).read_bytes().splitlines()) + 1))


def test_a_long_life_grows_the_disk_linearly_and_neither_the_resume_nor_the_start(server, converse, env):
    """Each turn is alike, so from the point where the handoff has filled its budget, so is each stretch."""
    use_window(server, env, 16_000)
    answer, request, turns = say(prose(size(500, 150))), prose(size(100, 30)), size(60, 2_500)

    def respond(_):
        server.requests[:] = server.rejected  # ten thousand of them would take gigabytes
        return answer

    server.responder = respond
    sizes, resumes = [], []
    for stretch in range(4):
        messages = (f"Turn {stretch}.{turn}: {request}" for turn in range(turns))
        converse(*messages, continue_latest=bool(stretch))
        sizes.append(log_path(env).stat().st_size)
        last = next(event for event in load(log_path(env)).events)
        resumes.append(len(repr(last.state)))

    assert len([each for each in logged(env, "rewrite") if each["kind"] == "compact"]) >= size(8, 100)
    assert sizes[3] - sizes[2] < 1.25 * (sizes[2] - sizes[1])
    assert resumes[3] < 1.25 * resumes[1]

    log = log_path(env)
    head, _, rest = log.read_bytes().partition(b"\n")
    with log.open("wb") as file:  # a gigabyte that takes no room, and that no one could parse in flat memory
        file.write(head + b"\n")
        file.seek(1 << 30)
        file.write(b"\n" + rest)
    tracemalloc.start()
    try:
        converse("One more.", continue_latest=True)
        converse("A new one.")
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


def test_what_has_left_the_view_leaves_the_memory(server, env, project):
    use_window(server, env, 16_000)
    server.script(*talking(20, 1_500), "Done.")
    heard = []

    async def holders_of_an_early_reply(agent):
        await agent.send("Work.")
        heard[:] = [event for event in heard if isinstance(event, Reply)][1:2]
        gc.collect()
        own = (heard, tuple(heard))  # newer Pythons also list the call's tuple of arguments
        return [type(holder) for holder in gc.get_referrers(*heard) if holder not in own]

    assert driving(project, env, holders_of_an_early_reply, heard=heard) == []
