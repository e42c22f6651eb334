import os
import random

import pytest

from clew.engine.facts import FileChanged
from clew.engine.markers import omitted

SOURCE = (
    "def total(items):\n    result = 0\n    for item in items:\n\tresult += item.price\n    return result\n"
)


def edit(desk, old, new, **more):
    return desk("Edit", file_path="f", old_string=old, new_string=new, **more)


def miss(desk, old, new="changed"):
    return desk.refusal("Edit", file_path="f", old_string=old, new_string=new)


@pytest.fixture(params=["Edit", "Write"])
def change(request):
    """Either way to turn the file `f` from "old" into "new"."""
    if request.param == "Edit":
        return {"name": "Edit", "file_path": "f", "old_string": "old", "new_string": "new"}
    return {"name": "Write", "file_path": "f", "content": "new"}


def test_an_edit_shows_its_result_and_needs_no_second_read(desk):
    path = desk.open("f", "".join(f"line {number}\n" for number in range(1, 10)))
    body = edit(desk, "line 5\n", "five\n").body
    assert body == "Edited f: 1 replacement at line 5.\n3\tline 3\n4\tline 4\n5\tfive\n6\tline 6\n7\tline 7"
    edit(desk, "five", "5")
    assert "line 4\n5\nline 6" in path.read_text()


def test_a_change_is_snapshotted_first(desk, change):
    path = desk.open("f", "old")
    changed, _ = desk(**change).facts
    assert (changed.path, path.read_text()) == (str(path), "new")
    assert (desk.files.folder / "snapshots" / changed.snapshot).read_text() == "old"
    assert [entry.name for entry in path.parent.iterdir()] == ["f"]


def test_a_change_that_the_model_has_not_seen_is_never_overwritten(desk, change):
    path = desk.write("f", "old 1")
    assert "not read" in desk.refusal(**change)
    desk("Read", file_path="f")
    status = path.stat()
    path.write_text("old 2")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert "has changed" in desk.refusal(**change)
    assert path.read_text() == "old 2"


def test_a_file_that_was_only_touched_may_be_changed(desk, change):
    path = desk.open("f", "old")
    os.utime(path, (1, 1))
    desk(**change)
    assert path.read_text() == "new"


def test_mode_owner_and_links_are_kept(desk, change, project):
    target = desk.open("real", "old")
    if os.geteuid() == 0:
        os.chown(target, 123, 456)
    target.chmod(0o750)
    before = target.stat()
    (project / "f").symlink_to("real")
    desk(**change)
    after = target.stat()
    assert ((project / "f").is_symlink(), target.read_text()) == (True, "new")
    assert (after.st_mode, after.st_uid, after.st_gid) == (before.st_mode, before.st_uid, before.st_gid)


def test_a_hard_link_keeps_the_old_contents_and_the_model_is_told(desk, change, project):
    (project / "cached").hardlink_to(desk.open("f", "old"))
    assert "hard links" in desk(**change).body
    assert (project / "cached").read_text() == "old"


def test_read_only_files_and_pipes_are_refused(desk, change):
    path = desk.open("f", "old")
    path.chmod(0o444)
    assert "read-only" in desk.refusal(**change)
    path.unlink()
    os.mkfifo(path)
    assert "pipe" in desk.refusal(**change)


def test_a_marker_is_refused_unless_the_file_has_it(desk):
    marker = omitted("40 lines", "e12")
    desk.open("f", "old")
    assert marker in miss(desk, "old", marker)
    assert marker in desk.refusal("Write", file_path="f", content=marker)
    assert marker in desk.refusal("Write", file_path="new", content=marker)
    path = desk.open("f", f"old {marker}")
    edit(desk, f"old {marker}", f"new {marker}")
    assert path.read_text() == f"new {marker}"


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\nc\r\n"),
        (b"a\r\nb\r\n", "a\r\nb", "x\r\ny", b"x\r\ny\r\n"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\nb\r\nc\nd\r\n", "a\nb\nc", "1\n2\n3", b"1\n2\r\n3\nd\r\n"),
        (b"\xef\xbb\xbfa\n\xe9\xff\n", "a", "é", b"\xef\xbb\xbf\xc3\xa9\n\xe9\xff\n"),
        (b"a", "a", r"\1\g<0>$&" + "\n", rb"\1\g<0>$&" + b"\n"),
    ],
)
def test_an_edit_keeps_the_form_of_the_file(desk, before, old, new, after):
    path = desk.open("f", before)
    edit(desk, old, new)
    assert path.read_bytes() == after


@pytest.mark.parametrize("seed", range(30))
def test_no_byte_outside_an_edit_changes(desk, seed):
    chance = random.Random(seed)
    head, inside, tail = (
        b"".join(chance.choices([b"a", b"\n", b"\r\n", b" ", *odd], k=chance.randrange(12)))
        for odd in ([b"\xff", b"\r "], [], [b"\xff", b"\r "])
    )
    path = desk.open("f", head + b"<" + inside + b">" + tail)
    edit(desk, "<" + inside.decode().replace("\r\n", "\n") + ">", "new")
    assert path.read_bytes() == head + b"new" + tail


