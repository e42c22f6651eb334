import multiprocessing
import re

import pytest

from clew.tools.base import ToolError
from clew.workspace.workspace import Workspace


@pytest.fixture
def index(desk, project, env):
    desk.memory = Workspace(project, env).auto_memory
    return desk.memory.index


@pytest.mark.parametrize(
    ("lines", "is_error", "said"),
    [(179, False, "lines)."), (180, False, "has 180 lines"), (203, True, "miss lines 201 to 203")],
)
def test_a_long_index_earns_a_reminder_and_then_an_error_but_is_saved(desk, index, lines, is_error, said):
    output = desk("Write", file_path=str(index), content="- fact\n" * lines)
    assert (output.is_error, index.read_text()) == (is_error, "- fact\n" * lines)
    assert said in output.body
    assert ("Rewrite it" in output.body) == (lines >= 180)
    assert not desk("Write", file_path=str(index), content="- fact\n").is_error


def test_the_index_can_be_edited_unread_but_not_replaced(desk, index):
    index.parent.mkdir(parents=True)
    index.write_text("- one\n- two\n")
    change = {"file_path": str(index), "old_string": "- one\n", "new_string": "- one\n- mine\n"}
    assert "not read" in desk.refusal("Edit", **change, replace_all=True)
    desk("Edit", **change)
    index.write_text(index.read_text() + "- theirs\n")
    desk("Edit", file_path=str(index), old_string="two", new_string="2")
    assert "Read on from offset=1" in desk.refusal("Write", file_path=str(index), content="- mine\n")
    assert index.read_text() == "- one\n- mine\n- 2\n- theirs\n"


@pytest.mark.parametrize(
    ("written", "saved"),
    [
        ("---\ntype: user\n---\nx", "---\ntype: user\nmodified: T\n---\nx"),
        ("---\r\nmodified: old\r\na: b\r\n---", "---\r\nmodified: T\r\na: b\r\n---"),
        ("---\nA ruled line.\n---\n", "---\nA ruled line.\n---\n"),
        ("modified: prose", "modified: prose"),
    ],
)
def test_a_topic_with_frontmatter_is_dated(desk, index, project, written, saved):
    topic = index.with_name("topic.md")
    for path in (topic, project / "topic.md"):
        desk("Write", file_path=str(path), content=written)
    assert re.sub(r"\d{4}-\d\d-\d\dT[\d:]{8}Z", "T", topic.read_bytes().decode()) == saved
    assert (project / "topic.md").read_bytes().decode() == written
    desk("Write", file_path=str(topic), content="It needs no new Read.")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_sessions_that_race_lose_no_update_and_no_creation(desk, index):
    sessions, notes = range(4), range(20)
    forking = multiprocessing.get_context("fork")
    together = forking.Barrier(len(sessions))

    def add(path, line):
        """As a model does it: create the file, or read it and write it back longer, until that is taken."""
        while True:
            try:
                if path.exists():
                    shown = desk("Read", file_path=str(path)).body
                    return desk(
                        "Write", file_path=str(path), content=re.sub(r"(?m)^\d+\t", "", f"{shown}\n{line}")
                    )
                return desk("Write", file_path=str(path), content=line)
            except ToolError:
                continue

    def work(session):
        for note in notes:
            together.wait(30)
            add(index.with_name(f"{note}.md"), f"s{session}")
            add(index, f"s{session}n{note}")

    children = [forking.Process(target=work, args=(session,), daemon=True) for session in sessions]
    for child in children:
        child.start()
    for child in children:
        child.join(60)
    assert sorted(index.read_text().split()) == sorted(f"s{s}n{n}" for s in sessions for n in notes)
    for note in notes:
        assert sorted(index.with_name(f"{note}.md").read_text().split()) == [f"s{s}" for s in sessions]
