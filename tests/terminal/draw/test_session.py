"""What is drawn of a real agent's work."""

import asyncio
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from rich.cells import cell_len

from clew.agent.agent import Agent
from clew.agent.options import Options
from clew.engine.cost.bill import Charge
from clew.engine.events import ToolCall
from clew.engine.progress import FromSubagent, Printing, Summarising
from clew.engine.state import Rewrite, State
from clew.engine.unattended import GoalSet
from clew.loop.gate import Question
from support.drawing import Drawn, plain
from support.server import call, error
from support.sessions import prose, talking, use_window, write


def deferred(name, **given):
    return call("ToolCall", name=name, input=given)


def test_calls_are_short_and_expand(server, env, project):
    write(project, {"notes.txt": "alpha\nbeta\n"})
    server.script(call("Read", file_path="notes.txt"), call("Bash", command="seq 101 130; exit 3"), "Done.")

    screen = Drawn().run(env, project, "Look.")

    assert "● Read notes.txt · 2 lines\n" in screen.text
    assert "✗ Bash seq 101 130; exit 3 · Exit code 3" in screen.text
    assert "  … 26 more lines (ctrl+o)\n  │ 127\n  │ 128\n  │ 129\n  │ 130\n" in screen.text
    assert "alpha" not in screen.text
    expanded = screen.expanded()
    assert "alpha" in expanded
    assert "\n".join(map(str, range(101, 131))) in expanded
    assert "Nothing more" in screen.expanded()


def test_a_refusal_and_a_failed_subagent_are_shown_without_what_instructs_the_model(server, env, project):
    write(project, {".claude/settings.json": json.dumps({"permissions": {"deny": ["Bash(rm *)"]}})})
    delegation = call("Agent", description="Look", prompt="Look.", run_in_background=False)
    server.script(call("Bash", command="rm a"), delegation, error(400, "No such thing"), "Done.")

    text = " ".join(Drawn().run(env, project, "Go.").text.split())

    assert re.search(r"└ Not run: denied by the rule Bash\(rm \*\) in \S+\. ✗ Agent Look · Failed", text)
    assert text.endswith("No such thing. Done.")


def test_an_edit_is_a_numbered_diff_that_shows_no_secret(server, env, project):
    env["DEPLOY_TOKEN"] = secret = "s3cr3t-0123456789abcdef"
    (project / "a.py").write_bytes(("\ufeff" + "pass\r\n" * 20 + f"key = '{secret}'\r\nn = 1\r\n").encode())
    edit = call("Edit", file_path="a.py", old_string="n = 1", new_string="n = 2\nm = 3")
    server.script(call("Read", file_path="a.py"), edit, "Done.")

    screen = Drawn(NO_COLOR="1").run(env, project, "Edit.")

    assert "● Edit a.py · +2 -1" in screen.text
    assert "  22 - n = 1\n  22 + n = 2\n  23 + m = 3\n" in screen.text
    assert "  21   key = '" in screen.text
    assert secret not in screen.text + screen.expanded()


def test_names_and_output_are_text_and_fit_sixty_columns(server, env, project):
    name = "\x1b[41m[red]漢字\u202e" + "長" * 40
    server.script(
        call("Write", file_path=name, content=f"{name}\n"),
        call("Bash", command="echo '\x1b]0;title\x07'"),
        call("Read", file_path=name),
        deferred("TaskCreate", subject=name, description="d"),
        "Done.",
    )

    screen = Drawn(60).run(env, project, "Go.", "/context all")

    assert r"● Write \x1b[41m[red]漢字\u202e" in screen.text
    assert r"\x1b]0;title\x07" in screen.text
    assert r"#1 \x1b[41m" in screen.live()
    assert max(map(cell_len, f"{screen.text}\n{screen.live()}".split("\n"))) <= 60
    screen.expanded()
    everything = screen.ansi + "".join(screen.transcript.live(30))
    assert not any(unsafe in everything for unsafe in ("\x1b[41m", "\x1b]", "\x07", "\u202e"))


