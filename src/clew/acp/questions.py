"""What the user is asked in the editor: permission, a choice from a menu, trust, and about unsaved text."""

from asyncio import Task
from collections.abc import Callable, Sequence
from typing import Literal
from uuid import uuid4

from msgspec import Struct

from clew.acp import calls
from clew.acp.editor import Editor, escaped, fenced
from clew.acp.incoming import FormAnswer, PermissionAnswer
from clew.acp.narrator import Narrator
from clew.acp.rpc import Json, RpcError, Shape
from clew.agent.result import Result
from clew.engine.quoting import one_line
from clew.loop.gate import Answer, Question
from clew.loop.menus import Menu, Option, Picked
from clew.system.cancelling import cancel_once
from clew.terminal.text import inert
from clew.workspace.workspace import Workspace

_APPROVALS: tuple[Literal["once", "session", "always"], ...] = ("once", "session", "always")


class Button(Struct, frozen=True):
    id: str
    label: str
    kind: Literal["allow_once", "allow_always", "reject_once"] = "allow_once"


class Questions:
    def __init__(self, editor: Editor, narrator: Narrator, turns: Callable[[], list[Task[Result]]]) -> None:
        """`turns` gives those in progress."""
        self._editor, self._narrator, self._turns = editor, narrator, turns

    async def permission(self, question: Question) -> Answer:
        call, narrator = question.call, self._narrator
        buttons = [Button("once", "Yes")]
        if question.rules:
            rules = ", ".join(question.rules)
            buttons.append(Button("session", f"Yes, and allow {rules} in this session", "allow_always"))
        if question.rules and question.lasting:
            rules = ", ".join(question.lasting)
            buttons.append(Button("always", f"Yes, and always allow {rules} here", "allow_always"))
        buttons.append(Button("no", "No", "reject_once"))
        why = calls.shown(escaped(f"Why it asks: {question.reason}"))
        shown = {
            "toolCallId": narrator.id_of(call),
            **calls.described(call, narrator.cwd),
            "content": [*calls.proposed(call, narrator.cwd, narrator.agent().mask), why],
        }
        picked = await self._by_buttons(shown, buttons)
        return Answer(next((each for each in _APPROVALS if each == picked), "no"))

    async def choose(self, menu: Menu) -> Picked | None:
        """A form can take words, and several choices at once. Buttons work in every editor."""
        suits_form = (menu.several or menu.other or menu.searchable) and not menu.detail
        if suits_form and self._editor.supports("elicitation.form"):
            return await self._by_form(menu)
        chosen: list[int] = []
        while True:
            picked = await self._choose_one(menu, chosen)
            if picked == "none" and menu.other:
                self._editor.say("Put it in your next message.")
            if picked is None or picked == "none":
                return None
            if picked != "done":
                chosen.append(int(picked))
            if picked == "done" or not menu.several or len(chosen) == len(menu.options):
                return Picked(tuple(chosen))

    async def trust(self, workspace: Workspace) -> bool:
        waiting = "These wait until you trust this repository. They can run programs as you."
        buttons = [
            Button("without", "Go on without them", "reject_once"),
            Button("trust", "Trust it from now on", "allow_always"),
        ]
        detail = "\n\n".join([waiting, fenced("\n".join(workspace.withheld))])
        return await self.put(f"Do you trust {workspace.root}?", detail, buttons) == "trust"

    async def put(self, title: str, markdown: str, buttons: Sequence[Button]) -> str | None:
        """A question of Clew's own. In the protocol each belongs to a call, so it is shown as one."""
        id, picked = str(uuid4()), None
        shown = _question(id, title, markdown)
        self._editor.update("tool_call", shown | {"kind": "other", "status": "pending"})
        try:
            picked = await self._by_buttons(shown, buttons)
        finally:
            status = "completed" if picked else "failed"
            self._editor.update("tool_call_update", {"toolCallId": id, "status": status})
        return picked

    async def _choose_one(self, menu: Menu, chosen: Sequence[int]) -> str | None:
        """The position of an option, "done" or "none"."""
        buttons = [Button(str(at), _label(one)) for at, one in enumerate(menu.options) if at not in chosen]
        if chosen:
            buttons.append(Button("done", "That is all"))
        buttons.append(Button("none", menu.other or "Cancel", "reject_once"))
        detail = "\n\n".join(filter(None, [menu.detail, escaped(menu.question)]))
        if not menu.call:
            return await self.put(menu.question, detail, buttons)
        return await self._by_buttons(
            _question(self._narrator.id_of(menu.call), menu.question, detail), buttons
        )

    async def _by_buttons(self, call: Json, buttons: Sequence[Button]) -> str | None:
        """The id of the one that was pressed. Only one that was offered counts."""
        options = [{"optionId": each.id, "name": inert(each.label), "kind": each.kind} for each in buttons]
        params = {"toolCall": call, "options": options}
        turns = self._turns()  # now, since the editor may send the next prompt before it answers
        if not (answer := await self._ask("session/request_permission", params, PermissionAnswer)):
            return None
        if answer.outcome.outcome == "cancelled":  # an editor says so only of a turn that it cancels
            for turn in turns:
                cancel_once(turn)
        if answer.outcome.outcome != "selected":
            return None
        return next((each.id for each in buttons if each.id == answer.outcome.option_id), None)

    async def _by_form(self, menu: Menu) -> Picked | None:
        options = [{"const": str(at), "title": _label(one)} for at, one in enumerate(menu.options)]
        one, several = {"type": "string", "oneOf": options}, {"type": "array", "items": {"anyOf": options}}
        fields: Json = {"choice": several if menu.several else one}
        if menu.other:
            fields["other"] = {"type": "string", "title": menu.other}
        form = {
            "mode": "form",
            "message": inert(menu.question),
            "toolCallId": self._narrator.id_of(menu.call) if menu.call else None,
            "requestedSchema": {"type": "object", "properties": fields},
        }
        answer = await self._ask("elicitation/create", form, FormAnswer)
        if not (answer and answer.action == "accept" and (given := answer.content)):
            return None
        chosen = given.choice if isinstance(given.choice, list) else [given.choice or ""]
        positions = tuple(at for at in range(len(options)) if str(at) in chosen)
        typed = (given.other or "") if menu.other else ""
        return Picked(positions, typed) if positions or typed.strip() else None

    async def _ask(self, method: str, params: Json, shape: type[Shape]) -> Shape | None:
        try:
            return await self._editor.ask(method, params, shape)
        except RpcError as error:
            self._editor.say(escaped(f"The editor could not put a question, so the answer is no: {error}"))
            return None


def _question(id: str, title: str, markdown: str) -> Json:
    return {"toolCallId": id, "title": inert(one_line(title, 200)), "content": [calls.shown(markdown)]}


def _label(option: Option) -> str:
    label = f"{option.label}: {option.description}" if option.description else option.label
    return inert(one_line(label, 300))
