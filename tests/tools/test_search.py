import asyncio
import os
import random
import re
import shutil
import subprocess

import pytest

from clew.tools.search.shortlist import shortlist
from support.server import call
from support.sessions import write


@pytest.fixture(params=["rg", "git", "rg in a repository", "git in a repository"])
def grep(request, desk, home):
    program = request.param.split()[0]
    if not (found := shutil.which(program)):
        pytest.skip(f"{program} is not installed")
    if "repository" in request.param:
        subprocess.run(["git", "init", "-q"], check=True)
    (home / "bin").mkdir()
    (home / "bin" / program).symlink_to(found)
    (home / "rgrc").write_text("--invert-match\n")
    (home / ".gitconfig").write_text(
        "[grep]\ncolumn=true\nfullName=true\nlineNumber=true\n[color]\nui=always\n"
    )
    desk.env |= {"PATH": str(home / "bin"), "RIPGREP_CONFIG_PATH": str(home / "rgrc")}
    return lambda pattern, **more: desk("Grep", pattern=pattern, **more).body.split("\n")


def test_grep_covers_hidden_files_but_not_ignored_or_binary_ones(desk, grep, project):
    for name in ("b.py", ".hidden/a", "a/é x.py", "build/out", "a/x.log", ".git/note"):
        desk.write(name, "needle\n")
    desk.write(".gitignore", "build/\n*.log\n")
    desk.write("binary", "needle\0")
    os.mkfifo(project / "pipe")
    assert grep("needle") == [".hidden/a", "a/é x.py", "b.py"]
    assert grep("needle", path="build") == ["build/out"]
    assert grep("needle", path="a/x.log", output_mode="content") == ["a/x.log:1:needle"]
    assert grep("absent") == ["No matches."]


def test_grep_shows_lines_with_context(desk, grep):
    desk.write("src/é", "1\nfoo(1)\n3\n4\n5\nFOO(22)\r\n7\n")
    desk.write("src/z", "foo(3)")

    def lines(pattern, **more):
        return grep(pattern, output_mode="content", path="src", **more)

    assert lines(r"foo\(\d\)") == ["src/z:1:foo(3)", "src/é:2:foo(1)"]
    assert lines(r"22\)$", **{"-n": False}) == ["src/é:FOO(22)"]
    assert lines(r"o\(\d\d", **{"-i": True, "-o": True}) == ["src/é:6:O(22"]
    assert lines("FOO", context=1) == ["src/é-5-5", "src/é:6:FOO(22)", "src/é-7-7"]
    assert lines("foo", **{"-C": 1, "-B": 0}) == ["src/z:1:foo(3)", "--", "src/é:2:foo(1)", "src/é-3-3"]
    counts = grep("foo", output_mode="count", **{"-i": True})
    assert counts == ["src/z:1", "src/é:2", "[In all, 3 matching lines in 2 files.]"]


def test_grep_filters_by_glob_and_type_without_reviving_ignored_files(desk, grep):
    for name in ("a.py", "src/b.py", "src/c.ts", "src/d.rs", "ignored.py"):
        desk.write(name, "x")
    desk.write(".gitignore", "ignored.py")
    assert grep("x", glob="*.py") == grep("x", type="py") == ["a.py", "src/b.py"]
    assert grep("x", glob="src/*.{ts,rs}") == grep("x", glob="*.ts, *.rs") == ["src/c.ts", "src/d.rs"]
    assert grep("x", glob="!src/**") == ["a.py"]
    assert grep("x", glob="**/*.{rs,ts}") == grep("x", glob="src/*, !*.py") == ["src/c.ts", "src/d.rs"]
    assert grep("x", glob="*.ts", type="py") == ["No matches."]
    assert grep("x", type="rust") == grep("x", path="src", glob="src/*.rs") == ["src/d.rs"]


def test_grep_takes_no_pattern_or_name_for_an_option(desk, grep):
    for name in ("-", "--help", "[a]*", "a", ":b"):
        desk.write(name, "x" if name == "a" else "--version")
    assert grep("--version", output_mode="content") == [
        f"{name}:1:--version" for name in ("-", "--help", ":b", "[a]*")
    ]