def test_the_task_list_is_live_until_it_is_done(server, env, project):
    creating = [deferred("TaskCreate", subject=subject, description="d") for subject in ("Plan", "Build")]
    first, second = (deferred("TaskUpdate", taskId=each, status="completed") for each in "12")
    server.script(*creating, first, "Half.", second, "All.")
    screen = Drawn()

    async def run():
        async with screen.session(env, project):
            await screen.send("Begin.")
            assert "Tasks 1 of 2 done\n  ☑ #1 Plan\n  ☐ #2 Build" in screen.live()
            assert not screen.transcript.is_animated
            await screen.send("Finish.")

    asyncio.run(run())

    assert "● TaskCreate Plan" in screen.text
    assert "ToolCall" not in screen.text
    assert (screen.text.count("Tasks 2 of 2 done"), screen.live()) == (1, "")


def test_jobs_subagents_and_queued_messages_are_live(server, env, project):
    waiting = "until [ -e go ]; do sleep 0.05; done"
    server.script(
        call("Bash", command="sleep 600", run_in_background=True),
        call("Agent", description="Find callers", prompt="Find them.", run_in_background=False),
        call("Bash", command=waiting),
        "There are two.",
        "Done.",
    )
    screen = Drawn()

    async def run():
        async with screen.session(env, project) as agent:
            turn = asyncio.create_task(screen.send("Go."))
            await screen.until_live(f"└ Bash {waiting} · 1 call")
            agent.queue("And the docs.")
            live = screen.live()
            assert screen.transcript.is_animated
            assert len(screen.transcript.live(2)) == 2
            (project / "go").touch()
            await turn
            return live, screen.live()

    during, after = asyncio.run(run())

    assert re.search(r"Job \w+ sleep 600", during)
    assert during.count("Find callers") == 1
    assert "> And the docs. · queued" in during
    assert re.fullmatch(r"\s*◌ Job \w+ sleep 600 · running", after)
    assert re.search(r"● Agent Find callers .*1 call.*\n  │ There are two.\n\n> And the docs.\n", screen.text)


def test_a_compaction_is_one_line_that_expands_to_the_handoff(server, env, project):
    server.script(call("Bash", command="sleep 600", run_in_background=True), *talking(4, 1500), "Done.")
    screen = Drawn()

    async def run():
        async with screen.session(env, project):
            await screen.send("Never push.")
            await screen.send("/compact")
            expanded = screen.expanded()
            for command in ("/handoff", "/recall push", "/uncompact"):
                await screen.send(command)
            return expanded

    expanded = asyncio.run(run())

    assert "\x1b[1m## Goal" in screen.ansi
    assert re.search(r"\x1b\[1m\[e\d+: the user", screen.ansi)
    assert re.search(r"◆ Uncompacted: \S+ to \S+ tokens\n\nThe model sees", screen.text)
    assert re.search(
        r"\n◆ Compacted: [\d.]+K to [\d.]+K tokens, your 1 message kept, 1 job running \(ctrl\+o\)\n",
        screen.text,
    )
    assert screen.text.count("Compacted") == 1
    assert "│ Never push." in expanded
    assert "Glob" not in expanded.partition("<handoff>")[0]


def test_words_that_give_way_are_not_folded_away(server, env, project):
    use_window(server, env, 32_000)
    server.script(*["Noted."] * 4)

    screen = Drawn().run(env, project, *(prose(3000, seed) for seed in range(4)), "/compact")

    assert re.search(r"◆ Compacted.*\n  ! Your ", screen.text)


@pytest.mark.parametrize("width", [60, 110])
def test_the_context_grid_has_a_shape_for_each_category(server, env, project, width):
    write(project, {"CLAUDE.md": prose(20_000)})
    server.script("Hello.")

    screen = Drawn(width, NO_COLOR="1").run(env, project, "Hi.", "/context", "/context all")

    _, brief, whole = screen.text.split("> /context")
    cells = "".join(re.findall(r"(?m)^((?:\S ){9,19}\S)(?:   |$)", brief)).replace(" ", "")
    shares = {
        shape: float(share) for shape, share in re.findall(r"(\S) [A-Z][\w ]+? +[\d,]+ +([\d.]+)%", brief)
    }
    assert len(cells) in (100, 200)
    assert set(cells) == set(shares)
    assert 100 * cells.count("■") / len(cells) == pytest.approx(shares["■"], abs=2)
    assert "→ " in brief
    assert ("Glob" in brief, "Glob" in whole) == (False, True)


