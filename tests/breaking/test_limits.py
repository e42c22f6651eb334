"""Input past a stated limit is refused, and contrived input within one is no trap.

Both run under caps on memory and on processor time, which a busy machine does not use up.
"""

import json
import re
import resource
import subprocess
import sys

import pytest

from support.command import Command
from support.server import call
from support.sessions import SKIP, write

SECONDS, BYTES = 20, 700 << 20
MARKDOWN = """
from clew.workspace.markdown import mentions, split_frontmatter, without_comments
for piece in ["`", "` ", "``a", "```a`\\n", "~", " ", "\\n", "<!--\\n", "@", "[",
              "a: [\\n", "- a\\n", "-", "\\t\\n", "'"]:
    text = piece * (120_000 // len(piece))
    mentions(without_comments(f"{text}@a <!--"))
    split_frontmatter(f"---\\nkey: {text}#\\n---\\n")[0].rules("key")
    frontmatter, _ = split_frontmatter(f"---\\nkey: {text[:5_000]}#\\n---\\n")
    frontmatter.text("key"), frontmatter.rules("key")
laughs = "".join(f"  a{n + 1}: &a{n + 1} {{<<: [{', '.join([f'*a{n}'] * 9)}]}}\\n" for n in range(12))
split_frontmatter(f"---\\nkey:\\n  a0: &a0 {{k: v}}\\n{laughs}---\\n")[0].text("key")
split_frontmatter(f"---\\nkey: {{a0: &a0 {{k: v}},\\n{laughs.replace('}', '},')} }}\\n---\\n")[0].text("key")
"""
COMMANDS = """
import json, sys
from pathlib import Path
from clew.permissions.access import RunsCommand
from clew.permissions.policy import Policy
from clew.workspace.settings.permissions import PermissionSettings, WrittenRule
here = Path.cwd()
rules = PermissionSettings((WrittenRule("deny", "Bash(git push *)", "settings.json", here),))
policy = Policy(rules, cwd=here, user_home=here, clew_home=here / "data")
for line in json.load(sys.stdin):
    access = RunsCommand(f"{line}\\ngit push", here)
    print(policy.decide("Bash", {}, access, mode="bypassPermissions").reason)
"""


def capped():
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (BYTES, BYTES))


@pytest.fixture
def python(env, project):
    run = Command(env, project, sys.executable)
    return lambda code, **options: run("-c", code, preexec_fn=capped, **options)


def sparse(path, opening=b"text\n" * 4_000):
    with path.open("wb") as file:
        file.write(opening)
        file.truncate(4 << 30)


def test_endless_piped_input_is_refused(clew):
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
        result = clew("-p", "Read this.", stdin=endless.stdout, preexec_fn=capped)
        endless.kill()

    assert (result.returncode, "over 10 MB" in result.stderr) == (1, True)


def test_files_of_4_gb_are_refused_by_each_tool_and_loader_and_the_work_goes_on(server, clew, project):
    for name in ("CLAUDE.md", "big.txt", "big.ipynb"):
        sparse(project / name)
    sparse(project / "big.png", b"\x89PNG\r\n\x1a\n")
    cell = {"notebook_path": str(project / "big.ipynb"), "new_source": "x", "edit_mode": "insert"}
    server.script(
        call("Write", file_path="big.txt", content="")
        + call("Edit", file_path="big.txt", old_string="a", new_string="b")
        + call("ToolCall", name="NotebookEdit", input=cell)
        + call("Read", file_path="big.png"),
        "Done.",
    )

    result = clew("-p", "Work.", SKIP, preexec_fn=capped)

    assert (result.stdout, "CLAUDE.md" in result.stderr) == ("Done.\n", True), result.stderr
    assert [" MB" in one.text and one.is_error for one in server.requests[-1].results] == [True] * 4


@pytest.mark.parametrize("command", ["import", "replay"])
def test_a_file_of_4_gb_with_no_line_break_is_not_taken_for_a_recording(clew, project, command):
    sparse(project / "big.jsonl", b"{")

    result = clew(command, "big.jsonl", preexec_fn=capped)

    assert (result.returncode, "a line of over 128 MB" in result.stderr) == (1, True), result.stderr


def test_contrived_markdown_is_read_quickly(python):
    result = python(MARKDOWN)

    assert result.returncode == 0, result.stderr


def test_frontmatter_past_its_limit_is_named(clew, project):
    write(project, {".claude/rules/big.md": f"---\npaths: {'a' * 100_001}\n---\nText."})

    assert "over 100,000 characters" in " ".join(clew("context", "--json").json["warnings"])


def test_contrived_command_lines_are_stopped_quickly(python):
    lines = [
        "echo " + "a " * 2_000_000,
        "$(" * 5_000 + ")" * 5_000,
        "watch " * 2_000,
        "eval " * 2_000,
        "cd a; " * 5_000,
        "echo " + "{" * 20_000,
        "echo " + "{a,b}" * 2_000,
        "cat <<E\n" * 500,
        "echo " + "[" * 30_000,
        "echo " + "${a:-" * 3_000 + "}" * 3_000,
    ]

    result = python(COMMANDS, input=json.dumps(lines))

    assert len(re.findall(r"git push|too intricate", result.stdout)) == len(lines), result.stderr[-500:]


def test_a_long_script_and_a_long_heredoc_are_within_the_limit(python):
    script = "cd src\n" + 'test -f a && echo "$a" | tr a b > c\n' * 1_000
    heredoc = "cat > a.py <<'E'\n" + "print(1 << n)\n" * 10_000 + "E"

    assert python(COMMANDS, input=json.dumps([script, heredoc])).stdout.count("denied by the rule") == 2
