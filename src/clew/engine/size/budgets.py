"""Every share of the window, in tokens. All derive from the room between fixed content and the trigger.

The caps are what each share comes to in a 200K window. A larger window buys fewer rewrites, not
larger outputs.
"""

from msgspec import Struct

from clew.engine.size.limits import Capacity, Controls, trigger_for, worked_window

_LEAST_ROOM = 600  # a handoff with next to nothing in it, and one small step
_FAIR_ROOM = 2_000
_REPLY_SHARE = 0.9  # of the room that is left, as the prompt's size is in part an estimate


class Budgets(Struct, frozen=True):
    """trigger <= limit <= ceiling <= window. In a 200K window: 167K, 196K, 196K and 200K."""

    window: int
    ceiling: int
    """The largest request that leaves room for a minimal reply."""
    limit: int
    """From here on, work waits for the summary."""
    trigger: int
    """From here on, the view is rewritten."""
    request: int
    """For the user's current message."""
    room: int
    """What the preamble and the current message leave below the trigger."""
    max_output: int

    @classmethod
    def of(
        cls,
        capacity: Capacity,
        controls: Controls,
        *,
        window: int,
        preamble: int,
        request: int,
        reprieve: int,
    ) -> "Budgets":
        """`preamble` and `request` are the tokens that those now take. `reprieve` is the lowest trigger."""
        least_reply = min(capacity.max_output, max(256, min(4_000, window // 50)))
        ceiling = max(0, window - least_reply)
        request_limit = max(0, min(window // 4, (ceiling - preamble) // 2))
        fixed = preamble + min(request, request_limit)
        usual = trigger_for(window, capacity, controls) if controls.automatic else ceiling
        slack = worked_window(window, capacity, controls) - least_reply - usual
        # No rewrite can remove fixed content, so a trigger at or near it would fire on every step.
        trigger = min(ceiling, max(usual, reprieve, fixed + max(_FAIR_ROOM, usual // 4)))
        limit = min(ceiling, trigger + max(0, slack))
        return cls(
            window, ceiling, limit, trigger, request_limit, max(0, trigger - fixed), capacity.max_output
        )

    def reply(self, prompt: int) -> int:
        """The output limit to send. Some servers refuse one that, with the prompt, could pass the window."""
        return max(1, min(self.max_output, self.window // 4, int((self.window - prompt) * _REPLY_SHARE)))

    @property
    def workable(self) -> bool:
        """Whether the preamble leaves room to work. No message can take more than half of that room."""
        return self.request >= _LEAST_ROOM

    @property
    def summary_reply(self) -> int:
        """The least room that a summary request leaves for its answer."""
        return min(8_000, self.summary)

    @property
    def uncovered(self) -> int:
        """How much history a new summary may leave out, for the tail to carry."""
        return self.room * 5 // 8

    @property
    def overtaken(self) -> int:
        """How much work may come after a summary before another is needed, which would mean waiting."""
        return self.room + self.limit - self.trigger

    # On arrival.

    @property
    def output(self) -> int:
        """For one result."""
        return min(10_000, self.room // 8)

    @property
    def page(self) -> int:
        """For a tool that gives whole lines and the next offset, and for standing context."""
        return min(25_000, self.room // 4)

    @property
    def batch(self) -> int:
        """For all the results of one reply."""
        return min(66_000, self.room * 2 // 5)

    @property
    def piped(self) -> int:
        """For piped input. Unlike the message that it comes with, it must leave room below the trigger."""
        return self.room * 2 // 5

    # After a compaction, in the order in which they are served.

    @property
    def needed(self) -> int:
        """For all that a compaction must keep. Only the worst case comes near it."""
        return self.room * 4 // 5

    @property
    def words(self) -> int:
        return self.room // 4

    @property
    def ledger(self) -> int:
        return min(6_000, max(250, self.room // 12))

    @property
    def names(self) -> int:
        """For the working set. On recorded sessions, more than this brings back next to nothing."""
        return min(3_000, self.room // 50)

    @property
    def summary(self) -> int:
        return min(12_000, self.room // 8)

    @property
    def in_use(self) -> int:
        """For scoped instructions, skills and tool schemas."""
        return self.room // 4

    @property
    def wanted(self) -> int:
        """Recent steps and working files are added only while all that is kept stays below this."""
        return self.room // 2

    @property
    def tail(self) -> int:
        """For recent steps. A clearing spares this much of the latest output."""
        return min(10_000, self.room // 6)

    @property
    def files(self) -> int:
        return min(10_000, self.room // 6)

    @property
    def file(self) -> int:
        return min(5_000, self.files)
