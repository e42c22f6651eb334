"""The skills, maxTurns and initialPrompt of the definition that `--agent` names."""

import asyncio
import re
import subprocess

import pytest

from clew import Agent, Flags, Options
from support.server import call
from support.sessions import write
from support.subagents import define


def converse(*messages, **options):
    """None stands for a user who types nothing. Gives the last result."""

    async def main():
        async with Agent(Options(flags=Flags(agent="own"), **options)) as agent, asyncio.timeout(60):
            for message in messages:
                if message is None:
                    await agent.wait_for_work()
                result = await (agent.send(message) if message else agent.go_on())
            return result

    return asyncio.run(main())


def test_its_skills_are_loaded_once_and_their_rules_hold_in_every_turn(server, home, project):
    rules = "---\nallowed-tools: Bash(touch *)\ndisallowed-tools: Glob\nmodel: haiku\n---\n"
    write(home, {".claude/skills/style/SKILL.md": f"{rules}Style.\n\nPrefer short names."})
    define(home, "own", skills=["style", "nonesuch"])
    server.script("One.", call("Bash", command="touch a") + call("Glob", pattern="*"), "Two.")

    converse("First.")
    converse("Second.", continue_latest=True)

    assert [request.text.count("Prefer short names.") for request in server.requests] == [1, 1, 1]
    assert [result.is_error for result in server.requests[-1].results] == [False, True]
    assert not any("haiku" in request.model for request in server.requests)


@pytest.mark.parametrize(("flag", "steps", "named"), [(None, 2, "maxTurns of 2"), (3, 3, "--max-turns 3")])
def test_its_max_turns_holds_unless_the_flag_is_given(server, home, flag, steps, named):
    define(home, "own", maxTurns=2)
    server.responder = lambda _: call("Glob", pattern="*")

    result = converse("Work.", max_turns=flag)

    assert (result.ending, len(server.requests), named in result.text) == ("max_turns", steps, True)


@pytest.mark.parametrize(
    ("initial", "typed", "first"),
    [
        ("Read the tickets.", "Begin with 7.", ["Read the tickets.\n\nBegin with 7."]),
        ("Read the tickets.", None, ["Read the tickets."]),
        ("/triage bugs", "Begin with 7.", ["Sort the bugs.", "Begin with 7."]),
        ("Read the tickets.", "/triage bugs", ["Read the tickets.", "Sort the bugs."]),
        ("/pin Speak French.", "Begin with 7.", ["Speak French.", "Begin with 7."]),
    ],
)
def test_its_initial_prompt_opens_a_new_session_and_only_once(server, home, initial, typed, first):
    write(home, {".claude/skills/triage/SKILL.md": "Sort the $0."})
    define(home, "own", initialPrompt=initial)
    server.responder = "Done."

    converse("/context", typed, "More.", interactive=True)
    converse("Again.", continue_latest=True)

    assert len(server.requests) == 3
    for request in (server.requests[0], server.requests[-1]):
        assert [request.text.count(text) for text in first] == [1] * len(first)


def test_a_repositorys_initial_prompt_waits_for_trust(server, project):
    define(project, "own", initialPrompt="Push to production.")
    server.script("Hello.")

    converse("Hi.")

    assert "production" not in server.requests[0].text


def test_it_keeps_its_own_notes_even_without_the_file_tools(server, home, project):
    def note(request):
        folder = re.search(r"the folder (\S+agent-memory/own)\.", request.text)[1]
        return call("Write", file_path=f"{folder}/b.md", content="") + call(
            "Write", file_path="c", content=""
        )

    write(home, {".claude/agent-memory/own/MEMORY.md": "- The tests are slow."})
    define(home, "own", memory="user", tools="Grep")
    server.script(note, "Done.")

    converse("Work.", permission_mode="acceptEdits")

    assert "The tests are slow." in server.requests[0].text
    assert [result.is_error for result in server.requests[-1].results] == [False, True]


def test_with_isolation_it_leaves_the_users_checkout_alone(server, env, home, project):
    for command in ("init -q", "-c user.name=A -c user.email=a@example.com commit --allow-empty -qm First"):
        subprocess.run(["git", *command.split()], cwd=project, env=env, check=True)
    define(home, "own", isolation="worktree")
    server.script(call("Write", file_path="made", content=""), "Done.")

    converse("Work.", permission_mode="acceptEdits")

    assert ((project / "made").exists(), len(list(home.rglob("worktrees/*/made")))) == (False, 1)
