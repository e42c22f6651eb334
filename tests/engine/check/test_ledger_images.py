from clew.engine.events import Media, ToolResult
from clew.engine.handoff.ledger_text import render_ledger
from clew.engine.handoff.surroundings import Surroundings
from support.claims import START, Story


def test_the_latest_images_keep_their_addresses_across_a_compaction():
    story = Story()
    for number in range(25):
        image = Media("digest.png", f"shot{number}.png", 8, 8, 100)
        story.add(ToolResult, "call", "", **{"withheld" if number % 2 else "media": (image,)})
    ledger = story.run("ls").compacted().state.ledger
    text = render_ledger(ledger, Surroundings(), START, 4_000, len)
    listed = "\n".join(f"- e{number + 3}: the image shot{number}.png" for number in range(24, 4, -1))
    assert f"Images, which Recall shows again:\n{listed}" in text
    assert "shot4.png" not in text
