"""The flags that say how an agent starts. They keep Claude Code's names.

Most give their value the name of the field of `Options` or `Flags` that it fills.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import click

from clew.agent.options import Options
from clew.errors import ClewError
from clew.permissions.modes import MODES
from clew.permissions.rules import is_rule_list
from clew.providers.facts import EFFORTS
from clew.workspace.flags import SOURCES, Flags, Source

_ALLOW, _DENY = "--allowedTools --allowed-tools", "--disallowedTools --disallowed-tools"
# The flags that take several values, each with a test of whether an argument is one more.
_LISTS: dict[str, Callable[[str], bool]] = {
    **dict.fromkeys([*_ALLOW.split(), *_DENY.split(), "--tools"], is_rule_list),
    "--add-dir": os.path.isdir,
    "--betas": lambda text: bool(re.fullmatch(r"[\w,-]+-\d{4}-\d\d-\d\d", text)),
    "--mcp-config": lambda text: text.startswith("{") or (text.endswith(".json") and os.path.lexists(text)),
}


def switch(names: str, help: str) -> click.Option:
    return click.Option(names.split(), is_flag=True, help=help)


def valued(names: str, metavar: str, help: str, **settings: Any) -> click.Option:
    """The metavar says more than the help: "..." lets it repeat, and a shell completes a FILE or a DIR."""
    if path := re.match("FILE|DIR", metavar):
        settings["shell_complete"] = lambda *asked: click.Path(file_okay=path[0] == "FILE").shell_complete(
            *asked
        )
    settings.setdefault("multiple", metavar.endswith("..."))
    return click.Option(names.split(), metavar=metavar, help=help, **settings)


AGENT_FLAGS = {
    "Model": [
        valued(
            "--model",
            "MODEL",
            "An alias such as sonnet, a Claude id, openai/ID, ollama/ID, openrouter/ID or local. "
            "Add [1m] to use all of a 1M window.",
        ),
        valued(
            "--base-url", "URL", "Send requests to this server, which speaks Anthropic's or OpenAI's API."
        ),
        valued("--fallback-model", "A,B", "Models to try in order if the first is overloaded or gone."),
        valued(
            "--effort",
            "LEVEL",
            f"How hard the model thinks: {', '.join(EFFORTS)} or auto.",
            type=click.Choice([*EFFORTS, "auto"]),
        ),
        valued(
            "--autocompact", "SIZE", "How much of the window to use before compacting: auto, or 100k to 1M."
        ),
        valued("--betas", "NAME...", "Beta headers for Anthropic's API, added to ANTHROPIC_BETAS."),
    ],
    "Permissions": [
        valued(
            "--permission-mode",
            "MODE",
            f"One of {', '.join(MODES)}.",
            shell_complete=lambda _, __, typed: [mode for mode in MODES if mode.startswith(typed)],
        ),
        valued(f"{_ALLOW} allowed_tools", "RULE...", 'Run these without asking, as in Edit "Bash(make *)".'),
        valued(f"{_DENY} disallowed_tools", "RULE...", "Never run these, in any mode."),
        switch(
            "--dangerously-skip-permissions bypass", "Run every call without asking. Deny rules still hold."
        ),
        valued("--add-dir add_dirs", "DIR...", "More directories that the agent may work in."),
        switch("--trust", "For this run, use the repository's own hooks, servers and allow rules."),
    ],
    "Prompt and tools": [
        valued("--system-prompt", "TEXT", "Replace Clew's system prompt."),
        valued("--system-prompt-file", "FILE", "The same, from a file."),
        valued("--append-system-prompt", "TEXT", "Add to the system prompt."),
        valued("--append-system-prompt-file", "FILE", "The same, from a file."),
        valued("--tools", "NAME...", 'Offer only these built-in tools. "" is none.'),
        valued("--agent", "NAME", "Run the conversation as this agent, with its prompt, tools and model."),
        valued("--agents", "FILE|JSON", "More subagent definitions, by name."),
        valued("--mcp-config mcp_configs", "FILE|JSON...", "More MCP servers."),
        switch("--strict-mcp-config", "Use only the servers of --mcp-config."),
        valued(
            "--plugin-dir plugin_dirs",
            "DIR",
            "Load the plugin in this folder. Repeat it for more.",
            multiple=True,
        ),
    ],
    "What loads": [
        valued("--settings", "FILE|JSON", "Settings that override the project's and the user's."),
        valued("--setting-sources", "A,B", "Read only these of user, project and local."),
        switch(
            "--bare", "Load no instructions, memory, skills, agents, hooks or servers, except from flags."
        ),
        switch("--safe-mode", "For a broken set-up: as --bare, and with no skill at all."),
        switch("--disable-slash-commands", "Load no skills or custom commands."),
    ],
}


class AgentCommand(click.Command):
    """A command that takes `AGENT_FLAGS`, after any `sections` of its own. Its help has the same headings."""

    def __init__(
        self, *arguments: Any, sections: Mapping[str, Sequence[click.Option]] | None = None, **settings: Any
    ) -> None:
        super().__init__(*arguments, **settings)
        self.sections = {**(sections or {}), **AGENT_FLAGS}
        self.params += chain(*self.sections.values())

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, list(spread_lists(args)))

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        placed = set(chain(*self.sections.values()))
        others = [
            each for each in self.get_params(ctx) if isinstance(each, click.Option) and each not in placed
        ]
        for heading, flags in {"Options": others, **self.sections}.items():
            with formatter.section(heading):
                formatter.write_dl([row for each in flags if (row := each.get_help_record(ctx))])


def spread_lists(arguments: Sequence[str]) -> Iterator[str]:
    """`--allowedTools Read Edit` becomes the flag twice, as click has no option with any number of values.

    The list ends at the first argument that cannot belong to it, so a prompt may follow.
    """
    flag = previous = ""
    for argument in arguments:
        if previous in _LISTS:
            flag = previous
        elif flag and _LISTS[flag](argument):
            yield flag
        else:
            flag = ""
        previous = argument
        yield argument


def options_from(flags: Mapping[str, Any]) -> Options:
    """`flags` has the values of `AGENT_FLAGS`, and of any others that are named for a field."""
    _refuse_contradictions(flags)
    env, tools = dict(os.environ), _names(*flags["tools"])
    if flags["betas"]:
        env["ANTHROPIC_BETAS"] = ",".join(_names(env.get("ANTHROPIC_BETAS", ""), *flags["betas"]))
    fields = {
        **flags,
        "env": env,
        "permission_mode": "bypassPermissions" if flags["bypass"] else flags["permission_mode"],
        "system_prompt": next(_prompts(flags, "system_prompt"), None),
        "append_system_prompt": "\n\n".join(filter(None, _prompts(flags, "append_system_prompt"))),
        "tools": tools if flags["tools"] and tools != ("default",) else None,
        "skills": () if flags["disable_slash_commands"] or flags["safe_mode"] else None,
        "setting_sources": _sources(flags["setting_sources"]),
        "bare": flags["bare"] or flags["safe_mode"],
    }

    def among(names: Sequence[str]) -> dict[str, Any]:
        return {name: fields[name] for name in names if name in fields}

    return Options(flags=Flags(**among(Flags.__struct_fields__)), **among(Options.__struct_fields__))


def _refuse_contradictions(flags: Mapping[str, Any]) -> None:
    mode = flags["permission_mode"]
    if flags["bypass"] and mode not in (None, "bypassPermissions"):
        raise click.UsageError(f"--dangerously-skip-permissions contradicts --permission-mode {mode}.")
    if flags["safe_mode"] and any(flags[name] for name in ("mcp_configs", "plugin_dirs", "agents", "agent")):
        raise click.UsageError("--safe-mode loads no server, plugin or agent. To give some, use --bare.")
    if flags["system_prompt"] is not None and flags["system_prompt_file"]:
        raise click.UsageError("--system-prompt and --system-prompt-file each replace the prompt. Give one.")


def _names(*lists: str) -> tuple[str, ...]:
    return tuple(" ".join(lists).replace(",", " ").split())


def _sources(typed: str | None) -> tuple[Source, ...]:
    names = SOURCES if typed is None else _names(typed)
    if unknown := [name for name in names if name not in SOURCES]:
        raise click.UsageError(f"--setting-sources takes {','.join(SOURCES)}, and not {unknown[0]}.")
    return tuple(source for source in SOURCES if source in names)


def _prompts(flags: Mapping[str, Any], name: str) -> Iterator[str]:
    """The text of the flag, and then that of its twin which names a file."""
    if flags[name] is not None:
        yield os.fsencode(flags[name]).decode(errors="replace")
    if file := flags[f"{name}_file"]:
        try:
            yield Path(file).read_text("utf-8-sig").strip()
        except (OSError, UnicodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
            raise ClewError(f"The system prompt cannot be read from {file}: {cause}.") from None
