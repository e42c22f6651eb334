"""Through the real command: a secret reaches no request and nothing stored, by any way in."""

import base64
import random
import re
import stat
from pathlib import Path

import pytest

from clew.workspace.workspace import Workspace
from support.server import call, say, think
from support.sessions import SKIP, handoffs, log_path, prose, talking, use_window, wait_until, write

KEY = "fake-Zq83mVx71LpRt50wYk26Hd94NbGs"
MASK = "[masked: $SERVICE_KEY]"
PEM_BODY = re.findall(".{1,64}", base64.b64encode(random.Random(0).randbytes(297)).decode())
PEM = "\n".join(["-----BEGIN PRIVATE KEY-----", *PEM_BODY, "-----END PRIVATE KEY-----"])
CODES = "q7Zx1\nJ4vw9\nk2Yp8\nW5zr3"


@pytest.fixture(autouse=True)
def secrets(env):
    env.update(SERVICE_KEY=KEY, SIGNING_KEY=PEM, BACKUP_SECRET=CODES)


@pytest.fixture
def leaks(server, env):
    """The requests, and the files other than snapshots, that hold even a piece of a secret."""
    pieces = {text[at : at + 6] for text in (KEY, *PEM_BODY) for at in range(len(text) - 5)} | {
        *CODES.split()
    }
    pattern = re.compile("|".join(map(re.escape, pieces)).encode())

    def find():
        files = (path for path in Path(env["CLEW_HOME"]).rglob("*") if path.parent.name != "snapshots")
        places = {path.name: path.read_bytes() for path in files if path.is_file()}
        places |= {f"request {number}": request.raw for number, request in enumerate(server.requests)}
        return {name: found[0] for name, data in places.items() if (found := pattern.search(data))}

    return find


@pytest.fixture
def results(server, clew, leaks):
    def run(*calls, **options):
        server.script(*calls, "Done.")
        result = clew("-p", "Go.", SKIP, **options)
        assert result.returncode == 0, result.stderr
        assert leaks() == {}
        return [part.text for part in server.requests[-1].results]

    return run


@pytest.mark.parametrize("wire", ["messages", "chat"])
def test_a_printed_key_outlives_neither_a_compaction_nor_rm(server, clew, project, env, leaks, wire):
    use_window(server, env, 200_000, wire)
    write(project, {"CLAUDE.md": f"Deploy with {KEY}.\n", ".env": f"A={KEY}\nB=1\n{PEM}\n"})
    server.reasoning = True
    server.summariser = say(f"The key is {KEY}.")
    server.script(
        call("Bash", command="env; seq 20000; echo error: $SERVICE_KEY; seq 20000"),
        call("Read", file_path=".env"),
        call("Edit", file_path=".env", old_string="B=1", new_string="B=2"),
        *talking(6, 6_000),
        "Done.",
        "Still here.",
    )

    runs = [
        clew("-p", f"Use {KEY}.", SKIP, input=f"{prose(40_000)} {KEY} {prose(40_000, 1)}"),
        clew("-p", "-c", "/compact"),
        clew("-p", "-c", "Go on."),
    ]

    assert [run.returncode for run in runs] == [0, 0, 0], runs
    assert f"Use {MASK}." in handoffs(server)[-1]
    for text in (f"Deploy with {MASK}.", f"The key is {MASK}.", f"1\tA={MASK}\n2\tB=2"):
        assert text in server.requests[-1].text
    assert leaks() == {}
    log = log_path(env)
    folder = log.with_suffix("")
    assert MASK in (folder / "handoff.md").read_text()
    assert [MASK in path.read_text() for path in (folder / "outputs").iterdir()] == [True, True]
    assert f"A={KEY}\nB=1\n{PEM}\n" in [path.read_text() for path in (folder / "snapshots").iterdir()]
    assert (project / ".env").read_text() == f"A={KEY}\nB=2\n{PEM}\n"
    home = Path(env["CLEW_HOME"])
    assert {stat.S_IMODE(path.stat().st_mode) for path in (home, *home.rglob("*"))} == {0o600, 0o700}

    assert clew("sessions", "rm", log.stem[:8]).returncode == 0
    assert [path for path in home.rglob("*") if path.is_file() or log.stem in path.name] == []


