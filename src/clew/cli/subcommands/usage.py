"""`clew usage`: what was spent, and on what."""

import json
import os
import sys
from pathlib import Path
from typing import Any

import click
import msgspec

from clew.cli.printing import say
from clew.cli.subcommands.lookup import chosen_log, here
from clew.commands.usage import period_named, render, usage_report
from clew.commands.views import SessionUsage
from clew.engine.cost.bill import Charge
from clew.engine.cost.spending import Period, Share
from clew.engine.state import fold
from clew.store.home import StoreError
from clew.store.log import load
from clew.system.threads import Stop
from clew.workspace.workspace import Workspace


@click.command()
@click.argument("period", default="d", metavar="[d|w]")
@click.option("--session", "name", metavar="ID", help="By name or id. Default: this directory's latest.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with both periods.")
def usage(period: str, name: str | None, as_json: bool) -> int:
    """Show a session's cost, and that of all sessions over 24 hours (d) or 7 days (w)."""
    shown, workspace = period_named(period), Workspace(Path.cwd(), os.environ)
    try:
        log = chosen_log(here(), name)
    except StoreError:
        if name is not None:
            raise
        log = None
    report = usage_report(workspace, (log, fold(load(log).events).bill) if log else None, shown, Stop())
    if as_json:
        session = report.session and _session(report.session)
        click.echo(json.dumps({"session": session, "day": _period(report.day), "week": _period(report.week)}))
    elif sys.stdout.isatty():
        from clew.agent.agent import Result
        from clew.terminal.transcript import Transcript

        Transcript.printing(workspace.env).result(Result("completed", "", view=report))
    else:
        say(render(report))
    return 0


def _session(session: SessionUsage) -> dict[str, Any]:
    return {
        "id": session.id,
        **_charge(session.bill.total),
        "models": [{"name": name, **_charge(charge)} for name, charge in session.bill.by_model.items()],
        "misses": [msgspec.structs.asdict(miss) | {"why": miss.why} for miss in session.misses],
    }


def _period(period: Period) -> dict[str, Any]:
    return {
        "sessions": period.sessions,
        **_charge(period.total),
        "basis": period.basis,
        **{f"{kind}s": list(map(_share, shares)) for kind, shares in period.shares.items()},
        "long_context": _share(period.long_context),
        "cache_misses": _share(period.missed),
        "miss_causes": list(map(_share, period.causes)),
        "flags": period.flags,
    }


def _share(share: Share) -> dict[str, Any]:
    return {"name": share.name, "share": share.share, **_charge(share.charge)}


def _charge(charge: Charge) -> dict[str, Any]:
    return {
        "requests": charge.requests,
        "cost_usd": charge.known_cost,
        "priced_cost_usd": charge.cost,
        "unpriced_requests": charge.unpriced,
        "cache_hit_rate": charge.hit_rate,
        "tokens": msgspec.structs.asdict(charge.usage),
    }
