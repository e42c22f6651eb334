"""Streams that are cut, stalled or garbled, on every wire format."""

import json
import random
import threading
from contextlib import suppress

import pytest

from clew.engine.events import Reply
from clew.store.log import Log, events_from
from clew.wire.chat_stream import ChatAssembler
from clew.wire.messages_stream import MessagesAssembler
from clew.wire.ollama import OllamaAssembler
from clew.wire.protocol import BrokenStreamError, ErrorEventError
from clew.wire.responses import ResponsesAssembler
from support.adapters import ADAPTERS
from support.breaking import altered, size
from support.server import call, raw_call, say, think
from support.server.transport import Connection
from support.sessions import logged

ASSEMBLERS = {
    "messages": MessagesAssembler,
    "responses": ResponsesAssembler,
    "chat": ChatAssembler,
    "ollama": OllamaAssembler,
}
TEXT = "It takes 两个 steps 🧵, and more words than one piece holds."
STEP = think("First this.") + say(TEXT) + call("Write", file_path="a.txt", content=TEXT)


@pytest.fixture(params=ASSEMBLERS)
def wire(request, server, env, monkeypatch):
    monkeypatch.setattr("clew.providers.transport.retries._LONGEST_BACKOFF", 0)
    monkeypatch.setattr("clew.providers.transport.retries._JITTER", 0)
    ADAPTERS[request.param].pose(server)
    env["ANTHROPIC_MODEL"] = ADAPTERS[request.param].name
    return request.param


@pytest.fixture
def streams(monkeypatch):
    """The events of each reply. `harms` has a function of the connection and the text for the next ones."""
    end_stream, add = Connection.end_stream, Connection.add

    class Streams(list):
        harms = None

    def held(connection, events):
        connection.held = [*getattr(connection, "held", ()), *events]

    def end(connection):
        events, connection.held = connection.held, []
        seen.append(events)
        if seen.harms:
            data = seen.harms.pop()(connection, "".join(events).encode())
            connection._unsent += b"%x\r\n%b\r\n" % (len(data), data)
            if not len(data) % 2:
                connection.hang_up()
        else:
            add(connection, events)
        end_stream(connection)

    seen = Streams()
    monkeypatch.setattr(Connection, "add", held)
    monkeypatch.setattr(Connection, "end_stream", end)
    return seen


def test_a_stream_cut_at_any_byte_gives_one_whole_reply_and_one_run(wire, server, streams, converse, project):
    chance = random.Random(wire)
    server.allow_rewrites()  # each round is a new session
    for number in range(size(6, 150)):
        streams.harms = [lambda _, data: data[: chance.randrange(1, len(data))]]
        server.responder = lambda request: "Done." if request.results else STEP

        (result,) = converse(f"Write {number}.")

        assert result.text == "Done."
        assert [event.text for event in converse.heard if isinstance(event, Reply)] == [TEXT, "Done."]
        assert (project / "a.txt").read_text() == TEXT
        (project / "a.txt").unlink()


def test_a_stalled_stream_is_given_up_and_asked_for_again(wire, server, converse, env, project):
    env["API_TIMEOUT_MS"] = "150"
    server.script(call("Write", file_path="void.txt", content="").stalling(threading.Event()))
    server.responder = "Done."

    assert converse("Write.")[0].text == "Done."
    assert server.requests[0].raw == server.requests[-1].raw
    assert not list(project.iterdir())


@pytest.mark.parametrize("depth", [100, 400, 900, 100_000])
def test_arguments_nested_without_end_cost_only_their_call(depth, server, converse, env):
    server.script(raw_call("Glob", '{"pattern":' + "[" * depth + "]" * depth + "}"), "Done.", "Again.")

    assert converse("Look.")[0].text == "Done."
    assert converse("More.", continue_latest=True)[0].text == "Again."
    assert logged(env, "result")[0]["is_error"]


def test_any_garbled_stream_is_void_or_a_reply_that_can_be_logged(wire, server, streams, converse, scratch):
    server.script(STEP, "Done.")
    converse("Write.")
    lines = [line.removeprefix("data: ") for event in streams[0] for line in event.splitlines()]
    events = [json.loads(line) for line in lines if line.startswith("{")]
    chance, log, replies = random.Random(wire), Log(scratch / "replies.jsonl"), 0
    for _ in range(size(1_500, 30_000)):
        stream, assembler = list(events), ASSEMBLERS[wire]("model")
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(stream))
            others = [[], [stream[at]] * 2, [chance.choice(events)], *[[altered(chance, stream[at])]] * 5]
            stream[at : at + 1] = chance.choice(others)
        with suppress(BrokenStreamError, ErrorEventError):
            for event in stream:
                assembler.feed(json.dumps(event))
            log.append(assembler.finish())
            replies += 1
    log.close()

    assert 0 < replies == len(list(events_from(log.path, 0)))
    with pytest.raises(BrokenStreamError):
        ASSEMBLERS[wire]("model").feed("[" * 100_000)
