import json
import os
import time
from pathlib import Path

import pytest

from clew.engine.cost.cache import misses
from clew.engine.cost.spending import Account, billed
from clew.engine.events import ModelSet, Reply, Started, ToolCall, Usage
from clew.engine.state import Rewrite, State
from clew.store import log as logs
from support.server import call, say
from support.server.cast import agent
from support.sessions import prose, write

DAY = 24 * 3600


def reply(at, read, written, model="m", **fields):
    usage = Usage(10, read, written, 100, fields.pop("for_an_hour", 0))
    return Reply(fields.pop("calls", ()), model=model, usage=usage, at=at, **fields)


def shares(period, kind):
    return {one.name: one.charge.requests for one in period.shares[kind]}


@pytest.mark.parametrize(
    ("between", "second", "why"),
    [
        ([], reply(60, 50_000, 500), None),
        ([], reply(60, 0, 50_500), "unexplained: nothing changed on Clew's side"),
        ([], reply(600, 0, 50_500), "the cache expired in a pause of 10 minutes"),
        ([], reply(600, 0, 50_500, "other"), "the model changed to other"),
        ([Rewrite("clear", 0, State())], reply(60, 3_000, 20_000), "the view was rewritten (clear)"),
        ([ModelSet("m", "m", effort="low")], reply(60, 3_000, 47_500), "the effort changed to low"),
    ],
)
def test_each_miss_has_its_cause(between, second, why):
    found = [miss.why for miss in misses([reply(0, 0, 50_000), *between, second])]
    assert found == [why] * bool(why)


def test_an_hour_long_cache_has_not_expired_after_ten_minutes():
    events = [reply(0, 0, 50_000, for_an_hour=50_000), reply(600, 0, 50_000, for_an_hour=50_000)]
    assert [miss.cause for miss in misses([*events, reply(4300, 0, 50_000)])] == ["unexplained", "expired"]


def test_a_provider_that_reports_no_cache_has_no_misses():
    assert not list(misses(Reply((), usage=Usage(50_000), at=at) for at in range(3)))


@pytest.mark.parametrize(("cost", "flags"), [(0.99, 0), (1.0, 2)])
def test_long_context_and_misses_are_flagged_from_a_tenth(cost, flags):
    account = Account("", 0)
    for request in billed([reply(1, 0, 100_000, cost=9.0), reply(2, 0, 160_000, cost=cost)]):
        account.add("one", request)
    assert len(account.period().flags) == flags


def test_a_server_pays_for_the_request_that_reads_its_result():
    calls = (ToolCall("1", "ToolCall", {"name": "mcp__plugin_my_kit_db__query", "input": {}}),)
    account = Account("", 0, ["my_kit", "unused"])
    for request in billed(
        [reply(1, 0, 9, calls=calls, cost=1), reply(2, 9, 9, cost=3), reply(3, 9, 9, cost=4)]
    ):
        account.add("one", request)
    found = account.period().shares
    assert [(one.name, one.share) for one in (*found["server"], *found["plugin"])] == [
        ("plugin_my_kit_db", 3 / 8),
        ("my_kit", 3 / 8),
    ]


def test_branches_and_subagents_are_counted_once(user, server, project):
    write(project, {".claude/skills/ship/SKILL.md": "---\ndescription: Ships\n---\nShip it."})
    server.script(
        "Hello.", agent("Look around.", "Explore"), "Nothing here.", "Shipped.", "Fine.", "Also fine."
    )
    user.types("Hello.")
    user.types("/ship")
    user.types("And now?")
    user.types("/branch")
    user.types("In the copy.")

    report = user.types("/cost").view

    paid = [request.usage for request in server.requests]
    cost = sum(each.cache_read * 0.2 + each.output * 20 + each.input * 4 for each in paid)
    cost += sum(each.cache_write * 5 + each.cache_write_1h * 3 for each in paid)
    assert (report.day.sessions, report.day.total.requests) == (2, 6)
    assert report.day.total.cost == pytest.approx(cost / 1e6) == report.session.bill.total.cost
    assert shares(report.day, "subagent") == {"Explore": 1}
    assert shares(report.day, "skill") == {"ship": 2}
    assert report.session.misses == ()


def test_the_misses_of_a_real_session_are_explained(user, server):
    server.script(say(prose(20_000)), say("Two."), "Three.", "Four.", call("Glob", pattern="*"), "Five.")
    for text in ("One.", "Two.", "/effort low", "Three.", "/model sonnet", "Four.", "/compact", "Five."):
        user.types(text)

    result = user.types("/usage w")

    assert [miss.cause for miss in result.view.session.misses][:2] == ["effort", "model"]
    assert "the model changed to claude-sonnet-5-5" in result.text
    assert "Last 7 days" in result.text
    assert "went to requests that missed the cache" in result.text
    assert result.view.week.total.requests == len(server.requests)


def test_an_unknown_price_is_never_free(clew, server):
    server.responder = "Done."
    clew("-p", "Hi.")
    clew("-p", "--model", "test-model", "Hi.")

    text, report = clew("usage").stdout, clew("usage", "--json").json

    assert "cost unknown, 1 request" in text
    assert "+ unknown, 2 requests" in text
    assert "$0.00" not in text
    assert (report["session"]["cost_usd"], report["day"]["cost_usd"]) == (None, None)
    assert report["day"]["basis"] == "tokens"
    assert [round(one["share"], 1) for one in report["day"]["models"]] == [0.5, 0.5]


def test_with_no_sessions_and_with_a_bad_period(clew):
    assert clew("usage").stdout == "Last 24 hours: no requests.\n"
    assert "month is no period" in clew("usage", "month").stderr


def test_only_the_period_is_read(user, env, monkeypatch):
    now, folder = time.time(), Path(env["CLEW_HOME"]) / "projects" / "elsewhere"
    for name, ages in {"long": [*range(2_000, 8, -1), 3, 0.5], "old": [30]}.items():
        log = logs.Log(folder / f"{name}.jsonl")
        log.append(Started(1, "", "/", id=1, at=1.0))
        for number, age in enumerate(ages, 2):
            log.append(reply(now - age * DAY, 0, 9, cost=1.0, id=number))
        log.close()
    os.utime(folder / "old.jsonl", (0, now - 30 * DAY))
    with (folder / "long.jsonl").open("a") as file:
        file.write(json.dumps({"type": "reply"}, separators=",:")[:-1] + ',"cut off')
    parse, parsed = logs._parse, []
    monkeypatch.setattr(logs, "_parse", lambda line: parsed.append(line) or parse(line))

    report = user.types("/stats").view

    assert (report.day.total.cost, report.week.total.cost) == (1, 2)
    assert len(parsed) < 50
