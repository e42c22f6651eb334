"""`--permission-prompt-tool`: a program answers the questions that a person would.

It is an MCP tool, or with `stdio` the host. Whatever is not a clear yes is a no.
"""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from msgspec import Struct
from msgspec.structs import replace

from clew.agent.agent import Agent
from clew.agent.consent import refuse_unguarded_run
from clew.agent.options import Options
from clew.cli.result import Json
from clew.cli.script import HOST
from clew.cli.stream.incoming import checked
from clew.engine.events import Allowed, ToolCall
from clew.engine.progress import CallDenied, Note
from clew.engine.quoting import escape, one_line
from clew.errors import ClewError
from clew.hooks.inputs import described, suggestions
from clew.loop.gate import Answer, Question
from clew.loop.menus import Menu, Picked
from clew.session.journal import Listener
from clew.tools.base import ToolError
from clew.tools.mcp.tool import ServerTool

if TYPE_CHECKING:
    from clew.cli.stream.channel import Channel

_ACCEPTING_EDITS = 1  # its position in the menu that approves a plan


class _Rule(Struct, frozen=True, rename="camel"):
    tool_name: str
    rule_content: str | None = None

    def __str__(self) -> str:
        return f"{self.tool_name}({self.rule_content})" if self.rule_content else self.tool_name


class _Update(Struct, frozen=True):
    type: str
    rules: tuple[_Rule, ...] = ()
    behavior: str = ""
    mode: str = ""
    destination: str = "session"


class _Verdict(Struct, frozen=True, rename="camel"):
    behavior: Literal["allow", "deny"]
    message: str = ""
    interrupt: bool = False
    updated_input: Json | None = None
    updated_permissions: tuple[_Update, ...] | None = None


