"""`clew replay`: what recorded sessions would have cost and kept."""

import asyncio
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import msgspec

from clew.cli.printing import complain, remark, say
from clew.engine.cost.bill import Charge, dollars
from clew.engine.cost.cache import HOUR, MINUTES
from clew.engine.masking import Masker
from clew.engine.quoting import one_line
from clew.errors import ClewError
from clew.replay.recordings import recordings_in
from clew.replay.run import PREAMBLE_TOKENS, Outcome, replay_file
from clew.replay.setting import Setting
from clew.terminal.text import tokens

_LIVES = {"5m": MINUTES, "1h": HOUR}
_COLUMNS = ("Session", "Steps", "Recorded", "Clew", "Cleared", "Compacted", "Identifiers", "Messages")
_NAME_WIDTH = 36


def _size(context: click.Context, option: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"([1-9]\d{0,8}(?:\.\d+)?)([km]?)", text.lower().replace(",", ""))):
        raise click.BadParameter(f"{text!r} is not a number of tokens, such as 200000, 200k or 1M.")
    return round(float(found[1]) * {"": 1, "k": 1_000, "m": 1_000_000}[found[2]])


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="FILE...")
@click.option(
    "--model",
    default="opus",
    show_default=True,
    metavar="MODEL",
    help="The Claude model whose window and prices apply.",
)
@click.option("--window", callback=_size, metavar="TOKENS", help="Assume this window, such as 200k.")
@click.option(
    "--trigger", callback=_size, metavar="TOKENS", help="Clear or compact when a request reaches this size."
)
@click.option(
    "--cache",
    type=click.Choice(list(_LIVES)),
    default="1h",
    show_default=True,
    help="How long the prompt cache lasts.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def replay(
    files: tuple[Path, ...], model: str, window: int | None, trigger: int | None, cache: str, as_json: bool
) -> int:
    """Work out what recorded sessions would have cost and kept under Clew. No model or command is run.

    Each FILE is a Claude Code transcript, a log of Clew's, a trace, or a folder that holds some.
    """
    setting, masker = Setting.of(model, _LIVES[cache], window, trigger), Masker(os.environ)
    outcomes: dict[Path, Outcome] = {}
    paths = list(dict.fromkeys(path for given in files for path in recordings_in(given)))
    for number, path in enumerate(paths, 1):
        remark(f"Replaying {number} of {len(paths)}: {path.name}")
        try:
            outcomes[path] = asyncio.run(replay_file(path, setting, masker))
        except (ClewError, OSError) as error:  # one bad file must not cost the others
            complain(f"{path.name} was left out. {error}")
        else:
            for kind, count in (+outcomes[path].skipped).items():
                remark(f"{path.name}: {kind} records that are in neither bill: {count:,}")
    if outcomes and as_json:
        click.echo(json.dumps(_data(outcomes, setting)))
    elif outcomes:
        say(_report(outcomes, setting, cache))
    return int(len(outcomes) < len(paths))


def _report(outcomes: dict[Path, Outcome], setting: Setting, cache: str) -> str:
    total = sum(outcomes.values(), Outcome())
    rows = [_COLUMNS, *(_row(path.name.partition(".")[0], outcome) for path, outcome in outcomes.items())]
    rows += [_row("All", total)] if len(outcomes) > 1 else []
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
    capacity, recorded = setting.capacity, total.recorded
    lacking = f"  It lacks {recorded.unpriced:,} of {recorded.requests:,} steps, which have no usage."
    return "\n".join(
        [
            f"At the prices of {capacity.model}: window {tokens(capacity.window)}, "
            f"trigger {tokens(setting.trigger)}, cache {cache}.\n",
            *table,
            "",
            "Recorded: the session's own usage at those prices, without its summaries or subagents.",
            *([lacking] if recorded.unpriced else []),
            f"Clew: the same steps, and {dollars(total.summaries.cost)} for summaries.",
            f"  Unless the log is Clew's, the prompt is {PREAMBLE_TOKENS:,} tokens: no CLAUDE.md, no MCP.",
            "Identifiers: names that a call used again, and that were then in view.",
            "Messages: yours, held word for word to the end.",
            "Actions are replayed unchanged, so this says nothing of whether the task would have been done.",
        ]
    )


def _row(name: str, outcome: Outcome) -> Sequence[str]:
    return (
        one_line(name, _NAME_WIDTH),
        f"{outcome.steps.requests:,}",
        _at_least(outcome.recorded),
        dollars(outcome.bill.cost),
        str(outcome.rewrites["clear"]),
        str(outcome.rewrites["compact"]),
        f"{outcome.in_view / outcome.needed:.1%}" if outcome.needed else "-",
        f"{outcome.messages_in_view} of {outcome.messages}",
    )


def _at_least(charge: Charge) -> str:
    return f"over {dollars(charge.cost)}" if charge.unpriced and charge.cost else charge.cost_text


def _data(outcomes: dict[Path, Outcome], setting: Setting) -> dict[str, Any]:
    return {
        "model": setting.capacity.model,
        "window": setting.capacity.window,
        "trigger": setting.trigger,
        "cache_seconds": setting.cache_life,
        "sessions": [{"file": str(path), **_fields(outcome)} for path, outcome in outcomes.items()],
        "total": _fields(sum(outcomes.values(), Outcome())),
    }


def _fields(outcome: Outcome) -> dict[str, Any]:
    return {
        "steps": outcome.steps.requests,
        "bill": _charge(outcome.bill),
        "summaries": _charge(outcome.summaries),
        "recorded": _charge(outcome.recorded),
        "rewrites": dict(outcome.rewrites),
        "largest_request": outcome.largest,
        "skipped_records": dict(+outcome.skipped),
        "identifiers": {"needed": outcome.needed, "in_view": outcome.in_view},
        "user_messages": {"sent": outcome.messages, "in_view": outcome.messages_in_view},
    }


def _charge(charge: Charge) -> dict[str, Any]:
    return {
        "requests": charge.requests,
        "without_usage": charge.unpriced,
        "cost_usd": charge.cost if charge.cost else charge.known_cost,
        "tokens": msgspec.structs.asdict(charge.usage),
    }