def test_grep_lists_names_that_hold_a_line_break_or_bad_bytes(desk, grep):
    for name in ("a\n1", "b\udcff"):
        desk.write(name, "x")
    assert grep("x", output_mode="count") == [
        "a",
        "1:1",
        "b\ufffd:1",
        "[In all, 2 matching lines in 2 files.]",
    ]


def test_grep_pages_join_up(desk, grep):
    for number in range(130):
        desk.write(f"d{number % 3}{'/-.'[number % 2]}{number}", "x\nx\n")
    whole = grep("x", output_mode="content", head_limit=0)
    assert len(set(whole)) == 260
    first = grep("x", output_mode="content")
    assert (
        first[-1] == "[In all, 260 matching lines in 130 files. Narrow the search, or go on with offset=250.]"
    )
    assert first[:-1] + grep("x", output_mode="content", offset=250) == whole
    assert grep("x", output_mode="content", offset=7, head_limit=3)[:-1] == whole[7:10]
    assert "Nothing at offset 130" in grep("x", offset=130)[0]


def test_grep_holds_little_of_huge_lines_and_files(desk, grep, peak_memory):
    desk.write("a", b"x\xff" + b"y" * 10_000_000 + b"\n")
    desk.write("b", "x\n" * 500_000)
    lines, megabytes = peak_memory(lambda: grep("x", output_mode="content"))
    assert re.fullmatch("a:1:x\ufffdy{500,600}…", lines[0])
    assert len(lines) == 251
    assert megabytes < 8


def test_grep_leaves_out_what_may_not_be_read(desk, grep, project):
    desk.write("a", "key")
    desk.write(".env", "key=secret")
    desk.may_read = lambda path: path != project / ".env"
    assert grep("key", output_mode="content") == ["a:1:key"]
    assert grep("key=s") == grep("key=x")


def test_grep_explains_bad_input(desk, grep, project):
    desk.write("source/a", "x")
    os.mkfifo(project / "pipe")
    assert re.search("unclosed group|missing closing parenthesis", desk.refusal("Grep", pattern="f("))
    assert "Did you mean" in desk.refusal("Grep", pattern="x", path="sources")
    assert "pipe" in desk.refusal("Grep", pattern="x", path="pipe")


def test_grep_spans_lines_or_says_that_it_needs_rg(desk, grep, home):
    desk.write("a", "one\ntwo\n")
    if (home / "bin/rg").exists():
        assert grep("one.*two", multiline=True, output_mode="content") == ["a:1:one", "a:2:two"]
    else:
        assert "needs rg" in desk.refusal("Grep", pattern="one.*two", multiline=True)


def test_a_slow_search_leaves_the_loop_free_and_can_be_cancelled(desk, project):
    desk.write("bin/rg", "#!/bin/sh\necho $$ >pid.new; mv pid.new pid; exec sleep 600").chmod(0o755)
    desk.env["PATH"] = f"{project}/bin:{desk.env['PATH']}"

    async def interrupt():
        call = asyncio.ensure_future(desk.call("Grep", {"pattern": "x"}))
        while not (project / "pid").exists() and not call.done():
            await asyncio.sleep(0.01)
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call

    asyncio.run(interrupt())
    with pytest.raises(ProcessLookupError):
        os.kill(int((project / "pid").read_text()), 0)


def glob(desk, pattern, **more):
    return desk("Glob", pattern=pattern, **more).body.split("\n")


def test_glob_gives_the_newest_hundred_and_counts_the_rest(desk):
    for number in range(130):
        os.utime(desk.write(f"d{number % 4}/{number}.py"), (number, number))
    lines = glob(desk, "**/*.py")
    assert lines[:-1] == [f"d{number % 4}/{number}.py" for number in range(129, 29, -1)]
    assert lines[-1].startswith("[30 more")


