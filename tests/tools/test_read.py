import os
import random
import re

import pytest

from clew.tools.files.contents import digest_of
from clew.tools.files.read import read_whole


@pytest.mark.parametrize("contents", [b"a\n\tb\n", b"a\n\tb", b"a\r\n\tb\r\n", b"\xef\xbb\xbfa\n\tb\n"])
def test_a_file_reads_the_same_however_it_was_saved(desk, contents):
    path = desk.write("f", contents)
    output = desk("Read", file_path="f")
    assert (output.body, output.outcome, output.paged) == ("1\ta\n2\t\tb", "2 lines", True)
    assert read_whole(path, 100) == (output.body, *output.facts)
    assert output.facts[0].digest == digest_of(path)
    assert desk("Read", file_path="f") == output


def test_only_line_feeds_end_lines_and_bad_bytes_are_replaced(desk):
    desk.write("f", "a\fb\u2028c\n".encode() + b"\xff\n")
    assert desk("Read", file_path="f").body == "1\ta\fb\u2028c\n2\t\ufffd"


@pytest.mark.parametrize("seed", range(12))
def test_following_the_footers_gives_every_character_within_the_budget(desk, seed):
    chance = random.Random(seed)
    lines = ["".join(chance.choices("ab é😀", k=chance.choice([0, 5, 80, 80, 3000]))) for _ in range(60)]
    ending = chance.choice(["\n", "\r\n"])
    desk.write("f", ending.join(lines) + ending)
    desk.budget = chance.choice([150, 400, 2000])
    shown, onward = {}, {"offset": 1}
    while onward:
        body = desk("Read", file_path="f", **onward).body
        assert desk.count(body) <= desk.budget
        for number, text in re.findall(r"(?m)^(\d+)\t(.*)", body):
            shown[int(number)] = shown.get(int(number), "") + text
        onward = dict(re.findall(r"(offset|column)=(\d+)", body))
    assert list(shown.values()) == lines


def test_known_lines_grow_only_without_gaps_and_within_one_version(desk):
    def known(**page):
        return desk("Read", file_path="f", **page).facts[0].known_lines

    desk.write("f", "x\n" * 30)
    assert [known(limit=10), known(offset=21), known(offset=8, limit=9), known(limit=2)] == [10, 10, 16, 16]
    assert [known(offset=17), known(limit=1)] == [None, None]
    desk.write("f", "y\n" * 30)
    assert known(offset=2) == 0


def test_a_large_file_is_paged_in_flat_memory(desk, peak_memory):
    path = desk.write(
        "f", b"".join(b"line %d\n" % number for number in range(1, 100_001)) * 30
    )  # 32 million bytes
    output, megabytes = peak_memory(lambda: desk("Read", file_path="f", offset=2_950_000, limit=2))
    assert output.body.startswith("2950000\tline 50000\n2950001\tline 50001\n[")
    assert output.outcome == "lines 2950000 to 2950001 of 3000000"
    assert output.facts[0].digest == digest_of(path)
    assert megabytes < 5


def test_a_page_of_a_huge_file_is_read_without_the_rest_and_a_change_is_still_noticed(desk):
    path = desk.write("f", "line\n" * 4_000)
    os.truncate(path, 1 << 40)  # sparse, and hours of reading
    output = desk("Read", file_path="f", offset=3_000, limit=1)
    assert output.body.endswith(
        "[Showing lines 3000 to 3000 of a file of 1,048,576 MB. Read on with offset=3001.]"
    )
    assert output.facts[0].digest == digest_of(path)
    os.truncate(path, 40 << 20)
    assert output.facts[0].digest != digest_of(path)
    with path.open("ab") as file:
        file.write(b"\nlast")
    assert desk("Read", file_path="f", offset=4_002).outcome == "lines 4002 to 4002 of 4002"
    assert "which has 4,002 lines" in desk.refusal("Read", file_path="f", offset=4_003)


def test_a_huge_line_is_given_in_parts(desk, peak_memory):
    desk.write("f", "x" * 5_000_000 + "end\nnext\n")
    output, megabytes = peak_memory(lambda: desk("Read", file_path="f"))
    assert "offset=1, column=" in output.body
    assert output.facts[0].known_lines == 0
    assert megabytes < 3
    assert desk("Read", file_path="f", column=5_000_000).body == "1\tend\n2\tnext"
    assert "past the end" in desk.refusal("Read", file_path="f", column=5_000_004)


def test_an_empty_file_says_so(desk):
    desk.write("f")
    output = desk("Read", file_path="f")
    assert (output.body, output.facts[0].known_lines) == ("[The file is empty.]", None)


def test_what_cannot_be_read_gets_a_useful_answer(desk, project):
    desk.write("src/parser.py", "a\nb\n")
    desk.write("src/secret.py")
    desk.write("program", b"\x7fELF\0")
    os.mkfifo(project / "pipe")
    desk.may_read = lambda path: path.name != "secret.py"
    assert desk.refusal("Read", file_path="src").endswith("It holds:\nparser.py")
    assert "binary" in desk.refusal("Read", file_path="program")
    assert "pipe, socket or device" in desk.refusal("Read", file_path="pipe")
    assert "pipe, socket or device" in desk.refusal("Read", file_path="/dev/zero")
    assert "which has 2 lines" in desk.refusal("Read", file_path="src/parser.py", offset=3)
    assert f"Did you mean {project}/src/parser.py?" in desk.refusal("Read", file_path="Src/praser.py")
    assert "Did you mean" not in desk.refusal("Read", file_path="src/secrets.py")
    desk.cwd = project / "src"
    assert f"Did you mean {project}/src/parser.py?" in desk.refusal("Read", file_path="src/parser.py")


def test_a_file_that_cannot_be_restored_whole_gives_none(desk, project):
    os.mkfifo(project / "pipe")
    unusable = [project / "gone", project / "pipe", project]
    assert [digest_of(path) for path in unusable] == [None] * 3
    unusable += [desk.write("binary", b"\0"), desk.write("large", "x" * 11)]
    assert [read_whole(path, 10) for path in unusable] == [None] * 5
