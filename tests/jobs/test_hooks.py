"""What guards a command guards it as a job too."""

import asyncio
import re
from pathlib import Path

import pytest

from support.hooks import configure, on, python
from support.server import call
from support.sessions import logged, write

REDACT = python(
    """answer(updatedToolOutput=given["tool_response"]["stdout"].replace("42!", "[redacted]"),
    additionalContext="Looked at " + given["tool_input"]["command"][:4])"""
)
SECRET = "echo $((6 * 7))!"


@pytest.mark.parametrize("how", ["by itself", "TaskOutput", "a look", "TaskStop", "the end"])
def test_a_hook_on_bash_sees_a_jobs_output_however_it_arrives(bench, home, env, how):
    def files_with_it():
        return [path for path in home.rglob("*") if path.is_file() and b"42!\n" in path.read_bytes()]

    def printed(then):
        def step(request):
            bench.let_go("a")
            bench.wait_for_output(bench.ids[0], "42!")
            assert not files_with_it()
            return then(request)

        return step

    def finished(request):
        bench.finish("b")
        return call("Glob", pattern="none")

    def waited(request):
        bench.let_go("b")
        return bench.on_job("TaskOutput")(request)

    configure(home, PostToolUse=on(REDACT, matcher="Bash"), PostToolUseFailure=on(REDACT, matcher="Bash"))
    command = bench.held("a", after=bench.held("b", before=SECRET))
    then = {
        "by itself": finished,
        "TaskOutput": waited,
        "a look": bench.on_job("TaskOutput", block=False),
        "TaskStop": bench.on_job("TaskStop"),
        "the end": lambda _: call("Glob", pattern="none"),
    }[how]
    bench.server.script(call("Bash", command=command, timeout=1), printed(then), "Done.")
    bench.play(lambda agent: agent.send("Work."), interactive=True)

    given = "".join(event["text"] for event in (*logged(env, "notice"), *logged(env, "result")))
    assert (given.count("[redacted]"), given.count("42!")) == (1, 0)
    assert given.count("Looked at true") == (1 if how == "the end" else 2)
    assert not files_with_it()
    assert not [note for note in bench.notes if "so far is in" in note]


def test_a_hook_that_cannot_replace_this_output_leaves_the_job_its_file(bench, home, env):
    others = [
        {"type": "command", "command": "true", **key} for key in ({"if": "Bash(pytest *)"}, {"async": True})
    ]
    configure(home, PostToolUse=[{"matcher": "Bash", "hooks": others}])

    def finish(request):
        bench.finish("a")
        return "Waiting."

    bench.ask(bench.start("a", after=SECRET), finish, "Done.")

    assert Path(logged(env, "job")[0]["record"]).read_text() == "42!\n"


def test_what_a_hook_cuts_from_a_jobs_result_can_be_recalled(bench, home):
    def finish(request):
        bench.finish("a")
        return "Waiting."

    def recall(request):
        return call("Recall", query="77777", address=re.search(r"Recall (e\d+)", request.user_texts[-1])[1])

    cut = python('answer(updatedToolOutput=given["tool_response"]["stdout"][-200:], keepOriginalOutput=True)')
    configure(home, PostToolUse=on(cut, matcher="Bash"))
    bench.ask(bench.start("a", after="seq 90000"), finish, recall, "Done.")

    assert len(bench.server.ordinary[2].user_texts[-1]) < 800
    assert "77777" in bench.last.results[-1].text


def test_a_jobs_result_does_not_lift_what_a_skill_has_disallowed(bench, server, home, project):
    async def scene(agent):
        await agent.send("/careful")
        await asyncio.to_thread(bench.finish, "a")
        await agent.go_on()
        assert not (project / "made").exists()
        await agent.send("Now you may.")

    write(home, {".claude/skills/careful/SKILL.md": "---\ndisallowed-tools: Write\n---\nTake care."})
    make = call("Write", file_path="made", content="a")
    server.script(bench.start("a"), "Started.", make, "Could not.", make, "Done.")
    bench.play(scene, interactive=True)
    assert (project / "made").exists()
