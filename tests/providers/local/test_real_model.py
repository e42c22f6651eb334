"""SmolLM2-360M, fetched from the hub, converted and run.

It cannot solve a task, so its calls are dictated, and nothing here depends on its prose.
"""

import asyncio
import json
import os
import signal
import socket
import subprocess
import textwrap
from pathlib import Path

import pytest

from clew.engine.events import Preamble, UserMessage
from clew.engine.progress import TextDelta
from clew.engine.request import Request
from clew.providers.errors import ContextOverflowError, ProviderError
from clew.providers.local.model import connect_local
from support.environment import CHECKOUT

pytestmark = pytest.mark.hub

MODEL = "local/HuggingFaceTB/SmolLM2-360M-Instruct"
WINDOW = 8192
FILE = "src/clew/version.py"


@pytest.fixture
def offline():
    """Variables that send the hub, and all that heeds a proxy, to a port that refuses every connection."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{held.getsockname()[1]}"
        yield dict.fromkeys(("HF_ENDPOINT", "http_proxy", "https_proxy", "ALL_PROXY"), address)


@pytest.fixture
def clone(project):
    # Only files that hardly change, so that a commit elsewhere does not change what the model is sent.
    for arguments in (
        ["clone", "--quiet", "--no-checkout", CHECKOUT, "."],
        ["sparse-checkout", "set", "--no-cone", "/LICENSE", f"/{FILE}"],
        ["checkout", "--quiet"],
    ):
        subprocess.run(["git", *arguments], check=True)
    return project


def logged(env, kind):
    (log,) = Path(env["CLEW_HOME"]).glob("projects/*/*.jsonl")
    return [event for event in map(json.loads, log.read_text().splitlines()) if event["type"] == kind]


def test_a_session_reads_edits_runs_compacts_and_resumes(clew, env, clone, offline, server):
    def step(message, *flags, **options):
        """One reply of the real model, in a process of its own. Gives the latest result of a call."""
        flags += ("--model", MODEL, "--max-turns", "1", "--dangerously-skip-permissions")
        run = clew("-p", message, "--output-format", "json", *flags, timeout=900, **options)
        assert run.json["terminal_reason"] in ("max_turns", "completed"), run.stderr + str(run.json)
        assert run.json["modelUsage"][MODEL]["contextWindow"] == WINDOW
        assert run.json["total_cost_usd"] == 0
        return logged(env, "result")[-1]["text"]

    def go_on(message, **variables):
        return step(message, "--continue", env=offline | variables)

    assert "VERSION = " in step(f'Call the Read tool with file_path "{FILE}".')
    go_on(f'Call the Edit tool with file_path "{FILE}", old_string "VERSION" and new_string "RELEASE".')
    assert "RELEASE = " in (clone / FILE).read_text()
    assert "1 file changed" in go_on('Call the Bash tool with command "git diff --stat".')

    # A scripted model fills the window, since each start of the real one reads the whole history again.
    prose = " ".join((clone / "LICENSE").read_text().split() * 3)
    for passage in textwrap.wrap(prose, 2600)[:10]:
        server.script(passage)
        assert clew("-p", "Recite the licence.", "--continue", "--model", "openai/scripted").returncode == 0

    # The limits only save time, should the model ramble.
    go_on("Say hello.", CLAUDE_CODE_MAX_OUTPUT_TOKENS="500")
    (compaction,) = (event for event in logged(env, "rewrite") if event["kind"] == "compact")
    summary = logged(env, "summary")[0]["reply"]
    assert compaction["before"] > WINDOW * 0.8
    assert summary["model"] == MODEL
    assert summary["usage"]["input"] > WINDOW / 2
    assert [block["type"] for block in summary["blocks"]] == ["text"]

    go_on("Say goodbye.", CLAUDE_CODE_MAX_OUTPUT_TOKENS="100")
    compacted, resumed = (reply["usage"] for reply in logged(env, "reply")[-2:])
    # After a usable summary, the steps that did not fit its request stay, and may fill half the window.
    assert compacted["input"] + compacted["cache_read"] < resumed["input"] < WINDOW * 0.8
    assert logged(env, "overflowed") == []


def children():
    listing = subprocess.run(["pgrep", "-P", str(os.getpid())], capture_output=True, check=False)
    return set(map(int, listing.stdout.split()))


def test_the_model_outlasts_an_interrupt_and_an_overflow_and_reports_its_own_end(env, capfd):
    def asking(text):
        return Request(Preamble("Be brief."), [UserMessage(text)], 500)

    async def scenario():
        others = children()
        model = await connect_local(MODEL, env, Path(env["CLEW_HOME"]), print)
        (worker,) = children() - others
        capfd.readouterr()
        try:
            interrupted = asyncio.create_task(
                model.reply(asking("Say hello."), lambda _: interrupted.cancel())
            )
            with pytest.raises(asyncio.CancelledError):
                await interrupted

            shown = []
            reply = await model.reply(asking("Say hello."), shown.append)
            assert reply.text == "".join(delta.text for delta in shown if isinstance(delta, TextDelta)) != ""
            assert reply.usage.cache_read > reply.usage.input

            with pytest.raises(ContextOverflowError) as overflow:
                await model.reply(asking("word " * WINDOW), print)
            assert overflow.value.window == WINDOW

            os.kill(worker, signal.SIGKILL)
            with pytest.raises(ProviderError, match="stopped: its process was ended by signal 9"):
                await model.reply(asking("Say hello."), print)
        finally:
            await model.close()
        assert capfd.readouterr().err == ""

    asyncio.run(scenario())
