"""One run in the terminal, from the question of trust to the line that says how to come back."""

import tempfile
from pathlib import Path

from clew.agent.agent import Agent
from clew.agent.options import Options
from clew.system.notifications import CHANNELS
from clew.terminal.console import Console
from clew.terminal.conversation import Conversation
from clew.terminal.prompt import Prompt
from clew.terminal.questions import Questions
from clew.workspace.workspace import Workspace

# Loaded while the user types. On first use, each would hold up the keyboard or the first answer.
_SOON_NEEDED = ("clew.terminal.draw.views", "clew.terminal.draw.question", "httpcore2")


async def converse(console: Console, options: Options) -> None:
    transcript = console.transcript
    questions = Questions(console, lambda: agent.workspace.cwd)
    workspace = Workspace(options.cwd, options.env, options.flags)
    if workspace.withheld and await questions.trust(workspace):
        workspace.remember_trust()

    listener = console.listen  # until there is a conversation, which needs the agent first
    agent: Agent = Agent(
        options, lambda event: listener(event), ask=questions.permission, choose=questions.choose
    )
    conversation = Conversation(console, questions, agent)
    listener = conversation.listen
    transcript.follow(agent)
    with tempfile.TemporaryDirectory(prefix="clew-") as scratch:
        async with agent:
            _greet(console, agent)
            transcript.preload(*_SOON_NEEDED)
            prompt = Prompt(console, conversation, Path(scratch))
            console.surround, console.on_interrupt = prompt, prompt.interrupt
            try:
                while console.entered:
                    conversation.submit(console.entered.pop(0))
                console.redraw()
                await conversation.run()
            finally:
                console.surround, console.on_interrupt = None, console.quit
                console.entered += conversation.waiting
    if agent.log.exists():
        transcript.line(f"\nTo go on later: clew --resume {agent.session_id}", "dim")


def _greet(console: Console, agent: Agent) -> None:
    with console.guard():
        console.transcript.start_line(agent)
        if agent.log.exists():
            console.transcript.replay(agent.state)
    channel = agent.workspace.scopes.first(lambda values: values.preferred_notif_channel) or "auto"
    console.alert_channel = channel
    if channel not in CHANNELS:
        known = ", ".join(CHANNELS)
        console.transcript.line(f"preferredNotifChannel is {channel}. Use one of: {known}.", "yellow")
