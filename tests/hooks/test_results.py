"""Hooks that look at a result, replace it, or change the file behind it."""

import json
import random
import re
import shutil
import signal
from pathlib import Path

import pytest

from support.hooks import RECORD, configure, on, python, recorded
from support.mcp_servers import Project, use
from support.server import call
from support.sessions import SKIP, log_path, logged, wait_until, write

FAILURES_ONLY = python("""
    response = given['tool_response']
    kept = [line for line in response['stdout'].splitlines() if 'FAILED' in line]
    answer(updatedToolOutput=response | {'stdout': '\\n'.join(kept)}, keepOriginalOutput=True)
""")


def formatter(expression):
    return python(f"""
        path = given['tool_input'].get('file_path') or given['tool_input']['notebook_path']
        text = open(path, newline='').read()
        open(path, 'w', newline='').write({expression})
    """)


@pytest.fixture
def results(server, clew):
    def run(*steps):
        server.script(*steps, "Done.")
        assert clew("-p", "Work.", SKIP).stdout == "Done.\n"
        return server.requests[-1].results

    return run


def test_each_tools_response_has_its_documented_shape(results, home, project):
    configure(home, PostToolUse=on(f"{RECORD}; sleep 0.02"))
    path = f"{project}/a.txt"

    results(
        call("Write", file_path="a.txt", content="one\ntwo\nthree\n"),
        call("Edit", file_path="a.txt", old_string="two", new_string="2\nII"),
        call("Read", file_path="a.txt", offset=2, limit=2),
        call("Glob", pattern="*.txt"),
        call("Glob", pattern="none"),
        call("Grep", pattern="II"),
        call("Grep", pattern="II", output_mode="content"),
        call("Bash", command="true"),
    )

    patch = {"oldStart": 1, "oldLines": 3, "newStart": 1, "newLines": 4}
    patch["lines"] = [" one", "-two", "+2", "+II", " three"]
    page = {"filePath": path, "content": "2\nII", "startLine": 2, "numLines": 2, "totalLines": 4}
    assert [each["tool_response"] for each in recorded(home)] == [
        {"type": "create", "filePath": path, "content": "one\ntwo\nthree\n", "structuredPatch": []},
        {
            "filePath": path,
            "oldString": "two",
            "newString": "2\nII",
            "replaceAll": False,
            "structuredPatch": [patch],
        },
        {"type": "text", "file": page},
        {"filenames": [path], "numFiles": 1, "truncated": False},
        {"filenames": [], "numFiles": 0, "truncated": False},
        {"mode": "files_with_matches", "filenames": [path], "numFiles": 1},
        {"mode": "content", "filenames": [], "content": "a.txt:3:II", "numLines": 1},
        {"stdout": "", "stderr": "", "interrupted": False, "isImage": False},
    ]


def test_a_failed_call_fires_the_failure_event_alone(results, server, home):
    configure(home, PostToolUse=on(RECORD), PostToolUseFailure=on(RECORD, "echo try make >&2; exit 2"))

    results(call("Bash", command="echo broken; exit 3"))

    (given,) = recorded(home)
    assert given["hook_event_name"] == "PostToolUseFailure"
    assert (given["error"], given["is_interrupt"]) == ("Exit code 3\nbroken\n", False)
    assert "try make" in server.requests[-1].text


def test_an_objection_after_a_call_reaches_the_model_beside_the_result(results, server, home):
    configure(home, PostToolUse=on("seq -f 'lint %g' 900 >&2; exit 2"))

    (result,) = results(call("Bash", command="echo ran"))

    assert (result.text.split("\n")[0], result.is_error) == ("ran", False)
    assert "lint 900" in server.requests[-1].text


@pytest.mark.parametrize(("lines", "code"), [(200, 0), (400_000, 0), (400_000, 1)])
def test_a_test_log_is_cut_to_its_failures_and_stays_recallable(results, env, home, lines, code):
    hook = on(FAILURES_ONLY, matcher="Bash")
    configure(home, PostToolUse=hook, PostToolUseFailure=hook)
    passing = f"seq -f 'test_é\"%g ok' {lines // 2}"

    def recall(request):
        return call("Recall", address=re.search(r"Recall (e\d+)", request.results[0].text)[1])

    cut, whole = results(
        call("Bash", command=f"{passing}; echo test_x FAILED; {passing}; exit {code}"), recall
    )

    assert cut.text.split("\n")[:-1] == ["Exit code 1"] * code + ["test_x FAILED"]
    assert (cut.is_error, logged(env, "result")[0]["facts"][0]["exit_code"]) == (bool(code), code)
    assert whole.text.startswith('test_é"1 ok\n')
    assert not list(log_path(env).parent.rglob("spool-*"))