def test_several_matches_are_listed_or_all_replaced(desk):
    path = desk.open("f", "x\r\nb\r\nx x\r\naaa\r\n")
    assert "occurs 3 times" in miss(desk, "x")
    assert "at lines 1, 3." in miss(desk, "x")
    assert "occurs 2 times" in miss(desk, "aa")
    assert edit(desk, "x", "y\nz", replace_all=True).outcome == "3 replacements"
    assert path.read_bytes() == b"y\r\nz\r\nb\r\ny\r\nz y\r\nz\r\naaa\r\n"


@pytest.mark.parametrize(
    ("old", "new", "reason", "quoted"),
    [
        ("for item in items:\n        result += item.price", "", "Only whitespace", "4\t\tresult += item"),
        ("2\t    result = 0\n3\t    for item in items:", "", "line numbers", "2\t    result = 0"),
        ("for item in things:\n\tresult += item.cost", "", "nearest", "3\t    for item in items:\n4\t"),
        ("retrun result", "", "nearest", "5\t    return result"),
        ("result += item.cost", "result += item.price", "already", "4\t"),
        ("import zlib", "", "Nothing in the file is close", ""),
        ("   \n\n\n", "", "Nothing in the file is close", ""),
    ],
)
def test_a_miss_is_explained_and_changes_nothing(desk, old, new, reason, quoted):
    path = desk.open("f", SOURCE)
    refusal = miss(desk, old, new)
    assert reason in refusal
    assert quoted in refusal
    assert path.read_text() == SOURCE


def test_the_nearest_match_is_found_among_many_alike(desk):
    desk.open(
        "f", "".join(f"def handler_{n}(request):\n    return respond({n * 7})\n" for n in range(20_000))
    )
    assert "30001\tdef handler_15000" in miss(desk, "def handler_15000(req):\n    return respond(105000)")


def test_an_undecodable_byte_in_the_old_text_is_explained(desk):
    desk.open("f", b"caf\xe9 au lait\n")
    assert "not UTF-8" in miss(desk, "caf\ufffd au lait")


def test_an_edit_that_says_nothing_is_refused(desk):
    desk.open("f", "a")
    assert "nothing would change" in miss(desk, "a", "a")
    assert "is empty" in miss(desk, "")


def test_write_creates_folders_and_the_file_can_be_edited_at_once(desk, project):
    output = desk("Write", file_path="a/b/c", content="x\n")
    changed, seen = output.facts
    assert changed == FileChanged(str(project / "a/b/c"), None, digest=seen.digest, folders=2)
    desk("Edit", file_path="a/b/c", old_string="x", new_string="y")
    assert (project / "a/b/c").read_text() == "y\n"


def test_write_cannot_reach_an_unread_file_through_a_missing_folder(desk):
    path = desk.write("f", "old")
    desk.refusal("Write", file_path="missing/../f", content="new")
    assert path.read_text() == "old"


def test_write_needs_the_whole_file_seen_and_an_edit_does_not_change_that(desk):
    path = desk.write("f", "a\nb\nc\nd\n")
    desk("Read", file_path="f", limit=2)
    edit(desk, "a", "a\na2")
    assert "offset=4" in desk.refusal("Write", file_path="f", content="new")
    desk("Read", file_path="f", offset=4)
    desk("Write", file_path="f", content="new")
    assert path.read_text() == "new"


def test_write_keeps_the_form_of_the_lines_that_it_keeps(desk):
    path = desk.open("f", b"\xef\xbb\xbfa\r\ncaf\xe9\r\nb\nc\r\n")
    desk("Write", file_path="f", content="a\nnew\ncaf\ufffd\nb\n")
    assert path.read_bytes() == b"\xef\xbb\xbfa\r\nnew\r\ncaf\xe9\r\nb\n"


def test_writing_the_same_content_is_not_a_change(desk):
    desk.open("f", "a\r\n")
    output = desk("Write", file_path="f", content="a\n")
    assert output.outcome == "no change"
    assert not any(isinstance(fact, FileChanged) for fact in output.facts)


@pytest.mark.parametrize(
    ("saved", "named"),
    [
        ("name\xa0= 'café'\n", "U+00A0 NO-BREAK SPACE"),
        ("name\u200b = 'café'\n", "U+200B ZERO WIDTH SPACE"),
        ("name = 'cafe\u0301'\n", "U+0301 COMBINING ACUTE ACCENT"),
        ("name = 'café'\r", "U+000D"),
    ],
)
def test_a_miss_names_the_characters_that_cannot_be_seen(desk, saved, named):
    desk.open("f", saved)
    refusal = desk.refusal("Edit", file_path="f", old_string="name = 'café'\n", new_string="x")
    assert refusal.endswith(f"old_string lacks: {named}.]")
