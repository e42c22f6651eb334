"""The line below the input: the mode, what goes on in the background, the model and the gauge."""

from msgspec import Struct

from clew.agent.agent import Agent
from clew.engine.quoting import counted
from clew.terminal.cells import cut, padded, width_of
from clew.terminal.transcript import Transcript

_MODES = {
    "acceptEdits": ("accept edits", "green"),
    "plan": ("plan mode", "cyan"),
    "dontAsk": ("don't ask", "yellow"),
    "bypassPermissions": ("permissions skipped", "red"),
}


class Footer(Struct, frozen=True):
    mode: str
    model: str
    size: int
    """The number that the trigger is compared with."""
    limit: int
    jobs: int
    has_goal: bool
    loops: int
    queued: int

    @classmethod
    def of(cls, agent: Agent) -> "Footer":
        state, budgets = agent.state, agent.budgets
        return cls(
            agent.mode,
            agent.model.capacity.model,
            state.meter.size,
            budgets.trigger if agent.compacts else budgets.window,
            len(agent.jobs),
            state.unattended.goal is not None,
            len(state.unattended.loops),
            sum(not each.asked for each in state.queued),
        )

    def line(self, width: int, hint: str, transcript: Transcript, *, is_urgent: bool) -> str:
        """Where room is short, the model is left out, then the hint, then the gauge. An urgent hint stays."""
        paint = transcript.paint
        dot = paint(" · ", "dim")
        name, colour = _MODES.get(self.mode, ("", ""))
        facts = [
            (name, name, f"bold {colour}"),
            (self.jobs, counted(self.jobs, "job"), "yellow"),
            (self.has_goal, "goal", "magenta"),
            (self.loops, counted(self.loops, "loop"), "magenta"),
        ]
        left = [paint(text, style) for applies, text, style in facts if applies]
        told = [paint(cut(hint, width - 5), "yellow" if is_urgent else "dim")] if hint else []
        model, gauge = paint(cut(self.model, 40), "dim"), transcript.gauge(self.size, self.limit)
        choices = [(left + told, [model, gauge]), (left + told, [gauge])]
        choices += [(left + told, []), (told, [])] if is_urgent else [(left, [gauge]), (left, [])]
        for at_left, at_right in choices:
            start, end = f"  {dot.join(at_left)}", dot.join(at_right)
            if width_of(start) + width_of(end) + 3 <= width:
                break
        return padded(start, width - width_of(end) - 1) + end if end else start
