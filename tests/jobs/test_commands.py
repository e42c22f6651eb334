"""A command becomes a job, is looked at, and is stopped."""

import asyncio
from pathlib import Path

import pytest

from clew.engine.events import Reply, Text, ToolCall
from clew.engine.size.limits import Capacity
from support.server import call, say
from support.sessions import logged, prose

SECRET = "tok-0123456789abcdefghijklmnop"


def test_task_output_gives_each_part_of_the_output_once(bench):
    def look(request):
        bench.wait_for_output(bench.ids[0], "tick\n")
        return bench.on_job("TaskOutput", block=False)

    def wait(request):
        command = call("Bash", command="(sleep 0.1; touch a.go) &")
        return command + bench.on_job("TaskOutput", timeout=60_000)(request)

    start = bench.start("a", before="echo tick", after="echo tick; exit 3")
    bench.ask(start, look, bench.on_job("TaskOutput", timeout=1), wait, bench.on_job("TaskOutput"), "Done.")

    _, first, nothing, _, end, again = bench.last.results
    (job,) = bench.ids
    assert first.text == f"tick\n[{job} is still running.]"
    assert nothing.text == f"[{job} is still running, with no new output.]"
    assert (end.text, end.is_error) == (f"Exit code 3\ntick\n[{job} has ended: Exit code 3]", True)
    assert "You have had its result" in again.text
    assert not any("has ended" in text for text in bench.last.user_texts)


def test_output_so_far_is_masked_even_when_a_secret_comes_in_two_parts(bench, env):
    def look(request):
        bench.wait_for_output(bench.ids[0], "token is ")
        return bench.on_job("TaskOutput", block=False)

    def finish(request):
        bench.finish("a")
        return "Waiting."

    env["SERVICE_TOKEN"] = SECRET
    halves = {"before": 'printf "token is ${SERVICE_TOKEN:0:12}"', "after": "echo ${SERVICE_TOKEN:12}"}
    bench.ask(bench.start("a", **halves), look, finish, "Done.")

    assert bench.last.results[1].text.startswith("token is \n")
    assert "[masked: $SERVICE_TOKEN]" in bench.last.user_texts[-1]
    stored = b"".join(path.read_bytes() for path in Path(env["CLEW_HOME"]).rglob("*") if path.is_file())
    assert SECRET[:12].encode() not in stored


def test_a_command_that_outlasts_its_timeout_goes_on(bench):
    def finish(request):
        assert bench.is_running("a")
        bench.finish("a")
        return "Waiting."

    command = bench.held("a", before="echo early$((1 + 1))", after="echo late$((1 + 1))")
    bench.ask(call("Bash", command=command, timeout=100), finish, "Done.")

    (moved,) = bench.last.results
    assert "Still running after 0.1 s" in moved.text
    assert not moved.is_error
    assert (bench.last.text.count("early2"), bench.last.text.count("late2")) == (1, 1)
    assert "has ended: Exit code 0" in bench.last.user_texts[-1]


def test_the_user_can_send_the_running_command_to_the_background(bench, server):
    async def scene(agent):
        assert not agent.to_background()
        turn = asyncio.create_task(agent.send("Work."))
        await asyncio.to_thread(bench.pid, "a")
        assert agent.to_background()
        assert (await turn).text == "It is building."
        assert bench.is_running("a")
        assert not agent.to_background()

    server.script(call("Bash", command=bench.held("a")), "It is building.")
    bench.play(scene, interactive=True)

    assert "The user moved it to the background" in bench.last.results[0].text


def test_task_stop_ends_all_that_a_job_started_and_is_its_only_result(bench):
    def stop(request):
        bench.pid("a")
        bench.wait_for_output(bench.ids[0], "serving")
        return bench.on_job("TaskStop")

    def answer(request):
        assert not bench.is_running("a")
        return "Done."

    command = "echo serving; sleep 600 & echo $! >a.tmp; mv a.tmp a.pid; wait"
    bench.ask(call("Bash", command=command, run_in_background=True), stop, answer)

    stopped = bench.last.results[1]
    assert stopped.text == f"serving\n[{bench.ids[0]} has ended: Stopped by TaskStop]"
    assert not stopped.is_error
    assert bench.agent.state.ledger.jobs == {}
    assert bench.notes == []


@pytest.mark.parametrize("tool", ["TaskOutput", "TaskStop"])
def test_an_unknown_id_gets_those_that_are_running(bench, tool):
    bench.ask(bench.start("a"), call(tool, task_id="7"), bench.on_job("TaskStop"), "Done.")

    assert f"No background job '7' is running. Those that are: {bench.ids[0]}." in bench.last.results[1].text


def test_a_job_never_moves_the_directory_and_an_edit_meanwhile_makes_it_stale(bench, server, project):
    def finish(request):
        bench.finish("a")
        return call("Bash", command="true")

    async def scene(agent):
        await agent.send("Work.")
        await agent.send("/compact")
        await agent.send("And?")

    (project / "sub").mkdir()
    command = f"{bench.held('a')}; cd sub; true check"
    start = call("Bash", command=command, run_in_background=True)
    edit = call("Write", file_path="a.py", content="")
    server.script(start, edit, finish, call("Bash", command="pwd"), say(prose(3_000)), "Yes.")
    bench.play(scene)

    assert server.ordinary[-2].results[-1].text == str(project)
    (line,) = (line for line in bench.last.text.splitlines() if line.startswith("- `true; echo"))
    assert "exit code 0" in line
    assert "stale" in line


def test_many_jobs_hold_up_no_other_call(bench, project):
    def search(request):
        assert all(bench.is_running(name) for name in names)
        return call("Grep", pattern="needle") + call("Bash", command="echo free")

    names = [f"job{number}" for number in range(36)]  # more than asyncio's pool ever has threads
    (project / "hay.txt").write_text("needle")
    command = "echo $$ >{0}.tmp; mv {0}.tmp {0}.pid; sleep 600"
    first, *rest = (call("Bash", command=command.format(name), run_in_background=True) for name in names)
    bench.ask(sum(rest, first), search, "Done.", "Done.")

    assert [result.text for result in bench.last.results[-2:]] == ["hay.txt", "free"]
    assert not any(map(bench.is_running, names))


def test_with_jobs_switched_off_a_timeout_stops_the_command(bench, env):
    env["CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"] = "1"
    bench.ask(bench.start("a"), call("Bash", command="sleep 600", timeout=50), "Done.")

    refused, timed_out = bench.last.results
    assert "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS" in refused.text
    assert timed_out.text.startswith("Timed out after 0.05 s")
    assert "TaskOutput" not in bench.last.text
    assert logged(env, "job") == []


def test_a_small_model_is_sent_to_no_tool_that_it_lacks(bench):
    class Small:
        capacity, small = Capacity("small", 16_000, 1_000), True

        async def reply(self, request, report, *, patience=None):
            slow = ToolCall("slow", "Bash", {"command": "sleep 600", "timeout": 1})
            return Reply((Text("Done.") if bench.agent.state.call_ids else slow,))

        def cost(self, usage):
            return None

        async def close(self):
            pass

    async def scene(agent):
        await agent.send("Work.")
        shown = "\n".join(message.text for message in agent.state.view)
        (job,) = agent.loop.jobs.running
        assert f"Read {job.record}" in shown
        assert "a `sleep` command" in shown
        assert "Task" not in shown

    bench.play(scene, model=Small())
