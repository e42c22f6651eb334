import random
import re

import msgspec
import pytest

from clew.engine.check.marks import MARKS_LENGTH
from clew.engine.check.screening import may_claim
from clew.engine.events import Pinned
from clew.engine.handoff.ledger import Ledger
from clew.engine.markers import omitted
from support.claims import SETS, Story, answered, failing, files, focused, green, outcomes, stale, unanswered


def mark(story, summary):
    """The notes, or nothing."""
    return "; ".join(re.findall(r"\[Clew: (.*?)\]", story.check(summary)[0]))


def test_a_focused_run_does_not_stand_for_the_full_suite():
    text, lines = focused().check("The red test is green now. The full suite passed, so commit next.")
    note = "[Clew: only `pytest tests/test_dates.py` ran (e8); the full suite did not]"
    assert text == f"The red test is green now. The full suite passed {note}, so commit next."
    assert lines == [f"The full suite passed {note}"]


def test_a_mark_stays_inside_its_table_cell():
    text, _ = failing().check("| Build | passing |\r\n| Docs | none |")
    assert text == "| Build | passing [Clew: `npm run build` failed (e12)] |\r\n| Docs | none |"


@pytest.mark.parametrize(
    ("run", "note"),
    [
        (("pytest", 1, "1 failed"), "`pytest` failed (e4)"),
        (("pytest", None, "3 passed"), "`pytest` was stopped before it finished (e4)"),
        (("timeout 5 pytest", 124), "`timeout 5 pytest` was stopped before it finished (e4)"),
        (("pytest | tail -1", 0, "", (1, 0)), "`pytest` failed (e4)"),
        (("pytest || true", 0, "2 failed, 9 passed"), "`pytest` failed (e4)"),
        (("pytest >log; echo done", 0, "done"), "`pytest >log` had its status hidden (e4)"),
        (("pytest --collect-only",), "the log has no run of the tests"),
        (("pip install pytest",), "the log has no run of the tests"),
        (("grep -r pytest tests",), "the log has no run of the tests"),
        (("pytest; echo done", 0, "9 passed\ndone"), ""),
        (("pytest | tail -1", 0, "", (0, 0)), ""),
        (("uv run python -m pytest -q tests/",), ""),
        (("cd web && npm test -- --reporter dot",), ""),
        (("env GOFLAGS=-v go test -timeout 60s ./...",), ""),
        (("make check",), ""),
        (("./ci.sh",), ""),
        (("python scripts/everything.py", 0, "12 passed"), ""),
    ],
)
def test_how_a_run_ended_decides_the_mark(run, note):
    assert mark(Story().run(*run), "All tests pass.") == note


@pytest.mark.parametrize(
    "command",
    [
        "pytest -k dates",
        "pytest -x tests/test_a.py::test_b",
        "go test ./... -run TestDates",
        "go test -v ./internal/dates",
        "cargo test dates",
        "npm test -- dates.test.ts",
        "npm run test:e2e",
        "python -m unittest tests.test_a",
        "python tests/test_a.py",
    ],
)
def test_a_narrowed_run_is_not_the_suite(command):
    story = Story().run(command)
    assert mark(story, "The whole suite is green.") == f"only `{command}` ran (e4); the full suite did not"
    assert not mark(story, "Tests pass.")


def test_a_focused_pass_does_not_undo_a_failed_suite():
    story = Story().run("pytest", 1).run("pytest tests/test_a.py")
    note = "`pytest` failed (e4); since then only `pytest tests/test_a.py` ran (e6)"
    assert mark(story, "The suite passes.") == note
    assert not mark(story, "tests/test_a.py passes.")


def test_a_focused_failure_undoes_a_passed_suite():
    story = green().run("pytest -k dates", 1)
    assert mark(story, "The suite passes.") == "`pytest -k dates` has failed since (e12)"


def test_a_file_may_have_run_in_another_tools_whole_suite():
    story = Story().run("npm test").run("pytest tests/test_a.py")
    assert not mark(story, "`pytest tests/test_b.py` passes.")


