"""/usage: this session's bill, and the shares of a period as bars."""

import time
from collections.abc import Iterator, Sequence

from clew.commands.views import SessionUsage, UsageReport
from clew.engine.cost.bill import Charge
from clew.engine.cost.spending import Kind, Period, Share
from clew.engine.quoting import counted
from clew.terminal.draw.page import Page, styled
from clew.terminal.text import tokens

_HEADINGS: dict[Kind, str] = {
    "model": "Models",
    "skill": "Skills",
    "subagent": "Subagents",
    "plugin": "Plugins",
    "server": "MCP servers",
}
_LISTED = 8
_WIDEST_NAME = 32
_BAR = 20  # cells, where there is room


def usage_lines(report: UsageReport, page: Page) -> Iterator[str]:
    if report.session:
        yield from _session(report.session, page)
        yield ""
    yield from _period(report.period, page)
    other = "w for the last 7 days" if report.shown == "day" else "d for the last 24 hours"
    yield from ("", page.fit((f"Add {other}.", "dim")))


def _session(session: SessionUsage, page: Page) -> Iterator[str]:
    yield from _total("This session", session.bill.total, page)
    for model, charge in session.bill.by_model.items():
        usage = charge.usage
        counts = {
            "in": usage.input,
            "out": usage.output,
            "cache read": usage.cache_read,
            "written": usage.cache_write,
        }
        told = ", ".join(
            f"{tokens(count) if count >= 1000 else count} {name}" for name, count in counts.items()
        )
        yield from page.hang("  ", f"{model} · {charge.cost_text}")
        yield from page.hang("    ", (told, "dim"))
    if misses := session.misses:
        latest = f", the last {_LISTED} of {len(misses)}" if len(misses) > _LISTED else ""
        yield page.fit(f"  Cache misses{latest}")
    for miss in misses[-_LISTED:]:
        when = time.strftime("    %a %H:%M ", time.localtime(miss.at))
        yield from page.hang((when, "dim"), f"{tokens(miss.tokens)}: {miss.why}")


def _period(period: Period, page: Page) -> Iterator[str]:
    label = period.label[:1].upper() + period.label[1:]
    if not period.total.requests:
        yield page.fit((label, "bold"), (" · no requests", "dim"))
        return
    yield from _total(label, period.total, page)
    yield page.fit((f"{counted(period.sessions, 'session')}, with shares of the {period.basis}", "dim"))
    groups = {heading: period.shares.get(kind, ()) for kind, heading in _HEADINGS.items()}
    groups["Cache misses, by cause"] = period.causes
    names = max(styled(share.name).cell_len for shares in groups.values() for share in shares[:_LISTED])
    for heading, shares in groups.items():
        if shares:
            yield from ("", page.fit((heading, "bold")))
            yield from _bars(shares, min(names, _WIDEST_NAME, page.width - 36), page)
    if period.flags:
        yield ""
    for flag in period.flags:
        yield from page.hang(("! ", "bold yellow"), flag)


def _total(label: str, total: Charge, page: Page) -> Iterator[str]:
    hits = "" if total.hit_rate is None else f" · {total.hit_rate:.0%} cache hits"
    facts = f" · {counted(total.requests, 'request')}{hits}"
    yield from page.hang("", (f"{label} · {total.cost_text}", "bold"), facts, rest="  ")


def _bars(shares: Sequence[Share], name_width: int, page: Page) -> Iterator[str]:
    name_width = max(8, name_width)
    length = max(4, min(_BAR, page.width - name_width - 26))
    for share in shares[:_LISTED]:
        name = styled(share.name.replace("\n", " ").replace("\t", " "))
        name.truncate(name_width, overflow="ellipsis", pad=True)
        figures = page.ansi(f" {share.share:>4.0%}", (f"  {share.charge.cost_text}", "dim"))
        yield f"  {page.ansi(name)} {page.ink.bar(share.share, length, 'cyan')}{figures}"
    if len(shares) > _LISTED:
        yield page.fit((f"  … {len(shares) - _LISTED} more", "dim"))
