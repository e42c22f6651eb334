"""What a result keeps of a tool's images and of an output that was replaced, and what Recall makes of it."""

import asyncio
import re

import pytest
from msgspec.structs import replace

from clew.engine.events import Reply, ToolCall
from clew.engine.media import media_in, over_budget, shed
from clew.engine.size.limits import Capacity, Controls, MediaLimit
from clew.session.journal import Journal
from clew.session.output import Output
from clew.session.recall import recall
from clew.session.session import Session
from clew.tools.base import ToolError
from clew.tools.media.attach import media_from
from clew.tools.recall import RecallInput, RecallTool
from support.media import noise

SIGHTED = Capacity("m", 200_000, 32_000, media=MediaLimit(10, 10**6))


@pytest.fixture
def session(home):
    journal = Journal(home / "session.jsonl", lambda event: None)
    yield Session(journal, SIGHTED, Controls())
    journal.close()


@pytest.fixture
def images(read):
    return tuple(media_from(noise(seed, (140, 140)), f"shot {seed}", read.context) for seed in range(12))


def answer(session, output, limit=25_000):
    (call,) = session.add_reply(Reply((ToolCall("", "Look", {}),))).calls
    return session.add_result(call.id, output, limit)


def recalled(session, read, **fields):
    return asyncio.run(RecallTool(lambda: session.journal).run(RecallInput(**fields), read.context))


def way_on(result):
    found = re.search(r"Recall (\S+)\]$", result.text)
    return found and found[1]


@pytest.mark.parametrize("limit", [1, 200, 25_000])
def test_images_over_a_results_share_come_by_following_the_address(session, read, images, limit):
    result = answer(session, Output("", media=images), limit)
    shown = result.media
    while where := way_on(result):
        assert len(result.media) < len(images)
        result = answer(session, recalled(session, read, address=where), limit)
        shown += result.media
    assert shown == images != result.media


def test_a_failed_calls_image_is_one_recall_away(session, read, images):
    result = answer(session, Output("No such button.", is_error=True, media=images[:1]))
    assert result.media == ()
    assert recalled(session, read, query=result.text.split("\n")[-1]).media == images[:1]
    with pytest.raises(ToolError, match="has no image 2"):
        recalled(session, read, query=f"{result.address}#2")


def test_a_model_without_vision_is_told_so_and_the_image_is_kept(session, read, images):
    session = Session(session.journal, Capacity("m", 200_000, 32_000), Controls())
    result = answer(session, Output("A page.", media=images[:1]))
    assert result.media == ()
    assert "cannot see images: the image shot 0" in result.text
    assert recalled(session, read, address=result.address).media == images[:1]


@pytest.mark.parametrize("limit", [MediaLimit(8, 10**9), MediaLimit(100, 500_000)], ids=["count", "bytes"])
def test_the_oldest_images_give_way_in_one_batch(session, images, limit):
    capacity, results = replace(SIGHTED, media=limit), []
    while not over_budget(session.state.view, capacity):
        results.append(answer(session, Output("Seen.", media=(images[len(results)],))))
    view = shed(session.state.view, capacity)
    assert media_in(view) == list(images[5:9])
    assert view[1].text == f"Seen.\n[cleared: the image shot 0. Recall {results[0].address}]"
    assert view[-1] is session.state.view[-1]
    assert media_in(shed(view, capacity, everything=True)) == []


@pytest.mark.parametrize("spooled", [False, True])
@pytest.mark.parametrize("lines", [1, 20_000])
def test_a_replaced_output_is_stored_whole_behind_a_marker(session, spooled, lines):
    original = "every test, one by one\n" * 9
    (spool := session.journal.files.new_spool()).write_text(original)
    result = answer(session, Output("one failure\n" * lines, original=spool if spooled else original))
    assert result.text.startswith("one failure\n")
    assert "every test" not in result.text
    count = session.state.meter.count
    assert recall(session.journal, way_on(result), 1_000, count).startswith(original)
    assert "one failure" in recall(session.journal, result.address, 1_000, count)
    for where in re.findall(r"Recall (e\d+@\d+)", result.text)[:-1]:
        assert recall(session.journal, where, 1_000, count).startswith("one failure\n")
    assert spool.exists() != spooled
