"""When a message earns a pointer to something outside the view."""

import re

import pytest

from clew.engine.events import Preamble
from clew.engine.rewrites.clearing import job_stub
from clew.engine.state import Rewrite
from clew.session.output import Output
from clew.session.pointer import pointer
from support.server import call
from support.sessions import prose, reading, use_window, write

OUTPUT = """\
everything failed with E4711 and ECONNRESET, and/or so on, e.g. in 2024
at parseInvoice (src/billing/totals.ts) via retry_budget and HTTPError
commit 9fceb02, ticket PAY-42, flag --no-verify, version 3.11.7
the ledger is unbalanced: 账目不平
"""


def point(past, message):
    return pointer(past.journal.path, past.journal.state, message)


def test_a_name_in_a_jobs_cleared_output_is_pointed_to(past):
    result = past.session.add_output("job", "The job b1 has ended.", Output(OUTPUT * 3), 10_000)
    past.journal.record(Rewrite("clear", 0, past.journal.state.showing(Preamble(), [job_stub(result)])))

    assert f"{result.address}@" in point(past, "What was E4711?")


@pytest.mark.parametrize(
    ("message", "quoted"),
    [
        ("What was e4711 about?", "E4711"),
        ("错误E4711是什么", "E4711"),
        ("Why ECONNRESET.", "ECONNRESET"),
        ("Look at parseInvoice()", "parseInvoice"),
        ("Open totals.ts, please", "totals.ts"),
        ("Is src/billing/totals.ts:12 done?", "src/billing/totals.ts"),
        ("Raise retry_budget", "retry_budget"),
        ("Catch HTTPError", "HTTPError"),
        ("Revert 9fceb02", "9fceb02"),
        ("Close PAY-42", "PAY-42"),
        ("Never use --no-verify", "--no-verify"),
        ("Is it 3.11.7?", "3.11.7"),
        ('It said "ledger is  unbalanced"', "ledger is unbalanced"),
        ("It's the 'ledger is unbalanced' one", "ledger is unbalanced"),
        ("「账目不平」", "账目不平"),
    ],
)
def test_a_name_outside_the_view_is_pointed_to(past, message, quoted):
    past.ran(OUTPUT)
    assert point(past, message) is None
    past.compact()

    line = point(past, message)

    where, text = re.search(r"data: (e\d+@\d+) has «(.*)»$", line).groups()
    assert quoted in text
    assert past.ask(where).startswith(text.strip("…"))


@pytest.mark.parametrize(
    "message",
    ["Everything failed, and/or the ledger is unbalanced, e.g. in 2024.", "E9999?", "E471", "retry_budget"],
)
def test_ordinary_words_unknown_names_and_names_in_view_get_none(past, message):
    past.ran(OUTPUT)
    past.compact("We raised retry_budget.")

    assert point(past, message) is None


def test_the_cut_part_of_an_output_is_outside_the_view(past):
    source = past.ran(f"{prose(20_000)}\nchose port_8443\n{prose(20_000)}")

    assert re.search(rf"{source}@\d+ has «chose port_8443»", point(past, "Why port_8443?"))


def test_a_huge_output_does_not_use_up_the_reading_for_a_small_one(past):
    past.ran(prose(1_000) * 3_000 + " deep_name")
    past.ran(f"{prose(20_000)} near_name {prose(20_000)}")
    past.compact()

    line = point(past, "deep_name or near_name?")

    assert ("near_name" in line, "deep_name" in line) == (True, False)


def test_many_names_make_one_short_line(past):
    names = [f"name_{number}" for number in range(500)]
    past.ran("\n".join(f"{name} {prose(10, name)}" for name in names))
    past.compact()

    line = point(past, " ".join(names))

    assert "\n" not in line
    assert len(line) < 700


def test_a_name_that_a_stub_only_lists_still_earns_a_pointer(server, clew, env, project):
    use_window(server, env, 32_000)
    write(
        project,
        {"a.txt": f"retry_budget is 3\n{prose(500)}", "b.txt": f"{prose(500)}\nretry_budget is spent"},
    )
    server.script(*(call("Read", file_path=name) for name in ("a.txt", "b.txt")))
    server.script(*reading(project, 12, 3_000), "Done.", "Raised.")
    clew("-p", "Read them all.")

    clew("-p", "--continue", "Raise retry_budget")

    assert "Names in use: retry_budget" in server.requests[-1].text
    assert "retry_budget is 3»" in server.requests[-1].text