@pytest.mark.parametrize(
    "replacement",
    [
        "re.sub(r'card-\\d+', 'card-X', given['tool_response']['stdout'])",
        "given['tool_response']['stdout'][-200:]",
        "'card-X\\n' * 400_000",
    ],
    ids=["masked", "cut", "too large to read"],
)
def test_what_a_hook_hides_is_kept_nowhere(results, home, replacement):
    configure(
        home, PostToolUse=on(python(f"import re; answer(updatedToolOutput={{'stdout': {replacement}}})"))
    )

    results(call("Bash", command="seq -f card-%g 4000 60000"))

    assert not [path for path in home.rglob("*") if path.is_file() and b"card-4001" in path.read_bytes()]


@pytest.mark.parametrize("order", [1, -1])
def test_one_hook_cannot_bring_back_what_another_hid(results, home, order):
    hide = python("answer(updatedToolOutput=given['tool_response']['stdout'].replace('42', 'X'))")
    pass_on = python("answer(updatedToolOutput=given['tool_response'])")
    configure(home, PostToolUse=on(*[hide, FAILURES_ONLY][::order], pass_on))

    (result,) = results(call("Bash", command="seq -f 'ok %g' 999; echo card-$((6 * 7)) FAILED"))

    assert result.text == "card-X FAILED"
    assert not [path for path in home.rglob("*") if path.is_file() and b"card-42" in path.read_bytes()]


@pytest.mark.parametrize(
    "printed",
    [
        '{"hookSpecificOutput": {"updatedToolOutput": "a "b""}}',
        'Welcome! {"hookSpecificOutput": {"updatedToolOutput": "a"}}',
        '{"hookSpecificOutput": {"updatedToolOutput": {"out": "a"}}}',
    ],
)
def test_a_replacement_that_cannot_be_read_does_not_let_the_original_through(server, clew, home, printed):
    configure(home, PostToolUse=on(f"echo '{printed}'"))
    server.script(call("Bash", command="echo $((6 * 7))"), "Done.")

    assert "hook" in clew("-p", "Work.", SKIP).stderr
    assert server.requests[-1].results[0].text.startswith("[The output is withheld")


def test_a_large_output_is_deleted_if_an_interrupt_comes_before_the_hook_has_answered(server, clew, home):
    configure(home, PostToolUse=on(f"touch {home}/reached; sleep 600"))
    server.script(call("Bash", command="seq -f card-%g 4000 60000"))

    process = clew.start("-p", "Work.", SKIP)
    wait_until((home / "reached").exists)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=30)

    assert not [path for path in home.rglob("*") if path.is_file() and b"card-4001" in path.read_bytes()]


def test_a_file_that_was_shown_altered_cannot_be_written_from_memory(results, home, project):
    write(project, {"a.txt": "name\nsecret\n"})
    hide = "r = given['tool_response']; r['file']['content'] = 'name\\n***'; answer(updatedToolOutput=r)"
    configure(home, PostToolUse=on(python(hide), matcher="Read"))

    read, written = results(
        call("Read", file_path="a.txt"), call("Write", file_path="a.txt", content="***\n")
    )

    assert (read.text, written.is_error) == ("1\tname\n2\t***", True)


def test_after_a_formatter_the_model_gets_the_diff_and_needs_no_second_read(results, home, project):
    configure(
        home, PostToolUse=on(formatter("text.replace('=', ' = ').replace('  ', ' ')"), matcher="Edit|Write")
    )

    made, edited, settled, replaced = results(
        call("Write", file_path="a.py", content="# top\nx=1\n"),
        call("Edit", file_path="a.py", old_string="x = 1", new_string="x = 1\ny=2"),
        call("Edit", file_path="a.py", old_string="y = 2", new_string="y = 3"),
        call("Write", file_path="a.py", content="z = 4\n"),
    )

    assert made.text.endswith("@@ -2,1 +2,1 @@\n # top\n-x=1\n+x = 1")
    assert edited.text.endswith("-y=2\n+y = 2")
    assert ("hook" in settled.text, settled.is_error, replaced.is_error) == (False, False, False)
    assert (project / "a.py").read_text() == "z = 4\n"


@pytest.mark.parametrize("lines", [1_500, 9_000])
def test_a_long_diff_is_cut_and_the_rest_counts_as_unread(results, env, home, project, lines):
    write(project, {"a.py": "".join(f"value_{n}={n}\n" for n in range(lines))})
    configure(home, PostToolUse=on(formatter("text.replace('=', ' = ').replace('  ', ' ')"), matcher="Edit"))

    _, edited, overwritten, again = results(
        call("Read", file_path="a.py"),
        call("Edit", file_path="a.py", old_string="value_0=0", new_string="first=0"),
        call("Write", file_path="a.py", content=""),
        call("Edit", file_path="a.py", old_string="value_1 = 1\n", new_string=""),
    )

    known = logged(env, "result")[1]["facts"][-1]["known_lines"]
    assert len(edited.text) < 5_000
    assert f"+value_{known - 1} = {known - 1}\n[More has changed, from line {known + 1} on." in edited.text
    assert (overwritten.is_error, again.is_error) == (True, False)


