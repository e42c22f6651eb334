"""What a search finds, in what order, and where its addresses lead."""

import asyncio
import random
import re
import tracemalloc

import pytest

from clew.engine.events import Media, Notice, Pinned, Reply, SummaryWritten, Text, ToolCall
from clew.engine.size.counting import weigh
from clew.session.output import Output
from clew.session.recall import RecallError, look_up
from support.sessions import prose

FILLER = prose(20_000) + "\n"
STORED = pytest.mark.parametrize("padding", ["", FILLER], ids=["logged", "stored"])


def listed(answer):
    return re.findall(r"(?m)^\[(e\d+): ", answer)


def lines(answer):
    return re.findall(r"(?m)^(e\d+@\d+): (.*)$", answer)


def test_the_whole_of_a_long_output_is_searched_when_images_came_with_it(past):
    (made,) = past.session.add_reply(Reply((ToolCall("call", "mcp__web__open", {}),))).calls
    image = Media(f"{'0' * 32}.png", "a screenshot of the page", 800, 600, 40_000)
    result = past.session.add_result(made.id, Output(f"{FILLER}zebra\n{FILLER}", media=(image,)), 10_000)

    assert "zebra" not in result.text
    assert listed(past.ask("zebra")) == [result.address]


def test_every_kind_of_text_is_searched_and_named_for_who_wrote_it(past):
    past.session.add_user_message("zebra said", piped="zebra piped")
    past.said("zebra replied")
    past.ran("zebra printed", command="echo zebra called")
    past.session.add_notice(Notice("changed", "zebra noticed"))
    past.journal.record(SummaryWritten(Reply((Text("zebra summarised"),))))
    past.journal.record(Pinned("zebra pinned"))
    past.compact()

    found = re.findall(r"(?m)^\[e\d+: ([^];]*).*\n(?:.*\n)??e\d+@.*zebra (\w+)$", past.ask("zebra"))

    assert {word: label for label, word in found} == {
        "said": "the user",
        "piped": "notice, piped",
        "replied": "the agent",
        "called": "the agent",
        "printed": "output of Bash echo zebra called",
        "noticed": "notice, changed",
        "summarised": "summary",
        "pinned": "the user",
    }


@STORED
@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("def parse_invoiceTotal():", "INVOICETOTAL"),
        ("src/api/v2/orders.test.ts:41", "v2/orders.test.ts"),
        ("error[E0502]: borrowed", "e0502"),
        ("status 404", "404"),
        ("let Z = 9", "z"),
        ("x ?? y", "??"),
        ("uses C++ here", "c++"),
        ("git push --force-with-lease", "--force-with-lease"),
        ("数据库连接失败了", "连接"),
        ("数据库连接失败了", "败"),
        ("数据库连接失败了", "为什么连接失败"),
        ("エラーE77が発生", "E77"),
        ("ОШИБКА доступа", "ошибка"),
        ("un Échec", "éCHEC"),
        ('print("hi\tyou")', 'print("hi you")'),
        ("C:\\Users\\dev", "c:\\users\\dev"),
        ("deployed 🚀", "🚀"),
        ("see lib/orders.py", "/srv/lib/orders.py:12"),
        ("got QX_17 back", "What was `QX_17`?"),
    ],
)
def test_any_kind_of_text_is_found_and_its_address_leads_to_it(past, padding, text, query):
    source = past.ran(f"{padding}{text}\n{padding}")

    where, line = next(one for one in lines(past.ask(query)) if one[1] == text)

    assert where.startswith(f"{source}@")
    assert past.ask(where).startswith(line)


def test_what_a_call_wrote_is_found_and_given_back_as_it_stood(past):
    content = 'if name == "a\\b":\n    return "ok"\n'
    past.ran("Created.", "Write", file_path="a.py", content=content)

    (where, _), *_ = lines(past.ask('name == "a\\b"'))

    assert content in past.ask(where)


def test_no_query_is_a_syntax_error_and_every_answer_keeps_to_its_budget(past):
    chance = random.Random(1)
    pieces = [*"\"'()[]{}*+?^$\\|.-:@ \n\t\0ßİ文\ud800", "AND", "NEAR", "in:", "e", "cache", "x" * 700]
    for number in range(30):
        past.ran(prose(300, number) + "".join(chance.choices(pieces, k=40)), command="make " * 40)
    for _ in range(300):
        query, limit = "".join(chance.choices(pieces, k=chance.randint(1, 6))), chance.choice([40, 150, 900])
        if query.strip():
            assert 0 < weigh(past.ask(query, limit)) <= limit, query


def test_a_query_of_nothing_says_what_to_give(past):
    with pytest.raises(RecallError, match="Give words"):
        past.ask("  ")


def test_a_phrase_comes_first_then_more_words_then_rarer_ones(past):
    phrase = past.ran(prose(200) + " socket Reset early")
    together = past.ran("early on, a reset hit the socket")
    apart = past.ran("early\nreset\nsocket")
    rare = past.ran("reset")
    common = [past.ran(f"socket {number}") for number in range(9)]

    answer = past.ask("socket reset early")

    assert listed(answer)[:4] == [phrase, together, apart, rare]
    assert {*listed(answer)[4:]} < {*common}
    assert "[5 more, " in answer
    assert "[Not found: unicorn]" in past.ask("socket unicorn")
    assert listed(past.ask('"reset early"')) == [phrase]