def test_the_model_can_use_a_variable_that_it_cannot_see(results, project):
    used, mistaken = results(
        call("Bash", command='printf %s "$SERVICE_KEY" | tee used'),
        call("Bash", command=f"echo '{MASK}' > mistaken"),
    )
    assert (used, (project / "used").read_text()) == (MASK, KEY)
    assert '"$NAME"' in mistaken
    assert not (project / "mistaken").exists()


def test_the_providers_key_is_masked_where_a_file_holds_it(results, server, project):
    server.key = key = "fake-provider-key-0123456789"
    write(project, {"notes": key})
    shown = results(
        call("Bash", command="cat notes; echo $ANTHROPIC_API_KEY"), env={"ANTHROPIC_API_KEY": key}
    )
    assert shown == ["[masked: $ANTHROPIC_API_KEY]"]


def test_a_value_split_by_chunks_colours_or_a_spool_is_masked(results, env):
    halves = 'printf %s "${SERVICE_KEY:0:15}"; sleep 0.1; printf "\\033[1m%s" "${SERVICE_KEY:15}"'
    small, _ = results(call("Bash", command=halves), call("Bash", command="yes $SERVICE_KEY | head -n 60000"))
    assert small == MASK
    (whole,) = log_path(env).with_suffix("").glob("outputs/*")
    assert whole.read_text().split("\n") == [MASK] * 60_000 + [""]


def test_a_spool_left_by_a_kill_is_masked(server, clew, env, project, leaks):
    server.script(call("Bash", command="yes $SERVICE_KEY | head -n 40000; touch printed; sleep 60"))
    process = clew.start("-p", "Go.", SKIP)
    wait_until((project / "printed").exists)
    process.kill()
    process.wait()
    assert any(MASK in path.read_text() for path in log_path(env).with_suffix("").glob("outputs/spool-*"))
    assert leaks() == {}


def test_a_long_message_is_masked_before_it_is_cut(server, clew, env, leaks):
    use_window(server, env, 32_000)
    server.script("Done.")
    assert clew("-p", KEY * 3_000).returncode == 0
    assert "[omitted: the middle" in server.requests[0].text
    assert leaks() == {}


def test_long_lines_are_masked_before_they_are_cut(results, project):
    write(project, {"min.js": KEY * 20_000, "wide.txt": "".join(f"{'.' * n}{KEY}x\n" for n in (285, 575))})
    shown = results(
        call("Read", file_path="min.js"),
        call("Read", file_path="min.js", column=len(KEY) * 19_990 + 7),
        call("Grep", pattern="fake", output_mode="content"),
        call("Read", file_path="wide.txt"),
        call("Edit", file_path="wide.txt", old_string="." * 285 + "y", new_string="z"),
        call("Edit", file_path="wide.txt", old_string="x\n.", new_string="y\n."),
    )
    assert "too long to show whole" in shown[0]
    assert shown[1] == "1\t" + MASK * 10
    assert f"{'.' * 575}{MASK}…" in shown[2]
    assert all(f"{'.' * 285}[masked" in text for text in shown[3:])


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_value_of_several_lines_is_masked_on_each(results, project, ending):
    write(project, {"keys": f"{PEM}\n{CODES}\nlast\n".replace("\n", ending), "key.pem": PEM})
    whole, page, *others = results(
        call("Read", file_path="keys"),
        call("Read", file_path="keys", offset=11, limit=2),
        call("Grep", pattern="BEGIN", path="key.pem", output_mode="content", context=20),
        call("Bash", command="cat keys; cat -n key.pem; tr '\\n' ' ' < key.pem"),
    )
    lines = [PEM.split("\n")[0], *["[masked: $SIGNING_KEY]"] * 7, PEM.split("\n")[-1]]
    lines += [*["[masked: $BACKUP_SECRET]"] * 4, "last"]
    assert whole == "\n".join(f"{number}\t{line}" for number, line in enumerate(lines, 1))
    assert page.startswith("11\t[masked: $BACKUP_SECRET]\n12\t[masked: $BACKUP_SECRET]\n[Showing")
    assert all("[masked: $SIGNING_KEY]" in text for text in others)