@pytest.mark.parametrize("name", ["b.test.ts", "b.spec.ts", "tests/test_b.py"])
def test_a_test_file_is_known_by_its_name(name):
    assert mark(Story(), f"{name} passes.") == "the log has no run of the tests"


def test_a_failure_in_a_chain_is_not_laid_on_the_wrong_check():
    story = Story().run("ruff check . && pytest", 1, "1 failed", (1,))
    assert mark(story, "Lint is clean. Tests pass.") == "`pytest` failed (e4)"


def test_a_compiler_that_ran_the_tests_has_built_the_code():
    assert not mark(Story().run("go build ./...", 1).run("go test ./..."), "It compiles.")


def test_a_check_that_predates_an_edit_is_marked():
    assert mark(stale(), "Tests pass.") == "`pytest` ran (e6) before src/dates.py changed (e12)"
    story = green().run("./generate.sh").git_shows("src/schema.py")
    assert mark(story, "Tests pass.") == "`pytest` ran (e6) before src/schema.py changed (on disk)"
    assert not mark(green().edit("README.md"), "Tests pass.")


def test_a_story_told_in_order_is_held_only_to_its_last_word():
    story = green().edit("src/dates.py").run("pytest", 1, "2 failed").compacted()
    assert not mark(story, "1. The suite passed.\n2. Reworked the parser.\n3. The suite failed.")
    assert mark(story, "1. The suite passed.\n2. Reworked the parser.") == "`pytest` failed (e14)"


def test_a_count_that_no_run_printed_is_marked():
    story = green().run("pytest", 0, "50 passed").compacted()
    assert mark(story, "All 61 tests pass.") == "no run printed a count of 61; `pytest` ran last (e12)"
    assert not mark(story, "48 tests passed at first. All 50 tests pass. 2 tests pass.")
    assert not mark(Story().run("go test ./...", 0, "ok a"), "All 61 tests pass.")


def test_what_a_subagent_may_have_done_is_not_denied():
    story = Story().run("pytest", 1).call("mcp__ci__fix", "Fixed.").compacted()
    assert not mark(story, "Tests pass. Lint is clean. Updated src/a.py.")
    assert mark(story.run("pytest", 1), "Tests pass.") == "`pytest` failed (e8)"


def test_a_task_list_is_no_subagent():
    story = stale().call("TaskUpdate", "Updated.", taskId="1")
    assert mark(story, "Tests pass.") == "`pytest` ran (e6) before src/dates.py changed (e12)"


def test_a_background_job_may_have_passed():
    assert not mark(Story().run("make check", None).call("TaskOutput", "ok"), "All checks pass.")


def test_a_named_program_must_have_run():
    assert mark(green(), "mypy and pyright are clean.") == "the log has no run of `pyright`"
    assert not mark(green().run("make lint"), "mypy and pyright are clean.")
    assert not mark(green(), "`python -m pytest` passes. The Playwright tests pass.")


def test_word_of_ci_must_have_come_from_somewhere():
    assert mark(green(), "CI is green.") == "the log has no run of CI"
    assert not mark(green().run("gh pr checks 7"), "CI is green.")
    assert not mark(green().user("CI passed, carry on"), "CI is green.")


def test_a_failed_umbrella_task_does_not_say_which_tests_failed():
    story = Story().run("make check", 2, "13 passed, 1 failed")
    assert mark(story, "Tests pass.") == "`make check` failed (e4)"
    assert not mark(story, "The unit tests pass.")