class Approver:
    def __init__(self, tool: str, channel: "Channel | None" = None) -> None:
        self._tool, self._channel = tool, channel if tool == HOST else None
        self._answers: dict[str, list[str]] = {}
        """For each AskUserQuestion call, those that it has yet to take."""

    def hidden_from_model(self, options: Options) -> Options:
        """The model is not offered the tool that judges it."""
        denied = (*options.flags.disallowed_tools, *([] if self._channel else [self._tool]))
        return replace(options, flags=replace(options.flags, disallowed_tools=denied))

    def serve(self, agent: Agent, tell: Listener) -> None:
        self._agent, self._tell = agent, tell
        refuse_unguarded_run(agent.workspace, agent.mode, agent.state.allowed)
        servers = agent.loop.toolbox.servers
        if not (self._channel or (servers and any(link.owns(self._tool) for link in servers.links))):
            raise ClewError(f"--permission-prompt-tool {self._tool} belongs to no MCP server here.")

    async def ask(self, question: Question) -> Answer:
        # With its paths in full, so that no spelling of one gets past the program's comparison.
        shown = described(question.call, question.directory, self._agent.workspace.user_home)["tool_input"]
        call = replace(question.call, input=shown)
        verdict = await self._verdict(call, question.reason, question.rules)
        if verdict.behavior == "allow":
            return Answer("once", input=None if verdict.updated_input == shown else verdict.updated_input)
        return Answer("denied", verdict.message)

    async def choose(self, menu: Menu) -> Picked | None:
        """A command's menu is dismissed, so commands take their arguments."""
        if not (call := menu.call):
            return None
        if call.name == "ExitPlanMode":
            return await self._plan(replace(call, input=call.input | {"plan": menu.detail}), menu)
        if not self._answers.get(call.id):
            answers = (await self._allowed(call, menu)).get("answers") or {}
            answers = _required(answers, [one["question"] for one in call.input["questions"]])
            self._answers[call.id] = answers
        return _picked(self._answers[call.id].pop(0), menu)

    async def _plan(self, call: ToolCall, menu: Menu) -> Picked:
        plan = (await self._allowed(call, menu)).get("plan", menu.detail)
        if plan != menu.detail:
            raise ToolError(
                escape(f"The plan was changed. Write this to its file, and put it forward:\n{plan}")
            )
        return Picked((_ACCEPTING_EDITS if self._agent.mode == "acceptEdits" else 0,))

    async def _allowed(self, call: ToolCall, menu: Menu) -> Json:
        """The input that the program has handed back."""
        verdict = await self._verdict(call, menu.question, ())
        if verdict.behavior == "deny":
            reason = verdict.message or "no reason was given"
            self._tell(CallDenied(call, reason))
            raise ToolError(escape(f"It was declined: {reason}"))
        return verdict.updated_input or {}

    async def _verdict(self, call: ToolCall, reason: str, rules: Sequence[str]) -> _Verdict:
        asked: Json = {"tool_name": call.name, "input": call.input, "tool_use_id": call.id}
        try:
            if self._channel:
                asked |= {"decision_reason": reason, "permission_suggestions": suggestions(rules)}
                said: object = await self._channel.ask("can_use_tool", asked)
            else:
                said = await self._call_tool(asked)
            verdict = checked(said, _Verdict, "its answer")
            if verdict.behavior == "allow":
                for update in verdict.updated_permissions or ():
                    await self._apply(update)
        except ClewError as error:
            return _Verdict("deny", f"--permission-prompt-tool gave no approval: {error}")
        if verdict.behavior == "deny" and verdict.interrupt:
            self._agent.interrupt()
        return verdict

    async def _call_tool(self, asked: Json) -> object:
        servers = self._agent.loop.toolbox.servers
        assert servers
        await servers.reach(self._tool)
        if not isinstance(tool := servers.tools.get(self._tool), ServerTool):
            raise ClewError(f"there is no tool {self._tool}")
        result = await tool.link.ask(lambda connection: connection.call(tool.listed.name, asked))
        text = "".join(block.get("text", "") for block in result.get("content", ()))
        if result.get("isError"):
            raise ClewError(f"it failed: {one_line(text, 200)}")
        try:
            return json.loads(text)
        except ValueError:
            raise ClewError(f"its answer is not JSON: {one_line(text, 200)}") from None

    async def _apply(self, update: _Update) -> None:
        agent = self._agent
        match update.type, update.behavior:
            case "setMode", _:
                set_mode(agent, update.mode)
            case "addRules", "allow":
                for rule in map(str, update.rules):
                    agent.loop.session.journal.record(Allowed(rule))
                    if update.destination not in ("session", "cliArg"):
                        agent.workspace.always_allow(rule)
            case "addRules", "deny":
                for rule in map(str, update.rules):
                    await agent.send(f"/forbid {rule}")
            case _:
                kind = f"{update.type} {update.behavior}".strip()
                self._tell(Note(f"Not supported in updatedPermissions, so ignored: {kind}"))


def set_mode(agent: Agent, mode: str) -> None:
    """A mode that the run could not have started in, for want of trust, cannot be set later either."""
    refuse_unguarded_run(agent.workspace, mode, ())
    agent.set_mode(mode)


def _required(answers: object, questions: Sequence[str]) -> list[str]:
    given = answers if isinstance(answers, dict) else {}
    found = [given.get(question) or "" for question in questions]
    texts = [", ".join(map(str, one)) if isinstance(one, list) else str(one).strip() for one in found]
    if not all(texts):
        raise ToolError("Not every question was answered. Decide, and say what you assumed.")
    return texts


def _picked(answer: str, menu: Menu) -> Picked:
    """Splits "A, B, some words" into the options that it names and the rest, longest label first.

    Labels are the model's words, so they must count as a choice and never as the user's own text.
    """
    left, positions = f", {answer}, ", []
    for at, option in sorted(enumerate(menu.options), key=lambda pair: -len(pair[1].label)):
        if answer == option.label or (menu.several and f", {option.label}, " in left):
            left = left.replace(f", {option.label}, ", ", ", 1)
            positions.append(at)
    return Picked(tuple(sorted(positions)), left[2:-2])
