"""A rewrite of the view. A compaction is one line, but what it could not keep is never folded away."""

from collections.abc import Iterator

from clew.engine.events import Notice
from clew.engine.quoting import counted
from clew.engine.state import Rewrite
from clew.terminal.draw.page import Page, styled
from clew.terminal.text import announcement, tokens, verb_of

_MARK = ("◆ ", "magenta")
_LOSSES = ("your ", "not restored")  # how those parts of a rewrite's detail begin


def in_short(rewrite: Rewrite, page: Page, hint: str) -> Iterator[str]:
    sizes = f"{tokens(rewrite.before)} to {tokens(rewrite.after)} tokens"
    if rewrite.kind == "uncompact":  # the command's own result says the rest
        yield from page.hang(_MARK, (f"{verb_of(rewrite)}: ", "bold"), sizes)
        return
    if rewrite.kind != "compact":
        yield from page.hang(_MARK, announcement(rewrite) or "")
        return
    state = rewrite.state
    kept, gave_way = len(state.words.said), state.words.gave_way
    share = f"{kept:,} of " if gave_way else ""
    facts = [sizes, f"{share}your {counted(kept + gave_way, 'message')} kept"]
    if state.ledger.jobs:
        facts.append(f"{counted(len(state.ledger.jobs), 'job')} running")
    line = styled((f"{verb_of(rewrite)}: ", "bold"), ", ".join(facts))
    yield from page.hang(_MARK, line, (hint if line.cell_len + len(hint) + 2 <= page.width else "", "dim"))
    losses = [part for part in rewrite.detail.split("; ") if part.startswith(_LOSSES)]
    if state.summary.behind:
        losses.append("the summary does not cover all that left")
    for loss in losses:
        yield from page.hang(("  ! ", "bold yellow"), f"{loss[0].upper()}{loss[1:]}.")


def in_full(rewrite: Rewrite, page: Page) -> Iterator[str]:
    yield from page.hang(_MARK, ("The handoff: ", "bold"), (rewrite.detail, "dim"))
    for message in rewrite.state.view:
        if isinstance(message, Notice) and message.kind == "handoff":
            for line in message.text.split("\n"):
                style = {"#": "bold", "<": "dim"}.get(line[:1], "")  # headings and tags
                yield from page.hang(("  │ ", "magenta"), (line, style), rest=("  │ ", "magenta"))
