"""Prints docs/reference.md from the code. Run it: make docs"""

import ast
import inspect
import tempfile
import textwrap
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from pathlib import Path
from typing import get_args

import click

from clew.agent.options import Options
from clew.agent.survey import resources_for
from clew.cli.flags import AGENT_FLAGS, AgentCommand
from clew.cli.start import clew
from clew.cli.subcommands.table import SUBCOMMANDS, subcommand
from clew.commands.registry import COMMANDS
from clew.engine.events import FORMAT
from clew.engine.state import LogEvent
from clew.workspace.settings.file import Values
from clew.workspace.settings.hooks import EVENTS
from clew.workspace.workspace import Workspace


def table(heading: str, rows: Iterable[Iterable[str]]) -> str:
    cells = (" | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in row) for row in rows)
    return "\n".join([heading, "|---" * (heading.count("|") - 1) + "|", *(f"| {row} |" for row in cells)])


def coded(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def commands(name: str, command: click.Command) -> Iterator[str]:
    context = click.Context(command)
    yield f"### `{' '.join([name, *command.collect_usage_pieces(context)])}`"
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        yield f"```{paragraph[1:]}\n```" if paragraph.startswith("\b") else paragraph
    sections = command.sections if isinstance(command, AgentCommand) else {}
    placed = set(chain(*sections.values()))
    own = [each for each in command.params if isinstance(each, click.Option) and each not in placed]
    if sections and command is not clew:
        yield f"It takes the flags of `clew` under these headings: {'; '.join(AGENT_FLAGS)}."
        sections = {}
    for heading, options in {"Flag": own, **sections}.items():
        if records := list(filter(None, (option.get_help_record(context) for option in options))):
            yield table(f"| {heading} | Meaning |", ((f"`{flag}`", meaning) for flag, meaning in records))
    for inner, each in getattr(command, "commands", {}).items():
        yield from commands(f"{name} {inner}", each)


def tools() -> str:
    with tempfile.TemporaryDirectory() as folder:
        options = Options(Path(folder), {"HOME": folder, "CLEW_HOME": folder, "CLEW_MANAGED_DIR": folder})
        equipment, *_ = resources_for(options, Workspace(options.cwd, options.env), has_user=True)
        specs = equipment.toolbox.every_spec()
    rows = []
    for spec, is_deferred in specs:
        required = spec.schema.get("required", ())
        fields = (name if name in required else f"{name}?" for name in spec.schema["properties"])
        rows.append((f"`{spec.name}`", coded(fields), "yes" if is_deferred else ""))
    return table("| Tool | Input (`?` optional) | Deferred |", rows)


def event_fields(kind: type) -> str:
    body = ast.parse(textwrap.dedent(inspect.getsource(kind))).body[0].body
    notes = {
        field.target.id: after.value.value.split("\n")[0]
        for field, after in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }
    names = (name for name in kind.__struct_fields__ if name not in ("id", "at"))
    return "<br>".join(f"`{name}` {notes.get(name, '')}".strip() for name in names)


def page() -> Iterator[str]:
    yield "# Reference"
    yield "Made from the code by `make docs`. [The command](command.md) says where each part is explained."
    yield "## Commands"
    yield from commands("clew", clew)
    for name in SUBCOMMANDS:
        yield from commands(f"clew {name}", subcommand(name))
    yield "## Slash commands"
    yield table(
        "| Command | Does | Also |",
        (
            (
                f"`{f'/{each.name} {each.arguments}'.strip()}`",
                each.does,
                coded(f"/{one}" for one in each.aliases),
            )
            for each in COMMANDS.values()
        ),
    )
    yield "## Tools"
    yield tools()
    yield "## Settings keys"
    yield textwrap.fill(coded(sorted(Values.__struct_encode_fields__)), 120)
    yield "## Hook events"
    yield textwrap.fill(coded(EVENTS), 120)
    yield f"## The log, format {FORMAT}"
    yield "Each line has a `type`, a rising `id` and a time, `at`. A field that has its default is left out."
    yield table(
        "| `type` | Is | Fields |",
        (
            (f"`{kind.__struct_config__.tag}`", (kind.__doc__ or "").split("\n")[0], event_fields(kind))
            for kind in get_args(LogEvent)
        ),
    )


print(*page(), sep="\n\n")