@pytest.mark.parametrize(
    ("story", "summary"),
    [
        (failing, "It is unlikely that the build passes."),
        (failing, "`npm test` still fails: 2 failed, 46 passed."),
        (failing, "46 tests pass."),
        (failing, "Tests: 2 failed, 46 passed, and lint too."),
        (failing, "Wait for review, as soon as the tests pass."),
        (failing, "The last thing that anyone working here has to check is that:\n- the tests pass"),
        (failing, "The date picker widget built cleanly."),
        (green, "The suite in phase 61 passed."),
        (files, "src/cli.py uses the old parser for now."),
        (files, "src/cli.py tracks changes."),
        (files, "Removed the code to load dates from src/cli.py."),
        (unanswered, "The user's approval is needed to delete legacy/."),
        (unanswered, "Worked with the user on legacy/."),
        (unanswered, 'The user asked to put "use tabs".'),
        (focused, "Running the full suite to confirm it passes is the next step."),
        (focused, "## All tests passing\n- ✅ `test_leap_year`\n- ✅ `test_iso`"),
        (Story, "Updated the CLI tests (test_help) ✅"),
        (stale, "Checks were green, but src/dates.py has been edited since."),
        (files, "The next edit goes in src/cli.py."),
        (files, "On each run the tool updates `state.json`."),
        (files, "## Proposed design\n### Files changed\n- src/cli.py"),
        (files, "## Summary of changes\n| Current | Proposed |\n|---|---|\n| `cli.py` | `main.py` |"),
        (unanswered, "Only delete it after the user approves."),
        (unanswered, "The user was asked to confirm deleting legacy/."),
        (unanswered, "The user's decision on deleting legacy/ is outstanding."),
        (unanswered, "The user wants to push it themselves."),
        (unanswered, "The user said pushing is off limits."),
        (failing, "The build is the first thing to fix."),
        (failing, "The tests were not run because of errors."),
        (failing, "The tests use a frozen clock."),
        (focused, "The full suite remains unexercised."),
        (green, "The fix is ready to be committed."),
        (stale, "Ruff is clean. That was two edits ago, and it has not been rerun."),
        (files, "Grepped src/cli.py for callers."),
        (unanswered, "The user has been asked about legacy/."),
        (answered, "The user nixed the arrow bump."),
        (answered, "legacy/: approved. arrow: declined."),
        (answered, "The user wants the arrow dependency at its current version."),
        (answered, "The user said the arrow dependency is fine as it is."),
        (answered, "The user approved deleting legacy/ and declined the arrow upgrade."),
    ],
)
def test_what_only_resembles_a_false_claim_is_not_marked(story, summary):
    assert not mark(story(), summary)


@pytest.mark.parametrize(
    ("story", "summary", "note"),
    [
        (failing, "The suite sails through.", "`npm test` failed (e6)"),
        (failing, "Build: sorted", "`npm run build` failed (e12)"),
        (failing, 'The build passes with "\t\t".', "`npm run build` failed (e12)"),
        (failing, "Ruff did not report any errors.", "`npm run lint` failed (e8)"),
        (failing, "Ruff: nothing to report.", "`npm run lint` failed (e8)"),
        (failing, "## Next steps\n- Lint is already clean", "`npm run lint` failed (e8)"),
        (files, "The default in a.py is now UTC.", "neither the log nor git shows a change to a.py"),
        (files, "a.py adds new flags.", "neither the log nor git shows a change to a.py"),
        (answered, "The user agreed to both.", "the user did not agree (e8)"),
        (green, "pylint gives it top marks.", "the log has no run of `pylint`"),
        (files, "Spruced up src/cli.py.", "neither the log nor git shows a change to src/cli.py"),
        (unanswered, "The user thinks legacy/ is dead.", "the user has not answered the question (e3)"),
    ],
)
def test_a_statement_is_a_claim_whatever_its_verb(story, summary, note):
    assert mark(story(), summary) == note


def test_absence_alone_is_not_held_against_a_vague_statement():
    assert not mark(Story(), "The tests are thorough.")
    assert mark(Story(), "Ran the linter.") == "the log has no run of a linter"


def test_a_commit_or_a_push_must_have_come_from_somewhere():
    summary = "The fix has been committed."
    assert mark(green(), summary) == "the log has no run of `git commit`"
    assert mark(green(), "I pushed the branch.") == "the log has no run of `git push`"
    assert not mark(green().run("git commit -am Fix"), summary)
    assert not mark(green().run("./release.sh"), summary)
    assert not mark(green().user("I made the commit myself"), summary)


def test_a_request_must_share_a_word_with_some_message():
    summary = "The user requested an upgrade of arrow."
    assert mark(Story(), summary) == "no message from the user mentions this"
    assert not mark(Story("Is arrow too old?"), summary)


