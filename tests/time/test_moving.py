import asyncio
import os
from pathlib import Path

import pytest

from clew.errors import ClewError
from clew.store import catalogue
from support.server import call
from support.sessions import SKIP, prose, write
from support.user import run_once


def test_clear_starts_afresh_and_names_the_session_that_it_leaves(server, person):
    server.script("One.", "Two.", "Three.")
    person.types("About the parser")
    first = person.agent.session_id
    assert first in person.types("/new parser work").text
    person.types("About the lexer")
    assert "parser" not in server.ordinary[-1].text
    person.types("/continue Parser Work")
    person.types("Go on")
    assert person.agent.session_id == first
    assert "lexer" not in server.ordinary[-1].text


def test_the_menu_leaves_out_headless_sessions_and_the_current_one(server, person, clew):
    server.responder = "Yes."
    clew("-p", "From a script")
    person.types("By hand")
    person.types("/clear old")
    person.types("The present")
    person.types("/resume", "By hand")
    assert [option.label for option in person.menus[0].options] == ["[old] By hand"]
    assert person.agent.state.words.said[0].text == "By hand"


def test_a_session_that_cannot_be_resumed_leaves_the_user_where_they_were(server, person):
    server.responder = "Yes."
    person.types("Hello")
    with pytest.raises(ClewError, match="no session 'nothing'"):
        person.types("/resume nothing")
    with pytest.raises(ClewError, match="1 to 200 characters"):
        person.types("/clear " + "x" * 201)
    assert person.types(f"/resume {person.agent.session_id}").text == "You are in that session."
    assert person.agent.state.words.said


def test_names_are_listed_and_choose_a_session(server, clew, project, env):
    server.responder = "Yes."
    first = clew("-p", "One", "--name", "nightly\x1b run", "--output-format", "json").json["session_id"]
    assert "[nightly run] One" in clew("sessions").stdout
    assert clew("-p", "Two", "-r", "nightly run", "--output-format", "json").json["session_id"] == first
    run_once(project, env, "Other", name="nightly run")
    ambiguous = clew("-p", "Three", "-r", "nightly run")
    assert "2 sessions are named" in ambiguous.stderr
    assert first in ambiguous.stderr
    server.responder = '"Fix the parser"\nThat is my name for it.'
    run_once(project, env, "/rename", continue_latest=True)
    assert [entry["name"] for entry in clew("sessions", "--json").json] == ["Fix the parser", "nightly run"]


def test_a_branch_hits_the_cache_and_outlives_its_original(server, person, project):
    write(project, {"a.txt": "one"})
    server.script(
        call("Read", file_path="a.txt"),
        call("Edit", file_path="a.txt", old_string="one", new_string="two"),
        call("Bash", command="seq 50000; echo mid''dle; seq 50000"),
        "Done.",
        "Yes.",
    )
    person.types("Work")
    original = person.agent.log
    person.types("/rename first")
    person.types("/branch")
    assert catalogue.name_of(person.agent.log) is None
    catalogue.remove(original)
    person.types("Go on")
    assert server.ordinary[-1].usage.cache_read >= server.ordinary[-2].usage.prompt
    assert "output of Bash" in person.types("/recall middle").text
    person.types("/rewind 2 code")
    assert (project / "a.txt").read_text() == "one"


def test_a_session_that_is_open_elsewhere_can_be_forked(server, person, clew):
    server.script("One.", "Two.")
    person.types("Begin")
    log = person.agent.log
    with log.open("ab") as file:
        file.write(b'{"type":"user","te')
    before = log.read_bytes()
    forked = clew("-p", "-c", "--fork-session", "Elsewhere", SKIP, "--output-format", "json")
    assert forked.json["session_id"] != log.stem
    assert "cut off" not in forked.stderr
    assert "Begin" in server.ordinary[-1].text
    assert log.read_bytes() == before


@pytest.mark.parametrize("model", ["test-model", "openai/test-model"])
def test_a_side_question_uses_the_cache_is_paid_for_and_leaves_no_trace(server, person, model):
    server.script(prose(2000), "Blue.", "Fine.")
    person.start(model=model)
    person.types("Begin")
    requests = person.agent.state.bill.requests
    assert person.types("/btw which colour?").text == "Blue."
    assert server.ordinary[-1].usage.cache_read > 0.9 * server.ordinary[0].usage.prompt
    assert person.agent.state.bill.requests == requests + 1
    person.types("Go on")
    assert "colour" not in server.ordinary[-1].text + person.agent.log.read_text()


def test_a_side_question_runs_no_tool_and_may_come_first(server, person, project):
    server.script(call("Bash", command="touch x"))
    assert "none runs here" in person.types("/btw what is here?").text
    assert not (project / "x").exists()


def test_a_side_question_during_a_call_leaves_the_turn_alone(server, person, project):
    server.reasoning = True
    waiting = "touch begun; until [ -e go ]; do sleep 0.01; done; echo finished"
    server.script(call("Glob", pattern="x"), call("Bash", command=waiting), "Waiting.", "Done.")
    person.start()

    async def both():
        turn = asyncio.create_task(person.agent.send("Work"))
        while not ((project / "begun").exists() or turn.done()):
            await asyncio.sleep(0.01)
        aside = await person.agent.send("/btw what now?")
        (project / "go").touch()
        return aside.text, (await turn).text

    assert person.run(both()) == ("Waiting.", "Done.")
    assert "finished" in server.ordinary[-1].results[-1].text


def test_among_hundreds_of_sessions_the_picker_shows_the_latest_and_then_all(person, server, env):
    server.responder = "Done."
    person.types("A usual request")
    person.leave()
    (log,) = Path(env["CLEW_HOME"]).glob("projects/*/*.jsonl")
    for age in range(1, 302):
        copy = log.with_stem(f"copy-{age}")
        copy.write_text(log.read_text().replace("A usual request", f"Request of age {age}."))
        os.utime(copy, (1e9 - age, 1e9 - age))
    person.types("/resume", "All sessions", "age 301.")
    assert [len(menu.options) for menu in person.menus] == [301, 302]
    assert person.agent.log.stem == "copy-301"
    person.types("/resume", "age 2.")
    assert person.agent.log.stem == "copy-2"
