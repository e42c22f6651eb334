"""`clew` with no subcommand: its flags, and the front end that they choose."""

import sys
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import click
from msgspec.structs import replace

from clew.agent.agent import Agent
from clew.agent.options import Options
from clew.cli import signals
from clew.cli.flags import AgentCommand, options_from, switch, valued
from clew.cli.headless import run_headless
from clew.cli.loading import loading
from clew.cli.piped import read_piped, refuse_late_input
from clew.cli.printing import remark
from clew.cli.script import Script, refuse
from clew.cli.subcommands.table import SUBCOMMANDS
from clew.providers.errors import NoProviderError
from clew.version import VERSION

_NO_PROMPT = 'There is no prompt. Give one, as in: clew -p "fix the failing test".'
_OPTIONAL_VALUE: dict[str, Any] = {"is_flag": False, "flag_value": ""}

_SESSION_FLAGS = [
    switch("-c --continue continue_latest", "Go on with this directory's latest session."),
    valued("-r --resume", "[ID]", "Go on with a session, by name or id. Alone: pick one.", **_OPTIONAL_VALUE),
    switch("--fork-session", "With --continue or --resume: go on in a copy."),
    valued("-n --name", "NAME", "Name the session, to resume it by."),
    valued("--session-id", "UUID", "Choose the id of the new session, or of the copy.", type=click.UUID),
    valued("-w --worktree", "[NAME]", "Work in a separate git worktree.", **_OPTIONAL_VALUE),
    valued("--max-turns", "N", "Stop after N replies to one message.", type=click.IntRange(1)),
    valued("--max-budget-usd", "USD", "Stop once this is spent.", type=click.FloatRange(0, min_open=True)),
]
_SCRIPT_FLAGS = [
    valued(
        "--output-format",
        "FORMAT",
        "text: the answer. json: one object, with the cost. stream-json: a line for each event.",
        type=click.Choice(["text", "json", "stream-json"]),
        default="text",
    ),
    valued(
        "--input-format",
        "FORMAT",
        "text, or stream-json: any number of messages, a line each.",
        type=click.Choice(["text", "stream-json"]),
        default="text",
    ),
    valued("--json-schema", "FILE|JSON", "Answer with JSON that fits this schema."),
    switch("--verbose", "Show each call on stderr. In json: give every message."),
    switch("--no-session-persistence", "Keep nothing of the session."),
    valued("--permission-prompt-tool", "TOOL", "Put permission questions to this MCP tool."),
    switch("--include-partial-messages", "In stream-json: add text as it is written."),
    switch("--include-hook-events", "In stream-json: add each hook that runs."),
    switch("--forward-subagent-text", "In stream-json: add what subagents say."),
    switch("--replay-user-messages", "In stream-json: echo each message once it is saved."),
]
# Claude Code's flags that a script can do without, so that one which gives them still runs.
_IGNORED: dict[str, dict[str, Any]] = {
    "--allow-dangerously-skip-permissions": {"is_flag": True},
    "--debug -d": {"is_flag": False, "flag_value": "all"},
    "--debug-file": {},
    "--exclude-dynamic-system-prompt-sections": {"is_flag": True},
    "--max-thinking-tokens": {},
    "--no-chrome": {"is_flag": True},
    "--task-budget": {},
    "--thinking": {},
    "--thinking-display": {},
}


def _report_ignored(context: click.Context, flag: click.Parameter, value: object) -> None:
    if value and not context.resilient_parsing:
        remark(f"{flag.opts[0]} is not supported, so it is ignored.")


class _Main(AgentCommand):
    allow_extra_args = True  # to refuse them in better words

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            if extra := super().parse_args(ctx, args):
                raise click.UsageError(
                    f"The prompt is one argument, and {extra[0]!r} is another. Put it in quotes."
                )
        except click.UsageError:
            _refuse_if_meant_as_subcommand(args[0])  # whose own arguments would be what was refused
            raise
        if ctx.params["prompt"] and not ctx.params["headless"] and "--" not in args:
            _refuse_if_meant_as_subcommand(ctx.params["prompt"])
        return []

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(SUBCOMMANDS.items()))
        super().format_options(ctx, formatter)