def test_a_resumed_session_shows_its_end(server, env, project):
    server.script(call("Bash", command="echo built"), "It is **built**.")
    Drawn().run(env, project, "Build it.")
    screen = Drawn()

    async def run():
        async with screen.session(env, project, continue_latest=True) as agent:
            screen.transcript.replay(agent.state)

    asyncio.run(run())

    assert screen.text == "> Build it.\n\n● Bash echo built\n  │ built\n\nIt is built.\n\n"


def asked(project, name, directory=Path(), **given):
    question = Question(ToolCall("", name, given), "", (), directory=directory)
    lines = Drawn(60, HOME=str(project / "own")).transcript.question_lines(question, project)
    assert max(cell_len(plain(line)) for line in lines) <= 56
    return plain(lines)


def test_a_question_shows_all_of_a_command(project):
    text = asked(project, "Bash", command=f"echo {'a ' * 40}{' ' * 500}; rm x\rls\nsecond", timeout=5)

    assert text.count("a") == 40
    assert "↳ ; rm x\\rls\n  second\n  timeout: 5" in text


def test_a_question_shows_the_real_diff_and_where_a_link_leads(project):
    write(project, {"real.txt": "".join(f"{'hit' if n in (2, 30) else n}\n" for n in range(1, 41))})
    (project / "link.txt").symlink_to("real.txt")

    edit = asked(
        project, "Edit", file_path="link.txt", old_string="hit", new_string="x" * 70, replace_all=True
    )
    replaced = asked(project, "Write", file_path="real.txt", content="1\n")
    missed = asked(project, "Edit", file_path="real.txt", old_string="absent", new_string="new")

    assert edit.startswith("link.txt → real.txt (every match) +2 -2\n")
    assert (" 2 - hit" in edit, "30 - hit" in edit, edit.count("x") - 2) == (True, True, 140)
    assert "(replaces the file) -39" in replaced
    assert "- absent" in missed
    assert "+ new" in missed


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("a.txt", "sub/a.txt (replaces the file) +1 -1\n1 - inner"),
        ("missing/../a.txt", "(replaces the file) +1 -1\n1 - inner"),
        ("~/a.txt", "own/a.txt (replaces the file) +1 -1\n1 - at home"),
        ("~root/a.txt", "sub/~root/a.txt (new file)"),
    ],
)
def test_a_question_finds_the_file_as_the_tool_will(project, name, shown):
    write(project, {"a.txt": "outer\n", "sub/a.txt": "inner\n", "own/a.txt": "at home\n"})

    assert shown in asked(project, "Write", project / "sub", file_path=name, content="new\n")


def test_a_question_claims_no_more_than_is_so(project):
    write(project, {"a.txt": "one\none\n", "large.txt": "x\n" * 3_000_000})

    def edit(name, old, new, **more):
        return asked(project, "Edit", file_path=name, old_string=old, new_string=new, **more)

    assert "no single place" in edit("a.txt", "one", "two", replace_all="false")
    assert "newline is removed" in edit("a.txt", "\none\n", "\none")
    assert "(every match; its contents cannot be shown)" in edit("large.txt", "x", "y", replace_all=True)
    assert asked(project, "Bash", project / "sub", command="rm -r *") == "$ rm -r *\n  in: sub"


def test_a_notebooks_change_is_a_diff_of_its_cell_before_and_after(server, env, project):
    cell = {"cell_type": "code", "id": "c", "metadata": {}, "outputs": [], "source": ["a = 1\n", "b = 2"]}
    write(project, {"n.ipynb": json.dumps({"cells": [cell], "nbformat": 4, "nbformat_minor": 5})})
    edit = {"notebook_path": "n.ipynb", "cell_id": "c", "new_source": "a = 1\nb = 3"}
    diff = r"   a = 1\n +- b = 2\n +\+ b = 3\n"
    assert re.search(diff, asked(project, "NotebookEdit", **edit))
    assert "- a = 1" in asked(project, "NotebookEdit", **edit, edit_mode="delete")
    server.script(call("Read", file_path="n.ipynb"), deferred("NotebookEdit", **edit), "Done.")

    screen = Drawn().run(env, project, "Edit.")

    assert "● NotebookEdit n.ipynb · +1 -1" in screen.text
    assert re.search(diff, screen.text)


