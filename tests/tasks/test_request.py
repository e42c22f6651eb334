"""A long request stays whole for as long as it is worked on, whatever the user adds to it."""

import pytest

from clew.engine.handoff.words import Said, Words
from clew.loop.menus import Picked
from support.server import call, error
from support.sessions import handoffs, prose, talking, use_window, words_in

REQUEST = prose(2_600)
OPTIONS = [{"label": "Yes"}, {"label": "No"}]
ASK = call("ToolCall", name="AskUserQuestion", input={"questions": [{"question": "Go?", "options": OPTIONS}]})


@pytest.mark.parametrize("wire", ["messages", "chat"])
def test_an_answer_does_not_shorten_the_request(server, user, env, wire):
    use_window(server, env, 16_000, wire)
    server.reasoning = wire == "messages"
    user.answers = [Picked(text="Yes, in Rust.")]
    server.script(ASK, *talking(20, 1_000), "Done.")
    user.says(REQUEST)

    assert len(handoffs(server)) > 1
    for handoff in handoffs(server):
        assert words_in(handoff) == [("current", REQUEST), ("current", "Yes, in Rust.")]


@pytest.mark.parametrize(("said", "status"), [(["Go on."], "unfinished"), ([], "current")])
def test_nor_does_going_on_after_it_was_cut_off(server, user, clew, env, said, status):
    use_window(server, env, 16_000)
    server.script(error(400, "No."), *talking(14, 1_000), "Done.")
    assert user.says(REQUEST).ending == "error"
    result = clew("-p", "-c", *said)
    assert result.stdout == "Done.\n", result.stderr

    assert {words_in(handoff)[0] for handoff in handoffs(server)} == {(status, REQUEST)}
    if not said:
        assert "no work in progress" in clew("-p", "-c").stderr


def heard(*texts):
    words = Words()
    for number, text in enumerate(texts, 1):
        words = words.heard(Said(number, text))
    return words


def test_the_latest_message_is_never_cut_for_the_request():
    kept = heard("a" * 9_000, "b" * 2_000, "c" * 2_000).within(2_600, 9_000, len).said
    assert [len(one.text) >= 2_000 for one in kept] == [True, False, True]
    assert heard("a" * 9_000, "c" * 2_000).within(1_000, 9_000, len).said[-1].text == "c" * 2_000


def test_the_request_never_outlives_a_message_that_may_have_withdrawn_it():
    kept = heard("a" * 9_000, *(f"remark {number}" for number in range(20))).within(600, 9_000, len)
    assert [one.id for one in kept.said] == list(range(kept.gave_way + 1, 22))
