"""/usage [d|w]"""

import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal

from clew.commands.effects import Show
from clew.commands.views import SessionUsage, UsageReport
from clew.engine.cost.bill import Bill, Charge
from clew.engine.cost.spending import Account, Period, Share
from clew.engine.quoting import counted
from clew.errors import ClewError
from clew.loop.loop import Loop
from clew.store.spending import logs_used_since, requests_of
from clew.system.threads import Stop, in_thread
from clew.workspace.workspace import Workspace

Shown = Literal["day", "week"]

_DAY = 24 * 3600
_PERIODS: dict[str, Shown] = {"": "day", "d": "day", "day": "day", "w": "week", "week": "week"}
_HEADINGS = {"server": "MCP server"}
_LISTED = 8


async def usage(loop: Loop, arguments: str) -> Show:
    shown, session = period_named(arguments), (loop.session.journal.path, loop.session.state.bill)
    report = await in_thread(lambda stop: usage_report(loop.workspace, session, shown, stop))
    return Show(render(report), report)


def period_named(name: str) -> Shown:
    if name.lower() not in _PERIODS:
        raise ClewError(f"{name} is no period. Give d for the last 24 hours, or w for the last 7 days.")
    return _PERIODS[name.lower()]


def usage_report(
    workspace: Workspace, session: tuple[Path, Bill] | None, shown: Shown, stop: Stop
) -> UsageReport:
    now, plugins = time.time(), [plugin.name for plugin in workspace.scopes.plugins()]
    day, week = Account("Last 24 hours", now - _DAY, plugins), Account("Last 7 days", now - 7 * _DAY, plugins)
    seen: set[tuple[int, float]] = set()
    misses = []
    for log in logs_used_since(workspace.project_folder, week.since):
        is_current, name = session and log == session[0], log.stem
        for request in requests_of(log, week.since):
            stop.check()
            if is_current and request.miss:
                misses.append(request.miss)
            if (stamp := (request.event, request.at)) not in seen:  # a branch has copies, stamps and all
                seen.add(stamp)
                day.add(name, request)
                week.add(name, request)
    in_order = tuple(sorted(misses, key=lambda miss: miss.at))
    own = session and SessionUsage(session[0].stem, session[1], in_order)
    return UsageReport(own, day.period(), week.period(), shown)


def render(report: UsageReport) -> str:
    session = [*_session(report.session), ""] if report.session else []
    return "\n".join([*session, *_period(report.period)])


def _session(session: SessionUsage) -> Iterator[str]:
    yield f"Session {session.id[:8]}: {_totals(session.bill.total)}"
    for model, charge in session.bill.by_model.items():
        used = charge.usage
        yield f"  {model}: {charge.cost_text}; tokens: {used.input:,} in, {used.output:,} out"
        yield f"    cache: {used.cache_read:,} read, {used.cache_write:,} written"
    if misses := session.misses:
        yield f"  Cache misses: {len(misses)}" + (f", the latest {_LISTED}" if misses[_LISTED:] else "")
        for miss in misses[-_LISTED:]:
            yield f"    {datetime.fromtimestamp(miss.at):%a %H:%M}  {miss.tokens:>7,} tokens: {miss.why}"


def _period(period: Period) -> Iterator[str]:
    if not period.total.requests:
        yield f"{period.label}: no requests."
        return
    yield f"{period.label}, {counted(period.sessions, 'session')}: {_totals(period.total)}"
    unknown = ", since not every price is known" if period.total.unpriced else ""
    yield f"Shares are of the {period.basis}{unknown}."
    for kind, shares in period.shares.items():
        yield from _shares(f"By {_HEADINGS.get(kind, kind)}", shares)
    yield from _shares("Cache misses, by cause", period.causes)
    yield from period.flags


def _shares(heading: str, shares: Sequence[Share]) -> Iterator[str]:
    if shares:
        yield f"  {heading}"
    yield from (f"    {one.share:>4.0%} {one.charge.cost_text:>9}  {one.name}" for one in shares[:_LISTED])
    if shares[_LISTED:]:
        yield f"    and {len(shares) - _LISTED} more"


def _totals(total: Charge) -> str:
    hits = "" if total.hit_rate is None else f", cache hit rate {total.hit_rate:.0%}"
    return f"cost {total.cost_text}, {counted(total.requests, 'request')}{hits}"
