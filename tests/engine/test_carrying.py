"""What is carried beside a summary that has dropped it."""

import pytest

from clew.engine.events import Reply, SummaryWritten, Text
from clew.engine.handoff.summary import Summary, summarise
from clew.engine.size.counting import weigh


def after(*texts, start=None, limit=12_000):
    """None stands for a summariser that failed."""
    summary = start or Summary()
    for number, text in enumerate(texts, 1):
        written = text and SummaryWritten(Reply((Text(text),)), 1, id=number)
        summary = summarise(summary, written, [] if text else [Reply((Text("So far."),))], limit, weigh)
    return summary


def carried(*texts, **options):
    return [one.line for one in after(*texts, **options).carried.decisions]


@pytest.mark.parametrize(
    ("summary", "line"),
    [
        (
            "## Dead ends\n- Polling. It is slow.\n## Next\n- Add the index.",
            "Dead ends: Polling. It is slow.",
        ),
        ("**Key decisions:**\n1. Upsert rows\n\n**Files:**\n- a.py", "Key decisions: Upsert rows"),
        ("1. Decisions:\n- Upsert rows\n2. Pending tasks:\n- Add the index", "Decisions: Upsert rows"),
        ("- **Decisions**\r\n  - Upsert rows\r\n- Done: the index", "Decisions: Upsert rows"),
        ("Decisions\nUpsert rows\nNext steps\nAdd the index", "Decisions: Upsert rows"),
        ("Done: the parser. Rejected: polling. Next: add the index.", "Rejected: polling."),
        ("## Decisions\n### Not taken\n- Polling\n# Notes\n- It rains", "Not taken: Polling"),
        ("## Decisions\n- Not taken:\n  - Polling", "Not taken: Polling"),
        ("## Decisions\n- Upsert rows\n- [ ] Index\n```\n# Goal\nx = 1\n```", "Decisions: Upsert rows"),
        (
            "I read a.py. We chose polling. It is simple. Next, add the index.",
            "We chose polling. It is simple.",
        ),
        ("The goal is a faster import. The push got rejected.", "The goal is a faster import."),
        ("Decisions: none.\nGoal: a faster import\nNext: we decided to add it", "Goal: a faster import"),
        ("Decisions:\n- Upsert rows\n- You agreed to push. [Clew: No. See e3]", "Decisions: Upsert rows"),
    ],
)
def test_decisions_are_found_in_any_format_and_steps_are_not(summary, line):
    assert carried(summary, "Nothing.", None, "Nothing.") == [f"- {line} (e1)"]


@pytest.mark.parametrize(
    ("later", "is_carried"),
    [
        ("Decisions:\n- For the cache we settled on SQLite, which needs no server (port 80).", False),
        ("Dead ends:\n- SQLite for the cache: it needed no server on port 80, but it locked.", False),
        ("Decisions:\n- Use Postgres for the cache, as it needs no server on port 80.", True),
        ("Decisions:\n- Use SQLite for the cache, as it needs no server on port 81.", True),
        ("Done:\n- Use SQLite for the cache, as it needs no server on port 80.", True),
    ],
)
def test_a_decision_gives_way_only_to_one_that_rewords_or_reverses_it(later, is_carried):
    first = "Decisions:\n- Use SQLite for the cache, as it needs no server on port 80."

    assert bool(carried(first, later)) == bool(carried(first, "Nothing.", later)) == is_carried


def test_a_line_is_not_taken_for_its_neighbour():
    kept = "Decisions:\n- Retry failed uploads with backoff"

    assert carried(f"{kept}\n- Retry failed downloads with backoff", kept) == [
        "- Decisions: Retry failed downloads with backoff (e1)"
    ]


def test_a_new_goal_replaces_one_that_may_be_finished():
    assert carried("Goal: fix the parser", "Nothing.", "Goal: write the manual") == []


def test_a_struck_decision_is_not_carried_in_other_words():
    struck = after("Decisions:\n- Cache the feed on disk").without(["- Cache the feed on disk"])

    assert carried("We decided to cache the feed on disk.", "Nothing.", start=struck) == []


@pytest.mark.parametrize("limit", [75, 300, 12_000])
def test_the_oldest_give_way_to_their_addresses_and_the_goal_goes_last(limit):
    rounds = ("\n".join(f"Decision: index table {n} by column {m}." for m in range(5)) for n in range(60))

    summary = after("Goal: a faster import", *rounds, "Nothing.", limit=limit)

    *lines, addresses = summary.carried.lines()
    assert weigh("\n".join([*lines, addresses, summary.text])) <= min(limit, 2_010)
    assert addresses.startswith("Older decisions are in the summaries at e")
    if limit > 75:
        assert lines[-2:] == ["- Decision: index table 59 by column 4. (e61)", "- Goal: a faster import (e1)"]
