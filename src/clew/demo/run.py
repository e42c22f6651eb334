"""Runs the demo in a temporary repository, and shows what each handoff kept."""

import os
import tempfile
from pathlib import Path

from clew.agent.agent import Agent
from clew.agent.options import Options
from clew.demo import task
from clew.demo.script import ScriptedModel
from clew.engine.size.limits import STANDARD_WINDOW
from clew.errors import ClewError
from clew.providers.connect import Choice, connect
from clew.providers.model import Model
from clew.store.home import data_home
from clew.terminal.transcript import Transcript
from clew.workspace.flags import Flags

_TRIGGER = 5_600  # low enough for a small task to reach it twice


async def run_demo(options: Options) -> int:
    transcript = Transcript.printing(options.env)
    model: Model
    if options.model or options.base_url:
        choice = Choice(model=options.model, base_url=options.base_url)
        model = await connect(choice, options.env, data_home(options.env), transcript)
        transcript.line(f"The replies come from {model.capacity.model}. It may edit files and run the test.")
    else:
        model = ScriptedModel()
        transcript.line(
            "The model's replies are scripted.\nThe loop, the tools, the log and the compactions are real."
        )
    try:
        with tempfile.TemporaryDirectory(prefix="clew-demo-") as folder:
            return await _run(Path(folder).resolve(), options, model, transcript)
    finally:
        await model.close()


async def _run(folder: Path, options: Options, model: Model, transcript: Transcript) -> int:
    window = min(model.capacity.window, STANDARD_WINDOW)
    # None of the user's own instructions or settings, and nothing left in their data folder.
    env = {
        "PATH": os.pathsep.join([str(task.PYTHON.parent), options.env.get("PATH", os.defpath)]),
        "HOME": str(folder / "home"),
        "CLEW_HOME": str(folder / "data"),
        "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": str(min(100, 100 * _TRIGGER / window)),
    }
    project = folder / "shop"
    task.lay_out(project, env)
    before = task.given_files(project)
    flags = Flags(allowed_tools=(f"Bash({task.TEST_COMMAND} *)",))
    transcript.line(f"Compaction is set to come early, at about {_TRIGGER:,} tokens.")
    transcript.user(task.REQUEST)
    agent = Agent(
        Options(project, env, flags, permission_mode="acceptEdits", max_turns=40), transcript, model=model
    )
    transcript.follow(agent)
    async with agent:
        try:
            result = await agent.send(task.REQUEST)
        finally:
            transcript.flush()
    if result.ending != "completed":
        raise ClewError(result.text)
    if task.given_files(project) != before:
        raise ClewError("The model changed the test or the sales, which it was told to leave alone.")
    if not task.passes(project, env):
        raise ClewError("The model has finished, but the test still fails.")
    transcript.line("\nChecked afterwards: the test passes, and neither it nor sales/ has changed.")
    transcript.line("Next, run `clew` in a project of your own.", "dim")
    transcript.flush()
    return 0