def test_glob_patterns(desk, project, home):
    for name in (
        "a.py",
        ".b.py",
        "src/c.ts",
        "src/deep/d.tsx",
        "app/[id]/page.ts",
        ".git/e.py",
        "../home/f.py",
    ):
        os.utime(desk.write(name), (1, 1))
    (project / "outside").symlink_to(home)
    (project / "loop.py").symlink_to("loop.py")
    assert glob(desk, "**/*.py") == glob(desk, "./*.py") == [".b.py", "a.py"]
    assert glob(desk, "src/**/*.{ts,tsx}") == glob(desk, "**", path="src") == ["src/c.ts", "src/deep/d.tsx"]
    assert glob(desk, "{src/deep,lib}/*") == ["src/deep/d.tsx"]
    assert glob(desk, "app/[id]/*") == ["app/[id]/page.ts"]
    assert glob(desk, f"{home}/*.py") == [f"{home}/f.py"]
    assert "use **/*.ts" in glob(desk, "*.ts")[0]
    assert glob(desk, "*/../../home/*")[0].startswith("No files match")


def test_glob_leaves_out_what_may_not_be_read(desk, project):
    desk.write("a")
    desk.write(".env")
    desk.may_read = lambda path: path != project / ".env"
    assert glob(desk, "*") == ["a"]
    assert glob(desk, "**/.e*") == glob(desk, "**/.x*")
    assert "permission rules" in glob(desk, "**/.e*")[0]


@pytest.mark.parametrize("readable", [1_000, 1_001, 3_000])
def test_a_large_search_under_rules_checks_few_files_and_shows_no_trace_of_the_withheld(
    desk, project, readable
):
    def may_read(path):
        checked.append(path)
        return "private" not in path.name

    def searches():
        grepped = (desk("Grep", pattern="x", output_mode="count", offset=offset) for offset in (0, 990))
        return [*grepped, desk("Glob", pattern="*")]

    original, checked, desk.may_read = desk.write("0000", "x\nx\n"), [], may_read
    for number in range(1, readable):
        os.link(original, project / f"{number:04}")
    before = searches()
    assert len(checked) < 3_500
    for number in range(0, readable, 7):
        os.link(original, project / f"{number:04}private")
    assert searches() == before

    counts, _, names = before
    assert counts.body.split("\n")[:-1] == [f"{number:04}:2" for number in range(250)]
    exact = ("2,000 matching lines in 1,000 files", "1,000 files")
    assert (counts.outcome, names.outcome) == (
        exact if readable == 1_000 else ("matches in over 1,000 files", "over 1,000 files")
    )
    desk.withholds = False
    assert desk("Glob", pattern="*").outcome == f"{readable + len(range(0, readable, 7)):,} files"


def test_a_shortlist_is_the_same_in_whatever_order_the_matches_come():
    matches = [(number,) for number in range(50_000)]
    for order in (matches, matches[::-1], random.Random(0).sample(matches, len(matches))):
        assert shortlist(order, 10, lambda match: match[0] % 3 == 0) == matches[:30:3]


def test_glob_explains_bad_input(desk):
    desk.write("source/a")
    assert "Did you mean" in desk.refusal("Glob", pattern="sources/*")
    assert "not a directory" in desk.refusal("Glob", pattern="*", path="source/a")
    assert "names no file" in desk.refusal("Glob", pattern="")
    assert "too many" in desk.refusal("Glob", pattern="{1..99999}")


@pytest.mark.parametrize(
    "flags",
    [
        ["--disallowed-tools=Read(private.txt)"],
        [
            "--agent=own",
            '--agents={"own": {"description": "D", "prompt": "P", "tools": ["Read(a.txt)", "Grep", "Glob"]}}',
        ],
    ],
)
def test_searches_in_a_session_leave_out_what_a_rule_or_the_agents_limit_withholds(
    clew, server, project, flags
):
    write(project, {"a.txt": "word", "private.txt": "word"})
    server.script(call("Grep", pattern="word") + call("Glob", pattern="**/*.txt"), "Done.")
    assert clew("-p", "Look.", *flags).returncode == 0
    for result in server.ordinary[-1].results:
        assert "a.txt" in result.text
        assert "private" not in result.text
