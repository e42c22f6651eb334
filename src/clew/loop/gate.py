"""Stands between a call and its tool: the policy decides, or leaves it to a hook or the user."""

import re
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from clew.engine.events import Allowed, ToolCall
from clew.engine.progress import CallDenied
from clew.hooks.hooks import Hooks, Outcome
from clew.loop.resources.resources import Resources
from clew.permissions.access import Access, Harmless, ReachesOut, ReadsPath, RunsCommand
from clew.permissions.modes import Mode, parse_mode
from clew.permissions.policy import Decision, Policy
from clew.session.journal import Journal
from clew.tools.base import CallContext


class Question(Struct, frozen=True):
    call: ToolCall
    reason: str
    rules: tuple[str, ...]
    """What "session" and "always" would allow. Where there are none, those answers mean "once"."""
    lasting: tuple[str, ...] = ()
    """Those of the rules that "always" would save. The others last for the session."""
    directory: Path = Path()
    """Where the call's relative paths start."""


class Answer(Struct, frozen=True):
    choice: Literal["once", "session", "always", "no", "denied"]
    """A "denied" is a program's refusal: the message is only the call's result, and the work goes on."""
    message: str = ""
    """With "no": what the user wants instead. It joins the conversation as their words."""
    input: dict[str, Any] | None = None
    """With a yes: the input to run in place of the call's. Deny rules still hold."""


Ask = Callable[[Question], Awaitable[Answer]]


class Refusal(Struct, frozen=True):
    text: str
    answer: Answer | None = None
    """Set if it was the user who refused."""


class Gate:
    def __init__(self, resources: Resources, journal: Journal, hooks: Hooks, ask: Ask | None) -> None:
        self._resources, self._role = resources, resources.role
        self._journal = journal
        self._hooks = hooks
        self._ask = ask
        self.allowed_this_turn: tuple[str, ...] = ()
        self.denied_this_turn: tuple[str, ...] = ()
        """Both are skills' rules, and last until the user's next message."""

    @property
    def policy(self) -> Policy:
        return self._resources.policy(self._journal.state, self.denied_this_turn)

    def only_reads(self, call: ToolCall, access: Access) -> bool:
        """Whether it changes nothing that a call running beside it could notice."""
        match access:
            case RunsCommand():
                moves = re.search(r"\b(cd|pushd|popd)\b", access.command)
                return not moves and self._decide(call, access, mode="plan").verdict == "allow"
            case ReachesOut():
                return access.only_reads
            case Harmless():
                return not access.alone
        return isinstance(access, ReadsPath)

    async def may_run(self, command: str, allowed: Sequence[str], context: CallContext) -> bool:
        """For a skill's shell substitution. It meets the rules and hooks of a Bash call, but never asks."""
        call, access = ToolCall("", "Bash", {"command": command}), RunsCommand(command, context.start)
        hooked = await self._hooks.pre_tool_use(call, context)
        unchanged = hooked.stop is None and hooked.input in (None, call.input)
        return unchanged and self.decision(call, access, hooked, allowed).verdict == "allow"

    def decision(
        self, call: ToolCall, access: Access, hooked: Outcome, allowed: Sequence[str] = ()
    ) -> Decision:
        """A hook can tighten anything, but its allow lifts only a question that no rule asks for."""
        if hooked.block is not None or hooked.permission == "deny":
            return Decision("deny", f"a hook blocked it: {hooked.block or 'no reason was given'}")
        if objection := self._outside_role(call, access):
            return Decision("deny", objection)
        if self._is_unguarded(call, access):
            return Decision("deny", "a PreToolUse hook that may guard this repository waits for --trust")
        decision = self._decide(call, access, allowed)
        if decision.verdict != "deny" and hooked.permission == "ask":
            return Decision("ask", hooked.question or "a hook asks for approval")
        if hooked.permission == "allow" and (decision.verdict == "ask" or self._mode == "dontAsk"):
            return self._decide(call, access, [call.name])
        return decision

    async def settle(self, call: ToolCall, decision: Decision) -> Refusal | ToolCall:
        """Acts on the decision, asking if need be. The user may change the call that is returned."""
        if decision.verdict == "allow":
            return call
        if decision.verdict == "deny":
            return self._denied(call, decision.reason)
        if not self._ask or self._mode == "dontAsk":
            return self._denied(call, f"it needs approval ({decision.reason}), and there is no one to ask")
        await self._hooks.notification("permission_prompt", f"Clew needs your approval to use {call.name}")
        directory = Path(self._journal.state.ledger.cwd or self._resources.workspace.cwd)
        answer = await self._ask(Question(call, decision.reason, decision.rules, decision.lasting, directory))
        if answer.choice == "denied":
            return self._denied(call, answer.message.strip().rstrip(".") or "no reason was given")
        if answer.choice not in ("once", "session", "always"):
            return Refusal("The user declined this call, so it did not run.", answer)
        for rule in decision.rules if answer.choice != "once" else ():
            self._journal.record(Allowed(rule))
            if answer.choice == "always" and rule in decision.lasting:
                self._resources.workspace.always_allow(rule)
        return call if answer.input is None else replace(call, input=answer.input)

    def _outside_role(self, call: ToolCall, access: Access) -> str | None:
        if self._role.read_only and not self._changes_nothing(call, access):
            who = "subagent" if self._role.depth else "agent"
            return f"this {who} may only read, and the call might change something"
        return self._resources.objection(call, access)

    def _changes_nothing(self, call: ToolCall, access: Access) -> bool:
        if isinstance(access, RunsCommand):  # unlike one that runs beside others, it may `cd`
            return self._decide(call, access, mode="plan").verdict == "allow"
        return isinstance(access, Harmless) or self.only_reads(call, access)

    def _is_unguarded(self, call: ToolCall, access: Access) -> bool:
        """Whether it could change something, with no one to ask, while a guard hook waits for trust.

        Such a run does not start, but a skill, a server or another hook can allow a call later.
        """
        if self._ask or not (self._resources.workspace.withholds_guard or self._role.withholds_guard):
            return False
        return not (isinstance(access, Harmless) or self.only_reads(call, access))

    @property
    def _mode(self) -> Mode:
        return parse_mode(self._role.in_force(self._journal.state).mode)[0]

    def _decide(
        self, call: ToolCall, access: Access, allowed: Sequence[str] = (), *, mode: Mode | None = None
    ) -> Decision:
        granted = (*self._role.in_force(self._journal.state).allowed, *self.allowed_this_turn, *allowed)
        return self.policy.decide(call.name, call.input, access, mode=mode or self._mode, allowed=granted)

    def _denied(self, call: ToolCall, reason: str) -> Refusal:
        self._journal.listener(CallDenied(call, reason))
        return Refusal(f"Permission denied: {reason}. Do not work around it; if it is needed, tell the user.")
