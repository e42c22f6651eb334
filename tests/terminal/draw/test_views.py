"""The drawn forms of /usage, /diff and /help."""

from rich.cells import cell_len

from clew.agent.agent import Result
from clew.commands.views import Changes, FileDiff, Help, HelpEntry, SessionUsage, UsageReport
from clew.engine.cost.bill import Bill, Charge
from clew.engine.cost.cache import Miss
from clew.engine.cost.spending import Account, Billed
from clew.engine.events import Usage
from support.drawing import Drawn

HOSTILE = "\x1b[41m[red]漢字"


def drawn(view):
    screen = Drawn(60)
    screen.transcript.result(Result("completed", "plain", from_command=True, view=view))
    assert "\x1b[41m" not in screen.ansi
    assert max(map(cell_len, screen.text.split("\n"))) <= 60
    return screen.text


def usage_report():
    usage, miss = Usage(100, 300_000, 99_900, 0), Miss(1, 0.0, 99_900, "expired", "2 hours")
    day, week = Account("last 24 hours", 10.0), Account("last 7 days", 0.0)
    owners = frozenset({("model", "priced"), ("skill", HOSTILE * 9)})
    week.add("s", Billed(1, 1.0, Charge.of(usage, 1.5), owners, miss))
    week.add("s", Billed(2, 1.0, Charge.of(usage, None), frozenset({("model", "unpriced")})))
    bill = Bill().plus("priced", usage, 1.5).plus("unpriced", usage, None)
    return UsageReport(SessionUsage("s", bill, (miss,)), day.period(), week.period(), "week")


def test_usage_gives_shares_and_misses_and_never_calls_an_unknown_price_free():
    text = drawn(usage_report())

    assert "This session · $1.50 + unknown · 2 requests · 75% cache hits" in text
    assert "unpriced · unknown" in text
    assert "50%  unknown" in text
    assert "$0.00" not in text
    assert "the cache expired in a pause of 2 hours" in " ".join(text.split())
    assert "! Long context" in text


def test_a_period_without_requests_says_so():
    report = usage_report()

    assert "Last 24 hours · no requests" in drawn(UsageReport(None, report.day, report.week))


def test_diff_gives_each_file_and_then_the_list():
    long = [f"{number}\n" for number in range(1, 9001)]
    edited = ["first\n", *long[1:-1], "last\n"]
    files = (
        FileDiff(HOSTILE, "modified", "".join(long), "".join(edited)),
        FileDiff("a.png", "added", note="binary"),
    )

    text = drawn(Changes(files, more=3))

    assert "     1 - 1\n     1 + first\n" in text
    assert "  9000 - 9000\n  9000 + last\n" in text
    assert text.endswith(
        "5 files changed\n  modified \\x1b[41m[red]漢字 +2 -2\n  added    a.png binary\n  … 3 more\n\n"
    )


def test_a_line_of_a_diff_is_folded_by_its_width_as_shown():
    lines = ["x" * 54, "y" * 55, "\t" * 13 + "abc", "漢" * 28, "\x1b" * 14]

    rows = drawn(Changes((FileDiff("a", "added", "", "\n".join(lines)),))).split("\n")

    assert [row[6:] for row in rows if row.startswith("  ↳")] == ["y", "c", "漢", "1b"]


def test_help_is_in_columns_unless_a_usage_is_too_long():
    entries = (
        HelpEntry("/clear [name]", "starts afresh", ("new",)),
        HelpEntry(f"/{HOSTILE} {'x' * 20}", "a skill"),
    )

    text = drawn(Help({"Sessions": entries}))

    assert text.startswith("Sessions\n  /clear [name]  starts afresh (also /new)\n")
    assert f"{'x' * 20}\n{' ' * 17}a skill\n" in text