def test_a_whole_word_comes_before_a_part_of_one(past):
    whole = past.ran("the id is " + prose(100))
    part = past.ran("valid")

    assert listed(past.ask("id")) == [whole, part]


def test_what_has_left_the_view_comes_first_and_copies_are_not_listed(past):
    gone = past.ran("QX_17 at first " + prose(100))
    past.compact("The handoff repeats QX_17.")
    in_view = past.ran("QX_17")
    echo = past.ran(past.ask("QX_17"), "Recall", query="QX_17")
    past.session.add_notice(Notice("pointer", "QX_17 is elsewhere"))

    answer = past.ask("QX_17")

    assert listed(answer) == [gone, in_view]
    assert answer.count("in view") == 1
    assert "QX_17 at first" in past.ask(echo)


def test_identical_hits_are_one_result(past):
    odd = past.ran("test_pay\n" + prose(100) + "\ntest_pay FAILED")
    same = [past.ran(f"{number:>6}\ttest_pay\ntest_pay ok") for number in range(40)]

    answer = past.ask("test_pay")

    assert listed(answer) == [same[-1], odd]
    assert f"{same[-2]} and 27 more]" in answer


def test_a_line_that_repeats_does_not_hide_one_that_differs(past):
    past.ran("warning: slow\n" * 50_000 + "warning: disk full\n" + "warning: slow\n" * 50_000)

    assert [line for _, line in lines(past.ask("warning"))] == ["warning: slow", "warning: disk full"]


def test_the_best_hit_survives_thousands_of_worse_ones(past):
    best = past.ran("lock timeout")
    for number in range(1_500):
        past.said(f"lock {number}")

    answer = past.ask("timeout lock")

    assert listed(answer)[0] == best
    assert "[1,493 more, " in answer


def test_a_search_can_be_held_to_an_address(past):
    past.session.add_user_message("a retry, please")
    long = past.ran("".join(f"retry {number}\n" for number in range(20_000)))
    short = past.ran("retry once")

    assert listed(past.ask("retry in:user")) == ["e1"]
    assert listed(past.ask(f"retry in:e4-{short}")) == [short]
    *_, (last, text) = lines(past.ask(f"retry in:{long}"))
    assert text == "retry 29"
    assert lines(past.ask(f"in:{last} retry"))[1][1] == "retry 30"


def test_a_match_is_found_once_wherever_it_falls_in_one_huge_line(past):
    for shift in range(-12, 3):
        word = f"mark_{shift + 50}_end"
        source = past.ran("文" * 1_000 + "." * ((1 << 17) - 3_000 + shift) + word + "文" * 50_000)

        answer = past.ask(word)

        ((where, line),) = lines(answer)
        assert (listed(answer), "matches" in answer) == ([source], False)
        assert re.fullmatch(f"…[.]+{word}文+…", line)
        assert past.ask(where).startswith(line.strip("…"))


def test_a_large_output_is_searched_in_flat_memory_and_can_be_interrupted(past):
    spool = past.journal.files.new_spool()
    spool.write_bytes(FILLER.encode() * 500 + b"QX_17\n")
    source = past.ran(spool)

    async def interrupted():
        task = asyncio.create_task(look_up(past.journal, "QX_17 cache", 1_000, weigh))
        for _ in range(3):
            await asyncio.sleep(0)
        return task.cancel()

    assert asyncio.run(interrupted())
    tracemalloc.start()
    try:
        assert listed(past.ask("QX_17 cache")) == [source]
        assert tracemalloc.get_traced_memory()[1] < 4_000_000
    finally:
        tracemalloc.stop()


def test_a_damaged_line_or_a_deleted_output_costs_only_itself(past):
    source = past.ran(f"QX_17 opens\n{FILLER}QX_18\n{FILLER}")
    past.journal.files.output(source).unlink()
    with past.journal.path.open("ab") as log:
        log.write(b'\xff QX_17\n{"type":"result","text":"QX_17')

    assert listed(past.ask("QX_17")) == [source]
    assert past.ask("QX_18").startswith("Nothing in this session")
    assert re.match(r"\[The whole text is no longer on disk.*\nQX_17 opens", past.ask(source))


@pytest.mark.parametrize(
    "form", ["e2", " e2. ", "(e2)", "Recall e2", "[cleared: output of Bash make: Exit code 1. Recall e2]"]
)
def test_an_address_is_taken_as_a_model_copies_it(past, form):
    past.ran("the output")

    assert past.ask(form) == "the output"


def test_text_that_looks_like_an_address_can_still_be_searched_for(past):
    past.ran("first")
    source = past.ran("E2 2 user")

    assert [listed(past.ask(query))[0] for query in ("E2", '"e2"', "2", '"user"')] == [source] * 4
