"""The message that stands for the history that a compaction removed."""

from collections.abc import Sequence

from msgspec.structs import replace

from clew.engine.events import address
from clew.engine.handoff.summary import Summary
from clew.engine.handoff.surroundings import Surroundings
from clew.engine.quoting import escape, one_line
from clew.engine.state import State

_GO_ON = "The current request is in progress: go on with it now, unprompted."
_UNBEGUN = "Nothing has been done about the latest message yet, whatever the summary says."
_WAIT = "No request is in progress: act only on the user's next message."
_RECALL = (
    "The Recall tool searches all that has left your view, and opens any address. "
    "Recall e1-{last} lists them. In doubt, the files, `git diff` and a rerun outrank the summary."
)


def render_handoff(
    parts: Sequence[str],
    *,
    last_event: int,
    log_path: str,
    in_progress: bool = False,
    unbegun: bool = False,
    left_out: Sequence[str] = (),
    unseen: Sequence[int] = (),
) -> str:
    """`parts` are the user's words, the ledger and the summary, as text.

    `left_out` names the instructions and skills that did not fit, and `unseen` the results that did not.
    """
    opening = f"<handoff>\nEarlier history was compacted into this. {_GO_ON if in_progress else _WAIT}"
    if unbegun:
        opening += f" {_UNBEGUN}"
    closing = "## Getting things back\n" + _RECALL.format(last=address(last_event))
    if log_path:
        closing += f" The log is {log_path}"
    if unseen:
        span = f"{address(unseen[0])}-{address(unseen[-1])}"
        closing += f"\nYour last calls ran, but the step was too large to keep. Its results are at {span}."
    if left_out:
        names = escape(one_line(", ".join(left_out), 600))
        closing += f"\nIn use, but not restored; load again when needed: {names}"
    return "\n\n".join([opening, *parts, closing]) + "\n</handoff>"


def checked(summary: Summary, state: State, around: Surroundings) -> Summary:
    """With a mark after each claim that the log contradicts."""
    from clew.engine.check.marks import Evidence, marked  # kept out of the start-up

    evidence = Evidence(state.ledger, around.git_changes, state.start, state.words, state.view)
    if not (decisions := summary.carried.decisions):
        return replace(summary, text=marked(summary.text, evidence)[0])
    # As one text, since marks have one budget. The heading ends the summary's last section.
    whole, _ = marked("\n".join([summary.text, "# Decisions", *(one.line for one in decisions)]), evidence)
    text, _, *lines = whole.rsplit("\n", len(decisions) + 1)
    decisions = tuple(replace(one, line=line) for one, line in zip(decisions, lines, strict=True))
    return replace(summary, text=text, carried=replace(summary.carried, decisions=decisions))
