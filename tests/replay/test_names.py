"""The list of names keeps what the work uses, and never what was kept from the model."""

import pytest

from support.hooks import configure, on, python
from support.server import call
from support.sessions import handoff_in, logged, talking
from support.subagents import driving


@pytest.fixture
def names_after(server, project, env):
    """Reads a name twice, runs the commands, and gives the list once the reads have left the view."""

    def run(*commands):
        async def work(agent):
            async def send(text):
                assert (await agent.send(text)).ending == "completed"

            await send("Work.")
            for command in commands:
                await send(command())
            server.script(*talking(6, 2_000, 1), "Done.", "Done.")
            for prompt in ("More.", "/compact", "Go on."):
                await send(prompt)

        server.allow_rewrites()
        reads = [call("Bash", command=f"printf '%s_%s ' quiet heron loud crane # {n}") for n in range(2)]
        server.script(*talking(4, 2_000), *reads, "Done.")
        driving(project, env, work, permission_mode="bypassPermissions")
        return handoff_in(server.ordinary[-1]).partition("Names in use: ")[2].partition("\n")[0].split()

    return run


def test_a_name_that_a_hook_hid_is_not_listed(names_after, home):
    hide = 'answer(updatedToolOutput=given["tool_response"]["stdout"].replace("quiet_heron", "[redacted]"))'
    configure(home, PostToolUse=on(python(hide), matcher="Bash"))

    assert names_after() == ["loud_crane"]


@pytest.mark.parametrize("is_dropped", [False, True])
def test_a_name_is_not_listed_once_its_outputs_are_dropped(names_after, env, is_dropped):
    def drop():
        return "/drop " + " ".join(f"e{result['id']}" for result in logged(env, "result")[-2:])

    listed = names_after(lambda: "/compact", *[drop] * is_dropped)

    assert ("quiet_heron" in listed) != is_dropped
