import asyncio

import pytest

from clew.engine.events import Notice, Preamble, Reply, Text, ToolCall
from clew.engine.size.counting import weigh
from clew.engine.size.limits import Capacity, Controls
from clew.engine.state import Rewrite
from clew.session.journal import Journal
from clew.session.output import Output
from clew.session.recall import look_up
from clew.session.session import Session


class Past:
    """A real session, written without a model."""

    def __init__(self, log):
        self.journal = Journal(log, lambda _: None)
        self.session = Session(self.journal, Capacity("test-model", 200_000, 8_000), Controls())

    def ran(self, output, tool="Bash", **arguments):
        """The address of the result."""
        asked = ToolCall("call", tool, arguments or {"command": "make"})
        (made,) = self.session.add_reply(Reply((asked,))).calls
        return self.session.add_result(made.id, Output(output), 10_000).address

    def said(self, text):
        return self.session.add_reply(Reply((Text(text),))).address

    def compact(self, handoff="Work went on."):
        view = [Notice("handoff", handoff, id=self.journal.next_id)]
        self.journal.record(Rewrite("compact", 0, self.journal.state.showing(Preamble(), view)))

    def ask(self, text, limit=25_000):
        return asyncio.run(look_up(self.journal, text, limit, weigh))


@pytest.fixture
def past(tmp_path):
    session = Past(tmp_path / "past.jsonl")
    yield session
    session.journal.close()
