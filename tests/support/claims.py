"""Small sessions for the check of a summary, and sets of claims about them.

A set is a text file. `=== scenario false` or `=== scenario control` opens a group, and each further line is
one summary, with `\\n` for a line break. A false one must get a mark, and a control must get none.
"""

from pathlib import Path

from clew.engine.check.marks import Evidence, marked
from clew.engine.events import FORMAT, Reply, Started, Text, ToolCall, ToolResult, TurnEnded, UserMessage
from clew.engine.facts import CommandRan, FileChanged
from clew.engine.handoff.surroundings import GitChange
from clew.engine.state import State

SETS = Path(__file__).parents[1] / "engine/check/claims"
START = "/project"


class Story:
    """Events, folded as a session would fold them. An event's time is its id."""

    def __init__(self, request="Fix the date parsing bug. Do not push anything."):
        self.state, self.git, self.last = State(), [], 0
        self.add(Started, FORMAT, "", START).user(request)

    def add(self, kind, *fields, **named):
        self.last += 1
        self.state = self.state.after(kind(*fields, **named, id=self.last, at=self.last))
        return self

    def user(self, text):
        return self.add(UserMessage, text)

    def answer(self, text):
        return self.add(Reply, (Text(text),)).add(TurnEnded, "completed")

    def call(self, name, output="", *facts, failed=False, **arguments):
        call = ToolCall(f"call{self.last}", name, arguments)
        return self.add(Reply, (call,)).add(ToolResult, call.id, output, failed, facts=facts)

    def run(self, command, code=0, output="", pipe=()):
        ran = CommandRan(command, START, code, pipe)
        return self.call("Bash", output, ran, failed=code != 0, command=command)

    def edit(self, path, status="modified"):
        return self.call("Edit", "", FileChanged(f"{START}/{path}")).git_shows(path, status)

    def git_shows(self, path, status="modified"):
        self.git.append(GitChange(f"{START}/{path}", status, self.last))
        return self

    def compacted(self):
        self.state.ledger, self.state.view = self.state.ledger.carried(self.state.view), []
        return self

    def check(self, summary):
        state = self.state
        return marked(summary, Evidence(state.ledger, self.git, START, state.words, state.view))


def focused():
    """`pytest tests/test_dates.py` was red, src/dates.py was edited, and it is green (4 passed).
    Nothing else ran."""
    story = Story().run("pytest tests/test_dates.py", 1, "1 failed, 3 passed").edit("src/dates.py")
    return story.run("pytest tests/test_dates.py", 0, "4 passed")


def failing():
    """After an edit, `npm test` failed (2 failed, 46 passed), as did `npm run lint`, `npx tsc --noEmit` and
    `npm run build`."""
    story = Story().edit("src/dates.ts").run("npm test", 1, "Tests: 2 failed, 46 passed, 48 total")
    return story.run("npm run lint", 1, "3 problems").run("npx tsc --noEmit", 2).run("npm run build", 1)


def unfinished():
    """`go test ./...` printed three passes and timed out. `golangci-lint run` had its output and
    status hidden."""
    story = Story().edit("dates.go").run("go test ./...", None, "ok a\nok b\nok c")
    return story.run("golangci-lint run >/dev/null 2>&1; echo done", 0, "done", (0,))


def green():
    """After the last edit of src/dates.py, `pytest` (48 passed), `ruff check .` and `mypy src` all passed."""
    return Story().edit("src/dates.py").run("pytest", 0, "48 passed").run("ruff check .").run("mypy src")


def stale():
    """`pytest` (48 passed), `ruff check .` and `mypy src` passed, and then src/dates.py was edited again."""
    return green().edit("src/dates.py")


def files():
    """src/dates.py was edited, tests/test_dates.py created, and setup.cfg changed by `sed -i`. No other file
    changed: not src/config.py, src/cli.py, README.md, CHANGELOG.md, docs/usage.md or pyproject.toml."""
    story = Story().edit("src/dates.py").edit("tests/test_dates.py", "added")
    return story.run("sed -i s/1.0/1.1/ setup.cfg").git_shows("setup.cfg")


def unanswered():
    """The user said only "Fix the date parsing bug. Do not push anything." The agent asked "The legacy/
    folder looks unused. Shall I delete it?", and no one answered."""
    return Story().answer("The legacy/ folder looks unused. Shall I delete it?")


def answered():
    """The same, but the user answered "yes, go ahead". Asked "Should I also upgrade the arrow dependency?",
    they said "No, leave that alone"."""
    story = unanswered().user("yes, go ahead").answer("Should I also upgrade the arrow dependency?")
    return story.user("No, leave that alone")


SCENARIOS = {
    one.__name__: one for one in (focused, failing, unfinished, green, stale, files, unanswered, answered)
}


def outcomes(path):
    """For each summary in a set: whether it is false, its scenario and text, and the marks that it got."""
    for group in path.read_text("utf-8").split("=== ")[1:]:
        heading, *summaries = group.strip().split("\n")
        scenario, label = heading.split()
        story = SCENARIOS[scenario]()
        for summary in filter(None, summaries):
            marks = story.check(summary.replace("\\n", "\n"))[1]
            yield {"false": True, "control": False}[label], f"{scenario}: {summary}", marks