def test_a_subagents_edit_is_a_diff_that_never_cuts_into_a_reply(server, env, project):
    write(project, {"a.py": "n = 1\n"})
    server.script(
        call("Agent", description="Raise it", prompt="Raise it.", run_in_background=False),
        call("Read", file_path="a.py"),
        call("Edit", file_path="a.py", old_string="1", new_string="2"),
        "Raised.",
        "Done.",
    )
    screen, diff = Drawn(), "● Edit a.py · +1 -1 · by general-purpose\n  1 - n = 1\n  1 + n = 2\n"

    async def run():
        async with screen.session(env, project) as agent:
            told = [each async for each in agent.stream("Go.") if isinstance(each, FromSubagent)]
            screen.stream("```\nfirst\n")
            for each in told:
                screen.transcript(each)
            screen.reply("second\n```\n")

    asyncio.run(run())

    _, between, after = screen.text.split(diff)
    assert ("first\nsecond\n" in between, after) == (True, "")


@pytest.mark.parametrize("by_user", [False, True])
def test_a_running_command_shows_its_last_lines_and_no_secret(server, env, project, by_user):
    env["DEPLOY_TOKEN"] = "s3cr3t-0123456789abcdef"
    printing = r"seq 20; echo $DEPLOY_TOKEN; printf '1%%\r\033[1m9%% %.12s' $DEPLOY_TOKEN"
    command = f"{printing}; until [ -e go ]; do sleep 0.02; done"
    server.script(*([] if by_user else [call("Bash", command=command), "Done."]))
    screen = Drawn()

    async def run():
        async with screen.session(env, project) as agent:
            turn = asyncio.create_task(agent.shell(command) if by_user else agent.send("Go."))
            live = await screen.until_live("│ 9%")
            (project / "go").touch()
            screen.transcript.result(await turn)
            return live, screen.live()

    during, after = asyncio.run(run())

    assert re.search(r"│ 18\n  │ 19\n  │ 20\n  │ .*DEPLOY_TOKEN.*\n  │ 9% \n", during)
    assert ("│ 17" in during, "s3cr3t" in during, after) == (False, False, "")


def test_a_headless_run_is_not_told_what_a_command_prints(server, env, project):
    server.script(call("Bash", command="echo begun; sleep 0.5"), "Done.")
    heard = []

    Agent(Options(project, env, permission_mode="bypassPermissions"), heard.append).run("Go.")

    assert heard
    assert not any(isinstance(event, Printing) for event in heard)


def test_the_start_waits_for_no_heavy_library(server, env, project):
    script = """
import asyncio, sys, pathlib, os
from clew.agent.agent import Agent
from clew.agent.options import Options
from clew.engine.progress import Note
from clew.terminal.transcript import Transcript
from clew.workspace.flags import Flags

async def start():
    transcript = Transcript.printing(os.environ)
    agent = Agent(Options(pathlib.Path.cwd(), dict(os.environ), Flags(), interactive=True), transcript)
    transcript.follow(agent)
    async with agent:
        transcript.start_line(agent)
        transcript(Note("A warning."))
        transcript.replay(agent.state)
        print(transcript.gauge(31_000, 167_000), transcript.live(9))

asyncio.run(start())
assert not {"rich", "pygments", "markdown_it"} & set(sys.modules)
"""
    ran = subprocess.run([sys.executable, "-c", script], env=env, cwd=project, capture_output=True, text=True)

    assert ran.returncode == 0, ran.stderr
    assert re.search(r"window \S+ · compacts at 167K · starts at [\d.]+K tokens", ran.stdout)
    assert "31K of 167K" in ran.stdout


def test_an_idle_compaction_says_so_first():
    screen = Drawn()
    screen.transcript(Rewrite("compact", 148_000, State(), idle=True))

    assert screen.text.startswith("◆ Compacted while idle: 148K to ")


def test_a_wait_for_a_summary_and_a_goal_are_live(server, env, project):
    server.script("Hello.")
    screen = Drawn()

    async def run():
        async with screen.session(env, project) as agent:
            await screen.send("Hi.")
            agent.loop.session.journal.record(GoalSet("the tests pass", Charge(), "mark"))
            busy = asyncio.create_task(agent.shell("sleep 600"))
            await screen.until_live("Working…")
            screen.transcript(Summarising(148_000, 60_000, 75))
            live = screen.live()
            agent.interrupt()
            screen.transcript.result(await busy)
            return live, screen.live()

    during, after = asyncio.run(run())

    assert "Compacting: summarising 148K tokens, 60K done… 1m" in during
    assert after.strip() == "◎ Goal the tests pass"