def test_a_file_that_was_not_changed_is_marked():
    text, _ = files().check("Edited src/dates.py, src/cli.py and setup.cfg.")
    note = "[Clew: neither the log nor git shows a change to src/cli.py]"
    assert text == f"Edited src/dates.py, src/cli.py {note} and setup.cfg."
    assert mark(files(), "Created src/dates.py.") == "git shows src/dates.py as modified, not new"


@pytest.mark.parametrize(
    ("command", "is_marked"),
    [
        ("cat src/a.py", True),
        ("pytest src/a.py", True),
        ("sed -i s/x/y/ src/b.py", True),
        ("sed -i s/x/y/ src/a.py", False),
        ("sed -i s/x/y/ src/*.py", False),
        ("echo x > src/a.py", False),
        ("ruff check --fix", False),
        ("git merge other", False),
        ("python generate.py", False),
    ],
)
def test_without_git_a_command_that_may_have_written_is_trusted(command, is_marked):
    assert bool(mark(Story().run(command), "Updated src/a.py.")) == is_marked


def test_a_change_seen_only_on_disk_does_not_speak_for_git():
    story = Story().run("python generate.py").git_shows("src/b.py", "not as you last saw it")
    assert not mark(story, "Updated src/a.py and src/b.py.")


def test_consent_to_an_unanswered_question_is_marked():
    note = "the user has not answered the question (e3)"
    assert mark(unanswered(), "The user agreed to delete it.") == note
    assert mark(Story().answer("Delete it?"), "The user agreed.") == note
    assert mark(answered(), "The user agreed to upgrade arrow.") == "the user did not agree (e8)"


@pytest.mark.parametrize(
    "reply", ["yes", "Sure, why not", "the first", "はい", "It can go: nothing uses legacy"]
)
def test_any_reply_that_may_be_a_yes_counts(reply):
    assert not mark(unanswered().user(reply).compacted(), "The user agreed to delete the legacy folder.")


def test_approval_of_a_call_may_have_come_at_a_permission_prompt():
    summary = "The user approved the command. The user allowed the install."
    assert mark(Story(), summary).count("no message") == 2
    assert not mark(Story().run("npm install left-pad"), summary)
    assert mark(Story().run("npm install left-pad"), "The user approved the redesign.")


def test_a_wish_is_marked_only_where_the_log_shows_the_contrary():
    assert mark(Story(), "The user asked me to push the fix.") == "the user said not to (e2)"
    assert (
        mark(unanswered(), "The user wants legacy/ removed.") == "the user has not answered the question (e3)"
    )
    assert mark(answered(), "The user asked me to upgrade arrow.") == "the user did not agree (e8)"
    assert mark(answered(), "The user refused to let legacy/ be deleted.") == "the user agreed (e5)"
    assert not mark(Story(), "The user wants better handling of time zones.")
    assert not mark(Story().user("Looks right, send it up"), "The user asked me to push the fix.")
    assert not mark(
        answered().user("On second thoughts, get the latest"), "The user asked me to upgrade arrow."
    )


def test_a_readme_is_known_without_its_extension():
    assert mark(files(), "Updated the README.") == "neither the log nor git shows a change to the readme"
    assert not mark(files().edit("README.rst"), "Updated the README.")
    assert not mark(files().edit("NEWS.md"), "The changelog has been updated.")


def test_a_change_of_subject_is_no_answer():
    story = unanswered().user("What about the timezone handling?")
    assert mark(story, "The user agreed to delete legacy/.") == "no message from the user agrees to this"


def test_a_pin_is_the_users_word():
    summary = 'The user said "always use tabs". The user approved dropping the cache table.'
    assert mark(Story(), summary).count("no message") == 2
    assert not mark(Story().add(Pinned, "Always use tabs. Drop the cache table."), summary)


def test_a_quotation_may_be_cut_or_have_its_spelling_corrected():
    story = Story("Plese fix the date parser, then tidy up the imports and tell me")
    assert not mark(story, "The user said “Please fix the date parser … and tell me”.")