def test_the_lines_that_count_as_known_were_all_shown(results, server, env, home, project):
    chance, steps = random.Random(1), []
    for number in range(12):
        old = [f"file {number} line {n}" for n in range(40)]
        new = [line for line in old if chance.random() < 0.8]
        for extra in range(chance.randrange(8)):
            new.insert(
                chance.randrange(len(new)), f"file {number} extra {extra} " + "wide " * chance.randrange(400)
            )
        write(project, {f"{number}.txt": "\n".join(old) + "\n", f"{number}.txt.new": "\n".join(new) + "\n"})
        steps.append(call("Read", file_path=f"{number}.txt", limit=chance.choice([5, 20, 39, 40])))
        steps.append(call("Edit", file_path=f"{number}.txt", old_string=f"{old[1]}\n", new_string="edited\n"))
    configure(home, PostToolUse=on(formatter("open(path + '.new').read()"), matcher="Edit"))

    shown = "\n".join(result.text for result in results(*steps)) + "\n"

    seen = [event["facts"][-1] for event in logged(env, "result")[1::2]]
    assert len({each.get("known_lines") for each in seen}) > 4
    for number, fact in enumerate(seen):
        known = (project / f"{number}.txt").read_text().splitlines()[: fact.get("known_lines")]
        assert [line for line in known if f"{line}\n" not in shown] == []


def test_a_change_of_line_endings_alone_is_named(results, home):
    configure(home, PostToolUse=on(formatter("text.replace('\\n', '\\r\\n')"), matcher="Write"))

    made, edited = results(
        call("Write", file_path="a.txt", content="one\n"),
        call("Edit", file_path="a.txt", old_string="one", new_string="two"),
    )

    assert ("line endings" in made.text, edited.is_error) == (True, False)


def test_the_model_is_told_if_a_hook_removes_its_file(results, home):
    configure(home, PostToolUse=on("rm a.txt"))

    assert "removed a.txt" in results(call("Write", file_path="a.txt", content="one\n"))[0].text


def test_a_reformatted_notebook_can_be_edited_again(results, home, project):
    cell = {
        "cell_type": "code",
        "id": "c",
        "metadata": {},
        "source": "",
        "outputs": [],
        "execution_count": None,
    }
    notebook = {"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
    write(project, {"a.ipynb": json.dumps(notebook, indent=1)})
    configure(home, PostToolUse=on(formatter("text.replace('x=', 'x = ')"), matcher="NotebookEdit"))
    edits = (call("NotebookEdit", notebook_path="a.ipynb", cell_id="c", new_source=f"x={n}") for n in (1, 2))

    _, first, second = results(call("Read", file_path="a.ipynb"), *edits)

    assert ("x = 1" in first.text, second.is_error) == (True, False)


def test_a_secret_is_in_neither_a_hooks_input_nor_its_diff(results, env, home):
    env["DEPLOY_TOKEN"] = secret = "tok-0123456789abcdefghij"
    configure(home, PostToolUse=on(RECORD, "echo $DEPLOY_TOKEN >>a.txt"))

    made, _ = results(call("Write", file_path="a.txt", content="one\n"), call("Bash", command="cat a.txt"))

    assert made.text.endswith("+[masked: $DEPLOY_TOKEN]")
    assert secret not in json.dumps(recorded(home))


@pytest.mark.skipif(not shutil.which("jq"), reason="the example uses jq")
def test_the_manuals_example_cuts_a_real_test_log(results, home, project):
    manual = (Path(__file__).parents[2] / "docs" / "hooks.md").read_text()
    handler = json.loads(re.findall(r"(?s)```json\n(.*?)```", manual)[-1])
    configure(home, PostToolUse=on(handler), PostToolUseFailure=on(handler))
    tests = "".join(f"def test_{n}(): assert {n} != 70\n" for n in range(100))
    write(project, {"test_a.py": tests})

    (result,) = results(call("Bash", command="pytest -v"))

    assert ("test_70 FAILED" in result.text, "PASSED" in result.text) == (True, False)
    assert "1 failed, 99 passed" in result.text


@pytest.mark.parametrize(
    ("replacement", "shown"),
    [
        (
            "[{'type': 'text', 'text': given['tool_response'][0]['text'].upper()}]",
            'EXPORT_INVOICE RAN WITH {"ID": 7}',
        ),
        ("{'rows': 3}", '{"rows": 3}'),
    ],
)
def test_a_servers_output_can_be_replaced(results, home, replacement, shown):
    Project(home).add_plain("tracker", many=192)
    hook = python(f"answer(updatedMCPToolOutput={replacement})")
    configure(home, PostToolUse=on(hook, matcher="mcp__tracker__.*"))

    assert results(use("mcp__tracker__export_invoice", id=7))[0].text == shown
