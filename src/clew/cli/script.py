"""What the program that runs `clew -p` asks for, as opposed to what the agent is given."""

from collections.abc import Mapping
from typing import Literal

import click
from msgspec import Struct

HOST = "stdio"  # as --permission-prompt-tool: the program answers for itself


class Script(Struct, frozen=True):
    """Each field is a flag. Raises UsageError for one that the formats cannot carry."""

    output_format: Literal["text", "json", "stream-json"] = "text"
    input_format: Literal["text", "stream-json"] = "text"
    verbose: bool = False
    include_partial_messages: bool = False
    include_hook_events: bool = False
    forward_subagent_text: bool = False
    replay_user_messages: bool = False
    permission_prompt_tool: str | None = None
    no_session_persistence: bool = False

    def __post_init__(self) -> None:
        need_output = {
            "--include-partial-messages": self.include_partial_messages,
            "--include-hook-events": self.include_hook_events,
            "--forward-subagent-text": self.forward_subagent_text,
            "--replay-user-messages": self.replay_user_messages,
            "--input-format stream-json": self.input_format == "stream-json",
        }
        need_input = {
            "--replay-user-messages": self.replay_user_messages,
            "--permission-prompt-tool stdio": self.permission_prompt_tool == HOST,
        }
        if self.output_format != "stream-json":
            refuse(need_output, "needs --output-format stream-json")
        if self.input_format != "stream-json":
            refuse(need_input, "needs --input-format stream-json")


def refuse(flags: Mapping[str, object], why: str) -> None:
    """Raises UsageError for the first of the flags that was given."""
    for flag, value in flags.items():
        if value:
            raise click.UsageError(f"{flag} {why}.")
