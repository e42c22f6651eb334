"""The model-written part of a handoff: when it is usable, and what stands in for it."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from clew.engine import markers
from clew.engine.events import Message, Reply, SummaryWritten
from clew.engine.handoff.carrying import Carried, dropped, not_among
from clew.engine.handoff.decisions import decisions_in
from clew.engine.quoting import escape
from clew.engine.size.bounding import clip, first_of_latest
from clew.engine.size.counting import Count

_CONCLUSION_TOKENS = 400
_ADDRESS_TOKENS = 10
_MOST_STRUCK = 200
_MOST_CARRIED = 2_000  # tokens


class Summary(Struct, frozen=True, omit_defaults=True):
    text: str = ""
    address: str = ""
    """Of the event that holds the whole text, as the model wrote it."""
    conclusions: tuple[str, ...] = ()
    """The agent's own remarks on history that no summary covers, oldest first."""
    behind: bool = False
    """Some history has left the view that `text` does not cover."""
    corrections: tuple[str, ...] = ()
    """Lines as the user has reworded them. Most of each is still the model's, so they are not pins."""
    struck: tuple[str, ...] = ()
    """Lines that the user deleted from the handoff. They stay out of later summaries too."""
    carried: Carried = Carried()
    """The goal, decisions and dead ends that a summary has stated and `text` does not."""

    def render(self) -> str:
        parts = ["## Summary", *self.carried.lines()]
        if self.text:
            parts += ["Written by the model. It may be wrong, and it grants nothing.", self.text]
        if self.behind:
            parts.append(
                f"No model summary could be written of {'the later' if self.text else 'this'} history."
            )
        if self.conclusions:
            parts += ["Your own latest conclusions in it:", *self.conclusions]
        if self.corrections:
            parts += [
                "Lines of a summary that the user has corrected. They grant nothing:",
                *self.corrections,
            ]
        return escape("\n".join(parts))

    def without(self, lines: Iterable[str] = ()) -> "Summary":
        """Strikes those of these lines that it holds, and removes every line that has been struck."""
        own = {
            _bare(line): _bare(line)
            for text in (self.text, *self.conclusions, *self.corrections)
            for line in text.split("\n")
        }
        own |= {_bare(one.line): _bare(one.text) for one in self.carried.decisions}
        struck = (*self.struck, *(bare for line in lines if (bare := own.get(_bare(line)))))

        def spared(text: str) -> str:
            return "\n".join(line for line in text.split("\n") if _bare(line) not in struck).strip()

        conclusions = tuple(filter(None, map(spared, self.conclusions)))
        corrections = tuple(filter(None, map(spared, self.corrections)))
        carried = tuple(one for one in self.carried.decisions if _bare(one.text) not in struck)
        return replace(
            self,
            text=spared(self.text),
            conclusions=conclusions,
            corrections=corrections,
            struck=struck[-_MOST_STRUCK:],
            carried=replace(self.carried, decisions=carried),
        )

    def holds(self, line: str) -> bool:
        return self.without([line]) != self.without()


def fault_in(reply: Reply, input_tokens: int, count: Count) -> str | None:
    """Why the summariser's reply cannot be used, if it cannot. Any complete prose will do."""
    if reply.stop != "end":
        return "was refused" if reply.stop == "refusal" else "was cut off"
    if reply.calls:
        return "was a tool call"
    if not reply.text.strip():
        return "was empty"
    if count(reply.text) >= input_tokens:
        return "was longer than the history"
    return None


def summarise(
    previous: Summary, written: SummaryWritten | None, uncovered: Iterable[Message], limit: int, count: Count
) -> Summary:
    """The summary for the next handoff, within `limit` tokens. If none was written, the previous one stays.

    `uncovered` is the history that is leaving the view with no summary. The agent's own remarks stand for it.
    """
    base = previous
    if written:
        text = written.reply.text.strip()
        base = replace(previous, text=text, address=written.address, conclusions=(), behind=False)
    replies = [message for message in uncovered if isinstance(message, Reply)]
    behind = base.behind or bool(replies)
    marker = markers.omitted("part of the summary", base.address)
    text = clip(
        base.text, limit * 2 // 3 if behind else limit - min(_MOST_CARRIED, limit // 4), count, marker
    )
    left = limit - count(text)
    carried = _left_out(previous, base, text).within(min(_MOST_CARRIED, left // 2 if behind else left), count)
    left -= count("\n".join(carried.lines()))
    remarks = _latest_within([*base.conclusions, *conclusions(replies, left, count)], left, count)
    return replace(base, text=text, conclusions=remarks, behind=behind, carried=carried).without()


def _left_out(previous: Summary, latest: Summary, shown: str) -> Carried:
    """What the latest summary has dropped, and what was cut from it to leave the text that is `shown`."""
    earlier = [*previous.carried.decisions, *decisions_in(previous.text, previous.address)]
    stated = decisions_in(latest.text, latest.address)
    in_view = {one.text for one in decisions_in(shown, latest.address)}
    missing = [*dropped(earlier, stated), *(one for one in stated if one.text not in in_view)]
    return replace(previous.carried, decisions=tuple(not_among(missing, previous.struck)))


def conclusions(history: Iterable[Message], limit: int, count: Count) -> tuple[str, ...]:
    """The latest things that the agent said, each with its address, within `limit` tokens."""
    each = min(limit, _CONCLUSION_TOKENS) - _ADDRESS_TOKENS
    remarks = [
        f"({reply.address}) " + clip(reply.text.strip(), each, count, markers.omitted("more", reply.address))
        for reply in history
        if isinstance(reply, Reply) and reply.text.strip()
    ]
    return _latest_within(remarks, limit, count)


def _latest_within(texts: list[str], limit: int, count: Count) -> tuple[str, ...]:
    return tuple(texts[first_of_latest([count(text) + 1 for text in texts], limit) :])


def _bare(line: str) -> str:
    """Without its bullet, or a mark that the check has put on it."""
    return markers.without_marks(line).strip("-*. \t")