@click.command(
    cls=_Main,
    params=[
        click.Option(names.split(), **value, hidden=True, expose_value=False, callback=_report_ignored)
        for names, value in _IGNORED.items()
    ],
    sections={"Session": _SESSION_FLAGS, "Scripts, with -p": _SCRIPT_FLAGS},
)
@click.argument("prompt", default="")
@click.option("-p", "--print", "headless", is_flag=True, help="Work on PROMPT, print the answer and exit.")
@click.version_option(VERSION, "-v", "--version", message="%(version)s (Clew)")
def clew(prompt: str, headless: bool, **flags: Any) -> int:
    """A coding agent for work that outlasts the context window.

    It opens a conversation in the terminal, which PROMPT begins. It needs ANTHROPIC_API_KEY, or --model with
    another provider. `clew demo` needs neither.
    """
    script = Script(**{name: flags[name] for name in Script.__struct_fields__})
    _refuse_unclear_session(flags)
    options = options_from(flags | {"session_id": flags["session_id"] and str(flags["session_id"])})
    in_terminal = sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()
    if in_terminal and not headless and script.output_format == "text":
        return _interactive(options, script, prompt)
    if options.resume == "":
        raise click.UsageError(
            "Only a terminal can offer a choice of sessions. Give --resume a name or an id."
        )
    with ExitStack() as cleanup:
        if script.no_session_persistence:
            from clew.store.temporary import discard, temporary_log

            log = temporary_log()
            cleanup.callback(discard, log)
            options = replace(options, session_folder=log.parent)
        if script.input_format == "stream-json":
            from clew.cli.stream.conversation import converse

            return signals.run(converse(options, script, prompt))
        return _one_message(options, script, prompt, may_demo=not (headless or options.model))


def _one_message(options: Options, script: Script, prompt: str, *, may_demo: bool) -> int:
    has_work = bool(options.continue_latest or options.resume or options.flags.agent)
    piped = read_piped(optional=bool(prompt) or has_work)
    # With no prompt beside it, what is piped is the prompt.
    message, data = (prompt, piped or "") if prompt else ((piped or "").strip(), "")
    if message.strip() or has_work:
        status = signals.run(run_headless(options, message, data, script))
        if piped is None and status == 0:
            refuse_late_input()
        return status
    if may_demo:
        return signals.run(_demo_if_no_provider(options))
    raise click.UsageError(_NO_PROMPT)


def _interactive(options: Options, script: Script, prompt: str) -> int:
    only_headless = {
        "--json-schema": options.flags.json_schema,
        "--no-session-persistence": script.no_session_persistence,
        "--permission-prompt-tool": script.permission_prompt_tool,
    }
    refuse(only_headless, "works only with -p")
    if script.verbose:
        remark("--verbose works only with -p. Here, Ctrl+O shows more.")
    if options.resume == "":
        if prompt:
            raise click.UsageError("--resume alone opens a list of sessions, and takes no prompt.")
        options, prompt = replace(options, resume=None), "/resume"
    with loading():
        from clew.cli.interactive import run_interactive

    return signals.run(run_interactive(options, prompt))


async def _demo_if_no_provider(options: Options) -> int:
    from clew.demo.run import run_demo

    try:
        async with Agent(options):
            raise click.UsageError(_NO_PROMPT)
    except NoProviderError:
        return await run_demo(options)


def _refuse_unclear_session(flags: Mapping[str, Any]) -> None:
    if flags["continue_latest"] and flags["resume"] is not None:
        raise click.UsageError("--continue and --resume each choose a session. Give one of them.")
    goes_on = flags["continue_latest"] or flags["resume"]
    if flags["fork_session"] and not goes_on:
        raise click.UsageError("--fork-session copies a session. Choose one with --continue or --resume ID.")
    if flags["session_id"] and goes_on and not flags["fork_session"]:
        raise click.UsageError("--session-id names a new session. To name a copy, add --fork-session.")


def _refuse_if_meant_as_subcommand(prompt: str) -> None:
    """As a prompt, it would cost money and become the session that --continue resumes."""
    from difflib import get_close_matches

    if prompt.isalpha() and (near := get_close_matches(prompt, SUBCOMMANDS, n=1, cutoff=0.8)):
        raise click.UsageError(
            f"Did you mean `clew {near[0]}`? Its flags go after it. To send a prompt: clew -- {prompt}."
        )
