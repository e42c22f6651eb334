"""Every example in the manual runs, and every link and path in it leads somewhere."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from clew.cli.start import clew
from clew.cli.subcommands.table import SUBCOMMANDS, subcommand

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def pages_with(language):
    return pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, language)], ids=lambda p: p.name)


@pages_with("python")
def test_python_examples_run(server, env, project, page):
    server.responder = "Done."
    server.allow_rewrites()
    (project / "example.py").write_text("\n".join(blocks(page, "python")))

    ran = subprocess.run([sys.executable, "example.py"], env=env, capture_output=True, text=True, timeout=120)

    assert ran.returncode == 0, ran.stderr


@pages_with("json")
def test_json_examples_parse(page):
    for block in blocks(page, "json"):
        json.loads(block)


def clew_commands(page):
    for block in blocks(page, "sh"):
        for line in block.replace("\\\n", " ").splitlines():
            lexer = shlex.shlex(line, posix=True, punctuation_chars="|&;<>")
            lexer.whitespace_split = True
            words = list(lexer) if re.search(r"\bclew\b", line) else []
            if "clew" in words:
                rest = words[words.index("clew") + 1 :]
                yield rest[: next((at for at, word in enumerate(rest) if word[:1] in "|&;<>"), None)]


@pages_with("sh")
def test_command_lines_use_flags_that_exist(page):
    for arguments in clew_commands(page):
        command = clew
        if arguments and arguments[0] in SUBCOMMANDS:
            command = subcommand(arguments.pop(0))
        command.make_context("clew", arguments)


def test_the_reference_is_what_the_code_gives(env):
    made = subprocess.run(
        [sys.executable, ROOT / "docs/reference.py"], env=env, capture_output=True, text=True
    )

    assert made.stdout == (ROOT / "docs/reference.md").read_text(), f"Run make docs. {made.stderr}"


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?ms)^```.*?^```", "", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?ms)^```.*?^```|`[^`\n]*`", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_source_paths_exist():
    """A module may be named from the root of the package, as `engine/state.py` is."""
    named = r"`((?:src/clew|tests|bench|evals)/[\w./-]+|(?!src/)\w+/[\w/]+\.py)`"

    missing = [
        f"{page.name}: {path}"
        for page in PAGES
        for path in re.findall(named, page.read_text())
        if not (ROOT / path).exists() and not (ROOT / "src/clew" / path).exists()
    ]

    assert missing == []