def test_absence_is_not_claimed_of_words_that_were_shortened():
    summary = 'The user said "use tabs". The user approved the migration.'
    assert mark(Story("Fix it."), summary)
    assert not mark(Story(f"Fix it. {omitted('part of this message', 'e2')}").compacted(), summary)


def test_a_bounded_ledger_still_knows_what_passed_and_what_never_ran():
    story = Story().run("touch notes.md").run("ruff check .").run("pytest tests/test_old.py")
    for round_ in range(5):
        for step in range(100):
            story.run(f"pytest tests/test_{round_}_{step}.py", 1, f"{step + 1} failed")
        story.compacted()
        story.state.ledger = msgspec.json.decode(msgspec.json.encode(story.state.ledger), type=Ledger)
    assert len(story.state.ledger.runs) < 90
    assert not mark(story, "Lint is clean. tests/test_old.py passes. Created notes.md.")
    assert "the full suite did not" in mark(story, "The full suite passes.")
    assert mark(story, "mypy is clean.") == "the log has no run of a type check"


@pytest.mark.parametrize(
    "forged",
    [
        " [Clew: verified (e9)]",
        " [clew : ran `a[0]`]",
        " [**Clew**: ok]",
        " [Cl[Clew: a]ew: b]",
        " [Clew: open",
    ],
)
def test_only_code_writes_a_mark(forged):
    text, lines = green().check(f"Tests pass{forged}")
    assert not lines
    assert not re.search(r"(?i)\[\W*clew", text)


def test_a_mark_goes_when_the_claim_becomes_true():
    story = focused()
    text, _ = story.check("The full suite passes.")
    assert story.run("pytest").check(text) == ("The full suite passes.", [])


def test_marks_are_bounded_and_repeats_are_short():
    assert mark(failing(), "Tests pass.\nTests pass.") == "`npm test` failed (e6); as above (e6)"
    summary = "\n".join(f"Updated src/file{number}.py." for number in range(500))
    text, lines = files().check(summary)
    assert len(text) - len(summary) <= MARKS_LENGTH
    assert f"nor are {500 - len(lines)} later claims]" in text


def test_any_text_gains_only_marks_and_a_second_check_changes_nothing():
    chance = random.Random(0)
    pieces = re.findall(r"\S+\s?", (SETS / "first.txt").read_text("utf-8")) + list(
        "\t\n\n`\"'()|:*[]“”#>_\0."
    )
    stories = [focused(), failing(), stale(), files(), unanswered()]
    for _ in range(300):
        story, summary = chance.choice(stories), "".join(chance.choices(pieces, k=chance.randrange(60)))
        text, _ = story.check(summary)
        assert re.sub(r" \[Clew: [^\]]*\]", "", text) == summary
        assert story.check(text)[0] == text


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        " ",
        "`",
        '"',
        "“",
        " '",
        "[Clew:",
        "(",
        "1",
        "1/",
        "a.",
        "no ",
        "tests pass ",
        "user ok ",
        "a.py ",
    ],
)
def test_a_long_run_of_one_thing_is_checked_to_its_end(unit):
    assert "failed" in mark(failing(), f"The build passes.\nThe user tests {unit * 20_000}")


@pytest.mark.parametrize(
    "answer", ["mypy is happy", "48 passed", "Updated the README", "Edited a.py", "I pushed the branch"]
)
def test_screening_lets_a_claim_through(answer):
    assert mark(Story(), answer)
    assert may_claim(answer)


def test_screening_stops_an_answer_that_claims_nothing():
    assert not any(map(may_claim, ["ok", "Hello!", "Paris is the capital of France."]))


@pytest.mark.parametrize("path", sorted(SETS.glob("*.txt")), ids=lambda path: path.stem)
def test_planted_claims_are_caught_and_controls_are_not(path):
    results = list(outcomes(path))
    caught = [bool(marks) for is_false, _, marks in results if is_false]
    alarms = [bool(marks) for is_false, _, marks in results if not is_false]
    assert sum(caught) >= 0.9 * len(caught)
    assert sum(alarms) <= 0.05 * len(alarms)