def test_a_mask_is_never_written_to_a_file(results, project):
    files = {".env": f"A={KEY}\nB=1\n", "both": f"{KEY} is shown as {MASK}\n"}
    write(project, files)
    _, _, *refusals = results(
        *(call("Read", file_path=name) for name in files),
        call("Edit", file_path=".env", old_string="B=1", new_string=f"B={MASK}"),
        call("Edit", file_path=".env", old_string=f"A={MASK}\nB=1", new_string="B=2"),
        call("Write", file_path=".env", content=f"A={MASK}\nB=2\n"),
        call("Write", file_path="both", content=f"{MASK} was shown as {MASK}\n"),
        call("Write", file_path="copy", content="[masked: part of $FROM_AN_EARLIER_RUN]"),
    )
    assert ["use Edit on the text before or after it" in text for text in refusals] == [True] * 5
    assert {path.name: path.read_text() for path in project.iterdir()} == files


def test_a_note_in_memory_names_the_variable_and_never_holds_its_value(results, project, env):
    index = Workspace(project, env).memory_folder / "MEMORY.md"
    notes = (f"- Deploy with {key}.\n" for key in (KEY, MASK, "$SERVICE_KEY"))

    _, *refusals, _ = results(
        call("Bash", command="echo $SERVICE_KEY"),
        *(call("Write", file_path=str(index), content=note) for note in notes),
    )

    assert ["only stands for a secret" in text for text in refusals] == [True, True]
    assert index.read_text() == "- Deploy with $SERVICE_KEY.\n"


def test_edits_around_a_secret_leave_it_intact(results, project):
    write(project, {".env": f"A={KEY}\nPORT=83\n", "guide": f"It looks like {MASK}.\n"})
    results(
        call("Read", file_path=".env") + call("Read", file_path="guide"),
        call("Edit", file_path=".env", old_string="83", new_string="84", replace_all=True),
        call("Edit", file_path=".env", old_string="A=", new_string="export A="),
        call("Edit", file_path="guide", old_string=f"like {MASK}.", new_string=f"so: {MASK}"),
    )
    assert (project / ".env").read_text() == f"export A={KEY}\nPORT=84\n"
    assert (project / "guide").read_text() == f"It looks so: {MASK}\n"


def test_instructions_with_a_secret_are_sent_once_and_the_cache_holds(server, clew, project, leaks):
    write(project, {"CLAUDE.md": f"Root {KEY}.\n", "api/CLAUDE.md": f"Nested {KEY}.\n", "api/a.py": "x\n"})
    server.reasoning = True
    for resume in ([], ["-c"], ["-c"]):
        server.script(call("Read", file_path="api/a.py"), "Done.")
        assert clew("-p", "Go.", *resume).returncode == 0
    last = server.requests[-1]
    assert [last.text.count(f"{name} {MASK}.") for name in ("Root", "Nested")] == [1, 1]
    assert len(last.reasoning) == 5
    assert leaks() == {}


@pytest.mark.parametrize("drops", [True, False])
def test_signed_reasoning_that_holds_a_secret_is_left_out_and_no_request_is_refused(
    server, clew, env, leaks, drops
):
    env["ANTHROPIC_MODEL"] = "opus" if drops else "test-model"
    look = call("Glob", pattern="*")
    server.script(
        think("First.") + look,
        think(f"Decoded, it is {KEY}.") + look + call("Glob", pattern="a*"),
        think("Third.") + say(KEY) + look,
        think(KEY) + say("Done."),
        think("Fifth.") + say("Again."),
    )
    assert [clew("-p", "Go.", *resume).stdout for resume in ([], ["-c"])] == ["Done.\n", "Again.\n"]
    assert [part.text for part in server.requests[-1].reasoning] == ["First.", "Third."]
    assert not any(request.dropped for request in server.requests)
    assert leaks() == {}


def test_a_resume_with_other_variables_sends_the_history_as_it_was(server, clew):
    server.reasoning = True
    server.script("One.", "Two.")
    later = "only-later-a-secret-0123"
    clew("-p", f"{KEY} {later}")
    clew("-p", "-c", f"Now {later}", env={"SERVICE_KEY": None, "NEW_TOKEN": later})
    assert server.requests[-1].user_texts[-2].endswith(f"{MASK} {later}")
    assert server.requests[-1].user_texts[-1] == "Now [masked: $NEW_TOKEN]"
